"""One range for all the elements of each array. It is looser than TFHE's analysis, but costs nothing per element."""

from collections.abc import Iterator
from math import prod

import numpy as np

from lathe.compiler.graph import Graph, Node
from lathe.compiler.graph.arithmetic import FOLDS, SCANS
from lathe.compiler.graph.arrays import ends
from lathe.compiler.graph.assumptions import never_holds
from lathe.compiler.graph.limits import check_bits
from lathe.compiler.graph.shapes import MOVES
from lathe.compiler.lowering.intervals import BOUNDS, Interval
from lathe.optimizer.errors import InputError

COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")


def hull(*ranges: Interval) -> Interval:
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def interval(op: str, *ranges: Interval) -> Interval:
    """Of an elementwise operation."""
    (low, high), other = ranges[0], ranges[-1]
    match op:
        case "add":
            return low + other[0], high + other[1]
        case "sub":
            return low - other[1], high - other[0]
        case "neg":
            return -high, -low
        case "invert":
            return ~high, ~low
        case "where":
            return hull(*ranges[1:])
    return (0, 1) if op in COMPARISONS else BOUNDS[op](*ranges)


def ranges_in(graph: Graph) -> dict[str, Interval]:
    return dict(each_range(graph))


def each_range(graph: Graph) -> Iterator[tuple[str, Interval]]:
    """Of each input, and then of each node that is needed."""
    found = {name: (declared.low, declared.high) for name, declared in graph.inputs.items()}
    yield from found.items()
    for name in graph.order:
        node = graph.nodes[name]
        try:
            ranges = [found[each] if isinstance(each, str) else (each, each) for each in node.args]
            found[name] = _range(graph, name, node, ranges)
            check_bits(max(end.bit_length() for end in found[name]))
        except InputError as error:
            raise graph.error(graph.source(name), str(error)) from None
        yield name, found[name]


def _range(graph: Graph, name: str, node: Node, ranges: list[Interval]) -> Interval:
    if node.value is not None or node.table is not None:
        values = (node.value or graph.tables[node.table or ""].values).values
        return ends(values)
    if node.op == "assume":
        low, high = max(ranges[0][0], node.assumed[0]), min(ranges[0][1], node.assumed[1])
        if low > high:
            raise never_holds(node.assumed, ranges[0])
        return low, high
    if node.op in MOVES:
        return hull(*ranges)
    if node.op in ("sort", "index", "choose"):
        return ranges[0]
    if node.op in ("any", "all"):
        return 0, 1
    shape = graph.shapes[node.args[0]] if isinstance(node.args[0], str) else ()
    if node.op in ("matmul", "correlate"):
        return _sum_of_products(graph, node, ranges, shape)
    if node.op in SCANS:
        count = shape[-1 if node.axis is None else node.axis]
        return hull(ranges[0], *(_repeated(SCANS[node.op], ranges[0], max(count - less, 1)) for less in (0, 1)))
    if node.op in (*FOLDS, "argmin", "argmax"):
        count = prod(shape) // max(prod(graph.shapes[name]), 1)
        return _repeated(FOLDS[node.op], ranges[0], count) if node.op in FOLDS else (0, max(count - 1, 0))
    if node.op == "mul" and node.args[0] == node.args[1]:
        return interval("pow", ranges[0], (2, 2))
    return interval(node.op, *ranges)


def _repeated(op: str, one: Interval, count: int) -> Interval:
    if op != "mul":
        return (count * one[0], count * one[1]) if op == "add" else one
    if count < 2:
        return one if count else (1, 1)
    half = _repeated(op, one, count // 2)
    check_bits(max(end.bit_length() for end in half))
    return interval(op, interval(op, half, half), one if count % 2 else (1, 1))


def _sum_of_products(graph: Graph, node: Node, ranges: list[Interval], left: tuple[int, ...]) -> Interval:
    """Constant weights count at their own sizes."""
    for side, argument in enumerate(node.args):
        constant = graph.nodes[argument].value if argument in graph.nodes else None
        if constant and constant.values.size and (side or node.op == "matmul"):
            weights, (low, high) = constant.values.astype(object), ranges[1 - side]
            axis = None if node.op == "correlate" else -2 if side and weights.ndim > 1 else -1
            up, down = (np.atleast_1d(part(weights, 0).sum(axis)) for part in (np.maximum, np.minimum))
            return int((up * low + down * high).min()), int((up * high + down * low).max())
    count = left[-1] if node.op == "matmul" else prod(graph.shapes[str(node.args[1])])
    return _repeated("add", interval("mul", *ranges), count)
