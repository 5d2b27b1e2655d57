"""Finds the nodes that become tables. A *cone* is a function of one value, however many nodes it takes."""

from collections.abc import Container, Sequence
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from lathe.compiler.reals import functions
from lathe.compiler.reals.functions import FUNCTIONS
from lathe.compiler.reals.graph import COMPARISONS, DECISIONS, is_real
from lathe.compiler.reals.intervals import Box, hull, magnitude, subtract
from lathe.compiler.reals.ranges import RealRanges, enclose

HIGHEST_POWER = 8
"""A constant power up to this needs no table."""
_KEPT, _PARTS, _ROUNDS = 16, 32, 8
"""The search for the steepest places keeps the _KEPT steepest cells and cuts each into _PARTS, for _ROUNDS rounds."""


class Enclosure(NamedTuple):
    box: Box
    steps: dict[str, Any]
    """For each decision inside, how far its argument can be from a step in each cell. It is -1 if the cell has none."""

    @property
    def has_step(self) -> Any:
        return reduce(np.logical_or, (each >= 0 for each in self.steps.values()), np.zeros_like(self.box[0], bool))


class Curve:
    """A function that can be bounded on cells of its domain. This base class is the square root."""

    is_on_integers = False
    is_chain = True
    """Whether it reads its argument once, so that intervals bound it closely."""
    has_jumps = False

    def __init__(self, domain: tuple[float, float]) -> None:
        self.domain = domain

    def enclose(self, cells: Box) -> Enclosure:
        return Enclosure(functions.enclose("sqrt", cells, strict=False), {})

    @cached_property
    def steepest(self) -> Any:
        """Some places where it changes fastest. They guide the search for precisions, and no proof rests on them."""
        return np.array(self.domain)


class Cone(Curve):
    def __init__(self, ranges: RealRanges, base: str, names: Sequence[str]) -> None:
        """`names` are the nodes of the cone, each after those that it reads. The last is the result."""
        super().__init__(hull(ranges.bounded(base)))
        self._ranges, self.base, self._names = ranges, base, names
        self._nodes = nodes = ranges.draft.real_nodes
        self.is_on_integers = not is_real(ranges.draft, base)
        self.is_chain = all(
            len({each for each in nodes[name].names if not ranges.is_constant(each)}) < 2 for name in names
        )
        self._range = hull(ranges.bounded(names[-1]))
        if any(nodes[name].op in DECISIONS for name in names):
            self.has_jumps = self._search(at_steps=True)[1] > 2.0**-18 * (self._range[1] - self._range[0])

    def enclose(self, cells: Box) -> Enclosure:
        found, steps = {self.base: cells}, {}
        for name in self._names:
            node = self._nodes[name]
            boxes = [found[str(each)] if each in found else self._ranges.of(each) for each in node.args]
            low, high = found[name] = enclose(node, boxes, strict=False)
            if node.op in DECISIONS:
                distance = magnitude(subtract(boxes[0], boxes[1 if node.op in COMPARISONS else 0]))
                steps[name] = np.where(low == high, -1, np.nan_to_num(distance, nan=np.inf))
        low, high = found[self._names[-1]]
        return Enclosure((np.fmax(low, self._range[0]), np.fmin(high, self._range[1])), steps)

    @cached_property
    def steepest(self) -> Any:
        return np.append(self._search(at_steps=False)[0], self._search(at_steps=True)[0] if self.has_jumps else [])

    def _search(self, at_steps: bool) -> tuple[Any, float]:
        """Returns the steepest places at the steps of decisions, or away from them, and the most that it changes on a
        tiny cell at one."""
        lows, highs = np.array(self.domain[:1]), np.array(self.domain[1:])
        for parts in (_KEPT * _PARTS, *[_PARTS] * (_ROUNDS - 1)):
            points = np.linspace(lows, highs, parts + 1)
            lows, highs = points[:-1].ravel(), points[1:].ravel()
            found = self.enclose((lows, highs))
            changes = np.where(found.has_step == at_steps, found.box[1] - found.box[0], 0)
            kept = np.argsort(-changes)[:_KEPT]
            lows, highs = lows[kept], highs[kept]
        return lows, float(changes.max())


class Cones:
    """Knows which nodes need a table, and which are only products or choices that a table could stand for."""

    def __init__(self, ranges: RealRanges, order: Sequence[str]) -> None:
        self._ranges, self._nodes = ranges, ranges.draft.real_nodes
        self._places = {name: place for place, name in enumerate(order)}
        self.needs_table, self._curved = set[str](), set[str]()
        self._cones: dict[str, Cone] = {}
        for name in (each for each in order if each in ranges.bases):
            node, varying = self._nodes[name], self._varying(name)
            if self._is_transcendental(name) or self.needs_table.intersection(varying):
                self.needs_table.add(name)
            if node.op in ("pow", "where") or (node.op == "mul" and varying[1:]) or self._curved.intersection(varying):
                self._curved.add(name)

    def _varying(self, name: str) -> list[str]:
        return [each for each in self._nodes[name].names if not self._ranges.is_constant(each)]

    def _is_transcendental(self, name: str) -> bool:
        node = self._nodes[name]
        if node.op == "pow":
            return small_power(self._ranges, name) is None
        return node.op in FUNCTIONS or node.op == "lookup" or (node.op == "div" and node.args[1] in self._varying(name))

    def table_for(self, name: str, direct: Container[str]) -> Cone | None:
        """Returns the cone that gives a node, if it is to be a table. Products on the `direct` bases are not."""
        if name not in self.needs_table and (name not in self._curved or self._ranges.bases[name] in direct):
            return None
        op = self._nodes[name].op
        only_scales = op in ("add", "sub", "mul", "div", "neg", "float") and len(self._varying(name)) == 1
        if op in DECISIONS or (only_scales and not self._is_transcendental(name)):
            return None
        if name not in self._cones:
            self._cones[name] = self._cone(name)
        return self._cones[name]

    def _cone(self, root: str) -> Cone:
        """Builds the cone that ends at `root`. It reaches down to the base, or to a clip that all of it goes through,
        since that has a narrower range.
        """
        names, frontier = [root], set(self._varying(root))
        while True:
            name = max(frontier, key=lambda each: self._places.get(each, -1))
            is_plain = name not in self.needs_table and name not in self._curved
            if name not in self._ranges.bases or (
                len(frontier) == 1 and is_plain and self._nodes[name].op in ("min", "max")
            ):
                return Cone(self._ranges, name, names[::-1])
            names.append(name)
            frontier = (frontier - {name}) | set(self._varying(name))


def small_power(ranges: RealRanges, name: str) -> int | None:
    """Returns the exponent of a power, if it is a constant that products can reach."""
    low, high = hull(ranges.of(ranges.draft.real_nodes[name].args[1]))
    return int(low) if low == high and low.is_integer() and 1 <= low <= HIGHEST_POWER else None
