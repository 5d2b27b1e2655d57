"""Splitting ranges and tables into digits."""

from collections.abc import Iterator
from functools import cache
from math import prod
from typing import Any

import numpy as np

from lathe.compiler.graph.arrays import Values
from lathe.compiler.scalar.luts import Lut, LutPool

Radices = tuple[int, ...]

SPARE_BITS = 2
"""An index may be read from the bits of its terms if they are at most this many more than its own."""


@cache
def radices(span: int, radix: int) -> Radices:
    """The fewest digits that hold `span` values, least significant first. The last is no larger than it needs."""
    found = []
    while span > radix:
        found.append(radix)
        span = -(-span // radix)
    return (*found, span)


def digit_tables(tables: LutPool, table: Lut, offset: int, digits: Radices) -> list[Lut]:
    """The digits of table - offset, which must lie within what they hold."""
    low = table.bounds[0]
    rest = (table.exact() - low).astype(_holding(prod(digits)), copy=False) + (low - offset)
    return [tables.intern(digit) for digit in _split(rest, digits)]


def _split(values: Values, digits: Radices) -> Iterator[Values]:
    """Halves the digits at each step, so that most divisions are on machine words even when the values are not."""
    if len(digits) == 1:
        yield values
        return
    lower, upper = digits[: len(digits) // 2], digits[len(digits) // 2 :]
    yield from _split((values % prod(lower)).astype(_holding(prod(lower))), lower)
    yield from _split((values // prod(lower)).astype(_holding(prod(upper))), upper)


def _holding(largest: int) -> np.dtype[Any]:
    return np.min_scalar_type(-largest - 1)
