"""How an input or an output is held in ciphertexts."""

from math import prod
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, model_validator

from lathe.compiler.fhe.torus import LARGEST_MODULUS, decode, encode
from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.limits import check_shape
from lathe.compiler.layout import Layout
from lathe.compiler.storage import Record
from lathe.optimizer.errors import InputError


class Encoding(Record):
    """A digit lies at the phase digit * scale / modulus."""

    scale: int = 1
    modulus: Annotated[int, Field(ge=1, le=LARGEST_MODULUS)]


class Port(Record):
    """An array of integers in low..high. Each digit of each element is one LWE ciphertext."""

    shape: tuple[NonNegativeInt, ...]
    low: int
    high: int
    layout: Layout
    encodings: tuple[Encoding, ...]
    """One for each place of the layout."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_shape(self.shape)
        if not self.layout.offset <= self.low <= self.high < self.layout.offset + self.layout.capacity:
            raise InputError(f"the layout does not hold the range {self.low}..{self.high}")
        if len(self.encodings) != len(self.layout.radices):
            raise InputError("each digit needs one encoding")
        return self

    @property
    def decodable(self) -> bool:
        pairs = zip(self.encodings, self.layout.radices, strict=True)
        return all(encoding.scale == 1 and encoding.modulus >= radix for encoding, radix in pairs)

    def _each(self, field: str) -> NDArray[np.object_]:
        return np.array([getattr(encoding, field) for encoding in self.encodings], dtype=object)

    @property
    def rows(self) -> int:
        return prod(self.shape) * len(self.layout.radices)

    def phases(self, values: Values) -> NDArray[np.uint64]:
        digits = np.array([self.layout.split(value) for value in values.flat], dtype=object)
        return encode(digits.reshape(-1, len(self.encodings)), self._each("scale"), self._each("modulus")).ravel()

    def values(self, name: str, phases: NDArray[np.uint64]) -> Values:
        """The inverse of `phases`, for a port that is decodable."""
        digits = decode(phases.reshape(-1, len(self.encodings)), self._each("modulus"))
        values = [self.layout.join(list(element)) for element in digits]
        if (digits >= np.array(self.layout.radices)).any() or not all(self.low <= v <= self.high for v in values):
            raise InputError(
                f"{name} decrypts to a value outside {self.low}..{self.high}, so its evaluation went wrong"
            )
        return np.array(values, dtype=object).reshape(self.shape)
