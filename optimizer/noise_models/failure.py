"""From variances to failure probabilities, all as base-2 logarithms: 1 - (1 - p)^n is 0 at 2^-128."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import erfc, log, log2, pi, sqrt
from statistics import NormalDist

import numpy as np

from lathe.optimizer.demand import SOURCES, Check, noise
from lathe.optimizer.point import Floats, Number

SELECTOR, TENSOR = map(SOURCES.index, ("selector", "tensor"))
NEVER = -1e6
"""Stands for any smaller logarithm, so that reports hold finite numbers."""
FAR = 36
"""Beyond this many deviations erfc nears underflow, and five terms of its asymptotic series are as exact."""


def log2_tail(score: Number) -> Number:
    """log2 P(|X| > score σ) for a Gaussian.

    >>> round(float(log2_tail(4)), 2)
    -13.95
    """
    logs = np.log(_each(erfc, np.minimum(score, FAR) / sqrt(2)))
    if np.any(far := score > FAR):
        z = np.clip(score, FAR, -NEVER)
        series = np.polyval([105, -15, 3, -1, 1], 1 / (z * z))
        logs = np.where(far, np.log(series / (z * sqrt(pi / 2))) - z * z / 2, logs)
    return np.maximum(logs / log(2), NEVER)


def standard_score(log2_probability: Number) -> Number:
    """The inverse of `log2_tail`, down to 2^-1000, which is below any goal."""
    return -_each(NormalDist().inv_cdf, np.exp2(np.maximum(log2_probability, -1000) - 1))


def refusal_score(log2_p_fail: float, digits: int) -> float:
    """Returns the number of deviations beyond which noise is refused as damage. Any of so many digits passes it 2^24
    times more rarely than a run may fail.

    Heavy tails are inflated down to 32 bits below the target. Beyond that, this grows as an exponential tail needs.

    >>> round(refusal_score(-128, 1), 1)
    14.3
    """
    depth = 24 + log2(max(digits, 1)) - log2_p_fail
    bounded = min(depth, 32 - log2_p_fail)
    return float(standard_score(-bounded)) * depth / bounded


def _each(function: Callable[[float], float], values: Number) -> Floats:
    """Applies a scalar function to each element. SciPy has these for arrays, but takes longer to import than a search
    does to run.
    """
    return np.fromiter(map(function, np.ravel(values).tolist()), float).reshape(np.shape(values))


def tail_inflation(terms: Number, depth: float) -> Number:
    """The factor on a selector's variance that makes a Gaussian bound its tail down to 2^-depth.

    The noise of one GGSW level is nearly one Gaussian, and a CMux multiplies it by another. A sum of ν such products,
    of variance V, has the log moment generating function -ν/2 log(1 - t²V/ν), whose tail is exponential. A Gaussian
    of variance fV has a larger one, for every t that a bound at z deviations uses, if f = r / (1 - e^-r), r = z²/ν.

    >>> round(float(tail_inflation(32, 160)), 1)
    6.9
    """
    ratio = 2 * log(2) * depth / terms
    return ratio / -np.expm1(-ratio)


PRODUCT_DEPTH = 544
"""The noise of a tensor product may be a single product of two Gaussians. It is inflated as if it were, down to 32
bits below the lowest target that there can be."""
PRODUCT_TAILS = 1 + (tail_inflation(1, PRODUCT_DEPTH) - 1) * noise(tensor=1, tensor_rotation=1)


@dataclass(frozen=True)
class Checks:
    """Checks as arrays, one row each."""

    margins: Floats
    slacks: Floats
    weights: Floats
    log2_counts: Floats
    foreign: Floats

    @staticmethod
    def of(checks: Sequence[Check]) -> "Checks":
        columns = np.array([(c.margin, c.slack, c.count, c.foreign) for c in checks], dtype=float).reshape(-1, 4)
        weights = np.array([check.noise for check in checks]).reshape(-1, len(SOURCES)) * PRODUCT_TAILS
        return Checks(columns[:, :1], columns[:, 1:2], weights, np.log2(columns[:, 2:3]), columns[:, 3:])

    def room(self, size: Number) -> Floats:
        return np.asarray(np.maximum(self.margins - self.slacks / size, 0.0))

    def log2_failures(self, variances: Floats, size: Number, depth: float | None) -> Floats:
        """Returns the log2 failure probability of one rounding, by check and by point.

        `variances` is by source and by point, with the selector's inflated for `depth`. For a check that has selector
        noise, no probability below 2^-depth is claimed.
        """
        failures = log2_tail(self.room(size) / np.sqrt(self.weights @ variances + self.foreign + 1e-300))
        if (multiplied := self.weights[:, TENSOR] > 0).any():
            failures[multiplied] = np.maximum(failures[multiplied], -PRODUCT_DEPTH)
        if depth is None:
            return np.asarray(failures)
        return np.asarray(np.where(self.weights[:, [SELECTOR]] > 0, np.maximum(failures, -depth), failures))

    def log2_total(self, failures: Floats, per_bootstrap: bool) -> Floats:
        """The union bound over a whole run (Bergerat §5.2), or the worst single rounding."""
        if per_bootstrap:
            return np.asarray(failures.max(axis=0, initial=NEVER))
        return np.asarray(np.minimum(np.logaddexp2.reduce(failures + self.log2_counts, axis=0, initial=NEVER), 0.0))
