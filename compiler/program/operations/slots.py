"""Lookups that share the bootstraps of a ring of slots."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from lathe.compiler.program.operations.base import (
    Numbers,
    Prints,
    RingOp,
    RowReads,
    Rows,
    require_below,
)
from lathe.compiler.program.torus import decode, mix
from lathe.compiler.program.types import Type
from lathe.compiler.storage import Indices, WordRows
from lathe.errors import require
from lathe.optimizer import slots
from lathe.optimizer.lookup import SlotDigits
from lathe.optimizer.slot_figures import shared_lookup
from lathe.optimizer.slots.lookups import WIDEST_VALUE

if TYPE_CHECKING:
    from lathe.compiler.program.fingerprints import Masks
    from lathe.compiler.program.graph import FheGraph
    from lathe.compiler.program.interpreter import Frame


class Slots(RingOp):
    """Reads every table at the top digit of each row, in a ring of slots. A row fills the torus, with no padding bit.

    The rows of all lanes and cases are packed into rings. Each lower digit takes a bootstrap of the ring, and is then
    subtracted. Its noise does not come from the sources of a parameter set, so `slot_noise` follows it.
    """

    op: Literal["slots"] = "slots"
    digits: Annotated[SlotDigits, Field(min_length=1)]
    tables: WordRows
    margin: Annotated[int, Field(ge=1, le=2**62)]
    """The most noise that an input row may have, as a torus word. The bound on the results' noise holds for rows within
    it, and any other row counts as a failure.
    """
    labels: Indices
    adds_depth: ClassVar[bool] = True
    by_row: ClassVar[tuple[str, ...]] = ("labels",)

    @property
    def bits(self) -> int:
        return sum(bits for bits, _ in self.digits)

    @property
    def turns(self) -> float:
        """Its margin, as a fraction of the torus."""
        return self.margin / 2**64

    @property
    def patterns(self) -> tuple[str, ...]:
        return ("slots",)

    def lookup(self, times: int) -> slots.Lookup:
        """Describes the operation to the optimizer, for a run that does it `times` times."""
        return shared_lookup(self.digits, tuple(map(slots.span, self.tables)), len(self.labels) * times, self.turns)

    def infer(self, graph: "FheGraph", position: int, sources: Sequence[Type]) -> Type:
        require(sources[0].kind == self.large, "it reads a ciphertext under a wrong key")
        in_map = graph.regions[graph.region_of[position]].kind == "map"
        require(
            in_map and not self.part and not graph.reuse, "the pattern slots cannot be used in this part of the program"
        )
        require(
            self.bits <= WIDEST_VALUE and self.tables.shape[1] == 2 ** self.digits[-1][0],
            "its tables do not fit its digits",
        )
        require(len(self.labels) == sources[0].rows, "its arrays differ in length")
        require_below(self.labels, len(graph.labels))
        return self.result("large", len(self.labels) * len(self.tables))

    def simulate(self, frame: "Frame", /, *sources: Rows) -> Rows:
        tops = decode(sources[0][:, 0], 2**self.bits).astype(np.int64) >> self.bits - self.digits[-1][0]
        return np.asarray(self.tables.T[tops].reshape(-1, 1))

    def noise_keys(self, masks: "Masks", rows: int) -> Prints:
        return mix(masks.sizes(self.source), 8).repeat(len(self.tables), axis=0)

    def row_reads(self, graph: "FheGraph", rows: Numbers) -> RowReads:
        yield self.source, rows, rows // len(self.tables)

    def row_labels(self, graph: "FheGraph") -> NDArray[Any]:
        return self.labels.repeat(len(self.tables))
