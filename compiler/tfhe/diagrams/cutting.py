"""Cuts the trees out of a graph. The rest has the trees' values as further inputs, and their features as outputs."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import count, filterfalse
from typing import Any

import numpy as np

from lathe.compiler.graph import Array, Graph, Int, Node
from lathe.compiler.graph.model import graph_of, in_order
from lathe.compiler.program.port import IN_BITS, Sending
from lathe.compiler.tfhe.diagrams.recognition import Forest


@dataclass(frozen=True, eq=False)
class Cut:
    source: Graph
    forest: Forest
    rest: Graph
    send: Mapping[str, Sending]
    direct: frozenset[str]
    """The inputs that are encrypted in bits, which the trees read as they are."""
    features: list[tuple[str, int]]
    """Where each feature is: an element of one of those inputs, or of an output of the rest."""
    diagrams: dict[Any, Any] = field(default_factory=dict)
    """A cache of the trees' diagrams, by the digits of their features.

    Most lowerings of the rest give the same digits.
    """

    @property
    def read(self) -> set[str]:
        """The inputs that the rest reads."""
        return _inputs_behind(self.rest.nodes, self.rest.outputs.values())


def cut_at_trees(graph: Graph, forest: Forest, send: Mapping[str, Sending]) -> Cut:
    nodes = {name: node for name, node in graph.nodes.items() if name not in forest.roots}
    positions = defaultdict(list)
    for name, position in forest.features:
        positions[name].append(position)
    in_bits = {name for name in positions if send.get(name) in IN_BITS}
    read = _inputs_behind(nodes, [*graph.outputs.values(), *(positions.keys() - graph.inputs)])
    # One operation makes all the selectors, so GGSW bits serve as they are only if there are no others.
    direct = in_bits if in_bits == set(positions) else (positions.keys() & graph.inputs) - in_bits - read
    fresh = filterfalse({*graph.shapes, *graph.outputs}.__contains__, map("${}".format, count()))
    outputs, places = dict(graph.outputs), dict[tuple[str, int], tuple[str, int]]()
    for name in (name for name in positions if name not in direct):
        output = next(fresh)
        outputs[output] = output
        nodes[output] = Node(op="gather", args=(name,), indices=Array(positions[name]), source=graph.source(name))
        places |= {(name, position): (output, element) for element, position in enumerate(positions[name])}
    lows, highs = (np.array(each, object) for each in (forest.trees.lows, forest.trees.highs))
    values = {name: Int(lows[roots], highs[roots], roots.shape) for name, roots in forest.roots.items()}
    kept = {name: _unmarked(nodes[name]) for name in in_order(nodes, outputs.values())}
    rest = graph_of(graph, kept, graph.inputs | values, outputs, name=graph.name)
    return Cut(graph, forest, rest, send, frozenset(direct), [places.get(each, each) for each in forest.features])


def _unmarked(node: Node) -> Node:
    """Removes a node's Boolean mark. An input is never marked as a Boolean, so a node that now reads one cannot be."""
    return node.model_copy(update={"kind": None}) if node.kind else node


def _inputs_behind(nodes: Mapping[str, Node], outputs: Collection[str]) -> set[str]:
    read = (each for name in in_order(nodes, outputs) for each in nodes[name].names)
    return {*outputs, *read} - set(nodes)
