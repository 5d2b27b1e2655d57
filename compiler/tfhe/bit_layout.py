"""Implements `--layout bits` for TFHE, in which each bit of a secret input or of an output is one ciphertext."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count, filterfalse

from lathe.compiler.frontends.circuits.bit_ports import with_ports
from lathe.compiler.frontends.circuits.model import Bus
from lathe.compiler.frontends.circuits.plain_graphs import array
from lathe.compiler.graph import Graph, Int, Node
from lathe.compiler.graph.declaration import bit_width
from lathe.compiler.linear import hull_of
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.scalar.scalarize import scalarize
from lathe.compiler.storage import changed


@dataclass(frozen=True)
class OnBits:
    """A graph restated on the bits of its ports, with what is needed to give its program the original ports."""

    source: Graph
    graph: Graph
    """The graph whose ports are arrays of bits, as `circuits.plain_graphs` defines them."""
    inputs: Mapping[str, Bus]
    outputs: Mapping[str, Bus]

    def joined(self, program: CompiledProgram) -> CompiledProgram:
        """Gives the program that was compiled from `graph` the ports of the source."""
        return with_ports(program, self.inputs, self.outputs, self.source.inputs)


def _ranges_of_ports(source: Graph) -> dict[str, tuple[int, int]]:
    scalarizer, ranges = scalarize(source), {name: (each.low, each.high) for name, each in source.inputs.items()}
    for name in set(source.outputs.values()) - set(ranges):
        ranges[name] = hull_of(scalarizer.elements(name))
    return ranges


def on_bits(source: Graph) -> OnBits:
    """Wraps a graph in nodes that join the bits of each secret input, and that split each output into bits."""
    ranges, nodes = _ranges_of_ports(source), dict[str, Node]()
    fresh = filterfalse(source.shapes.__contains__, map("${}".format, count()))

    def add(node: Node, at: str | None = None) -> str:
        nodes[added := next(fresh)] = node.model_copy(update={"source": at and source.source(at)})
        return added

    def bus(name: str) -> Bus:
        return Bus(bit_width(*ranges[name]), ranges[name][0] < 0, source.shapes[name])

    inputs, values = {name: bus(name) for name, each in source.inputs.items() if each.secret}, {}
    for name, each in inputs.items():
        weights = add(Node(op="constant", value=array([1 << place for place in range(each.width)])))
        value = add(Node(op="add", args=(add(Node(op="matmul", args=(name, weights)), name), each.declared.low)), name)
        if each.declared != source.inputs[name]:
            value = add(Node(op="assume", args=(value,), **source.inputs[name].ends), name)
        values[name] = value
    for name, node in source.nodes.items():
        args = tuple(values.get(each, each) if isinstance(each, str) else each for each in node.args)
        nodes[name] = node.model_copy(update={"args": args})
    outputs, digits = {output: bus(name) for output, name in source.outputs.items()}, {}
    for output, name in source.outputs.items():
        each = outputs[output]
        value = add(Node(op="sub", args=(values.get(name, name), each.declared.low)), name)
        column = add(Node(op="reshape", args=(value,), shape=(*each.shape, 1)), name)
        shifted = Node(op="rshift", args=(column, add(Node(op="constant", value=array(list(range(each.width)))))))
        digits[output] = add(Node(op="mod", args=(add(shifted, name), 2)), name)
    declared = source.inputs | {name: Int(0, 1, (*each.shape, each.width)) for name, each in inputs.items()}
    return OnBits(source, changed(source, inputs=declared, nodes=nodes, outputs=digits), inputs, outputs)
