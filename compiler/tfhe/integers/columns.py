"""Rearranges a number's columns without any lookup."""

from typing import NamedTuple

from lathe.compiler.linear import LinearCombination
from lathe.compiler.scalar.nodes import ScalarGraph
from lathe.compiler.tfhe.integers.number import Column, WideInteger, add_leaf, reach


class Gate(NamedTuple):
    """Records that a leaf came from a product by a bit: scale * leaf + offset = bit * (constant + column)."""

    scale: int
    offset: int
    column: Column
    constant: int


class Columns:
    def __init__(self, nodes: ScalarGraph, base: int) -> None:
        self._nodes, self._base = nodes, base
        self.gates: dict[LinearCombination, Gate] = {}
        """The products by a bit that have been made, by their leaf."""

    def tidied(self, number: WideInteger, count: int | None = None) -> tuple[list[Column], int]:
        """Spreads large weights over higher columns. Returns the columns, at most `count`, and the constant."""
        columns, constant, place = [dict(column) for column in number.columns[:count]], number.constant, 0
        while place < len(columns):
            constant += self._base**place * self._merge_gates(columns[place])
            if carried := self._spread(columns[place]):
                constant += self._base**place * self._merge_gates(columns[place])
                if place + 1 == len(columns) != count:
                    columns.append({})
                for leaf, weight in carried.items() if place + 1 != count else ():
                    add_leaf(columns[place + 1], leaf, weight)
            place += 1
        while columns and not columns[-1]:
            columns.pop()
        return columns, constant

    def value(self, column: Column, constant: int = 0) -> LinearCombination:
        return self._nodes.combine(((weight, leaf) for leaf, weight in column.items()), constant)

    def _spread(self, column: Column) -> Column:
        """Reduces each large weight to its balanced residue, and returns what that carries to the next column."""
        base, carried = self._base, {}
        for leaf, weight in list(column.items()):
            sign = 1 if weight > 0 else -1
            rest = abs(weight) % base
            if 2 * rest > base and rest * leaf.high >= base:
                rest -= base
            if rest != abs(weight):
                carried[leaf] = (weight - sign * rest) // base
                add_leaf(column, leaf, sign * rest - weight)
        return carried

    def _merge_gates(self, column: Column) -> int:
        """Joins the terms of each selection into one leaf, and returns the constant that this moves out of the column.

        a + bit * (b - a) is a or b, and so is a digit if they are, which the ranges of its terms do not show.
        """
        moved = 0
        for leaf in sorted((leaf for leaf in column if leaf in self.gates), key=lambda leaf: leaf.terms[-1]):
            gate = self.gates[leaf]
            factor, inexact = divmod(column.get(leaf, 0), gate.scale)
            off = {other: column[other] for other in gate.column if other in column and other != leaf}
            if inexact or not factor or not off:
                continue
            on = {other: off.get(other, 0) + factor * weight for other, weight in gate.column.items()}
            ends = [*reach(off), *(end + factor * gate.constant for end in reach(on))]
            joined = self.value(off | {leaf: column[leaf]}, factor * gate.offset)
            if (narrowed := joined.narrowed(min(ends), max(ends))).span < joined.span:
                for other in (*off, leaf):
                    del column[other]
                scale, offset, merged = narrowed.normalised() if narrowed.terms else (0, narrowed.constant, leaf)
                add_leaf(column, merged, scale)
                moved += offset - factor * gate.offset
        return moved
