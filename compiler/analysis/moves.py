"""Carries bounds through the operations that only move elements, without spreading them over axes where they agree."""

from collections.abc import Sequence
from functools import reduce
from itertools import groupby
from math import prod

import numpy as np

from lathe.compiler.analysis.bounds import (
    Range,
    allowed,
    as_arrays,
    chosen,
    hull,
    is_uniform,
    on_ends,
    settled,
    union,
)
from lathe.compiler.graph import Node
from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.limits import Shape
from lathe.compiler.graph.shapes import contiguous_strides, view_positions


def moved(node: Node, operands: Sequence[Range], shapes: Sequence[Shape]) -> Range:
    """The bounds of one of `MOVES`."""
    first = operands[0]
    if all(is_uniform(each) and each == first for each in operands) if is_uniform(first) else False:
        return first
    if node.indices is not None:
        return _gathered(node.indices.values, operands, shapes)
    if node.shape is not None:
        strides = contiguous_strides(node.shape) if node.strides is None else node.strides
        return viewed(first, shapes[0], node.offset or 0, node.shape, strides)
    if node.op == "transpose":
        return on_ends(lambda end: end.transpose(node.axes), as_arrays(first, len(shapes[0])))
    return _concatenated((node.axis or 0) % len(shapes[0]), operands, shapes)


def _read(bounds: Range, shape: Shape, positions: Values) -> Range:
    """Returns the bounds of the elements at those positions, in C order, of an array of that shape."""
    flat = positions.ravel()
    return settled(*on_ends(lambda end: np.broadcast_to(end, shape).flat[flat].reshape(positions.shape), bounds))


def viewed(bounds: Range, base: Shape, offset: int, shape: Shape, strides: Sequence[int]) -> Range:
    """The bounds of a strided view of an array of shape `base`."""
    if is_uniform(bounds) or not all(shape):
        return hull(bounds)
    held = as_arrays(bounds, len(base))[0].shape
    axes = [(length, kept > 1) for length, kept in zip(base, held, strict=True) if length > 1]
    needed, unit = [1] * len(shape), 1
    for varies, run in groupby(reversed(axes), key=lambda axis: axis[1]):
        period = prod(length for length, _ in run)
        for axis in _axes_that_step(unit, period, offset, shape, strides) if varies else ():
            needed[axis] = shape[axis]
        unit *= period
    if not allowed(tuple(needed), bounds):
        return hull(bounds)
    return _read(bounds, base, view_positions(offset, tuple(needed), strides))


def _axes_that_step(unit: int, period: int, offset: int, shape: Shape, strides: Sequence[int]) -> list[int]:
    """The axes of a view along which `position // unit % period` may change."""
    rests = [stride % (unit if stride > 0 else -unit) for stride in strides]
    reaches = [rest * (length - 1) for rest, length in zip(rests, shape, strict=True)]
    low, high = (offset % unit + sum(end(reach, 0) for reach in reaches) for end in (min, max))
    if low >= 0 and high < unit:  # What is less than a unit never adds up to one.
        strides = [stride - rest for stride, rest in zip(strides, rests, strict=True)]
    return [axis for axis, stride in enumerate(strides) if stride % (unit * period)]


def _gathered(indices: Values, operands: Sequence[Range], shapes: Sequence[Shape]) -> Range:
    if not allowed(indices.shape, *operands):
        return union(*map(hull, operands))
    if len(operands) == 1:
        return _read(operands[0], shapes[0], indices)
    ends = np.cumsum([prod(shape) for shape in shapes])
    if all(map(is_uniform, operands)) or not allowed((int(ends[-1]) // 2,), *operands):
        return chosen(list(map(hull, operands)), np.searchsorted(ends, indices, side="right"))
    spread = (_spread(each, shape) for each, shape in zip(operands, shapes, strict=True))
    low, high = (np.concatenate(parts, axis=None) for parts in zip(*spread, strict=True))
    return _read((low, high), low.shape, indices)


def _concatenated(axis: int, operands: Sequence[Range], shapes: Sequence[Shape]) -> Range:
    held = (as_arrays(each, len(shapes[0]))[0].shape for each in operands)
    common = reduce(np.broadcast_shapes, ((*shape[:axis], 1, *shape[axis + 1 :]) for shape in held))
    if not allowed((*common, sum(shape[axis] for shape in shapes)), *operands):
        return union(*map(hull, operands))
    spread = (
        _spread(each, (*common[:axis], shape[axis], *common[axis + 1 :]))
        for each, shape in zip(operands, shapes, strict=True)
    )
    return settled(*(np.concatenate(parts, axis) for parts in zip(*spread, strict=True)))


def _spread(bounds: Range, shape: Shape) -> Range:
    return on_ends(lambda end: np.broadcast_to(end, shape), as_arrays(bounds, 0))
