"""Lets tracing see the calls that no class can override: `np.array`, `np.zeros`, `math.gcd`, `pow`, and NumPy's
functions on lists of traced values.

NumPy would make an array of objects from such a list, which has another dtype and aliases nothing. So while a function
is traced, their names in their own modules and in the function's are wrappers, which pass everything else through.
"""

import builtins
import math
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial, wraps
from threading import Lock
from typing import Any

import numpy as np

from lathe.compiler.frontends.python.expressions import subject
from lathe.compiler.frontends.python.locations import is_users
from lathe.compiler.frontends.python.recording import Recording
from lathe.compiler.frontends.python.refusals import ACTIVE, StandIn, remembering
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

_MAKERS = (
    *(np.zeros, np.ones, np.empty, np.full, np.zeros_like, np.ones_like, np.empty_like, np.full_like),
    *(np.array, np.asarray, np.copy, np.eye, np.identity, np.arange),
)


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


def _maker(function: Any) -> Handler:
    """Wraps a function that makes a new array, which the traced function may go on to fill."""
    make = _wrapper(function) if function in HANDLERS else function

    @wraps(function)
    def wrapper(*args: Any, **options: Any) -> Any:
        array, recording = make(*args, **options), ACTIVE.get()
        if recording is None or type(array) is not np.ndarray or not is_users(frame := sys._getframe(1)):
            return array
        if (
            array.base is not None
            or array.dtype.kind not in "biuf"
            or any(array is each for each in (*args, *options.values()))
        ):
            return array
        # Compiled code has no frame of its own, and must get what it asked for.
        if not recording.allocations.note(array, wrapper, frame) or subject(frame) is not wrapper:
            return array
        values = np.zeros_like(array) if function.__name__.startswith("empty") else array
        return lift(recording, values).astype(array.dtype)

    return wrapper


def _method(ufunc: np.ufunc, name: str) -> Handler:
    function = getattr(np.ufunc, name)

    def wrapper(*args: Any, **options: Any) -> Any:
        if args and isinstance(args[0], list | tuple) and isinstance(first := next(_traced(args[:1]), None), Tracer):
            args = remembering(lift)(first.recording, args[0]), *args[1:]
        return function(ufunc, *args, **options)

    return wrapper


@cache
def _swaps() -> tuple[dict[int, Any], dict[int, Any]]:
    """The wrapper for each function's id, and the function for each wrapper's."""
    named = (*vars(np).values(), *vars(math).values(), pow)
    functions = [each for each in named if callable(each) and not isinstance(each, np.ufunc)]
    wrappers = {each: _wrapper(each) for each in functions if each in HANDLERS}
    wrappers |= {each: _maker(each) for each in _MAKERS}
    return {id(each): new for each, new in wrappers.items()}, {id(new): each for each, new in wrappers.items()}


@cache
def _methods() -> list[tuple[dict[str, Any], dict[str, Handler]]]:
    """Pairs the attributes of each ufunc of two arguments, which NumPy has had since 2.2, with wrappers for its
    methods.
    """
    ufuncs = {each for each in vars(np).values() if isinstance(each, np.ufunc) and each.nin == 2}
    return [
        (vars(each), {name: _method(each, name) for name in ("reduce", "accumulate", "outer")})
        for each in ufuncs
        if hasattr(each, "__dict__")
    ]


def unwrapped(function: Any) -> Any:
    """Returns the function that a wrapper stands for, or any other function unchanged."""
    return _swaps()[1].get(id(function), function)


_traces: Counter[int] = Counter()
"""How many traces, nested or in other threads, need each namespace wrapped."""
_lock = Lock()


@contextmanager
def traced_conversions(own: dict[str, Any]) -> Iterator[None]:
    """Puts the wrappers in the place of the functions, also under whatever names a module has for them."""

    def count(step: int) -> None:
        with _lock:
            wrappers, originals = _swaps()
            for namespace in (vars(np), vars(math), vars(builtins), own):
                _traces[id(namespace)] += step
                new = wrappers if _traces[id(namespace)] else originals
                namespace.update({name: new[id(each)] for name, each in namespace.copy().items() if id(each) in new})
            for attributes, methods in _methods():
                attributes.update(methods)
                for name in () if _traces[id(vars(np))] else methods:
                    del attributes[name]

    count(1)
    try:
        yield
    finally:
        count(-1)
