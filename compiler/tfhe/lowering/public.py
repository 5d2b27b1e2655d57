"""Adds the public scalars that lowering made to the graph that the evaluator runs in the clear."""

from math import prod

from lathe.compiler.graph import Array, Graph, Table
from lathe.compiler.graph.public import PublicBuilder
from lathe.compiler.linear import LinearCombination
from lathe.compiler.scalar.luts import Lut
from lathe.compiler.scalar.nodes import Call, Element, ScalarGraph


class PublicScalars:
    def __init__(self, graph: Graph, nodes: ScalarGraph) -> None:
        self._graph, self._nodes, self.builder = graph, nodes, PublicBuilder(graph)
        self._node_names: dict[int, str] = {}
        self._table_names: dict[Lut, str] = {}

    def position(self, value: LinearCombination) -> int:
        """Makes a public value an output, and returns its position among all the outputs, flattened and joined."""
        index = value.terms[0][0]
        node = self._nodes[index]
        if isinstance(node, Element) and (value.terms, value.constant) == (((index, 1),), 0):
            return self.builder.output(node.name, prod(self._graph.shapes[node.name])) + node.position
        for index in self._unnamed(value):
            self._node_names[index] = self._operation(index)
        return self.builder.output(str(self._sum(value)), 1)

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

    def _sum(self, value: LinearCombination) -> str | int:
        total: str | int = value.constant
        for index, weight in value.terms:
            term = self._node_names[index] if weight == 1 else self.builder.add("mul", self._node_names[index], weight)
            total = term if total == 0 else self.builder.add("add", total, term)
        return total

    def _operation(self, index: int) -> str:
        node = self._nodes[index]
        if isinstance(node, Element):
            return self.builder.add("gather", node.name, indices=Array(node.position))
        assert isinstance(node, Call)
        operation, args = node.operation, [self._sum(operand) for operand in node.operands]
        if isinstance(operation, Lut):
            if operation not in self._table_names:
                name = self._table_names[operation] = self.builder.new_name()
                self.builder.tables[name] = Table(values=Array(operation.values))
            return self.builder.add("lookup", *args, table=self._table_names[operation], outside="clamp")
        if operation == "quarter_square":
            return self.builder.add("floordiv", self.builder.add("pow", *args, 2), 4)
        return self.builder.add(operation, *args)
