"""Circuits as plain graphs.

A graph *on bits* has an array of 0 and 1 for each port, whose last axis holds the binary digits of the value less the
port's lowest. They are the digits that are encrypted, so the top bit of a signed port is complemented.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lathe.compiler.frontends.circuits.model import Bus, Circuit, spans
from lathe.compiler.graph import Array, Graph, Int, Node, Table
from lathe.compiler.graph.arrays import Values

Value = str | int


class Writer:
    """Adds nodes to a graph, each once."""

    def __init__(self, inputs: Mapping[str, Bus]) -> None:
        self.inputs, self.source = inputs, ""
        self.nodes: dict[str, Node] = {}
        self.tables: dict[str, Table] = {}
        self._names: dict[str, str] = {}

    def __call__(self, op: str, *args: Value, **fields: Any) -> str:
        if (name := self._names.get(key := repr((op, args, fields)))) is None:
            arrays = {field: array(fields.pop(field)) for field in ("value", "indices") if field in fields}
            node = Node(op=op, args=args, source=self.source or None, **fields, **arrays)
            name = self._names[key] = self.add(node)
        return name

    def add(self, node: Node) -> str:
        name = f"n{len(self.nodes)}"
        while name in self.inputs:
            name += "_"
        self.nodes[name] = node
        return name

    def input_bit(self, port: str, index: int) -> str:
        digit, bus = self("gather", port, indices=index), self.inputs[port]
        return self("sub", 1, digit) if bus.signed and (index + 1) % bus.width == 0 else digit

    def on_bits(self, circuit: Circuit, bits: Sequence[Value]) -> Graph:
        """Returns the finished graph on bits. `bits` are those of all the outputs, port after port."""
        outputs = {}
        for name, span in spans(circuit.outputs).items():
            bus, digits = circuit.outputs[name], list(bits[span])
            for top in range(bus.width - 1, bus.bits, bus.width) if bus.signed else ():
                digits[top] = self("sub", 1, digits[top])
            outputs[name] = self("gather", *digits, indices=np.arange(bus.bits).reshape(*bus.shape, -1).tolist())
        inputs = {name: Int(0, 1, (*bus.shape, bus.width)) for name, bus in circuit.inputs.items()}
        return self.graph(circuit, inputs, outputs)

    def graph(self, circuit: Circuit, inputs: dict[str, Int], outputs: dict[str, str]) -> Graph:
        lines = dict(circuit.lines)
        return Graph(
            name=circuit.name, inputs=inputs, tables=self.tables, nodes=self.nodes, outputs=outputs, lines=lines
        )


def array(values: object) -> Array:
    return Array(np.array(values, dtype=object))


def as_digits(ports: Mapping[str, Bus], bits: Sequence[int]) -> dict[str, Values]:
    """Splits the bits of all those ports into one array for each, as a graph on bits holds them."""
    arrays = {name: np.reshape(bits[span], (*ports[name].shape, -1)) for name, span in spans(ports).items()}
    for name, digits in arrays.items():
        digits[..., -1] ^= ports[name].signed
    return arrays


def plain_graph(circuit: Circuit) -> Graph:
    """Returns the circuit as a plain graph with its own integer ports."""
    inner, write = graph_on_bits(circuit), Writer(circuit.inputs)
    names = {}
    for name, bus in circuit.inputs.items():
        column = write("reshape", write("sub", name, bus.declared.low), shape=(*bus.shape, 1))
        names[name] = write("mod", write("rshift", column, write("constant", value=list(range(bus.width)))), 2)
    write.tables = inner.tables
    for name in inner.order:
        args = tuple(names[each] if isinstance(each, str) else each for each in inner.nodes[name].args)
        names[name] = write.add(inner.nodes[name].model_copy(update={"args": args}))
    outputs = {}
    for name, bus in circuit.outputs.items():
        weights = write("constant", value=[1 << place for place in range(bus.width)])
        outputs[name] = write("add", write("matmul", names[inner.outputs[name]], weights), bus.declared.low)
    return write.graph(circuit, circuit.declared, outputs)


def graph_on_bits(circuit: Circuit) -> Graph:
    """Returns the circuit as a graph on bits: in word-level arithmetic if it has that, and otherwise gate by gate."""
    if circuit.words:
        return circuit.words
    write, logic = Writer(circuit.inputs), circuit.logic
    nodes = [write.input_bit(name, index) for name, bus in circuit.inputs.items() for index in range(bus.bits)]

    def value(literal: int) -> Value:
        if literal < 2:
            return literal
        return write("sub", 1, nodes[literal // 2 - 1]) if literal & 1 else nodes[literal // 2 - 1]

    for (xor, left, right), write.source in zip(logic.gates(), logic.sources, strict=True):
        nodes.append(write("xor" if xor else "and", value(left), value(right)))
    return write.on_bits(circuit, [value(literal) for literal in logic.outputs.tolist()])
