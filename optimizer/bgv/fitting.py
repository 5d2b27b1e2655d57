"""Finds the prices that best predict the measured times of some steps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear

from lathe.datasets.profiles import BgvPrices
from lathe.optimizer.bgv.costs import Costs, Shape
from lathe.optimizer.bgv.outline import outline_of
from lathe.optimizer.bgv.parameters import BgvParameters
from lathe.optimizer.bgv.steps import Computation
from lathe.optimizer.cost_models.fitting import LEAST_NANOSECONDS
from lathe.optimizer.point import Floats

_WEIGHTS = {"relinearize": 4, "rotate": 4, "switch": 2}
"""The weight of each kind of step in the fit, where it is not 1. These steps take most of a program's time."""


class StepTimes(NamedTuple):
    parameters: BgvParameters
    computation: Computation
    seconds: Floats

    def ratios(self, prices: BgvPrices) -> Floats:
        """Returns each step's predicted time divided by its measured time."""
        outline = outline_of(self.computation)
        predicted = np.array(Costs(outline).by_node(Shape.of(self.parameters), prices))[outline.node_of]
        return np.asarray(predicted / self.seconds)


def fit(timings: Sequence[StepTimes]) -> BgvPrices:
    """Returns the prices with the least relative error. Predictions are linear in them, so this is least squares."""
    names = list(BgvPrices.model_fields)
    units = [BgvPrices.model_construct(None, **{name: 1e-9 * (name == unit) for name in names}) for unit in names]
    ratios = np.array([np.concatenate([timing.ratios(unit) for timing in timings]) for unit in units]).T
    weights = np.array([_WEIGHTS.get(step.kind, 1) for timing in timings for step in timing.computation.steps], float)
    nanoseconds = lsq_linear(ratios * weights[:, None], weights, (LEAST_NANOSECONDS, 1e6), "bvls").x
    return BgvPrices(**{name: float(f"{1e-9 * price:.3g}") for name, price in zip(names, nanoseconds, strict=True)})
