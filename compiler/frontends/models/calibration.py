"""The cases on which a model is calibrated, and its float values on them."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from lathe.compiler.frontends.models.groups import Groups
from lathe.compiler.frontends.models.layers import Layer, Model
from lathe.compiler.graph.floats import Doubles
from lathe.errors import InputError

MOST_VALUES = 2**24
"""About how many values, over all layers and cases, are held at a time."""
FEWEST_CASES, MOST_CASES = 48, 4096
HELD_OUT = 4
"""One case in this many is not used to fit the weights, and so shows the error that new cases will have."""


class Calibration(NamedTuple):
    model: Model
    groups: Groups
    values: dict[Layer, Doubles]
    fitted: int
    """Weights are fitted to this many cases, which come first."""

    @property
    def size(self) -> int:
        return len(self.values[self.model.inputs[0]])


def calibrate(model: Model, cases: Mapping[str, Doubles]) -> Calibration:
    """Evaluates the float model on as many of the cases as fit in memory, in a seeded random order."""
    order = np.random.default_rng(0).permutation(len(cases[model.inputs[0].name]))[: _at_a_time(model)]
    values = float_values(model, {name: each[order] for name, each in cases.items()})
    return Calibration(model, Groups(model), values, len(order) - len(order) // HELD_OUT)


def float_values(model: Model, cases: Mapping[str, Doubles]) -> dict[Layer, Doubles]:
    with np.errstate(all="ignore"):
        values = model.evaluate(cases)
    for layer, each in values.items():
        if not (abs(each) < 1e100).all():
            raise InputError(f"{layer.node}: it gives {each[~(abs(each) < 1e100)][0]} on the calibration data")
    return values


def in_parts(model: Model, cases: Mapping[str, Doubles]) -> Iterator[dict[str, Doubles]]:
    count = _at_a_time(model)
    for start in range(0, len(cases[model.inputs[0].name]), count):
        yield {name: each[start : start + count] for name, each in cases.items()}


def _at_a_time(model: Model) -> int:
    return min(max(MOST_VALUES // sum(each.size for each in model.layers), FEWEST_CASES), MOST_CASES)
