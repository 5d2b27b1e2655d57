"""Collects the wires and tables of a network, and drops those that no output turns out to need."""

from dataclasses import replace

import numpy as np

from lathe.compiler.graph import Graph
from lathe.compiler.layout import Layout
from lathe.compiler.linear import LinearCombination
from lathe.compiler.network import Lookup, Network, Output, Public, Read, Table, Wire
from lathe.compiler.network.liveness import live_wires, output_digits
from lathe.compiler.network.rewiring import Rewiring
from lathe.compiler.scalar.luts import Lut
from lathe.compiler.scalar.nodes import ScalarGraph, ScalarNode
from lathe.compiler.tfhe.lowering.public import PublicScalars

_LARGEST_WORD_TABLE = 2**16
"""Tables are int64 up to this size, and past it the narrowest signed type that holds them."""


class WireList:
    """The wires and tables of a network that is being built. Each secret wire gets a scalar node that stands for it, so
    that lowering can go on computing with it.
    """

    def __init__(self, nodes: ScalarGraph) -> None:
        self._nodes, self._wires, self._tables = nodes, list[Wire](), list[Table]()
        self._by_node: dict[int, int] = {}
        self._by_wire: dict[int, int] = {}
        self._by_public_value: dict[LinearCombination, int] = {}
        self._by_lut: dict[tuple[Lut, int], int] = {}

    def add(self, wire: Wire, low: int, high: int) -> LinearCombination:
        """Adds a secret wire whose value lies in low..high, and returns that value."""
        self._by_node[len(self._nodes)], self._by_wire[len(self._wires)] = len(self._wires), len(self._nodes)
        self._wires.append(wire)
        return self._nodes.new(ScalarNode(low, high, secret=True))

    def public(self, value: LinearCombination) -> int:
        """Returns the number of the wire that holds a public value. `network` sets its place in the public vector."""
        if value not in self._by_public_value:
            self._by_public_value[value] = len(self._wires)
            self._wires.append(Public(0, value.low, value.high))
        return self._by_public_value[value]

    def over_wires(self, value: LinearCombination) -> LinearCombination:
        """Restates a combination of nodes, each of which is public or stands for a wire, by the numbers of wires."""
        numbers, public = self._by_node, self._nodes.value
        terms = [(numbers[i] if i in numbers else self.public(public(i)), weight) for i, weight in value.terms]
        return LinearCombination(tuple(sorted(terms)), value.constant, value.low, value.high)

    def over_nodes(self, value: LinearCombination) -> LinearCombination:
        """Restates a combination of secret wires by the nodes that stand for them."""
        return value._replace(terms=tuple((self._by_wire[wire], weight) for wire, weight in value.terms))

    def table(self, lut: Lut, front: int) -> int:
        """Returns the number of the table that holds a LUT with the axis `front` moved first."""
        if (lut, front) not in self._by_lut:
            self._by_lut[lut, front] = len(self._tables)
            values = np.moveaxis(lut.values, front, 0)
            values = values.astype(np.int64) if lut.size <= _LARGEST_WORD_TABLE else values
            values.flags.writeable = False
            self._tables.append(values)
        return self._by_lut[lut, front]

    def network(self, graph: Graph, layouts: dict[str, Layout], outputs: dict[str, Output]) -> Network:
        """Finishes the network of a graph. The digits of the outputs are combinations of wires."""
        live, public = live_wires(self._wires, output_digits(outputs)), PublicScalars(graph, self._nodes)
        for value, number in self._by_public_value.items():
            if number in live:
                self._wires[number] = Public(public.position(value), value.low, value.high)
        network = Network(graph.inputs, layouts, public.builder.graph(), self._wires, self._tables, outputs)
        if len(live) < len(self._wires):
            network = _without_unused_tables(Rewiring(network).network(live))
        return replace(network, sent={wire.name: "glwe" for wire in network.wires if isinstance(wire, Read)})


def _without_unused_tables(network: Network) -> Network:
    used: dict[int, int] = {}
    wires = [
        replace(wire, table=used.setdefault(wire.table, len(used))) if isinstance(wire, Lookup) else wire
        for wire in network.wires
    ]
    return replace(network, wires=wires, tables=[network.tables[table] for table in used])
