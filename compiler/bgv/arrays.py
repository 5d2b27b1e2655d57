"""Sums and products of arrays of cells, element by element.

Taking, moving and repeating elements only rearranges cells, and costs nothing until they meet others. Then one operand,
the host, stays where it lies, and the other is brought to it.
"""

from collections.abc import Callable, Iterator

import numpy as np

from lathe.compiler.bgv.blocks import Blocks
from lathe.compiler.bgv.publics import ZERO, Cells
from lathe.compiler.bgv.routing import ANY, SLOT, SLOT_BITS, cells_of, fetch, plaintext


class Arrays:
    def __init__(self, blocks: Blocks) -> None:
        self.blocks, self.publics = blocks, blocks.publics

    def add(self, left: Cells | int, right: Cells | int, weight: int = 1) -> Cells:
        """`left` plus `weight` times `right`. An operand that is no array is a cell."""

        def public(first: Cells, second: Cells) -> Cells:
            return self.publics.apply("add", first, self._scaled(second, weight))

        def secret(*wanted: Cells) -> int:
            pairs = list(zip(wanted, (1, weight), strict=True))
            block = self.blocks.combine([(fetch(self.blocks, each), by) for each, by in pairs if (each >= 0).any()])
            for each, by in pairs:
                if not (each >= 0).any():
                    block = self.blocks.add_plain(block, self._scaled(plaintext(each), by))
            return block

        return self._elementwise(left, right, public, secret)

    def multiply(self, left: Cells | int, right: Cells | int) -> Cells:
        def secret(*wanted: Cells) -> int:
            first, second = sorted(wanted, key=lambda each: not (each >= 0).any())
            if (second >= 0).any():
                unwanted = (first == ZERO) | (second == ZERO)
                return self.blocks.multiply(*(fetch(self.blocks, np.where(unwanted, ANY, each)) for each in wanted))
            factors = np.unique(second[second != ANY])
            return self.blocks.multiply_plain(
                fetch(self.blocks, first), factors if len(factors) == 1 else plaintext(second)
            )

        left, right = np.broadcast_arrays(left, right)
        made = self._elementwise(left, right, lambda *both: self.publics.apply("mul", *both), secret)
        # A zero among public factors keeps its slot, so that the product lies as regularly as its host did.
        zero = (left == ZERO) | (right == ZERO)
        if (left >= 0).any() and (right >= 0).any():
            return np.where(zero, ZERO, made)
        return made

    def isolated(self, cells: Cells) -> Cells:
        """The same values, in blocks that hold nothing else."""
        flat = cells.ravel().copy()
        for block, members in groups(np.where(flat >= 0, flat >> SLOT_BITS, -1)):
            kept, slots = np.zeros(self.blocks.period(block), bool), flat[members] & SLOT
            kept[slots] = True
            if not (kept | self.blocks.zeros[block]).all():
                flat[members] = cells_of(self.blocks, self.blocks.masked(block, kept, early=True), slots)
        return flat.reshape(cells.shape)

    def _scaled(self, cells: Cells, weight: int) -> Cells:
        if weight == 1:
            return cells
        return np.where(cells == ZERO, ZERO, self.publics.apply("mul", cells, self.publics.constant(weight)))

    def _elementwise(
        self,
        left: Cells | int,
        right: Cells | int,
        public: Callable[[Cells, Cells], Cells],
        secret: Callable[[Cells, Cells], int],
    ) -> Cells:
        """`secret` takes the cells that each operand must have in the slots of one block."""
        shape = np.broadcast_shapes(np.shape(left), np.shape(right))
        first, second = (np.broadcast_to(each, shape).ravel() for each in (left, right))
        made, blocks = np.empty(len(first), np.int64), self.blocks
        if (plain := (first < 0) & (second < 0)).any():
            made[plain] = public(first[plain], second[plain])
        host, guest = sorted((first, second), key=lambda each: -len(np.unique(each[each >= 0])))
        hosts = np.where(host >= 0, host, guest)
        for block, members in groups(np.where(plain, -1, hosts >> SLOT_BITS)):
            # A cell that hosts several elements gives each another of its periodic copies.
            period, slots = blocks.period(block), hosts[members] & SLOT
            places = slots + period * _ranks(slots)
            for _, part in groups(places // blocks.ring_size):
                elements, targets = members[part], places[part] % blocks.ring_size
                wanted = np.full((2, max(period, 1 << int(targets.max()).bit_length())), ANY)
                wanted[:, targets] = first[elements], second[elements]
                result = secret(*wanted)
                made[elements] = ZERO if blocks.zeros[result].all() else cells_of(blocks, result, targets)
        return made.reshape(shape)


def groups(keys: Cells) -> Iterator[tuple[int, Cells]]:
    """Each key that is not negative, with its positions in order."""
    order = np.argsort(keys, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        if len(members) and keys[members[0]] >= 0:
            yield int(keys[members[0]]), members


def _ranks(values: Cells) -> Cells:
    """How many equal values come before each."""
    order = np.argsort(values, kind="stable")
    ranks = np.empty_like(values)
    ranks[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return ranks
