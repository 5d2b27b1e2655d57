"""How an input or an output is held in ciphertexts."""

from math import prod
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, model_validator

from lathe.compiler.fhe.torus import LARGEST_MODULUS, decode, encode
from lathe.compiler.graph.arrays import Values
from lathe.compiler.layout import Layout
from lathe.compiler.storage import Record
from lathe.optimizer.errors import InputError


class Port(Record):
    """An array of integers in low..high. Each digit of each element is one LWE ciphertext, at phase
    digit * scale / modulus."""

    shape: tuple[NonNegativeInt, ...]
    low: int
    high: int
    layout: Layout
    scale: int = 1
    modulus: Annotated[int, Field(ge=1, le=LARGEST_MODULUS)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.layout.offset <= self.low <= self.high < self.layout.offset + self.layout.capacity:
            raise InputError(f"the layout does not hold the range {self.low}..{self.high}")
        return self

    @property
    def rows(self) -> int:
        return prod(self.shape) * len(self.layout.radices)

    def phases(self, values: Values) -> NDArray[np.uint64]:
        digits = np.array([self.layout.split(value) for value in values.flat], dtype=object)
        return encode(digits.ravel(), self.scale, self.modulus)

    def values(self, name: str, phases: NDArray[np.uint64]) -> Values:
        """The inverse of `phases`, for an output, whose scale is 1."""
        digits = decode(phases, self.modulus).reshape(-1, len(self.layout.radices))
        values = [self.layout.join(list(element)) for element in digits]
        if (digits >= np.array(self.layout.radices)).any() or not all(self.low <= v <= self.high for v in values):
            raise InputError(
                f"{name} decrypts to a value outside {self.low}..{self.high}, so its evaluation went wrong"
            )
        return np.array(values, dtype=object).reshape(self.shape)
