"""Proposes which nodes of a graph BGV computes, as minimum cuts under rough prices in seconds.

The prices only choose what is worth compiling. Each scheme's own models then price the stages.
"""

from collections.abc import Iterator
from itertools import product
from math import ceil, inf, prod
from typing import NamedTuple

import networkx as nx

from lathe.compiler.analysis.ranges import Ranges
from lathe.compiler.bgv.bits import has_circuit
from lathe.compiler.bgv.forms import COPIES, secret_nodes
from lathe.compiler.bgv.integers import span
from lathe.compiler.bgv.lowering import MAX_ELEMENTS, OPERATIONS
from lathe.compiler.bgv.tables import LONGEST_POLYNOMIAL
from lathe.compiler.bgv.whole import is_polynomial, table_length
from lathe.compiler.graph import Graph

MOST_NODES = 1000
"""A graph with more secret nodes is not divided."""
LEAST_GAIN = 2
"""A cut is worth compiling if its estimate is this many times under that of TFHE alone."""
WIDEST_CROSSING = 30
"""In bits. No LWE ciphertext keeps more clear of the noise."""
LOOKUP, LWE_TERM = 0.01, 1e-6
"""TFHE's prices: of a lookup on two bits of a value, and of one term of a sum."""
NODE, SLOT, TABLE, TABLE_BIT = 0.005, 1e-6, 0.2, 1e-5
"""BGV's prices: of a node and of each of its steps, and of a table and of each bit that it reads."""
TO_LWE, TO_LWE_ELEMENT, TO_SLOTS, TO_SLOTS_BIT = 0.05, 5e-5, 1.5, 5e-4
"""The prices of a crossing in each direction, and of each element or bit that crosses."""
_LINEAR = (*COPIES, "add", "sub", "neg", "invert", "sum", "cumsum")
_BILINEAR = ("mul", "matmul", "correlate")
_BGV, _TFHE = 0, 1


class Cut(NamedTuple):
    seconds: float
    packed_seconds: float
    """The part of that which BGV and the crossings take."""
    lwe_share: float
    """The share of TFHE's time for the whole graph that is left to it."""
    packed: frozenset[str]
    """The nodes that BGV computes."""
    free: frozenset[str]
    """The linear functions of inputs, which any stage that reads them computes. TFHE computes the other nodes."""


class _Prices(NamedTuple):
    tfhe: float
    bgv: float
    is_table: bool
    to_lwe: float
    to_slots: float


def proposed_cuts(graph: Graph, ranges: Ranges, insistent: bool = False) -> list[Cut]:
    """Lists the distinct cuts that give each scheme some work, the cheapest first.

    They come with and without tables in BGV, with and without a way back to it, and with cheaper crossings. If
    `insistent`, crossings may also be free, and a cut need not gain.
    """
    if len(names := secret_nodes(graph)) > MOST_NODES:
        return []
    free = {name for name, declared in graph.inputs.items() if declared.secret}
    sent = set(free)
    for name in names:
        reads = _secret_reads(graph, ranges, name)
        free.update([name] * (_is_linear(graph, ranges, name) and free.issuperset(reads)))
        sent.update([name] * (graph.nodes[name].op in COPIES and sent.issuperset(reads)))
    prices = {name: _prices(graph, ranges, name, sent) for name in names if name not in free}
    most = inf if insistent else sum(each.tfhe for each in prices.values()) / LEAST_GAIN
    if sum(min(each.tfhe, each.bgv) for each in prices.values()) >= most:
        return []
    readers: dict[str, list[str]] = {name: [] for name in prices}
    for name in prices:
        for read in readers.keys() & graph.nodes[name].names:
            readers[read].append(name)
    variants = product((True, False), (True, False), (1, 1 / 8, 0)[: 2 + insistent])
    found = dict.fromkeys(_cheapest(prices, readers, *each) for each in variants)
    cuts = (_priced(prices, readers, packed, frozenset(free)) for packed in found if 0 < len(packed) < len(prices))
    return sorted((cut for cut in cuts if cut.seconds < most), key=lambda cut: cut.seconds)


def _secret_reads(graph: Graph, ranges: Ranges, name: str) -> list[str]:
    return list(filter(ranges.is_secret, graph.nodes[name].names))


def _is_linear(graph: Graph, ranges: Ranges, name: str) -> bool:
    op, operands = graph.nodes[name].op, graph.nodes[name].args
    return op in _LINEAR or (op in _BILINEAR and not all(map(ranges.is_secret, operands)))


def _prices(graph: Graph, ranges: Ranges, name: str, sent: set[str]) -> _Prices:
    """Estimates a node's time in each scheme, and that of converting its value. `sent` has the inputs and their copies,
    which BGV can have in bits with no adder.
    """
    node, work, size = graph.nodes[name], graph.work([name]), prod(graph.shapes[name])
    if node.op in ("scan", "result"):
        tfhe, bgv, is_table = LOOKUP * work, inf, True
    else:
        reads, is_table = _secret_reads(graph, ranges, name), not is_polynomial(node, ranges)
        widths = [_bits(ranges, each) for each in node.names if each in reads]
        digits = (prod if node.op in _BILINEAR else max)(ceil(max(each, 1) / 2) for each in widths)
        steps = 0 if node.op in COPIES else work
        tfhe = steps * (LWE_TERM if _is_linear(graph, ranges, name) else LOOKUP * digits)
        bgv = NODE * bool(steps) + SLOT * steps + is_table * (TABLE + TABLE_BIT * work * max(widths))
        by_bits = sent.issuperset(reads) and has_circuit(node, ranges)
        too_long = is_table and not by_bits and table_length(node, ranges) > LONGEST_POLYNOMIAL
        picks = node.op in ("index", "choose") and node.args[1] in reads
        if too_long or picks or work > MAX_ELEMENTS or node.op not in OPERATIONS | COPIES:
            bgv = inf
    bits = 0 if node.op == "scan" else _bits(ranges, name)
    if not (size and 0 < bits <= WIDEST_CROSSING):
        return _Prices(tfhe, bgv, is_table, inf, inf)
    splitting = LOOKUP * (bits > 1)
    to_slots = TO_SLOTS + size * bits * (TO_SLOTS_BIT + splitting)
    return _Prices(tfhe, bgv, is_table, TO_LWE + TO_LWE_ELEMENT * size, to_slots)


def _bits(ranges: Ranges, name: str) -> int:
    return (span(ranges.hull(name)) - 1).bit_length()


def _cheapest(
    prices: dict[str, _Prices], readers: dict[str, list[str]], tables: bool, returns: bool, discount: float
) -> frozenset[str]:
    """Returns the nodes that BGV computes under a minimum cut. A value is converted once for all its readers, so they
    reach it through one extra vertex.
    """

    def edges() -> Iterator[tuple[object, object, float]]:
        for name, own in prices.items():
            yield _BGV, name, own.tfhe
            yield name, _TFHE, own.bgv if tables or not own.is_table else inf
            yield name, (name, _TFHE), own.to_lwe * discount if own.to_lwe < inf else inf
            yield (name, _BGV), name, own.to_slots * discount if returns and own.to_slots < inf else inf
            for reader in readers[name]:
                yield from (((name, _TFHE), reader, inf), (reader, (name, _BGV), inf))

    network: nx.DiGraph[object] = nx.DiGraph()
    network.add_nodes_from((_BGV, _TFHE))
    for start, end, seconds in edges():
        network.add_edge(start, end, **{"capacity": round(seconds * 1e9)} if seconds < inf else {})
    return frozenset(prices.keys() & nx.minimum_cut(network, _BGV, _TFHE)[1][0])


def _priced(
    prices: dict[str, _Prices], readers: dict[str, list[str]], packed: frozenset[str], free: frozenset[str]
) -> Cut:
    tfhe = rest = 0.0
    for name, own in prices.items():
        if name in packed:
            rest += own.bgv + (0 if packed.issuperset(readers[name]) else own.to_lwe)
        else:
            tfhe, rest = tfhe + own.tfhe, rest + (0 if packed.isdisjoint(readers[name]) else own.to_slots)
    return Cut(tfhe + rest, rest, tfhe / (sum(each.tfhe for each in prices.values()) or 1), packed, free)
