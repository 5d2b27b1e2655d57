"""Quotients, remainders, shifts and powers of wide numbers, from the operations of `Radix`."""

import numpy as np

from lathe.compiler.graph.intervals import BOUNDS
from lathe.compiler.linear import LinearCombination
from lathe.compiler.scalar.operations import negation
from lathe.compiler.tfhe.integers.number import WideInteger, digit_count
from lathe.compiler.tfhe.integers.radix import Radix


def divide_by_constant(r: Radix, number: WideInteger, divisor: int) -> WideInteger:
    """Divides by multiplying with the reciprocal, rounded up, to enough digits that every quotient is exact."""
    if divisor < 0:
        return divide_by_constant(r, number * -1, -divisor)
    bounds, count = (number.low // divisor, number.high // divisor), 0
    while -(r.base**count) % divisor * (number.high - bounds[0] * divisor) >= r.base**count:
        count += 1
    factor = -(-(r.base**count) // divisor)
    if r.base**count % divisor == 0:
        return r.shifted_down((r.clean(number) if factor > 1 else number) * factor, count).within(*bounds)
    # The shift keeps the digits as they are, and only enters the constant.
    return (r.shifted_down((r.clean(number) - bounds[0] * divisor) * factor, count) + bounds[0]).within(*bounds)


def remainder_by_constant(r: Radix, number: WideInteger, modulus: int) -> WideInteger:
    """Reduces by any modulus (Bergerat §4.1.1), folding high digits onto low ones until one table takes the rest."""
    if modulus < 0:
        return remainder_by_constant(r, number * -1, -modulus) * -1
    count = digit_count(modulus + 1, r.base) - 1
    unit = r.base**count
    while number.low // modulus != number.high // modulus:
        digits, upper = r.split(number, count)
        low = r.join(digits)
        if upper.span <= max(r.capacity, 4 * r.base):
            number = low + _reduced_by_table(r, r.whole(upper), unit, modulus)
            number -= r.gated(negation(r.e, r.is_negative(number - modulus)), WideInteger.of(modulus))
            return number.within(0, modulus - 1)
        above = r.digits(upper)
        folded = low + _folded_linearly(r, above, unit, modulus)
        number = folded if 2 * folded.span <= number.span else low + _folded_by_tables(r, above, unit, modulus)
    return number - number.low // modulus * modulus


def _folded_linearly(r: Radix, digits: list[LinearCombination], unit: int, modulus: int) -> WideInteger:
    """Multiplies each digit by the residue of its place that is nearest 0: the paper's second reduction."""
    residues = [(unit * r.base**place + modulus // 2) % modulus - modulus // 2 for place in range(len(digits))]
    return WideInteger.total(zip(residues, (r.join([digit]) for digit in digits), strict=True))


def _folded_by_tables(r: Radix, digits: list[LinearCombination], unit: int, modulus: int) -> WideInteger:
    """Looks up the residue of each digit in its place: the paper's first reduction."""
    size = digit_count(r.capacity + 1, r.base) - 1
    groups = [(unit * r.base**at, r.whole(r.join(digits[at : at + size]))) for at in range(0, len(digits), size)]
    return WideInteger.total((1, _reduced_by_table(r, value, place, modulus)) for place, value in groups)


def _reduced_by_table(r: Radix, value: LinearCombination, unit: int, modulus: int) -> WideInteger:
    residues = np.array([each * unit % modulus for each in range(value.low, value.high + 1)], dtype=object)
    return r.call(r.e.tables.intern(residues), value.shifted(-value.low), in_digits=True)


def divide(r: Radix, dividend: WideInteger, divisor: WideInteger) -> tuple[WideInteger, WideInteger]:
    """Computes Python's quotient and remainder, with x // 0 = 0 and x % 0 = x.

    Signs are removed by x // y = -x // -y, and for y > 0, by x // y = ~(~x // y) and x % y = y - 1 - ~x % y.
    """
    flipped, zero = r.is_negative(divisor), r.is_zero(divisor)
    size = r.clean(_negated_if(r, flipped, divisor).within(0, max(-divisor.low, divisor.high)), fresh=True)
    signed = r.clean(_negated_if(r, flipped, dividend))
    negative = r.is_negative(signed)
    below = r.join([negative])
    magnitude = (_negated_if(r, negative, signed) - below).within(0, max(~signed.low, signed.high))
    quotient, rest = _divide_unsigned(r, magnitude, size)
    quotient = r.gated(negation(r.e, zero), _negated_if(r, negative, quotient) - below)
    rest = _negated_if(r, negative, rest) + r.gated(negative, size - 1)
    ranges = (dividend.low, dividend.high), (divisor.low, divisor.high)
    return quotient.within(*BOUNDS["floordiv"](*ranges)), _negated_if(r, flipped, rest).within(*BOUNDS["mod"](*ranges))


def _negated_if(r: Radix, bit: LinearCombination, number: WideInteger) -> WideInteger:
    if not bit.terms:
        return number * (1 - 2 * bit.constant)
    size, number = max(-number.low, number.high), r.clean(number)
    return (number - r.gated(bit, number) * 2).within(-size, size)


def _divide_unsigned(r: Radix, dividend: WideInteger, divisor: WideInteger) -> tuple[WideInteger, WideInteger]:
    """Does restoring division, a bit at a time. A divisor of 0 leaves the dividend as the remainder."""
    width = r.base.bit_length() - 1
    multiples = [r.clean(divisor * 2**shift, fresh=True) for shift in range(width)]
    digits = r.digits(dividend, digit_count(dividend.high + 1, r.base))
    rest, bits = WideInteger.of(0), []
    for place in reversed(range(len(digits))):
        seen = dividend.high // r.base**place
        rest = (rest * r.base + r.join([digits[place]])).within(0, seen)
        for shift in reversed(range(width)):
            fits = negation(r.e, r.is_negative(rest - multiples[shift]))
            bound = seen if divisor.low == 0 else min(seen, (divisor.high << shift) - 1)
            rest = r.clean((rest - r.gated(fits, multiples[shift])).within(0, bound))
            bits.append((2**shift, WideInteger.of_terms([(place, fits)], r.base)))
    return WideInteger.total(bits), rest


def shift(r: Radix, operation: str, number: WideInteger, count: WideInteger) -> WideInteger:
    """Shifts by a barrel shifter, with a selection for each bit of the count. Bits that shift all out share one."""
    ranges = (number.low, number.high), (0, count.high)
    bounds, width = BOUNDS[operation](*ranges), max(~number.low, number.high).bit_length()
    places = digit_count(width, r.base)
    if operation == "rshift" and count.high >= 2 * r.base**places:
        digits, upper = r.split(count, places)
        kept = shift(r, operation, number, r.join(digits))
        return r.select(r.is_zero(upper), kept, r.join([r.is_negative(number)]) * -1).within(*bounds)
    for place, bit in enumerate(r.bits(count)):
        if operation == "lshift":
            moved = r.clean(number) * 2**2**place
        else:
            moved = divide_by_constant(r, number, 2 ** min(2**place, width))
        number = r.select(bit, moved, number).within(*bounds)
    return number


def power(r: Radix, base: WideInteger, exponent: WideInteger) -> WideInteger:
    """Raises a number to a secret power, by squaring and multiplying."""
    result, square = WideInteger.of(1), base
    size = max(-base.low, base.high, 1) ** exponent.high
    for place, bit in enumerate(r.bits(exponent)):
        if place:
            square = r.multiply(square, square).within(0, size)
        result = r.multiply(result, r.select(bit, square, WideInteger.of(1))).within(-size, size)
    return result
