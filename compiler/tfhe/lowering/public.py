"""Builds the graph that the evaluator runs in the clear: the public nodes, and the scalars that lowering adds."""

from itertools import count
from math import prod
from typing import Any

from lathe.compiler.graph import Array, Graph, Node, Table
from lathe.compiler.graph.model import in_order
from lathe.compiler.linear import LinearCombination
from lathe.compiler.scalar.luts import Lut
from lathe.compiler.scalar.nodes import Call, Element, ScalarGraph


class PublicGraph:
    def __init__(self, graph: Graph, nodes: ScalarGraph) -> None:
        self._graph, self._nodes = graph, nodes
        self._graph_nodes, self._tables = dict(graph.nodes), dict(graph.tables)
        taken = {*graph.inputs, *graph.nodes, *graph.tables}
        self._fresh = (name for number in count() if (name := f"${number}") not in taken)
        self._node_names: dict[int, str] = {}
        self._table_names: dict[Lut, str] = {}
        self._starts: dict[str, int] = {}
        self._length = 0

    def position(self, value: LinearCombination) -> int:
        """Makes a public value an output, and returns its position among all the outputs, flattened and joined."""
        index = value.terms[0][0]
        node = self._nodes[index]
        if isinstance(node, Element) and (value.terms, value.constant) == (((index, 1),), 0):
            return self._start(node.name, prod(self._graph.shapes[node.name])) + node.position
        for index in self._unnamed(value):
            self._node_names[index] = self._operation(index)
        return self._start(str(self._sum(value)), 1)

    def graph(self) -> Graph:
        nodes = {name: self._graph_nodes[name] for name in in_order(self._graph_nodes, self._starts)}
        sources = {node.source for node in nodes.values()}
        return Graph(
            name=self._graph.name,
            inputs={name: declared for name, declared in self._graph.inputs.items() if not declared.secret},
            tables={node.table: self._tables[node.table] for node in nodes.values() if node.table},
            nodes=nodes,
            outputs={name: name for name in self._starts},
            lines={source: text for source, text in self._graph.lines.items() if source in sources},
        )

    def _start(self, name: str, size: int) -> int:
        if name not in self._starts:
            self._starts[name] = self._length
            self._length += size
        return self._starts[name]

    def _unnamed(self, value: LinearCombination) -> list[int]:
        """Lists the scalar nodes behind a value that are not in the graph yet, each after those that it reads."""
        found: set[int] = set()
        pending = [value]
        while pending:
            for index, _ in pending.pop().terms:
                if index not in found and index not in self._node_names:
                    found.add(index)
                    if isinstance(node := self._nodes[index], Call):
                        pending.extend(node.operands)
        return sorted(found)

    def _add(self, op: str, *args: str | int, **fields: Any) -> str:
        name = next(self._fresh)
        self._graph_nodes[name] = Node(op=op, args=args, **fields)
        return name

    def _sum(self, value: LinearCombination) -> str | int:
        total: str | int = value.constant
        for index, weight in value.terms:
            term = self._node_names[index] if weight == 1 else self._add("mul", self._node_names[index], weight)
            total = term if total == 0 else self._add("add", total, term)
        return total

    def _operation(self, index: int) -> str:
        node = self._nodes[index]
        if isinstance(node, Element):
            return self._add("gather", node.name, indices=Array(node.position))
        assert isinstance(node, Call)
        operation, args = node.operation, [self._sum(operand) for operand in node.operands]
        if isinstance(operation, Lut):
            if operation not in self._table_names:
                name = self._table_names[operation] = next(self._fresh)
                self._tables[name] = Table(values=Array(operation.values))
            return self._add("lookup", *args, table=self._table_names[operation], outside="clamp")
        if operation == "quarter_square":
            return self._add("floordiv", self._add("pow", *args, 2), 4)
        return self._add(operation, *args)
