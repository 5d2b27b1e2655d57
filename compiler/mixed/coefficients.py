"""Moves the slots of a block to its coefficients, by rotations and products with plaintexts.

The polynomial whose coefficient c(x) is the value of slot x has, in slot y, the sum of those values times r(y)^c(x).
Here r(y) is the root of slot y, and c(x) is x with its bits reversed. That transform is a butterfly for each bit of x.
A few butterflies together take one level, by baby steps and giant steps.
"""

from collections import defaultdict
from math import ceil

import numpy as np

from lathe.compiler.bgv.blocks import Blocks
from lathe.compiler.bgv.publics import ZERO, Cells
from lathe.compiler.program.bgv_slots import exponents, root_powers, rotated_from
from lathe.compiler.program.crossings import coefficients_of

BITS_IN_A_LEVEL = 5


class Transform:
    def __init__(self, blocks: Blocks, prime: int) -> None:
        self._blocks, self._prime, self._size = blocks, prime, blocks.ring_size
        self._powers: Cells | None = None
        self._levels: dict[tuple[int, int], dict[int, dict[int, Cells]]] = {}

    def __call__(self, block: int) -> int:
        """Returns a block whose coefficient `coefficients_of(x)` is slot x of this one, for each x in its period."""
        period, row = self._blocks.period(block), self._size // 2
        circle = min(period, row)
        bits = [row] * (period > row) + [1 << bit for bit in range(circle.bit_length() - 1)]
        for group in np.array_split(bits, ceil(len(bits) / BITS_IN_A_LEVEL)) if bits else ():
            mask, terms = int(group.sum()), []
            for giant, diagonals in self._level(mask, circle).items():
                products = [
                    self._blocks.multiply_plain(self._blocks.rotate(block, baby), each)
                    for baby, each in diagonals.items()
                ]
                terms.append((self._blocks.rotate(self._blocks.combine([(each, 1) for each in products]), giant), 1))
            block = self._blocks.combine(terms)
        return block

    def _level(self, mask: int, circle: int) -> dict[int, dict[int, Cells]]:
        """Returns the diagonals of the butterflies on the bits of a mask, by giant step and baby step.

        Values repeat after `circle` slots of a row, so distances are taken modulo that.
        """
        if (key := (mask, circle)) in self._levels:
            return self._levels[key]
        if self._powers is None:
            self._powers = self._blocks.publics.constant(root_powers(self._size, self._prime))
        size, row, slots = self._size, self._size // 2, np.arange(self._size)
        along, unit = mask & ~row, mask & -mask
        babies = unit << ceil((along.bit_count() + (2 * along < circle) - (mask >= row)) / 2)
        distances = dict.fromkeys(distance % circle for distance in range(-along, along + 1, unit))
        found: dict[int, dict[int, Cells]] = defaultdict(dict)
        for distance, swap in ((each, swap) for each in distances for swap in {0, mask & row}):
            giant, sources = distance - distance % babies, rotated_from(size, distance + swap)
            powers = self._powers[exponents(size) * coefficients_of(size, sources & mask) % (2 * size)]
            diagonal = np.where((sources ^ slots) & circle - 1 & ~mask, ZERO, powers)
            found[giant][distance - giant + swap] = diagonal[rotated_from(size, -giant % row)]
        return self._levels.setdefault(key, found)
