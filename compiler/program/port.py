"""How an input or an output is held in ciphertexts."""

from math import prod
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, model_validator

from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.declaration import ElementEnds, Int
from lathe.compiler.graph.limits import check_shape
from lathe.compiler.layout import Layout
from lathe.compiler.program.torus import LARGEST_MODULUS, decode, encode
from lathe.compiler.storage import Record
from lathe.optimizer.errors import InputError

Sending = Literal["glwe", "ggsw", "packed-ggsw"]
"""The forms of an input, besides an LWE ciphertext for each digit."""
IN_BITS = ("ggsw", "packed-ggsw")

LONGEST_LINE = 24
"""In bits of its index."""
MOST_PACKED = 2**27
"""The digits of one input."""


class Line(Record):
    """Entry i is one digit of the element at `start`, plus the stride of each bit of i, modulo the array's size."""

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
    """Digits that are sent in the ring: those of `lines` in turn, or if there are none, all by element and place."""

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
    """An array of integers in low..high. Each digit of each element is one LWE ciphertext, unless it is packed."""

    shape: tuple[NonNegativeInt, ...]
    low: int
    high: int
    lows: ElementEnds = None
    highs: ElementEnds = None
    """Of an input whose elements have different ranges."""
    layout: Layout
    encodings: tuple[Encoding, ...]
    """One for each place of the layout."""
    packing: Packing | None = Field(default=None, exclude_if=lambda packing: packing is None)

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_shape(self.shape)
        if not self.layout.offset <= self.low <= self.high < self.layout.offset + self.layout.capacity:
            raise InputError(f"the layout does not hold the range {self.low}..{self.high}")
        if len(self.encodings) != len(self.layout.radices):
            raise InputError("each digit needs one encoding")
        lines = self.packing.lines if self.packing else ()
        if self.packing and not (all(line.place < len(self.encodings) for line in lines) and all(self.shape)):
            raise InputError("it packs a digit that it does not have")
        if self.packing and self.rows > MOST_PACKED:
            raise InputError(f"it packs {self.rows:,} digits, and the limit is {MOST_PACKED:,}")
        if self.form in IN_BITS and (lines or set(self.layout.radices) != {2}):
            raise InputError("what is sent as GGSW ciphertexts must be in bits")
        if self.lows or self.highs:
            _ = self.declared
        return self

    @property
    def declared(self) -> Int:
        return Int(self.low, self.high, self.shape, lows=self.lows, highs=self.highs)

    @property
    def form(self) -> Sending | Literal["lwe"]:
        return self.packing.form if self.packing else "lwe"

    @property
    def decodable(self) -> bool:
        pairs = zip(self.encodings, self.layout.radices, strict=True)
        return not self.packing and all(each.scale == 1 and each.modulus >= radix for each, radix in pairs)

    def _each(self, field: str) -> NDArray[np.object_]:
        return np.array([getattr(encoding, field) for encoding in self.encodings], dtype=object)

    @property
    def rows(self) -> int:
        """How many digits are sent."""
        if self.packing and self.packing.lines:
            return sum(1 << len(line.strides) for line in self.packing.lines)
        return prod(self.shape) * len(self.layout.radices)

    def phases(self, values: Values) -> NDArray[np.uint64]:
        """Of the digits, in the order that they are sent."""
        fits = max(self.layout.capacity, abs(self.low), abs(self.high), abs(self.layout.offset)) < 2**62
        digits = self.layout.split(values.ravel().astype(np.int64 if fits else object))
        places = list(map(Encoding.phases, self.encodings, digits, self.layout.radices))
        if self.packing and self.packing.lines:
            return np.concatenate([places[line.place][line.elements(values.size)] for line in self.packing.lines])
        return np.stack(places, axis=-1).ravel()

    def values(self, name: str, phases: NDArray[np.uint64]) -> Values:
        """The inverse of `phases`, for a port that is decodable."""
        digits = decode(phases.reshape(-1, len(self.encodings)), self._each("modulus"))
        values = [self.layout.join(list(element)) for element in digits]
        if (digits >= np.array(self.layout.radices)).any() or not all(self.low <= v <= self.high for v in values):
            raise InputError(
                f"{name} decrypts to a value outside {self.low}..{self.high}, so its evaluation went wrong"
            )
        return np.array(values, dtype=object).reshape(self.shape)
