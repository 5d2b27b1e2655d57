"""BGV's slots. A ring of size N has two rows of N/2, each of which rotates in a circle."""

from functools import lru_cache
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

Slots = NDArray[np.int64]


def rotated_from(size: int, distance: int) -> Slots:
    """The slot that each one takes its value from. A distance of N/2 or more also swaps the rows.

    >>> rotated_from(8, 1).tolist(), rotated_from(8, 5).tolist()
    ([1, 2, 3, 0, 5, 6, 7, 4], [5, 6, 7, 4, 1, 2, 3, 0])
    """
    slots, row = np.arange(size), size // 2
    return (slots ^ distance) & row | (slots + distance) & row - 1


def distances(size: int, sources: Slots, targets: Slots) -> Slots:
    """The rotation that takes each source to its target."""
    row = size // 2
    return (sources ^ targets) & row | (sources - targets) & row - 1


@lru_cache(maxsize=8)
def exponents(size: int) -> Slots:
    """Each slot is a polynomial's value at the least root of X^N + 1, to this power.

    >>> exponents(8).tolist()
    [1, 5, 9, 13, 15, 11, 7, 3]
    """
    row = np.array([pow(5, slot, 2 * size) for slot in range(size // 2)])
    return np.concatenate([row, 2 * size - row])


@lru_cache(maxsize=4)
def root_powers(size: int, prime: int) -> NDArray[np.object_]:
    """The 2N powers of that root, modulo a plaintext prime.

    >>> root_powers(2, 13).tolist()
    [1, 5, 12, 8]
    """
    roots = (pow(base, prime // (2 * size), prime) for base in range(2, prime))
    root = next(each for each in roots if pow(each, size, prime) == prime - 1)
    powers = np.array(list(accumulate([root] * (2 * size - 1), lambda a, b: a * b % prime, initial=1)), object)
    return powers[np.arange(2 * size) * (2 * powers[1::2].argmin() + 1) % (2 * size)]
