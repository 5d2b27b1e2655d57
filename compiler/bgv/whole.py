"""Integers that each lie whole in one slot. They allow polynomials, and any function of two-valued secrets."""

import numpy as np

from lathe.compiler.analysis.bounds import interval
from lathe.compiler.bgv.blocks import UnfitError
from lathe.compiler.bgv.integers import Arithmetic, Integers, fixed, is_bit
from lathe.compiler.bgv.publics import ZERO, Cells
from lathe.compiler.graph import Node, Table
from lathe.compiler.graph.intervals import Interval

NO_POLYNOMIAL = "BGV only adds and multiplies, so it cannot compute"


class Whole(Arithmetic):
    def public(self, cells: Cells, range: Interval) -> Integers:
        return Integers(cells[..., None], range)

    def fitted(self, value: Integers, range: Interval) -> Integers:
        return Integers(value.cells, range)

    def apply(self, op: str, *operands: Integers) -> Integers:
        return Integers(self._cells(op, *operands), interval(op, *(each.range for each in operands)))

    def look_up(self, node: Node, table: Table, index: Integers) -> Integers:
        low, high = index.range
        if high - low > 1 or not (node.outside == "clamp" or table.start <= low <= high <= table.stop):
            raise UnfitError(f"{NO_POLYNOMIAL} a table lookup")
        ends = [int(table.values.values[min(max(end, table.start), table.stop) - table.start]) for end in index.range]
        return Integers(self._between(index, *map(self.publics.constant, ends)), (min(ends), max(ends)))

    def _cells(self, op: str, *operands: Integers) -> Cells:
        arrays, first, last = self.arrays, operands[0], operands[-1]
        if not any(each.secret for each in operands):
            return self.publics.apply(op, *(each.cells for each in operands))
        if op in ("add", "sub"):
            return arrays.add(first.cells, last.cells, 1 if op == "add" else -1)
        if op in ("neg", "invert"):
            return arrays.add(self.publics.constant(0 if op == "neg" else -1), first.cells, -1)
        if op == "mul" or (op in ("and", "min") and is_bit(first) and is_bit(last)):
            return arrays.multiply(first.cells, last.cells)
        if op == "lshift" and not last.secret:
            return arrays.multiply(first.cells, self.apply(op, self.constant(1), last).cells)
        if op == "pow" and (exponent := fixed(last)) is not None:
            cells = self.power(first, exponent).cells
            return np.broadcast_to(cells, np.broadcast_shapes(cells.shape, last.cells.shape))
        if op == "where":
            chosen = first if is_bit(first) else self.apply("ne", first, self.constant(0))
            return self._between(Integers(chosen.cells, (0, 1)), last.cells, operands[1].cells)
        if op == "mod" and 0 <= first.range[0] <= first.range[1] < last.range[0]:
            return np.broadcast_arrays(first.cells, last.cells)[0]
        if any(each.secret and each.range[1] - each.range[0] > 1 for each in operands):
            cause = "by anything but one constant" if op == "pow" else "on secrets that span more than two integers"
            raise UnfitError(f"{NO_POLYNOMIAL} {op!r} {cause}")
        place = next(place for place, each in enumerate(operands) if each.secret)
        before, after = operands[:place], operands[place + 1 :]
        ends = [self._cells(op, *before, self.constant(end), *after) for end in operands[place].range]
        return self._between(operands[place], *ends)

    def _between(self, choice: Integers, at_low: Cells, at_high: Cells) -> Cells:
        """The line through the values at the two ends of the choice's range."""
        arrays = self.arrays
        bit = arrays.add(choice.cells, self.publics.constant(-choice.range[0]) if choice.range[0] else ZERO)
        return arrays.add(at_low, arrays.multiply(bit, arrays.add(at_high, at_low, -1)))
