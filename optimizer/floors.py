"""Spares a lookup the search of ring families that cannot win.

Demands that pack tables or multiply each have a family of their own, and seldom win. So they are searched last, and
only if their rotations could cost less than the best of the others.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from math import inf

from lathe.optimizer.demand import Demand
from lathe.optimizer.extensions import extenders
from lathe.optimizer.goal import Goal
from lathe.optimizer.operators import KEY_SWITCH, ROTATION, Rounding
from lathe.optimizer.search import Solution, cheapest

SEARCHED_LAST = ("packing", "trace", "rgsw", "tensor")
MOST_BOXES = 1024


def cheapest_lookup(demands: Sequence[Demand], goal: Goal) -> Solution | None:
    """Returns what `cheapest` does, but sooner, by skipping the ring families that cannot win."""

    def among(indices: list[int], ceiling: float) -> Solution | None:
        found = cheapest([demands[index] for index in indices], goal, ceiling)
        return found and replace(found, index=indices[found.index])

    last = [index for index, demand in enumerate(demands) if demand.conversion in SEARCHED_LAST]
    if (best := among([index for index in range(len(demands)) if index not in last], inf)) is None:
        return among(last, inf)
    return among([index for index in last if _could_cost_less(demands[index], goal, best.cost)], best.cost) or best


def _could_cost_less(demand: Demand, goal: Goal, ceiling: float) -> bool:
    """Whether a lower bound on the demand's cost is under `ceiling`. Each of its rotations costs at least as much as
    the cheapest one that passes a check which the demand's tightest check implies.
    """
    check = min(demand.checks, key=lambda check: check.margin)
    if (check.noise < Rounding(1).check("", ROTATION + KEY_SWITCH).noise).any():
        return True
    # An RGSW bootstrap turns two accumulators or more. Keys are paid for once, however often they are used.
    count = 1 if goal.cost_model == "key-size" else demand.work["rotation"] + 2 * demand.work["circuit_bootstrap"]
    boxes = 1 << min(round(1 / (4 * check.margin)), MOST_BOXES).bit_length() - 1
    return all(count * least_rotation(goal, each) < ceiling for each in (1, boxes))


@lru_cache(maxsize=256)
def least_rotation(goal: Goal, boxes: int, extends: bool = False) -> float:
    """Returns the least cost of a blind rotation of that many boxes, in a batch of any size, with a free key switch. If
    it `extends`, it may be an extended bootstrap.
    """
    plain = Rounding(boxes)
    roundings = [each(plain) for each in extenders(Counter([boxes]), goal, forced=False)] if extends else [plain]
    demands = [
        Demand((each.check("", ROTATION + KEY_SWITCH),), each.work(1, batches=0), small_key=True) for each in roundings
    ]
    found = cheapest(demands, goal)
    return found.cost * (1 - 1e-9) if found else inf
