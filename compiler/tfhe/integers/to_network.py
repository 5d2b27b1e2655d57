"""Lowers a graph under a representation: each digit becomes an input or output of its own, and is then put back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

from lathe.compiler.collector import rare_collections
from lathe.compiler.graph import Graph, Int
from lathe.compiler.layout import Layout
from lathe.compiler.linear import LinearCombination
from lathe.compiler.network import Form, InputDigit, Network, Output, Ports, Read, Strategy, Wire
from lathe.compiler.program.port import Sending
from lathe.compiler.tfhe.integers.choices import Representation
from lathe.compiler.tfhe.integers.demanded_moduli import DemandedModuli
from lathe.compiler.tfhe.integers.native import without_padding
from lathe.compiler.tfhe.integers.refresh_outputs import with_refreshed_outputs
from lathe.compiler.tfhe.integers.residues import LARGEST_RESIDUE, NATIVE_CAPACITY
from lathe.compiler.tfhe.integers.rewriting import DigitRewriter, digit_name, radix_layout, residue_layout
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
    ports, digits = {}, dict[str, list[LinearCombination]]()
    for name, elements in values.items():
        low, high = (
            min((value.low for value in elements), default=0),
            max((value.high for value in elements), default=0),
        )
        shape = graph.shapes[graph.outputs[name]]
        holders = [(own, it) for own, it in peers or () if it.shape == shape and it.low <= low and high <= it.high]
        _, held = min(holders, key=lambda peer: (peer[0] != name, peer[1].span), default=(name, Int(low, high)))
        basis = demanded.outputs[name]
        layout = residue_layout(low, basis) if basis else radix_layout(held.low, held.high, choices)
        ports[name] = Output(shape, low, high, layout, (), graph.source(graph.outputs[name]))
        made = {value: rewriter.output(value, layout, basis) for value in dict.fromkeys(elements)}
        for place in range(len(layout.radices)):
            digits[digit_name(name, place)] = [made[value][place] for value in elements]
    inputs = {
        digit_name(name, place): Int(0, radix - 1, graph.inputs[name].shape)
        for name, layout in rewriter.layouts.items()
        for place, radix in enumerate(layout.radices)
    }
    nodes = {digit_name(name, place): node for name, node in graph.outputs.items() for place in _places(ports[name])}
    public = {name: declared for name, declared in graph.inputs.items() if not declared.secret}
    narrow = graph.model_copy(update={"inputs": inputs | public, "outputs": nodes})
    whole = {digit_name(name, 0) for name in fixed.whole}
    network = to_network(narrow, rewriter.e, strategy_for(choices, reusable), digits, whole)
    layouts, wires = _joined_inputs(network, rewriter.layouts)
    outputs = {name: replace(port, digits=_joined_output(network, name, port)) for name, port in ports.items()}
    sent: dict[str, Sending] = {wire.name: "glwe" for wire in wires if isinstance(wire, Read)}
    network = replace(network, inputs=graph.inputs, layouts=layouts, wires=wires, outputs=outputs, sent=sent)
    if reusable:
        return with_refreshed_outputs(network)
    return without_padding(network) if choices.kind == "native-crt" else network


def _places(port: Output) -> range:
    return range(len(port.layout.radices))


def strategy_for(choices: Representation, reusable: bool) -> Strategy:
    """Every lookup that the rewriter means for one ciphertext must fit in one."""
    widest = max(choices.whole, 2 * choices.capacity, choices.base**2, 4 * choices.base)
    if choices.kind != "radix":
        widest = max(widest, NATIVE_CAPACITY if choices.kind == "native-crt" else 2 * LARGEST_RESIDUE)
    # A digit that is a power of two can be encrypted as its bits, for a lookup on blocks, and still be a digit.
    in_bits = choices.kind == "radix" and not reusable
    return Strategy(choices.capacity, widest, 2 if in_bits else 2 * widest, 2 * widest)


def _joined_inputs(network: Network, layouts: Mapping[str, Layout]) -> tuple[dict[str, Layout], list[Wire]]:
    joined, origins = {}, dict[str, tuple[str, int]]()
    for name, layout in layouts.items():
        parts = {
            part: network.layouts[part].radices
            for place in range(len(layout.radices))
            for part in [digit_name(name, place)]
        }
        origins |= {
            part: (name, first)
            for part, first in zip(parts, accumulate(map(len, parts.values()), initial=0), strict=False)
        }
        joined[name] = layout.model_copy(
            update={"radices": tuple(radix for sizes in parts.values() for radix in sizes)}
        )

    def restored(wire: Wire) -> Wire:
        if not isinstance(wire, InputDigit | Read):
            return wire
        name, first = origins[wire.name]
        return replace(wire, name=name, place=first + wire.place)

    return joined, list(map(restored, network.wires))


def _joined_output(network: Network, name: str, port: Output) -> tuple[tuple[Form, ...], ...]:
    columns = []
    for place in _places(port):
        part = network.outputs[digit_name(name, place)]
        offset = part.layout.offset
        columns.append(
            [Form(form.terms, form.constant + offset, form.low + offset, form.high + offset) for [form] in part.digits]
        )
    return tuple(zip(*columns, strict=True))
