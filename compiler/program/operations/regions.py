"""Operations that read a value of an earlier region. The executor runs them, and `links` bounds their noise."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from lathe.compiler.program.operations.base import (
    Numbers,
    RowReads,
    Unary,
)
from lathe.compiler.program.types import Batch, Type, is_lwe
from lathe.compiler.program.views import Taps
from lathe.compiler.storage import NarrowSets
from lathe.errors import require
from lathe.optimizer import operators
from lathe.optimizer.demand import Work

if TYPE_CHECKING:
    from lathe.compiler.program.graph import FheGraph


class Link(Unary):
    """Reads a value of an earlier region, as an array whose elements each have `places` rows."""

    places: PositiveInt
    taps: Taps
    adds_noise: ClassVar[bool] = False

    def _require_fit(self, graph: "FheGraph", source: Type) -> None:
        require(is_lwe(source.kind), "it reads a ciphertext under a wrong key")
        elements, rest = divmod(source.rows, self.places)
        fits = not rest and self.taps.source_size == elements * graph.lanes(self.source)
        require(fits, "its taps do not fit its source")

    def row_reads(self, graph: "FheGraph", rows: Numbers) -> RowReads:
        read = np.arange(graph.batches[self.source].rows)
        count = max(len(rows), len(read))
        yield self.source, np.resize(rows, count), np.resize(read, count)


class Gather(Link):
    """The elements at a lane's taps."""

    op: Literal["gather"] = "gather"

    def infer(self, graph: "FheGraph", position: int, sources: Sequence[Type]) -> Type:
        self._require_fit(graph, sources[0])
        require(self.taps.lanes == graph.lanes(position), "it does not fit its region")
        return Batch(sources[0].kind, self.taps.count * self.places)

    def work(self, graph: "FheGraph", position: int) -> Work:
        return operators.addition_work(graph.total_rows(position))


class Contract(Link):
    """A matrix product with constant weights, on each place apart.

    Lane a * M + m adds up the taps of lane a, times column m of `weights[a % G]`, where the weights have the shape
    (G, taps, M). One row of weights may stand for all the taps.
    """

    op: Literal["contract"] = "contract"
    weights: NarrowSets

    def infer(self, graph: "FheGraph", position: int, sources: Sequence[Type]) -> Type:
        self._require_fit(graph, sources[0])
        require(self.weights.size and self.weights.shape[1] in (1, self.taps.count), "its weights do not fit its taps")
        require(self.taps.lanes * self.weights.shape[2] == graph.lanes(position), "it does not fit its region")
        return Batch(sources[0].kind, self.places)

    def work(self, graph: "FheGraph", position: int) -> Work:
        return operators.addition_work(graph.total_rows(position) * self.taps.count)


class Carry(Unary):
    """The state of a scan. In the first step it is `source`, from a region of one lane. In each later step it is what
    `following` was in the step before.
    """

    op: Literal["carry"] = "carry"
    following: NonNegativeInt

    def infer(self, graph: "FheGraph", position: int, sources: Sequence[Type]) -> Type:
        require(is_lwe(sources[0].kind), "it reads a ciphertext under a wrong key")
        in_scan = graph.regions[graph.region_of[position]].kind == "scan"
        require(in_scan and graph.lanes(self.source) == 1, "only a scan has a state")
        return sources[0]

    def row_reads(self, graph: "FheGraph", rows: Numbers) -> RowReads:
        yield self.source, rows, rows
        yield self.following, rows, rows
