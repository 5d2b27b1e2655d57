"""Reads a design in any format, from a user's file or from bytes that are not trusted."""

import gzip
import io
import re
import zlib
from os import PathLike
from pathlib import Path

from lathe.compiler.binary_files import SOURCE_ADVICE, refuse_binary
from lathe.compiler.collector import rare_collections
from lathe.compiler.frontends.circuits.archives import unpack
from lathe.compiler.frontends.circuits.elaboration import elaborate
from lathe.compiler.frontends.circuits.formats.aiger import read_aiger
from lathe.compiler.frontends.circuits.formats.bench import read_bench
from lathe.compiler.frontends.circuits.formats.blif import read_blif
from lathe.compiler.frontends.circuits.formats.bristol import read_bristol
from lathe.compiler.frontends.circuits.limits import MAX_FILE_BYTES, MAX_UNTRUSTED_BYTES
from lathe.compiler.frontends.circuits.model import Circuit
from lathe.compiler.frontends.circuits.netlist import Netlist
from lathe.compiler.frontends.circuits.options import DesignOptions
from lathe.compiler.frontends.circuits.sources import LIST_SUFFIXES, VERILOG_SUFFIXES, gather
from lathe.compiler.frontends.circuits.text import Text
from lathe.compiler.strict_json import decoded
from lathe.errors import InputError, check_choice
from lathe.spelling import setting

SUFFIXES = {
    "verilog": (".v",),
    "systemverilog": (".sv",),
    "file-list": LIST_SUFFIXES,
    "archive": (".zip", ".tar", ".tgz"),
    "yosys-json": (".json",),
    "blif": (".blif", ".eblif"),
    "aiger": (".aig", ".aag"),
    "bench": (".bench",),
    "bristol": (".txt", ".bristol"),
}
FORMATS = tuple(SUFFIXES)
_VERILOG = ("verilog", "systemverilog", "file-list", "archive")
_OPTIONS: dict[str, tuple[str, ...]] = {"yosys-json": ("top",), "blif": ("top",)}
_OPTIONS |= dict.fromkeys(_VERILOG, ("top", "params", "files", "include_dirs", "defines"))
_BEGINNINGS = {
    "yosys-json": r'\s*\{\s*"(creator|modules|models)"',
    "aiger": r"a[ai]g [0-9]",
    "bristol": r"(\s|#.*\n)*+[0-9]+[ \t]+[0-9]",
}
_GZIP = b"\x1f\x8b"


def format_of(file: str, content: bytes) -> str | None:
    """Returns a netlist's format, or None if the file is not one. It goes by the file's ending, before any `.gz`, or
    else by how the content begins.
    """
    suffix = Path(file.lower().removesuffix(".gz")).suffix
    if suffix not in (".json", ".txt") and (named := [name for name in SUFFIXES if suffix in SUFFIXES[name]]):
        return named[0]
    start = _start(file, content, 4096) if content.startswith(_GZIP) else content[:4096]
    if start[257:262] == b"ustar":
        return "archive"
    return next((name for name, pattern in _BEGINNINGS.items() if re.match(pattern, decoded(start))), None)


def is_verilog(source: object) -> bool:
    """Whether it is the name of a Verilog file, a header or a file list, several of which make one design."""
    suffixes = (*VERILOG_SUFFIXES, *LIST_SUFFIXES, ".vh", ".svh")
    return isinstance(source, str | PathLike) and Path(source).suffix.lower() in suffixes


def format_of_file(path: Path, name: str | None = None) -> str | None:
    """Returns the format of the netlist at `path`, or None. `name` is used in place of the file's own.

    A pipe can be read only once, so it is never taken for a netlist.
    """
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return format_of(name or path.name, file.read(2**20))
    except OSError:
        return None


def _start(file: str, gzipped: bytes, size: int) -> bytes:
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(gzipped)).read(size)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{file}: this gzip file is damaged: {error}") from None


def _expanded(file: str, content: bytes, limit: int) -> bytes:
    content = _start(file, content, limit + 1) if content.startswith(_GZIP) else content
    if len(content) > limit:
        raise InputError(f"{file}: it holds more than {limit >> 20} MiB, which is the limit")
    return content


def read_circuit(path: Path, content: bytes, format: str, options: DesignOptions) -> Circuit:
    """Reads a user's own file, which may include others by paths from its folder."""
    return _read(path.name, _expanded(path.name, content, MAX_FILE_BYTES), format, options, path.parent)


def parse_circuit(
    content: bytes, format: str, options: DesignOptions, scratch: Path | None = None, name: str = ""
) -> Circuit:
    """Reads a design from untrusted bytes. They can read no file but an archive's own, and Yosys runs within limits.

    It works within the folder `scratch`, so that a caller who kills this process can clear up. Messages call the
    design `name`, which is never opened.
    """
    check_choice("format", format, FORMATS)
    file = name or f"design{SUFFIXES[format][0]}"
    return _read(file, _expanded(file, content, MAX_UNTRUSTED_BYTES), format, options, None, scratch)


@rare_collections()
def _read(
    file: str, content: bytes, format: str, options: DesignOptions, folder: Path | None, scratch: Path | None = None
) -> Circuit:
    if unused := [name for name in options.given if name not in ("cycles", *_OPTIONS.get(format, ()))]:
        raise InputError(f"{file}: {setting(unused[0])} does not apply to the format {format}")
    if format in (*_VERILOG, "yosys-json"):
        return _read_by_yosys(file, content, format, options, folder, scratch)
    text = Text(file, content if content.startswith(b"aig") else decoded(content).encode())
    netlist = Netlist(Path(file.removesuffix(".gz")).stem, text)
    if format == "blif":
        read_blif(netlist, options.top)
    else:
        {"aiger": read_aiger, "bench": read_bench, "bristol": read_bristol}[format](netlist)
    return elaborate(netlist, options.cycles)


def _read_by_yosys(
    file: str, content: bytes, format: str, options: DesignOptions, folder: Path | None, scratch: Path | None
) -> Circuit:
    from lathe.compiler.frontends.circuits.yosys import flat_json, flat_verilog, synthesize, working

    packed, confined = format == "archive", folder is None
    if confined and not packed and (format == "file-list" or options.files or options.include_dirs):
        raise InputError(f"{file}: a design of several files is sent as one tar or zip archive of them all")
    text = Text(file, b"" if packed else decoded(content).encode())
    with working(None if packed else folder, scratch, confined) as yosys:
        if format == "yosys-json":
            return synthesize(yosys, *flat_json(yosys, text, options), text, options.cycles)
        limit = MAX_UNTRUSTED_BYTES if confined else MAX_FILE_BYTES
        uploaded = unpack(file, content, yosys.folder, limit) if packed else [] if confined else None
        if packed and not any(map(is_verilog, uploaded or ())):
            try:
                refuse_binary(content, SOURCE_ADVICE)
            except InputError as error:
                raise InputError(f"{file}: {error}") from None
        sources = gather(text, format, options, yosys.folder, uploaded)
        return synthesize(yosys, *flat_verilog(yosys, sources, options), sources.text, options.cycles)
