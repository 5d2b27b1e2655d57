"""Groups the lookups that read the same arguments, so that they can share key switches and rotations."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import prod
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.linear import LinearCombination
from lathe.compiler.network import Choice, InputDigit, Lookup, Network, Product, Read, Scaled, Selectors, operands
from lathe.compiler.program.port import IN_BITS
from lathe.compiler.tfhe.codegen.plan import Plan, UnfitError

Method = Literal["rotation", "tree", "wop", "slots"]


@dataclass(eq=False, frozen=True)
class Ring:
    """Stands for the groups that share rings of slots."""

    tables: NDArray[np.object_]
    """The tables that all the groups read in place of their own, which are windows on these."""


@dataclass(eq=False, slots=True)
class Group:
    arguments: tuple[LinearCombination, ...]
    method: Method
    depth: int
    """How many lookups lie before it, on the longest path from an input."""
    source: str
    lookups: dict[int, Lookup] = field(default_factory=dict)
    """Its lookups, by the number of their wire."""
    moduli: tuple[int, ...] = ()
    """For each argument, the m such that it is brought to the phase argument / m."""
    part: int = 0
    region: int = 0
    times: int = 1
    """How often it runs for one case, which is the number of lanes in its region."""
    reads: dict[int, Read] = field(default_factory=dict)
    """Its reads of secret tables, by the number of their wire."""
    choices: dict[int, Choice] = field(default_factory=dict)
    """What its decision diagrams give, by the number of the wire."""
    sent: bool = False
    """Whether its arguments are bits that the client sends as GGSW ciphertexts."""
    dropped: int = 0
    """In slots, the low bits of its argument that its tables ignore."""
    ring: Ring | None = None


def grouped(network: Network, plan: Plan) -> list[Group]:
    selecting: dict[int, Group] = {}
    groups: dict[tuple[tuple[LinearCombination, ...], int | None], Group] = {}
    depths, regions = [0] * len(network.wires), network.wire_regions()
    for index, wire in enumerate(network.wires):
        if isinstance(wire, Scaled | Product):
            depths[index] = max(depths[term] for form in operands(wire) for term, _ in form.terms)
        elif isinstance(wire, Choice):
            selecting[wire.selectors].choices[index], depths[index] = wire, depths[wire.selectors]
        elif isinstance(wire, Lookup | Read | Selectors):
            key = wire.arguments, wire.dropped if isinstance(wire, Lookup) else None
            if (group := groups.get(key)) is None:
                depth = max(depths[term] for argument in wire.arguments for term, _ in argument.terms)
                group = groups[key] = _group(network, wire, plan, depth)
                group.region, group.times = regions[index], network.regions[regions[index]].lanes
            if isinstance(wire, Read):
                group.method, group.reads[index] = _by_bits(wire, plan), wire
            elif isinstance(wire, Selectors):
                group.method, selecting[index] = _by_bits(wire, plan), group
            else:
                group.lookups[index] = wire
            depths[index] = group.depth + 1
    return list(groups.values())


def layers_of(groups: Iterable[Group]) -> list[list[Group]]:
    """Lists the sets of rotations that could run as one batch, if they had one modulus."""
    found = defaultdict[tuple[int, int, int], list[Group]](list)
    for group in groups:
        if group.method == "rotation" and not group.arguments[0].cyclic:
            found[group.region, group.depth, group.part].append(group)
    return list(found.values())


def _group(network: Network, wire: Lookup | Read | Selectors, plan: Plan, depth: int) -> Group:
    if isinstance(wire, Lookup) and wire.dropped is not None:
        return Group(wire.arguments, "slots", depth, wire.source, dropped=wire.dropped)
    first = network.wires[wire.arguments[0].terms[0][0]]
    sent = isinstance(first, InputDigit) and network.sent.get(first.name) in IN_BITS
    method = _by_bits(wire, plan) if sent or not isinstance(wire, Lookup) else _method(wire, plan)
    return Group(wire.arguments, method, depth, wire.source, sent=sent)


def _by_bits(wire: Lookup | Read | Selectors, plan: Plan) -> Method:
    if plan.port_modulus:
        raise UnfitError(wire.source, "a reusable program cannot read a secret table at so wide an index")
    if plan.rotation not in ("ks-pbs", "pbs-ks") or plan.blocks == "tree" or plan.full_domain:
        raise UnfitError(wire.source, "secret tables and GGSW bits need vertical packing, which this pattern excludes")
    return "wop"


def _method(lookup: Lookup, plan: Plan) -> Method:
    values = prod(argument.span for argument in lookup.arguments)
    if len(lookup.arguments) > 1 and plan.blocks is not None:
        return plan.blocks
    if values > plan.widest and plan.blocks == "wop":
        return "wop"
    if values > plan.widest or len(lookup.arguments) > 1:
        raise UnfitError(
            lookup.source, f"a lookup of {(values - 1).bit_length()} bits is too wide for one blind rotation"
        )
    return "rotation"
