"""Turns tables into sums and products, either of the bits of their index or of the whole index.

Several tables on one index make one formula, so that they share their products. Every table must be 0 where the index
is 0. The formula then needs no constant, and leaves 0 in the slots that held 0.
"""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import lru_cache
from math import factorial, gcd
from typing import NamedTuple

import numpy as np

Weight = int | Fraction
"""A fraction stands for its residue modulo the plaintext primes."""
Terms = tuple[tuple[int, Weight], ...]
"""A sum of numbered values, each with its weight."""
Entries = tuple[int, ...]


class Product(NamedTuple):
    left: int
    right: int


class Formula(NamedTuple):
    """A straight-line program. Its values are numbered: first its operands, and then the result of each step."""

    steps: Sequence[Product | Terms]
    results: Sequence[int]


class _Builder:
    """Builds a formula, and makes each distinct step only once."""

    def __init__(self, operands: int) -> None:
        self.operands = operands
        self._numbers: dict[Product | Terms, int] = {}

    def product(self, left: int, right: int) -> int:
        return self._add(Product(*sorted((left, right))))

    def sum(self, terms: Iterable[tuple[int, Weight]]) -> int:
        kept = tuple((value, weight) for value, weight in terms if weight)
        return kept[0][0] if len(kept) == 1 and kept[0][1] == 1 else self._add(kept)

    def finished(self, results: Iterable[int]) -> Formula:
        numbers = list(results)
        return Formula(list(self._numbers), numbers)

    def _add(self, step: Product | Terms) -> int:
        return self._numbers.setdefault(step, self.operands + len(self._numbers))


def weighted_sum(weights: Sequence[int]) -> Formula:
    """Returns the formula that adds up its operands, each times its weight."""
    return Formula([tuple(enumerate(weights))], [len(weights)])


@lru_cache(maxsize=64)
def on_bits(tables: tuple[Entries, ...]) -> Formula:
    """Returns a formula that reads the tables from the bits of their index, the lowest first. Its depth is log2 of
    their number.

    >>> on_bits(((0, 1, 1, 0),))
    Formula(steps=[Product(left=0, right=1), ((0, 1), (1, 1), (2, -2))], results=[3])
    """
    builder = _Builder(len(tables[0]).bit_length() - 1)
    found = _read_by_bits(builder, range(builder.operands), tables)
    return builder.finished(builder.sum(found[table]) for table in tables)


def _read_by_bits(builder: _Builder, bits: Sequence[int], wanted: Iterable[Entries]) -> dict[Entries, Terms]:
    """Adds the steps that read some tables from `bits`, and returns each table as a sum.

    Many tables on few bits are sums of the same monomials. Otherwise each is split into tables on half of the bits.
    """
    tables, half = list(dict.fromkeys(wanted)), len(bits) // 2
    coefficients = _multilinear(tables)
    monomials = sum(mask.bit_count() > 1 for mask in np.flatnonzero((coefficients != 0).any(axis=0)).tolist())
    splits = [_split(table, 1 << half) for table in tables]
    if monomials <= sum(len(split.pairs) for split in splits) + 2 * max(half - 1, 0):
        return {
            table: tuple((_monomial(builder, bits, mask), weight) for mask, weight in enumerate(row) if weight)
            for table, row in zip(tables, coefficients.tolist(), strict=True)
        }
    lows = _read_by_bits(builder, bits[:half], (low for split in splits for low in (split.low, *split.pairs)))
    highs = _read_by_bits(builder, bits[half:], (high for each in splits for high in (each.high, *each.pairs.values())))
    found = {}
    for table, (low, high, pairs) in zip(tables, splits, strict=True):
        products = (builder.product(builder.sum(lows[row]), builder.sum(highs[pairs[row]])) for row in pairs)
        found[table] = (*lows[low], *highs[high], *((product, 1) for product in products))
    return found


class _Split(NamedTuple):
    """A table as low(l) + high(h) + Σ row(l) × pairs[row](h), where l and h are the halves of its index."""

    low: Entries
    high: Entries
    pairs: dict[Entries, Entries]


def _split(table: Entries, columns: int) -> _Split:
    """Splits a table between the low and the high half of its index. Rows that are multiples of one another share a
    product, so a comparison with a constant takes only one.
    """
    matrix, pairs = np.array(table, object).reshape(-1, columns), dict[Entries, list[int]]()
    for place, row in enumerate((matrix - matrix[0] - matrix[:, :1]).tolist()):
        if scale := gcd(*row):
            scale = scale if next(filter(None, row)) > 0 else -scale
            pairs.setdefault(tuple(entry // scale for entry in row), [0] * len(matrix))[place] = scale
    return _Split(tuple(matrix[0]), tuple(matrix[:, 0]), {row: tuple(scales) for row, scales in pairs.items()})


def _multilinear(tables: Sequence[Entries]) -> np.ndarray:
    """Returns the coefficient of each product of bits in each table, by the Möbius transform."""
    coefficients = np.array(tables, object)
    for place in range(coefficients.shape[1].bit_length() - 1):
        halves = coefficients.reshape(len(tables), -1, 2, 1 << place)
        halves[:, :, 1] -= halves[:, :, 0]
    return coefficients


def _monomial(builder: _Builder, bits: Sequence[int], mask: int) -> int:
    """Returns the product of the bits that the mask selects."""
    if mask.bit_count() == 1:
        return bits[mask.bit_length() - 1]
    half = len(bits) // 2
    halves = (bits[:half], mask % (1 << half)), (bits[half:], mask >> half)
    factors = [_monomial(builder, *each) for each in halves if each[1]]
    return builder.product(*factors) if factors[1:] else factors[0]


@lru_cache(maxsize=64)
def on_whole(tables: tuple[Entries, ...], start: int) -> Formula:
    """Returns a formula that reads the tables from one operand, whose least value is `start`.

    Each table is interpolated, and its polynomial is evaluated by Paterson and Stockmeyer's method ("On the number of
    nonscalar multiplications necessary to evaluate polynomials", 1973). Degree d takes about 2√d products, at a depth
    of log2 d. No denominator has a prime factor over d, so each has an inverse modulo every plaintext prime.

    >>> on_whole(((1, 0, 1),), -1)
    Formula(steps=[Product(left=0, right=0)], results=[1])
    """
    builder, polynomials = _Builder(1), [_interpolated(table, start) for table in tables]
    baby_steps = 1 << max(sum(map(len, polynomials)).bit_length() // 2, 1)

    def power(exponent: int) -> int:
        half = 1 << (exponent - 1).bit_length() >> 1
        return builder.product(power(half), power(exponent - half)) if exponent > 1 else 0

    def terms(coefficients: Sequence[Weight]) -> Terms:
        """Evaluates a polynomial without its constant term."""
        if len(coefficients) <= baby_steps:
            return tuple((power(exponent), each) for exponent, each in enumerate(coefficients) if exponent and each)
        giant = 1 << (len(coefficients) - 1).bit_length() - 1
        upper = terms(coefficients[giant:])
        product = [(builder.product(power(giant), builder.sum(upper)), 1)] if upper else []
        return (*terms(coefficients[:giant]), (power(giant), coefficients[giant]), *product)

    return builder.finished(builder.sum(terms(each)) for each in polynomials)


def _interpolated(table: Entries, start: int) -> list[Weight]:
    """Returns the coefficients, from the constant up, of the polynomial through a table, by Newton's differences.

    >>> _interpolated((0, 1, 3, 6), 0)
    [0, Fraction(1, 2), Fraction(1, 2)]
    """
    differences, rest = [], np.array(table, object)
    while rest.any():
        differences.append(rest[0])
        rest = np.diff(rest)
    scaled, scale = np.zeros(0, object), 1
    for order in reversed(range(len(differences))):
        scaled = np.append(0, scaled) - (start + order) * np.append(scaled, 0)
        scaled[0] += differences[order] * scale
        scale *= order
    denominator = factorial(max(len(differences) - 1, 0))
    return [Fraction(each, denominator) if each % denominator else each // denominator for each in scaled.tolist()]
