"""Estimates the least that a program could cost in TFHE, without lowering it."""

from collections import Counter
from math import prod

from lathe.compiler.analysis.ranges import Ranges
from lathe.compiler.bgv.bits import has_circuit
from lathe.compiler.bgv.forms import secret_nodes
from lathe.compiler.bgv.integers import span
from lathe.compiler.bgv.whole import is_polynomial
from lathe.compiler.graph import Graph
from lathe.compiler.graph.batching import in_batch
from lathe.compiler.graph.inlining import with_scans_unrolled
from lathe.compiler.graph.shapes import MOVES
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.operations.packed import Multiply
from lathe.compiler.request import Request
from lathe.optimizer.query import Query, find
from lathe.optimizer.search.with_slots import LEAST_SECONDS_FOR_SLOTS, obstacle_to_slots

PRODUCTS_IN_A_LOOKUP, SUMS_IN_A_LOOKUP = 16, 100_000
"""Upper bounds on how many tensor products, and how many sums of two ciphertexts, TFHE makes at the cost of its
cheapest lookup.
"""
BITS_IN_A_PRODUCT = 16
"""An upper bound on the bits of a product that one TFHE ciphertext holds."""
BITS_IN_A_LOOKUP = 16
"""An upper bound on the bits that TFHE's tables and comparisons read at the cost of its cheapest lookup."""
GAIN_OF_SLOTS = 50
"""An upper bound on how many times as fast a lookup in a full ring of slots is as the cheapest blind rotation."""
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne", "min", "max", "smallest", "largest")
"""The operations that compare. Like tables and divisions, and unlike shifts and masks, they are not free on an input
that is sent in digits.
"""


def least_lookups(graph: Graph) -> float:
    """Estimates from below the lookups that TFHE needs for the widest table or comparison of a graph.

    It is 0 only if the graph has nothing but polynomials. The bodies of scans are not counted.
    """
    names, ranges = secret_nodes(graph), Ranges(graph)
    distinct = {name: each.size for name, each in graph.inputs.items() if each.secret}
    work, most = _needed_work(graph), 0.0
    for name in names:
        node, size = graph.nodes[name], prod(graph.shapes[name])
        reads = [each for each in node.names if each in distinct]
        distinct[name] = min(size, sum(map(distinct.__getitem__, reads))) if node.op in MOVES else size
        if node.body:
            most = max(most, min(least_lookups(ranges.body(name)), 1))
        elif not is_polynomial(node, ranges):
            bits = max(min(distinct[each], work[name]) * (span(ranges.hull(each)) - 1).bit_length() for each in reads)
            reads_all = (node.op in _COMPARISONS or not has_circuit(node, ranges)) and span(ranges.hull(name)) > 1
            most = max(most, bits * reads_all / BITS_IN_A_LOOKUP, 1 / BITS_IN_A_LOOKUP)
    return most


def tfhe_floor(graph: Graph, packed: CompiledProgram, table_lookups: float, request: Request) -> float:
    """Estimates the least that TFHE could cost. That can spare compiling for it, which takes minutes for a wide
    program.
    """
    if request.goal.cost_model == "key-size":
        return 0
    graph = with_scans_unrolled(in_batch(graph, request.options.batch))
    built, work = packed.graph, _needed_work(graph)
    labels = {op.label for op in built.operations if isinstance(op, Multiply)}
    sources, ports = {built.labels[label] for label in labels}, built.inputs.values()
    widest = max((steps for name, steps in work.items() if graph.source(name) in sources), default=0)
    products = min(widest * max(port.bits or 1 for port in ports), max(port.items for port in ports))
    products *= max(built.computation.span.bit_length() // BITS_IN_A_PRODUCT, 1)
    lookups = max(table_lookups, products / PRODUCTS_IN_A_LOOKUP, sum(work.values()) / SUMS_IN_A_LOOKUP)
    lookup = find(Query(precision=1, batch=64), request.goal) if lookups >= 0.1 else None
    cost = lookups * (lookup.cost or 0) if lookup else 0
    return cost if obstacle_to_slots(request.goal) else min(cost, max(cost / GAIN_OF_SLOTS, LEAST_SECONDS_FOR_SLOTS))


def _needed_work(graph: Graph) -> dict[str, int]:
    """Counts the scalar steps of each secret node, on no more elements than its readers take. A node whose range is a
    single value takes none.
    """
    taken, found = Counter({name: prod(graph.shapes[name]) for name in graph.outputs.values()}), {}
    ranges = Ranges(graph)
    for name in reversed(secret_nodes(graph)):
        node, size = graph.nodes[name], prod(graph.shapes[name])
        steps = graph.work([name]) * min(taken[name], size) // max(size, 1)
        steps *= bool(node.body) or span(ranges.hull(name)) > 1
        taken.update(dict.fromkeys(node.names, steps))
        found[name] = 0 if node.op in MOVES else steps
    return found
