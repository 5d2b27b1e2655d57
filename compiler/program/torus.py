"""Integers as points of the torus, which is held in 64-bit words."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

LARGEST_MODULUS = 2**61


def word(numerator: Any, denominator: Any) -> Any:
    """The word nearest to a fraction of a turn, for Python integers or object arrays of them.

    >>> hex(word(-1, 4))
    '0xc000000000000000'
    """
    return ((numerator << 65) // denominator + 1 >> 1) % 2**64


def encode(values: NDArray[Any], scale: Any, modulus: Any) -> NDArray[np.uint64]:
    return np.asarray(word(values.astype(object) * scale, modulus), dtype=np.uint64)


def decode(phases: NDArray[np.uint64], modulus: Any) -> NDArray[np.object_]:
    """The nearest multiple of 1 / modulus, in 0..modulus - 1."""
    return np.asarray((phases.astype(object) * modulus + 2**63 >> 64) % modulus, dtype=object)
