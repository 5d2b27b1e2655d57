"""Estimates the time of a requantization, to share bits among layers. The compiler prices the program that results.

Times are in narrow lookups. They follow `tfhe/clearing`: a lookup clears each digit of the divisor, and is dearer the
more precise its result must be.
"""

from bisect import bisect
from math import ceil, log2, prod

from lathe.compiler.frontends.models import layers

_DIGITS = {
    prod(each): each for count in range(12) for last in (3, 5, 7, 9, 11, 15) for each in [(15,) * count + (last,)]
}
_DIGITS[1] = ()
_WINDOWS = {a * b + 1: (a, b) for a, b in ((7, 3), (5, 5), (7, 5), (7, 7), (9, 7), (11, 9), (11, 11), (15, 11))}
"""The largest values whose steps fill two digits, each with the radices of those digits."""
MANY_VALUES = 1024
"""If a run rounds this many values in one layer, its lookups are expected to share bootstraps in slots."""
_ACTIVATIONS = layers.Clip | layers.Function | layers.Maximum | layers.Sign | layers.Softmax


class Costs:
    """The costs when each lookup takes a bootstrap. Odd radices are then the cheapest to clear."""

    divisors = tuple(sorted(_DIGITS))
    tops: tuple[int, ...] = (3, 5, 7, 8, 9, 10, 11, 12, 16, *_WINDOWS, 255)

    def nearest_divisor(self, wanted: float) -> int:
        """
        >>> [Costs().nearest_divisor(each) for each in (0.2, 200, 3000)]
        [1, 225, 3375]
        """
        at = bisect(self.divisors, wanted)
        return min(self.divisors[max(at - 1, 0) : at + 1], key=lambda each: abs(log2(each / max(wanted, 1))))

    def lookup(self, boxes: float) -> float:
        if boxes <= 16:
            return 0.85 + boxes / 100
        return min(sum(2.0 ** ceil(log2(boxes / each)) for each in (16, 23)) / 2, 2 * log2(boxes))

    def precise(self, parts: float) -> float:
        """How many times longer a lookup takes if its result must be exact to one in so many parts."""
        bits = log2(max(parts, 1))
        return 1 + min(max(bits - 12, 0) / 3, 0.6) + max(bits - 15, 0) ** 2 / 16

    def division(self, span: float, divisor: int) -> float:
        total = 0.0
        for radix in _DIGITS[divisor]:
            total, span = total + self.lookup(radix) * self.precise(span), span / radix
        return total

    def sign(self, span: float) -> float:
        return 1 + self.division(span, self.nearest_divisor(span / 32))

    def clip(self, span: float, top: int) -> tuple[float, float]:
        """Returns the times to clip a quotient of that span to 0..top: that of all its lookups, and that of the last
        ones.
        """
        if (boxes := top + 0.85 * max(span - top, 0)) <= 48:
            return self.lookup(boxes), self.lookup(boxes)
        exact = ((top - 1) | 1,) if top <= 18 else _WINDOWS.get(top)
        digits = exact or (15,) * ceil(log2(top) / log2(15))
        last, signs = sum(self.lookup(2 * each) for each in digits), self.sign(span / top) * (1 if exact else 2)
        return self.precise(span) + len(digits) - 1 + signs + last, last


class SlotCosts(Costs):
    """The costs when lookups are made in slots, where each reads or drops about 8 bits."""

    divisors = tuple(2**bits for bits in range(48))
    tops = (3, 7, 15, 31, 63, 127, 255)

    def lookup(self, boxes: float) -> float:
        return 1 + boxes / 512

    def division(self, span: float, divisor: int) -> float:
        return ceil(log2(divisor) / 8) * self.precise(span)

    def clip(self, span: float, top: int) -> tuple[float, float]:
        return (self.lookup(span) if span <= 256 else 3 + top / 64), 1


def costs_for(model: layers.Model, batch: int) -> Costs:
    widest = max((each.source.size for each in model.layers if isinstance(each, _ACTIVATIONS)), default=0)
    return SlotCosts() if batch * widest >= MANY_VALUES else Costs()


def leaf_time(precision: float) -> float:
    """The time that finer leaves add to a forest. A sum of over about 11 bits needs more levels in every CMux."""
    return 0.3 * log2(precision) + (precision / 128) ** 2
