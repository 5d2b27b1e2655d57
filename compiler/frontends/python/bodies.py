"""Cuts the body of a scan out of the nodes that tracing its step has recorded."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from lathe.compiler.frontends.python.recording import Recording
from lathe.compiler.graph import Graph, Int, Node
from lathe.compiler.graph.model import Draft, graph_of, in_order, is_checked
from lathe.compiler.graph.shapes import MOVES


class Body(NamedTuple):
    graph: Graph
    invariants: list[str]
    """The values that it reads from outside the scan. Whatever no step changes is computed there, once."""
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


class Numbering:
    """Gives two values the same number if they are computed in the same way, whatever their nodes are called."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self._first = recording, len(recording.nodes)
        self._numbers: dict[Hashable, int] = {}

    def of_body(self, body: Body) -> Hashable:
        """Returns a key for a body's results and for what it reads from outside. Nodes that are older than the
        numbering go by name.
        """
        recording = self._recording
        newer = {name: recording.nodes[name] for name in recording.names_from(self._first)}
        return self._of_graph(body.graph), self._of(recording, newer, body.invariants, {})

    def _of_graph(self, graph: Graph) -> Hashable:
        places: dict[str | int, Hashable] = {name: ("input", place) for place, name in enumerate(graph.inputs)}
        return self._of(graph, graph.nodes, list(graph.outputs.values()), places)

    def _of(
        self, draft: Draft, nodes: Mapping[str, Node], wanted: Sequence[str], found: dict[str | int, Hashable]
    ) -> Hashable:
        for name in in_order(nodes, wanted):
            node = nodes[name]
            arguments = tuple(found.get(each, each) for each in node.args)
            fields = [value for field, value in vars(node).items() if field not in ("args", "source", "body")]
            key = (*arguments, *fields, node.body and self._of_graph(draft.bodies[node.body]))
            is_alias = node.op == "assume"
            found[name] = arguments[0] if is_alias else ("node", self._numbers.setdefault(key, len(self._numbers)))
        return tuple(found.get(name, name) for name in wanted)


def _constant_part(recording: Recording, name: str) -> dict[str, Node]:
    """Returns the nodes of a constant, or of moves of one, and none for any other value."""
    found: dict[str, Node] = {}
    while (node := recording.nodes.get(name)) and node.op in MOVES and len(node.names) == 1:
        found, name = {name: node} | found, node.names[0]
    return {name: node} | found if node and node.value is not None else {}
