"""Makes the atoms of nonlinear operations: once each, with proven ranges, and not at all if they fold away."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Self

from lathe.compiler.analysis.intervals import BOUNDS, Interval, width
from lathe.compiler.graph.limits import MAX_TABLE_BITS, check_bits
from lathe.compiler.tfhe.lowering.cuts import Cuts
from lathe.compiler.tfhe.lowering.guards import Guards
from lathe.compiler.tfhe.lowering.linear import Affine, constant
from lathe.compiler.tfhe.lowering.luts import SMALL, Operation, Tabulations
from lathe.compiler.tfhe.lowering.nodes import Atoms, Call, Cut

MAX_TERMS = 16
"""A sum of more terms is treated as one unknown, and not looked into."""


def _share_roots(value: Affine, views: Mapping[int, Cut]) -> bool:
    """Whether two of its terms depend on one atom."""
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
    """A program's scalar values. They mean the same under every strategy, and may have any width."""

    def __init__(self, atoms: Atoms | None = None, tables: Tabulations | None = None) -> None:
        self.atoms = Atoms(atoms or ())
        self.tables = tables or Tabulations()
        self.cuts = Cuts(self.atoms, self.tables)
        self.guards = Guards(self.atoms)
        self.source = ""
        """Where the atoms made next were written."""
        self.keeps_names = False
        """Whether a function of one narrow value stays the operation that it is, which digits can then carry out,
        or becomes its table. A fork makes tables."""
        self.spared_choices = 0
        """How many products by a comparison would stand for the entries that are few enough to be read that way."""
        self._calls: dict[Hashable, Affine] = {}

    def fork(self) -> Self:
        """A copy that can grow without changing this one."""
        copy = type(self)(self.atoms, self.tables)
        copy._calls = dict(self._calls)
        return copy

    def call(self, operation: Operation, *operands: Affine) -> Affine:
        """The result of an operation of `BOUNDS`, or of a table."""
        cut = self.cuts.direct(operation, operands)
        if cut.table.size > SMALL:
            return self._atom(operation, operands, cut)
        if (linear := self.atoms.linear(cut.table, cut.leaves)) is not None:
            return linear
        if len(cut.leaves) > 1 or self.keeps_names:
            return self._atom(operation, operands, cut)
        scale, offset, table = self.tables.canonical(cut.table)
        cut = cut if table is cut.table else Cut(cut.leaves, table)
        return self.atoms.scaled(scale, self._atom(table, cut.leaves, cut), offset)

    def tightened(self, value: Affine) -> Affine:
        """Narrows or folds a sum by listing its values, when its terms depend on the same few things."""
        if not 1 < len(value.terms) <= MAX_TERMS or not (views := self._views([value])):
            return value
        if not _share_roots(value, views) or self.cuts.too_wide(views, SMALL):
            return value
        if (view := self.cuts.through("identity", [value], views, SMALL)) is None:
            return value
        return (
            (self.atoms.linear(view.table, view.leaves) or value)
            .narrowed(value.low, value.high)
            .narrowed(*view.table.bounds)
        )

    def _atom(self, operation: Operation, operands: tuple[Affine, ...], cut: Cut) -> Affine:
        key = operation, operands
        if (known := self._calls.get(key)) is None:
            known = self._calls[key] = self._new_atom(operation, operands, cut)
        return known

    def _new_atom(self, operation: Operation, operands: tuple[Affine, ...], cut: Cut) -> Affine:
        low, high = self._bounds(operation, operands, cut)
        check_bits(width((low, high)))
        if low == high:
            return constant(low)
        views = self._views(operands)
        if views and (view := self.cuts.through(operation, operands, views, SMALL)):
            low, high = max(low, view.table.bounds[0]), min(high, view.table.bounds[1])
            if (linear := self.atoms.linear(view.table, view.leaves)) is not None:
                return linear.narrowed(low, high)
        else:
            view = cut if cut.table.size <= SMALL else None
        secret = any(map(self.atoms.is_secret, operands))
        return self.atoms.new(Call(low, high, secret, operation, operands, self.source, cut, view))

    def _views(self, values: Sequence[Affine]) -> dict[int, Cut]:
        return {
            index: atom.view
            for value in values
            if len(value.terms) <= MAX_TERMS
            for index, _ in value.terms
            if isinstance(atom := self.atoms[index], Call) and atom.view
        }

    @staticmethod
    def _bounds(operation: Operation, operands: tuple[Affine, ...], cut: Cut) -> Interval:
        if cut.table.size <= SMALL:
            return cut.table.bounds
        if isinstance(operation, str):
            return BOUNDS[operation](*[(operand.low, operand.high) for operand in operands])
        return cut.table.bounds if cut.table.size <= 2**MAX_TABLE_BITS else operation.bounds
