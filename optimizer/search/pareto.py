"""Domination: of one check by another, and of one decomposition by another (Bergerat §3.2)."""

import numpy as np
from numpy.typing import NDArray

from lathe.optimizer.point import Floats


def undominated(loads: Floats) -> list[int]:
    """The rows that no other row matches or passes in every column. Of equal rows, one."""
    left, front = np.argsort(-loads.sum(axis=1), kind="stable"), []
    while left.size:
        front.append(int(left[0]))
        left = left[~(loads[left] <= loads[left[0]]).all(axis=1)]
    return front


def useful_gadgets(*extremes: Floats) -> NDArray[np.bool_]:
    """Which decompositions can be optimal, given their noise by (..., level, base) under extreme weightings.

    No cost depends on a base, so only a level's least noisy base is of use. Noise is convex in the base, so under
    any mix of the weightings that base lies between the extremes' own. A level costs more than those below it, so it
    must be less noisy than them all; under a mix, it must at least not lie past the best level of every extreme.
    """
    noise = np.stack(np.broadcast_arrays(*extremes))
    best_base, least = noise.argmin(axis=-1), noise.min(axis=-1)
    bases = np.arange(noise.shape[-1])
    between = (best_base.min(axis=0)[..., None] <= bases) & (bases <= best_base.max(axis=0)[..., None])
    levels = np.arange(noise.shape[-2])
    if len(extremes) > 1:
        improves = levels <= least.argmin(axis=-1).max(axis=0)[..., None]
    else:
        below = np.minimum.accumulate(least[0], axis=-1)
        improves = np.concatenate([np.ones_like(below[..., :1], bool), below[..., 1:] < below[..., :-1]], axis=-1)
    return np.asarray(between & improves[..., None] & np.isfinite(noise).all(axis=0))
