"""Proves bounds on the exact values of a real-valued graph.

Intervals alone lose the tie between two uses of one value, as in `x - x * x`. So a node that is a function of a single
value, its *base*, is also bounded on each of many small cells of that value's range.
"""

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from lathe.compiler.analysis.bounds import as_arrays
from lathe.compiler.analysis.ranges import Ranges
from lathe.compiler.graph import Int
from lathe.compiler.graph.limits import Shape
from lathe.compiler.graph.model import in_order
from lathe.compiler.graph.shapes import MOVES, move
from lathe.compiler.reals import arrays, functions, intervals
from lathe.compiler.reals.functions import FUNCTIONS
from lathe.compiler.reals.graph import COMPARISONS, SPREADS, RealDraft, RealNode, error_at, is_real, shapes_read
from lathe.compiler.reals.intervals import EPSILON, Box, hull, is_bounded
from lathe.errors import InputError

CELLS = 512
_MOST_LISTED = 2**16
"""A base that is an integer with at most this many values has a cell for each."""
ELEMENTWISE = frozenset({*intervals.ELEMENTWISE, *FUNCTIONS, "pow", "lookup"})
_PICKS = {"smallest": np.minimum, "largest": np.maximum, "cummin": np.minimum, "cummax": np.maximum}


def enclose(node: RealNode, boxes: Sequence[Box], strict: bool) -> Box:
    """Bounds an elementwise node. Unless `strict`, it leaves out the part of an interval where it has no value."""
    if node.op in FUNCTIONS:
        low, high = functions.enclose(node.op, boxes[0], strict)
    elif node.op == "pow":
        low, high = intervals.power(boxes[0], boxes[1], strict)
    elif node.value is not None:
        low, high = _looked_up(node.value.values, node.start or 0, boxes[0])
    elif node.op == "mul" and node.args[0] == node.args[1]:
        low, high = intervals.square(boxes[0])
    else:
        low, high = intervals.ELEMENTWISE[node.op](*boxes)
    known = reduce(np.logical_and, map(is_bounded, [(low, high), *(() if node.op == "where" else boxes)]))
    return (low, high) if known.all() else (np.where(known, low, np.nan), np.where(known, high, np.nan))


def _looked_up(entries: Any, start: int, box: Box) -> Box:
    first, last = (np.clip(np.nan_to_num(end) - start, 0, len(entries) - 1).astype(np.intp) for end in box)
    one = entries[first]
    return np.where(first == last, one, entries.min()), np.where(first == last, one, entries.max())


class RealRanges:
    """The proven bounds of a graph's real values. Each is computed when it is first asked for, so the graph may still
    be growing.
    """

    def __init__(self, draft: RealDraft, integers: Ranges) -> None:
        self.draft, self._integers = draft, integers
        self._found: dict[str, Box] = {}
        self._constants: set[str] = set()
        self._cells: dict[str, Box] = {}
        self._peaks: dict[str, tuple[int, ...]] = {}
        """For each `x - x.max(axes)`, those axes. None of it is positive, and along them one element is 0."""
        self.bases: dict[str, str] = {}
        """For each node that is a function of one value, that value."""

    def of(self, argument: str | float) -> Box:
        if not isinstance(argument, str):
            return (np.float64(argument),) * 2
        if argument not in self._found:
            with np.errstate(all="ignore"):
                for name in in_order(self.draft.real_nodes, [argument], self._found) or [argument]:
                    low, high = self._node(name) if name in self.draft.real_nodes else self._leaf(name)
                    self._found[name] = arrays.single(low), arrays.single(high)
        return self._found[argument]

    def is_constant(self, argument: str | float) -> bool:
        self.of(argument)
        return not isinstance(argument, str) or argument in self._constants

    def bounded(self, name: str) -> Box:
        """Returns the bounds of a value. If it has none, it refuses the operation at which they were lost."""
        if is_bounded(box := self.of(name)).all():
            return box
        while name in self.draft.real_nodes:
            node = self.draft.real_nodes[name]
            if (lost := next((each for each in node.names if not is_bounded(self.of(each)).all()), None)) is None:
                raise error_at(self.draft, name, self._why_unbounded(node))
            name = lost
        raise InputError("an integer that is too large for a float is used as a real number")

    def decided(self, name: str) -> Int:
        """Returns the range of a decision. Lowering keeps its computed value in that range too."""
        low, high = self.bounded(name)
        if self.draft.real_nodes[name].op in COMPARISONS:
            return Int(0, 1, self.draft.shapes[name])
        first, last = (np.vectorize(int, [object])(end)[()] for end in (low, high))
        return Int(first, last, self.draft.shapes[name])

    def _why_unbounded(self, node: RealNode) -> str:
        place = 1 if node.op == "div" or (node.op == "pow" and self.is_constant(node.args[0])) else 0
        spans = "{:g}..{:g}".format(*hull(self.of(node.args[place])))
        advice = "Narrow the inputs, or bound it with np.clip."
        if node.op == "div":
            return f"the divisor may be zero\nIt spans {spans}. {advice}"
        facts = FUNCTIONS.get(node.op)
        domain = (
            f", and Lathe bounds {node.op} within {facts.low:g}..{facts.high:g}"
            if facts and facts[:2] != (-np.inf, np.inf)
            else ""
        )
        problem = "it has a pole, no real value or an overflow there"
        return (
            f"cannot bound {node.op!r} on its argument's range: {problem}\nThe argument spans {spans}{domain}. {advice}"
        )

    def _leaf(self, name: str) -> Box:
        if declared := self.draft.real_inputs.get(name):
            return declared.low.values, declared.high.values
        ends = as_arrays(self._integers.tighten(name), 0)
        if max(abs(int(each)) for each in (ends[0].min(), ends[1].max())).bit_length() > 1000:
            return np.nan, np.nan
        low, high = (end.astype(np.float64) for end in ends)
        if (intervals.magnitude((low, high)) >= 2**53).any():
            return intervals.widened((low, high), EPSILON)
        if name in self.draft.nodes and (low == high).all():
            self._constants.add(name)
        return low, high

    def _node(self, name: str) -> Box:
        node = self.draft.real_nodes[name]
        boxes = list(map(self.of, node.args))
        varying = [each for each in node.names if each not in self._constants]
        if not varying:
            self._constants.add(name)
        if node.op not in ELEMENTWISE:
            return self._structured(node, boxes, shapes_read(self.draft, node))
        if node.op == "sub" and (axes := self._axes_of_maximum(*node.args)) is not None:
            self._peaks[name] = axes
            return enclose(node, boxes, strict=True)[0], np.float64(0)
        box, bases = enclose(node, boxes, strict=True), {self.bases.get(each, each) for each in varying}
        others = (box for each, box in zip(node.args, boxes, strict=True) if each not in varying)
        if len(bases) != 1 or any(np.ndim(end) for box in others for end in box):
            return box
        self.bases[name] = bases.pop()
        if len(set(varying)) == 1 and is_bounded(box).all():
            return box
        return intervals.meet(box, hull(self._on_cells(name)))

    def _axes_of_maximum(self, value: str | float, other: str | float) -> tuple[int, ...] | None:
        """Returns the axes along which `other` is the maximum of `value`, if it is, and broadcasts back along them."""
        nodes, shapes = self.draft.real_nodes, self.draft.shapes
        node = outer = nodes.get(str(other))
        if outer and outer.op in MOVES and len(outer.names) == 1:
            node = nodes.get(outer.names[0])
        if not (outer and node and node.op == "largest" and node.names == [value]):
            return None
        shape, rows = shapes[str(value)], shapes[str(other) if node is outer else outer.names[0]]
        axes, own = arrays.axes_of(node, shape), np.arange(prod(rows)).reshape(rows)
        given = own if node is outer else move(outer.structure, [own])
        is_same = np.broadcast_shapes(given.shape, shape) == shape and (given == np.expand_dims(own, axes)).all()
        return axes if is_same else None

    def _with_peak(self, node: RealNode, box: Box, terms: int) -> Box:
        """Bounds a sum of a function of `x - x.max()`, as in a softmax, one of whose terms is the function at 0."""
        name = node.names[0]
        base = self.bases.get(name, name)
        shape, axes = self.draft.shapes[name], self._peaks.get(base)
        if node.op != "sum" or shape != self.draft.shapes[base] or axes != arrays.axes_of(node, shape):
            return -np.inf, np.inf
        at_zero = self._evaluated(name, {base: (np.float64(0), np.float64(0))})
        return intervals.add(at_zero, intervals.multiply(hull(box), (np.float64(terms - 1),) * 2))

    def _on_cells(self, name: str) -> Box:
        base = self.bases[name]
        if base not in self._cells:
            low, high = hull(self.of(base))
            if not is_real(self.draft, base) and high - low < _MOST_LISTED:
                self._cells[base] = np.arange(low, high + 1), np.arange(low, high + 1)
            else:  # The points between the cells show where a function has no value at all.
                points = np.linspace(low, high, CELLS + 1)
                self._cells[base] = np.append(points[:-1], points), np.append(points[1:], points)
        return self._evaluated(name, self._cells)

    def _evaluated(self, name: str, found: dict[str, Box]) -> Box:
        """Bounds a function of one value on the cells that `found` has for that value. It adds the bounds of the nodes
        in between to `found`.
        """
        nodes = self.draft.real_nodes
        for each in in_order(nodes, [name], found.keys() | self._constants):
            boxes = [self.of(read) if self.is_constant(read) else found[str(read)] for read in nodes[each].args]
            found[each] = enclose(nodes[each], boxes, strict=False)
        return found[name]

    def _structured(self, node: RealNode, boxes: list[Box], shapes: list[Shape]) -> Box:
        if node.value is not None:
            return node.value.values, node.value.values
        if node.op in MOVES:
            return arrays.moved(node, [box[0] for box in boxes], shapes), arrays.moved(
                node, [b[1] for b in boxes], shapes
            )
        (low, high), shape, terms = boxes[0], shapes[0], arrays.terms_of(node, shapes)
        if not is_bounded(boxes[0]).all() or not terms:
            return np.nan, np.nan
        if node.op in ("matmul", "correlate"):
            return intervals.contracted(arrays.contraction(node, shapes), boxes[0], boxes[1], terms)
        if node.op in ("sum", "cumsum"):
            sums = intervals.summed(arrays.total(node, shape), boxes[0], terms)
            return intervals.meet(sums, self._with_peak(node, boxes[0], terms))
        if node.op in ("argmin", "argmax"):
            return np.float64(0), np.float64(terms - 1)
        if node.op in SPREADS:
            squares = intervals.divide(squares_of(node, boxes[0], shape), (np.float64(node.divisor or 1),) * 2)
            return squares if node.op == "var" else functions.enclose("sqrt", squares, strict=True)
        picks = [_PICKS[node.op]] * 2 if node.op in ("smallest", "largest") else [np.minimum, np.maximum]
        return arrays.extreme(node, picks[0], low, shape), arrays.extreme(node, picks[1], high, shape)


def squares_of(node: RealNode, box: Box, shape: Shape) -> Box:
    """Bounds the sum of squares in a variance, a deviation or a norm. The squares around the mean sum to no more than
    those around the middle of the range.
    """
    terms = arrays.terms_of(node, [shape])
    if node.op == "norm":
        return intervals.summed(arrays.total(node, shape), intervals.square(box), terms)
    ends = arrays.extreme(node, np.minimum, box[0], shape), arrays.extreme(node, np.maximum, box[1], shape)
    return np.float64(0), terms * ((ends[1] - ends[0]) / 2) ** 2 * (1 + 8 * EPSILON)
