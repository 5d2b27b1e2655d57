"""Makes the lookups that compute one staircase. Every value here is a linear combination of wires."""

from collections.abc import Callable, Iterator, Sequence
from math import isqrt, prod

from lathe.compiler.linear import LinearCombination, constant, total
from lathe.compiler.network.tables import clearing_tables
from lathe.compiler.tfhe.clearing.divisors import Division

LookUp = Callable[[LinearCombination, Sequence[int]], LinearCombination]
"""Reads a table at an argument that starts at 0."""

WIDEST_LAST = (1, 2, 3)
"""The boxes that the last lookup may have before it is split, as a multiple of a digit's: for a staircase of one step,
of two, and of more.
"""
WIDEST_PRODUCT, WIDEST_COLUMN = 2**26, 2**21
"""The most values of a product, and of one column of it. The lowest digit must be cleared to the precision of the whole
value, which no rotation can do much past these.
"""


class TooManyStepsError(Exception):
    """The staircase's heights are neither evenly spaced nor few enough for one digit."""


class Chain:
    """Computes staircases by clearing digits of `radix`, which is an odd number or a power of two."""

    def __init__(self, look_up: LookUp, radix: int) -> None:
        self._look_up, self._radix = look_up, radix
        self.boxes = radix + 1 if radix % 2 else radix // 2
        """How many boxes the rotations that clear a digit have room for."""

    def value(self, x: LinearCombination, division: Division, heights: Sequence[int]) -> LinearCombination:
        """Computes heights[division(x)], with the index clamped. The result has none of the noise of x."""
        slope, start, radices = division
        low, high = slope * x.low + start, slope * x.high + start
        if not is_scaled_by_digits(x, division):
            return self._clamped(self._quotient(total([(slope, x)], start, low, high), radices), heights)
        runs = _runs(radices)
        sizes = list(map(prod, runs))
        *columns, wholes = zip(*self._scaled_digits(x.shifted(-x.low), slope, sizes), strict=True)
        *offsets, whole = _split(low, sizes)
        carry = constant(0)
        for run, column, offset in zip(runs, columns, offsets, strict=True):
            carry = self._quotient(_sum([*column, carry]).shifted(offset), run)
            carry = self._clamped(carry, range(carry.high + 1))
        index = _sum([*wholes, carry]).shifted(whole)
        return self._clamped(index._replace(low=whole, high=high // prod(sizes)), heights)

    def _scaled_digits(self, x: LinearCombination, slope: int, sizes: list[int]) -> Iterator[list[LinearCombination]]:
        """Yields each digit's share of slope * x, split into columns of those sizes. Each has a table of its own."""
        radix = self._radix if self._radix % 2 else self.boxes
        while x.terms:
            above, digit = self._divided(x, radix)
            tables = zip(*(_split(slope * at, sizes) for at in range(digit.span)), strict=True)
            periodic = above.terms and radix % 2
            yield [self._periodic(x, table) if periodic else self._look_up(digit, table) for table in tables]
            x, slope = above, slope * radix

    def _quotient(self, x: LinearCombination, radices: Sequence[int]) -> LinearCombination:
        for radix in radices:
            x, _ = self._divided(x, radix)
        return x

    def _periodic(self, x: LinearCombination, table: Sequence[int]) -> LinearCombination:
        """Reads a table of odd length at x modulo that length.

        Twice x has the even places of a table twice as long. The odd ones hold the negations that the torus requires.
        """
        length, middle = len(table), min(table) + max(table)
        both = [middle - table[(at + length) // 2 % length] if at % 2 else table[at // 2] for at in range(2 * length)]
        return self._look_up(_modulo(total([(2, x)], 0, 0, 0), 2 * length), both)

    def _divided(self, x: LinearCombination, radix: int) -> tuple[LinearCombination, LinearCombination]:
        """Returns the quotient and the remainder."""
        low, high, half = x.low // radix, x.high // radix, radix // 2
        if low == high:
            return constant(low), x.shifted(-low * radix)
        if radix % 2:
            rest = self._periodic(x, range(radix))
        else:
            top_bit, other_bits = clearing_tables(radix)
            rest = self._look_up(_modulo(x, radix), (half * top_bit).tolist())
            if half > 1:
                lower = _modulo(total([(1, x), (-1, rest)], 0, 0, 0), radix)
                rest = _sum([rest, self._look_up(lower, other_bits.tolist())])
        return total([(1, x), (-1, rest)], 0, low, high, radix), rest

    def _clamped(self, x: LinearCombination, heights: Sequence[int]) -> LinearCombination:
        """Computes heights[x], with the index clamped."""
        first, last = (min(max(end, 0), len(heights) - 1) for end in (x.low, x.high))
        x, heights, steps = x.shifted(-first), heights[first : last + 1], last - first
        if not steps:
            return constant(heights[0])
        # The two constant ends are each other's negation, and so share their boxes.
        boxes = steps - 1 + max(1 - x.low, x.high - steps + 1)
        if boxes <= self.boxes * WIDEST_LAST[min(steps, len(WIDEST_LAST)) - 1]:
            return self._look_up(
                x.shifted(-x.low), [heights[min(max(at, 0), steps)] for at in range(x.low, x.high + 1)]
            )
        if steps == 1:
            return self._clamped(self._divided(x.shifted(-1), self._radix)[0].shifted(1), heights)
        if steps == 2:
            rises = [(heights[at + 1] - heights[at], self._clamped(x.shifted(-at), (0, 1))) for at in range(2)]
            return total(rises, heights[0], min(heights), max(heights))
        return self._by_digits(x, heights)

    def _by_digits(self, x: LinearCombination, heights: Sequence[int]) -> LinearCombination:
        """Clears the digits of the window in which the heights change, and keeps each unless x is outside it."""
        steps = len(heights) - 1
        first, last = int(x.low < 0), steps - (x.high > steps)
        radices = self._radices(last - first + 1)
        if len(radices) > 1 and not isinstance(heights, range):
            raise TooManyStepsError
        above, digits = x.shifted(-first), []
        for radix in radices:
            above, digit = self._divided(above, radix)
            digits.append(digit)
        # The side is 0 below the window, 1 in it and 2 above it.
        if len(radices) == 1 or x.high == steps or first + prod(radices) <= steps + 1:
            side = self._clamped(above.shifted(1), range(3))
        else:
            side = _sum([self._clamped(each, (0, 1)) for each in (above.shifted(1), x.shifted(1 - steps))])
        parts = []
        for place, (radix, digit) in enumerate(zip(radices, digits, strict=True)):
            if place:
                weight = (heights[1] - heights[0]) * prod(radices[:place])
                table = [0] * radix + [weight * at for at in range(radix)] + [0] * radix
            else:
                inside = [heights[min(first + at, steps)] for at in range(radix)]
                table = [heights[0]] * radix + inside + [heights[-1]] * radix
            low, high = digit.low + radix * side.low, digit.high + radix * side.high
            parts.append(
                (1, self._look_up(total([(1, digit), (radix, side)], -low, 0, high - low), table[low : high + 1]))
            )
        ends = (heights[0], heights[-1]) if isinstance(heights, range) else heights
        return total(parts, 0, min(ends), max(ends))

    def _radices(self, span: int) -> list[int]:
        """Chooses the digits of a window. A last one that is too small would save nothing, and leave more above it."""
        found, odd = [], self._radix % 2
        pairs = ([span // each, each] for each in range(3, isqrt(span) + 1, 2) if span % 2 and span % each == 0)
        if odd and span > self._radix + 2 and (exact := min(pairs, default=None)) and exact[0] <= self._radix:
            return exact  # They fill the window, which saves a sign.
        radix = self._radix if odd else self.boxes
        while span > radix + 2 * odd:
            found.append(radix)
            span = -(-span // radix)
        span = max(span, radix // 2)
        return [*found, span | 1 if odd else 1 << (span - 1).bit_length()]


def is_scaled_by_digits(x: LinearCombination, division: Division) -> bool:
    """Says whether a sum is split into digits before it is multiplied, because the product would be too wide."""
    return division.slope > 1 and division.slope * x.span > WIDEST_PRODUCT


def _runs(radices: Sequence[int]) -> list[list[int]]:
    """Groups radices into the columns of a product, each of which is cleared on its own."""
    runs: list[list[int]] = [[]]
    for radix in radices:
        runs += [[]] * (prod(runs[-1]) * radix > WIDEST_COLUMN)
        runs[-1].append(radix)
    return runs


def _split(value: int, sizes: Sequence[int]) -> list[int]:
    """Returns a value's digits under those radices, and then what is left above them."""
    digits = []
    for size in sizes:
        value, digit = divmod(value, size)
        digits.append(digit)
    return [*digits, value]


def _sum(parts: Sequence[LinearCombination]) -> LinearCombination:
    return total([(1, each) for each in parts], 0, sum(each.low for each in parts), sum(each.high for each in parts))


def _modulo(x: LinearCombination, modulus: int) -> LinearCombination:
    return x._replace(constant=x.constant % (modulus * x.divisor), low=0, high=modulus - 1, cyclic=True)
