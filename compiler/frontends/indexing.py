"""Restates NumPy's indexing by traced values as a choice among elements at constant positions."""

from collections.abc import Iterator, Mapping
from math import prod
from typing import Any

import numpy as np

from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.limits import Shape, check_shape

MOST_CANDIDATES = 2**20
"""With more, a secret input is read by one index into all of its elements, which lists none."""


def choices(shape: Shape, key: tuple[Any, ...], traced: Mapping[int, Shape]) -> Values:
    """Positions in the array: one axis for the values of each traced index, then the axes of the result.

    `traced` has the shape of each traced index, by its place in the key. NumPy's own rules place the result.
    """
    candidates, axes = origins(np.arange(prod(shape)).reshape(shape), key, traced)
    check_shape((*(shape[axis] for axis in axes.values()), *candidates.shape))
    for axis in reversed(axes.values()):
        candidates = np.add.outer(np.arange(shape[axis]) * prod(shape[axis + 1 :]), candidates)
    return candidates


def spreads(shape: Shape, key: tuple[Any, ...], traced: Mapping[int, Shape]) -> Iterator[Values]:
    """For each traced index, the position in it that each element of the result reads."""
    at_zero = _at_zero(key, traced)
    for place in traced:
        axis, count = _axis(len(shape), at_zero, place), prod(traced[place])
        ruler = np.arange(count).reshape(count, *[1] * (len(shape) - axis - 1))
        numbered = (*at_zero[:place], ruler.reshape(traced[place]), *at_zero[place + 1 :])
        yield np.asarray(np.broadcast_to(ruler, (*shape[:axis], count, *shape[axis + 1 :]))[numbered])


def origins(positions: Values, key: tuple[Any, ...], traced: Mapping[int, Shape]) -> tuple[Values, dict[int, int]]:
    """The positions that the key reads where every traced index is 0, and the axis of each of those indices."""
    at_zero = _at_zero(key, traced)
    return np.asarray(positions[tuple(at_zero)]), {place: _axis(positions.ndim, at_zero, place) for place in traced}


def _at_zero(key: tuple[Any, ...], traced: Mapping[int, Shape]) -> list[Any]:
    return [np.zeros(traced[place], np.intp) if place in traced else part for place, part in enumerate(key)]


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
