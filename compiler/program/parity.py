"""Verifies the reach of a crossing to slots from the operations of its BGV stage.

The stage is run on one slot, modulo each plaintext prime: on doubled phases, and on their parities. Masks are 0, since
their products only join the phase. Other inputs, plaintexts that are not constants, and rotations stand for random
numbers, so that nothing cancels. Whatever reads only the parity then has the same value in both runs.
"""

from collections.abc import Iterator, Mapping
from math import prod
from random import Random
from typing import Any

import numpy as np

from lathe.compiler.graph import Node, evaluate
from lathe.compiler.graph.model import graph_of
from lathe.compiler.program.crossings import Crossing, Decryption
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.operations import packed

TOGETHER = 256
"""How many magnitudes of phase are tried in one pass over the stage."""


def reaches(graph: FheGraph, primes: tuple[int, ...], crossing: Crossing, decryption: Decryption) -> bool:
    """Whether a stage computes the parity of every doubled phase within the reach, and its outputs depend on nothing
    else of the phase.
    """
    known = _constants(graph) | dict.fromkeys(decryption.diagonals[:, 0].tolist(), 0)
    for start in range(0, decryption.reach + 1, TOGETHER):
        sizes = np.arange(start, min(start + TOGETHER, decryption.reach + 1))
        for t in primes:
            values = _values(graph, t, crossing.name, np.concatenate([[0, 1], sizes, -sizes]), known)
            varying = {position: each for position, each in enumerate(values) if isinstance(each, np.ndarray)}
            of_parity = {position for position, each in varying.items() if (each[0] == each[1]).all()}
            is_taken = any((varying[position] != varying[position][0, 0]).any() for position in of_parity)
            if varying and not (is_taken and graph.results & varying.keys() <= of_parity):
                return False
    return True


def _constants(graph: FheGraph) -> dict[int, int]:
    """Finds the value of each plaintext that is one number, and depends on no input."""
    public, nodes = graph.public, dict[str, Node]()
    for name in public.order:
        if all(read in nodes for read in public.nodes[name].names):
            nodes[name] = public.nodes[name]
    outputs = {output: name for output, name in public.outputs.items() if name in nodes}
    arrays = evaluate(graph_of(public, nodes, {}, outputs), {})
    scalars = {number: int(each[0]) for number, each in enumerate(graph.plaintexts) if len(each) == 1}
    found, start = dict[int, int](), 0
    for output, name in public.outputs.items():
        end = start + prod(public.shapes[name])
        if output in arrays:
            found |= {
                number: int(arrays[output].flat[at - start]) for number, at in scalars.items() if start <= at < end
            }
        start = end
    return found


def _values(graph: FheGraph, t: int, name: str, phases: Any, known: Mapping[int, int]) -> Iterator[Any]:
    """Yields each value. One that depends on the input has a row for the phases, and one for the parities."""
    chance, made = Random(0), list[Any]()
    plaintexts = [known.get(number, chance.randrange(t)) % t for number in range(len(graph.plaintexts))]
    for op in graph.operations:
        read = [made[source] for source in op.reads]
        if isinstance(op, packed.SlotInput) and op.name == name:
            own = np.roll(phases, op.block)
            value: Any = np.array([own, own % 2], np.int64 if t < 2**31 else object)
        elif isinstance(op, packed.SlotInput):
            value = chance.randrange(t)
        elif isinstance(op, packed.Combine):
            value = sum(each * (weight % t) % t for each, weight in zip(read, op.weights, strict=True))
        elif isinstance(op, packed.AddPlain):
            value = read[0] + plaintexts[op.plaintext]
        elif isinstance(op, packed.MultiplyPlain):
            value = read[0] * plaintexts[op.plaintext]
        elif isinstance(op, packed.RotateSlots):
            value = read[0] * chance.randrange(1, t)
        else:
            value = prod(read)
        made.append(value % t)
        yield made[-1]
