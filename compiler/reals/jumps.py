"""Bounds how far the two sides of an `np.where` are apart, where its condition may come out wrongly.

In `np.where(x > y, x, y)` the sides differ by the compared difference itself, which is small exactly where the
comparison is in doubt. So the difference of the sides is written as a multiple of the compared one, and a rest.
"""

from collections import defaultdict
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from lathe.compiler.reals import intervals
from lathe.compiler.reals.graph import COMPARISONS
from lathe.compiler.reals.intervals import EPSILON, Box, hull, magnitude
from lathe.compiler.reals.ranges import RealRanges

_MOST_TERMS = 64
Form = dict[str | float, Fraction]
"""A sum of multiples of values. The constant term is a multiple of 1.0."""


class Jump(NamedTuple):
    """The sides are at most `whole` apart, and at most `rest + slope * band` within that band of the comparison."""

    whole: Any
    rest: Any
    slope: float = 0.0

    def within(self, band: Any) -> Any:
        return np.minimum(self.whole, self.rest + (self.slope and self.slope * band)) * (1 + 8 * EPSILON)


def jump_of(ranges: RealRanges, name: str) -> Jump:
    condition, first, second = ranges.draft.real_nodes[name].args
    sides = _difference(ranges, first, second)
    best = Jump(whole := _most(ranges, sides), whole)
    test = ranges.draft.real_nodes.get(str(condition))
    if test and test.op in COMPARISONS:
        compared = _difference(ranges, *test.args)
        for term in (each for each in compared if each in sides):
            slope = sides[term] / compared[term]
            rest = _most(
                ranges, {each: sides.get(each, 0) - slope * compared.get(each, 0) for each in sides | compared}
            )
            best = Jump(whole, rest, abs(float(slope))) if np.max(rest) < np.max(best.rest) else best
    return best


def _difference(ranges: RealRanges, first: str | float, second: str | float) -> Form:
    form: Form = defaultdict(Fraction)
    pending = [(first, Fraction(1)), (second, Fraction(-1))]
    for value, factor in pending:
        if (number := _number(ranges, value)) is not None:
            form[1.0] += factor * number
        elif len(pending) < _MOST_TERMS and (terms := _terms(ranges, str(value))):
            pending += [(each, factor * weight) for each, weight in terms]
        else:
            form[value] += factor
    return {value: factor for value, factor in form.items() if factor}


def _number(ranges: RealRanges, value: str | float) -> Fraction | None:
    low, high = hull(ranges.of(value))
    return Fraction(low) if low == high else None


def _terms(ranges: RealRanges, name: str) -> list[tuple[str | float, Fraction | int]]:
    """Returns a node as a sum of multiples of its arguments, if it is one."""
    if (node := ranges.draft.real_nodes.get(name)) is None:
        return []
    signs = {"add": (1, 1), "sub": (1, -1), "neg": (-1,), "float": (1,)}
    if node.op in signs:
        return list(zip(node.args, signs[node.op], strict=True))
    if node.op in ("mul", "div") and (number := _number(ranges, node.args[1])):
        return [(node.args[0], number if node.op == "mul" else 1 / number)]
    if node.op == "mul" and (number := _number(ranges, node.args[0])):
        return [(node.args[1], number)]
    return []


def _most(ranges: RealRanges, form: Form) -> Any:
    total: Box = np.float64(0), np.float64(0)
    for value, factor in form.items():
        nearest = np.float64(float(factor))
        weight = intervals.widened((nearest, nearest), EPSILON)
        total = intervals.add(total, intervals.multiply(weight, ranges.of(value)))
    return magnitude(total)
