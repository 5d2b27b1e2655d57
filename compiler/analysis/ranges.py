"""Proves a range for every element of a graph, in time and memory that follow its nodes and weights."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from lathe.compiler.analysis import reductions
from lathe.compiler.analysis.bounds import (
    Range,
    as_arrays,
    by_intervals,
    declared_range,
    elementwise,
    holds,
    hull,
    is_constant,
    meet,
    settled,
)
from lathe.compiler.analysis.guards import Guards
from lathe.compiler.analysis.induction import Induction
from lathe.compiler.analysis.moves import moved
from lathe.compiler.analysis.secrecy import Secrets
from lathe.compiler.analysis.tightening import Tightening
from lathe.compiler.graph import Graph, Int, Node
from lathe.compiler.graph.arithmetic import ALONG_AXIS, ELEMENTWISE, REDUCTIONS
from lathe.compiler.graph.arrays import Values, ends
from lathe.compiler.graph.assumptions import never_holds
from lathe.compiler.graph.intervals import Interval, width
from lathe.compiler.graph.limits import check_bits
from lathe.compiler.graph.model import Draft, argument_shapes, graph_of, in_order, node_source
from lathe.compiler.graph.node import Loop
from lathe.compiler.graph.quoting import LocatedError, quote
from lathe.compiler.graph.shapes import MOVES
from lathe.errors import InputError


class Bounds(NamedTuple):
    """Two arrays that broadcast to a value's shape. They have length 1 along each axis where its elements agree."""

    low: Values
    high: Values


class Scanned(NamedTuple):
    """Bounds on the inputs of a scan's body, at every step, and on the scan's results."""

    inputs: list[Range]
    results: list[Range]


def ranges_of(graph: Graph) -> "Ranges":
    """The ranges of all that the outputs and the assumptions need."""
    ranges = Ranges(graph)
    ranges.extend(graph.order)
    return ranges


class Ranges:
    """Proves the range of a node when it is first asked for, so the graph may still be growing."""

    def __init__(self, draft: Draft, given: Mapping[str, Range] | None = None) -> None:
        """`given` replaces what the inputs declare."""
        self._draft = draft
        self._found: dict[str, Range] = dict(given or {})
        self._scans: dict[str, Scanned] = {}
        self._reached: dict[tuple[str, Interval], Interval] = {}
        self._tightened: dict[str, bool] = {}
        self._secrets = Secrets(draft)
        self._guards = Guards(draft, self.of, self._elementwise)

    def __getitem__(self, name: str) -> Bounds:
        return Bounds(*as_arrays(self.of(name), 0))

    def hull(self, name: str | int) -> Interval:
        """One range that holds every element."""
        return hull(self.of(name))

    def is_secret(self, name: str | int) -> bool:
        """Whether it depends on a secret input."""
        return self._secrets.has(name)

    def declared(self, name: str) -> Int:
        """Returns the `Int` that would declare an input or a node as an input, with its proven
        range and its secrecy.
        """
        return Int(*self.of(name), self._draft.shapes[name], self.is_secret(name))

    def body(self, scan: str) -> Graph:
        """The body of a scan, with each input declared at its proven range and its secrecy."""
        self.of(scan)
        self.is_secret(scan)
        body, secret = self._draft.bodies[self._draft.nodes[scan].loop.body], self._secrets.in_bodies[scan]
        pairs = zip(body.inputs.items(), self._scans[scan].inputs, strict=True)
        inputs = {name: Int(*bounds, each.shape, name in secret) for (name, each), bounds in pairs}
        return graph_of(body, body.nodes, inputs, body.outputs, name=body.name)

    def results(self, scan: str) -> list[Range]:
        """The bounds of each result of a scan. Those of a stacked one are on a step's part of it."""
        self.of(scan)
        return list(self._scans[scan].results)

    def of(self, argument: str | int) -> Range:
        """The bounds of an argument, in the form that the analysis works on."""
        if isinstance(argument, int):
            return argument, argument
        if argument not in self._found:
            if argument in self._draft.inputs:
                self._found[argument] = declared_range(self._draft.inputs[argument])
            self.extend(in_order(self._draft.nodes, [argument], self._found))
        return self._found[argument]

    def tighten(self, name: str, thorough: bool = False) -> Range:
        """Narrows a node's bounds by the scalar analysis, as far as is cheap, or at any cost if `thorough`."""
        bounds = self.of(name)
        if name in self._draft.nodes and not is_constant(bounds) and self._tightened.get(name, -1) < thorough:
            self._tightened[name] = thorough
            if found := self._closer(name, thorough):
                bounds = self._found[name] = meet(bounds, found)
        return bounds

    def _closer(self, name: str, thorough: bool) -> Range | None:
        nodes, chain = self._draft.nodes, [name]
        while chain[-1] in nodes and nodes[chain[-1]].op in MOVES and len(read := nodes[chain[-1]].names) == 1:
            chain += read
        if chain[-1] not in nodes or nodes[chain[-1]].op in ("result", "constant"):  # Moves relate no two values.
            return None
        return self._tightening.bounds(name, thorough)

    @cached_property
    def _tightening(self) -> Tightening:
        return Tightening(self._draft, self.declared)

    def extend(self, names: Iterable[str]) -> None:
        """Proves those nodes, each of which comes after the ones that it reads."""
        found, nodes = self._found, self._draft.nodes
        for name in names:
            if name not in found:
                try:
                    found[name] = self._proven(name, nodes[name])
                except InputError as error:
                    found[name] = self._rescued(name, nodes[name], error)

    def _rescued(self, name: str, node: Node, error: InputError) -> Range:
        """Tries to bound a node by the scalar analysis once interval arithmetic has raised `error`, and raises that if
        it cannot. Intervals may hold a negative shift count, or grow past the limit, where the values never do.
        """
        try:
            if node.body is not None:
                before = [self.of(each) for each in node.names]
                if not all(map(holds, map(self.tighten, node.names), before)):
                    return self._proven(name, node)
            elif node.op != "assume" and (found := self._tightening.bounds(name, thorough=False)):
                return found
        except InputError:
            pass
        if isinstance(error, LocatedError):
            raise error
        source = node_source(name, node)
        raise LocatedError(quote(source, self._draft.lines.get(source), str(error))) from None

    def _proven(self, name: str, node: Node) -> Range:
        operands = list(map(self.of, node.args))
        if node.op == "where":
            condition, *sides = node.args
            operands[1:] = (self._guards.narrowed(side, condition, not place) for place, side in enumerate(sides))
        if node.table is not None and node.outside != "clamp":
            table = self._draft.tables[node.table]
            operands = [self._index(node.args[0], (table.start, table.stop))]
        is_elementwise = node.op in ELEMENTWISE or node.table is not None
        bounds = self._elementwise(node, operands) if is_elementwise else self._structured(name, node, operands)
        check_bits(width(hull(bounds)))
        return bounds

    def _index(self, index: str | int, inside: Interval) -> Range:
        return self.of(index) if isinstance(index, int) or holds(inside, self.hull(index)) else self.tighten(index)

    def _elementwise(self, node: Node, operands: Sequence[Range]) -> Range:
        if node.table is not None:
            return by_intervals(partial(self._looked_up, node.table), operands[0])
        if node.op == "mul" and node.args[0] == node.args[1]:
            return elementwise("pow", operands[0], (2, 2))
        return elementwise(node.op, *operands)

    def _looked_up(self, name: str, index: Interval) -> Interval:
        """The range of the entries that an index reaches."""
        if (name, index) not in self._reached:
            table = self._draft.tables[name]
            first, last = (min(max(end, table.start), table.stop) - table.start for end in index)
            self._reached[name, index] = ends(table.values.values[first : last + 1])
        return self._reached[name, index]

    def _structured(self, name: str, node: Node, operands: list[Range]) -> Range:
        if node.value is not None:
            return settled(node.value.values, node.value.values)
        if node.body is not None:
            self._scans[name] = scanned(self._draft.bodies[node.body], node.loop, operands)
            return 0, 0
        if node.index is not None:
            return self._scans[node.names[0]].results[node.index]
        shapes, first = argument_shapes(node, self._draft.shapes), operands[0]
        if node.op in MOVES:
            return moved(node, operands, shapes)
        if node.op in REDUCTIONS:
            return reductions.reduced(node, first, shapes[0])
        if node.op in ALONG_AXIS:
            return reductions.along_rows(node, first, shapes[0])
        if node.op == "matmul":
            return reductions.multiplied(first, operands[1], shapes)
        if node.op == "correlate":
            return reductions.correlated(first, operands[1], shapes, self._draft.shapes[name])
        if node.op == "assume":
            return _assumed(first, declared_range(node.promised)) if all(shapes[0]) else first
        length = shapes[0][0]
        low, high = hull(self._index(node.args[1], (-length, length - 1)))
        return reductions.across(first, len(shapes[0]), slice(low, high + 1) if 0 <= low < length else slice(None))


def scanned(body: Graph, loop: Loop, operands: Sequence[Range]) -> Scanned:
    """Proves the ranges of a scan from those of its arguments."""
    (starts, sliced, invariants), slices = loop.split(operands), loop.split(body.inputs.values())[1]
    others = [
        *(reductions.across(each, 1 + len(row.shape)) for each, row in zip(sliced, slices, strict=True)),
        *invariants,
    ]

    def analyse(carries: Sequence[Range]) -> Ranges:
        return Ranges(body, dict(zip(body.inputs, [*carries, *others], strict=True)))

    induction = Induction(body, loop, starts, analyse)
    carries = induction.carries()
    ranges, outputs = analyse(carries), list(body.outputs.values())
    ranges.extend(body.order)
    finals = map(ranges.tighten if induction.tightens else ranges.of, outputs[: loop.carries])
    return Scanned([*carries, *others], [*finals, *map(ranges.of, outputs[loop.carries :])])


def _assumed(bounds: Range, promised: Range) -> Range:
    if np.any(broken := (bounds[1] < promised[0]) | (promised[1] < bounds[0])):
        place = np.argmax(broken)
        low, high, least, most = (np.broadcast_to(end, np.shape(broken)).flat[place] for end in (*promised, *bounds))
        raise never_holds((low, high), (least, most))
    return meet(bounds, promised)
