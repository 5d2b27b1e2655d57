"""A program's steps on packed ciphertexts, and the check that they fit together."""

from collections.abc import Mapping
from functools import cached_property
from math import prod
from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from lathe.compiler.bgv.ports import SlotPort
from lathe.compiler.graph import Graph, evaluate
from lathe.compiler.graph.arrays import Values
from lathe.compiler.storage import Indices, Record
from lathe.optimizer.bgv.steps import Computation, State, Step, Variant, states
from lathe.optimizer.errors import require

MOST_STEPS = 2**17
MOST_OPERATIONS = MOST_STEPS // 4
"""Relinearizations and switches make the other steps."""
LARGEST_RING = 2**16


class SlotResult(Record):
    port: SlotPort
    steps: tuple[NonNegativeInt, ...]
    """The one that makes each block."""


class BgvGraph(Record):
    ring_size: Annotated[int, Field(ge=4, le=LARGEST_RING)]
    variant: Variant = "standard"
    public_key: bool = False
    """Whether its inputs may have been encrypted under a public key."""
    inputs: dict[str, SlotPort]
    """An input step's operand counts the blocks of all of them, in order."""
    public: Graph
    """What the evaluator computes in the clear. Its outputs, flattened and joined, are the public values."""
    plaintexts: tuple[Indices, ...]
    """The public value in each slot, repeated to fill the ring."""
    steps: tuple[Step, ...] = Field(max_length=MOST_STEPS)
    step_labels: Indices
    labels: tuple[str, ...]
    """Places in the source."""
    outputs: dict[str, SlotResult]

    @model_validator(mode="after")
    def _check(self) -> Self:
        ports = [*self.inputs.values(), *(result.port for result in self.outputs.values())]
        vectors = [*self.plaintexts, *(block for port in ports for block in port.blocks)]
        require(self.ring_size.bit_count() == 1, "its ring size is not a power of two")
        require(
            all(len(each) and self.ring_size % len(each) == 0 for each in vectors), "a vector does not fit the ring"
        )
        size = sum(prod(self.public.shapes[node]) for node in self.public.outputs.values())
        require(all(plaintext.max() < size for plaintext in self.plaintexts), "a public value is missing")
        require(not any(declared.secret for declared in self.public.inputs.values()), "a public input is secret")
        labelled = len(self.step_labels) == len(self.steps) and (self.step_labels < len(self.labels)).all()
        require(bool(labelled), "each step needs a label")
        operands = {
            "input": range(sum(len(port.blocks) for port in self.inputs.values())),
            "add_plain": range(len(self.plaintexts)),
            "multiply_plain": range(len(self.plaintexts)),
            "rotate": range(1, self.ring_size),
            "switch": range(1, len(self.steps)),
        }
        for position, step in enumerate(self.steps):
            require(step.operand in operands.get(step.kind, [0]), f"step {position} ({step.kind}) has a bad operand")
        for name, result in self.outputs.items():
            made = all(step < len(self.steps) and not self.states[step].quadratic for step in result.steps)
            require(made and len(result.steps) == len(result.port.blocks), f"output {name} does not fit its steps")
        require(len(self.states) == len(self.steps), "its steps do not fit together")
        return self

    @cached_property
    def states(self) -> list[State]:
        return states(self.steps, self.variant)

    @property
    def reuse(self) -> None:
        """Without bootstrapping, no result can be fed back."""

    @property
    def takes_inputs_apart(self) -> bool:
        """Whether some inputs may be encrypted without the others."""
        return self.public_key

    @cached_property
    def computation(self) -> Computation:
        windows = [result.port.window for result in self.outputs.values()]
        return Computation(
            self.ring_size,
            self.steps,
            sorted({step for result in self.outputs.values() for step in result.steps}),
            max((high - low + 1 for low, high in windows), default=1),
            frozenset(number for number, plaintext in enumerate(self.plaintexts) if len(plaintext) == 1),
            self.variant,
            self.public_key,
        )

    def public_values(self, public_inputs: Mapping[str, object]) -> Values:
        arrays = evaluate(self.public, public_inputs).values()
        return np.concatenate([np.zeros(0, object), *(array.ravel() for array in arrays)])
