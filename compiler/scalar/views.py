"""Keeps a secret input as an array of positions for as long as it is only moved and indexed.

A table of millions of entries then costs a node for each entry that is read, and none for the rest.
"""

from collections.abc import Mapping, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from lathe.compiler.graph import Int, Node
from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.limits import MAX_SECRET_TABLE_BITS, Shape
from lathe.compiler.graph.shapes import move
from lathe.compiler.linear import LinearCombination
from lathe.compiler.scalar.nodes import Element, Entry, Index, ScalarGraph
from lathe.errors import InputError

LISTED_AT_ONCE = 4096
"""The nodes of an input of up to this many elements are made together, and so are numbered in its order."""


class View(NamedTuple):
    """Elements of one input, each at a position plus a secret index. `indices` numbers those, and 0 means none."""

    name: str
    positions: Values
    indices: Values

    @property
    def shape(self) -> Shape:
        return self.positions.shape


class Views:
    def __init__(self, inputs: Mapping[str, Int], nodes: ScalarGraph) -> None:
        self._inputs, self._nodes = inputs, nodes
        self._indices: list[tuple[Index, str]] = [((), "")]
        """The secret indices by number, each with the source line that first made it."""
        self._numbers: dict[Index, int] = {(): 0}
        self._elements: dict[tuple[str, int, int], LinearCombination] = {}

    def whole(self, name: str) -> View:
        declared = self._inputs[name]
        positions = np.arange(declared.size, dtype=np.int32).reshape(declared.shape)
        view = View(name, positions, np.zeros_like(positions))
        if declared.size <= LISTED_AT_ONCE:
            self.elements(view)
        return view

    def elements(self, view: View) -> list[LinearCombination]:
        """Makes the values of a view's elements, in C order."""
        pairs = zip(view.positions.ravel().tolist(), view.indices.ravel().tolist(), strict=True)
        return [self._element(view.name, position, number) for position, number in pairs]

    def _element(self, name: str, position: int, number: int) -> LinearCombination:
        if (known := self._elements.get((name, position, number))) is None:
            fields = self._inputs[name].low, self._inputs[name].high, True, name, position
            node = Entry(*fields, *self._indices[number]) if number else Element(*fields)
            known = self._nodes.new(node)
            known = self._elements[name, position, number] = (
                known if number else within_own_range(self._inputs[name], known, position)
            )
        return known

    def indexed(self, view: View, step: int, index: Values, shape: Shape, source: str) -> View:
        """Indexes a view along its first axis, whose elements lie `step` apart.

        `index` holds secrets and constants that lie inside that axis, and broadcasts to the shape of the result.
        """
        parts = [each.normalised() if each.terms else (0, each.constant, each) for each in index.flat]
        offsets = np.array([offset for _, offset, _ in parts], dtype=np.int64).reshape(index.shape)
        pairs = view.indices[0].astype(np.int64) * len(parts) + np.arange(len(parts)).reshape(index.shape)
        distinct, inverse = np.unique(np.broadcast_to(pairs, shape), return_inverse=True)
        numbers = []
        for before, place in (divmod(pair, len(parts)) for pair in distinct.tolist()):
            scale, _, leaf = parts[place]
            numbers.append(self._extended(before, step * scale, leaf, source) if step * scale else before)
        positions = np.broadcast_to(view.positions[0] + step * offsets, shape)
        return View(view.name, positions, np.array(numbers, dtype=np.int32)[inverse.ravel()].reshape(shape))

    def _extended(self, number: int, stride: int, leaf: LinearCombination, source: str) -> int:
        index = (*self._indices[number][0], (stride, leaf))
        if (entries := prod(self._values(each) for _, each in index)) > 2**MAX_SECRET_TABLE_BITS:
            raise InputError(
                "this secret table is too large\n"
                f"The index reaches {entries:,} entries, and the limit is 2^{MAX_SECRET_TABLE_BITS}."
            )
        if index not in self._numbers:
            self._numbers[index] = len(self._indices)
            self._indices.append((index, source))
        return self._numbers[index]

    def _values(self, leaf: LinearCombination) -> int:
        """Bounds how many values a leaf takes. That can be under its span, as for an index into a slice of a grid."""
        return min(leaf.span, prod(self._nodes[index].span for index, _ in leaf.terms))


def within_own_range(declared: Int, element: LinearCombination, position: int) -> LinearCombination:
    """Narrows an element to its own declared range. Its node keeps the whole input's, on which digits are based."""
    if not declared.varies:
        return element
    return element.narrowed(*(int(np.broadcast_to(end, declared.shape).flat[position]) for end in declared.bounds))


def moved(node: Node, views: Sequence[View]) -> View:
    """Applies a node that only moves elements to views of one input."""
    positions, indices = [view.positions for view in views], [view.indices for view in views]
    return View(views[0].name, move(node, positions), move(node, indices))


def even_step(view: View) -> int | None:
    """Returns the distance between a view's elements along its first axis, or None if that varies."""
    steps = np.diff(view.positions, axis=0)
    step = int(steps.flat[0]) if steps.size else 0
    return step if view.positions.size and (steps == step).all() and (view.indices == view.indices[0]).all() else None
