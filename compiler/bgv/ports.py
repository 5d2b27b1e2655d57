"""How an input or an output lies in the slots of ciphertexts."""

from collections.abc import Sequence
from math import prod
from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.declaration import ElementEnds, Int, bit_width
from lathe.compiler.graph.limits import MAX_BITS, check_shape
from lathe.compiler.storage import Indices, Record
from lathe.optimizer.errors import InputError


def stray_slots(name: str) -> InputError:
    return InputError(f"the spare slots of {name} hold stray values, so it is damaged or its evaluation went wrong")


class SlotPort(Record):
    """An array of integers in low..high. Its *items* are its elements, or their bits by element and place."""

    shape: tuple[NonNegativeInt, ...]
    low: int
    high: int
    lows: ElementEnds = None
    highs: ElementEnds = None
    """Of an input whose elements have different ranges."""
    bits: Annotated[int, Field(ge=1, le=MAX_BITS + 1)] | None = None
    """How many each element has, in two's complement if `low` is negative. None if it is held whole."""
    blocks: tuple[Indices, ...]
    """For each ciphertext, what its slots hold, repeated to fill the ring: 0 for a zero, and i + 1 for item i."""
    holders: Indices | None = None
    """Of an output, whose elements may share slots: for each item, the first item that is the same value."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_shape(self.shape)
        if self.low > self.high or bit_width(self.low, self.high) > (self.bits or MAX_BITS + 1):
            raise InputError("it does not hold its range")
        if any(len(block).bit_count() != 1 for block in self.blocks):
            raise InputError("a block's length is not a power of two")
        held = np.setdiff1d(np.concatenate([np.zeros(1, np.uint32), *self.blocks]), 0) - 1
        if self.holders is None:
            whole = len(held) == self.items and held.max(initial=0) < max(self.items, 1)
        else:
            whole = len(self.holders) == self.items and np.array_equal(held, np.unique(self.holders))
        if not whole or held.max(initial=0) >= max(self.items, 1):
            raise InputError("its slots do not hold its items")
        if self.lows or self.highs:
            _ = self.declared
        return self

    @property
    def declared(self) -> Int:
        return Int(self.low, self.high, self.shape, lows=self.lows, highs=self.highs)

    @property
    def items(self) -> int:
        return prod(self.shape) * (self.bits or 1)

    @property
    def window(self) -> tuple[int, int]:
        """The range of an item."""
        return (0, 1) if self.bits else (self.low, self.high)

    def slots(self, values: Values) -> list[Values]:
        """The integers of each block, which are repeated to fill the ring."""
        items = values.ravel()
        if self.bits:
            items = (items.astype(np.int64 if self.bits < 63 else object)[:, None] >> np.arange(self.bits) & 1).ravel()
        padded = np.concatenate([np.zeros(1, items.dtype), items])
        return [padded[block] for block in self.blocks]

    def values(self, name: str, slots: Sequence[Values], modulus: int) -> Values:
        """The inverse of `slots`, from whole periods of each ciphertext's residues. Spare slots are checked."""
        (low, high), items = self.window, np.zeros(self.items + 1, object)
        for block, residues in zip(self.blocks, slots, strict=True):
            items[block] = residues[: len(block)]
        items[0] = 0
        if any(
            (each.reshape(-1, len(block)) != items[block]).any() for block, each in zip(self.blocks, slots, strict=True)
        ):
            raise stray_slots(name)
        items = low + (items[1:][slice(None) if self.holders is None else self.holders] - low) % modulus
        values = items
        if self.bits:
            weights = np.array([1 << place for place in range(self.bits)], object)
            weights[-1] *= -1 if self.low < 0 else 1
            values = items.reshape(-1, self.bits) @ weights
        if (items > high).any() or ((values < self.low) | (values > self.high)).any():
            raise InputError(
                f"{name} decrypts to a value outside {self.low}..{self.high}, so its evaluation went wrong"
            )
        return np.asarray(values.reshape(self.shape))
