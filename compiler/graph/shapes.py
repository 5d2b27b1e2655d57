"""The shape of each operation's result, and the operations that only move elements."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from lathe.compiler.graph.arithmetic import ALONG_AXIS, REDUCTIONS
from lathe.compiler.graph.arrays import Values, ends
from lathe.compiler.graph.declaration import check_spread
from lathe.compiler.graph.limits import Shape, check_shape
from lathe.compiler.graph.node import Node
from lathe.errors import InputError

MOVES = frozenset({"gather", "reshape", "transpose", "concatenate", "view"})


def move(node: Node, arrays: Sequence[Values]) -> Values:
    """Carries out one of `MOVES`, on arrays of any objects."""
    if node.indices is not None:
        joined = arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=None)
        return joined.flat[node.indices.values.ravel()].reshape(node.indices.values.shape)
    if node.strides is not None:
        return _viewed(arrays[0], node.offset or 0, node.shape or (), node.strides)
    if node.shape is not None:
        return arrays[0].reshape(node.shape)
    if node.op == "transpose":
        return arrays[0].transpose(node.axes)
    return np.concatenate(arrays, axis=node.axis or 0)


def contiguous_strides(shape: Shape) -> tuple[int, ...]:
    """Returns the strides of a view that reads an array of that shape in C order."""
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


def view_positions(offset: int, shape: Shape, strides: Sequence[int]) -> Values:
    """Where each element of a view lies in its flattened argument."""
    steps = (
        axis * stride for axis, stride in zip(np.indices(shape, sparse=True), strides, strict=True) if axis.size > 1
    )
    return np.broadcast_to(sum(steps, offset), shape)


def _viewed(array: Values, offset: int, shape: Shape, strides: Sequence[int]) -> Values:
    if not (size := prod(shape)):
        return np.empty(shape, array.dtype)
    if size < array.size and not array.flags.c_contiguous:  # Flattening it would copy all of it.
        return array.flat[view_positions(offset, shape, strides).ravel()].reshape(shape)
    steps = [stride * array.itemsize * (length > 1) for length, stride in zip(shape, strides, strict=True)]
    return as_strided(array.ravel()[offset:], shape, steps, writeable=False)


def _check_view(offset: int, shape: Shape, strides: Sequence[int], count: int) -> Shape:
    if len(strides) != len(shape):
        raise InputError(f"'strides' needs one stride for each of the {len(shape)} axes of 'shape'")
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    low, high = (offset + sum(end(reach, 0) for reach in reaches) for end in (min, max))
    if all(shape) and not 0 <= low <= high < count:
        raise InputError(f"the view must read within 0..{count - 1}, but spans {low}..{high}")
    return shape


def reduced_rows(node: Node, array: Values) -> Values:
    """A matrix with a row for each element of a reduction's result, holding what is reduced to it."""
    axes = reduced_axes(node, array.shape)
    kept = [axis for axis in range(array.ndim) if axis not in axes]
    rows, columns = (prod(array.shape[axis] for axis in group) for group in (kept, axes))
    return array.transpose(*kept, *axes).reshape(rows, columns)


def along_axis(node: Node, array: Values, rewrite: Callable[[Values], Values]) -> Values:
    """Carries out one of `ALONG_AXIS`. `rewrite` takes a matrix of all the rows, and gives their new elements."""
    axis = row_axis(node, array.shape)
    rows = np.moveaxis(array, axis, -1)
    return np.moveaxis(rewrite(rows.reshape(prod(rows.shape[:-1]), rows.shape[-1])).reshape(rows.shape), -1, axis)


def windows(array: Values, kernel: Shape) -> Values:
    """A matrix with a row for each element of a correlation's result, holding what the kernel covers there."""
    return sliding_window_view(array, kernel).reshape(-1, prod(kernel))


def result_shape(node: Node, shapes: Sequence[Shape]) -> Shape:
    """Checks that the shapes of the arguments suit the node."""
    try:
        shape = _result_shape(node, shapes)
    except InputError:
        raise
    except (ValueError, OverflowError):
        fields = node.model_dump(include={"shape", "axes", "axis"})
        given = "".join(f" with {field} {value}" for field, value in fields.items())
        raise InputError(f"{node.op!r}{given} cannot take shapes {' and '.join(map(str, shapes))}") from None
    return check_shape(shape)


def work(node: Node, shapes: Sequence[Shape], result: Shape) -> int:
    """About how many scalar steps the node takes."""
    size = prod(result)
    match node.op:
        case "matmul":
            return size * max(shapes[0][-1], 1)
        case "correlate":
            return size * prod(shapes[1])
        case "sort":
            return size * (1 + result[row_axis(node, result)].bit_length() ** 2 // 4)
        case "cumsum":  # Each result is a sum of its own, of half the row on average.
            return size * (1 + result[row_axis(node, result)] // 2)
    return max(size, prod(shapes[0]) if node.op in REDUCTIONS else 1)


def _result_shape(node: Node, shapes: Sequence[Shape]) -> Shape:
    if node.value is not None:
        return node.value.values.shape
    first = shapes[0]
    if node.indices is not None:
        indices, count = node.indices.values, sum(map(prod, shapes))
        low, high = ends(indices)
        if indices.size and not 0 <= low <= high < count:
            raise InputError(f"'indices' must lie in 0..{count - 1}, but span {low}..{high}")
        return indices.shape
    if node.strides is not None:
        return _check_view(node.offset or 0, node.shape or (), node.strides, prod(first))
    if node.op in REDUCTIONS:
        axes = reduced_axes(node, first)
        _require(node.op in ("sum", "product", "any", "all") or all(first[axis] for axis in axes))
        return tuple(length for axis, length in enumerate(first) if axis not in axes)
    if node.op == "assume":
        check_spread([node.promised.shape], first)
    if node.op in ALONG_AXIS:
        row_axis(node, first)
    match node.op:
        case "matmul":
            return _matmul_shape(*shapes)
        case "correlate":
            _require(len(first) > 0 and all(0 < kernel <= length for length, kernel in zip(*shapes, strict=True)))
            return tuple(length - kernel + 1 for length, kernel in zip(*shapes, strict=True))
        case "choose":
            _require(len(first) > 0 and first[0] > 0 and np.broadcast_shapes(first[1:], shapes[1]) == first[1:])
            return first[1:]
        case "index":
            _require(len(first) > 0 and first[0] > 0)
            return shapes[1] + first[1:]
        case "concatenate":
            axis = normalize_axis_index(node.axis or 0, len(first))
            _require(len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) == 1)
            return (*first[:axis], sum(shape[axis] for shape in shapes), *first[axis + 1 :])
        case "reshape" | "transpose":
            return move(node, [np.broadcast_to(False, first)]).shape
    return first if len(set(shapes)) == 1 else np.broadcast_shapes(*shapes)


def _matmul_shape(left: Shape, right: Shape) -> Shape:
    _require(bool(left and right) and left[-1] == right[-2:][0])
    return (*np.broadcast_shapes(left[:-2], right[:-2]), *left[-2:-1], *right[1:][-1:])


def reduced_axes(node: Node, shape: Shape) -> tuple[int, ...]:
    return tuple(range(len(shape))) if node.axes is None else normalize_axis_tuple(node.axes, len(shape))


def row_axis(node: Node, shape: Shape) -> int:
    return normalize_axis_index(-1 if node.axis is None else node.axis, len(shape))


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError
