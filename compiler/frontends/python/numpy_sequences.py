"""The NumPy functions that work along an axis of traced values: sorting, running totals, taking and convolution."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from lathe.compiler.frontends.python.indexing import along_axis, in_mode
from lathe.compiler.frontends.python.memory import check_addressed
from lathe.compiler.frontends.python.promotion import common_kind, computed
from lathe.compiler.frontends.python.recording import Recording
from lathe.compiler.frontends.python.tracer import Tracer, find_recording, lift, record
from lathe.errors import InputError


def _along(op: str, function: Callable[..., Any], recording: Recording, x: Any, axis: int | None = None) -> Tracer:
    x = lift(recording, x)
    if axis is None:
        x, axis = x.ravel(), 0
    return computed(op, partial(function, axis=axis), recording, x, axis=normalize_axis_index(axis, x.ndim))


def _sort(recording: Recording, x: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Tracer:
    """Traces `np.sort`. Equal integers cannot be told apart, so every `kind` gives the same."""
    return _along("sort", partial(np.sort, kind=kind, stable=stable), recording, x, axis)


def _take(recording: Recording, x: Any, indices: Any, axis: int | None = None, *, mode: Any = "raise") -> Any:
    x = lift(recording, x)
    if find_recording(indices) is None:
        length = x.size if axis is None or not x.ndim else x.shape[normalize_axis_index(axis, x.ndim)]
        check_addressed(x.size // max(length, 1) * np.size(indices))
        return x.rearranged(lambda positions: np.take(positions, indices, axis, mode=mode))
    x, axis = (x.ravel(), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))
    indices = in_mode(lift(recording, indices), x.shape[axis], mode)
    result = x[(*[slice(None)] * axis, indices)]
    return result.copy() if result.ndim else result[()]


def _take_along_axis(recording: Recording, x: Any, indices: Any, axis: int | None = -1) -> Any:
    x = lift(recording, x)
    x, axis = (x.ravel(), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))
    return x[along_axis(x, indices, axis)]


def _choose(recording: Recording, a: Any, choices: Any, *, mode: Any = "raise") -> Any:
    options = list(choices)
    index = in_mode(lift(recording, a), len(options), mode)
    low, high = recording.proven_range(index.node, (0, len(options) - 1), (0, len(options) - 1))
    if low < 0 or high >= len(options):
        raise InputError(
            f"the index can fall outside the {len(options)} choices\n"
            f"It spans {low}..{high}. Declare narrower inputs, or give mode='clip' or 'wrap'."
        )
    kind, shape = common_kind(recording, options), np.broadcast_shapes(index.shape, *map(np.shape, options))
    stack = np.stack([np.broadcast_to(lift(recording, each).converted(kind), shape) for each in options])
    return record(recording, "choose", stack, index, kind=kind)


def _vectors(recording: Recording, name: str, *operands: Any) -> list[Tracer]:
    vectors = [lift(recording, operand) for operand in operands]
    if any(vector.ndim > 1 or not vector.size for vector in vectors):
        raise InputError(
            f"np.{name} takes two vectors that are not empty\n"
            "In two dimensions, write np.tensordot(sliding_window_view(image, kernel.shape), kernel)."
        )
    return [vector.ravel() for vector in vectors]


def _slide(recording: Recording, longer: Tracer, shorter: Tracer, mode: str) -> Tracer:
    overhang = shorter.size - 1
    margins = {"valid": (0, 0), "same": (overhang - overhang // 2, overhang // 2), "full": (overhang, overhang)}
    if mode not in margins:
        raise InputError(f"the mode must be 'valid', 'same' or 'full', not {mode!r}")
    return computed("correlate", np.correlate, recording, np.pad(longer, margins[mode]), shorter)


def _correlate(recording: Recording, a: Any, v: Any, mode: str = "valid") -> Tracer:
    a, v = _vectors(recording, "correlate", a, v)
    return _slide(recording, a, v, mode) if a.size >= v.size else _slide(recording, v, a, mode)[::-1]


def _convolve(recording: Recording, a: Any, v: Any, mode: str = "full") -> Tracer:
    shorter, longer = sorted(_vectors(recording, "convolve", v, a), key=len)
    return _slide(recording, longer, shorter[::-1], mode)


SEQUENCE_HANDLERS: dict[object, Callable[..., Any]] = {
    np.sort: _sort,
    np.cumsum: partial(_along, "cumsum", np.cumsum),
    np.cumprod: partial(_along, "cumprod", np.cumprod),
    np.take: _take,
    np.take_along_axis: _take_along_axis,
    np.correlate: _correlate,
    np.convolve: _convolve,
    np.choose: _choose,
}
