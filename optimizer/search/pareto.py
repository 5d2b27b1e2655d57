"""Domination: of one check by another, and of one decomposition by another (Bergerat §3.2)."""

import numpy as np
from numpy.typing import NDArray

from lathe.optimizer.point import Floats, Number

Mask = NDArray[np.bool_]


def undominated(loads: Floats) -> list[int]:
    """The rows that no other row matches or passes in every column. Of equal rows, one.

    >>> sorted(undominated(np.array([[1, 5], [2, 2], [1, 4], [2, 1]])))
    [0, 1]
    """
    left, front = np.lexsort(loads.T)[::-1] if len(loads) > 1 else np.arange(len(loads)), []
    while left.size:
        front.append(int(left[0]))
        left = left[1:][~(loads[left[1:]] <= loads[left[0]]).all(axis=1)]
    return front


def useful_bases(levels: Floats, extremes: Floats, limbs: Number = 1) -> Mask:
    """Which decompositions may be the least noisy of their level, by point and decomposition.

    `extremes` is their noise by (weighting, point, decomposition), in order of level and then of base. A base costs
    only its `limbs`, which never fall as it grows. One is dropped if a neighbour that costs no more is never noisier.
    """
    same_level = levels[1:] == levels[:-1]
    steps = np.diff(extremes, axis=-1)
    useful = np.ones(extremes.shape[1:], dtype=bool)
    useful[:, 1:] &= ~(same_level & (steps >= 0).all(axis=0))
    same_limbs = np.diff(np.broadcast_to(limbs, useful.shape), axis=-1) == 0
    useful[:, :-1] &= ~(same_level & same_limbs & (steps < 0).all(axis=0))
    return useful


def useful_gadgets(levels: Floats, extremes: Floats, limbs: Number = 1) -> Mask:
    """Returns the mask of `useful_bases`, less the decompositions that a lower level, which costs less, beats under
    every weighting.
    """
    places = np.arange(len(levels))
    least = np.minimum.accumulate(extremes[0], axis=-1)
    # The rival of a decomposition is the quietest before it, under the first weighting.
    quietest = np.maximum.accumulate(np.where(extremes[0] == least, places, 0), axis=-1)
    loads = np.concatenate([extremes, np.broadcast_to(limbs, extremes[:1].shape)])
    rivals = np.take_along_axis(loads, quietest[None, :, :-1], axis=-1)
    useful = useful_bases(levels, extremes, limbs)
    useful[:, 1:] &= ~(rivals <= loads[..., 1:]).all(axis=0)
    return useful
