"""Finds a whole parameter set for a demand that has lookups in slots: first the ring of slots, and then the rest."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import log2

import numpy as np

from lathe.errors import InputError
from lathe.optimizer import slots
from lathe.optimizer.demand import Demand
from lathe.optimizer.goal import Goal
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.search.branch_and_bound import Solution, cheapest
from lathe.optimizer.slot_figures import figures_of, without_slots
from lathe.optimizer.slots.series import sensitivity
from lathe.spelling import setting

DIMENSIONS = (2048, 4096, 8192)
"""The dimensions of the GLWE key that are tried, in turn.

A smaller one is too noisy to lead into a ring and out of it.
"""
WIDEST_MARGIN = 1 / 8
"""The widest margin on an input, in messages. An input that is further off leaves a series too little room."""
LEAST_SECONDS_FOR_SLOTS = 20
"""A program that runs faster than this cannot save several times the time that the keys of a ring take to make."""
LEAST_SHARED = 256
"""Fewer lookups than this never pay for a ring."""


def obstacle_to_slots(goal: Goal) -> str | None:
    """Says why no ring of slots can serve a goal, whatever its lookups."""
    if goal.cost_model != "time":
        return f"is chosen by time alone, and not by {setting('cost_model', goal.cost_model)}"
    if goal.reproducible:
        return "is not reproducible"
    return "needs a uniform binary GLWE key, and not a block-binary one" if goal.keys == "block-binary" else None


def require_slots(goal: Goal) -> None:
    if problem := obstacle_to_slots(goal):
        raise InputError(f"the pattern slots {problem}")


def outer_keys(goal: Goal) -> Iterator[slots.Glwe]:
    """Yields the GLWE keys that the goal allows around a ring of slots, the cheapest first."""
    for dimension in DIMENSIONS:
        ranks = (
            k for k in (1, 2, 4) if goal.allows("glwe_dimension", k) and goal.allows("polynomial_size", dimension // k)
        )
        if (rank := next(ranks, None)) and 8 * (dimension + 1) <= (goal.max_ciphertext_bytes or np.inf):
            log2_std = float(goal.target.log2_stds([dimension], goal.security)[0])
            yield from [slots.Glwe(rank, dimension // rank, log2_std)] * bool(np.isfinite(log2_std))


def tight_margin(needs: Sequence[slots.Need], bits: int, dropped: int, order: int) -> float:
    """Returns the margin on the input at which series of that order take half of what each table is allowed.

    The top digit is off by its share of the input's error, and by the error of the digit below it.
    """
    curvature = sensitivity(bits, order).curvature
    allowed = min(need.margin / (2 * need.norm1 * need.span + 1e-300) for need in needs)
    off = (allowed / curvature) ** (1 / (order + 1))
    lowest = min(off * 2**dropped / 2, (off / (2 * curvature)) ** (1 / (order + 1))) if dropped else off
    return float(min(lowest, WIDEST_MARGIN) * 2.0 ** -(bits + dropped))


def around(ring: slots.SlotsParameters, glwe: slots.Glwe, demands: Sequence[Demand], goal: Goal) -> Solution | None:
    """Returns the cheapest set with that ring of slots and that GLWE key, for any one of some demands."""
    figures = figures_of(ring, glwe, demands[0].slots, goal)
    rests = [without_slots(demand, figures) for demand in demands]
    room = goal.max_key_bytes and goal.max_key_bytes - slots.key_bytes(ring, glwe)
    left = 1 - 2.0 ** min(figures.log2_p_fail - goal.log2_p_fail, 0)
    if not left or (room or 0) < 0 or any(check.margin <= 0 for check in rests[0].checks):
        return None
    shape = ("glwe_dimension", glwe.rank, glwe.rank), ("polynomial_size", glwe.size, glwe.size)
    own = replace(goal, bounds=goal.bounds + shape, max_key_bytes=room, log2_p_fail=goal.log2_p_fail + log2(left))
    if (found := cheapest(rests, own)) is None:
        return None
    cost = found.cost + sum(figures.seconds) * demands[0].slots_share
    return Solution(found.index, Parameters(**dict(found.parameters) | {"slots": ring}), cost)
