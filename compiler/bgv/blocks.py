"""Arithmetic on blocks, which are BGV ciphertexts that have no level yet. Each distinct block is made once.

A block's slots repeat with a period that is a power of two, and some of them are known to hold 0.
"""

from collections.abc import Mapping, Sequence
from math import inf
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.bgv.effort import SLOTS_PER_BLOCK, TERMS_PER_BLOCK, Effort
from lathe.compiler.bgv.formulas import Formula, Product, Weight
from lathe.compiler.bgv.publics import ONE, ZERO, Cells, Publics
from lathe.compiler.program.bgv_slots import rotated_from
from lathe.compiler.program.operations.packed import MOST_OPERATIONS

Flags = NDArray[np.bool_]

MOST_SLOTS = 2**27
"""The most slots that the periods of all blocks may have together."""
MOST_PLAIN_SLOTS = 2**25
MOST_DEPTH = 128
"""The most products in a row without a refresh. No secure modulus has so many levels."""


class UnfitError(Exception):
    """BGV cannot compute something, or not in this way. The message says why."""


class TooDeepError(UnfitError):
    """The computation has too many products in a row for BGV without a refresh."""


class Block(NamedTuple):
    kind: Literal["input", "combine", "add_plain", "multiply_plain", "multiply", "rotate", "refresh"]
    sources: tuple[int, ...] = ()
    operand: int = 0
    weights: tuple[Weight, ...] = ()


class Blocks:
    """The blocks made so far. Each is known by its number, which indexes the lists here."""

    def __init__(self, ring_size: int, publics: Publics, effort: Effort, most_depth: float = MOST_DEPTH) -> None:
        self.ring_size, self.publics, self.effort, self._most_depth = ring_size, publics, effort, most_depth
        self._first_depths = {"input": 0}
        """The depth of each kind of block whose depth does not depend on a source."""
        self.source = ""
        """The place in the source that is being lowered."""
        self.made: list[Block] = []
        self.sources: list[str] = []
        self.depths: list[int] = []
        self.zeros: list[Flags] = []
        self.plaintexts: list[Cells] = []
        self.monomials: set[int] = set()
        """The products that formulas made."""
        self._numbers: dict[Block, int] = {}
        self._plaintext_numbers: dict[bytes, int] = {}
        self._slots = self._plain_slots = 0

    @property
    def has_fractions(self) -> bool:
        return any(weight.denominator > 1 for block in self.made for weight in block.weights)

    def period(self, block: int) -> int:
        return len(self.zeros[block])

    def input(self, number: int, zeros: Flags) -> int:
        return self._add(Block("input", operand=number), zeros)

    def emptied(self, ring_size: int, top: int, reusable: bool) -> "Blocks":
        """Returns an empty `Blocks` that these can be copied into. There a refresh has the depth `top`, and so does the
        input of a reusable program.
        """
        blocks = Blocks(ring_size, self.publics, Effort(), inf)
        blocks._first_depths = {"input": top * reusable, "refresh": top}
        return blocks

    def copy(self, other: "Blocks", number: int, copies: Mapping[int, int]) -> int:
        """Makes one of another's blocks from the copies of its sources."""
        block, self.source = other.made[number], other.sources[number]
        operand = self._plaintext(other.plaintexts[block.operand]) if block.kind.endswith("plain") else block.operand
        block = block._replace(sources=tuple(copies[source] for source in block.sources), operand=operand)
        made = self._add(block, other.zeros[number])
        self.monomials.update([made] * (number in other.monomials))
        return made

    def refresh(self, block: int) -> int:
        return block if self.made[block].kind == "refresh" else self._add(Block("refresh", (block,)), self.zeros[block])

    def zero(self) -> int:
        """Makes a block of zeros. Any input serves, at a weight of 0."""
        return self._add(Block("combine", (0,), weights=(0,)), np.ones(1, bool))

    def combine(self, terms: Sequence[tuple[int, Weight]]) -> int:
        """Adds up the terms, each a block and its weight."""
        totals: dict[int, Weight] = {}
        for block, weight in terms:
            totals[block] = totals.get(block, 0) + weight
        kept = sorted((block, weight) for block, weight in totals.items() if weight and not self.zeros[block].all())
        self.effort.spend(len(kept) // TERMS_PER_BLOCK)
        if not kept:
            return self.zero()
        sources, weights = zip(*kept, strict=True)
        if weights == (1,):
            return int(sources[0])
        zeros = np.logical_and.reduce(_tiled(*(self.zeros[source] for source in sources)))
        half = self.period(sources[0]) // 2
        if len(kept) == 2 and weights[0] == weights[1] and self.made[sources[1]] == Block("rotate", sources[:1], half):
            zeros = zeros[:half]  # A block plus its other half repeats twice as often.
        return self._add(Block("combine", sources, weights=weights), zeros)

    def add_plain(self, block: int, cells: Cells) -> int:
        if (cells == ZERO).all():
            return block
        cells = _shortest(cells)
        zeros = np.logical_and(*_tiled(self.zeros[block], cells == ZERO))
        return self._add(Block("add_plain", (block,), self._plaintext(cells)), zeros)

    def multiply_plain(self, block: int, cells: Cells) -> int:
        if len(cells := _shortest(cells)) == 1 and (known := self.publics.known(cells)) is not None:
            return self.combine([(block, known[0])])
        if (inner := self.made[block]).kind == "multiply_plain":
            first, second = _tiled(self.plaintexts[inner.operand], cells)
            if np.isin(first, (ZERO, ONE)).all():
                return self.multiply_plain(inner.sources[0], np.where(first == ONE, second, ZERO))
            if np.isin(second, (ZERO, ONE)).all():
                return self.multiply_plain(inner.sources[0], np.where(second == ONE, first, ZERO))
        zeros = np.logical_or(*_tiled(self.zeros[block], cells == ZERO))
        return self._add(Block("multiply_plain", (block,), self._plaintext(cells)), zeros)

    def multiply(self, left: int, right: int) -> int:
        zeros = np.logical_or(*_tiled(self.zeros[left], self.zeros[right]))
        return self._add(Block("multiply", (min(left, right), max(left, right))), zeros)

    def evaluate(self, formula: Formula, operands: Sequence[int]) -> list[int]:
        """Applies a formula to blocks, slot by slot."""
        values = list(operands)
        for step in formula.steps:
            if isinstance(step, Product):
                values.append(self.multiply(values[step.left], values[step.right]))
                self.monomials.add(values[-1])
            else:
                values.append(self.combine([(values[value], weight) for value, weight in step]))
        return [values[result] for result in formula.results]

    def rotate(self, block: int, distance: int) -> int:
        period = self.period(block)
        if not (distance := distance % period):
            return block
        moved = self.zeros[block][rotated_from(period, distance)] if period == self.ring_size else None
        zeros = np.roll(self.zeros[block], -distance) if moved is None else moved
        return self._add(Block("rotate", (block,), distance), zeros)

    def masked(self, block: int, kept: Flags, early: bool = False) -> int:
        """Clears the slots that are not `kept`. If `early`, a product masks its shallower factor, at no depth."""
        if early and (made := self.made[block]).kind == "multiply":
            shallow, deep = sorted(made.sources, key=self.depths.__getitem__)
            if self.depths[shallow] < self.depths[deep]:
                return self.multiply(self.masked(shallow, kept), deep)
        return self.multiply_plain(block, np.where(kept, ONE, ZERO))

    def _add(self, block: Block, zeros: Flags) -> int:
        if block not in self._numbers:
            depth = max((self.depths[source] for source in block.sources), default=0) + block.kind.startswith("mul")
            depth = self._first_depths.get(block.kind, depth)
            self._slots += len(zeros)
            self.effort.spend(1 + len(zeros) / SLOTS_PER_BLOCK)
            if depth > self._most_depth:
                raise TooDeepError(f"it is too deep for BGV, with more than {MOST_DEPTH} products in a row")
            if len(self.made) == MOST_OPERATIONS or self._slots > MOST_SLOTS or self._plain_slots > MOST_PLAIN_SLOTS:
                raise UnfitError(
                    f"up to here it is past BGV's limits of {MOST_OPERATIONS:,} operations, {MOST_SLOTS:,} slots in "
                    f"their results and {MOST_PLAIN_SLOTS:,} in plaintexts. A reversal or a shuffle takes a rotation "
                    "and a mask for each distance that an element moves"
                )
            self._numbers[block] = len(self.made)
            self.made.append(block)
            self.sources.append(self.source)
            self.depths.append(depth)
            self.zeros.append(zeros)
        return self._numbers[block]

    def _plaintext(self, cells: Cells) -> int:
        if (key := cells.tobytes()) not in self._plaintext_numbers:
            self._plaintext_numbers[key] = len(self.plaintexts)
            self.plaintexts.append(np.frombuffer(key, np.int64))
            self._plain_slots += len(cells)
        return self._plaintext_numbers[key]


def _tiled(*vectors: NDArray[np.generic]) -> list[NDArray[np.generic]]:
    """Repeats the vectors up to the length of the longest."""
    period = max(map(len, vectors))
    return [vector if len(vector) == period else np.tile(vector, period // len(vector)) for vector in vectors]


def _shortest(cells: Cells) -> Cells:
    while len(cells) > 1 and np.array_equal(cells[: (half := len(cells) // 2)], cells[half:]):
        cells = cells[:half]
    return cells
