"""Narrows each side of a `where` by what its condition says there. Both sides are still computed on every run."""

from collections.abc import Sequence
from typing import NamedTuple

from lathe.compiler.graph.arrays import ends
from lathe.compiler.graph.intervals import BOUNDS, Interval
from lathe.compiler.linear import LinearCombination, Terms, constant
from lathe.compiler.scalar.luts import SMALL
from lathe.compiler.scalar.nodes import Call, ScalarGraph

MOST_CASES = 8
MOST_FACTS = 32
DEPTH = 3
"""How many operations deep the facts are applied to a side."""
MOST_TERMS = 16


class AtLeast(NamedTuple):
    """The fact that big >= small + gap."""

    big: LinearCombination
    small: LinearCombination
    gap: int


Cases = tuple[tuple[AtLeast, ...], ...]
"""A disjunction of conjunctions: in at least one case, all the facts hold."""
ANYTHING: Cases = ((),)


class Guards:
    """Remembers what each comparison, and each conjunction of them, says when it is 0 and when it is 1."""

    def __init__(self, nodes: ScalarGraph) -> None:
        self._nodes = nodes
        self._said: dict[tuple[Terms, int], tuple[Cases, Cases]] = {}

    def note_less(self, bit: LinearCombination, a: LinearCombination, b: LinearCombination) -> LinearCombination:
        return self._note(bit, ((AtLeast(a, b, 0),),), ((AtLeast(b, a, 1),),))

    def note_equal(self, bit: LinearCombination, a: LinearCombination, b: LinearCombination) -> LinearCombination:
        return self._note(bit, *_equality(a, b))

    def note_connective(
        self, bit: LinearCombination, a: LinearCombination, b: LinearCombination, decisive: int
    ) -> LinearCombination:
        """Records an `and` or an `or` of two bits. If either bit equals `decisive`, so does the result."""
        if min(a.low, b.low) < 0 or max(a.high, b.high) > 1:
            return bit
        left, right = self._cases(a), self._cases(b)
        either = left[decisive] + right[decisive]
        both = tuple((p + q)[-MOST_FACTS:] for p in left[1 - decisive] for q in right[1 - decisive])
        either, both = (cases if len(cases) <= MOST_CASES else ANYTHING for cases in (either, both))
        return self._note(bit, *((both, either) if decisive else (either, both)))

    def _note(self, bit: LinearCombination, if_zero: Cases, if_one: Cases) -> LinearCombination:
        if bit.terms:
            self._said.setdefault((bit.terms, bit.constant), (if_zero, if_one))
        return bit

    def _cases(self, bit: LinearCombination) -> tuple[Cases, Cases]:
        if said := self._said.get((bit.terms, bit.constant)):
            return said
        if said := self._said.get((tuple([(node, -weight) for node, weight in bit.terms]), 1 - bit.constant)):
            return said[1], said[0]
        return _equality(bit, constant(1))

    def sides(self, bit: LinearCombination, a: LinearCombination, b: LinearCombination) -> Interval:
        """Returns a range that holds `a` where the bit is 1, and `b` where it is 0."""
        found = [
            self._given(value, facts, DEPTH)
            for value, cases in zip((b, a), self._cases(bit), strict=True)
            for facts in cases
        ]
        possible = [(low, high) for low, high in found if low <= high] or [(a.low, a.high), (b.low, b.high)]
        return min(low for low, _ in possible), max(high for _, high in possible)

    def _given(self, value: LinearCombination, facts: Sequence[AtLeast], depth: int) -> Interval:
        """Returns the range of a value where the facts hold. It is empty if they never do."""
        low, high = value.low, value.high
        if not value.terms or not facts:
            return low, high
        if depth and len(value.terms) <= MOST_TERMS:
            least = most = value.constant
            for index, weight in value.terms:
                own = self._node_given(index, facts, depth - 1)
                if own[0] > own[1]:
                    return own
                least, most = least + weight * own[weight < 0], most + weight * own[weight > 0]
            low, high = max(low, least), min(high, most)
        weights, combine = dict(value.terms), self._nodes.combine
        for big, small, gap in facts:
            if not any(index in weights for side in (big, small) for index, _ in side.terms):
                continue
            low = max(low, combine(((1, value), (-1, big))).low + small.low + gap)
            high = min(high, combine(((1, value), (-1, small))).high + big.high - gap)
            excess = combine(((1, big), (-1, small)), -gap)
            for scale, factor in {(abs(w), weights[i] * w // abs(w)) for i, w in excess.terms if i in weights}:
                rest = combine(((scale, value), (-factor, excess)))  # scale * value = factor * excess + rest
                low, high = (
                    (max(low, -(-rest.low // scale)), high) if factor > 0 else (low, min(high, rest.high // scale))
                )
        return low, high

    def _node_given(self, index: int, facts: Sequence[AtLeast], depth: int) -> Interval:
        node = self._nodes[index]
        low, high = self._given(self._nodes.value(index), facts, 0)
        if not isinstance(node, Call):
            return low, high
        operands = [self._given(operand, facts, depth) for operand in node.operands]
        if operands == [(each.low, each.high) for each in node.operands] or any(a > b for a, b in operands):
            return low, high
        if isinstance(node.operation, str):
            least, most = BOUNDS[node.operation](*operands)
        elif len(operands) == 1 and node.operation.size <= SMALL:
            first, last = (min(max(end, 0), node.operation.size - 1) for end in operands[0])
            least, most = ends(node.operation.values[first : last + 1])
        else:
            return low, high
        return max(low, least), min(high, most)


def _equality(a: LinearCombination, b: LinearCombination) -> tuple[Cases, Cases]:
    apart = tuple((AtLeast(big, small, 1),) for big, small in ((a, b), (b, a)) if big.high > small.low)
    return apart, ((AtLeast(a, b, 0), AtLeast(b, a, 0)),)
