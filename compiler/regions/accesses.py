"""Says how many lanes a node in normal form has, and what each lane reads of each argument."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from lathe.compiler.graph import Node
from lathe.compiler.graph.limits import Shape
from lathe.compiler.graph.shapes import contiguous_strides
from lathe.compiler.regions.normal_form import spread_strides


class Access(NamedTuple):
    """A strided view of an argument. Its first `lane_axes` axes count the lanes, and a lane reads the rest."""

    shape: Shape
    strides: tuple[int, ...]
    lane_axes: int

    @property
    def share(self) -> Shape:
        return self.shape[self.lane_axes :]

    @property
    def is_invariant(self) -> bool:
        """Whether all lanes read the same elements."""
        return not any(
            stride for length, stride in zip(self.shape[: self.lane_axes], self.strides, strict=False) if length > 1
        )


class Step(NamedTuple):
    lanes: int
    accesses: list[Access]
    fields: dict[str, Any]
    """The fields of the node that have other values inside a body."""


def in_shares(shape: Shape, lane_axes: int) -> Access:
    return Access(shape, contiguous_strides(shape), lane_axes)


def in_every_lane(shape: Shape, lanes: int) -> Access:
    return Access((lanes, *shape), (0, *contiguous_strides(shape)), 1)


def in_one_lane(shapes: Sequence[Shape]) -> Step:
    return Step(1, [in_shares(shape, 0) for shape in shapes], {})


def elementwise(shapes: Sequence[Shape], result: Shape, lane_axes: int) -> Step:
    """Divides an elementwise node among lanes. Views broadcast along the axes of the lanes, and the body along the
    others.
    """
    accesses = []
    for shape in shapes:
        aligned = (1,) * (len(result) - len(shape)) + shape
        accesses.append(Access(result[:lane_axes] + aligned[lane_axes:], spread_strides(shape, result), lane_axes))
    return Step(prod(result[:lane_axes]), accesses, {})


def by_rows(node: Node, shapes: Sequence[Shape], result: Shape) -> Step:
    """Divides a node among lanes: one for each element of a product or of an index, or for each row of a matrix."""
    first, last = shapes[0], shapes[-1]
    if node.op == "matmul":
        (height, count, _, length), width = first, last[2]
        shape = height, count, width, length
        left, right = (count * length, length, 0, 1), (0, length * width, 1, width)
        return Step(prod(result), [Access(shape, left, 3), Access(shape, right, 3)], {})
    if node.op == "index":
        return Step(prod(last), [in_every_lane(first, prod(last)), in_shares(last, len(last))], {})
    if node.op == "choose":
        choices = Access((prod(result), first[0]), (1, prod(result)), 1)
        return Step(prod(result), [choices, Access(result, spread_strides(last, result), len(result))], {})
    return Step(first[0], [in_shares(first, 1)], {"axes": None, "axis": None})
