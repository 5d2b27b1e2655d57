"""The bounds of the operations that combine elements: reductions, running results, and sums of products."""

from math import prod

import numpy as np

from lathe.compiler.analysis.bounds import (
    Range,
    allowed,
    as_arrays,
    dtype_for,
    elementwise,
    hull,
    interval,
    is_constant,
    is_uniform,
    join,
    on_ends,
    settled,
    size_of,
    union,
)
from lathe.compiler.analysis.moves import viewed
from lathe.compiler.graph import Node
from lathe.compiler.graph.arithmetic import FLOAT_BITS
from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.intervals import Interval, width
from lathe.compiler.graph.limits import Shape, check_bits
from lathe.compiler.graph.shapes import contiguous_strides, reduced_axes, row_axis

MOST_PRODUCTS: dict[type, int] = {np.float64: 2**30, np.int64: 2**25, object: 2**20}
"""The most multiplications for the bounds of one matrix product, by the type that holds its sums exactly. Beyond that,
its rows share bounds.
"""


def reduced(node: Node, bounds: Range, shape: Shape) -> Range:
    """The bounds of one of `REDUCTIONS`."""
    op, axes = node.op, reduced_axes(node, shape)
    count = prod(shape[axis] for axis in axes)
    if op in ("argmin", "argmax"):
        return 0, count - 1
    if op == "product":
        return _power(hull(bounds), count)
    if op == "sum":
        return _summed(bounds, shape, axes)
    if op in ("any", "all"):
        bounds = elementwise("ne", bounds, (0, 0)) if count else (int(op == "all"),) * 2
    if is_uniform(bounds):
        return bounds
    extreme = np.max if op in ("largest", "any") else np.min
    return settled(*on_ends(lambda end: extreme(end, axes, keepdims=True).squeeze(axes), as_arrays(bounds, len(shape))))


def across(bounds: Range, ndim: int, rows: slice = slice(None)) -> Range:
    """Bounds on any one of those rows, along the first of `ndim` axes."""
    if is_uniform(bounds):
        return bounds
    low, high = as_arrays(bounds, ndim)
    rows = rows if len(low) > 1 else slice(None)
    return settled(low[rows].min(axis=0), high[rows].max(axis=0))


def _summed(bounds: Range, shape: Shape, axes: tuple[int, ...]) -> Range:
    count = prod(shape[axis] for axis in axes)
    if is_uniform(bounds):
        return count * bounds[0], count * bounds[1]
    bounds = as_arrays(bounds, len(shape), dtype_for(max(count, 1) * size_of(bounds)))
    repeats = count // prod(bounds[0].shape[axis] for axis in axes)
    return settled(*on_ends(lambda end: (end.sum(axes, keepdims=True) * repeats).squeeze(axes), bounds))


def _power(one: Interval, count: int) -> Interval:
    """Returns the interval of a product of `count` values that each lie in `one`."""
    if count < 2:
        return one if count else (1, 1)
    half = _power(one, count // 2)
    check_bits(width(half))
    return interval("mul", interval("mul", half, half), one if count % 2 else (1, 1))


def along_rows(node: Node, bounds: Range, shape: Shape) -> Range:
    """The bounds of one of `ALONG_AXIS`."""
    axis = row_axis(node, shape)
    length = shape[axis]
    if node.op == "cumprod":
        return union(*(_power(hull(bounds), max(count, 1)) for count in (1, 2 % (length + 1), length - 1, length)))
    if node.op == "cumsum":
        ends = as_arrays(bounds, len(shape), dtype_for(length * size_of(bounds)))
        spread = (*ends[0].shape[:axis], length, *ends[0].shape[axis + 1 :])
        if not allowed(spread, bounds):
            return join(hull(bounds), elementwise("mul", hull(bounds), (length, length)))
        return settled(*on_ends(lambda end: np.broadcast_to(end, spread).cumsum(axis), ends))
    # Each result rises with every element, so it lies between those of the lows and of the highs.
    rewrite = {"sort": np.sort, "cummin": np.minimum.accumulate, "cummax": np.maximum.accumulate}[node.op]
    return settled(*on_ends(lambda end: rewrite(end, axis), as_arrays(bounds, len(shape))))  # type: ignore[operator]


def correlated(array: Range, kernel: Range, shapes: list[Shape], result: Shape) -> Range:
    shape = (*result, *shapes[1])
    windows = viewed(array, shapes[0], 0, shape, contiguous_strides(shapes[0]) * 2)
    if not allowed(np.broadcast_shapes(np.shape(windows[0]), np.shape(kernel[0])), kernel):
        windows = hull(windows)
    return _summed(elementwise("mul", windows, kernel), shape, tuple(range(len(result), len(shape))))


def multiplied(left: Range, right: Range, shapes: list[Shape]) -> Range:
    """The bounds of a matrix product. With constant weights on one side, each sum has its exact range."""
    count, ndim = shapes[0][-1], max(2, *map(len, shapes))
    if not count or (is_uniform(left) and is_uniform(right)):
        return _summed(interval("mul", hull(left), hull(right)), (count,), (0,))
    largest = count * max(size_of(left), 1) * max(size_of(right), 1)
    dtype = np.float64 if largest.bit_length() <= FLOAT_BITS else dtype_for(largest)
    # Both sides become stacks of rows, whose dot products are wanted.
    rows, columns = as_arrays(left, ndim), as_arrays(right, 1 if len(shapes[1]) == 1 else ndim)
    columns = as_arrays(columns, ndim) if len(shapes[1]) == 1 else on_ends(_transposed, columns)
    if is_constant(columns):
        found = _weighted(rows, columns[0], count, dtype)
    elif is_constant(rows):
        found = on_ends(_transposed, _weighted(columns, rows[0], count, dtype))
    else:
        terms = elementwise(
            "mul", on_ends(lambda end: end[..., None, :], rows), on_ends(lambda end: end[..., None, :, :], columns)
        )
        found = as_arrays(_summed(terms, (*[1] * ndim, count), (ndim,)), ndim)
    dropped = tuple(axis for axis, shape in zip((-2, -1), shapes, strict=True) if len(shape) == 1)
    return settled(*on_ends(lambda end: end.squeeze(dropped), found))


def _transposed(end: Values) -> Values:
    return end.swapaxes(-1, -2)


def _weighted(rows: Range, weights: Values, count: int, dtype: type) -> Range:
    """The dot product of each row with each row of weights. Either may hold one element for all `count`."""
    low, high = rows
    shape = (*np.broadcast_shapes(low.shape[:-2], weights.shape[:-2]), low.shape[-2], weights.shape[-2])
    if not allowed(shape, rows, (weights, weights)) or prod(shape) * low.shape[-1] > MOST_PRODUCTS[dtype]:
        others = tuple(range(low.ndim - 1))
        low, high = low.min(others, keepdims=True), high.max(others, keepdims=True)
    exact = np.int64 if dtype is np.float64 else dtype

    def dot(values: Values, factors: Values) -> Values:
        if values.shape[-1] == factors.shape[-1] == count:
            return np.asarray(values.astype(dtype) @ _transposed(factors.astype(dtype)), dtype).astype(exact)
        repeats = count // (values.shape[-1] * factors.shape[-1])
        sums = [each.astype(exact, copy=False).sum(-1, keepdims=True) for each in (values, factors)]
        return np.asarray(sums[0] * _transposed(sums[1]) * repeats)

    up, down = np.maximum(weights, 0), np.minimum(weights, 0)
    return dot(low, up) + dot(high, down), dot(high, up) + dot(low, down)
