"""Recognises step functions of one sum, such as `clip(sum * 250 >> 15, 0, 15)`, without listing their values."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import gcd
from typing import NamedTuple

import numpy as np

from lathe.compiler.graph.arrays import Values
from lathe.compiler.linear import LinearCombination
from lathe.compiler.scalar.luts import Lut
from lathe.compiler.scalar.nodes import Call, ScalarGraph

WIDEST_RANGE = 2**62
"""Python takes the length of a `range` only up to a machine word."""
MOST_LISTED = 2**16
"""A table of more entries is not searched for steps."""


class Staircase(NamedTuple):
    """The function x -> heights[(slope * x + start) // divisor], with the index clamped to the ends of `heights`.

    The slope and the divisor are positive. The heights are a `range` if the steps are all equal.
    """

    slope: int
    start: int
    divisor: int
    heights: Sequence[int]

    @property
    def steps(self) -> int:
        return len(self.heights) - 1

    def step(self, x: int) -> int:
        return min(max((self.slope * x + self.start) // self.divisor, 0), self.steps)

    def threshold(self, index: int) -> int:
        """Returns the least x that reaches that index."""
        return -((self.start - index * self.divisor) // self.slope)

    def mirrored(self) -> "Staircase":
        """Returns the same function of -x."""
        start = (self.steps + 1) * self.divisor - 1 - self.start
        return self._replace(start=start, heights=self.heights[::-1])

    def within(self, low: int, high: int) -> "Staircase":
        """Drops the heights that no x in low..high reaches."""
        first, last = self.step(low), self.step(high)
        return self._replace(start=self.start - first * self.divisor, heights=self.heights[first : last + 1])

    def of(self, scale: int, offset: int) -> "Staircase":
        """Returns the function x -> self(scale * x + offset), for a positive scale."""
        slope, start = self.slope * scale, self.start + self.slope * offset
        common = gcd(slope, self.divisor)
        return Staircase(slope // common, start // common, self.divisor // common, self.heights)


class Steps(NamedTuple):
    """A node's value, as a staircase of a sum whose weights have no common factor."""

    sum: LinearCombination
    staircase: Staircase


def staircases(nodes: ScalarGraph, roots: Iterable[LinearCombination]) -> dict[int, Steps]:
    """Finds the secret staircases that the roots need. Each absorbs the chain of those that only it reads."""
    readers = readers_of(nodes, roots)
    found: dict[int, Steps] = {}
    for index in sorted(readers):
        if isinstance(call := nodes[index], Call) and call.secret and (steps := _alone(nodes, call)):
            (inner, _), *others = steps.sum.terms
            if not others and inner in found and readers[inner] == 1:
                steps = _composed(nodes, steps, found[inner]) or steps
            found[index] = Steps(steps.sum, steps.staircase.within(steps.sum.low, steps.sum.high))
    return found


def readers_of(nodes: ScalarGraph, roots: Iterable[LinearCombination]) -> Counter[int]:
    """Counts the readers of each node that the roots need."""
    readers = Counter(index for root in roots for index, _ in root.terms)
    for index in reversed(range(len(nodes))):
        if index in readers and isinstance(call := nodes[index], Call):
            readers.update(term for operand in call.operands for term, _ in operand.terms)
    return readers


def _alone(nodes: ScalarGraph, call: Call) -> Steps | None:
    """Restates one operation as a staircase of its operand."""
    if len(call.cut.leaves) > 1 or max(call.cut.table.size, call.span) > WIDEST_RANGE:
        return None
    if isinstance(call.operation, str) and call.operands[0].terms and not call.operands[-1].terms:
        scale, offset, leaf = call.operands[0].normalised()
        bound = call.operands[1].constant
        if call.operation == "floordiv" and bound < 0:
            scale, offset, bound = -scale, -offset, -bound
        x = leaf if scale > 0 else nodes.scaled(-1, leaf)
        if staircase := _named(call.operation, x, abs(scale), offset, bound):
            return Steps(x, staircase)
    return Steps(call.cut.leaves[0], _of_table(call.cut.table)) if call.cut.table.size <= MOST_LISTED else None


def _named(operation: str, x: LinearCombination, scale: int, offset: int, bound: int) -> Staircase | None:
    """Returns operation(scale * x + offset, bound) as a staircase of x, if it is one of a known shape."""
    low, high = scale * x.low + offset, scale * x.high + offset
    reaching, missed = -((offset - bound) // scale), (bound - offset) % scale
    match operation:
        case "floordiv":
            first = low // bound
            return Staircase(1, -first * bound, bound, range(first, high // bound + 1)).of(scale, offset)
        case "lt":
            return Staircase(1, 1 - reaching, 1, range(1, -1, -1))
        case "eq" if not missed:
            return Staircase(1, 1 - reaching, 1, (0, 1, 0))
        case "max" if not missed and low <= bound <= high:
            return Staircase(1, -reaching, 1, range(bound, high + 1, scale))
        case "min" if not missed and low <= bound <= high:
            return Staircase(1, -x.low, 1, range(low, bound + 1, scale))
    return None


@lru_cache(maxsize=1024)
def _of_table(table: Lut) -> Staircase:
    return _of_values(table.values)


def _of_values(values: Values) -> Staircase:
    """Finds the widest steps that describe a table, without its constant ends."""
    changes = 1 + np.flatnonzero(values[1:] != values[:-1])
    if not changes.size:
        return Staircase(1, 0, 1, (int(values[0]),))
    first, pitch = int(changes[0]), int(np.gcd.reduce(changes - changes[0])) or 1
    heights = (int(values[0]), *values[first : changes[-1] + 1 : pitch].tolist())
    even = range(heights[0], heights[0] + len(heights) * (heights[1] - heights[0]), heights[1] - heights[0])
    return Staircase(1, pitch - first, pitch, even if all(map(int.__eq__, even, heights)) else heights)


def _composed(nodes: ScalarGraph, outer: Steps, inner: Steps) -> Steps | None:
    """Restates a staircase of the inner node as one of that node's own sum."""
    [(_, sign)], shift = outer.sum.terms, outer.sum.constant
    (x, below), heights = inner, inner.staircase.heights
    if isinstance(heights, range) and sign * heights.step < 0:
        x, below = nodes.scaled(-1, x), below.mirrored()
        heights = below.heights
    above = None
    if isinstance(heights, range):
        above = outer.staircase.of(sign * heights.step, sign * heights.start + shift)
    if above is None or (above.slope > 1 and below.divisor > 1):
        if len(heights) > MOST_LISTED:
            return None
        listed = [outer.staircase.heights[outer.staircase.step(sign * each + shift)] for each in heights]
        above = _of_values(np.array(listed, dtype=object))
    # A floor of a floor is one floor, and a clamp commutes with both.
    above = above.within(0, below.steps)
    if below.divisor == 1:
        return Steps(x, above.of(below.slope, below.start))
    start = below.start + above.start * below.divisor
    return Steps(x, Staircase(1, start, below.divisor * above.divisor, above.heights).of(below.slope, 0))
