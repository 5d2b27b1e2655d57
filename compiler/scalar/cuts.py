"""Restates an operation as one table on a few leaves, and fuses the tables of the nodes that it reads into that."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from math import prod

from lathe.compiler.graph.limits import MAX_TABLE_BITS
from lathe.compiler.linear import LinearCombination, Terms
from lathe.compiler.scalar.luts import Lut, LutOperand, LutPool, Operation
from lathe.compiler.scalar.nodes import Cut, ScalarGraph

_Part = tuple[int, Lut | None, tuple[LinearCombination, ...]]
Grouping = Callable[[int], Hashable]


class Cuts:
    def __init__(self, nodes: ScalarGraph, tables: LutPool) -> None:
        self._nodes, self._tables = nodes, tables
        self._unary_tables: dict[Hashable, Lut] = {}

    def direct(
        self, operation: Operation, operands: Sequence[LinearCombination], grouping: Grouping | None = None
    ) -> Cut:
        """Returns the cut whose leaves are the operands. A `grouping` of their nodes makes a leaf of each group."""
        if grouping is None and len(operands) == 1 and operands[0].terms:
            return self._unary(operation, operands[0])
        sums = [self._describe(operand, {}, grouping) for operand in operands]
        return self._tabulate(operation, operands, sums, _leaves(sums))

    def through(
        self, operation: Operation, operands: Sequence[LinearCombination], inner: Mapping[int, Cut], limit: int
    ) -> Cut | None:
        """Returns the cut in which the `inner` nodes are replaced by their own cuts, or None past `limit` entries."""
        if len(inner) > 1 and self.too_wide(inner, limit):
            return None
        sums = [self._describe(operand, inner, None) for operand in operands]
        leaves = _leaves(sums)
        size = 1
        uses: list[tuple[int, int]] = []
        for leaf in leaves:
            size *= leaf.high - leaf.low + 1
            uses += leaf.terms
        # Leaves that overlap, such as x and x + y, can take fewer values as separate nodes.
        distinct = dict(uses)
        if len(distinct) < len(uses) and prod(self._nodes[index].span for index in distinct) <= min(size, limit):
            if size > min(64 * limit, 2**MAX_TABLE_BITS):
                return None
            overlapping = self._tabulate(operation, operands, sums, leaves)
            return self.direct(overlapping.table, overlapping.leaves, lambda index: index)
        return self._tabulate(operation, operands, sums, leaves) if size <= limit else None

    def too_wide(self, inner: Mapping[int, Cut], limit: int) -> bool:
        """Says whether the leaves of the inner cuts alone exceed the limit. This quick test ends most tries."""
        spans = {leaf.terms: leaf.high + 1 for cut in inner.values() for leaf in cut.leaves}
        size = prod(spans.values())
        if size <= limit or size > 64 * limit:
            return size > limit
        return prod([self._nodes[index].span for index in {index for terms in spans for index, _ in terms}]) > limit

    def _unary(self, operation: Operation, operand: LinearCombination) -> Cut:
        """Makes the direct cut of a single operand, which is the commonest case, from a cache of tables."""
        scale, offset, leaf = operand.normalised()
        key = operation, scale, operand.low, operand.high
        if (table := self._unary_tables.get(key)) is None:
            recipe = LutOperand(offset, operand.low, operand.high, ((scale, None, ((0, 0),)),))
            table = self._unary_tables[key] = self._tables.compose(operation, (recipe,), (leaf.high + 1,))
        return Cut((leaf,), table)

    def _describe(
        self, operand: LinearCombination, inner: Mapping[int, Cut], grouping: Grouping | None
    ) -> tuple[int, list[_Part]]:
        """Writes an operand as a constant plus parts, each of which is a weight times a table on leaves."""
        parts: list[_Part] = []
        groups: dict[Hashable, list[tuple[int, int]]] = {}
        if inner or grouping:
            for index, weight in operand.terms:
                if index in inner:
                    parts.append((weight, inner[index].table, inner[index].leaves))
                else:
                    groups.setdefault(grouping and grouping(index), []).append((index, weight))
        if parts or len(groups) > 1:
            total, pieces = operand.constant, [self._nodes.sum_of(tuple(terms)) for terms in groups.values()]
        else:
            total, pieces = (0, [operand]) if operand.terms else (operand.constant, [])
        for piece in pieces:
            scale, offset, leaf = piece.normalised()
            total += offset
            parts.append((scale, None, (leaf,)))
        return total, parts

    def _tabulate(
        self,
        operation: Operation,
        operands: Sequence[LinearCombination],
        sums: list[tuple[int, list[_Part]]],
        leaves: list[LinearCombination],
    ) -> Cut:
        axes: dict[Terms, tuple[int, int]] = {}
        shape: list[int] = []
        recipe = []
        for leaf in leaves:
            axes[leaf.terms] = len(shape), leaf.constant
            shape.append(leaf.high + 1)
        for operand, (total, parts) in zip(operands, sums, strict=True):
            placed = []
            for weight, table, arguments in parts:
                read = []
                for argument in arguments:
                    axis, start = axes[argument.terms]
                    read.append((axis, argument.constant - start))
                placed.append((weight, table, tuple(read)))
            recipe.append(LutOperand(total, operand.low, operand.high, tuple(placed)))
        return Cut(tuple(leaves), self._tables.compose(operation, tuple(recipe), tuple(shape)))


def _leaves(sums: list[tuple[int, list[_Part]]]) -> list[LinearCombination]:
    """Lists the distinct leaves, sorted. Of those with the same terms, only the narrowest is kept."""
    found: dict[Terms, LinearCombination] = {}
    for _, parts in sums:
        for _, _, leaves in parts:
            for leaf in leaves:
                if (known := found.setdefault(leaf.terms, leaf)) is not leaf and leaf.high < known.high:
                    found[leaf.terms] = leaf
    return sorted(found.values())
