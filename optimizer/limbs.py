"""The limbs that a key is cut into for exact products. backend/core/src/fourier/limbs.rs proves the rule."""

from typing import NamedTuple

import numpy as np

from lathe.optimizer.point import Gadget, Number, Point

PACKING_GROUP = 4
"""A packing key switch handles this many polynomials at a time."""
LEAST_BITS = 2


class Limbs(NamedTuple):
    bits: Number
    """The bits in each limb. If it is under LEAST_BITS, no exact product is possible with that decomposition."""
    number: Number


def limbs(x: Point, gadget: Gadget, polynomials: Number) -> Limbs:
    """Returns the width and the number of limbs, for a key that multiplies that many polynomials. Neither a wider digit
    nor a further level ever needs fewer limbs.

    >>> tuple(map(int, limbs(Point(N=2048), Gadget(12, 2), 2)))
    (22, 2)
    """
    rows = np.where(polynomials > x.k + 1, PACKING_GROUP, polynomials) * np.maximum(gadget.level, 1)
    bits = 54 - gadget.base_log - np.floor(np.log2(rows * x.N * (21 * np.log2(x.N) + 6 * rows)))
    needed = gadget.base_log * (gadget.level + 1) + np.ceil(np.log2(rows * x.N) / 2) + 1
    return Limbs(bits, np.ceil(np.minimum(needed, 64) / np.maximum(bits, LEAST_BITS)))


def limb_count(x: Point, gadget: Gadget, polynomials: Number) -> Number:
    """Returns the number of limbs of a key, or 1 without exact products. Each is stored, multiplied and transformed
    back separately.
    """
    return limbs(x, gadget, polynomials).number if x.exact else 1
