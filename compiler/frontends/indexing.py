"""Restates NumPy's indexing by traced values as a choice among elements at constant positions."""

from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

import numpy as np

from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.limits import Shape, check_shape


class Choices(NamedTuple):
    candidates: Values
    """Positions in the array: one axis for the values of each traced index, then the axes of the result."""
    spreads: list[Values]
    """For each traced index, the position in it that each element of the result reads."""


def choices(shape: Shape, key: tuple[Any, ...], traced: Mapping[int, Shape]) -> Choices:
    """`traced` has the shape of each traced index, by its place in the key. NumPy's own rules place the result."""
    at_zero = [np.zeros(traced[place], np.intp) if place in traced else part for place, part in enumerate(key)]
    candidates = np.asarray(np.arange(prod(shape)).reshape(shape)[tuple(at_zero)])
    axes = {place: _axis(len(shape), at_zero, place) for place in traced}
    check_shape((*(shape[axis] for axis in axes.values()), *candidates.shape))
    for axis in reversed(axes.values()):
        candidates = np.add.outer(np.arange(shape[axis]) * prod(shape[axis + 1 :]), candidates)
    spreads = []
    for place, axis in axes.items():
        count = prod(traced[place])
        ruler = np.arange(count).reshape(count, *[1] * (len(shape) - axis - 1))
        numbered = (*at_zero[:place], ruler.reshape(traced[place]), *at_zero[place + 1 :])
        spreads.append(np.asarray(np.broadcast_to(ruler, (*shape[:axis], count, *shape[axis + 1 :]))[numbered]))
    return Choices(candidates, spreads)


def _axis(dimensions: int, key: list[Any], place: int) -> int:
    """The axis that one part of a key reads."""
    if any(part is Ellipsis for part in key[:place]):
        return dimensions - sum(map(_axes_read, key[place:]))
    return sum(map(_axes_read, key[:place]))


def _axes_read(part: Any) -> int:
    if part is None or part is Ellipsis:
        return 0
    array = np.asarray(part)
    return array.ndim if array.dtype == np.bool_ else 1
