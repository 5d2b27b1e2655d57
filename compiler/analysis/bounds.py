"""Bounds on the elements of an array, and interval arithmetic on them.

A `Range` is a low and a high end. They are two Python integers if all elements agree, which is the common case and the
quick one. Otherwise they are two arrays of one shape, which broadcasts to that of the value. The ends of a constant are
one object.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import product
from math import prod
from typing import Any

import numpy as np

from lathe.compiler.graph import Int
from lathe.compiler.graph.arithmetic import ELEMENTWISE, WORD_BITS, magnitude
from lathe.compiler.graph.arrays import Values, squeezed
from lathe.compiler.graph.intervals import BOUNDS, Interval, width
from lathe.compiler.graph.limits import Shape

Range = tuple[Any, Any]

MOST_BOUNDS = 2**20
"""A result that would need more bounds than this, and than any of its operands has, gets coarser ones."""
MOST_DISTINCT = 2**12
"""A rule that works on one interval at a time is applied to at most this many."""

_MONOTONE = frozenset({"add", "sub", "neg", "invert", "mul", "min", "max", "lt", "le", "gt", "ge", "lshift", "rshift"})
"""The operations that are monotone in each operand while the other is fixed, so that their extremes lie at corners."""


def union(*intervals: Interval) -> Interval:
    lows, highs = zip(*intervals, strict=True)
    return min(lows), max(highs)


def _negated(bit: Interval) -> Interval:
    return 1 - bit[1], 1 - bit[0]


def _mod(a: Interval, b: Interval) -> Interval:
    if b[0] == b[1] != 0 and a[0] // b[0] == a[1] // b[0]:
        return a[0] % b[0], a[1] % b[0]
    return BOUNDS["mod"](a, b)


def _bitwise(op: str, a: Interval, b: Interval) -> Interval:
    if a[0] == a[1] and b[0] == b[1]:
        return (value := ELEMENTWISE[op].on_ints(a[0], b[0])), value
    return BOUNDS[op](a, b)


_INTERVALS: dict[str, Callable[..., Interval]] = {
    **BOUNDS,
    **{op: partial(_bitwise, op) for op in ("and", "or", "xor")},
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "sub": lambda a, b: (a[0] - b[1], a[1] - b[0]),
    "neg": lambda a: (-a[1], -a[0]),
    "invert": lambda a: (~a[1], ~a[0]),
    "mod": _mod,
    "gt": lambda a, b: BOUNDS["lt"](b, a),
    "le": lambda a, b: _negated(BOUNDS["lt"](b, a)),
    "ge": lambda a, b: _negated(BOUNDS["lt"](a, b)),
    "ne": lambda a, b: _negated(BOUNDS["eq"](a, b)),
    "where": lambda c, a, b: b if c == (0, 0) else union(a, b) if c[0] <= 0 <= c[1] else a,
}


def interval(op: str, *operands: Interval) -> Interval:
    """The interval of an elementwise operation."""
    return _INTERVALS[op](*operands)


def is_uniform(bounds: Range) -> bool:
    return type(bounds[0]) is int


def is_constant(bounds: Range) -> bool:
    return bool(bounds[0] == bounds[1]) if is_uniform(bounds) else bounds[0] is bounds[1]


def hull(bounds: Range) -> Interval:
    """One interval that holds every element."""
    return bounds if is_uniform(bounds) else (int(bounds[0].min()), int(bounds[1].max()))


def declared_range(declared: Int) -> Range:
    return settled(*declared.bounds)


def settled(low: Any, high: Any) -> Range:
    """Two ends as a `Range`: without the axes along which they agree, and in int64 if that is safe."""
    if type(low) is int and type(high) is int:
        return low, high
    same = low is high
    low = squeezed(_array(low))
    high = low if same else squeezed(_array(high))
    if not low.size or not high.size:
        return 0, 0
    if low.size == high.size == 1:
        return int(low.item()), int(high.item())
    dtype = dtype_for(max(magnitude(low), magnitude(high)))
    low, high = np.broadcast_arrays(low.astype(dtype, copy=False), high.astype(dtype, copy=False))
    return (low, low) if same or np.array_equal(low, high) else (low, high)


def _array(end: Any) -> Values:
    return np.array(end, dtype_for(abs(end))) if type(end) is int else np.asarray(end)


def dtype_for(largest: int) -> type:
    return np.int64 if largest.bit_length() <= WORD_BITS else object


def size_of(bounds: Range) -> int:
    """Returns the largest absolute value within the bounds."""
    low, high = hull(bounds)
    return max(-low, high)


def as_arrays(bounds: Range, ndim: int, dtype: type | None = None) -> Range:
    """The ends as arrays with at least that many axes."""

    def lifted(end: Any) -> Values:
        array: Values = _array(end).astype(dtype or dtype_for(size_of(bounds)), copy=False)
        return array.reshape((1,) * (ndim - array.ndim) + array.shape)

    return on_ends(lifted, bounds)


def on_ends(function: Callable[[Any], Any], bounds: Range) -> Range:
    """The function of each end, called once for a constant."""
    low = function(bounds[0])
    return low, low if is_constant(bounds) else function(bounds[1])


def allowed(shape: Shape, *operands: Range) -> bool:
    """Whether a result of those operands may have bounds of that shape without exceeding `MOST_BOUNDS`."""
    return prod(shape) <= max(MOST_BOUNDS, *(np.size(each[0]) for each in operands))


def _aligned(operands: Sequence[Range], largest: int = 0) -> list[Range]:
    """Converts the operands' bounds to arrays of one type, which also holds `largest`. The smallest are replaced by
    their hulls until all broadcast to an allowed shape.
    """
    kept = list(operands)
    for place in sorted(range(len(kept)), key=lambda place: np.size(kept[place][0])):
        if not allowed(np.broadcast_shapes(*(np.shape(each[0]) for each in kept)), *operands):
            kept[place] = hull(kept[place])
    dtype = dtype_for(max(largest, *map(size_of, kept)))
    return [as_arrays(each, 1, dtype) for each in kept]


def join(a: Range, b: Range) -> Range:
    """Bounds that hold a value of either."""
    if is_uniform(a) and is_uniform(b):
        return min(a[0], b[0]), max(a[1], b[1])
    a, b = _aligned((a, b))
    return settled(np.minimum(a[0], b[0]), np.maximum(a[1], b[1]))


def meet(a: Range, b: Range) -> Range:
    """Bounds on a value that lies in both. Where none can, they are the end of `a` that is nearer to `b`."""
    if is_uniform(a) and is_uniform(b):
        return (low := min(max(a[0], b[0]), a[1])), max(min(a[1], b[1]), low)
    a, b = _aligned((a, b))
    low = np.minimum(np.maximum(a[0], b[0]), a[1])
    return settled(low, np.maximum(np.minimum(a[1], b[1]), low))


def holds(outer: Range, inner: Range) -> bool:
    return bool(np.all(outer[0] <= inner[0]) and np.all(inner[1] <= outer[1]))


def elementwise(op: str, *operands: Range) -> Range:
    """The bounds of an elementwise operation."""
    if all(type(each[0]) is int for each in operands):
        return _INTERVALS[op](*operands)
    hulls = list(map(hull, operands))
    arrays = _aligned(operands, 1 << width(interval(op, *hulls)))
    if op == "where":
        (low, high), a, b = arrays
        may_a, may_b = (low != 0) | (high != 0), (low <= 0) & (high >= 0)
        first, second = (
            [np.where(may_a, *ends) for ends in zip(a, b, strict=True)],
            [np.where(may_b, *ends) for ends in zip(b, a, strict=True)],
        )
        return settled(np.minimum(first[0], second[0]), np.maximum(first[1], second[1]))
    if op in _MONOTONE or all(map(is_constant, arrays)) or (op == "floordiv" and hulls[1][0] * hulls[1][1] > 0):
        ends = (each[:1] if is_constant(each) else each for each in arrays)
        corners = [ELEMENTWISE[op].apply(*corner) for corner in product(*ends)]
        return settled(reduce(np.minimum, corners), reduce(np.maximum, corners))
    return by_intervals(_INTERVALS[op], *arrays)


def by_intervals(rule: Callable[..., Interval], *operands: Range) -> Range:
    """Applies a rule on intervals once to each distinct combination of them."""
    if all(map(is_uniform, operands)):
        return rule(*operands)
    columns = np.broadcast_arrays(*(end for each in operands for end in each))
    kinds = first = np.zeros(columns[0].size, np.int64)
    for column in columns:
        distinct, numbers = np.unique(column.ravel(), return_inverse=True)
        _, first, kinds = np.unique(kinds * distinct.size + numbers, return_index=True, return_inverse=True)
        if first.size > MOST_DISTINCT:
            return rule(*map(hull, operands))
    rows = zip(*(column.flat[first].tolist() for column in columns), strict=True)
    return chosen([rule(*zip(row[::2], row[1::2], strict=True)) for row in rows], kinds.reshape(columns[0].shape))


def chosen(intervals: Sequence[Interval], choices: Values) -> Range:
    """Bounds in which each element has the interval at its choice."""
    ends: Values = np.array(intervals, dtype_for(size_of(union(*intervals))))
    return settled(ends[:, 0][choices], ends[:, 1][choices])
