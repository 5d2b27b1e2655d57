"""The noise, failure probability and time of the conversions between BGV and LWE. docs/reference/mixed.md has the
argument. Errors are fractions of the torus."""

from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from math import log, log2, sqrt
from typing import NamedTuple

import numpy as np

from lathe.optimizer.bgv.costs import time_prices
from lathe.optimizer.bgv.parameters import MOST_PLAINTEXT_PRIMES
from lathe.optimizer.bgv.primes import PRIME_BITS, UNSAFE, is_prime
from lathe.optimizer.goal import Goal
from lathe.optimizer.noise_models.failure import NEVER, log2_tail

SWITCH_ROWS = 17
"""The key of a ring switch has a row for each digit of 4 bits, and one more."""
SWITCH_WEIGHT = 2.0**25
"""No ring has a larger `switch_weight`."""
ERROR_IN_STEPS = 2.0**-12
"""The most that a value may lie off its place when it leaves BGV, as a share of the finest step of its encoding."""
FINEST_MODULUS = 2**32
"""The steps of a finer encoding are too near to the errors of rounding to 64 bits."""
BOUNDED_BITS = -float(log2_tail(1))
"""An error of at most B counts as a Gaussian of deviation B. That Gaussian is as large with probability 2^-1.66, so the
true probability of a failure is at most this many bits above the one that is derived."""
USUAL_LIMBS = 8
"""No more primes than this are left in a ciphertext that leaves BGV, as a rule."""
ROOM_FOR_NOISE = 1.25
"""BGV leaves room for an error in the decrypted phase of at least this many times the bound on its roundings."""
MOST_ARRIVING_BITS = 24
"""The most bits of a plaintext prime that LWE ciphertexts are rounded to, if there is a choice. A larger prime
tolerates less noise.
"""
_CANDIDATES, _TESTED = 2**18, 2**10


class Scaled(NamedTuple):
    """Integers of at most `size`, each to be put at the phase `scale / modulus` times itself."""

    scale: int
    modulus: int
    size: int

    def multiple(self, t: int) -> int:
        """Returns the c for which c / t is nearest to that phase, as the runtime rounds it."""
        word = ((self.scale % self.modulus << 65) // self.modulus + 1 >> 1) % 2**64
        return word * t + 2**63 >> 64

    def error(self, t: int, ring_size: int, limbs: int = USUAL_LIMBS) -> float:
        """Bounds the error that c / t, BGV's own noise, and the rounding of each word to 64 bits leave.

        >>> round(log2(Scaled(1, 2**20, 2**19).error(2**34 + 1, 8192)), 1)
        -34.0
        """
        off = Fraction(self.multiple(t), t) - Fraction(self.scale, self.modulus)
        return float(self.size * abs(off - round(off))) + 1 / (2 * t) + (ring_size + 2) * limbs / 2**64


def switch_weight(ring_size: int) -> float:
    """The variance that a ring switch adds, over that of the GLWE key's noise. A digit has a mean square of 21.5."""
    return SWITCH_ROWS * ring_size * 21.5


@lru_cache(maxsize=64)
def plaintext_prime(ring_size: int, least: int, values: Sequence[Scaled]) -> int | None:
    """Finds a small plaintext prime, of `least` or more, that puts each of the values within `ERROR_IN_STEPS`.

    It must lie very near a multiple of each modulus. Such primes get denser as they grow, so the search leaps.
    """
    start = max(least, *(int(each.modulus / ERROR_IN_STEPS / 2) for each in values))
    while start < 2 ** (PRIME_BITS - 1):
        primes = 1 + 2 * ring_size * (-(-start // (2 * ring_size)) + np.arange(_CANDIDATES))
        for scale, modulus, size in values:
            wide = scale % modulus * modulus >= 2**63
            rest = (primes % modulus).astype(object if wide else np.int64) * (scale % modulus) % modulus
            primes = primes[np.minimum(rest, modulus - rest) * float(size) + modulus / 2 <= ERROR_IN_STEPS * primes]
        for t in filter(is_prime, primes[:_TESTED].tolist()):
            fits = all(each.error(t, ring_size) <= ERROR_IN_STEPS / each.modulus for each in values)
            if fits and t not in UNSAFE:
                return int(t)
        start = max(start + 2 * ring_size * _CANDIDATES, start * 5 // 4)
    return None


def rounding_variance(dimension: int) -> float:
    """Returns the variance of rounding an LWE mask to integers, centred: each error has variance 1/12, and is
    multiplied by s - 1/2.
    """
    return dimension / 48


def rounding_bound(dimension: int, count: int, log2_p_fail: float) -> float:
    """Returns a bound on that rounding error. Any of `count` ciphertexts, under any plaintext prime, exceeds it only
    with probability 2^`log2_p_fail`.
    """
    depth = log(2) * (1 - log2_p_fail) + log(count * MOST_PLAINTEXT_PRIMES)
    return sqrt(2 * rounding_variance(dimension) * depth)


def reach_for(bound: float) -> int:
    """Returns the size up to which BGV must tell the parity of a doubled phase. The polynomial then fills its depth.

    >>> reach_for(rounding_bound(2048, 50_000, -130))
    255
    """
    return (1 << int(2 * ROOM_FOR_NOISE * bound + 1).bit_length()) - 1


def log2_rounding_failure(dimension: int, count: int, room: float) -> float:
    """Bounds log2 of the probability that any of `count` rounding errors exceeds `room`. Sums of uniform errors have
    lighter tails than a Gaussian.
    """
    each = 1 - max(room, 0) ** 2 / (2 * rounding_variance(dimension)) / log(2)
    return min(max(each + log2(max(count, 1)), NEVER), 0.0)


def to_lwe_seconds(ring_size: int, rank: int, size: int, blocks: int, goal: Goal) -> float:
    """Predicts the time to convert `blocks` BGV ciphertexts to LWE. Expanding the key transforms each half of each of
    its words, and each ring switch multiplies those by a digit.
    """
    prices, length, halves = time_prices(goal), max(ring_size, size), 2 * (rank + 1)
    transform = prices.transform * log2(length) + prices.lifting
    switch = (SWITCH_ROWS + halves) * transform + SWITCH_ROWS * halves * prices.key_product
    return length * (SWITCH_ROWS * (halves * transform + rank * prices.sampling) + blocks * switch)


def to_slots_seconds(words: int, plaintext_primes: int, goal: Goal) -> float:
    """Predicts the time to round LWE masks of `words` words in all into BGV plaintexts. Each word is fetched from
    memory once, and is rounded twice for each prime.
    """
    prices = time_prices(goal)
    return words * (prices.encoding + 2 * plaintext_primes * prices.product)
