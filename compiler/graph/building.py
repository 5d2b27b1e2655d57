"""Builds a graph node by node, for passes that rewrite one graph into another."""

from collections.abc import Container, Mapping, Sequence
from math import prod
from typing import Any

from lathe.compiler.graph.declaration import Int
from lathe.compiler.graph.kinds import gives_boolean
from lathe.compiler.graph.limits import Shape
from lathe.compiler.graph.model import Graph, assumptions_in, graph_of, in_order, shape_in
from lathe.compiler.graph.node import Node
from lathe.compiler.graph.shapes import contiguous_strides

Argument = str | int


class Builder:
    """Builds a new graph, which takes its name, tables, bodies and source lines from `original`."""

    def __init__(self, original: Graph, inputs: Mapping[str, Int]) -> None:
        self.original, self.inputs = original, dict(inputs)
        self.nodes: dict[str, Node] = {}
        self.tables, self.bodies, self.lines = original.tables, dict(original.bodies), original.lines
        self.shapes: dict[str, Shape] = {name: declared.shape for name, declared in inputs.items()}
        self.source: str | None = None
        """The line that new nodes are given."""

    def shape(self, argument: Argument) -> Shape:
        return self.shapes[argument] if isinstance(argument, str) else ()

    def add(self, op: str, *args: Argument, **fields: Any) -> str:
        return self._record(Node(op=op, args=args, source=self.source, **fields), marked=True)

    def like(self, node: Node, *args: Argument, **fields: Any) -> str:
        """Adds a copy of a node, with other arguments and those fields changed."""
        return self._record(node.model_copy(update={"args": args, "source": self.source, **fields}), bool(node.kind))

    def _record(self, node: Node, marked: bool) -> str:
        """Adds a node and returns its name. If `marked`, it is marked as a Boolean wherever its arguments' kinds show
        that.
        """
        if (kind := "boolean" if marked and gives_boolean(node, self.nodes) else None) != node.kind:
            node = node.model_copy(update={"kind": kind})
        name = _unused(f"%{len(self.nodes)}", self.shapes)
        self.nodes[name], self.shapes[name] = node, shape_in(self, node, self.shapes)
        return name

    def declare(self, declared: Int) -> str:
        """Adds an input."""
        name = _unused(f"x{len(self.inputs)}", self.shapes)
        self.inputs[name], self.shapes[name] = declared, declared.shape
        return name

    def scan(self, body: Graph, args: Sequence[Argument], carries: int, sliced: int, length: int) -> str:
        self.bodies[name := _unused(f"body{len(self.bodies)}", self.bodies)] = body
        return self.add("scan", *args, body=name, carries=carries, sliced=sliced, length=length)

    def reshape(self, value: Argument, shape: Shape) -> Argument:
        if isinstance(value, str) and value in self.nodes and self.nodes[value].op == "reshape":
            value = self.nodes[value].args[0]
        return value if self.shape(value) == shape else self.add("reshape", value, shape=shape)

    def view(self, value: Argument, offset: int, shape: Shape, strides: Sequence[int]) -> Argument:
        """A strided view, or a reshape if it reads every element in order."""
        steps = zip(shape, strides, contiguous_strides(shape), strict=True)
        if prod(shape) == prod(self.shape(value)) and all(length == 1 or a == b for length, a, b in steps):
            return self.reshape(value, shape)
        return self.add("view", value, offset=offset, shape=shape, strides=tuple(strides))

    def repeat(self, value: Argument, count: int) -> Argument:
        """`count` copies along a new first axis."""
        shape = self.shape(value)
        return self.view(value, 0, (count, *shape), (0, *contiguous_strides(shape)))

    def move_axis(self, value: Argument, start: int, end: int) -> Argument:
        axes = list(range(len(self.shape(value))))
        axes.insert(end % len(axes), axes.pop(start))
        return value if axes == sorted(axes) else self.add("transpose", value, axes=tuple(axes))

    def finish(self, outputs: Mapping[str, Argument]) -> Graph:
        """The graph of those outputs and the assumptions, without what they do not need."""
        named = {
            key: each if isinstance(each, str) else self.add("constant", value=each) for key, each in outputs.items()
        }
        needed = set(in_order(self.nodes, [*assumptions_in(self), *named.values()]))
        nodes = {name: node for name, node in self.nodes.items() if name in needed}
        returns = self.original.returns if named.keys() == self.original.outputs.keys() else "dict"
        return graph_of(self, nodes, self.inputs, named, name=self.original.name, returns=returns)


def _unused(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "'"
    return name
