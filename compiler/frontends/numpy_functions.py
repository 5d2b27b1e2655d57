"""The NumPy functions that work on traced values, each in terms of graph operations."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from lathe.compiler.frontends.numpy_sequences import SEQUENCE_HANDLERS
from lathe.compiler.frontends.recording import Recording
from lathe.compiler.frontends.tracer import HANDLERS, Tracer, find_recording, joined, lift, record
from lathe.compiler.graph.arrays import Values
from lathe.optimizer.errors import InputError

Handler = Callable[..., Any]

_ARITHMETIC = {
    np.negative: "neg",
    np.absolute: "abs",
    np.add: "add",
    np.subtract: "sub",
    np.multiply: "mul",
    np.power: "pow",
    np.left_shift: "lshift",
    np.right_shift: "rshift",
    np.matmul: "matmul",
}
_COMPARISONS = {
    np.less: "lt",
    np.less_equal: "le",
    np.greater: "gt",
    np.greater_equal: "ge",
    np.equal: "eq",
    np.not_equal: "ne",
}
_KEEP_BOOLEANS = {
    np.bitwise_and: "and",
    np.bitwise_or: "or",
    np.bitwise_xor: "xor",
    np.minimum: "min",
    np.maximum: "max",
}
_LOGICAL = {np.logical_and: "and", np.logical_or: "or", np.logical_xor: "xor"}
_REDUCTIONS: dict[str, tuple[Any, ...]] = {
    "sum": (np.add, np.sum),
    "product": (np.multiply, np.prod),
    "smallest": (np.minimum, np.min, np.amin),
    "largest": (np.maximum, np.max, np.amax),
    "any": (np.logical_or, np.any),
    "all": (np.logical_and, np.all),
}
_MOVES = (
    *(np.reshape, np.ravel, np.transpose, np.swapaxes, np.moveaxis, np.squeeze, np.expand_dims, np.broadcast_to),
    *(np.flip, np.fliplr, np.flipud, np.roll, np.rot90, np.tile, np.repeat, np.delete, np.diagonal),
    *(np.atleast_1d, np.atleast_2d, np.copy, sliding_window_view),
)
_JOINS = (np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack)


def _is_boolean(value: object) -> bool:
    if isinstance(value, Tracer):
        return value.boolean
    return isinstance(value, bool) or (isinstance(value, np.ndarray | np.generic) and value.dtype == np.bool_)


def _arithmetic(op: str, recording: Recording, *operands: Any) -> Tracer:
    return record(recording, op, *operands)


def _comparison(op: str, recording: Recording, a: Any, b: Any) -> Tracer:
    return record(recording, op, a, b, boolean=True)


def _keeping_booleans(op: str, recording: Recording, a: Any, b: Any) -> Tracer:
    return record(recording, op, a, b, boolean=_is_boolean(a) and _is_boolean(b))


def _truth(recording: Recording, value: Any) -> Tracer:
    return lift(recording, value) if _is_boolean(value) else _comparison("ne", recording, value, 0)


def _logical(op: str, recording: Recording, a: Any, b: Any) -> Tracer:
    return record(recording, op, _truth(recording, a), _truth(recording, b), boolean=True)


def _division(op: str, recording: Recording, a: Any, b: Any) -> Tracer:
    if find_recording(b) is None and not np.all(np.asarray(b, dtype=object) != 0):
        raise InputError("division by zero")
    return record(recording, op, a, b)


def _true_division(*_: Any) -> None:
    raise InputError("/ gives fractions, and programs compute on integers\nUse //, which rounds down.")


def _invert(recording: Recording, x: Tracer) -> Tracer:
    if x.boolean:
        raise InputError("~ on a comparison is `not` in NumPy, but -1 or -2 in Python\nWrite 1 - c.")
    return record(recording, "invert", x)


def _where(recording: Recording, condition: Any, *choices: Any) -> Tracer:
    if len(choices) != 2:
        raise InputError("np.where needs three arguments: with one, its shape would depend on the inputs")
    return record(recording, "where", condition, *choices, boolean=all(map(_is_boolean, choices)))


def _clip(
    recording: Recording, x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    for op, limit in (("max", a_min), ("max", min), ("min", a_max), ("min", max)):
        if limit is not None:
            x = record(recording, op, x, limit)
    return x


def _reduce(op: str, recording: Recording, x: Any, axis: Any = None, *, keepdims: bool = False) -> Tracer:
    x = lift(recording, x)
    axes = None if axis is None else normalize_axis_tuple(axis, x.ndim)
    boolean = op in ("any", "all") or (x.boolean and op in ("smallest", "largest"))
    result = record(recording, op, x, axes=axes, boolean=boolean)
    if not keepdims:
        return result
    return result.reshape([1 if axes is None or index in axes else length for index, length in enumerate(x.shape)])


def _ufunc_reduce(op: str, recording: Recording, x: Any, axis: Any = 0, *, keepdims: bool = False) -> Tracer:
    return _reduce(op, recording, x, axis, keepdims=keepdims)


def _count(recording: Recording, x: Any, axis: Any = None, *, keepdims: bool = False) -> Tracer:
    return _reduce("sum", recording, _truth(recording, x), axis, keepdims=keepdims)


def _dot(recording: Recording, a: Any, b: Any) -> Tracer:
    a, b = lift(recording, a), lift(recording, b)
    if b.ndim > 2 and a.ndim > 1:
        raise InputError("np.dot is not supported on a stack of matrices\nUse @.")
    return record(recording, "matmul" if a.ndim and b.ndim else "mul", a, b)


def _move(function: Handler, recording: Recording, x: Any, *args: Any, **options: Any) -> Tracer:
    if find_recording([args, list(options.values())]) is not None:
        raise InputError(f"only the first argument of np.{function.__name__} may depend on the inputs")
    return lift(recording, x).rearranged(lambda positions: function(positions, *args, **options))


def _join(function: Handler, recording: Recording, arrays: Any, *args: Any, **options: Any) -> Tracer:
    return joined(recording, list(arrays), lambda positions: function(positions, *args, **options))


def _split(function: Handler, recording: Recording, x: Tracer, *args: Any, **options: Any) -> list[Tracer]:
    def part(index: int, positions: Values) -> Any:
        return function(positions, *args, **options)[index]

    count = len(function(np.broadcast_to(0, x.shape), *args, **options))
    return [x.rearranged(partial(part, index)) for index in range(count)]


def _pad(recording: Recording, x: Any, pad_width: Any, mode: Any = "constant", constant_values: Any = 0) -> Tracer:
    if mode in ("edge", "wrap", "reflect", "symmetric"):
        return _move(np.pad, recording, x, pad_width, mode)
    if mode != "constant":
        raise InputError(f"np.pad does not support mode {mode!r} on traced values")
    return joined(recording, [x, constant_values], lambda parts: np.pad(parts[0], pad_width, constant_values=parts[1]))


def _masked(function: Handler, recording: Recording, x: Any, k: int = 0) -> Tracer:
    """For functions that move elements and fill the rest with zeros: the zero has position 0."""
    return joined(recording, [0, x], lambda parts: function(parts[1], k))


def _full_like(recording: Recording, x: Tracer, fill_value: Any, dtype: Any = None, shape: Any = None) -> Tracer:
    return _move(np.broadcast_to, recording, fill_value, x.shape if shape is None else shape).copy()


def _diff(recording: Recording, x: Any, n: int = 1, axis: int = -1) -> Any:
    for _ in range(n):
        x = np.delete(x, 0, axis) - np.delete(x, -1, axis)
    return x


def register() -> None:
    """Fills the tracer's table of handlers."""
    families: list[tuple[Handler, dict[Any, str]]] = [
        (_arithmetic, _ARITHMETIC),
        (_comparison, _COMPARISONS),
        (_keeping_booleans, _KEEP_BOOLEANS),
        (_logical, _LOGICAL),
        (_division, {np.floor_divide: "floordiv", np.remainder: "mod"}),
    ]
    for handler, family in families:
        HANDLERS.update({function: partial(handler, op) for function, op in family.items()})
    for op, (ufunc, *functions) in _REDUCTIONS.items():
        HANDLERS.update(dict.fromkeys(functions, partial(_reduce, op)))
        HANDLERS[ufunc.reduce] = partial(_ufunc_reduce, op)
    groups: list[tuple[Handler, tuple[Any, ...]]] = [
        (_move, _MOVES),
        (_join, _JOINS),
        (_split, (np.split, np.array_split)),
        (_masked, (np.tril, np.triu, np.diag)),
    ]
    for handler, group in groups:
        HANDLERS.update({function: partial(handler, function) for function in group})
    HANDLERS.update(_OTHERS | SEQUENCE_HANDLERS)


_OTHERS: dict[object, Handler] = {
    np.true_divide: _true_division,
    np.invert: _invert,
    np.where: _where,
    np.clip: _clip,
    np.count_nonzero: _count,
    np.dot: _dot,
    np.pad: _pad,
    np.diff: _diff,
    np.full_like: _full_like,
    np.zeros_like: lambda recording, x, *args, **options: _full_like(recording, x, 0, *args, **options),
    np.ones_like: lambda recording, x, *args, **options: _full_like(recording, x, 1, *args, **options),
    np.argmin: partial(_reduce, "argmin"),
    np.argmax: partial(_reduce, "argmax"),
    np.append: lambda recording, x, values, axis=None: _join(np.concatenate, recording, [x, values], axis),
    np.outer: lambda recording, a, b: lift(recording, a).reshape(-1, 1) * lift(recording, b).reshape(-1),
    np.trace: lambda _, x, offset=0: np.diagonal(x, offset).sum(-1),
    np.divmod: lambda _, a, b: (np.floor_divide(a, b), np.remainder(a, b)),
    np.positive: lambda _, x: x.copy(),
    np.square: lambda _, x: x * x,
    np.sign: lambda _, x: (x > 0) - (x < 0),
    np.logical_not: lambda _, x: x == 0,
    np.shape: lambda _, x: x.shape,
    np.ndim: lambda _, x: x.ndim,
    np.size: lambda _, x, axis=None: x.size if axis is None else x.shape[axis],
}
