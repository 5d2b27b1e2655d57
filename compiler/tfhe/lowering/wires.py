"""Makes wires: digits of inputs, products, and lookups in a shape that a bootstrap can run."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cache
from math import prod

import numpy as np

from lathe.compiler.graph.intervals import BOUNDS
from lathe.compiler.graph.limits import MAX_SECRET_TABLE_BITS
from lathe.compiler.linear import LinearCombination, constant
from lathe.compiler.network import InputDigit, Lookup, Product, Read, Scaled, Strategy, Wire
from lathe.compiler.scalar.expressions import Expressions
from lathe.compiler.scalar.luts import Lut
from lathe.compiler.scalar.nodes import Cut, Entry
from lathe.compiler.scalar.operations import extreme, floor_divide, multiply
from lathe.compiler.tfhe.clearing import Chain, Cleared, SlotChain
from lathe.compiler.tfhe.lowering.digits import SPARE_BITS, Radices, digit_tables, radices
from lathe.compiler.tfhe.lowering.joining import collapse, significance
from lathe.compiler.tfhe.lowering.wire_list import WireList


class WireBuilder:
    """Makes wires, and equal ones only once. Its methods take and return linear combinations of nodes that are public
    or stand for wires.
    """

    def __init__(self, expressions: Expressions, strategy: Strategy, wires: WireList) -> None:
        self._e, self._nodes, self._strategy, self._wires = expressions, expressions.nodes, strategy, wires
        self._made: dict[Hashable, LinearCombination] = {}
        self._clamped, self._regrouped = cache(self._clamp), cache(self._regroup)
        self._digit_tables = cache(digit_tables)

    def input_digit(self, name: str, element: int, place: int, radix: int) -> LinearCombination:
        if (digit := InputDigit(name, element, place)) not in self._made:
            self._made[digit] = self._wires.add(digit, 0, radix - 1)
        return self._made[digit]

    def entry_digit(
        self, entry: Entry, leaves: Sequence[LinearCombination], place: int, radix: int
    ) -> LinearCombination:
        """Reads one digit of an entry of a secret table. `leaves` are those of its index, as sums of wires."""
        start, strides = entry.position, defaultdict[LinearCombination, int](int)
        for (stride, _), leaf in zip(entry.index, leaves, strict=True):
            offset, parts = self._index_parts(leaf)
            start += stride * offset
            for scale, part in parts:
                strides[part] += stride * scale
        if not (index := {part: strides[part] for part in sorted(strides) if strides[part]}):
            return self.input_digit(entry.name, start, place, radix)
        if (key := (entry.name, place, start, *index.items())) not in self._made:
            arguments = tuple(map(self._wires.over_wires, index))
            read = Read(entry.name, place, start, arguments, tuple(index.values()), entry.source)
            self._made[key] = self._wires.add(read, 0, radix - 1)
        return self._made[key]

    def _index_parts(self, value: LinearCombination) -> tuple[int, list[tuple[int, LinearCombination]]]:
        """Writes an index as an offset plus multiples of its wires, or of one leaf if that is far narrower."""
        parts = [self._nodes.sum_of((term,)).normalised() for term in value.terms]
        most = min(value.high.bit_length() + SPARE_BITS, MAX_SECRET_TABLE_BITS)
        if sum(leaf.high.bit_length() for _, _, leaf in parts) > most:
            scale, offset, leaf = value.normalised()
            return offset, [(scale, leaf)]
        return value.constant + sum(offset for _, offset, _ in parts), [(scale, leaf) for scale, _, leaf in parts]

    def join(self, digits: Sequence[LinearCombination], sizes: Radices) -> LinearCombination:
        """Adds up digits, least significant first, to the number that they spell."""
        if len(digits) == 1:
            return digits[0]
        return self._nodes.combine((prod(sizes[:place]), digit) for place, digit in enumerate(digits))

    def scaled(self, factor: LinearCombination, operand: LinearCombination) -> LinearCombination:
        if not factor.terms or not self._nodes.is_secret(operand):
            return multiply(self._e, factor, operand)
        if (factor, operand) not in self._made:
            wires = self._wires
            if self._nodes.is_secret(factor):
                wire: Wire = Product((wires.over_wires(factor), wires.over_wires(operand)), self._e.source)
            else:
                wire = Scaled(wires.public(factor), wires.over_wires(operand))
            bounds = BOUNDS["mul"]((factor.low, factor.high), (operand.low, operand.high))
            self._made[factor, operand] = wires.add(wire, *bounds)
        return self._made[factor, operand]

    def value(self, cut: Cut, low: int, high: int, indexes: bool) -> LinearCombination:
        """Computes a cut's value, which lies in low..high: in digits if it is wide, or `indexes` a wide table."""
        leaves, table = self._arrange(Cut(cut.leaves, self._clamped(cut.table, low, high)))
        if (linear := self._nodes.linear(table, leaves)) is not None:
            return linear
        scale, offset, table = self._e.tables.canonical(table)
        strategy, span = self._strategy, table.bounds[1] + 1
        multi_input = table.size > strategy.widest and self._is_multi_input(leaves)
        limit = strategy.result_radix if multi_input else strategy.widest
        if indexes and span > strategy.index_radix:
            sizes = radices(span, strategy.index_radix)
        elif span > limit and (strategy.split_terms or table.values.dtype == object):
            sizes = radices(span, strategy.result_radix)
        else:
            return self._nodes.scaled(scale, self._wire(Cut(leaves, table)), offset)
        joined = self.join(self._digits(Cut(leaves, table), sizes), sizes)
        return self._nodes.scaled(scale, joined.narrowed(0, span - 1), offset)

    def cleared(self, x: LinearCombination, plan: Cleared) -> LinearCombination:
        """Computes a step function of a wide sum by clearing its digits."""
        if not self._nodes.is_secret(x):
            return self._e.call(self._e.tables.intern(np.array(plan.heights, dtype=object)), self._index(x, plan))
        planned = self._wires.over_wires(x)._replace(low=plan.sum.low, high=plan.sum.high)
        chain = Chain(self._look_up, plan.radix) if plan.radix else SlotChain(self._look_up)
        return self._wires.over_nodes(chain.value(planned, plan.division, plan.heights))

    def _index(self, x: LinearCombination, plan: Cleared) -> LinearCombination:
        """Computes the index of a step in the clear, for a sum whose secret terms have cancelled."""
        e, (slope, start, radices) = self._e, plan.division
        index = floor_divide(e, e.nodes.scaled(slope, x, start), constant(prod(radices)))
        return extreme("min", e, extreme("max", e, index, constant(0)), constant(len(plan.heights) - 1))

    def _look_up(
        self, argument: LinearCombination, values: Sequence[int], dropped: int | None = None
    ) -> LinearCombination:
        """Reads a table at a combination of wires, and returns another."""
        if min(values) == max(values):
            return constant(values[0])
        # Tables that differ by a factor stay apart: their readers have moduli whose common multiple is too large.
        offset = min(values)
        table = self._e.tables.intern(np.array(values, dtype=object) - offset)
        if (key := (argument, table, dropped)) not in self._made:
            lookup = Lookup((argument,), self._wires.table(table, 0), self._e.source, dropped=dropped)
            self._made[key] = self._wires.add(lookup, *table.bounds)
        return self._wires.over_wires(self._made[key].shifted(offset))

    def digits(self, cut: Cut, sizes: Radices) -> list[LinearCombination]:
        """Computes the digits of a cut's value, each from a table of its own."""
        return self._digits(self._arrange(cut), sizes)

    def _is_multi_input(self, leaves: Sequence[LinearCombination]) -> bool:
        return prod([leaf.span for leaf in leaves if self._nodes.is_secret(leaf)]) > self._strategy.widest

    def _digits(self, cut: Cut, sizes: Radices) -> list[LinearCombination]:
        found = []
        for table in self._digit_tables(self._e.tables, cut.table, 0, sizes):
            if (digit := self._nodes.linear(table, cut.leaves)) is None:
                scale, shift, table = self._e.tables.canonical(table)
                digit = self._nodes.scaled(scale, self._wire(Cut(cut.leaves, table)), shift)
            found.append(digit)
        return found

    def _wire(self, cut: Cut) -> LinearCombination:
        if (wire := self._made.get(cut)) is None:
            if any(map(self._nodes.is_secret, cut.leaves)):
                wire = self._wires.add(self._lookup(cut), *cut.table.bounds)
            else:
                wire = self._e.call(cut.table, *cut.leaves)
            self._made[cut] = wire
        return wire

    def _lookup(self, cut: Cut) -> Lookup:
        """Makes the lookup of a cut with at most one public leaf, which selects among its tables."""
        arguments, selector, front = [], None, 0
        for axis, leaf in enumerate(cut.leaves):
            if self._nodes.is_secret(leaf):
                arguments.append(self._wires.over_wires(leaf))
            else:
                selector, front = self._wires.public(leaf.shifted(-leaf.constant)), axis
        return Lookup(tuple(arguments), self._wires.table(cut.table, front), self._e.source, selector)

    def _arrange(self, cut: Cut) -> Cut:
        """Packs the public leaves into one, and the secret leaves too unless they are too wide for that."""
        while len(cut.leaves) > 1:
            leaves, table = cut
            axes = sorted(range(len(leaves)), key=lambda axis: significance(leaves[axis]))
            secret = tuple(axis for axis in axes if self._nodes.is_secret(leaves[axis]))
            public = tuple(axis for axis in axes if axis not in secret)
            if not public and (collapsed := collapse(table)) and len(collapsed.values) <= self._strategy.widest:
                argument = self._nodes.combine(zip(collapsed.weights, leaves, strict=True), collapsed.offset)
                cut = self._e.cuts.direct(self._e.tables.intern(collapsed.values), [argument])
                continue
            apart = [(axis,) for axis in sorted(secret)]
            groups = tuple(filter(None, [public, *(apart if self._is_multi_input(leaves) else [secret])]))
            if len(groups) == len(leaves):
                break
            packed = [
                self.join([leaves[axis] for axis in group[::-1]], tuple(table.shape[axis] for axis in group[::-1]))
                for group in groups
            ]
            cut = self._e.cuts.direct(self._regrouped(table, groups), packed)
        return cut

    def _regroup(self, table: Lut, groups: tuple[tuple[int, ...], ...]) -> Lut:
        moved = table.values.transpose([axis for group in groups for axis in group])
        return self._e.tables.intern(moved.reshape([prod(table.shape[axis] for axis in group) for group in groups]))

    def _clamp(self, table: Lut, low: int, high: int) -> Lut:
        """Clamps a table to a proven range. Entries outside it are never read, and must not widen the result."""
        if low <= table.bounds[0] and table.bounds[1] <= high:
            return table
        low, high = (min(max(end, table.bounds[0]), table.bounds[1]) for end in (low, high))
        values = table.values
        return self._e.tables.intern(np.asarray(values.clip(np.array(low, values.dtype), np.array(high, values.dtype))))
