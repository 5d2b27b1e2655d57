"""What a compiled program keeps of its plain graph, so that its assumptions can still be listed and checked."""

from pydantic import BaseModel, ConfigDict

from lathe.compiler.graph.model import Graph, in_order


class Assumption(BaseModel):
    model_config = ConfigDict(frozen=True)

    source: str
    low: int
    high: int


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


def list_assumptions(graph: Graph) -> list[Assumption]:
    """One that a loop repeats is listed once."""
    found = ((graph.source(name), *graph.nodes[name].assumed) for name in graph.assumptions)
    return [Assumption(source=source, low=low, high=high) for source, low, high in dict.fromkeys(found)]
