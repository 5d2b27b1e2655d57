"""Writes at a traced index, as a choice at every element that the index can reach."""

import operator
from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from lathe.compiler.frontends.python import indexing, masks, slices
from lathe.compiler.frontends.python.dtypes import BOOLEAN, INTEGER, WHOLE
from lathe.compiler.frontends.python.memory import numbered
from lathe.compiler.frontends.python.recording import Recording
from lathe.compiler.frontends.python.refusals import StandIn
from lathe.compiler.frontends.python.tracer import (
    Handler,
    TracedArray,
    Tracer,
    find_recording,
    holding,
    lift,
    writable,
)
from lathe.compiler.graph.arrays import Values
from lathe.errors import InputError

_IN_ANY_ORDER = (
    np.add,
    np.subtract,
    np.multiply,
    np.minimum,
    np.maximum,
    np.bitwise_and,
    np.bitwise_or,
    np.bitwise_xor,
)


def write(recording: Recording, x: TracedArray, key: Any, value: Any) -> None:
    """Performs `x[key] = value`, where part of the key is traced."""
    if isinstance(value, StandIn) and value.is_view_at(x, key):  # `x[key] += v` has written through that view.
        return
    keys = key if isinstance(key, tuple) else (key,)
    traced = indexing.traced_parts(recording, keys)
    if (place := indexing.selecting_part(keys, traced)) is not None:
        view, axis = indexing.narrowed(x, keys, place, traced)
        if place in traced:
            masks.assign(view, traced[place], axis, value)
        elif (window := slices.window(view, axis, keys[place])) is not None:
            view[(*[slice(None)] * axis, window)] = value
        else:
            masks.assign(view, slices.covered(view, axis, keys[place]), axis, value)
    elif (increment := _increment(x, keys, value)) is not None:
        added = writable(recording, np.zeros_like(x, order="C"))
        _scatter(added, keys, traced, increment)
        x[...] = x + added
    else:
        _scatter(x, keys, traced, value)


def _increment(x: Tracer, keys: tuple[Any, ...], value: Any) -> Tracer | None:
    """Returns `v` if the value is `x[keys] + v`. Adding it where the index points saves reading `x` there."""
    recording = x.recording
    if not isinstance(value, Tracer) or not {x.kind, lift(recording, value).kind} <= {INTEGER, WHOLE}:
        return None
    node, place = recording.nodes.get(value.node), indexing.place_of(x, keys)
    if node is None or place is None or node.op not in ("add", "sub"):
        return None
    for read, other in [node.args, node.args[::-1]][: 1 + (node.op == "add")]:
        if recording.reads.get(str(read)) == place:
            increment = holding(recording, other, INTEGER) if isinstance(other, str) else lift(recording, other)
            return increment if node.op == "add" else -increment
    return None


def _scatter(
    x: TracedArray, keys: tuple[Any, ...], traced: Mapping[int, Tracer], value: Any, combine: Handler | None = None
) -> None:
    """Stores the value at those indices, or else `combine` of what is there and the value, one index after another."""
    shapes = {place: index.shape for place, index in traced.items()}
    origins, axes = indexing.origins(numbered(x.shape), keys, shapes)
    new = lift(x.recording, value) if combine else x.storable(value)
    sources = np.empty(origins.shape, np.intp)
    sources[...] = numbered(new.shape)
    if not origins.size:
        return
    is_ordered = new.size > 1 and combine not in _IN_ANY_ORDER
    if is_ordered and any(index.ndim > 1 and not index.in_c_order for index in traced.values()):
        raise InputError("which value stays at a repeated index depends on its order in memory\nIndex by a .copy().")
    lengths = [x.shape[axis] for axis in axes.values()]
    matches = [
        np.arange(length)[:, None] == indexing.inside(index, length, "array").reshape(-1)
        for index, length in zip(traced.values(), lengths, strict=True)
    ]
    spreads = [each.ravel() for each in indexing.spreads(x.shape, keys, shapes)]
    candidates, values = indexing.choices(x.shape, keys, shapes).reshape(*lengths, -1), new.flatten()
    for batch in _batches(origins.ravel()):
        hits = [
            (match if match.shape[1] == 1 else match[:, spread[batch]])[:, *[None] * (len(matches) - 1 - number)]
            for number, (match, spread) in enumerate(zip(matches, spreads, strict=True))
        ]
        reached = candidates[..., batch]
        is_whole = np.array_equal(reached.ravel(), np.arange(x.size)) if reached.size == x.size else False
        key = ... if is_whole else np.unravel_index(reached, x.shape)
        old = x.reshape(reached.shape) if is_whole else x[key]
        stored = values if new.size == 1 else values[sources.flat[batch]]
        stored = x.storable(combine(old, stored)) if combine else stored
        stored = np.where(reduce(operator.and_, hits), stored, old) if hits else stored
        x[key] = stored.reshape(x.shape) if is_whole else stored


def _batches(origins: Values) -> Iterator[Values]:
    """Groups the writes, in order, so that no two of a group can meet. Only those with one origin can."""
    order = np.argsort(origins, kind="stable")
    turns = np.arange(origins.size) - np.searchsorted(origins[order], origins[order])
    return (order[turns == turn] for turn in range(turns.max() + 1))


def _at(recording: Recording, ufunc: np.ufunc, a: Any, indices: Any, *operands: Any) -> None:
    x, keys = writable(recording, a), indices if isinstance(indices, tuple) else (indices,)
    traced = indexing.traced_parts(recording, keys)
    if indexing.selecting_part(keys, traced) is not None:  # A mask or a slice names no element twice.
        x[indices] = ufunc(x[indices], *operands)
    elif operands:
        _scatter(x, keys, traced, operands[0], ufunc)
    else:
        _scatter(x, keys, traced, 0, lambda old, _: ufunc(old))


def _put(recording: Recording, a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    x, places, values = writable(recording, a), lift(recording, ind).ravel(), lift(recording, v).ravel()
    if values.size:
        flat = writable(recording, x.flatten())
        places = indexing.in_mode(places, x.size, mode)
        flat[places] = values if values.size == 1 else values[np.arange(places.size) % values.size]
        x[...] = flat.reshape(x.shape)


def _put_along_axis(recording: Recording, arr: Any, indices: Any, values: Any, axis: int) -> None:
    x = writable(recording, arr)
    if axis is None:
        raise InputError("np.put_along_axis needs an axis on traced values\nUse np.put for the flattened array.")
    x[indexing.along_axis(x, indices, normalize_axis_index(axis, x.ndim))] = values


def _copy_to(recording: Recording, dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    x = writable(recording, dst)
    if type(src) is not int:
        lift(recording, src).check_cast(x.kind.dtype, casting)
    if find_recording(where) is None and np.all(where):
        x[...] = src
    else:
        x[...] = np.where(lift(recording, where).converted(BOOLEAN), x.storable(src), x)


def _put_mask(recording: Recording, a: Any, mask: Any, values: Any) -> None:
    x = writable(recording, a)
    repeated = x.storable(values).rearranged(lambda layout: np.resize(layout, x.shape))
    x[...] = np.where(lift(recording, mask).reshape(x.shape), repeated, x)


STORING_HANDLERS: dict[object, Handler] = {
    operator.setitem: write,
    np.ufunc.at: _at,
    np.put: _put,
    np.put_along_axis: _put_along_axis,
    np.copyto: _copy_to,
    np.putmask: _put_mask,
}
