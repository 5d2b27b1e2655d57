"""Prints a network as text: its regions, each with one line for each wire of its body."""

from collections import defaultdict
from collections.abc import Iterator

from lathe.compiler.layout import Layout
from lathe.compiler.linear import LinearCombination
from lathe.compiler.network.model import (
    Choice,
    InputDigit,
    Link,
    Linked,
    Lookup,
    Network,
    Product,
    Public,
    Read,
    Scaled,
    Selectors,
    Wire,
)

MOST_TERMS = 8
"""Further terms of a sum, or entries of a table, are only counted."""
_SIGNS = {1: "", -1: "-"}


def show(name: str, network: Network) -> str:
    lines = [f"input {each}: {_layout(layout)}" for each, layout in network.layouts.items()]
    bodies = defaultdict(list)
    for index, region in enumerate(network.wire_regions()):
        bodies[region].append(f"w{index} = {_wire(network, network.wires[index])}")
    for number in sorted({wire.link for wire in network.wires if isinstance(wire, Linked)}):
        link = network.links[number]
        bodies[link.origin].append(
            f"link {number} = {_link(link)} of {_elements(link.operands)}, to region {link.region}"
        )
        bodies[link.region] += [f"next state of link {number} = {_elements((link.following,))}"] * bool(link.following)
    for each, output in network.outputs.items():
        bodies[output.region].append(f"output {each} = {_elements(output.digits)}: {_layout(output.layout)}")
    for number, body in sorted(bodies.items()):
        kind, lanes = network.regions[number]
        lines += [f"region {number}: {kind} {lanes} {{", *(f"  {line}" for line in body), "}"]
    return "\n  ".join([f"network {name}", *lines]) + "\n"


def _layout(layout: Layout) -> str:
    return f"{layout.kind} {list(layout.radices)}" + f" from {layout.offset}" * bool(layout.offset)


def _link(link: Link) -> str:
    if link.taps is None:
        return "first state"
    weights = "" if link.weights is None else f" with weights <{'×'.join(map(str, link.weights.shape))}>"
    return f"{'view' if link.weights is None else 'contract'} <{link.taps.lanes}×{link.taps.count}>{weights}"


def _wire(network: Network, wire: Wire) -> str:
    match wire:
        case InputDigit():
            return f"input {wire.name}[{wire.element}] digit {wire.place}"
        case Public():
            return f"public {wire.index}: {wire.low}..{wire.high}"
        case Linked():
            return f"link {wire.link}[{wire.tap}] piece {wire.place}: {wire.low}..{wire.high}"
        case Scaled():
            return f"scale w{wire.factor} {_sum(wire.operand)}"
        case Product():
            return f"product {' '.join(map(_sum, wire.factors))}  # {wire.source}"
        case Read():
            return f"read {wire.name} digit {wire.place} at {' '.join(map(_sum, wire.arguments))}  # {wire.source}"
        case Selectors():
            return f"bits of {_elements(tuple((each,) for each in wire.arguments))}  # {wire.source}"
        case Choice():
            size = f"{len(wire.diagram.nodes)} nodes, t{wire.table}<{wire.diagram.leaves}>"
            return f"diagram on w{wire.selectors}: {size}  # {wire.source}"
        case Lookup():
            table, selector = network.tables[wire.table], "" if wire.selector is None else f" w{wire.selector}"
            shown = f"t{wire.table}<{'×'.join(map(str, table.shape))}>" if table.size > MOST_TERMS else table.tolist()
            shift = f" >> {wire.dropped}" * bool(wire.dropped)
            return f"lut {shown}{selector} {' '.join(map(_sum, wire.arguments))}{shift}  # {wire.source}"


def _elements(elements: tuple[tuple[LinearCombination, ...], ...]) -> str:
    return ", ".join(_few([" ".join(map(_sum, digits)) for digits in elements[: MOST_TERMS + 1]], len(elements)))


def _sum(value: LinearCombination) -> str:
    terms = [f"{_SIGNS.get(weight, weight)}w{wire}" for wire, weight in value.terms[: MOST_TERMS + 1]]
    parts = [*_few(terms, len(value.terms)), *[str(value.constant)] * bool(value.constant or not terms)]
    text = " + ".join(parts).replace("+ -", "- ")
    text = f"({text}) / {value.divisor}" if value.divisor > 1 else text
    return f"({text} mod {value.span})" if value.cyclic else f"({text}: {value.low}..{value.high})"


def _few(items: list[str], count: int) -> Iterator[str]:
    yield from items[:MOST_TERMS]
    yield from [f"{count - MOST_TERMS} more"] * (count > MOST_TERMS)
