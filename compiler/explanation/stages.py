"""A program's graph, merged until it is small enough to draw."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from lathe.compiler.explanation.rows import NOBODY, Indices, Rows
from lathe.compiler.program import operations as ops
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.operations.packed import Multiply
from lathe.compiler.program.types import Packed

MOST_STEPS, MOST_LINES, MOST_PORTS = 12, 24, 6


@dataclass(frozen=True)
class Stage:
    kind: Literal["input", "lookups", "output"]
    names: tuple[str, ...]
    """The names of its inputs or outputs, or the lines of its lookups. A stage that stands for all the rest has
    several.
    """
    ciphertexts: int
    blind_rotations: int
    seconds: float
    depths: tuple[int, int]
    """The first and the last of the rounds of lookups, or of the levels, that it takes part in."""
    products: int | None = None
    """The products of packed ciphertexts, if there are such values."""


@dataclass(frozen=True)
class Outline:
    stages: list[Stage]
    """The stages, in the order in which they start."""
    flows: dict[tuple[int, int], int]
    """For two stages, how many ciphertexts of the first the second reads."""


def outline(program: CompiledProgram) -> Outline:
    """Returns a program's outline, with a stage for each line's work at each depth. If that is too many, the depths are
    merged, and then the cheapest lines.
    """
    if program.stages:
        return _joined(program)
    graph, rows = program.graph, Rows(program)
    depths, inputs = np.zeros(len(rows.labels), np.intp), dict[str, Indices]()
    depths[: rows.first[-1]] = np.repeat(_depths(program), np.diff(rows.first))
    for position, op in enumerate(graph.operations):
        if isinstance(op, ops.Input | ops.SlotInput):
            inputs[op.name] = np.append(inputs.get(op.name, np.zeros(0, np.intp)), rows.of(position))
            rows.labels[rows.of(position)] = NOBODY
    ends = rows.readers >= rows.first[-1]
    depths[rows.readers[ends]] = depths[rows.read[ends]]
    members: list[tuple[Literal["input", "lookups", "output"], tuple[str, ...], Indices]] = [
        *(("input", *port) for port in _ports(inputs)),
        *(("lookups", *lookups) for lookups in _lookups(rows, depths)),
        *(("output", *port) for port in _ports(rows.outputs)),
    ]
    stage_of = np.full(len(depths), NOBODY)
    for number, (_, _, own) in enumerate(members):
        stage_of[own] = number
    payers = rows.inherited(stage_of)
    stages = [
        Stage(
            kind,
            names,
            int(rows.ciphertexts[own].sum()),
            round(rows.rotations[own].sum()),
            float(rows.seconds[payers == number].sum()),
            (int(depths[own].min()), int(depths[own].max())) if len(own) else (0, 0),
            rows.count(Multiply, own),
        )
        for number, (kind, names, own) in enumerate(members)
    ]
    return Outline(stages, _flows(rows, stage_of, len(stages)))


def _joined(program: CompiledProgram) -> Outline:
    """Lays the outlines of a mixed program's own stages end to end, with a flow for each crossing."""
    stages, flows = list[Stage](), dict[tuple[int, int], int]()
    for own in map(outline, program.stages):
        flows |= {(len(stages) + source, len(stages) + target): count for (source, target), count in own.flows.items()}
        stages += own.stages
    places = {(stage.kind, name): number for number, stage in enumerate(stages) for name in stage.names}
    for each in (each for each in program.crossings if ("input", each.name) in places):
        source = places["output", each.name]
        flows[source, places["input", each.name]] = stages[source].ciphertexts
    return Outline(stages, flows)


def _depths(program: CompiledProgram) -> list[int]:
    found: list[int] = []
    for op, made in zip(program.graph.operations, program.graph.batches, strict=True):
        before = max((found[source] for source in op.reads), default=0)
        found.append(made.level if isinstance(made, Packed) else before + op.adds_depth)
    return found


def _ports(ports: dict[str, Indices]) -> Iterator[tuple[tuple[str, ...], Indices]]:
    names = list(ports)
    for group in (*((name,) for name in names[: MOST_PORTS - 1]), tuple(names[MOST_PORTS - 1 :])):
        if group:
            yield group, np.concatenate([ports[name] for name in group])


def _lookups(rows: Rows, depths: Indices) -> Iterator[tuple[tuple[str, ...], Indices]]:
    made = np.flatnonzero(rows.labels != NOBODY)
    labels = rows.labels[made]
    keys = depths[made] * len(rows.graph.labels) + labels
    if len(np.unique(keys)) > MOST_STEPS:
        dearest = np.argsort(-np.bincount(labels, rows.seconds[made]), kind="stable")[:MOST_LINES]
        keys = np.where(np.isin(labels, dearest), labels, NOBODY)
    for key in keys[np.sort(np.unique(keys, return_index=True)[1])]:
        own = keys == key
        yield tuple(rows.graph.labels[label] for label in np.unique(labels[own])), made[own]


def _flows(rows: Rows, stage_of: Indices, count: int) -> dict[tuple[int, int], int]:
    """Follows each stage's reads back through sums and key switches, to the rows of other stages."""
    size, staged = len(stage_of), stage_of != NOBODY
    reads = csr_array((np.ones(len(rows.read), bool), (rows.read, rows.readers)), shape=(size, size))
    own = csr_array((staged[staged], (np.flatnonzero(staged), stage_of[staged])), shape=(size, count))
    reached = latest = reads @ own
    while latest.nnz:
        latest = reads @ csr_array(latest.multiply(~staged[:, None]))
        reached = reached + latest
    flows = (own.T.astype(np.intp).multiply(rows.ciphertexts) @ reached.astype(np.intp)).toarray()
    return {(int(a), int(b)): int(flows[a, b]) for a, b in zip(*np.nonzero(flows), strict=True) if a != b}
