"""Lowers a graph under a representation: each digit becomes an input or output of its own, and is then put back."""

from collections.abc import Sequence

from lathe.compiler.collector import rare_collections
from lathe.compiler.graph import Graph, Int
from lathe.compiler.linear import hull_of
from lathe.compiler.network import Network, Output, Ports, Strategy
from lathe.compiler.tfhe.integers.choices import Representation
from lathe.compiler.tfhe.integers.demanded_moduli import DemandedModuli
from lathe.compiler.tfhe.integers.native import without_padding
from lathe.compiler.tfhe.integers.refresh_outputs import with_refreshed_outputs
from lathe.compiler.tfhe.integers.residues import LARGEST_RESIDUE, NATIVE_CAPACITY
from lathe.compiler.tfhe.integers.rewriting import DigitRewriter, radix_layout, residue_layout
from lathe.compiler.tfhe.lowering.to_network import to_network, unrolled

MOST_LOOKUPS = 2**21


@rare_collections()
def lower_in(
    graph: Graph,
    choices: Representation,
    peers: Sequence[tuple[str, Int]] | None = None,
    packs: bool = True,
    fixed: Ports | None = None,
) -> Network:
    """With `peers`, the network is for reuse: ports are in digits that depend only on their ranges, and an output
    takes the digits of one of those inputs that holds it: that of its own name, or else the narrowest."""
    source, values = unrolled(graph, keep_names=True, packs=packs and peers is None)
    reusable, fixed = peers is not None, fixed or Ports()
    demanded = DemandedModuli(source.nodes, choices, values, reusable, fixed.whole | fixed.linear)
    count, heaviest = demanded.heaviest()
    if heaviest and count > MOST_LOOKUPS:
        details = f"In digits they take about {count:,} lookups, and the limit is {MOST_LOOKUPS:,}."
        raise graph.error(heaviest.source, f"the products and quotients are too wide, and this one most\n{details}")
    rewriter = DigitRewriter(graph, source, choices, demanded, fixed.whole)
    outputs = {}
    for name, elements in values.items():
        (low, high), result = hull_of(elements), graph.outputs[name]
        shape = graph.shapes[result]
        holders = [(own, it) for own, it in peers or () if it.shape == shape and it.low <= low and high <= it.high]
        _, held = min(holders, key=lambda peer: (peer[0] != name, peer[1].span), default=(name, Int(low, high)))
        basis = demanded.outputs[name]
        layout = residue_layout(low, basis) if basis else radix_layout(held.low, held.high, choices)
        made = {value: tuple(rewriter.output(value, layout, basis)) for value in dict.fromkeys(elements)}
        outputs[name] = Output(shape, low, high, layout, tuple(made[value] for value in elements), graph.source(result))
    network = to_network(graph, rewriter.e, strategy_for(choices, reusable), rewriter.layouts, outputs, fixed.whole)
    if reusable:
        return with_refreshed_outputs(network)
    return without_padding(network) if choices.kind == "native-crt" else network


def strategy_for(choices: Representation, reusable: bool) -> Strategy:
    """Every lookup that the rewriter means for one ciphertext must fit in one."""
    widest = max(choices.whole, 2 * choices.capacity, choices.base**2, 4 * choices.base)
    if choices.kind != "radix":
        widest = max(widest, NATIVE_CAPACITY if choices.kind == "native-crt" else 2 * LARGEST_RESIDUE)
    # A digit that is a power of two can be encrypted as its bits, for a lookup on blocks, and still be a digit.
    in_bits = choices.kind == "radix" and not reusable
    return Strategy(choices.capacity, widest, 2 if in_bits else 2 * widest, 2 * widest)
