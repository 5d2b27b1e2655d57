"""Builds a program's public graph: what the evaluator computes in the clear, from the public inputs."""

from collections.abc import Mapping
from itertools import count
from typing import Any

from lathe.compiler.graph.model import Graph, graph_of, in_order
from lathe.compiler.graph.node import Node


class PublicBuilder:
    """Starts with all the nodes and tables of a source graph, and in the end keeps those that its outputs need."""

    def __init__(self, source: Graph) -> None:
        self._source, self.nodes, self.tables = source, dict(source.nodes), dict(source.tables)
        taken = {*source.inputs, *source.nodes, *source.tables}
        self._names = (name for number in count() if (name := f"${number}") not in taken)
        self._starts: dict[str, int] = {}
        self.length = 0
        """The length of the public vector, which is the outputs so far, flattened and joined."""

    def new_name(self) -> str:
        return next(self._names)

    def add(self, op: str, *args: str | int, **fields: Any) -> str:
        self.nodes[name := self.new_name()] = Node(op=op, args=args, **fields)
        return name

    def output(self, name: str, size: int) -> int:
        """Makes an array of that size an output, unless it is one, and returns where it starts in the public vector."""
        if name not in self._starts:
            self._starts[name] = self.length
            self.length += size
        return self._starts[name]

    def graph(self, outputs: Mapping[str, str] | None = None) -> Graph:
        """Returns the graph of those outputs, or by default of the arrays that were passed to `output`."""
        outputs = {name: name for name in self._starts} if outputs is None else outputs
        nodes = {name: self.nodes[name] for name in in_order(self.nodes, outputs.values())}
        inputs = {name: declared for name, declared in self._source.inputs.items() if not declared.secret}
        draft = self._source.model_copy(update={"tables": self.tables})
        return graph_of(draft, nodes, inputs, outputs, name=self._source.name)
