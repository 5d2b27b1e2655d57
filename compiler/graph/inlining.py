"""Replaces scans by a copy of their body for each step."""

from collections.abc import Container, Mapping
from itertools import count
from math import prod
from typing import TypeVar

from lathe.compiler.graph.model import Graph, Table, graph_of, in_order
from lathe.compiler.graph.node import Node
from lathe.compiler.graph.shapes import contiguous_strides

MAX_UNROLLED_NODES = 2**21

T = TypeVar("T")


def with_scans_unrolled(graph: Graph, names: Container[str] | None = None) -> Graph:
    """The same program with plain nodes for the scans of those names, or for all scans, nested ones included.

    Every other node keeps its name, and so does each `result`.
    """
    chosen = [name for name, node in graph.nodes.items() if node.body and (names is None or name in names)]
    if not chosen:
        return graph
    inlining, total = _Inlining(graph), 0
    for name in chosen:
        if (total := total + _unrolled_size(graph, graph.nodes[name])) > MAX_UNROLLED_NODES:
            problem = f"this scan is too long to unroll: it makes more than {MAX_UNROLLED_NODES:,} operations"
            raise graph.error(graph.source(name), problem)
    results = {name: list[str | int]() for name in chosen}
    for name in in_order(graph.nodes, graph.nodes):
        node = graph.nodes[name]
        if name in results:
            results[name] = inlining.unrolled(node)
        elif node.index is not None and node.names[0] in results:
            value = results[node.names[0]][node.index]
            inlining.nodes[name] = Node(op="reshape", args=(value,), shape=graph.shapes[name], source=node.source)
        else:
            inlining.nodes[name] = node
    flat = graph_of(inlining, inlining.nodes, graph.inputs, graph.outputs, name=graph.name, returns=graph.returns)
    return with_scans_unrolled(flat) if names is None else flat


def unrolled_size(graph: Graph) -> int:
    """Counts the nodes that unrolling would make of a graph's scans."""
    return sum(_unrolled_size(graph, node) for node in graph.nodes.values() if node.body)


def _unrolled_size(graph: Graph, scan: Node) -> int:
    loop = scan.loop
    body = graph.bodies[loop.body]
    inner = sum(_unrolled_size(body, node) if node.body else 1 for node in body.nodes.values())
    return loop.length * (inner + loop.sliced + len(body.outputs) - loop.carries or 1)


class _Inlining:
    def __init__(self, graph: Graph) -> None:
        self.inputs, self.shapes = graph.inputs, graph.shapes
        self.nodes: dict[str, Node] = {}
        self.tables: dict[str, Table] = dict(graph.tables)
        self.bodies, self.lines = dict(graph.bodies), dict(graph.lines)
        taken = {*graph.shapes, *graph.tables, *graph.bodies}
        self._fresh = (name for number in count() if (name := f"@{number}") not in taken)

    def unrolled(self, scan: Node) -> list[str | int]:
        """Adds the nodes of every step, and gives the scan's results."""
        loop = scan.loop
        body, (carries, sliced, invariants) = self.bodies[loop.body], loop.split(scan.args)
        tables, bodies = self._adopted(body.tables, self.tables), self._adopted(body.bodies, self.bodies)
        self.lines |= body.lines
        shapes = loop.split(declared.shape for declared in body.inputs.values())[1]
        outputs, steps = list(body.outputs.values()), list[list[str | int]]()
        copies: dict[tuple[str, tuple[str | int, ...]], str] = {}  # What no step changes is made once.
        for step in range(loop.length):
            slices = [
                self._add(
                    scan, "view", array, offset=step * prod(shape), shape=shape, strides=contiguous_strides(shape)
                )
                for array, shape in zip(sliced, shapes, strict=True)
            ]
            values = dict(zip(body.inputs, [*carries, *slices, *invariants], strict=True))
            for name in body.order:
                node = body.nodes[name]
                args = tuple(values[each] if isinstance(each, str) else each for each in node.args)
                if (name, args) not in copies:
                    copy = copies[name, args] = next(self._fresh)
                    renamed = {"table": tables.get(node.table or ""), "body": bodies.get(node.body or "")}
                    self.nodes[copy] = node.model_copy(update={"args": args, "source": body.source(name), **renamed})
                values[name] = copies[name, args]
            carries = [values[name] for name in outputs[: loop.carries]]
            steps.append([values[name] for name in outputs[loop.carries :]])
        stacks = zip(outputs[loop.carries :], zip(*steps, strict=True), strict=True)
        return [*carries, *(self._joined(scan, parts, bool(body.shapes[name])) for name, parts in stacks)]

    def _joined(self, scan: Node, parts: tuple[str | int, ...], arrays: bool) -> str:
        """Adds a node that has the elements of all the parts in order. Its shape is left for the caller to set."""
        if arrays:
            return self._add(scan, "concatenate", *parts)
        return self._add(scan, "gather", *parts, indices=range(len(parts)))

    def _adopted(self, own: Mapping[str, T], shared: dict[str, T]) -> dict[str, str]:
        names = {name: next(self._fresh) for name in own}
        shared.update((names[name], item) for name, item in own.items())
        return names

    def _add(self, scan: Node, op: str, *args: str | int, **fields: object) -> str:
        self.nodes[name := next(self._fresh)] = Node.model_validate(
            {"op": op, "args": args, "source": scan.source, **fields}
        )
        return name
