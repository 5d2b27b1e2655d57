"""The NumPy functions that work on traced values, each in terms of graph operations."""

import operator
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from lathe.compiler.frontends.python import indexing
from lathe.compiler.frontends.python.contractions import CONTRACTION_HANDLERS
from lathe.compiler.frontends.python.conversions import CONVERSION_HANDLERS
from lathe.compiler.frontends.python.dtypes import BOOLEAN, COUNT, INTEGER, count_as_mask, promoted
from lathe.compiler.frontends.python.integer_functions import INTEGER_HANDLERS
from lathe.compiler.frontends.python.memory import NO_BYTES, check_addressed, order_of
from lathe.compiler.frontends.python.numpy_sequences import SEQUENCE_HANDLERS
from lathe.compiler.frontends.python.ordering import ORDERING_HANDLERS
from lathe.compiler.frontends.python.promotion import common_kind, computed, shaped_like
from lathe.compiler.frontends.python.recording import Recording
from lathe.compiler.frontends.python.storing import STORING_HANDLERS
from lathe.compiler.frontends.python.tracer import (
    HANDLERS,
    Handler,
    Tracer,
    find_recording,
    holding,
    joined,
    lift,
    requested,
    spans_a_bit,
)
from lathe.compiler.graph.arithmetic import check_count
from lathe.compiler.graph.limits import check_shape
from lathe.errors import InputError

_DIRECT = {
    np.negative: "neg",
    np.absolute: "abs",
    np.add: "add",
    np.subtract: "sub",
    np.multiply: "mul",
    np.power: "pow",
    np.left_shift: "lshift",
    np.right_shift: "rshift",
    np.matmul: "matmul",
    np.less: "lt",
    np.less_equal: "le",
    np.greater: "gt",
    np.greater_equal: "ge",
    np.equal: "eq",
    np.not_equal: "ne",
    np.bitwise_and: "and",
    np.bitwise_or: "or",
    np.bitwise_xor: "xor",
    np.minimum: "min",
    np.maximum: "max",
}
_LOGICAL = {np.logical_and: "and", np.logical_or: "or", np.logical_xor: "xor"}
_REDUCTIONS: dict[Any, str] = {
    np.sum: "sum",
    np.prod: "product",
    np.min: "smallest",
    np.max: "largest",
    np.any: "any",
    np.all: "all",
    np.argmin: "argmin",
    np.argmax: "argmax",
}
_MOVES = (
    *(np.reshape, np.ravel, np.transpose, np.swapaxes, np.moveaxis, np.squeeze, np.expand_dims, np.broadcast_to),
    *(np.flip, np.fliplr, np.flipud, np.roll, np.rot90, np.tile, np.repeat, np.delete, np.diagonal),
    *(np.atleast_1d, np.atleast_2d, sliding_window_view),
)
_JOINS = (np.hstack, np.vstack, np.dstack, np.column_stack)


def _truth(recording: Recording, value: Any) -> Any:
    x = lift(recording, value)
    return x if x.kind == BOOLEAN else x.converted(BOOLEAN)


def _logical(op: str, function: Handler, recording: Recording, a: Any, b: Any) -> Tracer:
    return computed(op, function, recording, _truth(recording, a), _truth(recording, b))


def _direct(op: str, function: Handler, recording: Recording, *operands: Any) -> Tracer:
    return computed(op, function, recording, *operands)


def _division(op: str, function: Handler, recording: Recording, a: Any, b: Any) -> Tracer:
    if find_recording(b) is None and not np.all(np.asarray(b, dtype=object) != 0):
        raise InputError("division by zero")
    return computed(op, function, recording, a, b)


def _invert(recording: Recording, x: Tracer) -> Tracer:
    if x.kind == COUNT:
        raise count_as_mask("~")
    if x.kind == BOOLEAN:
        return computed("sub", np.bitwise_xor, recording, True, x)
    return computed("invert", np.invert, recording, x)


def _where(recording: Recording, condition: Any, *choices: Any) -> Tracer:
    if len(choices) != 2:
        raise InputError("np.where needs three arguments: with one, its shape would depend on the inputs")
    return computed("where", np.where, recording, condition, *choices)


def _select(recording: Recording, condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    conditions, choices = [lift(recording, each) for each in condlist], list(choicelist)
    if not conditions or len(conditions) != len(choices):
        raise InputError(f"np.select needs a choice for each condition, and has {len(choices)} for {len(conditions)}")
    if not all(each.kind == BOOLEAN or (each.kind == COUNT and spans_a_bit(each)) for each in conditions):
        raise InputError("the conditions of np.select must be Booleans\nCompare them, or add .astype(bool).")
    result = default
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        result = np.where(condition, choice, result)
    return result.converted(common_kind(recording, [*choices, default]), "C")


def _array_equal(recording: Recording, a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    """Traces `np.array_equal`, which gives one of Python's own Booleans."""
    return np.shape(a1) == np.shape(a2) and _array_equiv(recording, a1, a2)


def _array_equiv(recording: Recording, a1: Any, a2: Any) -> Any:
    a, b = lift(recording, a1), lift(recording, a2)
    fits = all(m == n or 1 in (m, n) for m, n in zip(a.shape[::-1], b.shape[::-1], strict=False))
    return fits and (a == b).all().tolist()


def _ptp(recording: Recording, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


def _clip(
    recording: Recording, x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise InputError("np.clip takes a_min and a_max, or min and max")
    low, high = (a_min, a_max) if min is None and max is None else (min, max)
    x = lift(recording, x)
    if low is None and high is None:
        return +x
    if low is None or high is None:
        return np.minimum(x, high) if low is None else np.maximum(x, low)
    result = np.minimum(np.maximum(x, low), high)
    return shaped_like(result, np.clip, x, low, high)


def _reduce(
    op: str, function: Handler, recording: Recording, x: Any, axis: Any = None, *, keepdims: bool = False
) -> Tracer:
    x = lift(recording, x)
    axes = None if axis is None else normalize_axis_tuple(axis, x.ndim)
    result = computed(op, partial(function, axis=axis), recording, x, axes=axes)
    if not keepdims or not x.ndim:
        return result
    key = tuple(None if axes is None or index in axes else slice(None) for index in range(x.ndim))
    return result.rearranged(lambda layout: layout[key])


def _count(recording: Recording, x: Any, axis: Any = None, *, keepdims: bool = False) -> Tracer:
    return _reduce("sum", np.sum, recording, _truth(recording, x), axis, keepdims=keepdims)


def _move(function: Handler, recording: Recording, value: Any, *args: Any, **options: Any) -> Tracer:
    if find_recording([args, list(options.values())]) is not None:
        raise InputError(f"only the first argument of np.{function.__name__} may depend on the inputs")
    x = lift(recording, value)
    if options.get("writeable") or (function.__name__.startswith("atleast") and args):
        raise InputError(f"np.{function.__name__} does not take these arguments on traced values")
    if function.__name__ in ("tile", "repeat"):
        check_addressed(prod(check_shape(function(np.empty(x.shape, NO_BYTES), *args, **options).shape)))
    return x.rearranged(lambda layout: function(layout, *args, **options))


def _cast(recording: Recording, arrays: Any, dtype: Any, casting: Any) -> list[Any]:
    return [each if dtype is None else lift(recording, each).astype(dtype, casting=casting) for each in arrays]


def _join(
    function: Handler, recording: Recording, tup: Any, *, dtype: Any = None, casting: Any = "same_kind"
) -> Tracer:
    return joined(recording, _cast(recording, tup, dtype, casting), function)


def _join_along(
    function: Handler,
    recording: Recording,
    arrays: Any,
    axis: Any = 0,
    *,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Tracer:
    parts, kind = _cast(recording, arrays, dtype, casting), None
    if axis is None:  # There, a Python integer takes the dtype of the arrays.
        kind = promoted([lift(recording, each).kind for each in parts if type(each) is not int])
    return joined(recording, parts, partial(function, axis=axis), kind if kind and kind.is_narrow else None)


def _append(recording: Recording, x: Any, values: Any, axis: Any = None) -> Tracer:
    return _join_along(np.concatenate, recording, [lift(recording, x), lift(recording, values)], axis)


def _split(function: Handler, recording: Recording, x: Any, indices_or_sections: Any, axis: int = 0) -> list[Tracer]:
    if find_recording(indices_or_sections) is not None:
        raise InputError(f"only the first argument of np.{function.__name__} may depend on the inputs")
    x = lift(recording, x)
    return [x.view_or_copy(part) for part in function(x.layout, indices_or_sections, axis)]


def _pad(recording: Recording, x: Any, pad_width: Any, mode: Any = "constant", constant_values: Any = None) -> Tracer:
    check_addressed(prod((np.broadcast_to(pad_width, (x.ndim, 2)).sum(axis=1) + x.shape).tolist()))
    if mode in ("edge", "wrap", "reflect", "symmetric") and constant_values is None:
        return _move(np.pad, recording, x, pad_width, mode)
    if mode != "constant":
        raise InputError(f"np.pad does not support mode {mode!r} with these arguments on traced values")
    x = lift(recording, x)
    fill = x.storable(np.zeros((), x.kind.dtype) if constant_values is None else constant_values)
    return joined(recording, [x, fill], lambda parts: np.pad(parts[0], pad_width, constant_values=parts[1]), x.kind)


def _masked(function: Handler, recording: Recording, x: Any, k: int = 0) -> Tracer:
    """Traces a function that moves elements and fills the rest with zeros. The zero has position 0."""
    if function.__name__ == "diag" and np.ndim(x) == 2:
        return _move(function, recording, x, k)
    if np.ndim(x) == 1:  # It becomes a square.
        check_addressed((len(x) + abs(k) * (function.__name__ == "diag")) ** 2)
    return joined(recording, [False, x], lambda parts: function(parts[1], k))


def _full_like(
    recording: Recording, x: Any, fill_value: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None
) -> Tracer:
    x = lift(recording, x)
    kind = x.kind if dtype is None else requested(recording, dtype)
    like = np.empty_like(x.layout, dtype=bool, order=order, shape=shape)
    if type(fill_value) is int and fill_value in (0, 1):
        fill_value = bool(fill_value) if kind.dtype == bool else fill_value
    fill = holding(recording, x.node, kind).storable(fill_value)
    filled = _move(np.broadcast_to, recording, fill, like.shape)
    return holding(recording, filled.node, kind, order_of(like), is_array=True)


def _full(recording: Recording, shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Tracer:
    return _full_like(recording, fill_value, fill_value, dtype, order, shape=shape)


def _filled_like(
    fill_value: int, recording: Recording, x: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None
) -> Tracer:
    return _full_like(recording, x, fill_value, dtype, order, shape=shape)


def _diff(recording: Recording, x: Any, n: int = 1, axis: int = -1) -> Any:
    check_count(n, "order of the difference")
    x = lift(recording, x)
    if not n:
        return x
    if x.kind == COUNT:
        raise count_as_mask("np.diff")
    before = [slice(None)] * normalize_axis_tuple(axis, x.ndim)[0]
    for _ in range(n):
        later, earlier = x[(*before, slice(1, None))], x[(*before, slice(-1))]
        x = later ^ earlier if x.kind == BOOLEAN else later - earlier
    return x


def _positive(recording: Recording, x: Tracer) -> Tracer:
    return holding(recording, x.node, x.kind, None if x.in_c_order else order_of(+x.layout))


def _square(recording: Recording, x: Tracer) -> Tracer:
    return computed("mul", lambda a, _: np.square(a), recording, x, x)


def _sign(recording: Recording, x: Tracer) -> Any:
    return ((x > 0) - (x < 0)).converted(INTEGER if x.kind.dtype == bool else x.kind)


def register() -> None:
    """Fills the tracer's table of handlers."""
    families: list[tuple[Handler, dict[Any, str]]] = [
        (_direct, _DIRECT),
        (_logical, _LOGICAL),
        (_reduce, _REDUCTIONS),
        (_direct, {np.fmin: "min", np.fmax: "max"}),
        (_division, {np.floor_divide: "floordiv", np.remainder: "mod"}),
    ]
    for handler, family in families:
        HANDLERS.update({function: partial(handler, op, function) for function, op in family.items()})
    groups: list[tuple[Handler, tuple[Any, ...]]] = [
        (_move, _MOVES),
        (_join, _JOINS),
        (_join_along, (np.concatenate, np.stack)),
        (_split, (np.split, np.array_split)),
        (_masked, (np.tril, np.triu, np.diag)),
    ]
    for handler, group in groups:
        HANDLERS.update({function: partial(handler, function) for function in group})
    HANDLERS.update(_OTHERS | SEQUENCE_HANDLERS | CONVERSION_HANDLERS | CONTRACTION_HANDLERS)
    HANDLERS.update(INTEGER_HANDLERS | ORDERING_HANDLERS | STORING_HANDLERS)


_OTHERS: dict[object, Handler] = {
    operator.getitem: indexing.read,
    np.invert: _invert,
    np.where: _where,
    np.clip: _clip,
    np.count_nonzero: _count,
    np.select: _select,
    np.array_equal: _array_equal,
    np.array_equiv: _array_equiv,
    np.ptp: _ptp,
    np.astype: lambda recording, x, dtype, *, copy=True: lift(recording, x).astype(dtype, copy=copy),
    np.pad: _pad,
    np.diff: _diff,
    np.full_like: _full_like,
    np.full: _full,
    np.zeros_like: partial(_filled_like, 0),
    np.empty_like: partial(_filled_like, 0),
    np.ones_like: partial(_filled_like, 1),
    np.append: _append,
    np.copy: lambda recording, x, order="K": lift(recording, x)[...].copy(order),
    np.trace: lambda _, a, offset=0, axis1=0, axis2=1, dtype=None: np.diagonal(a, offset, axis1, axis2).sum(-1, dtype),
    np.divmod: lambda _, a, b: (np.floor_divide(a, b), np.remainder(a, b)),
    np.positive: _positive,
    np.square: _square,
    np.sign: _sign,
    np.logical_not: lambda _, x: x == 0,
    np.shape: lambda recording, x: lift(recording, x).shape,
    np.ndim: lambda _, x: len(np.shape(x)),
    np.size: lambda _, x, axis=None: np.size(np.broadcast_to(0, np.shape(x)), axis),
}
