"""What the elementwise operations mean. On arrays of Python integers each is exact; on int64 it is if nothing wraps."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lathe.compiler.graph.arrays import Values, element_name, ends
from lathe.compiler.graph.limits import check_bits
from lathe.errors import InputError

WORD_BITS = 62
"""Integers of up to this many bits are held in int64, where even a sum of two cannot wrap."""
FLOAT_BITS = 53
"""Sums of products are exact in float64, which is far quicker, while the sum of their magnitudes has at most this many
bits.
"""


class Elementwise(NamedTuple):
    arity: int
    apply: Callable[..., Values]
    on_ints: Callable[..., int]
    """The operation on single Python integers, which is many times quicker than on arrays."""


def magnitude(values: Values) -> int:
    low, high = ends(values)
    return max(-low, high)


def check_count(lowest: int, what: str) -> None:
    if lowest < 0:
        raise InputError(f"the {what} can be {lowest}, and must not be negative")


def first_outside(values: Values, low: Values, high: Values) -> tuple[int, int, int, int] | None:
    """The position in C order of the first element outside its bounds, its value, and those bounds."""
    outside = np.asarray((values < low) | (values > high))
    if not outside.any():
        return None
    place = int(outside.argmax())
    value, least, most = (int(np.broadcast_to(each, outside.shape).flat[place]) for each in (values, low, high))
    return place, value, least, most


def check_assumption(values: Values, low: Values, high: Values) -> None:
    if found := first_outside(values, low, high):
        place, value, least, most = found
        subject = element_name("element ", values.shape, place) if values.ndim else "the value"
        raise InputError(f"this assumption is broken\nIt promises {least}..{most}, and {subject} is {value}.")


def _floordiv(a: Values, b: Values) -> Values:
    return np.where(b == 0, 0, a // np.where(b == 0, 1, b))


def _mod(a: Values, b: Values) -> Values:
    return np.where(b == 0, a, a % np.where(b == 0, 1, b))


def _pow(a: Values, b: Values) -> Values:
    check_count(b.min(initial=0), "exponent")
    check_bits((magnitude(a).bit_length() - 1) * magnitude(b))
    return np.asarray(a**b)


def _lshift(a: Values, b: Values) -> Values:
    check_count(b.min(initial=0), "shift count")
    check_bits(magnitude(b))
    return a << b


def _rshift(a: Values, b: Values) -> Values:
    check_count(b.min(initial=0), "shift count")
    return a >> b


def _where(condition: Values, a: Values, b: Values) -> Values:
    return np.where(condition != 0, a, b)


def _guarded(apply: Callable[..., Values]) -> Elementwise:
    """Builds an operation from its form on arrays, so that its checks are written only once."""
    return Elementwise(2, apply, lambda a, b: apply(np.array([a], object), np.array([b], object))[0])


def _comparison(compare: Callable[[Any, Any], Any]) -> Elementwise:
    return Elementwise(
        2, lambda a, b: compare(a, b).astype(np.int64).astype(a.dtype, copy=False), lambda a, b: int(compare(a, b))
    )


ELEMENTWISE = {
    "neg": Elementwise(1, np.negative, operator.neg),
    "abs": Elementwise(1, np.absolute, abs),
    "invert": Elementwise(1, np.invert, operator.invert),
    "add": Elementwise(2, np.add, operator.add),
    "sub": Elementwise(2, np.subtract, operator.sub),
    "mul": Elementwise(2, np.multiply, operator.mul),
    "floordiv": Elementwise(2, _floordiv, lambda a, b: a // b if b else 0),
    "mod": Elementwise(2, _mod, lambda a, b: a % b if b else a),
    "pow": _guarded(_pow),
    "lshift": _guarded(_lshift),
    "rshift": _guarded(_rshift),
    "and": Elementwise(2, np.bitwise_and, operator.and_),
    "or": Elementwise(2, np.bitwise_or, operator.or_),
    "xor": Elementwise(2, np.bitwise_xor, operator.xor),
    "min": Elementwise(2, np.minimum, min),
    "max": Elementwise(2, np.maximum, max),
    "lt": _comparison(operator.lt),
    "le": _comparison(operator.le),
    "gt": _comparison(operator.gt),
    "ge": _comparison(operator.ge),
    "eq": _comparison(operator.eq),
    "ne": _comparison(operator.ne),
    "where": Elementwise(3, _where, lambda c, a, b: a if c else b),
}

FOLDS = {"sum": "add", "product": "mul", "smallest": "min", "largest": "max"}
"""Each reduction, with the elementwise operation that it repeats."""
SCANS = {"cumsum": "add", "cumprod": "mul", "cummin": "min", "cummax": "max"}
"""Each running total, with the elementwise operation that it repeats."""
REDUCTIONS = frozenset({*FOLDS, "any", "all", "argmin", "argmax"})
"""The operations that turn a row into one value."""
ALONG_AXIS = frozenset({*SCANS, "sort"})
"""The operations that turn a row into another of the same length."""
