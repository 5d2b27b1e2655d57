"""The slots of a ring of size N: two rows of N/2, each of which rotates in a circle."""

import numpy as np
from numpy.typing import NDArray

Slots = NDArray[np.int64]


def rotated_from(size: int, distance: int) -> Slots:
    """The slot that each one takes its value from. A distance of N/2 or more also swaps the rows.

    >>> rotated_from(8, 1).tolist(), rotated_from(8, 5).tolist()
    ([1, 2, 3, 0, 5, 6, 7, 4], [5, 6, 7, 4, 1, 2, 3, 0])
    """
    slots, row = np.arange(size), size // 2
    return (slots ^ distance) & row | (slots + distance) & row - 1


def distances(size: int, sources: Slots, targets: Slots) -> Slots:
    """The rotation that takes each source to its target."""
    row = size // 2
    return (sources ^ targets) & row | (sources - targets) & row - 1
