"""Gives a program that was compiled from a graph on bits the integer ports of its circuit."""

from typing import Any

from lathe.compiler.circuits.model import Bus, Circuit
from lathe.compiler.fhe.graph import FheGraph
from lathe.compiler.fhe.port import Port
from lathe.compiler.layout import Layout
from lathe.compiler.program import CompiledProgram


def with_ports_of(circuit: Circuit, program: CompiledProgram) -> CompiledProgram:
    """No operation changes: an array of bits and an integer in binary are the same ciphertexts in the same order."""
    graph = program.graph
    inputs = {name: _joined(port, circuit.inputs[name]) for name, port in graph.inputs.items()}
    outputs = {
        name: result.model_copy(update={"port": _joined(result.port, circuit.outputs[name])})
        for name, result in graph.outputs.items()
    }
    joined = FheGraph(**_fields(graph) | {"inputs": inputs, "outputs": outputs})
    return CompiledProgram(**_fields(program) | {"inputs": circuit.declared, "graph": joined})


def _joined(bits: Port, bus: Bus) -> Port:
    """If every bit is the same constant, its layout has that offset and the radix 1."""
    assert (bits.layout.offset, *bits.layout.radices) in ((0, 2), (0, 1), (1, 1))
    low = bus.declared.low + bits.layout.offset * ((1 << bus.width) - 1)
    layout = Layout(offset=low, radices=bits.layout.radices * bus.width)
    high = low + layout.capacity - 1
    return Port(shape=bus.shape, low=low, high=high, layout=layout, encodings=bits.encodings * bus.width)


def _fields(record: FheGraph | CompiledProgram) -> dict[str, Any]:
    return {name: getattr(record, name) for name in type(record).model_fields}
