"""Makes the node of each nonlinear operation once, with a proven range, unless it folds to a linear value."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Self

from lathe.compiler.graph.intervals import BOUNDS, Interval, width
from lathe.compiler.graph.limits import MAX_TABLE_BITS, check_bits
from lathe.compiler.linear import LinearCombination, constant
from lathe.compiler.scalar.cuts import Cuts
from lathe.compiler.scalar.guards import Guards
from lathe.compiler.scalar.luts import SMALL, LutPool, Operation
from lathe.compiler.scalar.nodes import Call, Cut, ScalarGraph

MAX_TERMS = 16
"""A sum of more terms is treated as one unknown, and not looked into."""


def _share_roots(value: LinearCombination, views: Mapping[int, Cut]) -> bool:
    """Says whether two terms of a value depend on the same node."""
    owners: dict[int, int] = {}
    for index, _ in value.terms:
        if index not in views:
            if owners.setdefault(index, index) != index:
                return True
            continue
        for leaf in views[index].leaves:
            for root, _ in leaf.terms:
                if owners.setdefault(root, index) != index:
                    return True
    return False


class Expressions:
    """A program's scalar graph with its tables. It does not depend on a strategy, and values may have any width."""

    def __init__(self, nodes: ScalarGraph | None = None, tables: LutPool | None = None) -> None:
        self.nodes = ScalarGraph(nodes or ())
        self.tables = tables or LutPool()
        self.cuts = Cuts(self.nodes, self.tables)
        self.guards = Guards(self.nodes)
        self.source = ""
        """The source line that new nodes are attributed to."""
        self.keeps_names = False
        """Whether a function of one narrow value keeps its operation's name, so that it can still be done on digits.
        Otherwise, and always in a fork, it becomes a table."""
        self.spared_choices = 0
        """How many products it would take to read the small secret tables by comparing the index with each position."""
        self._calls: dict[Hashable, LinearCombination] = {}

    def fork(self) -> Self:
        """Returns a copy that can grow without changing this one."""
        copy = type(self)(self.nodes, self.tables)
        copy._calls = dict(self._calls)
        return copy

    def call(self, operation: Operation, *operands: LinearCombination) -> LinearCombination:
        """Applies a table, or one of the operations in `BOUNDS`, to the operands."""
        cut = self.cuts.direct(operation, operands)
        if cut.table.size > SMALL:
            return self._node(operation, operands, cut)
        if (linear := self.nodes.linear(cut.table, cut.leaves)) is not None:
            return linear
        if len(cut.leaves) > 1 or self.keeps_names:
            return self._node(operation, operands, cut)
        scale, offset, table = self.tables.canonical(cut.table)
        cut = cut if table is cut.table else Cut(cut.leaves, table)
        return self.nodes.scaled(scale, self._node(table, cut.leaves, cut), offset)

    def tightened(self, value: LinearCombination) -> LinearCombination:
        """Narrows or folds a sum by listing its values, when its terms depend on the same few things."""
        if not 1 < len(value.terms) <= MAX_TERMS or not (views := self._views([value])):
            return value
        if not _share_roots(value, views) or self.cuts.too_wide(views, SMALL):
            return value
        if (view := self.cuts.through("identity", [value], views, SMALL)) is None:
            return value
        return (
            (self.nodes.linear(view.table, view.leaves) or value)
            .narrowed(value.low, value.high)
            .narrowed(*view.table.bounds)
        )

    def _node(self, operation: Operation, operands: tuple[LinearCombination, ...], cut: Cut) -> LinearCombination:
        key = operation, operands
        if (known := self._calls.get(key)) is None:
            known = self._calls[key] = self._new_node(operation, operands, cut)
        return known

    def _new_node(self, operation: Operation, operands: tuple[LinearCombination, ...], cut: Cut) -> LinearCombination:
        low, high = self._bounds(operation, operands, cut)
        check_bits(width((low, high)))
        if low == high:
            return constant(low)
        views = self._views(operands)
        if views and (view := self.cuts.through(operation, operands, views, SMALL)):
            low, high = max(low, view.table.bounds[0]), min(high, view.table.bounds[1])
            if (linear := self.nodes.linear(view.table, view.leaves)) is not None:
                return linear.narrowed(low, high)
        else:
            view = cut if cut.table.size <= SMALL else None
        secret = any(map(self.nodes.is_secret, operands))
        return self.nodes.new(Call(low, high, secret, operation, operands, self.source, cut, view))

    def _views(self, values: Sequence[LinearCombination]) -> dict[int, Cut]:
        return {
            index: node.view
            for value in values
            if len(value.terms) <= MAX_TERMS
            for index, _ in value.terms
            if isinstance(node := self.nodes[index], Call) and node.view
        }

    @staticmethod
    def _bounds(operation: Operation, operands: tuple[LinearCombination, ...], cut: Cut) -> Interval:
        if cut.table.size <= SMALL:
            return cut.table.bounds
        if isinstance(operation, str):
            return BOUNDS[operation](*[(operand.low, operand.high) for operand in operands])
        return cut.table.bounds if cut.table.size <= 2**MAX_TABLE_BITS else operation.bounds
