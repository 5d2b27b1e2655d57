"""Restates NumPy's indexing by traced values as a choice among elements at constant positions."""

from collections.abc import Iterator, Mapping
from math import prod
from typing import Any

import numpy as np

from lathe.compiler.frontends.python.dtypes import BOOLEAN, COUNT, count_as_mask
from lathe.compiler.frontends.python.masks import assign, select
from lathe.compiler.frontends.python.memory import numbered, order_of
from lathe.compiler.frontends.python.recording import Recording
from lathe.compiler.frontends.python.tracer import (
    SECRET_SHAPE,
    TracedArray,
    Tracer,
    find_recording,
    holding,
    lift,
    record,
)
from lathe.compiler.graph import Array
from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.limits import Shape, check_shape
from lathe.errors import InputError

MOST_CANDIDATES = 2**20
"""With more, a secret input is read by one index into all of its elements, which lists none."""


def read(recording: Recording, x: Tracer, key: Any) -> Any:
    """`x[key]`, where part of the key is traced."""
    x, keys = lift(recording, x), key if isinstance(key, tuple) else (key,)
    traced = _traced_parts(recording, keys)
    if any(index.kind == BOOLEAN for index in traced.values()):
        if len(keys) > 1:
            raise InputError(SECRET_SHAPE)
        return select(x, traced[0])
    shapes = {place: index.shape for place, index in traced.items()}
    if len(keys) == 1:
        result = record(recording, "index", x, traced[0], kind=x.kind)
    else:
        result = _read_by_several(x, keys, traced, shapes)
    if not any(shapes.values()) and isinstance(view := _if_scalars_were_zero(x, keys, traced), np.ndarray):
        if np.may_share_memory(view, x.layout):
            return x.pinned(result, view)
        return holding(recording, result.node, x.kind, order_of(view), is_array=True)
    if result.ndim < 2 or (len(keys) == 1 and x.in_c_order and traced[0].in_c_order):
        return result
    zeros = {place: np.zeros_like(index.layout) for place, index in traced.items()}
    like = x.layout[tuple(zeros.get(place, part) for place, part in enumerate(keys))]
    return holding(recording, result.node, x.kind, order_of(like))


def write(recording: Recording, x: TracedArray, key: Any, value: Any) -> None:
    """`x[key] = value`, where part of the key is traced."""
    keys = key if isinstance(key, tuple) else (key,)
    traced = _traced_parts(recording, keys)
    (place, mask), *others = traced.items()
    if others or mask.kind != BOOLEAN:
        raise InputError("cannot assign at a traced index\nAssign under a mask, as in x[np.arange(len(x)) == i] = v.")
    plain = [np.broadcast_to(True, mask.shape) if index == place else part for index, part in enumerate(keys)]
    assign(x, keys, place, _axis(x.ndim, plain, place), value)


def inside(index: Tracer, length: int) -> Any:
    """An index into a table, from 0. A negative one counts from the end."""
    low, high = index.recording.proven_range(index.node, (0, length - 1), (-length, length - 1))
    if low < -length or high >= length:
        raise InputError(
            f"the index can fall outside the table\nIt spans {low}..{high}, and the table has {length} entries."
        )
    index = index.astype(int)
    return index % length if low < 0 else index


def _traced_parts(recording: Recording, keys: tuple[Any, ...]) -> dict[int, Tracer]:
    traced = {place: lift(recording, part) for place, part in enumerate(keys) if find_recording(part)}
    if any(index.kind == COUNT for index in traced.values()):
        raise count_as_mask("indexing by it")
    return traced


def _if_scalars_were_zero(x: Tracer, keys: tuple[Any, ...], traced: Mapping[int, Tracer]) -> Any:
    zeros = {place: np.array(0) if type(index) is TracedArray else 0 for place, index in traced.items()}
    return x.layout[tuple(zeros.get(place, part) for place, part in enumerate(keys))]


def _read_by_several(
    x: Tracer, keys: tuple[Any, ...], traced: Mapping[int, Tracer], shapes: Mapping[int, Shape]
) -> Tracer:
    recording = x.recording
    first, axes = origins(x.layout, keys, shapes)
    chosen = (
        record(recording, "gather", index, indices=Array(spread))
        for index, spread in zip(traced.values(), spreads(x.shape, keys, shapes), strict=True)
    )
    is_large = first.size * prod(x.shape[axis] for axis in axes.values()) > MOST_CANDIDATES
    if is_large and (table := x.secret_input) is not None:
        position: Any = first
        for index, axis in zip(chosen, axes.values(), strict=True):
            position = inside(index, x.shape[axis]) * (x.layout.strides[axis] // x.layout.itemsize) + position
        flat = recording.add("reshape", [table], shape=(recording.inputs[table].size,))
        return record(recording, "index", holding(recording, flat, x.kind), position, kind=x.kind)
    result = record(recording, "gather", x, kind=x.kind, indices=Array(choices(x.shape, keys, shapes)))
    for index in chosen:
        result = record(recording, "choose", result, index, kind=x.kind)
    return result


def choices(shape: Shape, key: tuple[Any, ...], traced: Mapping[int, Shape]) -> Values:
    """Positions in the array: one axis for the values of each traced index, then the axes of the result.

    `traced` has the shape of each traced index, by its place in the key. NumPy's own rules place the result.
    """
    candidates, axes = origins(numbered(shape), key, traced)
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
        ruled = (*at_zero[:place], ruler.reshape(traced[place]), *at_zero[place + 1 :])
        yield np.asarray(np.broadcast_to(ruler, (*shape[:axis], count, *shape[axis + 1 :]))[ruled])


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
