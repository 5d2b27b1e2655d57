"""Runs a mixed program without cryptography, one stage after another."""

from collections.abc import Mapping, Sequence
from math import prod

import numpy as np

from lathe.compiler.graph.arrays import Values
from lathe.compiler.program.bgv_slots import exponents, root_powers
from lathe.compiler.program.crossings import Crossing, coefficients_of
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.port import Port
from lathe.compiler.program.simulator import simulate, simulated_slots


def simulate_stages(
    graphs: Sequence[FheGraph], crossings: Sequence[Crossing], values: Mapping[str, Values]
) -> dict[str, Values]:
    """Computes the outputs of every stage. LWE ciphertexts have no mask here, so a bit reaches slots as itself."""
    known, outputs = dict(values), dict[str, Values]()
    for number, graph in enumerate(graphs):
        leaving = {each.name for each in crossings if each.source == number}
        keys = (each.decryption.key for each in crossings if each.decryption and each.target == number)
        known |= {name: np.zeros(graph.inputs[name].shape, np.int64) for name in keys}
        made = _from_coefficients(graph, leaving, known) if leaving and graph.ring_size else simulate(graph, known)
        for name, array in made.items():
            (known if name in leaving else outputs)[name] = array
    return outputs


def _from_coefficients(graph: FheGraph, leaving: set[str], values: Mapping[str, Values]) -> dict[str, Values]:
    """Runs a BGV stage, whose outputs that leave it lie in coefficients."""
    t = prod(graph.plaintext_primes)
    slots = simulated_slots(graph, values, t)
    ports = {name: result.port for name, result in graph.outputs.items()}
    return {
        name: _extracted(port, slots[name], t) if name in leaving else port.from_slots(name, slots[name], t)
        for name, port in ports.items()
    }


def _extracted(port: Port, blocks: Sequence[Values], t: int) -> Values:
    items = np.zeros(port.items + 1, object)
    for contents, slots in zip(port.blocks, blocks, strict=True):
        items[contents] = _interpolated(slots, t)[coefficients_of(len(slots), np.arange(len(contents)))]
    return np.asarray(port.low + (items[1:] - port.low) % t).reshape(port.shape)


def _interpolated(slots: Values, t: int) -> Values:
    """Returns the coefficients of the polynomial with those slots, by the inverse of a radix-2 transform."""
    size, powers = len(slots), root_powers(len(slots), t)
    rows = np.empty((1, size), object)
    rows[0, exponents(size) // 2] = slots
    while (length := len(rows)) < size:
        even, odd = np.hsplit(rows, 2)
        odd = odd * powers[-np.arange(length) * (size // length), None] % t
        rows = np.vstack([even + odd, even - odd])
    return np.asarray(rows[:, 0] * powers[-np.arange(size)] * pow(size, -1, t) % t)
