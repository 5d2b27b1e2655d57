"""Gives each lookup of a mapping the source line that it most plausibly computes."""

from dataclasses import replace

import numpy as np

from lathe.compiler.frontends.circuits import Circuit
from lathe.compiler.frontends.circuits.provenance import CASES, sources_for
from lathe.compiler.linear import LinearCombination
from lathe.compiler.network import Lookup, Network
from lathe.compiler.network.liveness import output_digits
from lathe.compiler.tfhe.mapping.checking import simulated

MOST_WIRES = 20_000
"""The most wires whose source lines are traced. The lookups of a larger network keep the name of their circuit."""


def with_sources(circuit: Circuit, network: Network) -> Network:
    if len(network.wires) > MOST_WIRES:
        return network
    trials = b"".join(word.to_bytes(CASES // 8, "little") for word in circuit.logic.trials(CASES))
    bits = np.unpackbits(np.frombuffer(trials, np.uint8), bitorder="little").reshape(-1, CASES)
    wires, _ = simulated(circuit, network, bits)
    values = [int.from_bytes(np.packbits(each & 1, bitorder="little"), "little") for each in wires]
    reads = [_wires(*wire.arguments) if isinstance(wire, Lookup) else [] for wire in network.wires]
    outputs = [_wires(form) for form in output_digits(network.outputs)]
    pairs = zip(network.wires, sources_for(list(circuit.structures.values()), values, reads, outputs), strict=True)
    located = [replace(wire, source=source) if source and isinstance(wire, Lookup) else wire for wire, source in pairs]
    return replace(network, wires=located)


def _wires(*forms: LinearCombination) -> list[int]:
    return [wire for form in forms for wire, _ in form.terms]
