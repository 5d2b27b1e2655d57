"""Makes `np.array` and `np.asarray` give traced arrays.

NumPy lets no class override them. It would make an array of objects, which has another dtype and aliases nothing. So
while a function is traced, those names in `numpy` and in the function's module are wrappers, which pass everything but
traced values through.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial, wraps
from threading import Lock
from typing import Any

import numpy as np

from lathe.compiler.frontends.masks import Selection
from lathe.compiler.frontends.recording import Recording
from lathe.compiler.frontends.refusals import remembering
from lathe.compiler.frontends.tracer import Handler, TracedArray, Tracer, dispatch, find_recording, lift, requested
from lathe.optimizer.errors import InputError


def _array(
    recording: Recording, value: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0
) -> Tracer:
    x = lift(recording, value)
    result: Tracer = x if type(x) is TracedArray else x[...]
    if dtype is not None and (x.kind.unlike_numpy or requested(recording, dtype) != x.kind):
        result = result.astype(dtype, order, copy=bool(copy) or x is not value)
    elif copy or (order not in ("K", None) and np.asarray(result.layout, order=order) is not result.layout):
        result = result.copy(order or "K")
    if copy is False and result is not value:
        raise InputError("np.array cannot avoid a copy here")
    return result.rearranged(lambda layout: np.array(layout, copy=None, ndmin=ndmin)) if ndmin else result


def _asarray(recording: Recording, value: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Tracer:
    return _array(recording, value, dtype, copy=copy, order=order)


def _contiguous(order: str, recording: Recording, value: Any, dtype: Any = None) -> Tracer:
    return _array(recording, value, dtype, copy=None, order=order, ndmin=1)


CONVERSION_HANDLERS: dict[object, Handler] = {
    np.array: _array,
    np.asarray: _asarray,
    np.asanyarray: _asarray,
    np.ascontiguousarray: partial(_contiguous, "C"),
    np.asfortranarray: partial(_contiguous, "F"),
}


def _wrapper(function: Any) -> Handler:
    @wraps(function)
    def wrapper(*args: Any, **options: Any) -> Any:
        if not args or type(args[0]) in (np.ndarray, Selection) or (recording := find_recording(args[0])) is None:
            return function(*args, **options)
        return remembering(dispatch)(recording, function, function.__name__, args, options)

    return wrapper


_WRAPPERS = {id(each): _wrapper(each) for each in (*CONVERSION_HANDLERS, np.sum)}
"""`np.sum` is among them since it is often given a list of comparisons."""
_ORIGINALS = {id(wrapper): vars(wrapper)["__wrapped__"] for wrapper in _WRAPPERS.values()}
_traces: Counter[int] = Counter()
"""How many traces, nested or in other threads, need each namespace wrapped."""
_lock = Lock()


@contextmanager
def traced_conversions(namespace: dict[str, Any]) -> Iterator[None]:
    """Puts the wrappers in the place of NumPy's functions, under whatever names a module has for them."""

    def count(step: int) -> None:
        with _lock:
            _traces[id(namespace)] += step
            others = _WRAPPERS if _traces[id(namespace)] else _ORIGINALS
            namespace.update({name: others[id(each)] for name, each in namespace.copy().items() if id(each) in others})

    count(1)
    try:
        yield
    finally:
        count(-1)
