"""Tightens the bounds of one node by the scalar analysis of lowering, which sees how values depend on each other.

A small cone of nodes is expanded element by element. A large elementwise one is expanded once, on a scalar stand-in for
each value that it reads.
"""

from collections.abc import Callable
from contextlib import suppress
from math import prod

import numpy as np

from lathe.compiler.analysis.bounds import Range, chosen
from lathe.compiler.graph import Int, Node
from lathe.compiler.graph.arithmetic import ELEMENTWISE
from lathe.compiler.graph.model import Draft, work_in
from lathe.compiler.graph.shapes import MOVES
from lathe.compiler.linear import hull_of
from lathe.compiler.scalar.scalarize import MAX_STEPS, Scalarizer
from lathe.errors import InputError

ALLOWANCE = 2**17
"""The elementwise steps that one graph may spend on expanding arrays. A `thorough` tightening may spend more."""
CHEAP_STEPS = 16
"""This many moves of an element, or terms of a sum, cost about one elementwise step."""
MOST_STAND_IN_NODES = 4096


class Tightening:
    def __init__(self, draft: Draft, declared: Callable[[str], Int]) -> None:
        """`declared` gives what is known of an input or a node, as if it were an input."""
        self._draft, self._declared = draft, declared
        self._nodes: dict[str, Node] = {}
        self._scalarizer = Scalarizer({}, self._nodes, draft.tables, draft.lines)
        self._seen: set[str] = set()
        self._too_large: set[str] = set()
        self._left = ALLOWANCE

    def bounds(self, name: str, thorough: bool) -> Range | None:
        """Returns a node's bounds by the scalar analysis, or None if that refuses its cone. If `thorough`, it expands
        as much as lowering would.
        """
        with suppress(InputError):
            if prod(self._draft.shapes[name]) > 1 and (found := self._on_stand_ins(name, only_if_exact=True)):
                return found
            return self._expanded(name, thorough) or self._on_stand_ins(name, only_if_exact=False)
        return None

    def _is_leaf(self, name: str) -> bool:
        return name not in self._draft.nodes or self._draft.nodes[name].op == "result"

    def _cost(self, name: str) -> int:
        """Returns what expanding a node takes of the allowance. Single values are free, since their cost follows the
        number of nodes.
        """
        if self._is_leaf(name):
            return prod(self._draft.shapes[name]) // CHEAP_STEPS
        is_cheap = self._draft.nodes[name].op in (*MOVES, "constant", "matmul", "correlate", "sum", "cumsum")
        return (work_in(self._draft, name) - 1) // (CHEAP_STEPS if is_cheap else 1)

    def _expanded(self, name: str, thorough: bool) -> Range | None:
        nodes, cone, pending, cost = self._draft.nodes, dict[str, None](), [name], 0
        while pending:
            if (each := pending.pop()) in cone or each in self._seen:
                continue
            cone[each] = None
            cost += self._cost(each)
            if not thorough and (cost > self._left or each in self._too_large):
                self._too_large.add(name)
                return None
            pending += [] if self._is_leaf(each) else nodes[each].names
        computed = [each for each in cone if not self._is_leaf(each)]
        if sum(work_in(self._draft, each) for each in computed) > MAX_STEPS:
            return None
        self._left = max(self._left - cost, 0)
        self._seen.update(cone)
        self._nodes.update((each, nodes[each]) for each in computed)
        for each in filter(self._is_leaf, cone):
            self._scalarizer.declare(each, self._declared(each))
        intervals = [(each.low, each.high) for each in self._scalarizer.elements(name, seal=False)]
        if len(set(intervals)) < 2:
            return intervals[0] if intervals else None
        return chosen(intervals, np.arange(len(intervals)).reshape(self._draft.shapes[name]))

    def _on_stand_ins(self, name: str, only_if_exact: bool) -> Range | None:
        """Bounds a node by expanding its elementwise cone once, on a scalar stand-in for each array that it reads. That
        is exact if those are all inputs and constants whose elements have one range.
        """
        nodes, stand_ins, pending = dict[str, Node](), dict[str, Int](), [name]
        for each in pending:
            if each in nodes or each in stand_ins:
                continue
            node = self._draft.nodes.get(each)
            if node and _is_elementwise(node) and len(nodes) < MOST_STAND_IN_NODES:
                nodes[each] = node
                pending += node.names
                continue
            known = self._declared(each)
            if only_if_exact and (known.varies or (node and known.span > 1)):
                return None
            stand_ins[each] = Int(known.low, known.high)
        scalarizer = Scalarizer(stand_ins, nodes, self._draft.tables, self._draft.lines)
        return hull_of(scalarizer.elements(name, seal=False))


def _is_elementwise(node: Node) -> bool:
    return node.op in ELEMENTWISE or node.op == "lookup" or (node.op == "assume" and not node.promised.varies)
