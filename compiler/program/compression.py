"""The compact forms in which a result may travel."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from lathe.compiler.storage import Record
from lathe.errors import InputError

RUN = 64
"""The words of packed GLWE ciphertexts are compressed this many at a time."""


class Compression(Record):
    """How an output is compressed. It is `switched` to its part's LWE key, or `packed` into GLWE ciphertexts by traces,
    or neither. Then each word is rounded to `bits`.
    """

    bits: Annotated[int, Field(ge=1, le=63)]
    switched: bool = False
    packed: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.switched and self.packed:
            raise InputError("a compressed result cannot be both key-switched and packed")
        return self

    def shape(self, rows: int, rank: int, size: int) -> tuple[int, int]:
        """Returns the shape of the 64-bit words that hold so many results, under a secret of that rank and size."""
        if self.packed:
            return -(-glwe_words(rows, rank, size) // RUN), self.bits
        return rows, -(-(rank * size + 1) * self.bits // 64)


def glwe_words(count: int, rank: int, size: int) -> int:
    """Counts the words of GLWE ciphertexts that hold `count` values, less the coefficients of a body that hold none."""
    return -(-count // size) * rank * size + count
