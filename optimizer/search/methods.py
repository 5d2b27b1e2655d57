"""The methods of rotation that a goal leaves open, and those that cannot win."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from lathe.optimizer.goal import Goal
from lathe.optimizer.method import CLASSIC, LONGEST_BLOCK, WIDEST_UNFOLDING, Method
from lathe.optimizer.point import Floats, Gadget
from lathe.optimizer.search.rings import Structure, shapes, take


@lru_cache(maxsize=64)
def methods(goal: Goal, rotates: bool, switches: bool) -> list[Method]:
    """Lists the methods of rotation to search. Unfolding can save only time, and seeded keys only memory, so each is
    tried only for that, or if it is bounded.
    """
    if not goal.target.all_methods:
        return [CLASSIC]

    def values(name: str, low: int, high: int, useful: bool) -> list[int]:
        useful = useful or any(bounded == name for bounded, _, _ in goal.bounds)
        return [value for value in range(low, high + 1 if useful else low + 1) if goal.allows(name, value)]

    if not rotates:
        found = [CLASSIC]
    elif goal.keys == "binary":
        widths = values("unfolding", 1, 1 if goal.reproducible else WIDEST_UNFOLDING, goal.cost_model == "time")
        found = [Method(unfolding=width) for width in widths]
    elif not switches:
        found = []
    elif goal.keys == "ternary":
        found = [Method("ternary")]
    else:
        found = [Method(goal.keys, length) for length in reversed(values("block_length", 2, LONGEST_BLOCK, True))]
    seeded = values("seeded_keys", 0, 2, goal.cost_model == "key-size" or goal.max_key_bytes is not None)
    if not rotates:
        seeded = sorted({min(count, switches) for count in seeded})
    return [replace(each, seeded_keys=count) for count in seeded for each in found if count < 2 or each.classic]


@lru_cache(maxsize=64)
def surcharges(goal: Goal, structure: Structure) -> tuple[tuple[str, ...], Floats]:
    """What an unfolding adds to each price, by operation and by the corners of the space.

    With the same parameters it has more noise and larger keys than the classic rotation, so it can win only where it
    costs less. The difference is proportional to n and affine in the level of a circuit bootstrap. In the bootstrap's
    level it is convex, and not positive at 0, so it is negative at 1 if it is so anywhere.
    """
    level = np.array([1.0, 64.0])
    x = take(shapes(goal, "binary"), (slice(None), None, None))
    x = replace(x, n=1.0, pbs=Gadget(1, level), cbs=Gadget(1, level[:, None]), pack=Gadget(1, 1))
    x = replace(x, conversion=structure.conversion, boxes=structure.boxes)
    classic, unfolded = (goal.costs.ring_prices(replace(x, method=each)) for each in (CLASSIC, structure.method))
    corners = np.zeros((len(x.k), 2, 2))
    return tuple(unfolded), np.array([(unfolded[name] - classic.get(name, 0) + corners).ravel() for name in unfolded])
