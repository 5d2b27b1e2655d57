"""The shapes of the kernel's transforms and polynomials, which noise, cost and keys all follow."""

from functools import cache
from typing import NamedTuple

MOST_MERGED = 8
"""The butterflies that one level of a transform may merge."""


class Level(NamedTuple):
    """A sparse matrix, whose diagonals lie `stride` apart and repeat after `period` slots."""

    stride: int
    period: int
    diagonals: int
    babies: int

    @property
    def giants(self) -> int:
        return -(-self.diagonals // self.babies)


def level_counts(slots: int) -> range:
    butterflies = slots.bit_length() - 2
    return range(-(-butterflies // MOST_MERGED), butterflies + 1)


@cache
def levels(ring_size: int, slots: int, count: int, baby_steps: int) -> tuple[Level, ...]:
    """Returns the levels of a transform, from the narrowest. The widest wraps round, and has half as many diagonals.

    >>> [level.diagonals for level in levels(65536, 65536, 3, 8)]
    [64, 63, 32]
    """
    found, stride = [], 1
    for number in range(count):
        radix, widest = 1 << (slots.bit_length() - 2 + number) // count, number == count - 1
        diagonals = radix if widest else 2 * radix - (number > 0)
        period = stride * radix * (2 if widest and slots < ring_size else 1)
        found.append(Level(stride, period, diagonals, min(baby_steps, diagonals)))
        stride *= radix
    return tuple(found)


@cache
def rotation_keys(transform: tuple[Level, ...]) -> int:
    """Counts the distances of its baby steps, and of the one giant step of each level."""
    steps = ((level, step) for level in transform for step in range(1, min(level.babies + 1, level.diagonals)))
    return len({level.stride * step for level, step in steps})


class Node(NamedTuple):
    """A sum that is rescaled. `spent` is the primes that are used up before it, counted from the variable's."""

    spent: int
    products: int
    multiples: int


class Circuit(NamedTuple):
    """The powers that some polynomials share, and the sums that each polynomial takes."""

    powers: tuple[Node, ...]
    sums: tuple[Node, ...]


@cache
def circuit(degree: int, polynomials: int = 1) -> Circuit:
    """Plans the evaluation of polynomials by Paterson and Stockmeyer's method, at the least depth, which is the bit
    length of the degree.

    >>> powers, sums = circuit(255)
    >>> len(powers) + sum(node.products > 0 for node in sums)
    29
    """
    depth = degree.bit_length()
    babies = 1 << min(max((depth + polynomials.bit_length() - 1) // 2, 1), 5)
    made = [power for power in range(2, degree + 1) if power < babies or power.bit_count() == 1]

    def sums(length: int, spent: int) -> list[Node]:
        below, products, multiples = [], 0, 0
        while length > babies or (length - 2).bit_length() > spent:
            giant = 1 << (length - 1).bit_length() - 1
            if length - giant == 1:
                multiples += 1
            else:
                below += sums(length - giant, spent - 1)
                products += 1
            length = giant
        return [*below, Node(spent, products, multiples + length - 1)]

    powers = tuple(Node((power - 1).bit_length() - 1, 1, 0) for power in made)
    return Circuit(powers, tuple(sums(degree + 1, depth - 1)))
