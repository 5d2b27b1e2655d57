"""Restates NumPy's indexing by traced values as a choice among elements at constant positions."""

from collections.abc import Iterator, Mapping
from itertools import chain
from math import prod
from typing import Any

import numpy as np

from lathe.compiler.frontends.python import slices
from lathe.compiler.frontends.python.dtypes import BOOLEAN, COUNT, INTEGER, count_as_mask
from lathe.compiler.frontends.python.masks import Selection
from lathe.compiler.frontends.python.memory import numbered, order_of
from lathe.compiler.frontends.python.recording import Recording
from lathe.compiler.frontends.python.tracer import (
    TracedArray,
    TracedScalar,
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
"""The most candidate elements that an index lists. With more, a secret input is read by one index into all of its
elements.
"""


def read(recording: Recording, x: Tracer, key: Any) -> Any:
    """Returns `x[key]`, where part of the key is traced."""
    x, keys = lift(recording, x), key if isinstance(key, tuple) else (key,)
    traced = traced_parts(recording, keys)
    if (place := selecting_part(keys, traced)) is not None:
        view, axis = narrowed(x, keys, place, traced)
        if place in traced:
            return Selection(view, traced[place], axis)
        return _noted(_sliced(view, axis, keys[place]), x, key)
    if not any(index.shape for index in traced.values()) and isinstance(
        view := _if_scalars_were_zero(x, keys, traced), np.ndarray
    ):
        if np.may_share_memory(view, x.layout):
            return _noted(_pinned(x, keys, view), x, key)
        return holding(recording, _chosen(x, keys).node, x.kind, order_of(view), is_array=True)
    result = _chosen(x, keys)
    if result.ndim < 2 or (len(keys) == 1 and x.in_c_order and traced[0].in_c_order):
        return result
    zeros = {place: np.zeros_like(index.layout) for place, index in traced.items()}
    like = x.layout[tuple(zeros.get(place, part) for place, part in enumerate(keys))]
    return holding(recording, result.node, x.kind, order_of(like))


def _chosen(x: Tracer, keys: tuple[Any, ...]) -> Tracer:
    """Returns the elements at traced integers, in C order."""
    recording, traced = x.recording, traced_parts(x.recording, keys)
    if len(keys) == 1:
        result = record(recording, "index", x, traced[0], kind=x.kind)
    else:
        result = _read_by_several(x, keys, traced, {place: index.shape for place, index in traced.items()})
    recording.reads[result.node] = place_of(x, keys)
    return result


def place_of(x: Tracer, keys: tuple[Any, ...]) -> object:
    """Returns a key that is equal for two uses of one array at one index, or None if the index
    holds constant arrays.
    """
    if not all(isinstance(part, Tracer) or _is_basic(part) for part in keys):
        return None
    return x.node, *(part.node if isinstance(part, Tracer) else part for part in keys)


def _pinned(x: Tracer, keys: tuple[Any, ...], like: Values) -> Any:
    shape = x.shape

    def array() -> Any:
        return x if x.shape == shape else x.reshape(shape)  # The function may have set x.shape since.

    return x.pinned(lambda: _chosen(array(), keys), lambda values: array().__setitem__(keys, values), like)


def _sliced(x: Tracer, axis: int, part: slice) -> Any:
    if (window := slices.window(x, axis, part)) is None:
        return Selection(x, slices.covered(x, axis, part), axis, is_view=True)
    before = [slice(None)] * axis
    like = x.layout[(*before, slice(None, None, part.step))][(*before, slice(window.size))]
    return _pinned(x, (*before, window), like)


def _noted(view: Any, x: Tracer, key: Any) -> Any:
    view._place = x, key
    return view


def inside(index: Tracer, length: int, what: str = "table") -> Any:
    """Checks that an index lies inside a table or an array, and returns it counted from 0. A negative one counts from
    the end.
    """
    low, high = index.recording.proven_range(index.node, (0, length - 1), (-length, length - 1))
    if low < -length or high >= length:
        raise InputError(
            f"the index can fall outside the {what}\nIt spans {low}..{high}, and the {what} has {length} entries. "
            "Declare narrower inputs, or bound it with np.clip or %."
        )
    index = index.astype(int)
    return index % length if low < 0 else index


def in_mode(indices: Tracer, length: int, mode: str) -> Any:
    """Applies one of the modes of `np.take`, `np.put` and `np.choose` to the indices."""
    if mode not in ("raise", "wrap", "clip"):
        raise InputError(f"the mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    indices = indices.converted(INTEGER)
    return indices % length if mode == "wrap" else np.clip(indices, 0, length - 1) if mode == "clip" else indices


def along_axis(x: Tracer, indices: Any, axis: int) -> tuple[Any, ...]:
    """The key of `np.take_along_axis` and `np.put_along_axis`."""
    if (lifted := lift(x.recording, indices)).ndim != x.ndim or lifted.kind.dtype == bool:
        raise InputError("the indices along an axis must be integers, with as many dimensions as the array")
    grids = np.indices(x.shape, sparse=True)
    return (*grids[:axis], indices, *grids[axis + 1 :])


def traced_parts(recording: Recording, keys: tuple[Any, ...]) -> dict[int, Tracer]:
    """The traced integers and masks of a key, by their places in it."""
    traced = {
        place: lift(recording, part)
        for place, part in enumerate(keys)
        if type(part) is not slice and find_recording(part)
    }
    if any(index.kind == COUNT for index in traced.values()):
        raise count_as_mask("indexing by it")
    return traced


def selecting_part(keys: tuple[Any, ...], traced: Mapping[int, Tracer]) -> int | None:
    """The place in a key of a traced mask, or else of a slice with traced ends."""
    masks = (place for place, index in traced.items() if index.kind == BOOLEAN)
    ranges = (place for place, part in enumerate(keys) if type(part) is slice and find_recording(part))
    return next(chain(masks, ranges), None)


def narrowed(x: Tracer, keys: tuple[Any, ...], place: int, traced: Mapping[int, Tracer]) -> tuple[Any, int]:
    """The view that the rest of a key gives, and the axis of it at which that mask or slice then starts."""
    before, after = keys[:place], keys[place + 1 :]
    if not before and not after:
        return x, 0
    if not all(map(_is_basic, (*before, *after))):
        raise InputError(
            "beside a traced mask or slice, only slices and single integers can index\n"
            "Join masks with &, as in x[rows[:, None] & columns]."
        )
    count, has_ellipsis = traced[place].ndim if place in traced else 1, any(part is ... for part in keys)
    view: Any = lift(x.recording, x[(*before, *[slice(None)] * count, *after, *[...] * (not has_ellipsis))])
    if any(part is ... for part in before):
        axis = view.ndim - count - sum(part is None or type(part) is slice for part in after)
    else:
        axis = sum(part is None or type(part) is slice for part in before)
    advanced = [at for at, part in enumerate(keys) if part is not None and part is not ... and type(part) is not slice]
    if place in traced and advanced[-1] - advanced[0] >= len(advanced):  # NumPy then puts the mask's axis first.
        return np.moveaxis(view, range(axis, axis + count), range(count)), 0
    return view, axis


def _is_basic(part: Any) -> bool:
    """Whether a part of a key leaves a view."""
    if type(part) is TracedScalar:
        return bool(part.kind != BOOLEAN)
    return part is None or part is ... or type(part) in (int, slice) or isinstance(part, np.integer)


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
            position = inside(index, x.shape[axis], "array") * (x.layout.strides[axis] // x.layout.itemsize) + position
        flat = recording.add("reshape", [table], shape=(recording.inputs[table].size,))
        return record(recording, "index", holding(recording, flat, x.kind), position, kind=x.kind)
    result = record(recording, "gather", x, kind=x.kind, indices=Array(choices(x.shape, keys, shapes)))
    for index in chosen:
        result = record(recording, "choose", result, index, kind=x.kind)
    return result


def choices(shape: Shape, key: tuple[Any, ...], traced: Mapping[int, Shape]) -> Values:
    """Returns the positions that a key may read: one axis for the values of each traced index, then the axes of the
    result.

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
