"""What a compiled program keeps of its plain graph, so that its assumptions can still be listed and checked."""

from collections.abc import Container

from pydantic import BaseModel, ConfigDict

from lathe.compiler.graph.model import Graph, in_order
from lathe.compiler.graph.node import Node
from lathe.optimizer.errors import InputError


class Assumption(BaseModel):
    model_config = ConfigDict(frozen=True)

    source: str
    low: int
    high: int


def never_holds(promised: tuple[int, int], proven: tuple[int, int], stride: int = 1) -> InputError:
    steps = f" in steps of {stride}" if stride > 1 else ""
    details = f"It promises {promised[0]}..{promised[1]}, and the value spans {proven[0]}..{proven[1]}{steps}."
    return InputError(f"this assumption can never hold\n{details}")


def assumed_part(graph: Graph) -> Graph | None:
    """A graph with no outputs, whose evaluation checks the assumptions. None if there are none."""
    if not graph.assumptions:
        return None
    nodes = {name: graph.nodes[name] for name in in_order(graph.nodes, graph.assumptions)}
    sources = {graph.nodes[name].source for name in graph.assumptions}
    return Graph(
        name=graph.name,
        inputs=graph.inputs,
        tables={node.table: graph.tables[node.table] for node in nodes.values() if node.table},
        nodes=nodes,
        outputs={},
        lines={source: text for source, text in graph.lines.items() if source in sources},
    )


def assumed_of(graph: Graph, inputs: Container[str]) -> Graph | None:
    """The part of an `assumed_part` that reads only those inputs."""
    known = {name: declared for name, declared in graph.inputs.items() if name in inputs}
    if len(known) == len(graph.inputs):
        return graph
    nodes: dict[str, Node] = {}
    for name in graph.order:
        if all(read in nodes or read in known for read in graph.nodes[name].names):
            nodes[name] = graph.nodes[name]
    return assumed_part(
        Graph(name=graph.name, inputs=known, tables=graph.tables, nodes=nodes, outputs={}, lines=graph.lines)
    )


def list_assumptions(graph: Graph) -> list[Assumption]:
    """One that a loop repeats is listed once."""
    found = ((graph.source(name), *graph.nodes[name].assumed) for name in graph.assumptions)
    return [Assumption(source=source, low=low, high=high) for source, low, high in dict.fromkeys(found)]
