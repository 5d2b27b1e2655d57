"""The files that commands write: where they may, and how."""

import csv
import io
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path

from lathe.errors import InputError
from lathe.optimizer.atomic_files import is_vacant, write_atomically

GRAPH, PROFILE, PARAMETER_SET, EXPORT = "a plain graph", "a profile", "a parameter set", "an export for tfhe-rs"
PICTURE, CURVES, FRONT = "a picture that Lathe drew", "a table of curves", "a table of a front"
GRAPH_SETS = "the parameter sets of a graph"

_BEGINNINGS = {
    GRAPH: rb'\s*\{\s*"format":\s*"lathe-graph"',
    PROFILE: rb'\s*\{\s*"format":\s*"lathe-profile"',
    PARAMETER_SET: rb'\s*\{\s*"pattern":.*"parameters":\s*\{',
    GRAPH_SETS: rb'\s*\{\s*"security_bits":.*"one_set_cost":',
    EXPORT: rb'\s*(\{\s*"sets":\s*\[\s*)?\{\s*"lwe_dimension":.*"lwe_noise_distribution"'
    rb"|(use tfhe::[^;]*;\s*/// Exported by Lathe[^;]*;\s*)+\Z",
    PICTURE: rb"\x89PNG.*tEXtSoftware\0Lathe|<\?xml.*<dc:title>Lathe</dc:title>",
    CURVES: rb"pattern,precision,norm,cost,",
    FRONT: rb"pattern,precision,norm,message_modulus,",
}
"""How an earlier output of each kind is recognised. Programs, keys and ciphertexts state their own kind."""


def check_destination(output: Path, kind: str, *sources: object) -> None:
    """Refuses, before the work, a place that cannot be written, that holds another kind of file, or that is read.

    A source is a file, `FILE:NAME`, or `-` for standard input.
    """
    if not os.access(output.parent, os.W_OK) or not output.parent.is_dir():
        raise InputError(f"cannot write {output}: {output.parent} is not a folder that can be written to")
    for name in (name for each in sources if each for name in (str(each), str(each).rpartition(":")[0])):
        with suppress(OSError):
            if os.path.samestat(output.stat(), os.fstat(sys.stdin.fileno()) if name == "-" else Path(name).stat()):
                raise InputError(f"cannot write {output}: this command reads it, and would overwrite its own input")
    _check_replaceable(output, kind)


def _check_replaceable(path: Path, kind: str) -> None:
    if is_vacant(path):
        return
    with path.open("rb") as file:
        if kind in _BEGINNINGS and re.match(_BEGINNINGS[kind], file.read(2**16), re.DOTALL):
            return
    from lathe.compiler.storage import check_replaceable

    check_replaceable(path, kind)


@contextmanager
def opened_files() -> Iterator[list[str]]:
    """Lists the files that are opened in its block, since a Python source may read any."""
    _listeners().append(opened := list[str]())
    try:
        yield opened
    finally:
        _listeners().pop()


@cache
def _listeners() -> list[list[str]]:
    """An audit hook cannot be removed, so one serves the process."""
    listeners: list[list[str]] = []

    def note(event: str, arguments: tuple[object, ...]) -> None:
        if event == "open" and listeners and isinstance(arguments[0], str | bytes | os.PathLike):
            listeners[-1].append(os.fsdecode(arguments[0]))

    sys.addaudithook(note)
    return listeners


def chart_format(path: Path | None, table: str) -> str:
    """The format that a chart's name asks for. As CSV, its kind is `table`. A bad place for it is refused now."""
    if path is None:
        return ""
    if (format := path.suffix.lower().removeprefix(".")) not in ("png", "svg", "csv"):
        raise InputError(f"cannot write {path}: its name must end in .png, .svg or .csv")
    check_destination(path, table if format == "csv" else PICTURE)
    return format


def write_file(path: Path, kind: str, content: bytes) -> None:
    write_atomically(path, [content], partial(_check_replaceable, kind=kind))


def write_csv(path: Path, kind: str, rows: Sequence[Mapping[str, object]]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_file(path, kind, text.getvalue().encode())
