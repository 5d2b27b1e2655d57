"""Prints a program as text: its ports and parameters, and then one line for each operation, with its type."""

from collections.abc import Iterator
from textwrap import indent

import numpy as np
from pydantic import BaseModel

from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.operations import Op
from lathe.compiler.program.port import Port
from lathe.optimizer.quantities import format_count

LONGEST_LIST = 8
"""A longer array is shown by its shape alone."""
_SHOWN_APART = {"op", "source", "sources", "label", "labels", "secret", "origin", "target"}


def show(program: CompiledProgram) -> str:
    """Returns the text. Value %i is what operation i makes, and a field that has its default is left out."""
    if program.stages:
        return "".join(_stages(program))
    graph = program.graph
    lines = [f"parameters {number}: {_fields(each)}" for number, each in enumerate(program.sets)]
    lines += [f"input {name}: {_port(port)}" for name, port in graph.inputs.items()]
    lines += [f"public {name}: {each.low}..{each.high} {each.shape}" for name, each in graph.public.inputs.items()]
    lines += _regions(graph)
    for name, result in graph.outputs.items():
        lines.append(f"output {name} = {' '.join(f'%{value}' for value in result.values)}: {_port(result.port)}")
    title = f"program {program.name}" + f", in {graph.cases:,} cases" * (graph.cases > 1)
    return "\n  ".join([title, *lines]) + "\n"


def _stages(program: CompiledProgram) -> Iterator[str]:
    yield f"program {program.name}\n"
    for number, stage in enumerate(program.stages):
        yield f"  stage {number}, in {stage.scheme}\n" + indent(show(stage).partition("\n")[2], "  ")
        for each in (each for each in program.crossings if each.source == number):
            yield f"  crossing {each.name} to stage {each.target}\n"


def _regions(graph: FheGraph) -> Iterator[str]:
    for number, region in enumerate(graph.regions):
        yield f"{region.kind} {region.lanes} {{"
        for position in graph.positions(number):
            yield f"  %{position}: {graph.batches[position]} = {_operation(graph, graph.operations[position])}"
        yield "}"


def _operation(graph: FheGraph, op: Op) -> str:
    labels = op.row_labels(graph)
    places = [] if labels is None else [graph.labels[label] for label in np.unique(labels)]
    comment = f"  # {places[0]}" + f" and {len(places) - 1} more" * (len(places) > 1) if places else ""
    return " ".join(filter(None, [op.op, *(f"%{source}" for source in op.reads), _fields(op)])) + comment


def _port(port: Port) -> str:
    held = format_count(len(port.blocks), "ciphertext") if port.in_slots else f"radices {_value(port.layout.radices)}"
    return f"{port.low}..{port.high} {port.shape} as {port.form}, {held}"


def _fields(record: BaseModel) -> str:
    defaults = type(record).model_fields
    own = {name: getattr(record, name) for name in defaults if name not in _SHOWN_APART}
    shown = {name: each for name, each in own.items() if isinstance(each, np.ndarray) or each != defaults[name].default}
    return " ".join(f"{name}={_value(each)}" for name, each in shown.items())


def _value(value: object) -> str:
    if isinstance(value, BaseModel):
        return f"({_fields(value)})"
    if isinstance(value, np.ndarray) and (value.size > LONGEST_LIST or value.dtype == np.uint64):
        return f"<{'×'.join(map(str, value.shape))}>"
    if isinstance(value, np.ndarray | tuple):
        return f"[{','.join(map(_value, value))}]" if len(value) <= LONGEST_LIST else f"<{len(value)}>"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
