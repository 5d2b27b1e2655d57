"""Lowers the ports of a BGV stage that cross from LWE and to it."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from math import prod
from typing import NamedTuple

import numpy as np

from lathe.compiler.bgv.arrays import Arrays, groups, ranks
from lathe.compiler.bgv.blocks import Blocks, UnfitError
from lathe.compiler.bgv.effort import Effort
from lathe.compiler.bgv.integers import Integers
from lathe.compiler.bgv.routing import SLOT, SLOT_BITS
from lathe.compiler.mixed import decryption
from lathe.compiler.mixed.coefficients import Transform
from lathe.compiler.program.crossings import Decryption
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.port import Port
from lathe.optimizer.conversions import Scaled, plaintext_prime

MOST_BLOCKS = 64
"""The most blocks that a value may leave BGV in, beyond those that it fills. A layout that scatters it more thinly is
not worth its transforms.
"""


class Arrival(NamedTuple):
    """An input that comes as LWE ciphertexts."""

    key: str
    dimension: int
    reach: int
    label: str

    @property
    def masks(self) -> str:
        """Names the public zeros that stand for the masks. Each plaintext has two, so that none is a constant."""
        return f"{self.key} masks"


@dataclass(frozen=True)
class PackedPorts:
    """The `Converter` of one stage."""

    arriving: Mapping[str, Arrival]
    leaving: Mapping[str, Scaled]
    largest_ring: int

    @property
    def keys(self) -> Collection[str]:
        return [each.key for each in self.arriving.values()]

    def prime(self, ring_size: int, least: int) -> int:
        if found := plaintext_prime(ring_size, least, tuple(self.leaving.values())):
            return found
        raise UnfitError("no plaintext prime holds this and scales it to the torus")

    def arrive(self, blocks: Blocks, ports: dict[str, Port], values: Mapping[str, Integers]) -> dict[str, Integers]:
        secrets, found = {}, {}
        for name, (key, dimension, _, label) in self.arriving.items():
            if dimension >= blocks.ring_size:
                raise UnfitError(f"an LWE secret of {dimension:,} coefficients needs a larger ring")
            held = decryption.secret_slots(blocks.ring_size, dimension, len(ports[name].blocks[0])) + 1
            ports[key], blocks.source = Port(shape=(dimension,), low=0, high=1, blocks=(held,)), label
            secrets[name] = blocks.input(len(blocks.made), held == 0)
        for name, arrival in self.arriving.items():
            cells, blocks.source = values[name].cells, arrival.label
            bodies, inverse = np.unique(cells >> SLOT_BITS, return_inverse=True)
            steps = decryption.rotations(blocks.ring_size, arrival.dimension, len(ports[name].blocks[0]))
            masks, made = blocks.publics.blank(arrival.masks, (len(bodies), len(steps), 2)), []
            with _without_effort(blocks):
                for body, own in zip(bodies.tolist(), masks, strict=True):
                    phases = decryption.phases(blocks, body, secrets[name], steps, own)
                    made.append(decryption.parities(blocks, phases, arrival.reach))
                    blocks.zeros[made[-1]] = blocks.zeros[body]  # A slot with no ciphertext has the phase 0.
            found[name] = Integers(np.array(made)[inverse].reshape(cells.shape) << SLOT_BITS | cells & SLOT, (0, 1))
        return found

    def leave(self, arrays: Arrays, value: Integers, prime: int) -> tuple[Port, list[int]]:
        """Moves an output to the coefficients of its blocks. A value that several elements share leaves once for each,
        so that each has a mask of its own.
        """
        blocks, cells = arrays.blocks, value.cells.ravel()
        if (cells < 0).any():
            raise UnfitError("some of these values are public, and only secret ones can be converted to TFHE")
        parts = list(groups(ranks(cells) << 32 | cells >> SLOT_BITS))
        if len(parts) > MOST_BLOCKS + 2 * len(cells) // blocks.ring_size:
            raise UnfitError("these values lie in too many ciphertexts to be converted to TFHE")
        transform, made, held = Transform(blocks, prime), [], []
        for part, items in parts:
            with _without_effort(blocks):
                made.append(blocks.combine([(transform(block := part % 2**32), prime + 1)]))
            held.append(np.zeros(blocks.period(block), np.uint32))
            held[-1][cells[items] & SLOT] = items + 1
        if any(blocks.made[block].weights != (prime + 1,) for block in made):
            raise UnfitError("some of these values are always 0, and only secret ones can be converted to TFHE")
        return Port(shape=value.shape, low=value.range[0], high=value.range[1], blocks=tuple(held)), made

    def decryption(self, graph: FheGraph, name: str) -> Decryption:
        """Finds the plaintexts of a lowered stage that stand for the masks of an input."""
        arrival, arrays = self.arriving[name], list(graph.public.outputs.values())
        starts = list(accumulate((prod(graph.public.shapes[each]) for each in arrays), initial=0))
        first, end = starts[arrays.index(arrival.masks) :][:2] if arrival.masks in arrays else (0, 0)
        steps = decryption.rotations(graph.ring_size, arrival.dimension, len(graph.inputs[name].blocks[0]))
        places = {
            number: int(each[0]) - first for number, each in enumerate(graph.plaintexts) if first <= each[0] < end
        }
        lines = [(number, at // 2 // len(steps), *steps[at // 2 % len(steps)]) for number, at in places.items()]
        return Decryption(key=arrival.key, reach=arrival.reach, diagonals=np.reshape(lines, (-1, 4)))


@contextmanager
def _without_effort(blocks: Blocks) -> Iterator[None]:
    """Stops counting effort.

    A search's allowance is set by the graph, which does not show the work of its conversions.
    """
    effort, blocks.effort = blocks.effort, Effort()
    try:
        yield
    finally:
        blocks.effort = effort
