"""Netlists in BGV, gate by gate."""

from dataclasses import replace

from lathe.compiler.frontends.circuits.model import Bus, Circuit
from lathe.compiler.frontends.circuits.plain_graphs import graph_on_bits
from lathe.compiler.graph import Graph
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.port import Port
from lathe.compiler.storage import changed


def gates_of(circuit: Circuit) -> Graph:
    """Returns a circuit's gates as a graph, in which each port is an array of its bits in two's complement."""
    inputs, outputs = (
        {name: replace(bus, signed=False) for name, bus in ports.items()} for ports in (circuit.inputs, circuit.outputs)
    )
    return graph_on_bits(replace(circuit, inputs=inputs, outputs=outputs, words=None))


def with_ports_of(circuit: Circuit, program: CompiledProgram) -> CompiledProgram:
    """Gives the program the circuit's integer ports. An array of bits and an integer in bits have the same items."""
    graph = program.graph
    inputs = {name: _joined(port, circuit.inputs[name]) for name, port in graph.inputs.items()}
    outputs = {
        name: changed(result, port=_joined(result.port, circuit.outputs[name]))
        for name, result in graph.outputs.items()
    }
    return changed(program, inputs=circuit.declared, graph=changed(graph, inputs=inputs, outputs=outputs))


def _joined(bits: Port, bus: Bus) -> Port:
    return changed(bits, shape=bus.shape, low=bus.declared.low, high=bus.declared.high, bits=bus.width)
