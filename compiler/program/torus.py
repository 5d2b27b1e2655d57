"""Integers as points of the torus, which is held in 64-bit words."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

LARGEST_MODULUS = 2**61
_MIXING = [
    (np.array(shift, np.uint64), np.array(factor, np.uint64))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))
]


def word(numerator: Any, denominator: Any) -> Any:
    """The word nearest to a fraction of a turn, for Python integers or object arrays of them.

    >>> hex(word(-1, 4))
    '0xc000000000000000'
    """
    return ((numerator << 65) // denominator + 1 >> 1) % 2**64


def encode(values: NDArray[Any], scale: Any, modulus: Any) -> NDArray[np.uint64]:
    return np.asarray(word(values.astype(object) * scale, modulus), dtype=np.uint64)


def decode(phases: NDArray[np.uint64], modulus: Any) -> NDArray[Any]:
    """The nearest multiple of 1 / modulus, in 0..modulus - 1."""
    if np.max(modulus, initial=1) < 2**31:  # The product is then exact in two words.
        small, half = np.asarray(modulus, np.uint64), np.uint64(32)
        high = (phases >> half) * small + ((phases & np.uint64(2**32 - 1)) * small >> half)
        return np.asarray((high + np.uint64(2**31) >> half) % small, np.int64)
    return np.asarray((phases.astype(object) * modulus + 2**63 >> 64) % modulus, dtype=object)


def row_sums(terms: NDArray[np.uint64], starts: NDArray[np.uint32]) -> NDArray[np.uint64]:
    """Adds up the terms from each start to the next, modulo 2^64."""
    totals = np.zeros((len(terms) + 1, *terms.shape[1:]), np.uint64)
    np.add.accumulate(terms, out=totals[1:])
    before = totals.take(starts, axis=0)
    return np.asarray(before[1:] - before[:-1])


def mix(words: NDArray[np.uint64], salt: int) -> NDArray[np.uint64]:
    """Hashes each word with the finalizer of SplitMix64."""
    words = words + np.uint64(salt * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in _MIXING:
        words ^= words >> shift
        words *= factor
    return words
