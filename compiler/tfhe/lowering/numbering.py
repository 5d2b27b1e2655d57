"""Writes out the wires that the outputs need, in the network's own terms."""

from collections.abc import Sequence

import numpy as np

from lathe.compiler.graph import Graph
from lathe.compiler.linear import LinearCombination
from lathe.compiler.network import Form, Lookup, Product, Public, Read, Scaled, Table, Wire
from lathe.compiler.scalar.luts import Lut
from lathe.compiler.scalar.nodes import ScalarGraph, ScalarNode
from lathe.compiler.tfhe.lowering.public import PublicGraph
from lathe.compiler.tfhe.lowering.wires import DigitWire, LookupWire, ReadWire, ScaledWire


class Numbering:
    def __init__(self, graph: Graph, nodes: ScalarGraph, roots: Sequence[LinearCombination]) -> None:
        self.wires: list[Wire] = []
        self.tables: list[Table] = []
        self.public = PublicGraph(graph, nodes)
        self._nodes = nodes
        self._numbers: dict[int, int] = {}
        self._public_numbers: dict[LinearCombination, int] = {}
        self._table_numbers: dict[tuple[Lut, int], int] = {}
        for index in sorted(self._reachable(roots)):
            if nodes[index].secret:
                self._numbers[index] = self._append(self._wire(nodes[index]))
            else:
                self._numbers[index] = self._public_wire(nodes.value(index))

    def form(self, value: LinearCombination) -> Form:
        terms = tuple(sorted([(self._numbers[index], weight) for index, weight in value.terms]))
        return Form(terms, value.constant, value.low, value.high)

    def _reachable(self, roots: Sequence[LinearCombination]) -> set[int]:
        found: set[int] = set()
        pending = list(roots)
        while pending:
            for index, _ in pending.pop().terms:
                if index not in found:
                    found.add(index)
                    node = self._nodes[index]
                    if isinstance(node, LookupWire):
                        pending.extend(filter(self._nodes.is_secret, node.cut.leaves))
                    elif isinstance(node, ReadWire):
                        pending.extend(block for _, block in node.index)
                    elif isinstance(node, ScaledWire):
                        pending.extend(filter(self._nodes.is_secret, (node.factor, node.operand)))
        return found

    def _append(self, wire: Wire) -> int:
        self.wires.append(wire)
        return len(self.wires) - 1

    def _public_wire(self, value: LinearCombination) -> int:
        if value not in self._public_numbers:
            self._public_numbers[value] = self._append(Public(self.public.position(value), value.low, value.high))
        return self._public_numbers[value]

    def _wire(self, node: ScalarNode) -> Wire:
        if isinstance(node, DigitWire):
            return node.digit
        if isinstance(node, ScaledWire) and self._nodes.is_secret(node.factor):
            return Product((self.form(node.factor), self.form(node.operand)), node.source)
        if isinstance(node, ScaledWire):
            return Scaled(self._public_wire(node.factor), self.form(node.operand))
        if isinstance(node, ReadWire):
            strides, blocks = zip(*node.index, strict=True)
            return Read(node.name, node.place, node.start, tuple(map(self.form, blocks)), strides, node.source)
        assert isinstance(node, LookupWire)
        arguments, selector, front = [], None, 0
        for axis, leaf in enumerate(node.cut.leaves):
            if self._nodes.is_secret(leaf):
                arguments.append(self.form(leaf))
            else:
                selector, front = self._public_wire(leaf.shifted(-leaf.constant)), axis
        return Lookup(tuple(arguments), self._table(node.cut.table, front), node.source, selector)

    def _table(self, table: Lut, front: int) -> int:
        if (table, front) not in self._table_numbers:
            self._table_numbers[table, front] = len(self.tables)
            values = np.moveaxis(table.values, front, 0)
            values = values.astype(np.int64) if table.size <= _LARGEST_WORD_TABLE else values
            values.flags.writeable = False
            self.tables.append(values)
        return self._table_numbers[table, front]


_LARGEST_WORD_TABLE = 2**16
"""Tables are int64 up to this size, and past it the narrowest signed type that holds them."""
