"""Reads a design in any format, from a user's file or from bytes that are not trusted."""

import gzip
import io
import re
import zlib
from pathlib import Path

from lathe.compiler.collector import rare_collections
from lathe.compiler.frontends.circuits.elaboration import elaborate
from lathe.compiler.frontends.circuits.formats.aiger import read_aiger
from lathe.compiler.frontends.circuits.formats.bench import read_bench
from lathe.compiler.frontends.circuits.formats.blif import read_blif
from lathe.compiler.frontends.circuits.formats.bristol import read_bristol
from lathe.compiler.frontends.circuits.limits import MAX_FILE_BYTES, MAX_UNTRUSTED_BYTES
from lathe.compiler.frontends.circuits.model import Circuit
from lathe.compiler.frontends.circuits.netlist import Netlist
from lathe.compiler.frontends.circuits.options import DesignOptions
from lathe.compiler.frontends.circuits.text import Text
from lathe.compiler.strict_json import decoded
from lathe.errors import InputError, check_choice
from lathe.spelling import setting

SUFFIXES = {
    "verilog": (".v",),
    "systemverilog": (".sv",),
    "yosys-json": (".json",),
    "blif": (".blif", ".eblif"),
    "aiger": (".aig", ".aag"),
    "bench": (".bench",),
    "bristol": (".txt", ".bristol"),
}
FORMATS = tuple(SUFFIXES)
_OPTIONS = {"verilog": ("top", "params"), "systemverilog": ("top", "params"), "yosys-json": ("top",), "blif": ("top",)}
_BEGINNINGS = {
    "yosys-json": r'\s*\{\s*"(creator|modules|models)"',
    "aiger": r"a[ai]g [0-9]",
    "bristol": r"(\s|#.*\n)*+[0-9]+[ \t]+[0-9]",
}
_GZIP = b"\x1f\x8b"


def format_of(file: str, content: bytes) -> str | None:
    """By the file's ending, before any `.gz`, or else by how it begins. None if it is no netlist."""
    suffix = Path(file.lower().removesuffix(".gz")).suffix
    if suffix not in (".json", ".txt") and (named := [name for name in SUFFIXES if suffix in SUFFIXES[name]]):
        return named[0]
    start = decoded(_start(file, content, 4096) if content.startswith(_GZIP) else content[:4096])
    return next((name for name, pattern in _BEGINNINGS.items() if re.match(pattern, start)), None)


def format_of_file(path: Path, name: str | None = None) -> str | None:
    """`name` stands for its own. A pipe can be read only once, so it is never taken for a netlist."""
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
    """A user's own file. It may read others, by paths from its folder."""
    return _read(path.name, _expanded(path.name, content, MAX_FILE_BYTES), format, options, path.parent)


def parse_circuit(
    content: bytes, format: str, options: DesignOptions, scratch: Path | None = None, name: str = ""
) -> Circuit:
    """Anyone's bytes. They can read no file, and Yosys runs within limits of time, memory and size.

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
    text = Text(file, content if content.startswith(b"aig") else decoded(content).encode())
    if format in ("verilog", "systemverilog", "yosys-json"):
        from lathe.compiler.frontends.circuits.yosys import flat_json, flat_verilog, synthesize, working

        with working(folder, scratch) as yosys:
            if format == "yosys-json":
                name, module = flat_json(yosys, text, options)
            else:
                name, module = flat_verilog(yosys, text, options, format == "systemverilog")
            return synthesize(yosys, name, module, text, options.cycles)
    netlist = Netlist(Path(file.removesuffix(".gz")).stem, text)
    if format == "blif":
        read_blif(netlist, options.top)
    else:
        {"aiger": read_aiger, "bench": read_bench, "bristol": read_bristol}[format](netlist)
    return elaborate(netlist, options.cycles)
