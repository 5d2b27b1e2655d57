"""The tensor product of two LWE ciphertexts."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from numpy.typing import NDArray

from lathe.compiler.program.operations.base import (
    Op,
    PatternName,
    Prints,
    RingOp,
    Rows,
    common_length,
    require_below,
)
from lathe.compiler.program.operations.linear import Input, Linear, Plain, Scale
from lathe.compiler.program.operations.rotations import ClearRotation
from lathe.compiler.program.torus import LARGEST_MODULUS, decode, encode, mix
from lathe.compiler.program.types import KeyDomains, Type
from lathe.compiler.storage import IndexRows, Indices, Words
from lathe.errors import require
from lathe.optimizer import operators
from lathe.optimizer.demand import Work

if TYPE_CHECKING:
    from lathe.compiler.program.fingerprints import Masks
    from lathe.compiler.program.graph import FheGraph
    from lathe.compiler.program.interpreter import Frame


class TensorProduct(RingOp):
    """A modulus times the product of the two phases that a line of `rows` names. Each is a multiple of 1 / modulus.

    Its noise depends on that of its factors, so `noise.variances` adds it in a second pass.
    """

    op: Literal["tensor_product"] = "tensor_product"
    rows: IndexRows
    moduli: Words
    labels: Indices
    pattern: PatternName = "tensor"
    by_row: ClassVar[tuple[str, ...]] = ("moduli", "labels")
    source_rows: ClassVar[str | None] = "rows"

    @property
    def patterns(self) -> tuple[str, ...]:
        return (self.pattern,) if self.pattern else ()

    def infer(self, graph: "FheGraph", position: int, sources: Sequence[Type]) -> Type:
        require(sources[0].kind == self.large, "it reads a ciphertext under a wrong key")
        require_below(self.rows, sources[0].rows)
        require_below(self.labels, len(graph.labels))
        require(can_be_factors(graph.operations, self.source), "its factors have an unknown kind of noise")
        require(self.rows.shape[1] == 2, "each product needs two factors")
        require(((self.moduli > 0) & (self.moduli <= LARGEST_MODULUS)).all(), "a modulus is out of range")
        return self.result("large", common_length(self.rows, self.moduli, self.labels))

    def claim_keys(self, graph: "FheGraph", domains: KeyDomains) -> None:
        domains[self.part].multiplies = True

    def simulate(self, frame: "Frame", /, *sources: Rows) -> Rows:
        moduli = self.moduli.astype(object)
        first, second = (decode(sources[0][rows, 0], moduli) for rows in self.rows.T)
        return encode(first, second, moduli)[:, None]

    def noise_keys(self, masks: "Masks", rows: int) -> Prints:
        return mix(mix(masks.sizes(self.source)[self.rows], 6).sum(axis=1), 6)

    def work(self, graph: "FheGraph", position: int) -> Work:
        return operators.tensor_work(graph.total_rows(position), graph.total_rows(self.source))

    def row_labels(self, graph: "FheGraph") -> NDArray[Any]:
        return self.labels


def can_be_factors(operations: Sequence[Op], value: int) -> bool:
    """Whether a value is made of inputs and bootstraps on clear tables alone. The noise model knows no other factor."""
    pending, seen = [value], {value}
    while pending:
        operation = operations[pending.pop()]
        if isinstance(operation, Linear | Scale):
            pending += set(operation.reads) - seen
            seen.update(operation.reads)
        elif not isinstance(operation, Input | Plain | ClearRotation):
            return False
    return True
