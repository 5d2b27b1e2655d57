"""Arithmetic on numbers in one base (Bergerat §2.3.1)."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.intervals import BOUNDS
from lathe.compiler.graph.limits import check_table_size
from lathe.compiler.linear import ZERO, LinearCombination, constant
from lathe.compiler.scalar import operations
from lathe.compiler.scalar.expressions import Expressions
from lathe.compiler.scalar.luts import Lut, LutOperand, Operation
from lathe.compiler.tfhe.integers.carries import Carries
from lathe.compiler.tfhe.integers.choices import Representation
from lathe.compiler.tfhe.integers.columns import Gate
from lathe.compiler.tfhe.integers.number import WideInteger, digit_count, reach
from lathe.compiler.tfhe.lowering.digits import digit_tables, radices

LOUDEST_PACKED = 400
"""The largest squared norm of a digit that is packed above another, with its weight."""


class Radix(Carries):
    def __init__(self, expressions: Expressions, choices: Representation) -> None:
        super().__init__(expressions, choices)
        self._digit_tables = cache(digit_tables)

    def join(self, digits: Sequence[LinearCombination]) -> WideInteger:
        return WideInteger.of_terms(enumerate(digits), self.base)

    def digits(self, number: WideInteger, count: int | None = None, fresh: bool = False) -> list[LinearCombination]:
        """Returns digits that add up to the number exactly. The last holds the sign, and all above the others."""
        base = self.base
        if count is None:
            count = digit_count(number.span, base)
            count += number.high // base ** (count - 1) - number.low // base ** (count - 1) >= base
        unit = base ** (count - 1)
        top_low, top_high = number.low // unit, number.high // unit
        if len(self.columns.tidied(number)[0]) <= count or top_high - top_low >= base:
            low, upper = self.split(number, count - 1, fresh)
            return [*low, self._sum(upper)]
        # Columns above the top can only cancel, so they are dropped.
        *low, top = self.low_digits(number - top_low * unit, count, fresh=fresh)
        return [*low, top.shifted(top_low).narrowed(top_low, top_high)]

    def clean(self, number: WideInteger, fresh: bool = False) -> WideInteger:
        """Propagates a number's carries."""
        return self.join(self.digits(number, fresh=fresh)).within(number.low, number.high)

    def whole(self, number: WideInteger) -> LinearCombination:
        """Joins a number into one value, for one ciphertext."""
        if len(number.columns) > digit_count(number.span, self.base) + 1:
            number = self.clean(number)
        return self._sum(number)

    def _sum(self, number: WideInteger) -> LinearCombination:
        columns, offset = self.columns.tidied(number) if self.columns.gates else (number.columns, number.constant)
        parts = [(w * self.base**place, leaf) for place, column in enumerate(columns) for leaf, w in column.items()]
        return self.e.nodes.combine(parts, offset).narrowed(number.low, number.high)

    def call(self, operation: Operation, *operands: LinearCombination, in_digits: bool = False) -> WideInteger:
        """Applies an operation to narrow operands by one lookup, or by one for each digit of a wide result."""
        result = self.e.call(operation, *operands)
        if result.span <= (self.base if in_digits else self.choices.whole):
            return self.join([result])
        return self.tabulated(*self.e.cuts.direct(operation, operands)[::-1]).within(result.low, result.high)

    def tabulated(self, table: Lut, leaves: Sequence[LinearCombination]) -> WideInteger:
        check_table_size(table.size)
        low, high = table.bounds
        offset = aligned(low, high, self.base)
        tables = self._digit_tables(self.e.tables, table, offset, radices(high - offset + 1, self.base))
        return (self.join([self.e.call(digit, *leaves) for digit in tables]) + offset).within(low, high)

    def look_up(self, table: Lut, index: WideInteger) -> WideInteger:
        """Reads a table at a wide index, by a multi-input lookup on its digits."""
        check_table_size(index.span)
        digits = self.digits(index)
        parts, leaves = self._as_sum(digits, 0, index.low, index.high)
        composed = self.e.tables.compose(table, (parts,), tuple(leaf.span for leaf in leaves))
        return self.tabulated(composed, leaves)

    def _as_sum(
        self, digits: Sequence[LinearCombination], axis: int, low: int, high: int
    ) -> tuple[LutOperand, list[LinearCombination]]:
        """Writes digits as one operand of a new table, on the axes from `axis` on. Also returns their leaves."""
        varying = [(self.base**place, digit) for place, digit in enumerate(digits) if digit.terms][::-1]
        offset = sum(self.base**place * digit.low for place, digit in enumerate(digits))
        parts = tuple((unit, None, ((axis + at, 0),)) for at, (unit, _) in enumerate(varying))
        return LutOperand(offset, low, high, parts), [digit.shifted(-digit.low) for _, digit in varying]

    def is_negative(self, number: WideInteger) -> LinearCombination:
        if self.choices.signs and number.low < 0 <= number.high:
            differences = self._differences(number)
            if differences and differences != [constant(1)]:
                return self.e.call("lt", self._by_signs(differences), ZERO)
        while number.low < 0 <= number.high and number.span > self.capacity:
            count = max(len(self.columns.tidied(number)[0]), 1)
            number = self.shifted_down(number, count)
        if not number.low < 0 <= number.high:
            return constant(int(number.high < 0))
        return self.e.call("lt", self.whole(number), ZERO)

    def _by_signs(self, differences: Sequence[LinearCombination]) -> LinearCombination:
        """Returns a narrow value that is negative just when the last difference that is not 0 is negative.

        Each level of the tree joins runs of differences, and looks up the sign of each run. A weight is only as large
        as it must be to outweigh the run so far, so a comparison of 6 bits with a constant takes at most 13 boxes.
        """
        while True:
            runs = [ZERO]
            for difference in differences:
                wider = self._outweighed(runs[-1], difference, lowest := len(runs) == 1)
                if runs[-1].terms and max(1 - lowest - wider.low, wider.high + 1) > self.choices.capacity:
                    runs.append(difference)
                else:
                    runs[-1] = wider
            if len(runs) == 1:
                return runs[0]
            differences = [self.e.nodes.scaled(-1, self.e.call("lt", runs[0], ZERO)), *map(self._sign, runs[1:])]

    def _outweighed(self, value: LinearCombination, digit: LinearCombination, lowest: bool) -> LinearCombination:
        """Returns a sum with the sign of a digit, or if that is 0 of a value. The `lowest` run takes 0 as positive."""
        if lowest and value.low >= 0:
            return digit
        weight = max((digit.high > 0) * (1 - lowest - value.low), (digit.low < 0) * (1 + value.high), 1)
        return self.e.nodes.combine([(1, value), (weight, digit)])

    def _sign(self, value: LinearCombination) -> LinearCombination:
        if not value.terms:
            return constant(int(np.sign(value.constant)))
        signs = self.e.tables.intern(np.sign(np.arange(value.low, value.high + 1)))
        return self.e.call(signs, value.shifted(-value.low))

    def is_zero(self, number: WideInteger) -> LinearCombination:
        if not number.low <= 0 <= number.high:
            return ZERO
        if number.span < 2 * self.capacity:
            return self.e.call("eq", self.whole(number), ZERO)
        differences = self._differences(number) or self.digits(number)
        misses, packed, unit = [], ZERO, 1
        for difference in differences:
            wider = self.e.nodes.combine([(1, packed), (unit, difference)])
            if max(-wider.low, wider.high) >= self.capacity and packed != ZERO:
                misses.append(packed)
                wider, unit = difference, 1
            packed, unit = wider, unit * (max(-difference.low, difference.high) + 1)
        misses.append(packed)
        while len(misses) > 1:
            flags = [operations.negation(self.e, self.e.call("eq", miss, ZERO)) for miss in misses]
            size = self.capacity - 1
            misses = [
                self.e.nodes.combine((1, flag) for flag in flags[at : at + size]) for at in range(0, len(flags), size)
            ]
        return self.e.call("eq", misses[0], ZERO)

    def of_equal_sign(self, number: WideInteger) -> LinearCombination | None:
        """Returns a narrow value with the number's sign, or None if the number is no difference of digits.

        The sign of the low digits is a carry into the next (Guimarães, Algorithm 12). That chain is a little longer
        than the one of `is_negative`, but serves every comparison of the number.
        """
        differences = self._differences(number)
        if differences is None or differences == [constant(1)]:
            return None
        value = ZERO
        for difference in differences:
            wider = self._above(value, difference)
            if max(-wider.low, wider.high) >= self.capacity and value.span > 3:
                wider = self._above(self._sign(value), difference)
            value = wider
        return value

    def _above(self, value: LinearCombination, digit: LinearCombination) -> LinearCombination:
        """Adds a digit to a value, at a weight greater than the value's magnitude."""
        return self.e.nodes.combine([(1, value), (max(-value.low, value.high) + 1, digit)])

    def _differences(self, number: WideInteger) -> list[LinearCombination] | None:
        """Returns a value for each column, such that all are 0 just when the number is.

        Returns None if some column can make a multiple of the base in more than one way.
        """
        columns, rest = self.columns.tidied(number)
        found = []
        for column in columns:
            low, high = reach(column)
            only = low + (-rest - low) % self.base
            if only + self.base <= high:
                return None
            found.append(self.columns.value(column, -only))
            rest = (rest + only) // self.base
        return [constant(1)] if rest else found

    def gated(self, bit: LinearCombination, number: WideInteger) -> WideInteger:
        """Multiplies a number by a bit, a column at a time, with no carry."""
        if not bit.terms:
            return number * bit.constant
        columns, rest = self.columns.tidied(number)
        if any(high - low >= max(2 * self.base - 1, self.capacity // 2) for low, high in map(reach, columns)):
            columns, rest = self.columns.tidied(self.clean(number))
        terms = []
        for place, column in enumerate(columns):
            low, high = reach(column)
            # The digit of the constant that centres the column on 0 makes a - b the difference of their digits.
            above = -high + (rest + high) % self.base
            own = min(range(above, max(above, -low) + 1, self.base), key=lambda own: abs(low + high + 2 * own))
            product = operations.multiply(self.e, bit, self.columns.value(column, own))
            if product.terms:
                scale, offset, leaf = product.normalised()
                self.columns.gates.setdefault(leaf, Gate(scale, offset, column, own))
            terms.append((place, product))
            rest = (rest - own) // self.base
        gated = WideInteger.of_terms(terms, self.base) + WideInteger.of_terms([(len(columns), bit)], self.base) * rest
        return gated.within(min(number.low, 0), max(number.high, 0))

    def select(self, bit: LinearCombination, if_set: WideInteger, if_clear: WideInteger) -> WideInteger:
        if_set, if_clear = self.clean(if_set), self.clean(if_clear)
        chosen = if_clear + self.gated(bit, if_set - if_clear)
        return chosen.within(min(if_set.low, if_clear.low), max(if_set.high, if_clear.high))

    def positive_part(self, number: WideInteger) -> WideInteger:
        return self.gated(operations.negation(self.e, self.is_negative(number)), number).within(0, max(number.high, 0))

    def multiply(self, a: WideInteger, b: WideInteger) -> WideInteger:
        bounds = BOUNDS["mul"]((a.low, a.high), (b.low, b.high))
        a, b = sorted((a, b), key=lambda number: number.span)
        if a.span <= 2:
            return (b * a.low + self.gated(self.whole(a - a.low), b)).within(*bounds)
        (xs, p), (ys, q) = self._factor(a), self._factor(b)
        x, y = self.join(xs), self.join(ys)
        return WideInteger.total([(1, self.product(xs, ys)), (q, x), (p, y)], p * q).within(*bounds)

    def _factor(self, number: WideInteger) -> tuple[list[LinearCombination], int]:
        """Splits a factor into digits near 0 and a constant offset."""
        offset = 0 if max(-number.low, number.high) < 2 * number.span else aligned(number.low, number.high, self.base)
        count = digit_count(max(-2 * (number.low - offset), number.high - offset + 1), self.base)
        return self.quiet_digits(number - offset, count), offset

    def quiet_digits(self, number: WideInteger, count: int) -> list[LinearCombination]:
        """Returns digits with so little noise that two can be packed into one lookup's argument."""
        digits = self.digits(number, count)
        return self.digits(number, count, fresh=True) if self.too_noisy(digits) else digits

    def too_noisy(self, digits: Sequence[LinearCombination]) -> bool:
        """Says whether any digit has too much noise to be packed above another in one lookup's argument."""
        return any(digit.squared_norm * self.base**2 > LOUDEST_PACKED for digit in digits)

    def product(
        self, xs: Sequence[LinearCombination], ys: Sequence[LinearCombination], count: int | None = None
    ) -> WideInteger:
        """Multiplies two lists of digits. With a `count`, the result is right only modulo base^count."""
        size, parts = self.choices.limb, []
        for i in range(0, len(xs), size):
            for j in range(0, len(ys) if count is None else min(len(ys), count - i), size):
                left = len(xs) + len(ys) if count is None else count - i - j
                part = self._limb_product(xs[i : i + size][:left], ys[j : j + size][:left], left == 1)
                parts.append((1, _shifted_up(part, i + j, self.base)))
        return WideInteger.total(parts)

    def _limb_product(
        self, xs: Sequence[LinearCombination], ys: Sequence[LinearCombination], topmost: bool
    ) -> WideInteger:
        e, base = self.e, self.base
        x, y = (self._sum(self.join(digits)) for digits in (xs, ys))
        if not e.nodes.is_secret(x) or not e.nodes.is_secret(y):
            pairs = [(i + j, a, b) for i, a in enumerate(xs) for j, b in enumerate(ys)]
            return WideInteger.of_terms([(place, operations.multiply(e, a, b)) for place, a, b in pairs], base)
        if len(xs) > 1 or len(ys) > 1:
            first, leaves = self._as_sum(xs, 0, x.low, x.high)
            second, more = self._as_sum(ys, len(leaves), y.low, y.high)
            shape = tuple(leaf.span for leaf in leaves + more)
            return self.tabulated(e.tables.compose("mul", (first, second), shape), leaves + more)
        if topmost:
            return self.join([self.product_modulo_base(x, y)])
        product = operations.multiply(e, x, y)
        if product.span <= self.capacity + 1 - base and not self.choices.halves:
            return self.join([product])
        return self.call("mul", *sorted((x, y)), in_digits=True)

    def product_modulo_base(
        self, x: LinearCombination, y: LinearCombination, squares: bool = False
    ) -> LinearCombination:
        """Multiplies modulo the base, by one lookup on both or by two squares: xy = ⌊(x + y)² / 4⌋ - ⌊(x - y)² / 4⌋."""
        e, base = self.e, self.base

        def looked_up(value: LinearCombination, results: Values) -> LinearCombination:
            return e.call(e.tables.intern(results % base), value.shifted(-value.low))

        if x == y:
            return looked_up(x, np.arange(x.low, x.high + 1) ** 2)
        if not squares and x.span * y.span <= max(self.capacity, 2 * (x.span + y.span)):
            grid = np.outer(np.arange(x.low, x.high + 1), np.arange(y.low, y.high + 1))
            return e.call(e.tables.intern(grid % base), x.shifted(-x.low), y.shifted(-y.low))

        def quarter(values: Values) -> Values:
            """Computes v² / 4. With an odd base, 1/4 is a residue, so the table repeats with the base."""
            return np.asarray(values * values * pow(4, -1, base) if base % 2 else values * values // 4)

        plus, minus = (e.nodes.combine([(1, x), (sign, y)]) for sign in (1, -1))
        squared = [looked_up(value, quarter(np.arange(value.low, value.high + 1))) for value in (plus, minus)]
        return e.nodes.combine(zip((1, -1), squared, strict=True))

    def bitwise(self, operation: str, a: WideInteger, b: WideInteger) -> WideInteger:
        """Applies a bitwise operation digit by digit, in two's complement: the top digits hold the signs."""
        count = max(digit_count(max(-2 * number.low, number.high + 1), self.base) for number in (a, b))
        pairs = zip(self.quiet_digits(a, count), self.quiet_digits(b, count), strict=True)
        return self.join([operations.bitwise(operation, self.e, x, y) for x, y in pairs])

    def bits(self, number: WideInteger) -> list[LinearCombination]:
        """Returns the bits of a number that is not negative, lowest first."""
        width, found = self.base.bit_length() - 1, []
        for digit in self.digits(number, digit_count(number.high + 1, self.base)):
            above = [digit, *(self.quotient(digit, 2**at) for at in range(1, width)), ZERO]
            pairs = pairwise(above)
            found += [self.e.nodes.combine([(1, rest), (-2, half)]).narrowed(0, 1) for rest, half in pairs]
        return found[: number.high.bit_length()]


def aligned(low: int, high: int, base: int) -> int:
    """Rounds `low` down to the offset that the digits of low..high count from, in which only top digits are not 0.

    >>> aligned(1, 255, 4), aligned(-128, 127, 4), aligned(1000, 1300, 4)
    (0, -128, 768)
    """
    unit = base ** (digit_count(high - low + 1, base) - 1)
    return int(low // unit * unit)


def _shifted_up(number: WideInteger, places: int, base: int) -> WideInteger:
    unit = base**places
    return WideInteger(
        (*([{}] * places), *number.columns), number.constant * unit, number.low * unit, number.high * unit
    )
