"""A wide integer, as columns of narrow terms whose carries have not been propagated."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from lathe.compiler.linear import LinearCombination
from lathe.compiler.tfhe.lowering.digits import radices

Column = dict[LinearCombination, int]
"""The terms at one power of the base: leaves, which start at 0, with their weights."""


@dataclass(frozen=True, slots=True)
class WideInteger:
    """The value constant + Σ base^i * column[i], which lies in low..high. The base is kept by its `Radix`."""

    columns: tuple[Column, ...]
    constant: int
    low: int
    high: int

    @staticmethod
    def of(constant: int) -> "WideInteger":
        return WideInteger((), constant, constant, constant)

    @staticmethod
    def of_terms(terms: Iterable[tuple[int, LinearCombination]], base: int) -> "WideInteger":
        """Adds up narrow values, given as (column, value) pairs."""
        columns: list[Column] = []
        constant = low = high = 0
        for place, value in terms:
            unit, offset = base**place, value.constant
            if value.terms:
                scale, offset, leaf = value.normalised()
                columns += [{} for _ in range(place + 1 - len(columns))]
                add_leaf(columns[place], leaf, scale)
            constant, low, high = constant + unit * offset, low + unit * value.low, high + unit * value.high
        return WideInteger(tuple(columns), constant, low, high)

    @staticmethod
    def total(parts: Iterable[tuple[int, "WideInteger"]], constant: int = 0) -> "WideInteger":
        """Returns constant + Σ factor * number."""
        columns: list[Column] = []
        low = high = constant
        for factor, number in parts:
            ends = factor * number.low, factor * number.high
            constant, low, high = constant + factor * number.constant, low + min(ends), high + max(ends)
            columns += [{} for _ in range(len(number.columns) - len(columns))]
            for column, added in zip(columns, number.columns, strict=False):
                for leaf, weight in added.items():
                    add_leaf(column, leaf, factor * weight)
        return WideInteger(tuple(columns), constant, low, high)

    @property
    def span(self) -> int:
        return self.high - self.low + 1

    def within(self, low: int, high: int) -> "WideInteger":
        """Narrows the range, given that the value lies in low..high too."""
        low, high = max(low, self.low), min(high, self.high)
        return WideInteger.of(low) if low >= high else replace(self, low=low, high=high)

    def __add__(self, other: "WideInteger | int") -> "WideInteger":
        return (
            WideInteger.total([(1, self)], other)
            if isinstance(other, int)
            else WideInteger.total([(1, self), (1, other)])
        )

    def __sub__(self, other: "WideInteger | int") -> "WideInteger":
        return self + other * -1

    def __mul__(self, factor: int) -> "WideInteger":
        return WideInteger.total([(factor, self)])


def add_leaf(column: Column, leaf: LinearCombination, weight: int) -> None:
    if total := column.get(leaf, 0) + weight:
        column[leaf] = total
    else:
        column.pop(leaf, None)


def reach(column: Column) -> tuple[int, int]:
    """Returns the least and the greatest value that a column can add up to."""
    ends = [weight * leaf.high for leaf, weight in column.items()]
    return sum(end for end in ends if end < 0), sum(end for end in ends if end > 0)


def digit_count(span: int, base: int) -> int:
    """Counts the digits that hold `span` values.

    >>> [digit_count(span, 4) for span in (1, 4, 5, 256)]
    [1, 1, 2, 4]
    """
    return len(radices(span, base))
