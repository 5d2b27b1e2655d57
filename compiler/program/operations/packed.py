"""BGV's operations, each of which makes one packed ciphertext.

Noise and cost depend on the whole chain of levels, so an operation states them as a `Step`, which the optimizer prices.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeInt

from lathe.compiler.graph.arrays import Values
from lathe.compiler.program.bgv_slots import rotated_from
from lathe.compiler.program.operations.base import Numbers, Op, RowReads
from lathe.compiler.program.port import Port
from lathe.compiler.program.types import Packed, Type
from lathe.errors import require
from lathe.optimizer.bgv.parameters import MOST_LEVELS
from lathe.optimizer.bgv.steps import Kind, Step, state_after

if TYPE_CHECKING:
    from lathe.compiler.program.graph import FheGraph
    from lathe.compiler.program.interpreter import Frame

MOST_STEPS = 2**17
MOST_OPERATIONS = MOST_STEPS // 4
"""The most that a lowering may make. Relinearizations and switches are the other steps."""


class Residues(NamedTuple):
    """A simulated ciphertext."""

    slots: Values
    modulus: int

    def holding(self, slots: Values) -> "Residues":
        return Residues(slots % self.modulus, self.modulus)


class PackedOp(Op):
    sources: tuple[NonNegativeInt, ...] = ()
    label: NonNegativeInt = 0
    """The place in the source that it comes from."""
    kind: ClassVar[Kind]
    operand: ClassVar[str | None] = None
    """The field that is the operand of its step."""

    @property
    def reads(self) -> tuple[int, ...]:
        return self.sources

    def step(self, graph: "FheGraph") -> Step:
        return Step(self.kind, self.sources, getattr(self, self.operand) if self.operand else 0)

    def fits(self, graph: "FheGraph") -> bool:
        """Whether the graph has what its operand names."""
        return True

    def infer(self, graph: "FheGraph", position: int, sources: Sequence[Type]) -> Packed:
        require(self.fits(graph), "an operand does not fit the operation")
        require(self.label < len(graph.labels), "it needs a label")
        packed = [source for source in sources if isinstance(source, Packed)]
        require(len(packed) == len(sources), "it reads a kind of ciphertext that it does not accept")
        return Packed(*state_after(self.step(graph), packed, graph.variant, graph.refresh, bool(graph.reuse)))

    def simulate(self, frame: "Frame", /, *sources: Residues) -> Residues:
        return sources[0]

    def row_reads(self, graph: "FheGraph", rows: Numbers) -> RowReads:
        return ((source, rows, rows) for source in self.sources)

    def row_labels(self, graph: "FheGraph") -> NDArray[Any]:
        return np.array([self.label])


class SlotInput(PackedOp):
    """One of the ciphertexts of a secret input."""

    op: Literal["slot_input"] = "slot_input"
    name: str
    block: NonNegativeInt
    kind: ClassVar[Kind] = "input"

    def step(self, graph: "FheGraph") -> Step:
        return Step("input", self.sources, graph.first_blocks[self.name] + self.block)

    def fits(self, graph: "FheGraph") -> bool:
        return self.block < len(graph.input_port(self.name, "slots").blocks)

    def simulate(self, frame: "Frame", /, *sources: Residues) -> Residues:
        period: Residues = frame.inputs[self.name][self.block]
        return Residues(np.resize(period.slots, frame.graph.ring_size), period.modulus)


class Combine(PackedOp):
    """The sum of its sources times their weights, which are integers of any size."""

    op: Literal["combine"] = "combine"
    weights: tuple[int, ...]
    kind: ClassVar[Kind] = "combine"

    def step(self, graph: "FheGraph") -> Step:
        return Step("combine", self.sources, 0, self.weights)

    def simulate(self, frame: "Frame", /, *sources: Residues) -> Residues:
        pairs = zip(sources, self.weights, strict=True)
        return sources[0].holding(np.sum([slots * (weight % t) % t for (slots, t), weight in pairs], axis=0))


class _WithPlaintext(PackedOp):
    plaintext: NonNegativeInt
    operand: ClassVar[str | None] = "plaintext"

    def fits(self, graph: "FheGraph") -> bool:
        return self.plaintext < len(graph.plaintexts)

    def _slots(self, frame: "Frame") -> Values:
        return np.resize(frame.public[0, frame.graph.plaintexts[self.plaintext]], frame.graph.ring_size)


class AddPlain(_WithPlaintext):
    """Its source plus one of the graph's plaintexts."""

    op: Literal["add_plain"] = "add_plain"
    kind: ClassVar[Kind] = "add_plain"

    def simulate(self, frame: "Frame", /, *sources: Residues) -> Residues:
        return sources[0].holding(sources[0].slots + self._slots(frame))


class MultiplyPlain(_WithPlaintext):
    """Its source times one of the graph's plaintexts, raised."""

    op: Literal["multiply_plain"] = "multiply_plain"
    kind: ClassVar[Kind] = "multiply_plain"

    def simulate(self, frame: "Frame", /, *sources: Residues) -> Residues:
        return sources[0].holding(sources[0].slots * self._slots(frame))


class Multiply(PackedOp):
    """The product of two sources, raised."""

    op: Literal["multiply"] = "multiply"
    kind: ClassVar[Kind] = "multiply"

    def simulate(self, frame: "Frame", /, *sources: Residues) -> Residues:
        return sources[0].holding(sources[0].slots * sources[1].slots)


class Raise(PackedOp):
    """The same values, raised."""

    op: Literal["raise"] = "raise"
    kind: ClassVar[Kind] = "raise"


class Relinearize(PackedOp):
    """The same values, in two polynomials."""

    op: Literal["relinearize"] = "relinearize"
    kind: ClassVar[Kind] = "relinearize"


class RotateSlots(PackedOp):
    """Its source's slots, as `rotated_from` moves them."""

    op: Literal["rotate_slots"] = "rotate_slots"
    distance: int
    kind: ClassVar[Kind] = "rotate"
    operand: ClassVar[str | None] = "distance"

    def fits(self, graph: "FheGraph") -> bool:
        return 0 < self.distance < graph.ring_size

    def simulate(self, frame: "Frame", /, *sources: Residues) -> Residues:
        return sources[0].holding(sources[0].slots[rotated_from(frame.graph.ring_size, self.distance)])


class SwitchModulus(PackedOp):
    """The same values, settled at a later level."""

    op: Literal["switch_modulus"] = "switch_modulus"
    level: int
    kind: ClassVar[Kind] = "switch"
    operand: ClassVar[str | None] = "level"

    def fits(self, graph: "FheGraph") -> bool:
        return self.level < max(len(graph.operations), MOST_LEVELS)


class RefreshSlots(PackedOp):
    """The same values, bootstrapped: they are settled at an early level, with noise that owes nothing to the old."""

    op: Literal["refresh"] = "refresh"
    kind: ClassVar[Kind] = "refresh"


_BY_KIND: dict[str, Any] = {
    each.kind: each
    for each in (
        *(SlotInput, Combine, AddPlain, MultiplyPlain, Multiply),
        *(Raise, Relinearize, RotateSlots, SwitchModulus, RefreshSlots),
    )
}


def of_steps(steps: Sequence[Step], labels: Sequence[int], inputs: Mapping[str, Port]) -> Iterator[Any]:
    """Yields the operation that states each step. The operand of an input counts the blocks of all ports in order."""
    blocks = [{"name": name, "block": block} for name, port in inputs.items() for block in range(len(port.blocks))]
    for (kind, sources, operand, weights), label in zip(steps, labels, strict=True):
        made = _BY_KIND[kind]
        fields = blocks[operand] if kind == "input" else {made.operand: operand} if made.operand else {}
        yield made(sources=sources, label=label, **fields, **{"weights": weights} if weights else {})
