"""Restates the division in a staircase as one by a product of small radices.

On a bounded range, many fractions have the same steps. So `x * 250 >> 15`, which would take six rotations to clear 14
bits, can be a division by four odd radices if only its first 15 steps matter.
"""

from functools import cache, lru_cache
from math import log2
from typing import NamedTuple

import numpy as np

from lathe.compiler.scalar.staircases import Staircase

MOST_COMPARED = 2**12
"""With more steps than this, only the staircase's own fraction is used."""
LARGEST_ODD, LARGEST = 2**24, 2**48
"""The bounds on a divisor with an odd radix, and on a power of two."""
FREE_BITS = 10
"""A rotation costs about this many units, and one more for each bit of the divisor, whose precision it needs."""


class Division(NamedTuple):
    """The function x -> (slope * x + start) // Π radices."""

    slope: int
    start: int
    radices: tuple[int, ...]


def division_for(staircase: Staircase, radix: int) -> Division | None:
    """Finds the cheapest division that gives a staircase's index, wherever that is not clamped.

    Its radices are at most `radix` and powers of two, or if that is odd, odd or powers of two up to 2 (radix + 1).

    >>> division_for(Staircase(125, 0, 2**14, range(16)), 15).radices
    (15, 11, 9, 3)
    """
    origin = staircase.threshold(1)
    relative = staircase.of(1, origin)
    found = _division(relative.slope, relative.start, relative.divisor, relative.steps, radix)
    return found and found._replace(start=found.start - found.slope * origin)


@lru_cache(maxsize=1024)
def _division(slope: int, start: int, divisor: int, steps: int, radix: int) -> Division | None:
    """Does the search of `division_for`, for a staircase whose first step is at 0."""
    if steps == 1:
        return Division(1, 1, ())
    staircase = Staircase(slope, start, divisor, range(steps + 1))
    indices = np.arange(1, 1 + min(steps, MOST_COMPARED))
    thresholds, last = np.array(list(map(staircase.threshold, indices.tolist()))), staircase.threshold(steps)
    for product, radices in _products(radix):
        if product % divisor == 0:
            return Division(slope * product // divisor, start * product // divisor, radices)
        if steps > MOST_COMPARED:
            continue
        # Each threshold must reach its multiple of the product, and the integer before it must not.
        least = slope * product // divisor
        for factor in (least, least + 1):
            if abs((steps - 1) * product - factor * last) < factor:
                starts = indices * product - factor * thresholds
                if np.ptp(starts) < factor:
                    return Division(factor, int(starts.max()), radices)
    return None


@cache
def _products(radix: int) -> list[tuple[int, tuple[int, ...]]]:
    """Lists the products of radices, the cheapest to clear first, each with the fewest radices that make it."""
    odd: dict[int, tuple[int, ...]] = {1: ()}
    newest = dict(odd)
    while newest and radix % 2:
        longer = ((product * each, (*own, each)) for product, own in newest.items() for each in range(3, radix + 1, 2))
        newest = {product: own for product, own in longer if product <= LARGEST_ODD and product not in odd}
        odd |= newest
    widest, found = (2 * radix + 2 if radix % 2 else radix).bit_length() - 1, []
    for bits in range(LARGEST.bit_length()):
        even = (2**widest,) * (bits // widest) + (2 ** (bits % widest),) * (bits % widest > 0)
        rotations = sum(1 + (each > 2) for each in even)
        found += [
            ((len(own) + rotations) * (FREE_BITS + log2(product) + bits), product << bits, own, even)
            for product, own in odd.items()
            if product == 1 or product << bits <= LARGEST_ODD
        ]
    return [(product, (*sorted(own, reverse=True), *even)) for _, product, own, even in sorted(found)]
