"""Emits the decision diagrams of a group. Choices of one diagram share its CMuxes, as the values of its leaves."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.linear import LinearCombination
from lathe.compiler.network import Diagram, Selectors
from lathe.compiler.program import operations as ops
from lathe.compiler.program.operations.diagrams import WIDEST_LEAF
from lathe.compiler.tfhe.codegen.builder import Builder
from lathe.compiler.tfhe.codegen.groups import Group


def emit_diagrams(builder: Builder, group: Group, ggsws: int, first: Mapping[LinearCombination, int]) -> None:
    """Emits the CMuxes of a group's diagrams.

    `first` is the row of `ggsws` that holds the lowest bit of each argument.
    """
    readers: dict[Diagram, list[int]] = defaultdict(list)
    for wire, choice in group.choices.items():
        readers[choice.diagram].append(wire)
    selectors = builder.network.wires[choice.selectors]
    assert isinstance(selectors, Selectors)
    numbers, rows = np.array(selectors.firsts), np.array([first[argument] for argument in selectors.arguments])
    parts = [
        (diagram, wires[start : start + WIDEST_LEAF])
        for diagram, wires in readers.items()
        for start in range(0, len(wires), WIDEST_LEAF)
    ]
    count = sum(diagram.leaves * len(wires) for diagram, wires in parts)
    nodes, leaves, start = [], [], 0
    for diagram, wires in parts:
        bits, choices = diagram.nodes[:, 0], diagram.nodes[:, 1:].astype(np.intp)
        arguments = numbers.searchsorted(bits, side="right") - 1
        choices = np.where(choices < diagram.leaves, start + choices * len(wires), choices - diagram.leaves + count)
        nodes.append(np.column_stack([rows[arguments] + bits - numbers[arguments], choices]))
        leaves.append(np.column_stack([_words(builder, group, wire) for wire in wires]).ravel())
        start += len(leaves[-1])
    operation = ops.CmuxDiagrams(
        source=ggsws,
        part=group.part,
        nodes=np.concatenate(nodes),
        ends=np.cumsum(list(map(len, nodes))),
        widths=np.array([len(wires) for _, wires in parts]),
        leaves=np.concatenate(leaves),
        labels=np.array([builder.label(group.choices[wires[0]].source) for _, wires in parts]),
    )
    builder.hold((wire for _, wires in parts for wire in wires), builder.add(operation, len(group.choices)))


def _words(builder: Builder, group: Group, wire: int) -> NDArray[np.uint64]:
    """Encodes a choice's leaves as torus words. The unit is not a whole number of words, so its fraction is multiplied
    separately.
    """
    values, (scale, modulus) = builder.network.tables[group.choices[wire].table], builder.units[wire]
    whole, rest = divmod(scale << 64, modulus)
    fractions = np.rint(values * (rest / modulus)).astype(np.uint64)
    return np.asarray(values.astype(np.uint64) * np.uint64(whole % 2**64) + fractions)
