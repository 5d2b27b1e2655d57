"""Arrays of integers in slots, and what every way of holding them must offer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lathe.compiler.bgv.arrays import Arrays
from lathe.compiler.bgv.publics import Cells
from lathe.compiler.bgv.routing import SLOT_BITS
from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.intervals import Interval

CHAINS = ("add", "mul", "and", "or", "xor", "min", "max")
"""The associative operations, whose operands may be taken in any order."""


class Integers(NamedTuple):
    cells: Cells
    """The last axis holds the bits of each integer, the lowest first. It has length 1 if the integers are whole."""
    range: Interval

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cells.shape[:-1]

    @property
    def secret(self) -> bool:
        return bool((self.cells >= 0).any())

    def viewed(self, view: Callable[[Values], Values]) -> "Integers":
        """Rearranges the elements by `view`, a function that only moves the elements of an array."""
        places = view(np.arange(self.cells[..., 0].size).reshape(self.shape))
        return Integers(self.cells.reshape(-1, self.cells.shape[-1])[places], self.range)


class Arithmetic(ABC):
    def __init__(self, arrays: Arrays) -> None:
        self.arrays, self.publics = arrays, arrays.publics

    @abstractmethod
    def public(self, cells: Cells, range: Interval) -> Integers:
        """Makes an array from a public cell for each element."""

    @abstractmethod
    def fitted(self, value: Integers, range: Interval) -> Integers:
        """Returns the same values, now known to lie in that range."""

    @abstractmethod
    def apply(self, op: str, *operands: Integers) -> Integers:
        """Computes an elementwise operation of the plain graph."""

    def constant(self, value: int, shape: tuple[int, ...] = ()) -> Integers:
        return self.public(np.broadcast_to(self.publics.constant(value), shape), (value, value))

    def depth(self, value: Integers) -> int:
        """Counts the products in a row that lead to a value. It is -1 if the value is public."""
        blocks = np.unique(value.cells[value.cells >= 0] >> SLOT_BITS).tolist()
        return max((self.arrays.blocks.depths[block] for block in blocks), default=-1)

    def chain(self, op: str, operands: Sequence[Integers]) -> Integers:
        """Joins all the operands by an associative operation. The two shallowest meet first, for the least depth."""
        waiting = [(self.depth(each), each) for each in operands]
        while len(waiting) > 1:
            waiting.sort(key=lambda pair: pair[0])
            made = self.apply(op, waiting[0][1], waiting[1][1])
            waiting = [*waiting[2:], (self.depth(made), made)]
        return waiting[0][1]

    def power(self, base: Integers, exponent: int) -> Integers:
        squares = [base]
        while len(squares) < exponent.bit_length():
            squares.append(self.apply("mul", squares[-1], squares[-1]))
        factors = [each for place, each in enumerate(squares) if exponent >> place & 1]
        return self.chain("mul", factors) if factors else self.constant(1, base.shape)


def fixed(value: Integers) -> int | None:
    """Returns the one integer in a value's range, or None if there are several."""
    return value.range[0] if value.range[0] == value.range[1] else None


def span(range: Interval) -> int:
    """Counts the integers in a range."""
    return range[1] - range[0] + 1


def every_value(ends: Interval) -> Values:
    return np.array(range(ends[0], ends[1] + 1), object)


def is_flag(range: Interval) -> bool:
    """Whether a value is only ever 0 or 1, and so is the same whole as in bits."""
    return 0 <= range[0] <= range[1] <= 1
