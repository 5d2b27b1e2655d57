"""The optimizer and the compiler, as workers run them. Answers are made there too, down to their bytes.

The service imports this to name the functions, so whatever is heavy is imported inside them.
"""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from lathe import auditing, curves, exporting, optimization
from lathe.compiler.storage import MAGIC
from lathe.compiler.strict_json import decoded
from lathe.errors import InputError, LatheError, NoSolutionError, SettingError, blaming, require
from lathe.problems import as_setting_error
from lathe.progress import Progress
from lathe.service.forms import EXAMPLE, Form, read_form
from lathe.spelling import Interface, speaking

if TYPE_CHECKING:
    from lathe.compiler.frontends.circuits import Circuit
    from lathe.compiler.graph import Graph
    from lathe.compiler.reals.graph import RealGraph

T = TypeVar("T")
Fields = dict[str, Any]

LONGEST_NAME = 100


def warm_search(_: Progress) -> None:
    optimization.optimize(4)


def warm_nothing(_: Progress) -> None:
    """For work that is long beside its imports."""


def optimize(asked: Fields, _: Progress) -> bytes:
    return optimization.optimize(**asked).model_dump_json().encode()


def optimize_graph(asked: Fields, body: Path, _: Progress) -> bytes:
    """The body is a graph, or has one as `graph`. Its other members are settings, like those of the query."""
    from lathe.graph_files import checked, parse_object
    from lathe.service.arguments import GraphRequest, from_fields

    with blaming("body"):
        members = parse_object(body.read_bytes())
        graph = checked({"lookups": members.pop("lookups")} if "lookups" in members else members.pop("graph", members))
    if twice := asked.keys() & members.keys():
        raise SettingError(min(twice), "it is given twice")
    with as_setting_error():
        asked |= from_fields(GraphRequest, members)
    return optimization.solve_graph(graph, asked.pop("pattern", None), asked).model_dump_json().encode()


def curve_points(asked: Fields, progress: Progress) -> curves.Curves:
    return curves.curve(**asked, progress=progress)


def picture(traced: curves.Curves, kind: str, _: Progress) -> bytes:
    from lathe import plots

    return plots.picture(traced, kind)


def check(asked: Fields, body: Path, work: Path, progress: Progress) -> bytes:
    pattern, lut_size, constant = (asked.pop(name, None) for name in ("pattern", "lut_size", "constant"))
    with noting() as noted:
        circuit = _netlist(asked, body, work, lut_size)
        with reading(body, constant) as source:
            found = auditing.check_source(circuit or source, pattern, lut_size, asked, progress=progress)
    return found.model_copy(update={"warnings": (*noted, *found.warnings)}).model_dump_json().encode()


def export(asked: Fields, body: Path, _: Progress) -> bytes:
    with reading(body, asked.pop("constant", None)) as source:
        return exporting.export(source, **asked).model_dump_json().encode()


def compile_source(
    asked: Fields, body: Path, form: Form | None, work: Path, output: Path | None, progress: Progress
) -> Fields:
    """The body goes to readers of data alone, and never to `read_source`, which runs Python."""
    from lathe.building import at_tolerance, build, weakness_warnings
    from lathe.compiler.options import Options
    from lathe.compiler.program.compiled import load_program
    from lathe.program import Program

    pattern, parameters = asked.pop("pattern", None), asked.pop("parameters", None)
    options = Options(**{each.name: asked.pop(each.name) for each in fields(Options) if each.name in asked})
    filename, old = asked.get("filename") or "", asked.pop("compatible_with", None)
    old = old and load_program(old)
    with noting() as noted:
        read = (
            _model(asked, body, form, options.batch)
            or _netlist(asked, body, work, options.lut_size)
            or _graph(body.read_bytes(), filename)
        )
        source = at_tolerance(read, asked.pop("tolerance", None))
        program = build(source, pattern, parameters, asked, progress, options, old)
    if parameters or old:
        noted += weakness_warnings(program)
    if output:
        program.save(output)
    report = Program(program).report.model_dump(mode="json")
    return report | {name: each for name, each in (("warnings", noted), ("listing", program.listing)) if each}


def spoken(interface: Interface, task: Callable[[Progress], T], progress: Progress) -> T:
    """Runs a task whose messages name settings as that interface does."""
    with speaking(interface):
        return task(progress)


@contextmanager
def noting() -> Iterator[list[str]]:
    """Collects the warnings of its block, each once. If the block fails, they become the error's notes."""
    noted: list[str] = []
    with warnings.catch_warnings(action="always", category=UserWarning):
        warnings.showwarning = lambda message, *_, **__: None if str(message) in noted else noted.append(str(message))
        try:
            yield noted
        except LatheError as error:
            error.__notes__ = noted
            raise


@blaming("body")
def netlist_format(asked: Fields, body: Path) -> str | None:
    from lathe.compiler.frontends.circuits.reading import format_of_file

    return asked.get("format") or format_of_file(body, _name_of(asked) or "the body")


def _name_of(asked: Fields) -> str:
    """What messages call the body: the end of `filename`, with no folder, and nothing that splits a line or a place."""
    name = re.split(r"[/\\]", asked.get("filename") or "")[-1][-LONGEST_NAME:]
    return "".join(each if each.isprintable() and each not in ":|" else "_" for each in name)


@blaming("body")
def _model(asked: Fields, body: Path, form: Form | None, batch: int) -> "Graph | None":
    """Reads a form's model, with no folder for external data. It takes its fields out of `asked`."""
    from lathe.compiler.frontends import models
    from lathe.compiler.frontends.circuits import DesignOptions
    from lathe.input_files.calibration import parse_calibration

    options = models.ModelOptions(None, asked.pop("bits", None), asked.pop("keep", None), batch)
    if not form:
        is_model = models.format_of(_name_of(asked), body.read_bytes())
        require(not is_model, f"send a model in a multipart form with its calibration data, as `{EXAMPLE}` does")
        options.refuse()
        return None
    parts = read_form(body, form.content_type)
    name, data_name = (_name_of({"filename": parts[each].filename}) or each for each in ("model", "calibration"))
    options = replace(options, calibration=parse_calibration(data_name, parts["calibration"].content, form.most_bytes))
    DesignOptions(**{each.name: asked.pop(each.name, None) for each in fields(DesignOptions)}).refuse()
    asked.pop("filename", None)
    if asked.pop("format", None):
        raise SettingError("format", "it applies only to a netlist")
    content = parts["model"].content
    return models.read_model(name, content, models.format_of(name, content) or "onnx", options)


@blaming("body")
def _netlist(asked: Fields, body: Path, work: Path, lut_size: int | None) -> "Circuit | None":
    """None if the body is anything else. It takes its own fields out of `asked`."""
    from lathe.compiler.frontends.circuits import DesignOptions
    from lathe.compiler.frontends.circuits.reading import parse_circuit

    design = DesignOptions(**{each.name: asked.pop(each.name, None) for each in fields(DesignOptions)})
    naming = {name: asked.pop(name, None) for name in ("format", "filename")}
    if format := netlist_format(naming, body):
        return parse_circuit(body.read_bytes(), format, design, work, _name_of(naming))
    design.refuse(lut_size)
    return None


@blaming("body")
def _graph(content: bytes, filename: str) -> "Graph | RealGraph":
    from lathe.compiler.binary_files import SOURCE_ADVICE, refuse_binary
    from lathe.compiler.frontends.circuits.reading import SUFFIXES
    from lathe.compiler.frontends.json_graph import parse_any_graph

    if content.startswith(MAGIC):
        advice = "needs no compiling" if filename else "goes to /v1/programs"
        raise InputError(f"this is not a source to compile; a program that is already compiled {advice}")
    refuse_binary(content, SOURCE_ADVICE)
    start = decoded(content[:4096]).lstrip()
    if not re.search(r'^[{\[]|^$|"lathe-graph"', start) or filename.endswith(".py"):
        endings = ", ".join(ending for each in SUFFIXES.values() for ending in each)
        netlist = f"A netlist's name ends in one of {endings}" if filename else "A netlist needs its format or filename"
        raise InputError(f"this is not a JSON graph. {netlist}; for Python, send what `lathe trace` writes")
    return parse_any_graph(content)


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
