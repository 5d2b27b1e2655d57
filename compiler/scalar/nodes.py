"""The scalar graph: its nodes, and the linear arithmetic on their values."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lathe.compiler.linear import LinearCombination, Terms, constant
from lathe.compiler.scalar.luts import SMALL, Lut, Operation


class Cut(NamedTuple):
    """A value written as one table lookup, table[leaves]. Each leaf is a linear combination that starts at 0."""

    leaves: tuple[LinearCombination, ...]
    table: Lut


@dataclass(slots=True)
class ScalarNode:
    low: int
    high: int
    secret: bool

    @property
    def span(self) -> int:
        return self.high - self.low + 1


@dataclass(slots=True)
class Element(ScalarNode):
    """One element of an input, or of an array that is computed in the clear. Positions are in C order."""

    name: str
    position: int
    place: int = field(default=0, kw_only=True)
    """Which digit of the element it is, once a secret input has been split into digits or residues."""


Index = tuple[tuple[int, LinearCombination], ...]
"""A secret offset into an array, Σ stride * leaf, as (stride, leaf) pairs."""


@dataclass(slots=True)
class Entry(Element):
    """A read of a secret table: the element of a secret input at `position` plus a secret index."""

    index: Index
    source: str


@dataclass(slots=True)
class Call(ScalarNode):
    """A nonlinear operation.

    `cut` is its table on its own operands. `view` is its table on the earliest nodes that keep the table small, if any.
    """

    operation: Operation
    operands: tuple[LinearCombination, ...]
    source: str
    cut: Cut
    view: Cut | None


class ScalarGraph(list[ScalarNode]):
    """The nodes of a program by number. Each comes after those that it reads."""

    def new(self, node: ScalarNode) -> LinearCombination:
        self.append(node)
        low, high = node.low, node.high
        return constant(low) if low == high else LinearCombination(((len(self) - 1, 1),), 0, low, high)

    def value(self, index: int) -> LinearCombination:
        node = self[index]
        return constant(node.low) if node.low == node.high else LinearCombination(((index, 1),), 0, node.low, node.high)

    def is_secret(self, value: LinearCombination) -> bool:
        for index, _ in value.terms:  # noqa: SIM110  (a generator is three times slower, and this is the hottest call)
            if self[index].secret:
                return True
        return False

    def secret_factors(self, node: ScalarNode) -> tuple[LinearCombination, ...]:
        """Returns two secret values whose product the node is, or none. A narrow square is recognised by its table."""
        if not (isinstance(node, Call) and node.secret):
            return ()
        if isinstance(table := node.operation, Lut):
            if table.size > SMALL or not table.quadratic:
                return ()
            root, curvature, slope = table.quadratic
            near = node.operands[0].shifted(-root)
            return near, self.scaled(curvature, near, slope)
        if node.operation == "pow" and node.operands[1] == constant(2):
            return node.operands[0], node.operands[0]
        return node.operands if node.operation == "mul" and all(map(self.is_secret, node.operands)) else ()

    def entries(self, values: Iterable[LinearCombination]) -> dict[int, Entry]:
        """Finds the reads of secret tables that the values depend on, in order."""
        if Entry not in map(type, self):
            return {}
        needed, found = {index for value in values for index, _ in value.terms}, {}
        for index in reversed(range(len(self))):
            if index in needed and isinstance(node := self[index], Call):
                needed.update(term for operand in node.operands for term, _ in operand.terms)
            elif index in needed and isinstance(node, Entry):
                needed.update(term for _, leaf in node.index for term, _ in leaf.terms)
                found[index] = node
        return dict(reversed(found.items()))

    def sum_of(self, terms: Terms, offset: int = 0) -> LinearCombination:
        """Returns the sum of those terms, with the range that their nodes give it."""
        low = high = offset
        for index, weight in terms:
            node = self[index]
            low += weight * (node.low if weight > 0 else node.high)
            high += weight * (node.high if weight > 0 else node.low)
        return LinearCombination(terms, offset, low, high)

    def combine(self, parts: Iterable[tuple[int, LinearCombination]], offset: int = 0) -> LinearCombination:
        """Returns offset + Σ weight * value."""
        weights: dict[int, int] = {}
        low = high = offset
        count = 0
        for scale, (terms, value_offset, value_low, value_high, _, _) in parts:
            if scale:
                offset += scale * value_offset
                low += scale * (value_low if scale > 0 else value_high)
                high += scale * (value_high if scale > 0 else value_low)
                count += len(terms)
                for index, weight in terms:
                    weights[index] = weights.get(index, 0) + scale * weight
        if count == len(weights):
            return LinearCombination(tuple(sorted(weights.items())), offset, low, high)
        return self.sum_of(tuple(sorted(term for term in weights.items() if term[1])), offset).narrowed(low, high)

    def scaled(self, weight: int, value: LinearCombination, offset: int = 0) -> LinearCombination:
        if weight == 1:
            return value.shifted(offset)
        if weight and len(value.terms) == 1:
            ((index, own),), constant, low, high, _, _ = value
            low, high = (low, high) if weight > 0 else (high, low)
            return LinearCombination(
                ((index, weight * own),), weight * constant + offset, weight * low + offset, weight * high + offset
            )
        return self.combine(((weight, value),), offset)

    def linear(self, table: Lut, leaves: Sequence[LinearCombination]) -> LinearCombination | None:
        """Returns table[leaves] as a linear combination, or None if the table is not affine."""
        if table.linear is None:
            return None
        offset, slopes = table.linear
        return self.combine(zip(slopes, leaves, strict=True), offset)
