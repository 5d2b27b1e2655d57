"""The values that a goal leaves open to each parameter."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from lathe.optimizer.goal import Goal
from lathe.optimizer.point import Floats, Gadget

WORD_BITS = {"pbs": 64, "ks": 64, "pack": 64, "cbs": 63}
"""The bits that each decomposition may fill. A circuit bootstrap needs half of its last weight."""
FOURIER_BASE_LOG = 32
"""The widest digit that a product in doubles takes."""


@lru_cache(maxsize=256)
def space_goal(goal: Goal) -> Goal:
    """Returns the goal without what the space does not depend on, as a cache key."""
    return replace(goal, log2_p_fail=-128, per_bootstrap=False, max_key_bytes=None, max_keys=None, idle=1)


def allowed(goal: Goal, name: str, low: int, high: int) -> Floats:
    for bounded, least, most in goal.bounds:
        if bounded == name:
            low, high = max(low, least), min(high, most)
    return np.arange(low, high + 1, dtype=float)


def gadgets(goal: Goal, name: str) -> Gadget:
    """Every decomposition of that name whose digits fit the word, by level and then by base."""
    bases = allowed(goal, f"{name}_base_log", 1, WORD_BITS[name] if name == "ks" else FOURIER_BASE_LOG)
    levels = allowed(goal, f"{name}_level", 1, WORD_BITS[name])
    rows, columns = np.nonzero(levels[:, None] * bases <= WORD_BITS[name])
    return Gadget(bases[columns], levels[rows])
