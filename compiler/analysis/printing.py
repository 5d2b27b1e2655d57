"""Prints a graph as text: one line for each node, with its kind, its shape and its proven range."""

from collections.abc import Iterator

from lathe.compiler.analysis.bounds import is_uniform
from lathe.compiler.analysis.ranges import Ranges, ranges_of
from lathe.compiler.graph import Array, Graph, Node

LONGEST_LIST = 8
"""A longer array is shown by its shape alone."""
_SHOWN_APART = {"op", "args", "kind", "source"}


def show(graph: Graph) -> str:
    return "\n  ".join([f"graph {graph.name}", *_lines(graph)]) + "\n"


def _lines(graph: Graph) -> Iterator[str]:
    ranges = ranges_of(graph)
    yield from (f"input {name}: {_type(graph, ranges, name)}" for name in graph.inputs)
    for name in graph.order:
        node = graph.nodes[name]
        comment = f"  # {node.source}" if node.source else ""
        if node.body is None:
            yield f"{name}: {_type(graph, ranges, name)} = {_operation(node)}{comment}"
        else:
            yield f"{name} = {_operation(node)} {{{comment}"
            yield from (f"  {line}" for line in _lines(ranges.body(name)))
            yield "}"
    yield from (f"output {output} = {name}" for output, name in graph.outputs.items())


def _type(graph: Graph, ranges: Ranges, name: str) -> str:
    kind = "bool" if name in graph.nodes and graph.nodes[name].kind else "int"
    shape = _value(list(graph.shapes[name]) or "")
    low, high = ranges.hull(name)
    varying = "" if is_uniform(ranges.of(name)) else " by element"
    return f"{'secret' if ranges.is_secret(name) else 'public'} {kind}{shape} {low}..{high}{varying}"


def _operation(node: Node) -> str:
    fields = {name: each for name, each in vars(node).items() if each is not None and name not in _SHOWN_APART}
    return " ".join([node.op, *map(str, node.args), *(f"{name}={_value(each)}" for name, each in fields.items())])


def _value(value: object) -> str:
    if isinstance(value, Array) and value.values.size > LONGEST_LIST:
        return f"<{'×'.join(map(str, value.values.shape))}>"
    return str(value.values.tolist() if isinstance(value, Array) else value).replace(" ", "")
