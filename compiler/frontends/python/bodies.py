"""Cuts the body of a scan out of the nodes that tracing its step has recorded."""

from collections.abc import Sequence
from typing import NamedTuple

from lathe.compiler.frontends.python.recording import Recording
from lathe.compiler.graph import Graph, Int, Node
from lathe.compiler.graph.model import graph_of, in_order, is_checked
from lathe.compiler.graph.shapes import MOVES


class Body(NamedTuple):
    graph: Graph
    invariants: list[str]
    """What it reads from outside. Whatever no step changes is computed there, once."""
    feeds_tables: bool
    """Whether the next state depends on a table that the state indexes."""


def body_of(
    recording: Recording, first: int, carries: Sequence[str], slices: Sequence[str], outputs: Sequence[str]
) -> Body:
    """Takes the nodes from number `first` on that depend on the carries and the slices, which then expire."""
    nodes, inner = dict[str, Node](), {*carries, *slices}
    carried, through_tables = set(carries), set[str]()
    for name in recording.names_from(first):
        if name not in recording.expired and not inner.isdisjoint((node := recording.nodes[name]).args):
            inner.add(name)
            nodes[name] = node
            carried.update([] if carried.isdisjoint(node.args) else [name])
            if (name in carried and (node.table or node.body)) or not through_tables.isdisjoint(node.args):
                through_tables.add(name)
    recording.check_current(outputs)
    recording.expired |= inner
    checked = [name for name, node in nodes.items() if is_checked(recording, node)]
    nodes = {name: nodes[name] for name in in_order(nodes, [*checked, *outputs])}
    read = dict.fromkeys([*outputs, *(each for node in nodes.values() for each in node.names)])
    inputs, invariants = {name: recording.inputs[name] for name in (*carries, *slices)}, []
    for name in (each for each in read if each not in inner):
        if constant := _constant_part(recording, name):
            nodes = constant | nodes
            continue
        invariants.append(name)
        is_boolean = name in recording.nodes and recording.nodes[name].kind == "boolean"
        inputs[own := f"{name}'" if is_boolean else name] = Int(*recording.ranges.hull(name), recording.shapes[name])
        if is_boolean:
            nodes = {name: Node(op="ne", args=(own, 0), kind="boolean", source=recording.nodes[name].source)} | nodes
    named = {
        f"state{place}" if place < len(carries) else f"y{place - len(carries)}": each
        for place, each in enumerate(outputs)
    }
    graph = graph_of(recording, nodes, inputs, named, name="step")
    return Body(graph, invariants, not through_tables.isdisjoint(outputs[: len(carries)]))


def _constant_part(recording: Recording, name: str) -> dict[str, Node]:
    """The nodes of a constant, or of moves of one. There are none for any other value."""
    found: dict[str, Node] = {}
    while (node := recording.nodes.get(name)) and node.op in MOVES and len(node.names) == 1:
        found, name = {name: node} | found, node.names[0]
    return {name: node} | found if node and node.value is not None else {}
