"""Weighted sums of integer variables, each with a proven range."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import gcd, lcm
from typing import NamedTuple

Terms = tuple[tuple[int, int], ...]


class LinearCombination(NamedTuple):
    """The integer (constant + Σ weight * variable) / divisor, which is proven to lie in low..high.

    A variable is the number of a scalar node, or of a network's wire. Terms are (variable, weight), sorted, and no
    weight is zero. The range can be narrower than the terms suggest, when it comes from the operation that made the
    value. Only networks set `divisor` or `cyclic`, and `divided`, `narrowed` and `normalised` assume that neither is
    set.
    """

    terms: Terms
    constant: int
    low: int
    high: int
    divisor: int = 1
    cyclic: bool = False
    """Whether it is reduced modulo its span, which is even, as the torus does for free. Its low end is then 0, and a
    table that a rotation reads at it must be negacyclic: T[i] + T[i + span / 2] is a constant."""

    @property
    def span(self) -> int:
        return self.high - self.low + 1

    @property
    def stride(self) -> int:
        """The gcd of the weights, with the sign of the first."""
        if len(self.terms) == 1 or self.terms[0][1] in (1, -1):
            return self.terms[0][1]
        step = gcd(*[weight for _, weight in self.terms])
        return step if self.terms[0][1] > 0 else -step

    @property
    def squared_norm(self) -> int:
        """The factor by which the sum multiplies the variance of independent terms."""
        return sum(weight * weight for _, weight in self.terms)

    def shifted(self, amount: int) -> "LinearCombination":
        if not amount:
            return self
        terms, constant, low, high, divisor, cyclic = self
        return LinearCombination(terms, constant + amount * divisor, low + amount, high + amount, divisor, cyclic)

    def divided(self, divisor: int) -> "LinearCombination":
        """Divides exactly. The divisor must divide the constant and each weight."""
        if divisor == 1:
            return self
        low, high = (self.low, self.high) if divisor > 0 else (self.high, self.low)
        terms = tuple([(variable, weight // divisor) for variable, weight in self.terms])
        return LinearCombination(terms, self.constant // divisor, low // divisor, high // divisor)

    def narrowed(self, low: int, high: int) -> "LinearCombination":
        """Narrows the range, given that the value lies in low..high too. If one value is left, it is a constant."""
        if not self.terms or (low <= self.low < self.high <= high and len(self.terms) == 1 == self.terms[0][1]):
            return self
        step = abs(self.stride)
        if step == 1 and low <= self.low < self.high <= high:
            return self
        low, high = max(low, self.low), min(high, self.high)
        low += (self.constant - low) % step
        high -= (high - self.constant) % step
        return constant(low) if low >= high else LinearCombination(self.terms, self.constant, low, high)

    def normalised(self) -> tuple[int, int, "LinearCombination"]:
        """Returns (scale, offset, leaf) with self = scale * leaf + offset. A *leaf* starts at 0 and has stride 1."""
        terms, constant, low, high, _, _ = self
        if terms[0][1] == 1:
            return 1, low, LinearCombination(terms, constant - low, 0, high - low) if low else self
        scale = self.stride
        offset = low if scale > 0 else high
        return scale, offset, self.shifted(-offset).divided(scale)


def total(
    parts: Iterable[tuple[int, LinearCombination]], offset: int, low: int, high: int, divisor: int = 1
) -> LinearCombination:
    """Returns (offset + Σ weight * form) / divisor, which is known to lie in low..high."""
    parts = list(parts)
    common, weights = lcm(*(form.divisor for _, form in parts)), defaultdict[int, int](int)
    offset *= common
    for weight, form in parts:
        factor = weight * common // form.divisor
        offset += factor * form.constant
        for wire, own in form.terms:
            weights[wire] += factor * own
    return LinearCombination(
        tuple(sorted(term for term in weights.items() if term[1])), offset, low, high, divisor * common
    )


def substituted(form: LinearCombination, values: Mapping[int, LinearCombination]) -> LinearCombination:
    """Returns a form with some of its variables replaced by their values, over the least divisor."""
    if not (parts := [(weight, values[variable]) for variable, weight in form.terms if variable in values]):
        return form
    kept = LinearCombination(tuple(term for term in form.terms if term[0] not in values), form.constant, 0, 0)
    terms, offset, _, _, divisor, _ = total([(1, kept), *parts], 0, 0, 0, form.divisor)
    factor = gcd(offset, divisor, *(weight for _, weight in terms))
    terms = tuple((variable, weight // factor) for variable, weight in terms)
    return form._replace(terms=terms, constant=offset // factor, divisor=divisor // factor)


def hull_of(values: Sequence[LinearCombination]) -> tuple[int, int]:
    """Returns the least range that holds all the values."""
    if not values:
        return 0, 0
    _, _, lows, highs, _, _ = zip(*values, strict=True)
    return min(lows), max(highs)


def constant(value: int) -> LinearCombination:
    return LinearCombination((), value, value, value)


ZERO = constant(0)
