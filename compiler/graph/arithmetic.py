"""What the elementwise operations mean. On arrays of Python integers each is exact; on int64 it is if nothing wraps."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lathe.compiler.graph.arrays import Values, element_name, ends
from lathe.compiler.graph.limits import check_bits
from lathe.optimizer.errors import InputError


class Elementwise(NamedTuple):
    arity: int
    apply: Callable[..., Values]


def magnitude(values: Values) -> int:
    low, high = ends(values)
    return max(-low, high)


def check_count(lowest: int, what: str) -> None:
    if lowest < 0:
        raise InputError(f"the {what} can be {lowest}, and must not be negative")


def check_assumption(values: Values, low: int, high: int) -> None:
    flat = values.ravel()
    if (outside := np.flatnonzero((flat < low) | (flat > high))).size:
        subject = element_name("element ", values.shape, int(outside[0])) if values.ndim else "the value"
        raise InputError(f"this assumption is broken\nIt promises {low}..{high}, and {subject} is {flat[outside[0]]}.")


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


def _comparison(compare: np.ufunc) -> Elementwise:
    return Elementwise(2, lambda a, b: compare(a, b).astype(np.int64).astype(a.dtype, copy=False))


ELEMENTWISE = {
    "neg": Elementwise(1, np.negative),
    "abs": Elementwise(1, np.absolute),
    "invert": Elementwise(1, np.invert),
    "add": Elementwise(2, np.add),
    "sub": Elementwise(2, np.subtract),
    "mul": Elementwise(2, np.multiply),
    "floordiv": Elementwise(2, _floordiv),
    "mod": Elementwise(2, _mod),
    "pow": Elementwise(2, _pow),
    "lshift": Elementwise(2, _lshift),
    "rshift": Elementwise(2, _rshift),
    "and": Elementwise(2, np.bitwise_and),
    "or": Elementwise(2, np.bitwise_or),
    "xor": Elementwise(2, np.bitwise_xor),
    "min": Elementwise(2, np.minimum),
    "max": Elementwise(2, np.maximum),
    "lt": _comparison(np.less),
    "le": _comparison(np.less_equal),
    "gt": _comparison(np.greater),
    "ge": _comparison(np.greater_equal),
    "eq": _comparison(np.equal),
    "ne": _comparison(np.not_equal),
    "where": Elementwise(3, _where),
}

FOLDS = {"sum": "add", "product": "mul", "smallest": "min", "largest": "max"}
"""The elementwise operation that each repeats."""
SCANS = {"cumsum": "add", "cumprod": "mul", "cummin": "min", "cummax": "max"}
"""The same, for those that keep every partial result."""
REDUCTIONS = frozenset({*FOLDS, "any", "all", "argmin", "argmax"})
"""Each turns a row into one value."""
ALONG_AXIS = frozenset({*SCANS, "sort"})
"""Each turns a row into another of the same length."""
