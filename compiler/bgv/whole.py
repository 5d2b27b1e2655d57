"""Arithmetic on integers that each lie whole in one slot.

Sums and products are native. Any function of two-valued secrets is a line through its values, and any function of
narrow ones is a table, which is read by a polynomial.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from lathe.compiler.analysis.bounds import interval
from lathe.compiler.analysis.ranges import Ranges
from lathe.compiler.bgv.arrays import Arrays
from lathe.compiler.bgv.blocks import UnfitError
from lathe.compiler.bgv.integers import Arithmetic, Integers, every_value, fixed, is_flag, span
from lathe.compiler.bgv.publics import ZERO, Cells
from lathe.compiler.bgv.tables import LONGEST_POLYNOMIAL, read_by_polynomial
from lathe.compiler.graph import Node
from lathe.compiler.graph.arithmetic import ELEMENTWISE, FOLDS, SCANS
from lathe.compiler.graph.intervals import Interval

_BY_DIFFERENCE = ("lt", "le", "gt", "ge", "eq", "ne", "min", "max")
"""The operations that need a table only of their operands' difference."""


def is_polynomial(node: Node, ranges: Ranges) -> bool:
    """Whether a node needs no table on whole integers."""
    op, operands = _repeated(node)
    hulls = [ranges.hull(each) for each in operands]
    if op not in ELEMENTWISE or op in ("add", "sub", "neg", "invert", "mul"):
        return op != "lookup"
    if op == "lshift" and not ranges.is_secret(operands[1]):
        return True
    if (op == "pow" and span(hulls[1]) == 1) or (op == "mod" and 0 <= hulls[0][0] <= hulls[0][1] < hulls[1][0]):
        return True
    return all(span(ranges.hull(each)) <= 2 for each in operands if ranges.is_secret(each))


def table_length(node: Node, ranges: Ranges) -> int:
    """Counts the entries of the table that a node needs on whole integers, if it is no polynomial."""
    op, operands = _repeated(node)
    return _length(op, [ranges.hull(each) for each in operands])


def _repeated(node: Node) -> tuple[str, Sequence[str | int]]:
    """Returns the elementwise operation at the heart of a node, and its operands."""
    if node.op in ("where", "any", "all"):
        return "ne", (node.args[0], 0)
    op = FOLDS.get(node.op) or SCANS.get(node.op)
    return (op, node.args * 2) if op else (node.op, node.args)


def _length(op: str, ranges: Sequence[Interval]) -> int:
    return sum(map(span, ranges)) - 1 if op in _BY_DIFFERENCE else prod(map(span, ranges))


class Whole(Arithmetic):
    def __init__(self, arrays: Arrays, modulus: int | None = None) -> None:
        """`modulus` is the plaintext prime, if that is fixed."""
        super().__init__(arrays)
        self._modulus = modulus

    def public(self, cells: Cells, range: Interval) -> Integers:
        return Integers(cells[..., None], range)

    def fitted(self, value: Integers, range: Interval) -> Integers:
        return Integers(value.cells, range)

    def apply(self, op: str, *operands: Integers) -> Integers:
        return Integers(self._cells(op, *operands), interval(op, *(each.range for each in operands)))

    def _cells(self, op: str, *operands: Integers) -> Cells:
        arrays, first, last = self.arrays, operands[0], operands[-1]
        if not any(each.secret for each in operands):
            return self.publics.apply(op, *(each.cells for each in operands))
        if op in ("add", "sub"):
            return arrays.add(first.cells, last.cells, 1 if op == "add" else -1)
        if op in ("neg", "invert"):
            return arrays.add(self.publics.constant(0 if op == "neg" else -1), first.cells, -1)
        if op == "mul" or (op in ("and", "min") and is_flag(first.range) and is_flag(last.range)):
            return arrays.multiply(first.cells, last.cells)
        if op == "lshift" and not last.secret:
            return arrays.multiply(first.cells, self.apply(op, self.constant(1), last).cells)
        if op == "pow" and (exponent := fixed(last)) is not None:
            cells = self.power(first, exponent).cells
            return np.broadcast_to(cells, np.broadcast_shapes(cells.shape, last.cells.shape))
        if op == "where":
            chosen = first if is_flag(first.range) else self.apply("ne", first, self.constant(0))
            return self._between(Integers(chosen.cells, (0, 1)), last.cells, operands[1].cells)
        if op == "mod" and 0 <= first.range[0] <= first.range[1] < last.range[0]:
            return np.broadcast_arrays(first.cells, last.cells)[0]
        if op == "mod" and self._modulus and fixed(last) == self._modulus:
            return self._reduced(np.broadcast_arrays(first.cells, last.cells)[0], self._modulus)
        if any(each.secret and span(each.range) > 2 for each in operands):
            return self._tabulated(op, *operands)
        place = next(place for place, each in enumerate(operands) if each.secret)
        before, after = operands[:place], operands[place + 1 :]
        ends = [self._cells(op, *before, self.constant(end), *after) for end in operands[place].range]
        return self._between(operands[place], *ends)

    def _reduced(self, cells: Cells, modulus: int) -> Cells:
        """Reduces cells modulo the plaintext prime. Slots hold such remainders already, so only the public cells
        change.
        """
        found = cells.copy()
        if (public := cells < 0).any():
            found[public] = self.publics.apply("mod", cells[public], self.publics.constant(modulus))
        return found

    def _tabulated(self, op: str, *operands: Integers) -> Cells:
        """Reads one table, at the operands' difference or else at a number that has them as its digits."""
        if (length := _length(op, [each.range for each in operands])) > LONGEST_POLYNOMIAL:
            raise UnfitError(
                f"BGV cannot compute {op!r} here. It would take a table of {length:,} entries, and the limit for a "
                f"polynomial is {LONGEST_POLYNOMIAL}"
            )
        if op in _BY_DIFFERENCE:
            index = self.apply("sub", *operands)
            differences = every_value(index.range)
            cells = read_by_polynomial(self.arrays, index, ELEMENTWISE[op].apply(differences, 0 * differences)[None])
            return self.arrays.add(cells, operands[1].cells) if op in ("min", "max") else cells
        index, values = operands[0], [every_value(each.range) for each in operands]
        if operands[1:]:
            index = self.apply("add", self.apply("mul", index, self.constant(len(values[1]))), operands[1])
        entries = ELEMENTWISE[op].apply(*np.meshgrid(*values, indexing="ij"))
        return read_by_polynomial(self.arrays, index, entries.reshape(1, -1))

    def _between(self, choice: Integers, at_low: Cells, at_high: Cells) -> Cells:
        """Evaluates the line through the values at the two ends of the choice's range."""
        arrays = self.arrays
        bit = arrays.add(choice.cells, self.publics.constant(-choice.range[0]) if choice.range[0] else ZERO)
        return arrays.add(at_low, arrays.multiply(bit, arrays.add(at_high, at_low, -1)))
