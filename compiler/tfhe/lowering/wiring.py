"""Makes the atoms that will be wires: input digits, scalings and lookups in the shape that a bootstrap can run."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from math import prod

import numpy as np

from lathe.compiler.analysis.intervals import BOUNDS
from lathe.compiler.graph.limits import MAX_SECRET_TABLE_BITS
from lathe.compiler.network import InputDigit, Strategy
from lathe.compiler.tfhe.lowering.digits import SPARE_BITS, Radices, digit_tables, radices
from lathe.compiler.tfhe.lowering.expressions import Expressions
from lathe.compiler.tfhe.lowering.joining import collapse, significance
from lathe.compiler.tfhe.lowering.linear import Affine
from lathe.compiler.tfhe.lowering.luts import Lut
from lathe.compiler.tfhe.lowering.nodes import Atom, Cut, Entry, Index
from lathe.compiler.tfhe.lowering.operations import multiply


@dataclass(slots=True)
class DigitWire(Atom):
    digit: InputDigit


@dataclass(slots=True)
class ScaledWire(Atom):
    factor: Affine
    operand: Affine
    source: str


@dataclass(slots=True)
class LookupWire(Atom):
    """At least one leaf is secret, and at most one is public."""

    cut: Cut
    source: str


@dataclass(slots=True)
class ReadWire(Atom):
    name: str
    place: int
    start: int
    index: Index
    source: str


class Wiring:
    """Its arguments and results are sums of wires and public atoms. Equal wires are made once."""

    def __init__(self, expressions: Expressions, strategy: Strategy) -> None:
        self._e, self._atoms, self._strategy = expressions, expressions.atoms, strategy
        self._made: dict[Hashable, Affine] = {}
        self._inputs: dict[tuple[str, int], list[Affine]] = {}
        self._clamped, self._regrouped = cache(self._clamp), cache(self._regroup)
        self._digit_tables = cache(digit_tables)

    def input_digits(self, name: str, element: int, digits: Radices) -> list[Affine]:
        if (known := self._inputs.get((name, element))) is None:
            wires = [DigitWire(0, n - 1, True, InputDigit(name, element, place)) for place, n in enumerate(digits)]
            known = self._inputs[name, element] = [self._atoms.new(wire) for wire in wires]
        return known

    def entry_digits(self, entry: Entry, leaves: Sequence[Affine], digits: Radices) -> list[Affine]:
        """`leaves` are those of its index, as sums of wires."""
        start, strides = entry.position, defaultdict[Affine, int](int)
        for (stride, _), leaf in zip(entry.index, leaves, strict=True):
            offset, blocks = self._blocks(leaf)
            start += stride * offset
            for scale, block in blocks:
                strides[block] += stride * scale
        if not (index := tuple((strides[block], block) for block in sorted(strides) if strides[block])):
            return self.input_digits(entry.name, start, digits)
        found = []
        for place, size in enumerate(digits):
            if (key := (entry.name, place, start, index)) not in self._made:
                self._made[key] = self._atoms.new(ReadWire(0, size - 1, True, *key, entry.source))
            found.append(self._made[key])
        return found

    def _blocks(self, value: Affine) -> tuple[int, list[tuple[int, Affine]]]:
        """As an offset plus multiples of leaves: its wires, unless their bits would make a table far longer."""
        parts = [self._atoms.affine((term,)).normalised() for term in value.terms]
        most = min(value.high.bit_length() + SPARE_BITS, MAX_SECRET_TABLE_BITS)
        if sum(leaf.high.bit_length() for _, _, leaf in parts) > most:
            scale, offset, leaf = value.normalised()
            return offset, [(scale, leaf)]
        return value.constant + sum(offset for _, offset, _ in parts), [(scale, leaf) for scale, _, leaf in parts]

    def join(self, digits: Sequence[Affine], sizes: Radices) -> Affine:
        """The number with those digits, least significant first."""
        if len(digits) == 1:
            return digits[0]
        return self._atoms.combine((prod(sizes[:place]), digit) for place, digit in enumerate(digits))

    def scaled(self, factor: Affine, operand: Affine) -> Affine:
        if not factor.terms or not self._atoms.is_secret(operand):
            return multiply(self._e, factor, operand)
        if (factor, operand) not in self._made:
            low, high = BOUNDS["mul"]((factor.low, factor.high), (operand.low, operand.high))
            self._made[factor, operand] = self._atoms.new(ScaledWire(low, high, True, factor, operand, self._e.source))
        return self._made[factor, operand]

    def value(self, cut: Cut, low: int, high: int, indexes: bool) -> Affine:
        """A cut's value, known to lie in low..high. If it `indexes` a lookup on blocks, it is made of their digits."""
        leaves, table = self._arrange(Cut(cut.leaves, self._clamped(cut.table, low, high)))
        if (linear := self._atoms.linear(table, leaves)) is not None:
            return linear
        scale, offset, table = self._e.tables.canonical(table)
        strategy, span = self._strategy, table.bounds[1] + 1
        on_blocks = table.size > strategy.widest and self.is_on_blocks(leaves)
        limit = strategy.result_radix if on_blocks else strategy.widest
        if indexes and span > strategy.index_radix:
            sizes = radices(span, strategy.index_radix)
        elif span > limit and (strategy.split_terms or table.values.dtype == object):
            sizes = radices(span, strategy.result_radix)
        else:
            return self._atoms.scaled(scale, self._wire(Cut(leaves, table)), offset)
        joined = self.join(self._digits(Cut(leaves, table), 0, sizes), sizes)
        return self._atoms.scaled(scale, joined.narrowed(0, span - 1), offset)

    def digits(self, cut: Cut, offset: int, sizes: Radices) -> list[Affine]:
        """The digits of a cut's value less `offset`, each from a table of its own."""
        return self._digits(self._arrange(cut), offset, sizes)

    def is_on_blocks(self, leaves: Sequence[Affine]) -> bool:
        return prod([leaf.span for leaf in leaves if self._atoms.is_secret(leaf)]) > self._strategy.widest

    def _digits(self, cut: Cut, offset: int, sizes: Radices) -> list[Affine]:
        found = []
        for table in self._digit_tables(self._e.tables, cut.table, offset, sizes):
            if (digit := self._atoms.linear(table, cut.leaves)) is None:
                scale, shift, table = self._e.tables.canonical(table)
                digit = self._atoms.scaled(scale, self._wire(Cut(cut.leaves, table)), shift)
            found.append(digit)
        return found

    def _wire(self, cut: Cut) -> Affine:
        if (wire := self._made.get(cut)) is None:
            if any(map(self._atoms.is_secret, cut.leaves)):
                wire = self._atoms.new(LookupWire(*cut.table.bounds, True, cut, self._e.source))
            else:
                wire = self._e.call(cut.table, *cut.leaves)
            self._made[cut] = wire
        return wire

    def _arrange(self, cut: Cut) -> Cut:
        """Packs the public leaves into one, and the secret leaves too unless they are too wide for that."""
        while len(cut.leaves) > 1:
            leaves, table = cut
            axes = sorted(range(len(leaves)), key=lambda axis: significance(leaves[axis]))
            secret = tuple(axis for axis in axes if self._atoms.is_secret(leaves[axis]))
            public = tuple(axis for axis in axes if axis not in secret)
            if not public and (collapsed := collapse(table)) and len(collapsed.values) <= self._strategy.widest:
                argument = self._atoms.combine(zip(collapsed.weights, leaves, strict=True), collapsed.offset)
                cut = self._e.cuts.direct(self._e.tables.intern(collapsed.values), [argument])
                continue
            apart = [(axis,) for axis in sorted(secret)]
            groups = tuple(filter(None, [public, *(apart if self.is_on_blocks(leaves) else [secret])]))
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
        """Entries outside the proven range are never read, and must not widen the result."""
        if low <= table.bounds[0] and table.bounds[1] <= high:
            return table
        low, high = (min(max(end, table.bounds[0]), table.bounds[1]) for end in (low, high))
        values = table.values
        return self._e.tables.intern(np.asarray(values.clip(np.array(low, values.dtype), np.array(high, values.dtype))))
