"""Makes `np.array`, `np.asarray`, and NumPy's functions on lists of traced values, give traced arrays.

NumPy lets no class override those calls. It would make an array of objects, which has another dtype and aliases
nothing. So while a function is traced, their names in `numpy` and in the function's module are wrappers, which pass
everything but traced values through.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial, wraps
from threading import Lock
from typing import Any

import numpy as np

from lathe.compiler.frontends.python.recording import Recording
from lathe.compiler.frontends.python.refusals import StandIn, remembering
from lathe.compiler.frontends.python.tracer import HANDLERS, Handler, TracedArray, Tracer, dispatch, lift, requested
from lathe.errors import InputError


def _array(
    recording: Recording, value: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0
) -> Tracer:
    x, copy = lift(recording, value), None if getattr(copy, "name", None) == "IF_NEEDED" else copy  # As SciPy says it.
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


def _traced(values: Iterable[Any]) -> Iterator[StandIn]:
    for value in values:
        if isinstance(value, StandIn):
            yield value
        elif isinstance(value, list | tuple):
            yield from _traced(value)


def _wrapper(function: Any) -> Handler:
    @wraps(function)
    def wrapper(*args: Any, **options: Any) -> Any:
        first = next(_traced((*args, *options.values())), None)
        if not isinstance(first, Tracer):
            return function(*args, **options)
        return remembering(dispatch)(first.recording, function, function.__name__, args, options)

    return wrapper


@cache
def _swaps() -> tuple[dict[int, Any], dict[int, Any]]:
    """The wrapper for each function's id, and the function for each wrapper's."""
    functions = [each for each in vars(np).values() if callable(each) and not isinstance(each, np.ufunc)]
    wrappers = {each: _wrapper(each) for each in functions if each in HANDLERS}
    return {id(each): new for each, new in wrappers.items()}, {id(new): each for each, new in wrappers.items()}


_traces: Counter[int] = Counter()
"""How many traces, nested or in other threads, need each namespace wrapped."""
_lock = Lock()


@contextmanager
def traced_conversions(namespace: dict[str, Any]) -> Iterator[None]:
    """Puts the wrappers in the place of NumPy's functions, under whatever names a module has for them."""

    def count(step: int) -> None:
        with _lock:
            _traces[id(namespace)] += step
            wrappers, originals = _swaps()
            others = wrappers if _traces[id(namespace)] else originals
            namespace.update({name: others[id(each)] for name, each in namespace.copy().items() if id(each) in others})

    count(1)
    try:
        yield
    finally:
        count(-1)
