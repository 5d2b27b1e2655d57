"""Estimates the time of a requantization, to share bits among layers. The compiler prices the program that results.

It follows `tfhe/clearing`: a lookup clears each digit of the divisor, and is dearer the more bits its sum has left.
"""

from bisect import bisect
from itertools import combinations_with_replacement
from math import log2, prod

RADICES = (2, 3, 5, 7, 11, 15)
DIGITS = {
    prod(digits): digits
    for count in range(12)
    for last in combinations_with_replacement(RADICES, 1)
    for digits in [(15,) * count + last]
} | {1: ()}
"""The divisors that are cheap to clear, with their digits."""
DIVISORS = sorted(DIGITS)


def nearest_divisor(wanted: float) -> int:
    """
    >>> nearest_divisor(0.2), nearest_divisor(200), nearest_divisor(3000)
    (1, 225, 3375)
    """
    at = bisect(DIVISORS, wanted)
    return min(DIVISORS[max(at - 1, 0) : at + 1], key=lambda each: abs(log2(each / max(wanted, 1))))


def lookup(boxes: float, precision: float = 0) -> float:
    """The time of a lookup, in narrow ones. Its result must be exact to one part in `precision`."""
    width = 0.75 if boxes <= 10 else 1 if boxes <= 24 else min(boxes / 22, 1.5 * log2(boxes))
    return width * (1 + max(log2(precision or 1) - 11, 0) ** 1.3 / 14)


def division(span: float, divisor: int) -> float:
    total = 0.0
    for radix in DIGITS[divisor]:
        total, span = total + lookup(radix, span), span / radix
    return total


def sign(span: float) -> float:
    return 1 + division(span, nearest_divisor(span / 32))


def clip(span: float, top: int) -> float:
    """The time to clip a quotient of that span to 0..top, without that of making the result precise."""
    if (boxes := top + max(span - top, 0) / 2) <= 48:
        return lookup(boxes)
    digits = max(log2(top - 1) / log2(15), 1)
    return digits * (lookup(min(top, 15), span) + lookup(2 * min(top - 1, 16))) + sign(span / top) + (digits > 1)
