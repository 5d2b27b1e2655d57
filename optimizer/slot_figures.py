"""What a set's ring of slots achieves on the lookups of a demand, in the terms that the other formulas use."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lathe.errors import InputError
from lathe.optimizer import slots
from lathe.optimizer.demand import SOURCES, Demand
from lathe.optimizer.goal import Goal
from lathe.optimizer.noise_models.failure import NEVER, standard_score
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.point import Floats
from lathe.optimizer.slots.assessment import sub_gaussian_score


class SlotFigures(NamedTuple):
    variances: Floats
    """By column: each table's variance times `tail_factor`, and then 0 for its bias."""
    biases: Floats
    """By column: 0 for each table's variance, and then its bias."""
    seconds: tuple[float, ...]
    """The predicted time of each lookup."""
    log2_p_fail: float
    """The probability that anything fails inside a bootstrap."""


def shared_lookup(
    digits: Sequence[tuple[int, int]], spans: tuple[float, ...], count: int, margin: float
) -> slots.Lookup:
    """Describes `count` lookups in slots, whose tables are read at the last digit. A digit is its bits and order."""
    *low, top = digits
    return slots.Lookup((*(slots.Digit(*each) for each in low), slots.Digit(*top, spans)), count, margin)


def table_count(lookups: Sequence[slots.Lookup]) -> int:
    return sum(len(digit.spans) for lookup in lookups for digit in lookup.digits)


def slot_figures(parameters: Parameters, lookups: tuple[slots.Lookup, ...], goal: Goal) -> SlotFigures:
    if not lookups:
        return SlotFigures(np.zeros(0), np.zeros(0), (), NEVER)
    if parameters.slots is None:
        raise InputError("this pattern needs the parameters of a ring of slots")
    return figures_of(parameters.slots, parameters.glwe, lookups, goal)


def tail_factor(log2_p_fail: float) -> float:
    """The factor on a sub-Gaussian variance that makes a Gaussian bound its tail, at that probability and below.

    >>> round(tail_factor(-128), 2)
    1.04
    """
    depth = min(log2_p_fail, -1)
    return float(sub_gaussian_score(depth) / standard_score(depth)) ** 2


@lru_cache(maxsize=16)
def figures_of(
    ring: slots.SlotsParameters, glwe: slots.Glwe, lookups: tuple[slots.Lookup, ...], goal: Goal
) -> SlotFigures:
    found = [slots.assess(ring, glwe, lookup, goal.log2_p_fail, goal.profile) for lookup in lookups]
    biases, variances = np.array([output for each in found for output in each.outputs]).T
    variances = variances * tail_factor(goal.log2_p_fail)
    failure = np.logaddexp2.reduce([each.log2_p_fail for each in found], initial=NEVER)
    seconds = tuple(each.seconds for each in found)
    return SlotFigures(np.append(variances, 0 * biases), np.append(0 * variances, biases), seconds, float(failure))


def without_slots(demand: Demand, figures: SlotFigures) -> Demand:
    """Returns the demand on the other parameters, with the errors of the lookups in slots folded into its checks."""
    checks = []
    for check in demand.checks:
        own, heard = np.split(check.noise, [len(SOURCES)])
        margin, foreign = check.margin - heard @ figures.biases, check.foreign + heard @ figures.variances
        checks.append(replace(check, noise=own, margin=float(margin), foreign=float(foreign)))
    return replace(demand, checks=tuple(checks), slots=())
