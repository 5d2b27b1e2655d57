"""Splits ranges and tables into digits."""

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
    """Returns the radices of the fewest digits that hold `span` values, lowest first. The last may be smaller."""
    found = []
    while span > radix:
        found.append(radix)
        span = -(-span // radix)
    return (*found, span)


def digit_tables(tables: LutPool, table: Lut, offset: int, digits: Radices) -> list[Lut]:
    """Returns a table for each digit of table - offset. The digits must be enough to hold that."""
    low = table.bounds[0]
    rest = (table.exact() - low).astype(_holding(prod(digits)), copy=False) + (low - offset)
    return [tables.intern(digit) for digit in _split(rest, digits)]


def _split(values: Values, digits: Radices) -> Iterator[Values]:
    """Yields the digits by halving their list, so that most divisions are on machine words even if values are not."""
    if len(digits) == 1:
        yield values
        return
    lower, upper = digits[: len(digits) // 2], digits[len(digits) // 2 :]
    yield from _split((values % prod(lower)).astype(_holding(prod(lower))), lower)
    yield from _split((values // prod(lower)).astype(_holding(prod(upper))), upper)


def _holding(largest: int) -> np.dtype[Any]:
    return np.min_scalar_type(-largest - 1)
