"""Applies a node's moves, sums and products to arrays of doubles that broadcast to its arguments."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lathe.compiler.graph.limits import Shape
from lathe.compiler.graph.shapes import move, reduced_axes, row_axis
from lathe.compiler.reals.graph import RealNode


def single(array: Any) -> Any:
    """Returns one number if all the elements are equal, so that later steps need not touch each."""
    if not isinstance(array, np.ndarray) or not array.size:
        return array
    return first if (array == (first := array.flat[0])).all() else array


def moved(node: RealNode, arrays: Sequence[Any], shapes: Sequence[Shape]) -> Any:
    if not any(map(np.ndim, arrays)) and len(set(map(float, arrays))) == 1:
        return arrays[0]
    whole = [np.broadcast_to(array, shape) for array, shape in zip(arrays, shapes, strict=True)]
    return single(move(node.structure, whole))


def axes_of(node: RealNode, shape: Shape) -> tuple[int, ...]:
    """The axes along which one element of the result reads its argument."""
    if node.op in ("index", "choose"):
        return (0,)
    along_one = node.op in ("sort", "cumsum", "cummin", "cummax")
    return (row_axis(node.structure, shape),) if along_one else reduced_axes(node.structure, shape)


def terms_of(node: RealNode, shapes: Sequence[Shape]) -> int:
    """The most terms that one element of the result adds up."""
    if node.op in ("matmul", "correlate"):
        return shapes[0][-1] if node.op == "matmul" else prod(shapes[1])
    return prod(shapes[0][axis] for axis in axes_of(node, shapes[0]))


def total(node: RealNode, shape: Shape) -> Callable[[Any], Any]:
    """Returns the function that adds up as a sum, a spread or a running sum does."""
    axes = axes_of(node, shape)
    if node.op == "cumsum":
        return lambda array: np.broadcast_to(array, shape).cumsum(axes[0])
    return lambda array: single(np.broadcast_to(array, shape).sum(axes))


def extreme(node: RealNode, pick: np.ufunc, array: Any, shape: Shape) -> Any:
    """Returns, for each element of the result, the least or the greatest of the elements that it reads."""
    if not np.ndim(array):
        return array
    keeps = node.op in ("sort", "cummin", "cummax")
    return single(pick.reduce(np.broadcast_to(array, shape), axes_of(node, shape), keepdims=keeps))


def contraction(node: RealNode, shapes: Sequence[Shape]) -> Callable[[Any, Any], Any]:
    """Returns the function that multiplies and adds as a matrix product or a correlation does."""

    def contract(left: Any, right: Any) -> Any:
        if not np.ndim(left) and not np.ndim(right):
            return left * right * terms_of(node, shapes)
        left, right = (np.ascontiguousarray(np.broadcast_to(*each)) for each in zip((left, right), shapes, strict=True))
        if node.op == "matmul":
            return left @ right
        kernel: Any = list(range(right.ndim))
        every: Any = [..., *kernel]
        return np.einsum(sliding_window_view(left, right.shape), every, right, kernel)

    return contract
