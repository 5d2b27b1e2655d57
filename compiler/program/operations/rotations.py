"""Blind rotations on clear and on encrypted tables, and the packing that makes encrypted ones."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, PositiveInt

from lathe.compiler.program.operations.base import (
    Added,
    Numbers,
    PatternName,
    Prints,
    RingOp,
    RowReads,
    Rows,
    common_length,
    require_below,
    used_selectors,
)
from lathe.compiler.program.torus import decode, mix
from lathe.compiler.program.types import KeyDomains, Type
from lathe.compiler.storage import IndexRows, Indices, Integers, IntegerSets, WordRows, WordSets
from lathe.errors import require
from lathe.optimizer import operators
from lathe.optimizer.demand import Work
from lathe.optimizer.operators import Rounding
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.point import Floats

if TYPE_CHECKING:
    from lathe.compiler.program.fingerprints import Masks
    from lathe.compiler.program.graph import FheGraph
    from lathe.compiler.program.interpreter import Frame


class Rotation(RingOp):
    """A blind rotation on each of `rows`, and extraction. A table has `boxes` entries on half of the torus."""

    rows: Indices
    boxes: Annotated[int, Field(ge=1, le=2**30)]
    labels: Indices
    """The place in the source that each rotation comes from."""
    pattern: PatternName = None
    """The atomic pattern of its lookups, or None if another operation of theirs names it."""
    adds_depth: ClassVar[bool] = True
    by_row: ClassVar[tuple[str, ...]] = ("labels",)
    source_rows: ClassVar[str | None] = "rows"
    priced_apart: ClassVar[bool] = False
    """Whether `work` counts its blind rotations, which otherwise have one accumulator each."""

    @property
    def repeats(self) -> int:
        """How many rotations read the same input as the one before."""
        return int(np.count_nonzero(self.rows[1:] == self.rows[:-1]))

    @property
    def rounding(self) -> Rounding:
        return Rounding(self.boxes)

    @property
    def results(self) -> int:
        """How many rows each rotation gives."""
        return 1

    @property
    def extendable(self) -> bool:
        """Whether the search may make it an extended bootstrap."""
        return False

    @property
    def patterns(self) -> tuple[str, ...]:
        return (self.pattern,) if self.pattern else ()

    def infer(self, graph: "FheGraph", position: int, sources: Sequence[Type]) -> Type:
        require(sources[0].kind == graph.parts[self.part].rotated, "it reads a ciphertext under a wrong key")
        require_below(self.rows, sources[0].rows)
        require_below(self.labels, len(graph.labels))
        return self.result("large", common_length(self.rows, self.labels) * self.results)

    def claim_keys(self, graph: "FheGraph", domains: KeyDomains) -> None:
        domains[self.part].rotates = True

    def _entries(self, phases: Rows, tables: NDArray[np.uint64], choices: NDArray[Any]) -> Rows:
        """Reads the chosen sets of tables at those phases. The upper half of the torus negates an entry."""
        halves, boxes = np.divmod(decode(phases[self.rows, 0], 2 * self.boxes).astype(np.intp), self.boxes)
        entries = tables[choices, :, boxes]
        return np.where(halves[:, None], -entries, entries).reshape(-1, 1)

    def blind_rotations(self, sets: Sequence[Parameters]) -> int:
        return len(self.rows)

    def row_reads(self, graph: "FheGraph", rows: Numbers) -> RowReads:
        yield self.source, rows, self.rows.repeat(self.results)

    def row_labels(self, graph: "FheGraph") -> NDArray[Any]:
        return self.labels.repeat(self.results)


class ClearRotation(Rotation):
    """A blind rotation on tables that are in the clear. Each row reads the set of tables whose number is its choice
    plus the value of its public selector, counted from that value's low end.
    """

    choices: Indices
    selectors: Integers
    offsets: WordRows
    """The constant that is added to each result, by set and table."""
    by_row: ClassVar[tuple[str, ...]] = ("labels", "choices")

    @property
    def results(self) -> int:
        return int(self.offsets.shape[1])

    @property
    def publics(self) -> list[int]:
        return used_selectors(self.selectors)

    def chosen(self, frame: "Frame") -> NDArray[np.uint32]:
        """Returns the set of tables that each rotation reads."""
        return self.choices + frame.selected(self.selectors)

    def _require_tables(self, graph: "FheGraph", tables: NDArray[Any]) -> None:
        require(tables.shape == (*self.offsets.shape, self.boxes) and tables.size, "its tables have the wrong shape")
        common_length(self.rows, self.choices, self.selectors)
        require_below(self.choices + graph.selector_spans(self.selectors) - 1, len(tables))

    def _simulated(self, frame: "Frame", phases: Rows, tables: NDArray[np.uint64]) -> Rows:
        choices = self.chosen(frame)
        return np.asarray(self._entries(phases, tables, choices) + self.offsets[choices].reshape(-1, 1))

    def noise_keys(self, masks: "Masks", rows: int) -> Prints:
        return mix(masks.sizes(self.source)[self.rows], 2).repeat(self.results, axis=0)


class Rotate(ClearRotation):
    """The classic bootstrap, the extended one, or with several tables in a set, many-LUT."""

    op: Literal["rotate"] = "rotate"
    tables: WordSets
    extension: Annotated[int, Field(ge=1, le=4096)] = 1
    companion: Annotated[int, Field(ge=0, le=3)] = 0

    @property
    def rounding(self) -> Rounding:
        return Rounding(self.boxes, self.extension, self.companion, 1 << (self.results - 1).bit_length())

    @property
    def extendable(self) -> bool:
        return self.results == 1

    @property
    def patterns(self) -> tuple[str, ...]:
        """The atomic patterns of its lookups. An extension adds `extended`, and several tables add `many-lut`. Either
        replaces `ks-pbs`, the default.
        """
        refined = ("extended",) if self.extension > 1 else ("many-lut",) if self.results > 1 else ()
        return refined if refined and self.pattern == "ks-pbs" else (*super().patterns, *refined)

    def infer(self, graph: "FheGraph", position: int, sources: Sequence[Type]) -> Type:
        self._require_tables(graph, self.tables)
        return super().infer(graph, position, sources)

    def simulate(self, frame: "Frame", /, *sources: Rows) -> Rows:
        return self._simulated(frame, sources[0], self.tables)

    def noise(self, graph: "FheGraph", added: Added) -> Floats:
        return operators.ROTATION


class MultiValue(ClearRotation):
    """The multi-value bootstrap. Each table is a sum of square waves of height `unit`: one starts at each box, and is
    multiplied by that box's step.
    """

    op: Literal["multi_value"] = "multi_value"
    steps: IntegerSets
    unit: Annotated[int, Field(ge=0, lt=2**64)]
    extract: bool = False
    """Whether it is the multi-value extract, where a step of z is z waves that start at neighbouring coefficients."""

    @property
    def rounding(self) -> Rounding:
        if not self.extract:
            return Rounding(self.boxes)
        return Rounding(self.boxes, spread=max(1, int(self.steps.max()), -int(self.steps.min())))

    def infer(self, graph: "FheGraph", position: int, sources: Sequence[Type]) -> Type:
        self._require_tables(graph, self.steps)
        return super().infer(graph, position, sources)

    def simulate(self, frame: "Frame", /, *sources: Rows) -> Rows:
        return self._simulated(frame, sources[0], _doubled_entries(self.steps).view(np.uint64) * np.uint64(self.unit))

    def noise(self, graph: "FheGraph", added: Added) -> Floats:
        """Returns, for each row, the noise of the noisiest table that its selector can choose."""
        steps = self.steps.astype(float)
        waves = (abs(steps) if self.extract else steps**2).sum(axis=-1)
        squares = np.stack([waves, (_doubled_entries(steps) ** 2).mean(axis=-1)], axis=-1)
        choices = zip(self.choices, graph.selector_spans(self.selectors), strict=True)
        worst = np.concatenate([squares[choice : choice + span].max(axis=0) for choice, span in choices])
        return np.asarray(worst @ np.array([operators.multi_value_noise(1, 0), operators.multi_value_noise(0, 1)]))

    def work(self, graph: "FheGraph", position: int) -> Work:
        waves = abs(self.steps.astype(float)) if self.extract else self.steps != 0
        return operators.addition_work(float(waves.sum(axis=(1, 2))[self.choices].sum()) * graph.times(position))


def _doubled_entries(steps: NDArray[Any]) -> NDArray[Any]:
    """Adds up the waves of multi-value tables: each is -1 before its box, and 1 from there on."""
    return np.asarray(2 * np.cumsum(steps, axis=-1) - steps.sum(axis=-1, keepdims=True))


class Pack(RingOp):
    """Packs LWE ciphertexts into encrypted tables. Each line of `rows` lists the entries of one table."""

    op: Literal["pack"] = "pack"
    rows: IndexRows
    by_trace: bool = False
    slow: ClassVar[bool] = False
    source_rows: ClassVar[str | None] = "rows"

    def infer(self, graph: "FheGraph", position: int, sources: Sequence[Type]) -> Type:
        part = graph.parts[self.part]
        require(sources[0].kind == self.large, "it reads a ciphertext under a wrong key")
        require_below(self.rows, sources[0].rows)
        require(
            isinstance(graph.operations[self.source], Rotation),
            "it packs ciphertexts that are not the results of a blind rotation",
        )
        alike = self.rows.shape[1] == part.packed_boxes > 0 and self.by_trace == (part.packing != "packing")
        require(
            alike and not part.selects and not part.multiplies, "it needs a key that its parameter set does not have"
        )
        require(part.packed_boxes.bit_count() == 1, "its boxes are not a power of two")
        return self.result("glwe", len(self.rows))

    def claim_keys(self, graph: "FheGraph", domains: KeyDomains) -> None:
        part = domains[self.part]
        part.packed_boxes = max(part.packed_boxes, self.rows.shape[1])
        part.packing = part.packing or ("trace" if self.by_trace else "packing")

    def simulate(self, frame: "Frame", /, *sources: Rows) -> Rows:
        return np.asarray(sources[0][self.rows, 0])

    def noise(self, graph: "FheGraph", added: Added) -> Floats:
        return np.asarray(added(self.source)[self.rows].max(axis=1) + operators.PACKING)

    def noise_keys(self, masks: "Masks", rows: int) -> Prints:
        return np.asarray(masks.keys[self.source][self.rows[:, 0]])

    def work(self, graph: "FheGraph", position: int) -> Work:
        return operators.packing_work(graph.total_rows(position), graph.calls(position))


class _OnEncryptedTables(Rotation):
    tables: NonNegativeInt

    @property
    def reads(self) -> tuple[int, ...]:
        return self.source, self.tables

    def infer(self, graph: "FheGraph", position: int, sources: Sequence[Type]) -> Type:
        made = super().infer(graph, position, sources)
        fits = sources[1] == self.result("glwe", made.rows)
        require(fits and graph.parts[self.part].packed_boxes % self.boxes == 0, "its tables do not fit its rows")
        return made

    def simulate(self, frame: "Frame", /, *sources: Rows) -> Rows:
        phases, tables = sources
        tables = tables[:, :: tables.shape[1] // self.boxes].reshape(-1, self.results, self.boxes)
        return self._entries(phases, tables, np.arange(len(self.rows)))

    def noise_keys(self, masks: "Masks", rows: int) -> Prints:
        """Returns the keys of the tables, since a result holds the noise of an entry, which other rotations on them
        share.
        """
        return masks.keys[self.tables]

    def row_reads(self, graph: "FheGraph", rows: Numbers) -> RowReads:
        yield from super().row_reads(graph, rows)
        yield self.tables, rows, rows


class RotateEncrypted(_OnEncryptedTables):
    """A blind rotation on encrypted tables. Each row reads the table in the same row of the value `tables`."""

    op: Literal["rotate_encrypted"] = "rotate_encrypted"

    def noise(self, graph: "FheGraph", added: Added) -> Floats:
        return added(self.tables) + operators.ROTATION


class RotateRgsw(_OnEncryptedTables):
    """A full RGSW bootstrap of each row, which then reads the next `count` encrypted tables of the value `tables`."""

    op: Literal["rotate_rgsw"] = "rotate_rgsw"
    count: PositiveInt
    priced_apart: ClassVar[bool] = True

    @property
    def results(self) -> int:
        return self.count

    def claim_keys(self, graph: "FheGraph", domains: KeyDomains) -> None:
        super().claim_keys(graph, domains)
        domains[self.part].packing = "rgsw"

    def noise(self, graph: "FheGraph", added: Added) -> Floats:
        return added(self.tables) + operators.CMUX

    def work(self, graph: "FheGraph", position: int) -> Work:
        rotations = len(self.rows) * graph.times(position)
        return operators.rgsw_work(rotations, graph.total_rows(position), graph.calls(position))

    def blind_rotations(self, sets: Sequence[Parameters]) -> int:
        return len(self.rows) * (sets[self.part].glwe_dimension + 1) * sets[self.part].cbs_level
