"""Recognises lists of positions that a strided view can read."""

import numpy as np

from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.limits import Shape


def nested_strides(positions: Values) -> tuple[Shape, Shape] | None:
    """The shape and strides of the fewest nested loops that visit the positions in order, if any do.

    >>> nested_strides(np.array([1, 4, 2, 5, 3, 6]))
    ((3, 2), (1, 3))
    """
    positions = positions.ravel().astype(np.int64, copy=False)
    shape: Shape = ()
    strides: Shape = ()
    while positions.size > 1:
        steps = np.diff(positions)
        stride = int(steps[0])
        length = int(np.argmax(steps != stride)) + 1 if (steps != stride).any() else positions.size
        if positions.size % length or (np.diff(positions.reshape(-1, length)) != stride).any():
            return None
        shape, strides, positions = (length, *shape), (stride, *strides), positions[::length]
    return (shape, strides) if positions.size else None
