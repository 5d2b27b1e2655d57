"""Gives a program that was compiled from a graph on bits its integer ports."""

from collections.abc import Mapping

from lathe.compiler.frontends.circuits.model import Bus, Circuit
from lathe.compiler.graph import Int
from lathe.compiler.layout import Layout
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.port import Port
from lathe.compiler.storage import changed


def with_ports_of(circuit: Circuit, program: CompiledProgram) -> CompiledProgram:
    return with_ports(program, circuit.inputs, circuit.outputs, circuit.declared)


def with_ports(
    program: CompiledProgram, inputs: Mapping[str, Bus], outputs: Mapping[str, Bus], declared: Mapping[str, Int]
) -> CompiledProgram:
    """Returns the program with each array of bits joined into an integer port.

    No operation changes: an array of bits and an integer in binary are the same ciphertexts in the same order.
    """
    graph = program.graph
    taken = {name: changed(_joined(port, inputs[name]), **declared[name].ends) for name, port in graph.inputs.items()}
    given = {name: changed(result, port=_joined(result.port, outputs[name])) for name, result in graph.outputs.items()}
    return changed(program, inputs=declared, graph=changed(graph, inputs=taken, outputs=given))


def _joined(bits: Port, bus: Bus) -> Port:
    """Makes the port of an integer from that of its bits. If those are all one constant, their radix is 1."""
    if bits.in_slots:
        return changed(bits, shape=bus.shape, low=bus.declared.low, high=bus.declared.high, bits=bus.width)
    assert (bits.layout.offset, *bits.layout.radices) in ((0, 2), (0, 1), (1, 1))
    low = bus.declared.low + bits.layout.offset * ((1 << bus.width) - 1)
    layout = Layout(offset=low, radices=bits.layout.radices * bus.width)
    high = low + layout.capacity - 1
    return Port(shape=bus.shape, low=low, high=high, layout=layout, encodings=bits.encodings * bus.width)
