"""Estimates from a graph alone what BGV would take, so that a hopeless proposal is never lowered."""

from functools import lru_cache
from math import inf, prod
from typing import NamedTuple

from lathe.compiler.analysis.ranges import Ranges
from lathe.compiler.bgv.effort import SLOTS_PER_BLOCK
from lathe.compiler.bgv.forms import COPIES, SMALLEST_RING, Forms
from lathe.compiler.bgv.integers import CHAINS, span
from lathe.compiler.bgv.whole import is_polynomial, table_length
from lathe.compiler.graph import Graph
from lathe.compiler.graph.arithmetic import FOLDS, SCANS
from lathe.compiler.graph.shapes import MOVES
from lathe.compiler.program.graph import LARGEST_RING
from lathe.optimizer.bgv.assessment import assess
from lathe.optimizer.bgv.search import cheapest
from lathe.optimizer.bgv.steps import Computation, Step
from lathe.optimizer.goal import Goal

LEAST_EFFORT = 4000
LEAST_TABLE_EFFORT, EFFORT_PER_SECOND, MOST_TABLE_EFFORT = 600, 3000, 36_000
"""A program with tables or comparisons gets more effort for each second that TFHE would run, between these limits."""
SLOTS_PER_PUBLIC_BIT = 16
"""Public values are split into bits as Python's integers, which takes as long as this many slots for each bit."""
MOST_LEVELS = 32
"""No secure modulus has room for more products in a row."""
_PRODUCTS = ("mul", "pow", "matmul", "correlate", "product", "cumprod")
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne", "any", "all")
_WIRINGS = ("lshift", "rshift", "floordiv", "mod", "and", "or", "xor")
"""Operations that may only select bits, if one operand is a constant."""
_CARRIED = ("add", "sub", "neg", "abs", "min", "max", "matmul", "correlate")


class Estimate(NamedTuple):
    depth: int
    """The number of products in a row. The estimate errs low."""
    effort: float
    """The effort of one lowering."""
    too_deep: str | None
    """The first node whose depth no modulus can hold."""


def polynomial_allowance(graph: Graph, ranges: Ranges, names: list[str], in_bits: bool) -> float:
    """Returns the effort that BGV may spend on a program with no tables. It follows what TFHE would have to compile:
    digits for a sum, and pairs of digits for a product.
    """
    total = 0.0
    for name in names:
        if (node := graph.nodes[name]).op not in MOVES:
            bits = max(span(ranges.hull(each)) - 1 for each in (name, *node.names)).bit_length()
            multiplies = node.op in _PRODUCTS and (node.op != "mul" or len(node.names) > 1)
            total += graph.work([name]) * bits * (bits if multiplies else 1)
    return LEAST_EFFORT + total / (1 if in_bits else 16)


def table_allowance(tfhe_seconds: float) -> float:
    """Returns the effort that BGV may spend on a program with tables, which grows with the time that it could save."""
    return min(LEAST_TABLE_EFFORT + EFFORT_PER_SECOND * tfhe_seconds, MOST_TABLE_EFFORT)


def estimate(graph: Graph, ranges: Ranges, forms: Forms) -> Estimate:
    """Adds up the depth and the slots of each node, as it would be lowered in those forms."""
    depths, slots = dict.fromkeys(graph.inputs, 0), 0
    for name in graph.inputs:
        slots += _bit_count(graph, ranges, name) if name in forms.in_bits else prod(graph.shapes[name])
    for name, reads in forms.reads.items():
        op, size = graph.nodes[name].op, prod(graph.shapes[name])
        if name in forms.tables:
            bits = _log2(span(ranges.hull(reads[0])))
            depth = bits if reads[0] not in forms.in_bits else 0 if op in _WIRINGS else _log2(bits)
            work = 4 * bits * prod(graph.shapes[reads[0]])
        elif op in COPIES or (op == "mod" and forms.modulus):
            depth = work = 0
        else:
            depth, passes = (_on_bits if name in forms.in_bits else _on_whole)(graph, ranges, name, reads)
            work = passes * graph.work([name])
            if name in forms.in_bits:
                publics = set(graph.nodes[name].names) - set(reads)
                work += SLOTS_PER_PUBLIC_BIT * sum(_bit_count(graph, ranges, each) for each in publics)
        # A chain of one operation is rebalanced, so its links may add nothing.
        links = {each for each in reads if op in CHAINS and each in graph.nodes and graph.nodes[each].op == op}
        depths[name] = max(depths[each] + depth * (each not in links) for each in reads)
        slots += work + size
    too_deep = next((name for name, depth in depths.items() if depth > MOST_LEVELS), None)
    return Estimate(max(depths.values()), slots / SLOTS_PER_BLOCK + len(forms.reads), too_deep)


@lru_cache(maxsize=256)
def least_cost(depth: int, goal: Goal) -> float:
    """Prices the simplest program with that many products in a row. It is inf if no ring holds them."""
    if depth > MOST_LEVELS:
        return inf
    steps = [Step("input")]
    for level in range(depth):
        last = len(steps) - 1
        steps += [Step("multiply", (last, last)), Step("relinearize", (last + 1,))]
        steps += [Step("switch", (last + 2,), level + 1)] * (level < depth - 1)
    cost = inf
    for bits in range(_log2(SMALLEST_RING), _log2(LARGEST_RING) + 1):
        if found := cheapest(chain := Computation(1 << bits, steps, [len(steps) - 1], 2), goal, cost):
            cost = assess(found, chain, goal).cost
    return cost


def _on_whole(graph: Graph, ranges: Ranges, name: str, reads: list[str]) -> tuple[int, int]:
    """Returns a node's depth on whole integers, and how many passes over its elements it takes to lower."""
    node = graph.nodes[name]
    if is_polynomial(node, ranges):
        return int(node.op in (*_PRODUCTS, "where") and len(reads) > 1), 2
    bits = _log2(table_length(node, ranges))
    return bits * _rounds(graph, name), 4 * bits


def _on_bits(graph: Graph, ranges: Ranges, name: str, reads: list[str]) -> tuple[int, int]:
    """Returns a node's depth on bits, and how many passes over its elements it takes to lower."""
    node, widths = graph.nodes[name], [max(_log2(span(ranges.hull(each))), 1) for each in reads]
    op, width = FOLDS.get(node.op) or SCANS.get(node.op) or node.op, max(widths)
    if op in _COMPARISONS:
        return _log2(width) + len(reads) - 1, 8 * width
    if op in _PRODUCTS and len(reads) > 1:
        return (_log2(width) + 1) * _rounds(graph, name) + 2 * _log2(min(widths)), 8 * width * min(widths)
    if op in _CARRIED:
        is_offset = node.op in ("add", "sub", "neg") and len(reads) == 1  # A constant may carry into no bit.
        return (_log2(width) + 1) * _rounds(graph, name) * (not is_offset), 4 * width * (_log2(width) + 1)
    return int(len(reads) > 1), 2 * width


def _bit_count(graph: Graph, ranges: Ranges, name: str) -> int:
    return prod(graph.shapes[name]) * _log2(span(ranges.hull(name)))


def _rounds(graph: Graph, name: str) -> int:
    """Counts the levels of a reduction's tree. An elementwise operation has one."""
    return max(_log2(graph.work([name]) // max(prod(graph.shapes[name]), 1)), 1)


def _log2(count: int) -> int:
    return max(count - 1, 0).bit_length()
