"""`reduce`, `accumulate` and `reduceat` of any ufunc, and the options of reductions and ufuncs, such as `dtype=`."""

from functools import partial, reduce
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from lathe.compiler.frontends.python.dtypes import INTEGER
from lathe.compiler.frontends.python.promotion import computed, shaped_like
from lathe.compiler.frontends.python.recording import Recording
from lathe.compiler.frontends.python.tracer import HANDLERS, Handler, Tracer, find_recording, lift
from lathe.errors import InputError

_REDUCTIONS: dict[np.ufunc, tuple[Any, ...]] = {
    np.add: (np.sum,),
    np.multiply: (np.prod,),
    np.minimum: (np.min, np.amin),
    np.maximum: (np.max, np.amax),
    np.logical_or: (np.any,),
    np.logical_and: (np.all,),
}
_RUNNING: dict[np.ufunc, Any] = {np.add: np.cumsum, np.multiply: np.cumprod}
_RUNNING_EXTREMES: dict[np.ufunc, str] = {np.minimum: "cummin", np.maximum: "cummax"}
_ON_BOOLEANS: dict[np.ufunc, np.ufunc] = {np.add: np.logical_or, np.multiply: np.logical_and}
_ASSOCIATIVE = (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.logical_xor, np.gcd, np.lcm, np.fmin, np.fmax)

_PLAIN: dict[object, Handler] = {}
"""The handlers that these wrap, which take no option but `axis` and `keepdims`."""


def _typed(recording: Recording, ufunc: np.ufunc, a: Any, dtype: Any) -> tuple[np.ufunc, Tracer]:
    """Returns the ufunc and the operand for a reduction in that dtype. Sums and products need to wrap only at their
    end.
    """
    x = lift(recording, a)
    if dtype is None:
        return ufunc, x
    if ufunc in _RUNNING and np.dtype(dtype).kind in "iu" and not x.kind.is_real:
        return ufunc, x.converted(INTEGER)
    return _ON_BOOLEANS.get(ufunc, ufunc) if np.dtype(dtype).kind == "b" else ufunc, x.astype(dtype)


def _reduce(
    recording: Recording,
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    _refuse_out(out)
    ufunc, x = _typed(recording, ufunc, array, dtype)
    axis = None if not x.ndim and axis in (0, -1) else axis  # NumPy lets a scalar have one axis here.
    if where is not True:
        if ufunc.identity is None and (initial is None or ufunc not in _RUNNING_EXTREMES):
            raise InputError(
                "where= needs a neutral value for the skipped elements, and this reduction has none\n"
                "Choose one yourself: np.where(mask, x, value)."
            )
        neutral = x.storable(initial if ufunc.identity is None else np.array(ufunc.identity))
        x = lift(recording, np.where(np.broadcast_to(where, x.shape), x, neutral))
    if ufunc not in _REDUCTIONS:
        result = _folded(ufunc, x, axis, keepdims, initial)
    else:
        result = _PLAIN[_REDUCTIONS[ufunc][0]](recording, x, axis, keepdims=keepdims)
        result = result if initial is None else ufunc(result, result.storable(initial))
    return result if dtype is None else result.astype(dtype)


def _refuse_out(out: Any) -> None:
    if out is not None:
        raise InputError("a reduction does not take out= on traced values\nAssign its result: out[...] = result.")


def _in_loop_dtype(ufunc: np.ufunc, x: Tracer) -> Any:
    """The operand as NumPy casts it before it repeats the ufunc."""
    dtype = np.ufunc.reduce(ufunc, np.ones(1, x.kind.dtype)).dtype
    return x if dtype == x.kind.dtype else x.astype(dtype)


def _folded(ufunc: np.ufunc, x: Tracer, axis: Any, keepdims: bool, initial: Any) -> Any:
    """Repeats the ufunc along those axes: in a tree if it is associative, and otherwise in order."""
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    function = partial(np.ufunc.reduce, ufunc, axis=axes, keepdims=keepdims)
    shape = np.shape(function(np.broadcast_to(np.ones((), x.kind.dtype), x.shape)[_firsts(x, axes)]))
    moved = np.moveaxis(_in_loop_dtype(ufunc, x), axes, range(len(axes)))
    rows: Any = moved.reshape(prod(moved.shape[: len(axes)]), *shape)
    if initial is not None or not len(rows):
        start = rows.storable(np.array(ufunc.identity) if initial is None else initial)
        rows = np.concatenate([np.broadcast_to(start, (1, *shape)), rows])
    while ufunc in _ASSOCIATIVE and (half := len(rows) // 2):
        paired = ufunc(rows[:half], rows[half : 2 * half])
        rows = np.concatenate([paired, rows[-1:]]) if len(rows) % 2 else paired
    result = reduce(ufunc, rows)
    if ufunc is np.gcd:
        result = abs(result)  # NumPy starts from the identity, which shows on a row of one.
    return result.copy() if result.kind.dtype.kind == "f" else shaped_like(result, function, x)


def _firsts(x: Tracer, axes: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(1) if axis in axes else slice(None) for axis in range(x.ndim))


def _accumulate(recording: Recording, ufunc: np.ufunc, array: Any, axis: int = 0, dtype: Any = None) -> Any:
    ufunc, x = _typed(recording, ufunc, array, dtype)
    axis = normalize_axis_index(axis, x.ndim)
    function = partial(np.ufunc.accumulate, ufunc, axis=axis)
    if ufunc in _RUNNING:
        result: Any = _PLAIN[_RUNNING[ufunc]](recording, x, axis)
    elif ufunc in _RUNNING_EXTREMES:
        result = computed(_RUNNING_EXTREMES[ufunc], function, recording, x, axis=axis)
    else:
        result = np.stack(list(accumulate(np.moveaxis(_in_loop_dtype(ufunc, x), axis, 0), ufunc)), axis)
        result = result if result.kind.is_real else shaped_like(result, function, x)
    return result if dtype is None else result.astype(dtype)


def _reduceat(recording: Recording, ufunc: np.ufunc, array: Any, indices: Any, axis: int = 0, dtype: Any = None) -> Any:
    x: Any = lift(recording, array)
    rows = np.moveaxis(x, axis, 0)
    if find_recording(indices) is not None or not all(0 <= start < len(rows) for start in indices):
        raise InputError(f"the indices of reduceat must be constants in 0..{len(rows) - 1}")
    runs = (rows[start : max(stop, start + 1)] for start, stop in pairwise([*indices, len(rows)]))
    return np.stack([_accumulate(recording, ufunc, run, 0, dtype)[-1] for run in runs], axis)


def _sum_or_product(ufunc: np.ufunc, recording: Recording, a: Any, axis: Any = None, *args: Any, **options: Any) -> Any:
    return _reduce(recording, ufunc, a, axis, *args, **options)


def _other_reduction(
    ufunc: np.ufunc, recording: Recording, a: Any, axis: Any = None, *args: Any, **options: Any
) -> Any:
    return _reduce(recording, ufunc, a, axis, None, *args, **options)


def _running(
    ufunc: np.ufunc, recording: Recording, a: Any, axis: Any = None, dtype: Any = None, out: None = None
) -> Any:
    _refuse_out(out)
    x = lift(recording, a)
    return _accumulate(recording, ufunc, x.ravel() if axis is None else x, axis or 0, dtype)


def _typed_call(recording: Recording, ufunc: np.ufunc, *operands: Any, dtype: Any = None, casting: Any = None) -> Any:
    """Casts the operands as NumPy does for the loop that gives that dtype."""
    given = [type(each) if type(each) in (int, float) else lift(recording, each).kind.dtype for each in operands]
    signature = (*[None] * ufunc.nin, *[None if dtype is None else np.dtype(dtype)] * ufunc.nout)
    loop = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), signature=signature, casting=casting or "same_kind")
    values = [
        wanted.type(each) if type(each) in (int, float) and wanted != INTEGER.dtype else each
        for each, wanted in zip(operands, loop, strict=False)
    ]
    results = ufunc(*(lift(recording, each).astype(wanted) for each, wanted in zip(values, loop, strict=False)))
    return results.astype(loop[-1]) if ufunc.nout == 1 else tuple(each.astype(loop[-1]) for each in results)


def register() -> None:
    """Adds to the tracer's table of handlers, after those of integers and of reals are in it."""
    for ufunc, functions in _REDUCTIONS.items():
        _PLAIN[functions[0]] = HANDLERS[functions[0]]
        handler = _sum_or_product if ufunc in _RUNNING else _other_reduction
        HANDLERS.update(dict.fromkeys(functions, partial(handler, ufunc)))
    for ufunc, function in _RUNNING.items():
        _PLAIN[function], HANDLERS[function] = HANDLERS[function], partial(_running, ufunc)
    HANDLERS.update(
        {
            np.ufunc.reduce: _reduce,
            np.ufunc.accumulate: _accumulate,
            np.ufunc.reduceat: _reduceat,
            "typed ufunc": _typed_call,
        }
    )
