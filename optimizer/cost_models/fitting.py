"""Finds the profile that best predicts some measured times."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import least_squares, lsq_linear

from lathe.datasets.profiles import Profile
from lathe.optimizer.cost_models.measured_time import MeasuredTime
from lathe.optimizer.cost_models.model import total_cost
from lathe.optimizer.demand import Demand, Work
from lathe.optimizer.point import Floats, Point

LOG2_SIZES = range(8, 19)
SMOOTHING = 0.5
"""A nanosecond between the prices of neighbouring N counts as this much relative error. Large N have too few shapes to
tell their three prices apart."""
LEAST_NANOSECONDS = 1e-4
"""The least price that a fit gives. Nothing may be free, or the search would take any amount of it."""
LIKENESS = 0.05
"""In `fit_speeds`, a factor of e between its two factors counts as this much relative error."""

_FROM_MEMORY = ("stream", "switch_stream")
_BY_SIZE = ("transform", "multiply", "stream")
_SCALARS = ("switch_narrow", "switch_wide", "switch_ring", "switch_stream", "addition")


class Timing(NamedTuple):
    x: Point
    work: Work
    seconds: float

    def ratio(self, profile: Profile) -> float:
        """Returns the predicted time over the measured one."""
        return float(total_cost(MeasuredTime(profile), Demand((), self.work, self.x.conversion), self.x)) / self.seconds


def fit(timings: Sequence[Timing], origin: str) -> Profile:
    """Returns the profile with the least relative error. Predictions are linear in the prices, so that is a
    least-squares solution.
    """
    units = [_profile(1e-9 * unit, "") for unit in np.eye(len(_BY_SIZE) * len(LOG2_SIZES) + len(_SCALARS))]
    ratios = np.array([[timing.ratio(unit) for unit in units] for timing in timings])
    steps = np.diff(np.eye(len(LOG2_SIZES)), axis=0)
    penalties = SMOOTHING * block_diag(*[steps] * len(_BY_SIZE), np.zeros((1, len(_SCALARS))))
    wanted = np.r_[np.ones(len(ratios)), np.zeros(len(penalties))]
    nanoseconds = lsq_linear(np.vstack([ratios, penalties]), wanted, (LEAST_NANOSECONDS, np.inf), "bvls").x
    return Profile.model_validate(dict(_profile(1e-9 * nanoseconds, origin)))


def fit_speeds(known: Profile, timings: Sequence[Timing]) -> Profile:
    """Scales a profile by two factors, one for arithmetic and one for memory, which a few timings can determine.

    BGV's prices follow the first, since its kernels use the same vector instructions as TFHE's.
    """

    def errors(logs: Floats) -> Floats:
        scaled = _scaled(known, *np.exp(logs))
        return np.array([*(np.log(timing.ratio(scaled)) for timing in timings), LIKENESS * (logs[0] - logs[1])])

    return _scaled(known, *np.exp(least_squares(errors, np.zeros(2)).x))


def _scaled(known: Profile, arithmetic: float, memory: float) -> Profile:
    def scaled(name: str, price: float | tuple[float, ...]) -> float | tuple[float, ...]:
        factor = float(memory if name in _FROM_MEMORY else arithmetic)
        return factor * price if isinstance(price, float) else tuple(factor * each for each in price)

    bgv = known.bgv and known.bgv.model_copy(update={name: scaled(name, price) for name, price in known.bgv})
    prices = {name: scaled(name, price) for name, price in known if isinstance(price, float | tuple)}
    return known.model_copy(update=prices | {"bgv": bgv})


def _profile(prices: Floats, origin: str) -> Profile:
    """Builds a profile from a vector of prices. It is not validated, so prices may be 0."""
    rounded = (float(f"{price:.3g}") for price in prices)
    by_size = {name: tuple(next(rounded) for _ in LOG2_SIZES) for name in _BY_SIZE}
    fields = {**by_size, **dict(zip(_SCALARS, rounded, strict=True)), "least_log2_size": LOG2_SIZES[0]}
    return Profile.model_construct(origin=origin, **fields)  # type: ignore[arg-type]
