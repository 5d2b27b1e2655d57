"""Operations that make GGSW ciphertexts of bits, and that read a table at the index which those bits spell."""

from collections.abc import Iterator, Sequence
from operator import not_
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from lathe.compiler.program.operations.base import (
    Added,
    Numbers,
    Op,
    Prints,
    RingOp,
    RowReads,
    Rows,
    common_length,
    require_below,
    used_selectors,
)
from lathe.compiler.program.port import IN_BITS
from lathe.compiler.program.secrets import PartNumber, named
from lathe.compiler.program.torus import decode, mix
from lathe.compiler.program.types import Batch, KeyDomains, Type
from lathe.compiler.storage import IndexRows, Indices, Integers, Words
from lathe.errors import require
from lathe.optimizer import operators
from lathe.optimizer.demand import Work
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.point import Floats

if TYPE_CHECKING:
    from lathe.compiler.program.fingerprints import Masks
    from lathe.compiler.program.graph import FheGraph
    from lathe.compiler.program.interpreter import Frame

LEAST_LOG2_SIZE = 6
"""No polynomial has fewer than 2 to this power coefficients."""


class InputBits(Op):
    """GGSW ciphertexts of bits that were sent in that form. Each is a position in one case of an input."""

    op: Literal["input_bits"] = "input_bits"
    part: PartNumber = 0
    names: tuple[str, ...]
    inputs: Indices
    positions: Indices
    labels: Indices

    def infer(self, graph: "FheGraph", position: int, sources: Sequence[Type]) -> Type:
        rows = common_length(self.inputs, self.positions, self.labels)
        require_below(self.inputs, len(self.names))
        require_below(self.labels, len(graph.labels))
        require(self.names, "it names no input")
        for number, name in enumerate(self.names):
            bits = graph.input_port(name, *IN_BITS, part=self.part).rows // graph.cases
            require_below(self.positions[self.inputs == number], bits)
        return Batch(named("ggsw", self.part), rows)

    def traced(self, graph: "FheGraph") -> list[bool]:
        """Says of each input whether its bits come packed, and so are taken out by traces."""
        return [name in graph.inputs and graph.inputs[name].form == "packed-ggsw" for name in self.names]

    def claim_keys(self, graph: "FheGraph", domains: KeyDomains) -> None:
        domains[self.part].selects = True
        domains[self.part].traces |= any(self.traced(graph))

    def simulate(self, frame: "Frame", /, *sources: Rows) -> Numbers:
        sent = [frame.inputs[name].reshape(frame.graph.cases, -1)[frame.tile.cases] for name in self.names]
        starts = np.cumsum([0, *(each.shape[1] for each in sent)])
        return np.array(np.hstack(sent)[:, starts[self.inputs] + self.positions].ravel() >> np.uint64(63), np.intp)

    def noise_keys(self, masks: "Masks", rows: int) -> Prints:
        origins = np.array([masks.origins[name] for name in self.names])
        return mix(origins[self.inputs] + self.positions, 1)[:, None]

    def work(self, graph: "FheGraph", position: int) -> Work:
        traced = int(np.array(self.traced(graph))[self.inputs].sum())
        return operators.sent_bit_work(graph.total_rows(position), traced * graph.cases)

    def row_labels(self, graph: "FheGraph") -> NDArray[Any]:
        return self.labels


class CircuitBootstrap(RingOp):
    """Bits at phase 0 or 1/2 become GGSW ciphertexts.

    If it is `paired`, each row gives a second one from the same blind rotation, for the bit of its phase plus 1/4. The
    phases -1/8, 1/8, 3/8 and 5/8 then give the pairs 00, 01, 11 and 10. Only the refined method can do that.
    """

    op: Literal["circuit_bootstrap"] = "circuit_bootstrap"
    labels: Indices
    paired: bool = Field(default=False, exclude_if=not_)
    adds_depth: ClassVar[bool] = True
    by_row: ClassVar[tuple[str, ...]] = ("labels",)

    @property
    def results(self) -> int:
        return 1 + self.paired

    def infer(self, graph: "FheGraph", position: int, sources: Sequence[Type]) -> Type:
        require(sources[0].kind == graph.parts[self.part].rotated, "it reads a ciphertext under a wrong key")
        require_below(self.labels, len(graph.labels))
        require(len(self.labels) == sources[0].rows, "each row needs a label")
        return self.result("ggsw", len(self.labels) * self.results)

    def claim_keys(self, graph: "FheGraph", domains: KeyDomains) -> None:
        part = domains[self.part]
        part.rotates = part.selects = part.converts = True
        part.pairs |= self.paired

    def simulate(self, frame: "Frame", /, *sources: Rows) -> Numbers:
        quarters = np.arange(self.results, dtype=np.uint64) << np.uint64(62)
        return decode((sources[0][:, :1] + quarters).ravel(), 2).astype(np.intp)

    def noise_keys(self, masks: "Masks", rows: int) -> Prints:
        return np.repeat(super().noise_keys(masks, rows), self.results, axis=0)

    def row_reads(self, graph: "FheGraph", rows: Numbers) -> RowReads:
        yield self.source, rows, rows // self.results

    def work(self, graph: "FheGraph", position: int) -> Work:
        count = graph.total_rows(position) // self.results
        work = operators.circuit_bootstrap_work(count, graph.calls(position))
        return Work.total([work, operators.sent_bit_work(count, count)]) if self.paired else work

    def blind_rotations(self, sets: Sequence[Parameters]) -> int:
        return len(self.labels) * (sets[self.part].cbs_level if sets[self.part].circuit_bootstrap == "classic" else 1)

    def row_labels(self, graph: "FheGraph") -> NDArray[Any]:
        return self.labels.repeat(self.results)


class _Selection(RingOp):
    """A tree of CMuxes for each line of `bits`, which lists the GGSW ciphertexts of an index, lowest bit first."""

    bits: IndexRows
    source_rows: ClassVar[str | None] = "bits"

    @property
    def patterns(self) -> tuple[str, ...]:
        return ("wop",)

    def infer(self, graph: "FheGraph", position: int, sources: Sequence[Type]) -> Type:
        require(sources[0].kind == named("ggsw", self.part), "it reads a ciphertext under a wrong key")
        require_below(self.bits, sources[0].rows)
        return self.result("large", len(self.bits))

    def _indices(self, bits: Numbers) -> Numbers:
        return np.asarray(bits[self.bits] @ (1 << np.arange(self.bits.shape[1])))

    def noise(self, graph: "FheGraph", added: Added) -> Floats:
        return np.asarray(self.bits.shape[1] * operators.CMUX)

    def noise_keys(self, masks: "Masks", rows: int) -> Prints:
        return mix(masks.sizes(self.source)[self.bits].sum(axis=1), 3)

    def shared_noise_keys(self, masks: "Masks") -> Iterator[tuple[Numbers, Prints]]:
        """Yields a key for each selector that a row's tree may start with. Trees that start with the same selectors
        have the same noise until those differ, and keep it.

        One starts at bit log2 N of its index, or at bit 0 if it has no such bit. N is not known yet, so it may be any.
        """
        bits = np.array([at for at in range(self.bits.shape[1]) if not 0 < at < LEAST_LOG2_SIZE], dtype=np.intp)
        starts = masks.prints[self.source][self.bits[:, bits]] + bits.astype(np.uint64)[:, None]
        yield np.arange(len(self.bits)).repeat(len(bits)), mix(starts.reshape(-1, len(masks.lanes)), 7)

    def row_labels(self, graph: "FheGraph") -> NDArray[Any] | None:
        labels = graph.operations[self.source].row_labels(graph)
        return None if labels is None or not self.bits.size else labels[self.bits[:, 0]]


class VerticalPacking(_Selection):
    """Reads one of the graph's tables by vertical packing, and gives the entry times a unit. The public selector
    chooses the line of the table.
    """

    op: Literal["vertical_packing"] = "vertical_packing"
    tables: Indices
    selectors: Integers
    units: Words
    by_row: ClassVar[tuple[str, ...]] = ("tables", "units")

    @property
    def publics(self) -> list[int]:
        return used_selectors(self.selectors)

    def infer(self, graph: "FheGraph", position: int, sources: Sequence[Type]) -> Type:
        require_below(self.tables, len(graph.tables))
        common_length(self.bits, self.tables, self.selectors, self.units)
        shapes = [(span, 2 ** self.bits.shape[1]) for span in graph.selector_spans(self.selectors)]
        require(shapes == [graph.tables[table].shape for table in self.tables], "a table has the wrong size")
        return super().infer(graph, position, sources)

    def lines(self, frame: "Frame") -> list[NDArray[np.uint16]]:
        """Returns the entries that each row chooses among."""
        chosen = zip(self.tables, frame.selected(self.selectors), strict=True)
        return [frame.graph.tables[table][line] for table, line in chosen]

    def simulate(self, frame: "Frame", /, *sources: Numbers) -> Rows:
        pairs = zip(self.lines(frame), self._indices(sources[0]), strict=True)
        return (np.array([line[index] for line, index in pairs], dtype=np.uint64) * self.units)[:, None]

    def work(self, graph: "FheGraph", position: int) -> Work:
        return Work(selections={self.bits.shape[1]: graph.total_rows(position)})


class ReadTable(_Selection):
    """Reads a secret table by vertical packing. Each row is the digit of a packed input at its start plus the index."""

    op: Literal["read_table"] = "read_table"
    name: str
    starts: Indices
    reads_input: ClassVar[bool] = True

    def infer(self, graph: "FheGraph", position: int, sources: Sequence[Type]) -> Type:
        common_length(self.bits, self.starts)
        entries, length = 2 ** self.bits.shape[1], graph.input_port(self.name, "glwe", part=self.part).rows
        require(
            1 < entries <= length and not (self.starts % entries).any(),
            "it reads outside its secret table, or under a wrong key",
        )
        require_below(self.starts, length - entries + 1)
        return super().infer(graph, position, sources)

    def simulate(self, frame: "Frame", /, *sources: Numbers) -> Rows:
        return np.asarray(frame.inputs[self.name][self.starts + self._indices(sources[0]), None])

    def noise(self, graph: "FheGraph", added: Added) -> Floats:
        return super().noise(graph, added) + graph.input_noise(self.name)

    def shared_noise_keys(self, masks: "Masks") -> Iterator[tuple[Numbers, Prints]]:
        """Also gives all reads of one secret table a common key. They may meet the same entry, and share its noise and
        the rounding of its first CMux.
        """
        yield from super().shared_noise_keys(masks)
        yield np.arange(len(self.bits)), np.full((len(self.bits), len(masks.lanes)), masks.origins[self.name])

    def work(self, graph: "FheGraph", position: int) -> Work:
        return operators.table_read_work(self.bits.shape[1], graph.total_rows(position), len(np.unique(self.starts)))
