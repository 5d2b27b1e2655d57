"""Lowers a graph with its wide values, inputs and outputs in digits or residues."""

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
from lathe.compiler.tfhe.lowering.to_network import scalarized, to_network

MOST_LOOKUPS = 2**21


@rare_collections()
def lower_in(
    graph: Graph,
    choices: Representation,
    peers: Sequence[tuple[str, Int]] | None = None,
    packs: bool = True,
    fixed: Ports | None = None,
) -> Network:
    """Lowers a graph under a representation. `packs` is as in `lower`, and `fixed` constrains the ports.

    With `peers`, the secret inputs of the functions compiled together, the network is reusable. An output is then split
    into digits like the input of the same name. If there is none, it follows the narrowest input that can hold it.
    """
    source, values = scalarized(graph, keep_names=True, packs=packs and peers is None)
    reusable, fixed = peers is not None, fixed or Ports()
    demanded = DemandedModuli(source.nodes, choices, values, reusable, fixed.whole | fixed.linear)
    count, heaviest = demanded.heaviest()
    if heaviest and count > MOST_LOOKUPS:
        details = f"In digits they take about {count:,} lookups, and the limit is {MOST_LOOKUPS:,}."
        raise graph.error(
            heaviest.source,
            f"the program's products and quotients are too wide, and this one is the most expensive\n{details}",
        )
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
    """Returns a strategy under which every lookup that the rewriting means for one ciphertext fits in one."""
    widest = max(choices.whole, 2 * choices.capacity, choices.base**2, 4 * choices.base)
    if choices.kind != "radix":
        widest = max(widest, NATIVE_CAPACITY if choices.kind == "native-crt" else 2 * LARGEST_RESIDUE)
    # A digit that is a power of two can be encrypted as its bits, for a multi-input lookup, and still be a digit.
    in_bits = choices.kind == "radix" and not reusable
    return Strategy(
        choices.capacity, widest, 2 if in_bits else 2 * widest, 2 * widest, excess_price=choices.excess_price
    )
