"""How an input or an output lies in the slots of ciphertexts."""

from collections.abc import Sequence
from math import prod
from typing import Self

import numpy as np
from pydantic import NonNegativeInt, model_validator

from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.limits import check_shape
from lathe.compiler.layout import Layout
from lathe.compiler.storage import Indices, Record
from lathe.optimizer.errors import InputError


class SlotPort(Record):
    """An array of integers in low..high. Its *items* are its elements, or their bits by element and place."""

    shape: tuple[NonNegativeInt, ...]
    low: int
    high: int
    bits: Layout | None = None
    blocks: tuple[Indices, ...]
    """For each ciphertext, what its slots hold, repeated to fill the ring: 0 for a zero, and i + 1 for item i."""
    holders: Indices | None = None
    """Of an output, whose elements may share slots: for each item, the first item that is the same value."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_shape(self.shape)
        offset, capacity = (self.bits.offset, self.bits.capacity) if self.bits else (self.low, self.high - self.low + 1)
        if not offset <= self.low <= self.high < offset + capacity:
            raise InputError(f"the layout does not hold the range {self.low}..{self.high}")
        if self.bits and (self.bits.moduli or set(self.bits.radices) != {2}):
            raise InputError("its layout is not in bits")
        if any(len(block).bit_count() != 1 for block in self.blocks):
            raise InputError("a block's length is not a power of two")
        held = np.setdiff1d(np.concatenate([np.zeros(1, np.uint32), *self.blocks]), 0) - 1
        if self.holders is None:
            whole = len(held) == self.items and held.max(initial=0) < max(self.items, 1)
        else:
            whole = len(self.holders) == self.items and np.array_equal(held, np.unique(self.holders))
        if not whole or held.max(initial=0) >= max(self.items, 1):
            raise InputError("its slots do not hold its items")
        return self

    @property
    def items(self) -> int:
        return prod(self.shape) * (len(self.bits.radices) if self.bits else 1)

    @property
    def window(self) -> tuple[int, int]:
        """The range of an item."""
        return (0, 1) if self.bits else (self.low, self.high)

    def slots(self, values: Values) -> list[Values]:
        """The integers of each block, which are repeated to fill the ring."""
        items = values.ravel()
        if self.bits:
            fits = max(self.bits.capacity, abs(self.bits.offset)) < 2**62
            items = np.stack(self.bits.split(items.astype(np.int64 if fits else object)), axis=-1).ravel()
        padded = np.concatenate([np.zeros(1, items.dtype), items])
        return [padded[block] for block in self.blocks]

    def values(self, name: str, slots: Sequence[Values], modulus: int) -> Values:
        """The inverse of `slots`, from each ciphertext's residues."""
        (low, high), items = self.window, np.zeros(self.items + 1, object)
        for block, residues in zip(self.blocks, slots, strict=True):
            items[block] = residues[: len(block)]
        items = low + (items[1:][slice(None) if self.holders is None else self.holders] - low) % modulus
        values = np.asarray(self.bits.join(list(items.reshape(-1, len(self.bits.radices)).T))) if self.bits else items
        if (items > high).any() or ((values < self.low) | (values > self.high)).any():
            raise InputError(
                f"{name} decrypts to a value outside {self.low}..{self.high}, so its evaluation went wrong"
            )
        return values.reshape(self.shape)
