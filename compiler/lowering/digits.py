"""Splitting ranges and tables into digits."""

from functools import cache

import numpy as np

from lathe.compiler.graph.arrays import compact
from lathe.compiler.lowering.tabulation import Tabulation, Tabulations

Radices = tuple[int, ...]


@cache
def radices(span: int, radix: int) -> Radices:
    """The fewest digits that hold `span` values, least significant first. The last is no larger than it needs."""
    found = []
    while span > radix:
        found.append(radix)
        span = -(-span // radix)
    return (*found, span)


def digit_tables(tables: Tabulations, table: Tabulation, offset: int, digits: Radices) -> list[Tabulation]:
    """The digits of table - offset, which must lie within what they hold."""
    low = table.bounds[0]
    rest = compact(table.exact() - low)
    # The type must hold the radices and the shifted values, and not only the table's own.
    rest = rest.astype(np.promote_types(rest.dtype, np.min_scalar_type(-max(*digits, table.bounds[1] - offset) - 1)))
    rest = rest + (low - offset)
    found = []
    for radix in digits:
        found.append(tables.intern(rest % radix))
        rest = rest // radix
    return found
