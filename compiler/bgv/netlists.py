"""Netlists in BGV, gate by gate."""

from dataclasses import replace

from lathe.compiler.frontends.circuits.model import Circuit
from lathe.compiler.frontends.circuits.plain_graphs import graph_on_bits
from lathe.compiler.graph import Graph


def gates_of(circuit: Circuit) -> Graph:
    """Returns a circuit's gates as a graph, in which each port is an array of its bits in two's complement."""
    inputs, outputs = (
        {name: replace(bus, signed=False) for name, bus in ports.items()} for ports in (circuit.inputs, circuit.outputs)
    )
    return graph_on_bits(replace(circuit, inputs=inputs, outputs=outputs, words=None))
