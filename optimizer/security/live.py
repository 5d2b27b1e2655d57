"""Fresh estimates, straight from the lattice estimator."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from lathe.optimizer.security.estimate import Estimate
from lathe.optimizer.security.lwe import MINIMUM_DIMENSION, Lwe, tuniform_bound_log2
from lathe.optimizer.security.runner import EstimatorPool

# n / (2.5 - log2_std) at which a problem has 270 bits or more. Beyond, the estimator slows, then finds nothing.
LARGEST_RATIO = 90


def estimate_live(
    lwes: Sequence[Lwe],
    estimator: Path | None = None,
    time_limit: float = 300.0,
    jobs: int = 1,
    progress: Callable[[int, int], None] | None = None,
) -> list[Estimate]:
    """Runs every attack on each problem, and returns the estimates in order.

    `estimator` is a checkout of malb/lattice-estimator, or None if the `estimator` package is importable.
    `time_limit` is in seconds for each attack. `progress` gets (done, total).
    """
    for lwe in lwes:
        if lwe.noise == "tuniform":
            tuniform_bound_log2(lwe.log2_std, lwe.log2_modulus)  # Refuse it before the long work starts.
    problems = dict.fromkeys(map(_bounded, lwes))
    report = progress or (lambda done, total: None)
    estimates: dict[Lwe, Estimate] = {}
    with EstimatorPool(estimator, jobs, time_limit) as pool:
        report(0, len(problems))
        for estimate in pool.estimate(problems):
            estimates[estimate.lwe] = estimate
            report(len(estimates), len(problems))
    return [replace(estimates[_bounded(lwe)], lwe=lwe) for lwe in lwes]


def _bounded(lwe: Lwe) -> Lwe:
    """The problem itself or, if it is far beyond any level, the same in a smaller dimension, which is no harder."""
    largest = max(math.ceil(LARGEST_RATIO * (2.5 - lwe.log2_std)), MINIMUM_DIMENSION)
    return replace(lwe, dimension=min(lwe.dimension, largest))
