"""Finds the nodes that are tables of one narrow secret, so that a chain of operations on it costs one table."""

from collections.abc import Sequence
from contextlib import suppress
from math import prod
from typing import NamedTuple

import numpy as np

from lathe.compiler.analysis.bounds import is_constant
from lathe.compiler.analysis.ranges import Ranges
from lathe.compiler.bgv.integers import every_value, span
from lathe.compiler.bgv.whole import is_polynomial
from lathe.compiler.graph import Graph
from lathe.compiler.graph.arithmetic import ELEMENTWISE
from lathe.compiler.graph.arrays import Values
from lathe.errors import InputError

LONGEST_TABLE = 2**12
MOST_ENTRIES = 2**16
"""The most entries in all the tables of one node."""
LEAST_SHARED = 512
"""An array of constants gives a table for each constant, if each meets at least this many secret elements."""


class Tabulation(NamedTuple):
    """A node as a function of one secret array, its root."""

    root: str
    entries: Values
    """The last axis runs over the root's range. The others broadcast to the node's shape."""


def tabulations(graph: Graph, ranges: Ranges, names: Sequence[str]) -> dict[str, Tabulation]:
    """Tabulates those of the nodes that depend on one narrow secret through something that is not a polynomial."""
    known, found = dict[str, Tabulation](), dict[str, Tabulation]()
    views: dict[object, str] = {}
    if all(is_polynomial(graph.nodes[name], ranges) for name in names):
        return found
    for name in names:
        node = graph.nodes[name]
        varying = list(dict.fromkeys(each for each in node.names if not is_constant(ranges.of(each))))
        varying = node.names if node.table is not None else varying
        if node.op == "view":  # Equal views of one array, as two `x[:, None]` are, make one root.
            first = views.setdefault((node.args, node.offset, node.shape, node.strides), name)
            if first != name and span(hull := ranges.hull(first)) <= LONGEST_TABLE:
                known[name] = Tabulation(first, every_value(hull))
        if (node.op not in ELEMENTWISE and node.table is None) or not all(map(ranges.is_secret, varying)):
            continue
        roots = {known[each].root if each in known else each for each in varying}
        if len(roots) == 1 and span(ranges.hull(root := roots.pop())) <= LONGEST_TABLE:
            with suppress(InputError):  # A range may hold values that never occur, and that the operation refuses.
                if (entries := _entries(graph, ranges, name, root, known)) is not None:
                    known[name] = Tabulation(root, entries)
                    if not is_polynomial(node, ranges) or not found.keys().isdisjoint(varying):
                        found[name] = known[name]
    return found


def _entries(graph: Graph, ranges: Ranges, name: str, root: str, known: dict[str, Tabulation]) -> Values | None:
    """Evaluates a node on every value of its root. It returns None if that would make too many tables."""
    node, (low, high) = graph.nodes[name], ranges.hull(root)

    def operand(argument: str | int) -> Values:
        if is_constant(bounds := ranges.of(argument)) and node.table is None:
            return np.asarray(bounds[0], object if isinstance(bounds[0], int) else None)[..., None]
        return known[str(argument)].entries if argument != root else every_value((low, high))

    operands, size = list(map(operand, node.args)), prod(graph.shapes[root])
    tables = prod(np.broadcast_shapes(*(each.shape[:-1] for each in operands)))
    is_shared = size >= LEAST_SHARED and tables * size <= prod(graph.shapes[name])
    if tables != 1 and not (is_shared and 0 < tables * (high - low + 1) <= MOST_ENTRIES):
        return None
    if node.table is None:
        entries = ELEMENTWISE[node.op].apply(*(each.astype(object) for each in operands))
    else:
        table = graph.tables[node.table]
        places = _clipped(operands[0], table.start, table.stop) - table.start
        entries = table.values.values[places.astype(np.intp)]
    return _clipped(entries, *ranges.hull(name))


def _clipped(values: Values, low: int, high: int) -> Values:
    return np.asarray(np.clip(values.astype(object), np.array(low, object), np.array(high, object)))
