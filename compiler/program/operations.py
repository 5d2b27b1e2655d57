"""The operations. Each makes one value, and names the values that it reads by their position.

A value has some rows of ciphertexts in each lane of its region. An operation states what one lane does.
"""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from lathe.compiler.program.secrets import PartNumber, Secret
from lathe.compiler.program.views import Taps
from lathe.compiler.storage import (
    IndexRows,
    Indices,
    Integers,
    IntegerSets,
    NarrowSets,
    Record,
    WordRows,
    Words,
    WordSets,
)
from lathe.optimizer.operators import Rounding

NO_SELECTOR = -1


class Input(Record):
    """The digits of a secret input, by element and place."""

    op: Literal["input"] = "input"
    name: str


class Unpack(Record):
    """LWE ciphertexts of the digits at some positions of an input that is packed into GLWE ciphertexts."""

    op: Literal["unpack"] = "unpack"
    name: str
    positions: Indices


class InputBits(Record):
    """GGSW ciphertexts of bits that were sent in that form. Each is a position in the input that it numbers."""

    op: Literal["input_bits"] = "input_bits"
    part: PartNumber = 0
    names: tuple[str, ...]
    inputs: Indices
    positions: Indices
    labels: Indices


class Plain(Record):
    """Public values, each times scale / modulus. They have no mask, so a linear map under any secret can read them."""

    op: Literal["plain"] = "plain"
    values: Indices
    scales: Integers
    moduli: Integers


class Linear(Record):
    """A sparse integer matrix, in compressed rows, times the rows of `sources` joined in order, plus constants."""

    op: Literal["linear"] = "linear"
    secret: Secret = "large"
    sources: tuple[NonNegativeInt, ...]
    starts: Indices
    columns: Indices
    weights: Integers
    constants: Words


class Unary(Record):
    source: NonNegativeInt


class Link(Unary):
    """Reads a value of an earlier region, as an array whose elements each have `places` rows."""

    places: PositiveInt
    taps: Taps


class Gather(Link):
    """The elements at a lane's taps."""

    op: Literal["gather"] = "gather"


class Contract(Link):
    """A matrix product with constant weights, on each place apart.

    Lane a * M + m adds up the taps of lane a, times column m of `weights[a % G]`, where the weights have the shape
    (G, taps, M). One row of weights may stand for all the taps.
    """

    op: Literal["contract"] = "contract"
    weights: NarrowSets


class Carry(Unary):
    """The state of a scan: `source`, from a region of one lane, and then what `following` was a step earlier."""

    op: Literal["carry"] = "carry"
    following: NonNegativeInt


class Scale(Unary):
    """Each row times a public value."""

    op: Literal["scale"] = "scale"
    factors: Indices


class Halve(Unary):
    """Half of each phase, plus an unknown 0 or 1/2."""

    op: Literal["halve"] = "halve"


class KeySwitch(Unary):
    """From the secret `origin` to the small secret of a part, with that part's decomposition."""

    op: Literal["key_switch"] = "key_switch"
    origin: Secret = "large"
    target: Secret = "small"


class RingOp(Unary):
    """Works in the ring of one part, with that part's keys."""

    part: PartNumber = 0


class Rotation(RingOp):
    """A blind rotation on each of `rows`, and extraction. A table has `boxes` entries on half of the torus."""

    rows: Indices
    boxes: Annotated[int, Field(ge=1, le=2**30)]
    labels: Indices
    """The place in the source that each rotation comes from."""

    @property
    def repeats(self) -> int:
        """How many read the same input as the one before."""
        return int(np.count_nonzero(self.rows[1:] == self.rows[:-1]))

    @property
    def rounding(self) -> Rounding:
        return Rounding(self.boxes)

    @property
    def results(self) -> int:
        """For each rotation."""
        return 1


class ClearRotation(Rotation):
    """Each row reads the set of tables numbered by its choice, plus its selector less that public value's low end."""

    choices: Indices
    selectors: Integers
    offsets: WordRows
    """Added to the results, by set and table."""

    @property
    def results(self) -> int:
        return int(self.offsets.shape[1])


class Rotate(ClearRotation):
    """The classic bootstrap, the extended one, or with several tables in a set, many-LUT."""

    op: Literal["rotate"] = "rotate"
    tables: WordSets
    extension: Annotated[int, Field(ge=1, le=4096)] = 1
    companion: Annotated[int, Field(ge=0, le=3)] = 0

    @property
    def rounding(self) -> Rounding:
        return Rounding(self.boxes, self.extension, self.companion, 1 << (self.results - 1).bit_length())


class MultiValue(ClearRotation):
    """A table is a sum of square waves of height `unit`, one starting at each box, each times its step."""

    op: Literal["multi_value"] = "multi_value"
    steps: IntegerSets
    unit: Annotated[int, Field(ge=0, lt=2**64)]
    extract: bool = False
    """The multi-value extract: a step of z is z waves, which start at neighbouring coefficients."""

    @property
    def rounding(self) -> Rounding:
        if not self.extract:
            return Rounding(self.boxes)
        return Rounding(self.boxes, spread=max(1, int(self.steps.max()), -int(self.steps.min())))


class Pack(RingOp):
    """An encrypted table for each line of `rows`, which lists its boxes."""

    op: Literal["pack"] = "pack"
    rows: IndexRows
    by_trace: bool = False


class RotateEncrypted(Rotation):
    """Each row reads the encrypted table in the same place of the value `tables`."""

    op: Literal["rotate_encrypted"] = "rotate_encrypted"
    tables: NonNegativeInt


class RotateRgsw(Rotation):
    """A full RGSW bootstrap of each row, which then reads the next `count` encrypted tables of the value `tables`."""

    op: Literal["rotate_rgsw"] = "rotate_rgsw"
    tables: NonNegativeInt
    count: PositiveInt

    @property
    def results(self) -> int:
        return self.count


class TensorProduct(RingOp):
    """A modulus times the product of the two phases that a line of `rows` names. Each is a multiple of 1 / modulus."""

    op: Literal["tensor_product"] = "tensor_product"
    rows: IndexRows
    moduli: Words
    labels: Indices


class CircuitBootstrap(RingOp):
    """Bits at phase 0 or 1/2 become GGSW ciphertexts."""

    op: Literal["circuit_bootstrap"] = "circuit_bootstrap"
    labels: Indices


class VerticalPacking(RingOp):
    """A unit times an entry of one of the graph's tables: in the line that the selector chooses, at the index that
    a line of `bits` spells, lowest bit first."""

    op: Literal["vertical_packing"] = "vertical_packing"
    bits: IndexRows
    tables: Indices
    selectors: Integers
    units: Words


class ReadTable(RingOp):
    """The digit of a packed input at each start, plus the index that a line of `bits` spells, lowest bit first."""

    op: Literal["read_table"] = "read_table"
    name: str
    starts: Indices
    bits: IndexRows


Operation = Annotated[
    Input
    | Unpack
    | InputBits
    | ReadTable
    | Plain
    | Linear
    | Gather
    | Contract
    | Carry
    | Scale
    | Halve
    | KeySwitch
    | Rotate
    | MultiValue
    | Pack
    | RotateEncrypted
    | RotateRgsw
    | TensorProduct
    | CircuitBootstrap
    | VerticalPacking,
    Field(discriminator="op"),
]


_ON_TABLES = RotateEncrypted | RotateRgsw
_BY_ROW = ("scales", "moduli", "weights", "constants", "labels", "choices", "units")


def reads(operation: Operation) -> tuple[int, ...]:
    if isinstance(operation, Linear):
        return operation.sources
    if isinstance(operation, Unary):
        return (operation.source, operation.tables) if isinstance(operation, _ON_TABLES) else (operation.source,)
    return ()


def publics(operation: Operation) -> list[int]:
    """The public values that its first lane reads."""
    if isinstance(operation, ClearRotation | VerticalPacking):
        return [index for index in operation.selectors.tolist() if index != NO_SELECTOR]
    if isinstance(operation, Plain | Scale):
        return list((operation.values if isinstance(operation, Plain) else operation.factors).tolist())
    return []


def tiled(op: Operation, lanes: int, source_rows: Sequence[int]) -> Operation:
    """The operation that does the work of several lanes, on values that hold the rows of each lane in turn.

    The indices of public values stay those of one lane.
    """
    numbers, fields = np.arange(lanes, dtype=np.uint32), vars(op)
    changes = {name: np.tile(fields[name], lanes) for name in _BY_ROW if name in fields}
    for name in {"rows", "bits"} & set(fields):
        shifted = np.add.outer(numbers * np.uint32(source_rows[0]), fields[name])
        changes[name] = shifted.reshape(-1, *fields[name].shape[1:])
    if isinstance(op, VerticalPacking):
        changes["tables"] = np.tile(op.tables, lanes)
    if isinstance(op, Linear):
        sizes = np.array(source_rows, np.int64)
        source = np.cumsum(sizes).searchsorted(op.columns, side="right")
        firsts = op.columns + (np.cumsum(sizes) - sizes)[source] * (lanes - 1)
        changes["columns"] = (firsts + np.outer(numbers, sizes[source])).ravel().astype(np.uint32)
        ends = np.add.outer(numbers * op.starts[-1], op.starts[1:])
        changes["starts"] = np.append(np.uint32(0), ends)
    return op.model_copy(update=changes)


def can_be_factors(operations: Sequence[Operation], value: int) -> bool:
    """Whether a value is made of inputs and bootstraps on clear tables alone. The noise model knows no other factor."""
    pending, seen = [value], {value}
    while pending:
        operation = operations[pending.pop()]
        if isinstance(operation, Linear | Scale):
            pending += set(reads(operation)) - seen
            seen.update(reads(operation))
        elif not isinstance(operation, Input | Plain | ClearRotation):
            return False
    return True
