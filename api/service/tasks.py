"""The optimizer and the compiler, as workers run them. Answers are made there too, down to their bytes.

The service imports this to name the functions, so whatever is heavy is imported inside them.
"""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lathe import auditing, curves, exporting, optimization
from lathe.compiler.storage import MAGIC
from lathe.compiler.strict_json import decoded
from lathe.optimizer.errors import InputError, NoSolutionError, SettingError, blaming

if TYPE_CHECKING:
    from lathe.compiler.circuits import Circuit
    from lathe.compiler.graph import Graph

Fields = dict[str, Any]
Progress = Callable[[float, float], None]


def warm_search(_: Progress) -> None:
    optimization.optimize(4)


def warm_nothing(_: Progress) -> None:
    """For work that is long beside its imports."""


def optimize(asked: Fields, _: Progress) -> bytes:
    return optimization.optimize(**asked).model_dump_json().encode()


def curve_points(asked: Fields, progress: Progress) -> curves.Curves:
    return curves.trace(**asked, progress=progress)


def picture(traced: curves.Curves, kind: str, _: Progress) -> bytes:
    return traced.picture(kind)


def check(asked: Fields, body: Path, work: Path, progress: Progress) -> bytes:
    pattern, lut_size, constant = (asked.pop(name, None) for name in ("pattern", "lut_size", "constant"))
    circuit = _netlist(asked, body, work, lut_size)
    with reading(body, constant) as source:
        found = auditing.check_source(circuit or source, pattern, lut_size, asked, progress=progress)
    return found.model_dump_json().encode()


def export(asked: Fields, body: Path, _: Progress) -> bytes:
    with reading(body, asked.pop("constant", None)) as source:
        return exporting.export(source, **asked).model_dump_json().encode()


def compile_source(asked: Fields, body: Path, work: Path, output: Path | None, progress: Progress) -> Fields:
    """The body goes to readers of data alone, and never to `read_source`, which runs Python."""
    from lathe.building import build
    from lathe.compiler.options import Options
    from lathe.program import Program

    pattern, parameters = asked.pop("pattern", None), asked.pop("parameters", None)
    options = Options(**{each.name: asked.pop(each.name) for each in fields(Options) if each.name in asked})
    filename = asked.get("filename") or ""
    with warnings.catch_warnings(record=True, action="always") as noted:
        source = _netlist(asked, body, work, options.lut_size) or _graph(body.read_bytes(), filename)
    program = build(source, pattern, parameters, asked, progress, options)
    if output:
        program.save(output)
    report = Program(program).report.model_dump(mode="json")
    return report | ({"warnings": [str(each.message) for each in noted]} if noted else {})


@blaming("body")
def netlist_format(asked: Fields, body: Path) -> str | None:
    from lathe.compiler.circuits.reading import format_of_file

    return asked.get("format") or format_of_file(body, asked.get("filename") or "the body")


@blaming("body")
def _netlist(asked: Fields, body: Path, work: Path, lut_size: int | None) -> "Circuit | None":
    """None if the body is anything else. It takes its own fields out of `asked`."""
    from lathe.compiler.circuits import DesignOptions
    from lathe.compiler.circuits.reading import parse_circuit

    design = DesignOptions(**{each.name: asked.pop(each.name, None) for each in fields(DesignOptions)})
    if format := netlist_format({name: asked.pop(name, None) for name in ("format", "filename")}, body):
        return parse_circuit(body.read_bytes(), format, design, work)
    design.refuse(lut_size)
    return None


@blaming("body")
def _graph(content: bytes, filename: str) -> "Graph":
    from lathe.compiler.binary_files import SOURCE_ADVICE, refuse_binary
    from lathe.compiler.frontends.json_graph import parse_graph

    if content.startswith(MAGIC):
        raise InputError("this is no source; a program that is already compiled goes to /v1/programs")
    refuse_binary(content, SOURCE_ADVICE)
    start = decoded(content[:4096]).lstrip()
    if not re.search(r'^[{\[]|^$|"lathe-graph"', start) or filename.endswith(".py"):
        raise InputError(
            "this is no JSON graph. A netlist needs its format or filename; for Python, send what `lathe trace` writes"
        )
    return parse_graph(content)


@contextmanager
def reading(file: Path, constant: str | None = None) -> Iterator[str]:
    """The source that names a request's body. Errors call it the body, and never give its place on the server."""
    source = f"{file}:{constant}" if constant else str(file)
    try:
        yield source
    except SettingError:
        raise
    except (InputError, NoSolutionError) as error:
        message = str(error).removeprefix(f"{source}: ").replace(source, "it")
        if isinstance(error, NoSolutionError):
            raise NoSolutionError(message) from None
        raise (SettingError("body", message) if source in str(error) else InputError(message)) from None
