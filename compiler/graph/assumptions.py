"""What a compiled program keeps of its plain graph, so that its assumptions can still be listed and checked."""

from collections.abc import Container

from pydantic import BaseModel, ConfigDict

from lathe.compiler.graph.model import Graph, graph_of, in_order
from lathe.compiler.graph.node import Node
from lathe.errors import InputError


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
    return graph_of(graph, nodes, graph.inputs, {}, name=graph.name)


def assumed_of(graph: Graph, inputs: Container[str]) -> Graph | None:
    """The part of an `assumed_part` that reads only those inputs."""
    known = {name: declared for name, declared in graph.inputs.items() if name in inputs}
    if len(known) == len(graph.inputs):
        return graph
    nodes: dict[str, Node] = {}
    for name in graph.order:
        if all(read in nodes or read in known for read in graph.nodes[name].names):
            nodes[name] = graph.nodes[name]
    return assumed_part(graph_of(graph, nodes, known, {}, name=graph.name))


def inputs_of_assumptions(graph: Graph) -> dict[str, frozenset[str]]:
    """The inputs that each assumption depends on."""
    reads = {name: frozenset([name]) for name in graph.inputs}
    for name in graph.order:
        reads[name] = frozenset[str]().union(*(reads[read] for read in graph.nodes[name].names))
    return {name: reads[name] for name in graph.assumptions}


def list_assumptions(graph: Graph) -> list[Assumption]:
    """Lists a graph's assumptions, including those in the bodies of scans. One that a loop repeats is listed once."""
    found: list[Assumption] = []
    for name in graph.assumptions:
        if (node := graph.nodes[name]).body:
            found += list_assumptions(graph.bodies[node.body])
        else:
            found.append(Assumption(source=graph.source(name), low=node.promised.low, high=node.promised.high))
    return list(dict.fromkeys(found))
