"""What joins the stages of a mixed program. docs/reference/mixed.md has the method.

Each *stage* is a program in one scheme, with keys of its own. A *crossing* converts an output of one stage into an
input of a later one.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt

from lathe.compiler.program.key_specification import CrossingKey, KeySpecification
from lathe.compiler.program.operations.packed import Combine
from lathe.compiler.program.port import Port
from lathe.compiler.storage import IndexRows, Record
from lathe.errors import require
from lathe.optimizer.conversions import Scaled

if TYPE_CHECKING:
    from lathe.compiler.program.compiled import CompiledProgram


class Decryption(Record):
    """How a BGV stage decrypts LWE ciphertexts of bits. The input that crosses holds their bodies."""

    key: str
    """The name of the input that is the LWE secret. Its BGV ciphertext is the crossing's key."""
    reach: Annotated[int, Field(ge=1, lt=2**16)]
    """The largest doubled phase whose parity the stage computes correctly."""
    diagonals: IndexRows
    """A row for each plaintext that stands for masks: its number, the block of the input, the rotation of the secret
    before the product, and the rotation of the product after it.
    """


class Crossing(Record):
    name: str
    """The name of an output of the stage `source`, and of an input of the stage `target`."""
    source: NonNegativeInt
    target: NonNegativeInt
    decryption: Decryption | None = Field(default=None, exclude_if=lambda decryption: decryption is None)
    """How the target decrypts the value, if the crossing is from TFHE to BGV."""

    @property
    def inputs(self) -> list[str]:
        """The inputs of its target that it supplies."""
        return [self.name, self.decryption.key] if self.decryption else [self.name]


def scaled(port: Port) -> Scaled:
    """Returns the encoding and the largest magnitude of the values of a port that has one digit."""
    return Scaled(port.encodings[0].scale, port.encodings[0].modulus, max(-port.low, port.high))


def coefficients_of(ring_size: int, slots: NDArray[np.int64]) -> NDArray[np.int64]:
    """Returns the coefficient that each slot's value leaves in: its place in its row, with the bits reversed.

    >>> coefficients_of(8, np.arange(8)).tolist()
    [0, 2, 1, 3, 4, 6, 5, 7]
    """
    row = ring_size // 2
    return sum(((slots >> bit & 1) * (row >> bit + 1) for bit in range(row.bit_length() - 1)), slots & row)


def mixed_specification(stages: Sequence["CompiledProgram"], crossings: Sequence[Crossing]) -> KeySpecification:
    """Lists the keys of a mixed program, and refuses a crossing that does not fit its stages."""
    keys = tuple(_key(stages, each) for each in crossings)
    return KeySpecification(secrets={}, evaluation=(), stages=tuple(each.keys for each in stages), crossings=keys)


def _key(stages: Sequence["CompiledProgram"], crossing: Crossing) -> CrossingKey:
    name, fault = crossing.name, f"crossing {crossing.name} does not match the stages that it joins"
    require(crossing.source < crossing.target < len(stages), fault)
    source, target = stages[crossing.source], stages[crossing.target]
    require(name in source.graph.outputs and set(crossing.inputs) <= target.graph.inputs.keys(), fault)
    output, arrival, decryption = source.graph.outputs[name], target.graph.inputs[name], crossing.decryption
    packed, slots, lwe = (target, arrival, output.port) if decryption else (source, output.port, arrival)
    in_slots = slots.in_slots and (slots.bits or 1) == 1 and slots.holders is None
    require(in_slots and lwe.form == "lwe" and len(lwe.encodings) == 1 and lwe.shape == slots.shape, fault)
    ring, ends = packed.ring, {"source": crossing.source, "target": crossing.target}
    require(ring.ring_size == packed.graph.ring_size, fault)
    if not decryption:
        t, *others = ring.plaintext_primes
        # The conversion multiplies by a constant. Such a weight does nothing, but the noise allows for it.
        last = (source.graph.operations[step] for step in output.steps)
        require(
            output.steps and not others and all(isinstance(op, Combine) and op.weights == (t + 1,) for op in last),
            fault,
        )
        limbs = max((ring.levels[source.graph.states[step].level] for step in output.steps), default=0)
        allowed = target.graph.converted.get(name, 0)
        require(scaled(arrival).error(t, ring.ring_size, limbs) <= allowed, f"crossing {name} errs more than it states")
        require((arrival.low, arrival.high) == (slots.low, slots.high), fault)
        return CrossingKey(**ends, secret=target.graph.input_secrets[name], dimension=0, rows=0, plaintext_primes=())
    secret, key, lines = source.graph.output_secrets[name], target.graph.inputs[decryption.key], decryption.diagonals
    limits, rows = [len(target.graph.plaintexts), len(slots.blocks), *[ring.ring_size] * 2], set(map(len, slots.blocks))
    require(lines.shape[1] == len(limits) and (lines < limits).all() and len(rows) == len(key.blocks) == 1, fault)
    require(all(len(target.graph.plaintexts[number]) > 1 for number in lines[:, 0]), fault)
    require(output.margin and lwe.encodings[0].modulus == 2, fault)
    require(source.keys.secrets[secret].distribution != "ternary", fault)
    return CrossingKey(
        **ends, secret=secret, dimension=key.items, rows=min(rows), plaintext_primes=ring.plaintext_primes
    )
