"""Lookups on the same arguments, which share what they can."""

from dataclasses import dataclass, field
from math import prod
from typing import Literal

from lathe.compiler.assembly.plan import Plan, UnfitError
from lathe.compiler.network import Form, Lookup, Network, Product, Scaled, operands

Method = Literal["rotation", "tree", "wop"]


@dataclass(eq=False, slots=True)
class Group:
    arguments: tuple[Form, ...]
    method: Method
    depth: int
    """How many lookups lie before it, on the longest path from an input."""
    source: str
    lookups: dict[int, Lookup] = field(default_factory=dict)
    """By wire."""
    moduli: tuple[int, ...] = ()
    """Each argument is brought to the phase argument / modulus."""
    part: int = 0


def grouped(network: Network, plan: Plan) -> list[Group]:
    groups: dict[tuple[Form, ...], Group] = {}
    depths = [0] * len(network.wires)
    for index, wire in enumerate(network.wires):
        if isinstance(wire, Scaled | Product):
            depths[index] = max(depths[term] for form in operands(wire) for term, _ in form.terms)
        elif isinstance(wire, Lookup):
            if (group := groups.get(wire.arguments)) is None:
                depth = max(depths[term] for argument in wire.arguments for term, _ in argument.terms)
                group = groups[wire.arguments] = Group(wire.arguments, _method(wire, plan), depth, wire.source)
            group.lookups[index] = wire
            depths[index] = group.depth + 1
    return list(groups.values())


def _method(lookup: Lookup, plan: Plan) -> Method:
    values = prod(argument.span for argument in lookup.arguments)
    if len(lookup.arguments) > 1 and plan.blocks is not None:
        return plan.blocks
    if values > plan.widest and plan.blocks == "wop":
        return "wop"
    if values > plan.widest or len(lookup.arguments) > 1:
        raise UnfitError(lookup.source, f"a lookup of {(values - 1).bit_length()} bits is too wide for one rotation")
    return "rotation"
