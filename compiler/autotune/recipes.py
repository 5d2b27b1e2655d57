"""A candidate before its code is generated, and measures of the work that it takes to compile."""

from typing import NamedTuple

from lathe.compiler.network import Lookup, Network, Read, Selectors
from lathe.compiler.tfhe.codegen import Plan

ENTRIES_PER_WIRE, TERMS_PER_WIRE = 512, 4


class Recipe(NamedTuple):
    network: Network
    plan: Plan


def codegen_effort(network: Network) -> int:
    """Estimates the work of generating code from a network, in wires."""
    forms = (form for wire in network.wires if isinstance(wire, Lookup | Read) for form in wire.arguments)
    return len(network.wires) + sum(len(form.terms) for form in forms) // TERMS_PER_WIRE


def lowering_effort(network: Network) -> int:
    """Estimates the work of lowering a network, in wires."""
    return len(network.wires) + sum(table.size for table in network.tables) // ENTRIES_PER_WIRE


def lookup_count(network: Network) -> int:
    return sum(isinstance(wire, Lookup | Read | Selectors) for wire in network.wires)


def fingerprint(network: Network) -> object:
    """Returns a value that is equal for networks that compute alike."""
    tables = tuple((table.shape, hash(table.tobytes())) for table in network.tables)
    links = tuple((link.operands, link.following, link.taps and link.taps.count) for link in network.links)
    return tuple(network.layouts.values()), tuple(network.wires), tuple(network.outputs.values()), tables, links
