"""Runs a graph without cryptography: each ciphertext is its phase or its slots alone, with no mask and no noise."""

from collections.abc import Mapping
from math import prod

import numpy as np

from lathe.compiler.graph.arrays import Values
from lathe.compiler.program.executor import run
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.interpreter import public_values, run_some
from lathe.compiler.program.operations.packed import Residues


def simulate(graph: FheGraph, values: Mapping[str, Values]) -> dict[str, Values]:
    """Computes the outputs from `values`, which holds every input, already checked."""
    if graph.ring_size:
        modulus = prod(graph.plaintext_primes) if graph.plaintext_primes else graph.computation.span | 1
        slots = simulated_slots(graph, values, modulus)
        return {name: result.port.from_slots(name, slots[name], modulus) for name, result in graph.outputs.items()}
    phases = {name: port.phases(values[name]) for name, port in graph.inputs.items()}
    results = run(graph, phases, public_values(graph, {name: values[name] for name in graph.public.inputs}))
    return {name: graph.outputs[name].port.values(name, rows[:, 0]) for name, rows in results.items()}


def simulated_slots(graph: FheGraph, values: Mapping[str, Values], modulus: int) -> dict[str, list[Values]]:
    """Returns the residue in every slot of every block of each output."""

    def residues(integers: Values) -> Values:
        return np.asarray(integers.astype(object) % modulus, np.int64 if modulus < 2**31 else object)

    inputs = {
        name: [Residues(residues(each), modulus) for each in port.slots(values[name])]
        for name, port in graph.inputs.items()
    }
    public = residues(public_values(graph, {name: values[name] for name in graph.public.inputs}))
    made = run_some(graph, inputs, public, dict(enumerate(graph.operations)), {}, graph.results)
    return {name: [made[value].slots for value in result.values] for name, result in graph.outputs.items()}
