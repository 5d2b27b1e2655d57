"""Sums and products of arrays of cells, element by element.

A *cell* says where a value is: in a slot of a block, or among the public values.

Taking, moving and repeating elements only rearranges cells, and costs nothing until they meet others. Then one operand,
the host, stays where it lies, and the other is brought to it.
"""

from collections.abc import Callable, Iterator
from math import prod

import numpy as np

from lathe.compiler.bgv.blocks import Blocks
from lathe.compiler.bgv.effort import SLOTS_PER_BLOCK
from lathe.compiler.bgv.formulas import Formula
from lathe.compiler.bgv.publics import ZERO, Cells
from lathe.compiler.bgv.routing import ANY, SLOT, SLOT_BITS, cells_of, fetch, plaintext


class Arrays:
    def __init__(self, blocks: Blocks) -> None:
        self.blocks, self.publics = blocks, blocks.publics

    def add(self, left: Cells | int, right: Cells | int, weight: int = 1) -> Cells:
        """Returns `left` plus `weight` times `right`. An operand that is no array is a cell."""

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

    def evaluate(self, formula: Formula, operands: Cells) -> Cells:
        """Applies a formula to each element. The last axis holds its operands, and that of the result its results."""
        blocks, rows = self.blocks, operands.reshape(-1, operands.shape[-1])
        hosts = rows[np.arange(len(rows)), (rows >= 0).argmax(axis=1)]
        if (hosts < 0).any():
            hosts = np.where(hosts < 0, blocks.zero() << SLOT_BITS, hosts)
        made = np.empty((len(rows), len(formula.results)), np.int64)
        for elements, targets, wanted in self._meetings(rows.T, hosts):
            results = blocks.evaluate(formula, [fetch(blocks, each) for each in wanted])
            made[elements] = np.stack([self._cells(result, targets) for result in results], -1)
        return made.reshape(*operands.shape[:-1], len(formula.results))

    def isolated(self, cells: Cells) -> Cells:
        """Returns the same values, in blocks that hold nothing else."""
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
        """Applies `public` to pairs of public cells. `secret` makes one block from the cells wanted in its slots."""
        shape = np.broadcast_shapes(np.shape(left), np.shape(right))
        self.blocks.effort.spend(prod(shape) / SLOTS_PER_BLOCK)
        first, second = operands = np.stack([np.broadcast_to(each, shape).ravel() for each in (left, right)])
        made = np.empty(len(first), np.int64)
        if (plain := (first < 0) & (second < 0)).any():
            made[plain] = public(first[plain], second[plain])
        host, guest = sorted((first, second), key=lambda each: -_distinct(each[each >= 0]))
        for elements, targets, wanted in self._meetings(operands, np.where(host >= 0, host, guest)):
            made[elements] = self._cells(secret(*wanted), targets)
        return made.reshape(shape)

    def _meetings(self, operands: Cells, hosts: Cells) -> Iterator[tuple[Cells, Cells, Cells]]:
        """Groups elements by the block of their host, leaving out those whose host is public.

        It yields the elements of a group, their slots, and the cells that each operand must have in all the slots.
        """
        blocks = self.blocks
        for block, members in groups(np.where(hosts < 0, -1, hosts >> SLOT_BITS)):
            # A cell that hosts several elements gives each another of its periodic copies.
            period, slots = blocks.period(block), hosts[members] & SLOT
            places = slots + period * ranks(slots)
            for _, part in groups(places // blocks.ring_size):
                elements, targets = members[part], places[part] % blocks.ring_size
                wanted = np.full((len(operands), max(period, 1 << int(targets.max()).bit_length())), ANY)
                wanted[:, targets] = operands[:, elements]
                yield elements, targets, wanted

    def _cells(self, block: int, slots: Cells) -> Cells:
        return np.full(len(slots), ZERO) if self.blocks.zeros[block].all() else cells_of(self.blocks, block, slots)


def groups(keys: Cells) -> Iterator[tuple[int, Cells]]:
    """Yields each key that is not negative, with its positions in order."""
    order = np.argsort(keys, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        if len(members) and keys[members[0]] >= 0:
            yield int(keys[members[0]]), members


def ranks(values: Cells) -> Cells:
    """Counts, for each value, the equal values that come before it."""
    order = np.argsort(values, kind="stable")
    found = np.empty_like(values)
    found[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return found


def _distinct(values: Cells) -> int:
    return int(np.count_nonzero(np.diff(np.sort(values)))) + bool(len(values))
