"""Restates an operation as one table on a few leaves, looking through the atoms that it is told to."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from math import prod

from lathe.compiler.graph.limits import MAX_TABLE_BITS
from lathe.compiler.lowering.affine import Affine, Terms
from lathe.compiler.lowering.atoms import Atoms, Cut
from lathe.compiler.lowering.tabulation import Operation, Sum, Tabulation, Tabulations

_Part = tuple[int, Tabulation | None, tuple[Affine, ...]]
Grouping = Callable[[int], Hashable]


class Cuts:
    def __init__(self, atoms: Atoms, tables: Tabulations) -> None:
        self._atoms, self._tables = atoms, tables

    def direct(self, operation: Operation, operands: Sequence[Affine], grouping: Grouping | None = None) -> Cut:
        """The cut whose leaves are the operands, normalised. A `grouping` splits each into a leaf for each group."""
        if grouping is None and len(operands) == 1 and operands[0].terms:
            return self._unary(operation, operands[0])
        sums = [self._describe(operand, {}, grouping) for operand in operands]
        return self._tabulate(operation, operands, sums, _leaves(sums))

    def through(
        self, operation: Operation, operands: Sequence[Affine], inner: Mapping[int, Cut], limit: int
    ) -> Cut | None:
        """The cut that replaces some atoms by cuts of their own, if its table has at most `limit` entries."""
        if len(inner) > 1 and self.too_wide(inner, limit):
            return None
        sums = [self._describe(operand, inner, None) for operand in operands]
        leaves = _leaves(sums)
        size = prod([leaf.span for leaf in leaves])
        if len(leaves) > 1:
            # Leaves that overlap, such as x and x + y, can take fewer values as separate atoms.
            uses = [index for leaf in leaves for index, _ in leaf.terms]
            distinct = set(uses)
            if len(distinct) < len(uses) and prod(self._atoms[index].span for index in distinct) <= min(size, limit):
                if size > min(64 * limit, 2**MAX_TABLE_BITS):
                    return None
                overlapping = self._tabulate(operation, operands, sums, leaves)
                return self.direct(overlapping.table, overlapping.leaves, lambda index: index)
        return self._tabulate(operation, operands, sums, leaves) if size <= limit else None

    def too_wide(self, inner: Mapping[int, Cut], limit: int) -> bool:
        """Whether the leaves of those cuts alone are more than `through` can take. Most tries end here."""
        spans = {leaf.terms: leaf.high + 1 for cut in inner.values() for leaf in cut.leaves}
        size = prod(spans.values())
        if size <= limit or size > 64 * limit:
            return size > limit
        return prod([self._atoms[index].span for index in {index for terms in spans for index, _ in terms}]) > limit

    def _unary(self, operation: Operation, operand: Affine) -> Cut:
        """A shortcut for the commonest case."""
        scale, offset, leaf = operand.normalised()
        recipe = Sum(offset, operand.low, operand.high, ((scale, None, ((0, 0),)),))
        return Cut((leaf,), self._tables.compose(operation, (recipe,), (leaf.high + 1,)))

    def _describe(
        self, operand: Affine, inner: Mapping[int, Cut], grouping: Grouping | None
    ) -> tuple[int, list[_Part]]:
        """The operand as a constant plus parts, each a weight times a function of leaves."""
        parts: list[_Part] = []
        groups: dict[Hashable, list[tuple[int, int]]] = {}
        if inner or grouping:
            for index, weight in operand.terms:
                if index in inner:
                    parts.append((weight, inner[index].table, inner[index].leaves))
                else:
                    groups.setdefault(grouping and grouping(index), []).append((index, weight))
        if parts or len(groups) > 1:
            total, pieces = operand.constant, [self._atoms.affine(tuple(terms)) for terms in groups.values()]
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
        operands: Sequence[Affine],
        sums: list[tuple[int, list[_Part]]],
        leaves: list[Affine],
    ) -> Cut:
        axes = {leaf.terms: (axis, leaf.constant) for axis, leaf in enumerate(leaves)}
        recipe = []
        for operand, (total, parts) in zip(operands, sums, strict=True):
            placed = [
                (weight, table, tuple([(axes[a.terms][0], a.constant - axes[a.terms][1]) for a in arguments]))
                for weight, table, arguments in parts
            ]
            recipe.append(Sum(total, operand.low, operand.high, tuple(placed)))
        shape = tuple([leaf.high + 1 for leaf in leaves])
        return Cut(tuple(leaves), self._tables.compose(operation, tuple(recipe), shape))


def _leaves(sums: list[tuple[int, list[_Part]]]) -> list[Affine]:
    """The distinct leaves, sorted. Of those with the same terms, the narrowest stands for all."""
    found: dict[Terms, Affine] = {}
    for _, parts in sums:
        for _, _, leaves in parts:
            for leaf in leaves:
                if leaf.high < found.setdefault(leaf.terms, leaf).high:
                    found[leaf.terms] = leaf
    return sorted(found.values())
