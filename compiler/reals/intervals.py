"""Interval arithmetic on arrays of doubles. An inexact result is rounded outward, so it holds the real one.

An end that is infinite or NaN means that nothing is known: there is a pole, or the value does not exist.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

Box = tuple[Any, Any]
"""The lower and the upper ends, in arrays that broadcast to a value's shape."""

EPSILON = 2.0**-52
_OVERHANG = 2.0**-36
"""A range may pass a domain's end by this much, as outward rounding makes it do."""


def hull(box: Box) -> tuple[float, float]:
    return float(np.min(box[0], initial=np.inf)), float(np.max(box[1], initial=-np.inf))


def magnitude(box: Box) -> Any:
    return np.maximum(np.abs(box[0]), np.abs(box[1]))


def is_bounded(box: Box) -> Any:
    return np.isfinite(box[0]) & np.isfinite(box[1])


def meet(one: Box, other: Box) -> Box:
    return np.fmax(one[0], other[0]), np.fmin(one[1], other[1])


def widened(box: Box, share: float) -> Box:
    return box[0] - share * np.abs(box[0]), box[1] + share * np.abs(box[1])


def unless_outside(box: Box, least: float, most: float, strict: bool) -> Box:
    """Cuts intervals to a domain. One that leaves it is unknown: if `strict`, in any part, and otherwise wholly."""
    low, high = box
    overhang = _OVERHANG * np.maximum(magnitude(box), 1)
    first, last = (low, high) if strict else (high, low)
    outside = (first < least - overhang) | (last > most + overhang)
    return np.where(outside, np.nan, np.clip(low, least, most)), np.clip(high, least, most)


def _around(value: Any, exact: Any) -> Box:
    return np.where(exact, value, np.nextafter(value, -np.inf)), np.where(exact, value, np.nextafter(value, np.inf))


def _sum(a: Any, b: Any) -> Box:
    total = a + b
    return _around(total, (total - a == b) & (total - b == a))  # Subtracting the larger term is always exact.


def _is_short(value: Any) -> Any:
    """Whether it is a single-precision float. The product of two such is exact in double precision."""
    return np.float32(value) == np.float64(value)


def _product(a: Any, b: Any) -> Box:
    return _around(a * b, (_is_short(a) & _is_short(b)) | (a == 0) | (b == 0))


def _quotient(a: Any, b: Any) -> Box:
    ratio = np.divide(a, b)
    return _around(ratio, (_is_short(ratio) & _is_short(b) & (ratio * b == a)) | (a == 0))


def _at_corners(operation: Callable[[Any, Any], Box], a: Box, b: Box) -> Box:
    firsts, seconds = (box[: 1 if box[0] is box[1] else 2] for box in (a, b))
    lows, highs = zip(*(operation(x, y) for x in firsts for y in seconds), strict=True)
    return reduce(np.minimum, lows), reduce(np.maximum, highs)


def negative(a: Box) -> Box:
    return -a[1], -a[0]


def absolute(a: Box) -> Box:
    return np.maximum(np.maximum(a[0], -a[1]), 0.0), magnitude(a)


def add(a: Box, b: Box) -> Box:
    return _sum(a[0], b[0])[0], _sum(a[1], b[1])[1]


def subtract(a: Box, b: Box) -> Box:
    return add(a, negative(b))


def multiply(a: Box, b: Box) -> Box:
    return _at_corners(_product, a, b)


def square(a: Box) -> Box:
    low, high = absolute(a)
    return np.maximum(_product(low, low)[0], 0.0), _product(high, high)[1]


def divide(a: Box, b: Box) -> Box:
    low, high = _at_corners(_quotient, a, b)
    return np.where((b[0] <= 0) & (b[1] >= 0), np.nan, low), high


def power(a: Box, b: Box, strict: bool) -> Box:
    """Bounds a power. The exponent is a constant integer, or else the base is not negative, so that the power is
    monotone in each.
    """
    if np.ndim(b[0]) or b[0] != b[1] or b[0] % 1:
        base = unless_outside(a, 0, np.inf, strict)
    elif b[0] == 2:
        return square(a)
    else:
        base = a if b[0] % 2 else absolute(a)
    low, high = widened(_at_corners(lambda x, y: (np.power(x, y),) * 2, base, b), 2.0**-40)
    return np.where((b[0] < 0) & (base[0] <= 0) & (base[1] >= 0), np.nan, low), high


def choice(condition: Box, a: Box, b: Box) -> Box:
    """Bounds `np.where`. A side that is never chosen may be unknown."""
    always, never = (condition[0] > 0) | (condition[1] < 0), (condition[0] == 0) & (condition[1] == 0)
    either = np.minimum(a[0], b[0]), np.maximum(a[1], b[1])
    low, high = (np.where(always, a[end], np.where(never, b[end], either[end])) for end in (0, 1))
    return np.where(is_bounded(condition), low, np.nan), high


def _truth(surely: Any, possibly: Any) -> Box:
    return np.float64(surely), np.float64(possibly)


def _equal(a: Box, b: Box) -> Box:
    return _truth((a[0] == b[1]) & (a[1] == b[0]), (a[0] <= b[1]) & (b[0] <= a[1]))


def _monotone(function: np.ufunc) -> Callable[..., Box]:
    return lambda *boxes: (function(*(box[0] for box in boxes)), function(*(box[1] for box in boxes)))


ELEMENTWISE: dict[str, Callable[..., Box]] = {
    "float": lambda a: a,
    "neg": negative,
    "abs": absolute,
    "add": add,
    "sub": subtract,
    "mul": multiply,
    "div": divide,
    "min": _monotone(np.minimum),
    "max": _monotone(np.maximum),
    "where": choice,
    "lt": lambda a, b: _truth(a[1] < b[0], a[0] < b[1]),
    "le": lambda a, b: _truth(a[1] <= b[0], a[0] <= b[1]),
    "gt": lambda a, b: _truth(a[0] > b[1], a[1] > b[0]),
    "ge": lambda a, b: _truth(a[0] >= b[1], a[1] >= b[0]),
    "eq": _equal,
    "ne": lambda a, b: subtract((1.0, 1.0), _equal(a, b)),
    **{name: _monotone(getattr(np, name)) for name in ("floor", "ceil", "rint", "trunc")},
}


def summed(total: Callable[[Any], Any], a: Box, terms: int) -> Box:
    """Bounds sums of that many terms. The positive and the negative ones are added apart, so a sign is kept."""
    share = (terms + 2) * EPSILON

    def lower(end: Any) -> Any:
        return total(np.maximum(end, 0)) * (1 - share) - total(np.maximum(-end, 0)) * (1 + share)

    return lower(a[0]), -lower(-a[1])


def contracted(contract: Callable[[Any, Any], Any], a: Box, b: Box, terms: int) -> Box:
    """Bounds sums of that many products, such as a matrix product."""
    share = (terms + 4) * EPSILON

    def lower(a: Box) -> Any:
        (a0, a1), (b0, b1) = a, b
        gains = contract(np.maximum(a0, 0), np.maximum(b0, 0)) + contract(np.maximum(-a1, 0), np.maximum(-b1, 0))
        losses = contract(np.maximum(a1, 0), np.maximum(-b0, 0)) + contract(np.maximum(-a0, 0), np.maximum(b1, 0))
        return gains * (1 - share) - losses * (1 + share)

    return lower(a), -lower(negative(a))
