"""Gathers the files, include folders and macros of a Verilog design, from options and from file lists."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from lathe.compiler.frontends.circuits.limits import MAX_FILES, check_count
from lathe.compiler.frontends.circuits.options import DesignOptions, macros
from lathe.compiler.frontends.circuits.text import Text
from lathe.compiler.strict_json import decoded
from lathe.errors import InputError, blaming
from lathe.spelling import setting

VERILOG_SUFFIXES, LIST_SUFFIXES = (".v", ".sv"), (".f", ".flist", ".vc")
_WORD = re.compile(r'(//[^\n]*|#[^\n]*|/\*.*?\*/|\\(?=\s))|((?:"[^"\n]*"|\S)+)', re.DOTALL)
"""Matches a comment or a line's continuation, or else a word."""
_WITH_OPERAND = ("-f", "-F", "-v", "-y", "-I", "-D")
_WITHOUT_EFFECT = re.compile(r"\+libext\+.*|-sv|-sverilog|\+v2k|-timescale=.*|-W.*")


@dataclass(frozen=True)
class Sources:
    """What a reader of Verilog is given. Paths start from the folder that it works in."""

    text: Text
    """The file that the user named. Its `others` are the design's other files."""
    own: bytes
    """The Verilog of that file, which is read last. A file list or an archive has none."""
    system: bool
    """Whether any of it is said to be SystemVerilog."""
    include_dirs: Sequence[str] = ()
    library_dirs: Sequence[str] = ()
    """The folders in which a missing module is looked for, by its name."""
    defines: dict[str, str] = field(default_factory=dict)

    @property
    def prelude(self) -> bytes:
        """Verilog that defines the macros and includes the other files, so that no command has to name them."""
        lines = [f"`define {name} {value}\n" for name, value in self.defines.items()]
        return "".join(lines + [f'`include "{name}"\n' for name in self.text.others]).encode()


def gather(
    text: Text, format: str, options: DesignOptions, folder: Path, uploaded: Sequence[Path] | None = None
) -> Sources:
    """Finds all that belongs to the design in `text`, whose folder is `folder`.

    Options name paths from the current folder. If the files were `uploaded` to `folder`, they name paths from there,
    and nothing outside it is looked at.
    """
    found, files = _Gatherer(folder, uploaded is not None, folder / text.file), list(options.files)
    if format == "archive" and not files:
        files = _contents(text, folder, uploaded or ())
    with blaming("include_dirs"):
        found.include_dirs += [found.folder_at(name) for name in options.include_dirs]
    with blaming("files"):
        for name in files:
            found.add(found.file_at(name))
    if format == "file-list":
        found.read_list(text, folder)
    verilog = format in ("verilog", "systemverilog")
    if not verilog and not found.files:
        raise text.error(text.file, "it has no Verilog file")
    return Sources(
        replace(text, others=found.files),
        text.content if verilog else b"",
        format == "systemverilog" or any(not name.lower().endswith(".v") for name in found.files),
        found.include_dirs,
        found.library_dirs,
        found.defines | macros(options.defines or {}),
    )


def _contents(text: Text, folder: Path, unpacked: Sequence[Path]) -> list[str]:
    """Returns the files that an archive stands for: its outermost file list or, if it has none, all of its Verilog."""
    lists, verilog = (
        [path.relative_to(folder).as_posix() for path in unpacked if path.suffix.lower() in suffixes]
        for suffixes in (LIST_SUFFIXES, VERILOG_SUFFIXES)
    )
    lists = [name for name in lists if name.count("/") == min(each.count("/") for each in lists)]
    if len(lists) > 1:
        raise text.error(
            text.file, f"it has several file lists; choose with {setting('files')}: {', '.join(lists[:9])}"
        )
    return lists or verilog


class _Gatherer:
    def __init__(self, folder: Path, confined: bool, first: Path) -> None:
        self.folder, self.confined, self.seen = folder, confined, {first}
        self.files, self.defines = dict[str, Text](), dict[str, str]()
        self.include_dirs, self.library_dirs = list[str](), list[str]()
        self.depth = 0

    def _candidates(self, name: str, beside: Path | None) -> Iterator[Path]:
        for start in filter(None, (beside, self.folder if self.confined else Path.cwd())):
            if not self.confined:
                yield (start / name).resolve()
            elif (path := Path(os.path.normpath(start / name))).is_relative_to(self.folder):
                yield path

    def _missing(self, kind: str, name: str) -> InputError:
        where = " in the archive" if self.confined else ""
        return InputError(f"there is no {kind} {name[:200]!r}{where}")

    def file_at(self, name: str, beside: Path | None = None) -> Path:
        for path in filter(os.path.isfile, self._candidates(name, beside)):
            return path
        raise self._missing("file", name)

    def folder_at(self, name: str, beside: Path | None = None) -> str:
        for path in filter(os.path.isdir, self._candidates(name, beside)):
            return self._relative(path)
        raise self._missing("folder", name)

    def _relative(self, path: Path) -> str:
        name = Path(os.path.relpath(path, self.folder)).as_posix()
        if not name.isprintable() or re.search(r'["\\|`]', name):
            raise InputError(f"Verilog cannot name the path {name!r}; rename it")
        return name

    def add(self, path: Path, is_list: bool = False) -> None:
        """Adds a file of Verilog, or all that a list names. Each is taken once."""
        if path in self.seen:
            return
        self.seen.add(path)
        check_count(len(self.seen), MAX_FILES, "files")
        name = self._relative(path)
        try:
            text = Text(name, decoded(path.read_bytes()).encode())
        except OSError as error:
            raise InputError(f"cannot read {name}: {error.strerror}") from None
        if is_list or path.suffix.lower() in LIST_SUFFIXES:
            self.read_list(text, path.parent)
        elif path.suffix.lower() in (".vhd", ".vhdl"):
            raise InputError(f"{name} is VHDL, and only Verilog and SystemVerilog can be read")
        else:
            self.files[name] = text

    def read_list(self, text: Text, beside: Path) -> None:
        """Reads a simulator's file list. Its paths start from its own folder, or else from the current one."""
        self.depth += 1
        check_count(self.depth, 32, "file lists within each other")
        words = _words(text.content.decode(errors="replace"))
        for line, word in words:
            try:
                flag, operand = (word[:2], word[2:]) if word[:2] in ("-I", "-D") else (word, "")
                if flag in _WITH_OPERAND and not (operand := operand or next(words, (0, ""))[1]):
                    raise InputError(f"{flag} needs a value after it")
                self._follow(flag, operand, beside)
            except InputError as error:
                source = f"{text.file}:{line}"
                raise (error if "\n" in str(error) else text.error(source, str(error))) from None
        self.depth -= 1

    def _follow(self, flag: str, operand: str, beside: Path) -> None:
        if flag.startswith(("+incdir+", "+define+")):
            for each in filter(None, flag.split("+")[2:]):
                self._follow("-I" if flag.startswith("+incdir+") else "-D", each, beside)
        elif flag == "-D":
            self.defines |= macros([operand])
        elif flag in ("-I", "-y"):
            (self.include_dirs if flag == "-I" else self.library_dirs).append(
                self.folder_at(self._path(operand), beside)
            )
        elif flag in _WITH_OPERAND or not flag.startswith(("-", "+")):
            self.add(self.file_at(self._path(operand or flag), beside), flag in ("-f", "-F"))
        elif not _WITHOUT_EFFECT.fullmatch(flag):
            raise InputError(
                f"a file list takes files, +incdir+, +define+ and {', '.join(_WITH_OPERAND)}, not {flag[:60]}"
            )

    def _path(self, word: str) -> str:
        """Removes quotes, and expands the user's own environment variables."""
        word = word.replace('"', "").replace("\\", "/")
        return word if self.confined else os.path.expandvars(re.sub(r"\$\((\w+)\)", r"${\1}", word))


def _words(content: str) -> Iterator[tuple[int, str]]:
    """Yields each word after the number of its line.

    >>> list(_words('a.v // first\\n/* b.v */ "my c.v"'))
    [(1, 'a.v'), (2, '"my c.v"')]
    """
    line, counted = 1, 0
    for match in (match for match in _WORD.finditer(content) if match[2]):
        line, counted = line + content.count("\n", counted, match.start()), match.start()
        yield line, match[2]
