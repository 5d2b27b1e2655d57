"""Finds the arrays of a graph whose elements are decision trees: nested choices among constants.

One pass over the nodes says which arrays those are, and looks at no element. Only then are any trees built.
"""

from bisect import bisect_right
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from math import prod

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.collector import rare_collections
from lathe.compiler.graph import Graph, Node
from lathe.compiler.graph.arithmetic import ELEMENTWISE
from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.evaluation import evaluate_narrow
from lathe.compiler.graph.model import graph_of, in_order
from lathe.compiler.graph.shapes import MOVES, move
from lathe.compiler.tfhe.diagrams.trees import MOST_NODES, Trees
from lathe.errors import InputError

MOST_TREES = 2**15
"""The most trees that a graph may have. A tree whose leaves hold several values counts once for each."""
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
"""Each comparison, and the one that means the same with its operands swapped."""

Numbers = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Forest:
    trees: Trees
    roots: dict[str, Numbers]
    """The tree of each element, for the arrays of trees that the rest of the graph reads."""
    features: list[tuple[str, int]]
    """The input or node that holds each feature, and its position there."""
    sources: dict[str, str]
    """The line of the last choice in each of those arrays."""
    nested: bool
    """Whether any choice is among the results of others."""


@lru_cache(maxsize=2)
@rare_collections()
def forest_in(graph: Graph, compares: bool = True) -> Forest | None:
    """Returns the graph's trees, or None if it has none or they are too large.

    Unless it `compares`, the features are the results of the comparisons, and not their operands.
    """
    if not any(node.op == "where" for node in graph.nodes.values()):
        return None
    kinds = _Kinds(graph, compares)
    if not (cuts := kinds.cuts()) or sum(prod(graph.shapes[name]) for name in cuts) > MOST_TREES:
        return None
    try:
        return _Builder(graph, kinds).forest(cuts)
    except InputError:
        return None


class _Kinds:
    """Sorts a graph's nodes into constants, features and trees. A feature depends on no tree, so that all trees can be
    evaluated at once.
    """

    def __init__(self, graph: Graph, compares: bool) -> None:
        self._graph, self._compares = graph, compares
        self._known = set[str]()
        self._secret = {name for name, declared in graph.inputs.items() if declared.secret}
        self._later = set[str]()
        """The nodes that depend on a choice among constants."""
        self.levels: dict[str, int] = {}
        """For each array of trees, how deeply its `where` nodes are nested."""
        for name in graph.order:
            self._note(name, graph.nodes[name])

    def is_known(self, argument: str | int) -> bool:
        return isinstance(argument, int) or argument in self._known

    def is_feature(self, argument: str | int) -> bool:
        return argument in self._secret and argument not in self._later

    def _note(self, name: str, node: Node) -> None:
        if node.body is None and all(map(self.is_known, node.args)):
            self._known.add(name)
        elif not self._secret.isdisjoint(node.args):
            self._secret.add(name)
            if self._gives_trees(node):
                self.levels[name] = (node.op == "where") + max(self.levels.get(each, 0) for each in node.names)
            if self.levels.get(name) or not self._later.isdisjoint(node.args):
                self._later.add(name)

    def _gives_trees(self, node: Node) -> bool:
        unknown = [each for each in node.names if each not in self._known]
        if others := [each for each in unknown if each not in self.levels]:
            tests = node.op == "where" and others[0] == node.args[0]
            tests |= self._compares and node.op in _MIRRORED and len(unknown) == 1
            return tests and len(others) == 1 and self.is_feature(others[0])
        if node.op in MOVES or node.op == "where":
            return True
        # A tree on two others has the product of their leaves, so sums are left to ciphertexts.
        return node.op in ELEMENTWISE and (len(unknown) == 1 or node.kind == "boolean")

    def cuts(self) -> list[str]:
        """Lists the arrays of trees that anything else reads, but for those that are only comparisons."""
        graph, choices = self._graph, {name for name, level in self.levels.items() if level}
        rest = in_order(graph.nodes, graph.outputs.values(), choices)
        read = [*graph.outputs.values(), *(each for name in rest for each in graph.nodes[name].names)]
        return [name for name in dict.fromkeys(read) if name in choices]


class _Builder:
    def __init__(self, graph: Graph, kinds: _Kinds) -> None:
        self._graph, self._kinds, self._trees = graph, kinds, Trees()
        self._arrays: dict[str, Numbers] = {}
        self._constants: Mapping[str, Values] = {}
        self._places: dict[str, Numbers] = {}
        """For an array that holds features, where its elements lie in the `_origins`, if those were joined."""
        self._origins, self._starts = list[str](), [0]
        self._features: dict[int, int] = {}

    def forest(self, cuts: list[str]) -> Forest:
        graph, levels = self._graph, self._kinds.levels
        names = in_order({name: graph.nodes[name] for name in levels}, cuts)
        if sum(prod(graph.shapes[name]) for name in names if graph.nodes[name].op not in MOVES) > MOST_NODES:
            raise InputError("its trees are too large")
        known = {each: each for name in names for each in graph.nodes[name].names if self._kinds.is_known(each)}
        behind = {name: graph.nodes[name] for name in in_order(graph.nodes, known)}
        self._constants = evaluate_narrow(graph_of(graph, behind, {}, known), {}) if known else {}
        for name in names:
            self._arrays[name] = self._built(graph.nodes[name])
        origins = {place: bisect_right(self._starts, place) - 1 for place in self._features}
        features = [(self._origins[at], place - self._starts[at]) for place, at in origins.items()]
        roots, sources = {name: self._arrays[name] for name in cuts}, dict[str, str]()
        for name in filter(levels.get, names):
            earlier = next((sources[each] for each in graph.nodes[name].names if each in sources), "")
            sources[name] = graph.source(name) if graph.nodes[name].op == "where" else earlier
        return Forest(self._trees, roots, features, sources, nested=any(levels[name] > 1 for name in cuts))

    def _built(self, node: Node) -> Numbers:
        if node.op in MOVES:
            return move(node, list(map(self._array, node.args)))
        if node.op == "where":
            return _each(self._trees.where, *map(self._array, node.args))
        if not self._kinds.levels.keys().isdisjoint(node.names):
            return _each(partial(self._applied, node.op), *map(self._array, node.args))
        op, (secret, threshold) = node.op, node.args
        if self._kinds.is_known(secret):
            op, secret, threshold = _MIRRORED[op], threshold, secret
        return _each(partial(self._test, op), self._place(str(secret)), self._constant(threshold))

    def _constant(self, argument: str | int) -> Values:
        return self._constants[argument] if isinstance(argument, str) else np.array(argument, object)

    def _array(self, argument: str | int) -> Numbers:
        """Returns the trees of an argument. Those of a condition that is no tree test whether it is 0."""
        if isinstance(argument, str) and argument in self._arrays:
            return self._arrays[argument]
        if self._kinds.is_known(argument):
            return _each(self._trees.leaf, self._constant(argument))
        return _each(partial(self._test, "ne"), self._place(str(argument)), self._constant(0))

    def _test(self, op: str, place: int, threshold: int) -> int:
        trees, feature = self._trees, self._features.setdefault(place, len(self._features))
        below, equal, above = (trees.leaf(int(ELEMENTWISE[op].on_ints(side, 0))) for side in (-1, 0, 1))
        rest = above if equal == above else trees.split(feature, threshold + 1, equal, above)
        return rest if below == equal else trees.split(feature, threshold, below, rest)

    def _applied(self, op: str, *operands: int, values: tuple[int, ...] = ()) -> int:
        """Applies an operation to the `values` that its first operands have, and to the leaves of the other trees."""
        if not operands:
            return self._trees.leaf(int(ELEMENTWISE[op].on_ints(*values)))
        return self._trees.grafted(operands[0], lambda value: self._applied(op, *operands[1:], values=(*values, value)))

    def _place(self, name: str) -> Numbers:
        """Follows the elements of a secret array back through the nodes that only move them."""
        graph = self._graph
        pending = [name]
        while pending:
            node = graph.nodes.get(last := pending[-1])
            passes = node and (node.op in MOVES or node.op == "assume") and all(map(self._kinds.is_feature, node.args))
            if node and passes and (waiting := [each for each in node.names if each not in self._places]):
                pending += waiting
            elif pending.pop() in self._places:
                continue
            elif node and passes:
                arrays = [self._places[each] for each in node.names]
                self._places[last] = move(node, arrays) if node.op in MOVES else arrays[0]
            else:
                self._places[last] = self._origin(last)
        return self._places[name]

    def _origin(self, name: str) -> Numbers:
        start, shape = self._starts[-1], self._graph.shapes[name]
        if start + prod(shape) > MOST_NODES:
            raise InputError("its features lie in too large an array")
        self._origins.append(name)
        self._starts.append(start + prod(shape))
        return np.arange(start, self._starts[-1]).reshape(shape)


def _each(function: Callable[..., int], *arrays: Values) -> Numbers:
    """Applies a function to the elements of arrays that broadcast together, as Python integers."""
    spread = np.broadcast_arrays(*arrays)
    found = map(function, *(each.ravel().tolist() for each in spread))
    return np.fromiter(found, np.intp, spread[0].size).reshape(spread[0].shape)
