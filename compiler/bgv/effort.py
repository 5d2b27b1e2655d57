"""Bounds the work of trying BGV on a program that TFHE may serve as well.

Effort is counted in blocks made, nodes lowered and steps placed, each about 0.2 ms. It is not a time, so the same
source gives the same program on every machine.
"""

from dataclasses import dataclass
from math import inf

from lathe.compiler.analysis.ranges import Ranges
from lathe.compiler.graph import Graph
from lathe.compiler.graph.shapes import MOVES

LEAST_EFFORT = 4000
SLOTS_PER_BLOCK = 2048
"""Working on this many slots takes as long as making one more block."""
_NO_POLYNOMIALS = ("lookup", "lt", "le", "gt", "ge", "eq", "ne", "min", "max", "abs", "floordiv", "rshift")
_PRODUCTS = ("mul", "pow", "matmul", "correlate", "product", "cumprod")


class AbandonedError(Exception):
    """BGV was not found within its allowance, which does not show that it cannot serve."""


@dataclass
class Effort:
    left: float = inf

    def spend(self, amount: float) -> None:
        self.left -= amount
        if self.left < 0:
            raise AbandonedError


def allowance(graph: Graph, in_bits: bool) -> Effort:
    """Sets the effort by what TFHE would have to compile: digits for a sum, and pairs of digits for a product."""
    secret = {name for name, declared in graph.inputs.items() if declared.secret}
    spans, total = dict[str, int](), 0.0
    ranges = Ranges(graph)
    for name in (*graph.inputs, *graph.order):
        low, high = ranges.hull(name)
        spans[name] = high - low + 1
        if not (node := graph.nodes.get(name)) or secret.isdisjoint(reads := node.names):
            continue
        secret.add(name)
        is_wide = any(spans[each] > 2 for each in reads if each in secret)
        if node.op in _NO_POLYNOMIALS and is_wide and spans[name] > 1 and not in_bits and not graph.assumptions:
            return Effort(0)
        if node.op not in MOVES:
            bits = max(spans[each] - 1 for each in (name, *reads)).bit_length()
            multiplies = node.op in _PRODUCTS and (node.op != "mul" or len(reads) > 1)
            total += graph.work([name]) * bits * (bits if multiplies else 1)
    return Effort(LEAST_EFFORT + total / (1 if in_bits else 16))
