"""How far the series of the exponential and of tables are from exact, and how they pass errors on."""

from functools import cache
from math import exp, lgamma, log, pi, sqrt
from typing import NamedTuple

import numpy as np

from lathe.optimizer.point import Floats

ROUNDOFF = 2.0**-49
"""The error of the exponential's series that comes from computing its coefficients in doubles."""
STEPS = 32
"""Offsets from a message are tabulated in this many steps, up to half the way to the next."""


def exponential_error(overflow: int, degree: int, squarings: int) -> float:
    """The most by which the Chebyshev series misses exp(iwx), after the squarings have doubled that.

    Its coefficient k is 2 i^k J_k(w). Before its first zero, which lies past k, the product over its zeros bounds
    J_k(w) by (w/2)^k / k! times exp(-w² / 4(k + 1)).

    >>> round(log(exponential_error(92, 31, 6), 2))
    -41
    """
    w = 2 * pi * overflow / 2**squarings
    if w >= degree + 1:
        return 1.0
    terms = (k * log(w / 2) - lgamma(k + 1) - w * w / (4 * (k + 1)) for k in range(degree + 1, degree + 60))
    return min(2**squarings * (2 * sum(map(exp, terms)) + ROUNDOFF), 1.0)


class Sensitivity(NamedTuple):
    """What the worst table of span 1 makes of errors in z = exp(2πi m/p). Offsets are in messages."""

    curvature: float
    """An offset d along the circle gives an error of at most this times d^(order + 1)."""
    slopes: tuple[float, ...]
    """The error for each unit of a small error in z, in any direction, at offsets of up to so many `STEPS`."""

    def slope(self, offset: float) -> float:
        return self.slopes[min(int(offset * 2 * STEPS) + 1, STEPS)]


def lagrange_weights(size: int, order: int) -> Floats:
    """What frequency k of a table is multiplied by in its series. Order 1 gives Fejér's 1 - k/p.

    >>> lagrange_weights(4, 1).tolist()
    [1.0, 0.75, 0.5, 0.25]
    """
    aliases = (order + 1) // 2
    frequencies = np.arange(aliases * size)
    others = np.arange(-aliases, aliases)[:, None] - frequencies // size
    return np.asarray(np.prod(np.where(others == 0, 1, 1 + frequencies / size / np.where(others == 0, 1, others)), 0))


@cache
def sensitivity(bits: int, order: int) -> Sensitivity:
    """A table is the sum of its entries times shifts of one kernel, and its entries lie within 1/2 of their centre. So
    the worst table has half the sum of the kernel's absolute values.

    >>> round(sensitivity(8, 1).curvature / (pi**2 / 3), 2)
    1.01
    """
    size, weights = 1 << bits, lagrange_weights(1 << bits, order)
    frequencies, offsets = np.arange(len(weights)), np.arange(STEPS + 1)[:, None] / (2 * STEPS)
    shifted = 2 * weights * np.exp(2j * pi * frequencies * offsets / size)

    def at_messages(coefficients: np.ndarray) -> np.ndarray:
        return np.fft.ifft(coefficients.reshape(STEPS + 1, -1, size).sum(axis=1))

    errors = at_messages(shifted).real - 1 / size - (np.arange(size) == 0)
    curvature = np.max(np.abs(errors).sum(axis=1)[1:] / 2 / offsets[1:, 0] ** (order + 1))
    slopes = np.maximum.accumulate(np.abs(at_messages(shifted * frequencies)).sum(axis=1) / 2)
    # The grid misses the largest of each by less than 1%.
    return Sensitivity(1.01 * float(curvature), tuple((1.01 * slopes).tolist()))


def series_gain(overflow: int, squarings: int) -> float:
    """What the series of exp(iwx) multiplies the deviation of an error in each Chebyshev polynomial by, in all.

    Near x = 0, the series has the slope w²/4 in T_2, a quarter of that in T_4, and so on. Its other slopes are below w.
    """
    w = 2 * pi * overflow / 2**squarings
    return sqrt(w**4 / 15 + 2 * w**2)
