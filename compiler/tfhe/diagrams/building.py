"""Turns trees of one shape into one diagram of CMuxes, whose leaves hold a value for each tree.

A comparison with a constant takes a CMux for each bit of its feature, down to the threshold's lowest 1.
Neighbouring splits on one feature are one step function, and share the CMuxes of the bits on which they agree.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lathe.compiler.graph.arrays import Values
from lathe.compiler.layout import Layout
from lathe.compiler.network import Diagram
from lathe.compiler.tfhe.diagrams.trees import LEAF, Trees

Group = tuple[int, ...]
"""Trees of one shape."""


class Feature(NamedTuple):
    """How a feature is held. Its *code* has the bits of each of its digits in turn, and grows with its value."""

    layout: Layout
    low: int
    high: int
    first: int
    """The number of the selector of its code's lowest bit."""
    known: tuple[int | None, ...]
    """The value of each bit of its code that is the same for all inputs."""

    def code(self, value: int) -> int:
        code = 0
        for digit, radix in zip(self.layout.split(value)[::-1], self.layout.radices[::-1], strict=True):
            code = code << (radix - 1).bit_length() | digit
        return code


def diagram_of(trees: Trees, group: Group, features: Sequence[Feature]) -> tuple[Diagram | None, Values]:
    """Returns the diagram, and its leaves by leaf and tree. There is no diagram if only one leaf can be reached."""
    builder = _Builder(trees, features)
    root = builder.choice(group)
    leaves = np.array(list(builder.leaves), object)
    if root < 0:
        return None, leaves[[~root]]
    nodes = np.array(list(builder.nodes)[: root + 1])
    nodes[:, 1:] = np.where(nodes[:, 1:] < 0, ~nodes[:, 1:], nodes[:, 1:] + len(leaves))
    return Diagram(nodes.astype(np.uint32), len(leaves)), leaves


class _Builder:
    """Builds the nodes and leaves of one diagram, and makes equal ones only once.

    A *choice* is the number of a node, or the complement of the number of a leaf.
    """

    def __init__(self, trees: Trees, features: Sequence[Feature]) -> None:
        self._trees, self._features = trees, features
        self.leaves: dict[tuple[int, ...], int] = {}
        self.nodes: dict[tuple[int, int, int], int] = {}
        self._choices: dict[Group, int] = {}

    def choice(self, group: Group) -> int:
        if group in self._choices:
            return self._choices[group]
        trees = self._trees
        if (shape := trees.shapes[group[0]]) == LEAF:
            return ~self.leaves.setdefault(tuple(map(trees.lows.__getitem__, group)), len(self.leaves))
        feature = self._features[number := trees.tests[shape][0]]
        starts, choices = [], []
        for start, step in self._steps(group, number, feature.low, feature.high):
            starts.append(feature.code(start))
            choices.append(self.choice(step))
        ends = starts[0], feature.code(feature.high)
        self._choices[group] = made = self._by_bits(feature, ends, starts[1:], choices, len(feature.known), 0)
        return made

    def _steps(self, group: Group, feature: int, low: int, high: int) -> Iterator[tuple[int, Group]]:
        """Follows the splits on one feature. Yields each subtree that they can lead to, after its least value."""
        trees, pending = self._trees, [(group, low, high)]
        while pending:
            group, low, high = pending.pop()
            own, threshold = trees.tests[trees.shapes[group[0]]]
            if own != feature:
                yield low, group
                continue
            if threshold <= high:
                pending.append((tuple(map(trees.above.__getitem__, group)), max(low, threshold), high))
            if low < threshold:
                pending.append((tuple(map(trees.below.__getitem__, group)), low, min(high, threshold - 1)))

    def _by_bits(
        self, feature: Feature, ends: tuple[int, int], steps: list[int], choices: list[int], bits: int, start: int
    ) -> int:
        """Chooses by the low bits of a code that lies within `ends`, and whose other bits are those of `start`."""
        first = bisect_right(steps, start)
        if first == len(steps) or steps[first] >= start + (1 << bits):
            return choices[first]
        middle, known = start + (1 << bits - 1), feature.known[bits - 1]
        if known is not None or not ends[0] < middle <= ends[1]:
            is_set = middle <= ends[0] if known is None else known
            return self._by_bits(feature, ends, steps, choices, bits - 1, middle if is_set else start)
        low = self._by_bits(feature, ends, steps, choices, bits - 1, start)
        high = self._by_bits(feature, ends, steps, choices, bits - 1, middle)
        return low if low == high else self.nodes.setdefault((feature.first + bits - 1, low, high), len(self.nodes))
