"""How an input or an output is held in ciphertexts."""

from collections.abc import Sequence
from math import prod
from operator import not_
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, model_validator

from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.declaration import ElementEnds, Int, bit_width
from lathe.compiler.graph.limits import MAX_BITS, check_shape
from lathe.compiler.layout import Layout
from lathe.compiler.program.torus import LARGEST_MODULUS, decode, encode
from lathe.compiler.storage import Indices, Record
from lathe.errors import InputError, require

Sending = Literal["glwe", "ggsw", "packed-ggsw"]
"""The forms of an input, besides an LWE ciphertext for each digit."""
IN_BITS = ("ggsw", "packed-ggsw")

LONGEST_LINE = 24
"""The most bits in the index of a line."""
MOST_PACKED = 2**27
"""The most digits that one packed input may have."""
_NO_DIGITS = Layout(offset=0, radices=(1,))


class Line(Record):
    """A copy of some entries of a secret table, in the order in which a read indexes them. Entry i is one digit of the
    element at `start` plus the stride of each set bit of i, modulo the array's size.
    """

    place: NonNegativeInt
    start: Annotated[int, Field(ge=0, lt=2**32)]
    strides: tuple[Annotated[int, Field(gt=-(2**56), lt=2**56)], ...] = Field(max_length=LONGEST_LINE)

    def elements(self, size: int) -> NDArray[np.int64]:
        """
        >>> Line(place=0, start=1, strides=(2, 10)).elements(12).tolist()
        [1, 3, 11, 1]
        """
        found = np.array([self.start])
        for stride in self.strides:
            found = np.concatenate([found, found + stride])
        return np.asarray(found % size)


class Packing(Record):
    """How an input is sent in GLWE or GGSW ciphertexts. They hold the digits of `lines` in turn or, if there are none,
    all the digits by element and place.
    """

    form: Sending
    lines: tuple[Line, ...] = ()


class Encoding(Record):
    """A digit lies at the phase digit * scale / modulus."""

    scale: int = 1
    modulus: Annotated[int, Field(ge=1, le=LARGEST_MODULUS)]

    def phases(self, digits: Values, radix: int) -> NDArray[np.uint64]:
        if radix <= len(digits):
            return encode(np.arange(radix), self.scale, self.modulus)[digits.astype(np.intp)]
        return encode(digits, self.scale, self.modulus)


class Port(Record):
    """An array of integers in low..high, which is held in the digits of a `layout`, or in the slots of `blocks`.

    Each digit is one LWE ciphertext, unless it has a `packing`. Slots hold *items*: the elements, or their bits by
    element and place.
    """

    shape: tuple[NonNegativeInt, ...]
    low: int
    high: int
    lows: ElementEnds = None
    highs: ElementEnds = None
    """The range of each element of an input, if they differ."""
    layout: Layout = Field(default=_NO_DIGITS, exclude_if=lambda layout: layout is _NO_DIGITS)
    encodings: tuple[Encoding, ...] = ()
    """The encoding of each digit of the layout. A port in slots has none."""
    packing: Packing | None = Field(default=None, exclude_if=lambda packing: packing is None)
    bits: Annotated[int, Field(ge=1, le=MAX_BITS + 1)] | None = Field(default=None, exclude_if=not_)
    """The bits of each element in slots, in two's complement if `low` is negative. None if elements are held whole."""
    blocks: tuple[Indices, ...] = Field(default=(), exclude_if=not_)
    """For each ciphertext, what its slots hold, repeated to fill the ring: 0 for a zero, and i + 1 for item i."""
    holders: Indices | None = Field(default=None, exclude_if=lambda holders: holders is None)
    """For each item of an output whose elements may share slots, the first item that is the same value."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_shape(self.shape)
        (self._check_slots if self.in_slots else self._check_digits)()
        if self.lows or self.highs:
            _ = self.declared
        return self

    def _check_digits(self) -> None:
        require(not self.bits and not self.blocks and self.holders is None, "it has both digits and slots")
        holds = self.layout.offset <= self.low <= self.high < self.layout.offset + self.layout.capacity
        require(holds, f"the layout does not hold the range {self.low}..{self.high}")
        require(len(self.encodings) == len(self.layout.radices), "each digit needs one encoding")
        if self.packing:
            lines = self.packing.lines
            has_them = all(line.place < len(self.encodings) for line in lines) and all(self.shape)
            require(has_them, "it packs a digit that it does not have")
            require(self.rows <= MOST_PACKED, f"it packs {self.rows:,} digits, and the limit is {MOST_PACKED:,}")
            in_bits = not lines and set(self.layout.radices) == {2}
            require(in_bits or self.form not in IN_BITS, "what is sent as GGSW ciphertexts must be in bits")

    def _check_slots(self) -> None:
        require(self.layout == _NO_DIGITS and not self.packing, "each digit needs one encoding")
        holds = self.low <= self.high and bit_width(self.low, self.high) <= (self.bits or MAX_BITS + 1)
        require(holds, "its encoding is too narrow for its range")
        require(
            all(len(block).bit_count() == 1 for block in self.blocks),
            "the length of a packed vector is not a power of two",
        )
        contents = np.sort(np.concatenate([np.zeros(1, np.uint32), *self.blocks]))
        held = contents[1:][contents[1:] != contents[:-1]] - 1
        if self.holders is None:
            whole = len(held) == self.items
        else:
            whole = len(self.holders) == self.items and np.array_equal(held, np.unique(self.holders))
        require(whole and held.max(initial=0) < max(self.items, 1), "its slots do not match its elements")

    @property
    def in_slots(self) -> bool:
        return not self.encodings

    @property
    def declared(self) -> Int:
        return Int(self.low, self.high, self.shape, lows=self.lows, highs=self.highs)

    @property
    def form(self) -> Sending | Literal["lwe", "slots"]:
        return self.packing.form if self.packing else "slots" if self.in_slots else "lwe"

    @property
    def decodable(self) -> bool:
        pairs = zip(self.encodings, self.layout.radices, strict=True)
        return not self.packing and all(each.scale == 1 and each.modulus >= radix for each, radix in pairs)

    @property
    def rows(self) -> int:
        """How many digits are sent."""
        if self.packing and self.packing.lines:
            return sum(1 << len(line.strides) for line in self.packing.lines)
        return prod(self.shape) * len(self.layout.radices)

    def phases(self, values: Values) -> NDArray[np.uint64]:
        """Encodes the digits, in the order that they are sent."""
        fits = max(self.layout.capacity, abs(self.low), abs(self.high), abs(self.layout.offset)) < 2**62
        digits = self.layout.split(values.ravel().astype(np.int64 if fits else object))
        places = list(map(Encoding.phases, self.encodings, digits, self.layout.radices))
        if self.packing and self.packing.lines:
            return np.concatenate([places[line.place][line.elements(values.size)] for line in self.packing.lines])
        return np.stack(places, axis=-1).ravel()

    def values(self, name: str, phases: NDArray[np.uint64]) -> Values:
        """The inverse of `phases`, for a port that is decodable."""
        digits = decode(
            phases.reshape(-1, len(self.encodings)), np.array([each.modulus for each in self.encodings], object)
        )
        narrow = self.layout.kind == "radix" and max(self.layout.capacity, abs(self.layout.offset)) < 2**30
        values: Values = self.layout.join(list((digits if narrow else digits.astype(object)).T))
        if (digits >= np.array(self.layout.radices)).any() or ((values < self.low) | (values > self.high)).any():
            raise self._outside(name)
        return values.reshape(self.shape)

    @property
    def items(self) -> int:
        return prod(self.shape) * (self.bits or 1)

    @property
    def window(self) -> tuple[int, int]:
        """The range of an item."""
        return (0, 1) if self.bits else (self.low, self.high)

    def slots(self, values: Values) -> list[Values]:
        """Returns the integers of each block, which are repeated to fill the ring."""
        items = values.ravel()
        if self.bits:
            items = (items.astype(np.int64 if self.bits < 63 else object)[:, None] >> np.arange(self.bits) & 1).ravel()
        padded = np.concatenate([np.zeros(1, items.dtype), items])
        return [padded[block] for block in self.blocks]

    def from_slots(self, name: str, slots: Sequence[Values], modulus: int) -> Values:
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
            raise self._outside(name)
        return np.asarray(values.reshape(self.shape))

    def _outside(self, name: str) -> InputError:
        return InputError(f"{name} decrypts to a value outside {self.low}..{self.high}, so its evaluation went wrong")


def stray_slots(name: str) -> InputError:
    return InputError(f"the spare slots of {name} hold stray values, so it is damaged or its evaluation went wrong")
