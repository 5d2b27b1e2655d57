"""Reads a design in any format, from a user's file or from bytes that are not trusted."""

import gzip
import io
import re
import zlib
from pathlib import Path

from lathe.compiler.circuits.elaboration import elaborate
from lathe.compiler.circuits.formats.aiger import read_aiger
from lathe.compiler.circuits.formats.bench import read_bench
from lathe.compiler.circuits.formats.blif import read_blif
from lathe.compiler.circuits.formats.bristol import read_bristol
from lathe.compiler.circuits.limits import MAX_FILE_BYTES, MAX_UNTRUSTED_BYTES
from lathe.compiler.circuits.model import Circuit
from lathe.compiler.circuits.netlist import Netlist
from lathe.compiler.circuits.options import DesignOptions
from lathe.compiler.circuits.text import Text
from lathe.compiler.circuits.yosys import flat_json, flat_verilog, synthesize, working
from lathe.compiler.collector import rare_collections
from lathe.compiler.strict_json import decoded
from lathe.optimizer.errors import InputError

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
_GZIP = b"\x1f\x8b"


def format_of(file: str, content: bytes) -> str | None:
    """By the file's ending, before any `.gz`. None if it is no netlist, as a JSON graph is not."""
    suffix = Path(file.lower().removesuffix(".gz")).suffix
    format = next((name for name, suffixes in SUFFIXES.items() if suffix in suffixes), None)
    if format in ("yosys-json", "bristol") and (text := decoded(expanded(file, content))).lstrip().startswith("{"):
        return "yosys-json" if re.search(r'"modules"\s*:', text) and '"lathe-graph"' not in text else None
    return None if format == "yosys-json" else format


def expanded(file: str, content: bytes, limit: int = MAX_FILE_BYTES) -> bytes:
    if content.startswith(_GZIP):
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(limit + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{file}: this gzip file is damaged: {error}") from None
    if len(content) > limit:
        raise InputError(f"{file}: it holds more than {limit >> 20} MiB, which is the limit")
    return content


def read_circuit(path: Path, content: bytes, format: str, options: DesignOptions) -> Circuit:
    """A user's own file. It may read others, by paths from its folder."""
    return _read(path.name, expanded(path.name, content), format, options, path.parent)


def parse_circuit(content: bytes, format: str, options: DesignOptions) -> Circuit:
    """Anyone's bytes. They can read no file, and Yosys runs within limits of time, memory and size."""
    if format not in FORMATS:
        raise InputError(f"a netlist's format is one of {', '.join(FORMATS)}, not {format!r}")
    file = f"design{SUFFIXES[format][0]}"
    return _read(file, expanded(file, content, MAX_UNTRUSTED_BYTES), format, options, None)


@rare_collections()
def _read(file: str, content: bytes, format: str, options: DesignOptions, folder: Path | None) -> Circuit:
    if unused := [name for name in options.given if name not in ("cycles", *_OPTIONS.get(format, ()))]:
        raise InputError(f"{file}: {unused[0]} does not apply to the format {format}")
    text = Text(file, content if content.startswith(b"aig") else decoded(content).encode())
    if format in ("verilog", "systemverilog", "yosys-json"):
        with working(folder) as yosys:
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
