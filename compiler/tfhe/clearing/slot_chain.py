"""Computes one staircase with lookups in slots, which drop any number of low bits and need no padding bit."""

from collections.abc import Callable, Sequence
from math import prod

from lathe.compiler.linear import LinearCombination, constant, total
from lathe.compiler.tfhe.clearing.chain import TooManyStepsError
from lathe.compiler.tfhe.clearing.divisors import Division
from lathe.optimizer.slots import WIDEST_DIGIT

LookUp = Callable[[LinearCombination, Sequence[int], int], LinearCombination]
"""Reads a table at an argument that starts at 0, ignoring the given number of its low bits."""

SIGN_BITS = 4
"""A sign reads so many top bits, so that its threshold need not lie in the middle of the range."""


class SlotChain:
    def __init__(self, look_up: LookUp) -> None:
        self._look_up = look_up

    def value(self, x: LinearCombination, division: Division, heights: Sequence[int]) -> LinearCombination:
        """Computes heights[division(x)], with the index clamped. The divisor is a power of two."""
        slope, start, radices = division
        scaled = total([(slope, x)], start, slope * x.low + start, slope * x.high + start)
        return self._clamped(scaled, prod(radices).bit_length() - 1, heights)

    def _clamped(self, x: LinearCombination, dropped: int, heights: Sequence[int]) -> LinearCombination:
        """Computes heights[x >> dropped], with the index clamped."""
        first, last = (min(max(end >> dropped, 0), len(heights) - 1) for end in (x.low, x.high))
        x, heights, steps = x.shifted(-first << dropped), heights[first : last + 1], last - first
        if not steps:
            return constant(heights[0])
        if steps == 1:
            coarser = max(dropped, (x.span - 1).bit_length() - SIGN_BITS)
            x, dropped = x.shifted((1 << coarser) - (1 << dropped)), coarser
        low, high = x.low >> dropped, x.high >> dropped
        if high - low < 2**WIDEST_DIGIT:
            table = [heights[min(max(at, 0), steps)] for at in range(low, high + 1)]
            return self._look_up(x.shifted(-low << dropped)._replace(low=0), table, dropped)
        if steps == 2:
            signs = [self._clamped(x.shifted(-at << dropped), dropped, (0, 1)) for at in range(2)]
            rises = [(heights[at + 1] - heights[at], sign) for at, sign in enumerate(signs)]
            return total(rises, heights[0], min(heights), max(heights))
        return self._by_window(x, dropped, heights)

    def _by_window(self, x: LinearCombination, dropped: int, heights: Sequence[int]) -> LinearCombination:
        """Reads the bits in which the heights change, and whether x is below, in or above them, and then joins both."""
        bits = (len(heights) - 1).bit_length()
        if bits + 2 > WIDEST_DIGIT:
            raise TooManyStepsError
        size, modulus = 2**bits, 2 ** (dropped + bits)
        within = x._replace(constant=x.constant % (modulus * x.divisor), low=0, high=modulus - 1, cyclic=True)
        digit = self._look_up(within, range(size), dropped)
        side = self._clamped(x.shifted(modulus), dropped + bits, range(3))
        index = total([(1, digit), (size, side)], -size, size * (side.low - 1), size * side.high - 1)
        return self._clamped(index, 0, heights)
