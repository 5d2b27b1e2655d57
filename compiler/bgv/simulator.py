"""Runs a packed program's steps on plain slots."""

from collections.abc import Mapping

import numpy as np

from lathe.compiler.bgv.graph import BgvGraph
from lathe.compiler.bgv.slots import rotated_from
from lathe.compiler.graph.arrays import Values


def simulate(graph: BgvGraph, values: Mapping[str, Values]) -> dict[str, Values]:
    """`values` are checked inputs."""
    modulus = graph.computation.span | 1
    slots = simulated_slots(graph, values, modulus)
    return {name: result.port.values(name, slots[name], modulus) for name, result in graph.outputs.items()}


def simulated_slots(graph: BgvGraph, values: Mapping[str, Values], modulus: int) -> dict[str, list[Values]]:
    """The residue in every slot of every block of each output."""
    size, dtype = graph.ring_size, np.int64 if modulus < 2**31 else object

    def residues(integers: Values) -> Values:
        return np.asarray(integers.astype(object) % modulus, dtype)

    inputs = [block for name, port in graph.inputs.items() for block in port.slots(values[name])]
    public = residues(graph.public_values({name: values[name] for name in graph.public.inputs}))
    last_reads = {source: position for position, step in enumerate(graph.steps) for source in step.sources}
    kept, made = set(graph.computation.outputs), dict[int, Values]()
    for position, (kind, sources, operand, weights) in enumerate(graph.steps):
        read = [made[source] for source in sources]
        if kind == "input":
            value = np.resize(residues(inputs[operand]), size)
        elif kind == "combine":
            value = np.sum([each * (weight % modulus) % modulus for each, weight in zip(read, weights, strict=True)], 0)
        elif kind in ("add_plain", "multiply_plain"):
            plain = np.resize(public[graph.plaintexts[operand]], size)
            value = read[0] + plain if kind == "add_plain" else read[0] * plain
        elif kind == "multiply":
            value = read[0] * read[1]
        else:
            value = read[0][rotated_from(size, operand)] if kind == "rotate" else read[0]
        made[position] = value % modulus
        for source in {source for source in sources if last_reads[source] == position} - kept:
            del made[source]
    return {name: [made[step] for step in result.steps] for name, result in graph.outputs.items()}
