"""Estimates what a lookup costs under a strategy. Costs are integers, so that ties are exact."""

from math import prod
from typing import NamedTuple

from lathe.compiler.graph.limits import MAX_TABLE_BITS
from lathe.compiler.linear import LinearCombination
from lathe.compiler.network import Strategy
from lathe.compiler.scalar.nodes import Cut, ScalarGraph
from lathe.compiler.tfhe.lowering.digits import radices
from lathe.compiler.tfhe.lowering.joining import collapse

LOOKUP = 2**12
IMPOSSIBLE = 2**80
LARGEST_TABLE = 2**MAX_TABLE_BITS

_INDEX_BIT = 3 * LOOKUP // 2
_MULTI_INPUT_TABLE = LOOKUP // 8
_ENTRIES_PER_LOOKUP = 2**21
"""Vertical packing on this many entries costs as much as one lookup. It takes a CMux for each polynomial, and a lookup
is about a thousand CMuxes.
"""


class Price(NamedTuple):
    own: int
    inputs: tuple[LinearCombination, ...] = ()
    """The secret leaves of a multi-input lookup. All lookups on the same ones pay the `shared` price once."""

    @property
    def shared(self) -> int:
        return _INDEX_BIT * sum(leaf.high.bit_length() for leaf in self.inputs)


FREE = Price(0)


def price(nodes: ScalarGraph, strategy: Strategy, cut: Cut, result_span: int) -> Price:
    secret = tuple(filter(nodes.is_secret, cut.leaves))
    if cut.table.size > LARGEST_TABLE or not secret:
        return Price(IMPOSSIBLE)
    span = cut.table.size if len(secret) == len(cut.leaves) else prod([leaf.span for leaf in secret])
    if len(secret) == len(cut.leaves) > 1 and (collapsed := collapse(cut.table)):
        span = len(collapsed.values)
    digits = len(radices(result_span, strategy.result_radix))
    if span > strategy.widest:
        return Price(digits * (_MULTI_INPUT_TABLE + LOOKUP * cut.table.size // _ENTRIES_PER_LOOKUP), secret)
    count = digits if result_span > strategy.widest and strategy.split_terms else 1
    excess = LOOKUP * strategy.excess_price * (span > strategy.capacity)
    return Price(count * max(LOOKUP, LOOKUP * span // strategy.capacity) + excess)
