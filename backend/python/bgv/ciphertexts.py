"""An encrypted array in slots, as it travels."""

from math import prod
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from lathe.backend.fit import misfit
from lathe.backend.key_records import Seeded
from lathe.compiler.bgv.ports import SlotPort
from lathe.compiler.program.stored import Origin
from lathe.compiler.storage import Record, Words
from lathe.optimizer.bgv.parameters import BgvParameters
from lathe.optimizer.errors import InputError


class Whole(Record):
    """Coefficients, by plaintext prime, polynomial and prime of the modulus."""

    words: Words
    factor: tuple[NonNegativeInt, ...]
    """What its slots hold their values times, modulo each plaintext prime."""


class SlotCiphertext(Record):
    """It has a ciphertext for each block of its port. Those under the secret key are seeded until they are computed
    with."""

    scheme: Literal["bgv"] = "bgv"
    port: SlotPort
    plaintext_primes: tuple[NonNegativeInt, ...]
    is_result: bool = False
    origin: Origin | None = None
    """Of a result, if it is known."""
    blocks: tuple[Seeded | Whole, ...]
    checked_with: dict[str, str] = Field(default={}, exclude_if=lambda digests: not digests)
    """A digest of each input that assumptions were checked with, when it was encrypted."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.blocks) != len(self.port.blocks):
            raise InputError("a ciphertext does not have the blocks of its layout")
        for block in self.blocks:
            if isinstance(block, Seeded):
                fits = not self.is_result
            else:
                pairs = zip(block.factor, self.plaintext_primes, strict=False)
                fits = len(block.factor) == len(self.plaintext_primes) and all(0 < f < t for f, t in pairs)
            if not fits:
                raise InputError("a ciphertext does not have a factor for each plaintext prime")
        return self

    @property
    def masks(self) -> list[object]:
        """What tells each block from any other."""
        return [each.seed if isinstance(each, Seeded) else each.words[:4].tobytes() for each in self.blocks]

    def mismatch(self, port: SlotPort, parameters: BgvParameters) -> str | None:
        """Why it cannot stand where a program has that port."""
        own = self.port
        if problem := misfit(own, port):
            return problem
        layouts = [(each.bits, each.bits and each.low < 0, len(each.blocks)) for each in (own, port)]
        arrays: list[list[Any]] = [[each.holders, *each.blocks] for each in (own, port)]
        if layouts[0] != layouts[1] or not all(map(np.array_equal, *arrays)):
            return "it lies in other slots"
        if self.plaintext_primes != parameters.plaintext_primes:
            return "it has other plaintext primes"
        return None if all(limbs_of(block, parameters) for block in self.blocks) else "it has another modulus"


def limbs_of(block: Seeded | Whole, parameters: BgvParameters) -> int:
    """The primes of its modulus, or 0 if it has the wrong size for any."""
    words = 2 * len(block.bodies) if isinstance(block, Seeded) else len(block.words)
    limbs, rest = divmod(words, prod([2, len(parameters.plaintext_primes), parameters.ring_size]))
    return 0 if rest or limbs > len(parameters.primes) else limbs
