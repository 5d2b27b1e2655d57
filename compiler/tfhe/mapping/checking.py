"""Simulates a mapped circuit against its source: on every input if they are few, and otherwise on seeded ones."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.frontends.circuits import Circuit
from lathe.compiler.frontends.circuits.model import spans
from lathe.compiler.linear import LinearCombination
from lathe.compiler.network import InputDigit, Lookup, Network
from lathe.compiler.network.liveness import output_digits
from lathe.compiler.tfhe.mapping.networks import complemented

Bits = NDArray[np.uint8]
"""An array with a row for each bit, and a column for each test case."""

HELD = 2**26
"""The most values of wires that are held at once."""
EXHAUSTIVE = 2**28
"""Every input is tried if that computes no more values of wires than this."""
MOST_CASES = 2**14
DENSITIES = (0.5, 0.5, 0.5, 0.5, 0.2, 0.8, 0.03, 0.97)
"""The shares of ones in random cases. Long carries, zero bytes and wide ANDs hardly occur among uniform bits."""


def agrees(circuit: Circuit, network: Network) -> bool:
    cases = _cases(circuit, network)
    return all(np.array_equal(simulated(circuit, network, bits)[1], _source(circuit, bits)) for bits in cases)


def _cases(circuit: Circuit, network: Network) -> Iterator[Bits]:
    inputs, wires = circuit.logic.inputs, len(network.wires) + len(circuit.logic) // 16 + 1
    count = min(max(HELD // wires, 64), MOST_CASES)
    if inputs < 32 and wires << inputs <= EXHAUSTIVE:
        for start in range(0, 1 << inputs, count):
            yield (np.arange(start, min(start + count, 1 << inputs)) >> np.arange(inputs)[:, None] & 1).astype(np.uint8)
    else:
        draws = np.random.default_rng(0).integers(256, size=(inputs, count), dtype=np.uint8)
        yield (draws < 256 * np.resize(DENSITIES, count)).view(np.uint8)


def _source(circuit: Circuit, bits: Bits) -> Bits:
    cases = bits.shape[1]
    words = circuit.logic.evaluate([int.from_bytes(row, "little") for row in np.packbits(bits, 1, "little")], cases)
    packed = np.frombuffer(b"".join(word.to_bytes(-(-cases // 8), "little") for word in words), np.uint8)
    return np.unpackbits(packed.reshape(-1, -(-cases // 8)), 1, cases, "little")


def simulated(circuit: Circuit, network: Network, bits: Bits) -> tuple[list[NDArray[np.integer]], Bits]:
    """Runs a network on many cases at once, and returns the values of each wire and the output bits."""
    digits, first = bits ^ np.array(complemented(circuit.inputs), np.uint8)[:, None], spans(circuit.inputs)
    values: list[NDArray[np.integer]] = []

    def index(form: LinearCombination) -> NDArray[np.int64]:
        total: NDArray[np.int64] = np.full(bits.shape[1], form.constant)
        for wire, weight in form.terms:
            total += values[wire] * np.int64(weight)
        total &= form.span - 1
        return total

    arguments: tuple[LinearCombination, ...] = ()
    place: tuple[NDArray[np.int64], ...] = ()
    for wire in network.wires:
        if isinstance(wire, InputDigit):
            values.append(digits[first[wire.name].start + wire.element * circuit.inputs[wire.name].width + wire.place])
        else:
            assert isinstance(wire, Lookup)
            if wire.arguments != arguments:
                arguments, place = wire.arguments, tuple(map(index, wire.arguments))
            values.append(network.tables[wire.table][place])
    forms = output_digits(network.outputs)
    found = [index(form) ^ flip for form, flip in zip(forms, complemented(circuit.outputs), strict=True)]
    return values, np.array(found, np.uint8).reshape(-1, bits.shape[1])
