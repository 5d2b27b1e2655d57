"""Integers as their bits, in two's complement if they can be negative. XOR costs a product, as AND does."""

from collections.abc import Sequence

import numpy as np

from lathe.compiler.analysis.bounds import interval, union
from lathe.compiler.analysis.ranges import Ranges
from lathe.compiler.bgv.adders import Adder, shifted
from lathe.compiler.bgv.arrays import Arrays
from lathe.compiler.bgv.integers import Arithmetic, Integers, fixed
from lathe.compiler.bgv.publics import ONE, ZERO, Cells
from lathe.compiler.graph import Node
from lathe.compiler.graph.declaration import bit_width
from lathe.compiler.graph.intervals import Interval


def has_circuit(node: Node, ranges: Ranges) -> bool:
    """Whether `Bits` can compute a node."""
    if node.op not in ("pow", "floordiv", "mod"):
        return node.op != "lookup"
    low, high = ranges.hull(node.args[1])
    return low == high and (node.op == "pow" or (low > 0 and low.bit_count() == 1))


class Bits(Arithmetic):
    def __init__(self, arrays: Arrays, adder: Adder) -> None:
        super().__init__(arrays)
        self._adder = adder
        self.adds = False
        """Whether the adder has been used."""

    def public(self, cells: Cells, range: Interval) -> Integers:
        places = self.publics.constant(np.arange(bit_width(*range)))
        return Integers(self.publics.apply("and", self.publics.apply("rshift", cells[..., None], places), ONE), range)

    def fitted(self, value: Integers, range: Interval) -> Integers:
        return Integers(_widened(value, bit_width(*range)), range)

    def apply(self, op: str, *operands: Integers) -> Integers:
        range, shape = interval(op, *(each.range for each in operands)), _shape(operands)
        cells = self._bits(op, bit_width(*range), *operands)
        return Integers(np.broadcast_to(cells, (*shape, cells.shape[-1])), range)

    def chain(self, op: str, operands: Sequence[Integers]) -> Integers:
        if op != "add" or len(operands) < 3:
            return super().chain(op, operands)
        range = sum(each.range[0] for each in operands), sum(each.range[1] for each in operands)
        return Integers(self._total([_widened(each, bit_width(*range)) for each in operands]), range)

    def _bits(self, op: str, width: int, *operands: Integers) -> Cells:
        arrays, first, last = self.arrays, operands[0], operands[-1]
        match op:
            case "add" | "sub":
                return _widened(self._sum(first, last, op == "sub"), width)
            case "neg":
                return _widened(self._sum(self.constant(0), first, subtract=True), width)
            case "invert":
                return self._not(_widened(first, width))
            case "and" | "or" | "xor":
                left, right = _widened(first, width), _widened(last, width)
                if op == "or":
                    return arrays.add(left, arrays.multiply(right, self._not(left)))
                return arrays.multiply(left, right) if op == "and" else self._xor(left, right)
            case "lt" | "gt" | "le" | "ge":
                less = self._less(*((first, last) if op in ("lt", "ge") else (last, first)))
                return less if op in ("lt", "gt") else self._not(less)
            case "eq" | "ne":
                common = bit_width(*union(first.range, last.range))
                same = self._all(self._not(self._xor(_widened(first, common), _widened(last, common))))
                return same if op == "eq" else self._not(same)
            case "where":
                chosen = first if first.cells.shape[-1] == 1 else self.apply("ne", first, self.constant(0))
                no = _widened(last, width)
                return arrays.add(no, arrays.multiply(arrays.add(_widened(operands[1], width), no, -1), chosen.cells))
            case "min" | "max":
                return self._bits("where", width, self.apply("lt" if op == "min" else "gt", first, last), first, last)
            case "abs":
                negative = Integers(_widened(first, first.cells.shape[-1] + 1)[..., -1:], (0, 1))
                return self._bits("where", width, negative, self.apply("neg", first), first)
            case "mul":
                return self._product(
                    width, *sorted(operands, key=lambda each: (not each.secret, -each.cells.shape[-1]))
                )
            case "lshift" | "rshift" if fixed(last) is None:
                return self._shift(op, width, first, last)
        return self._by_constant(op, width, first, fixed(last))

    def _shift(self, op: str, width: int, value: Integers, count: Integers) -> Cells:
        """Shifts by a secret count, as a barrel shifter: each bit of the count chooses whether to
        shift by its weight.
        """
        held = max(width, value.cells.shape[-1])
        cells, range = _widened(value, held), (-(value.range[0] < 0), 1)  # Only the sign of the range is read.
        for place, bit in enumerate(np.moveaxis(count.cells, -1, 0)):
            moved = self._by_constant(op, held, Integers(cells, range), 1 << place)
            cells = self.arrays.add(cells, self.arrays.multiply(self.arrays.add(moved, cells, -1), bit[..., None]))
        return cells[..., :width]

    def _by_constant(self, op: str, width: int, value: Integers, constant: int | None) -> Cells:
        """Computes a power or a shift, or divides by a power of two."""
        assert constant is not None
        if op == "pow":
            return _widened(self.power(value, constant), width)
        if op == "mod":
            return _widened(Integers(_widened(value, constant.bit_length() - 1), (0, constant - 1)), width)
        if op == "lshift":
            return shifted(_widened(value, width), min(constant, width))
        places = min(constant if op == "rshift" else constant.bit_length() - 1, value.cells.shape[-1])
        return _widened(value, places + width)[..., places:]

    def _not(self, bits: Cells) -> Cells:
        return self.arrays.add(ONE, bits, -1)

    def _xor(self, left: Cells, right: Cells) -> Cells:
        """Computes XOR as left + (1 - 2 left) right. `right` enters only the product, so it should be the deeper
        operand.
        """
        return self.arrays.add(left, self.arrays.multiply(self.arrays.add(ONE, left, -2), right))

    def _less(self, left: Integers, right: Integers) -> Cells:
        """Compares by a tree. Two neighbouring runs of bits are less if the upper is, or is equal and the lower is."""
        arrays, (low, high) = self.arrays, union(left.range, right.range)
        first, second = np.broadcast_arrays(*(_widened(each, bit_width(low, high)) for each in (left, right)))
        differ, both = self._half_added(first, second)
        if low < 0:  # A sign bit counts negatively.
            second = np.concatenate([second[..., :-1], first[..., -1:]], -1)
        less, same = arrays.add(second, both, -1), self._not(differ)
        while (width := less.shape[-1]) > 1:
            if width % 2:
                less = np.concatenate([less, np.full((*less.shape[:-1], 1), ZERO)], -1)
                same = np.concatenate([same, np.full((*same.shape[:-1], 1), ONE)], -1)
            less = arrays.add(arrays.multiply(less[..., ::2], same[..., 1::2]), less[..., 1::2])
            same = arrays.multiply(same[..., ::2], same[..., 1::2]) if width > 2 else same
        return less

    def _all(self, bits: Cells) -> Cells:
        while (width := bits.shape[-1]) > 1:
            half = 1 << (width - 1).bit_length() - 1
            ones = np.full((*bits.shape[:-1], 2 * half - width), ONE)
            bits = self.arrays.multiply(bits[..., :half], np.concatenate([bits[..., half:], ones], -1))
        return bits

    def _half_added(self, left: Cells, right: Cells) -> tuple[Cells, Cells]:
        """Returns XOR and AND, from one product."""
        both = self.arrays.multiply(left, right)
        return self.arrays.add(self.arrays.add(left, right), both, -2), both

    def _added(self, left: Cells, right: Cells) -> tuple[Cells, Cells, Cells]:
        """Returns the sum in the same width, the carry out of it, and the XOR of the top bits."""
        self.adds = True
        propagate, generate = self._half_added(left, right)
        carries = self._adder.carries(self.arrays, propagate, generate)
        return self._xor(propagate, shifted(carries, 1)), carries[..., -1:], propagate[..., -1:]

    def _sum(self, left: Integers, right: Integers, subtract: bool) -> Integers:
        """Adds or subtracts, into one more bit than the operands have. A difference is ~(~left + right)."""
        low, high = union(left.range, right.range)
        width = bit_width(low, high)
        first = _widened(left, width)
        bits, carry, top = self._added(self._not(first) if subtract else first, _widened(right, width))
        if low < 0:
            carry = self._xor(self._not(top) if subtract else top, carry)
        cells = np.concatenate([self._not(bits) if subtract else bits, carry], -1)
        return Integers(cells, (-(1 << width), (1 << width) - 1) if subtract or low < 0 else (0, (2 << width) - 1))

    def _total(self, rows: list[Cells]) -> Cells:
        """Adds up rows of one width. Carry-save steps take three rows to two, so that one adder serves all."""
        while len(rows) > 2:
            partial, carry = self._half_added(rows[0], rows[1])
            bits, more = self._half_added(partial, rows[2])
            rows = [*rows[3:], bits, shifted(self.arrays.add(carry, more), 1)]
        return self._added(*rows)[0] if len(rows) == 2 else rows[0]

    def _product(self, width: int, wide: Integers, narrow: Integers) -> Cells:
        """Adds a shifted copy of `wide` for each bit of `narrow`. A sign bit counts negatively: -x = ~x + 1."""
        bits, rows = _widened(wide, width), []
        for place in range(min(narrow.cells.shape[-1], width)):
            factor = narrow.cells[..., place : place + 1]
            if narrow.range[0] < 0 and place == narrow.cells.shape[-1] - 1:
                rows.append(shifted(_widened(Integers(factor, (0, 1)), width), place))
                bits = self._not(bits)
            if (factor != ZERO).any():
                rows.append(shifted(self.arrays.multiply(bits, factor), place))
        return self._total(rows) if rows else np.full(width, ZERO)


def _widened(value: Integers, width: int) -> Cells:
    """Returns the lowest bits of a value, with its sign repeated as far as needed."""
    sign = value.cells[..., -1:] if value.range[0] < 0 else np.array(ZERO)
    more = np.broadcast_to(sign, (*value.shape, max(width - value.cells.shape[-1], 0)))
    return np.concatenate([value.cells[..., :width], more], -1)


def _shape(operands: Sequence[Integers]) -> tuple[int, ...]:
    return np.broadcast_shapes(*(each.shape for each in operands))
