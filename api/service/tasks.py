"""The optimizer and the compiler, as workers run them. Answers are made there too, down to their bytes.

The service imports this to name the functions, so whatever is heavy is imported inside them.
"""

import json
import warnings
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from lathe import auditing, curves, optimization
from lathe.optimizer.errors import InputError, NoSolutionError
from lathe.service.refusals import FieldError, blaming
from lathe.settings import GoalSettings

if TYPE_CHECKING:
    from lathe.building import Source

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


def check(asked: Fields, body: Path, _: Progress) -> bytes:
    with reading(body, asked.pop("constant", None)) as source:
        return auditing.check_file(source, None, **asked).model_dump_json().encode()


def export(asked: Fields, body: Path, _: Progress) -> bytes:
    name = asked.pop("name", None)
    with reading(body, asked.pop("constant", None)) as source:
        exported = auditing.export(source, **asked)
    with blaming("name"):
        return json.dumps({"rust": exported.rust(name), "fields": exported.shortint.fields()}).encode()


def compile_source(asked: Fields, body: Path, work: Path, output: Path | None, progress: Progress) -> Fields:
    """The body goes to readers of data alone, and never to `read_source`, which runs Python."""
    from lathe.building import build
    from lathe.compiler.options import Options
    from lathe.program import Program

    pattern, parameters = asked.pop("pattern", None), asked.pop("parameters", None)
    options = Options(**{each.name: asked.pop(each.name) for each in fields(Options) if each.name in asked})
    with blaming("body"), warnings.catch_warnings(record=True, action="always") as noted:
        source = _source(asked, body.read_bytes(), work)
    program = build(source, pattern, parameters, cast(GoalSettings, asked), progress, options)
    if output:
        program.save(output)
    report = Program(program).report.model_dump(mode="json")
    return report | ({"warnings": [str(each.message) for each in noted]} if noted else {})


def _source(asked: Fields, content: bytes, work: Path) -> "Source":
    """Takes its own fields out of `asked`."""
    from lathe.compiler.circuits import DesignOptions
    from lathe.compiler.circuits.reading import format_of, parse_circuit
    from lathe.compiler.frontends.json_graph import parse_graph

    design = DesignOptions(**{each.name: asked.pop(each.name, None) for each in fields(DesignOptions)})
    filename = asked.pop("filename", None) or "the body"
    if format := asked.pop("format", None) or format_of(filename, content):
        return parse_circuit(content, format, design, work)
    design.refuse()
    if content.lstrip(BOM_UTF8 + b" \t\r\n")[:1].isalpha() or filename.endswith(".py"):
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
    except (InputError, NoSolutionError) as error:
        message = str(error).removeprefix(f"{source}: ").replace(source, "it")
        if isinstance(error, NoSolutionError):
            raise NoSolutionError(message) from None
        raise (FieldError("body", message) if source in str(error) else InputError(message)) from None
