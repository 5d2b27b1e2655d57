"""How the results of a reusable program become inputs again, and how much noise they may gain on the way."""

from collections.abc import Mapping
from operator import not_
from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from lathe.compiler.program.compression import Compression
from lathe.compiler.storage import Record
from lathe.errors import require
from lathe.optimizer import stored_noise
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.point import Gadget

REUSED_SOURCES = ("large_input", "public_input", "bootstrap_key", "bootstrap_rounding", "bootstrap_fft")
HEADROOM = 2.0**-6
"""The headroom of a new program. It costs next to nothing, and each halving would add half a bit to a stored word."""
STEPS = 64
"""Storing a result, or moving it to new keys, aims to take at most 1 / STEPS of the headroom."""

Weights = dict[str, float]


class StoredForm(Record):
    """Results are packed by a trace key of this gadget, and each word is rounded to `bits`."""

    base_log: PositiveInt
    level: PositiveInt
    bits: Annotated[int, Field(ge=1, le=63)]
    share: NonNegativeFloat
    """The variance that storing adds, as a fraction of a result's."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.base_log * self.level <= 64, "its digits do not fit in a word")
        return self

    @property
    def compression(self) -> Compression:
        return Compression(bits=self.bits, packed=True)

    def variance(self, p: Parameters) -> float:
        packing = stored_noise.packing_variance(p, Gadget(self.base_log, self.level))
        return packing + stored_noise.rounding_variance(p, self.bits)


class Reuse(Record):
    """Says that a graph's inputs may be results, of its own or of the graphs that it was compiled with."""

    noise: dict[str, NonNegativeFloat]
    """The weight of each noise source in an input, at most. It is empty for packed values: those come straight from a
    refresh, whose noise the parameters fix."""
    selects: bool
    """Whether any of those graphs has circuit bootstraps. They all have the same keys."""
    headroom: Annotated[float, Field(ge=0, le=1, exclude_if=not_)] = 0
    """An input may have this share more variance than a result has, so that a result can be stored or moved."""
    stored: StoredForm | None = Field(default=None, exclude_if=not_)
    rotations: tuple[PositiveInt, ...] = Field(default=(), exclude_if=not_)
    """For packed values, the distances by which any of those graphs rotates."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(set(self.noise) <= set(REUSED_SOURCES), "an input has a kind of noise that cannot be reused")
        if not self.noise:
            require(
                not (self.selects or self.headroom or self.stored),
                "it is a BGV program, but has fields that only TFHE uses",
            )
            return self
        require(not self.rotations, "it is a TFHE program, but has fields that only BGV uses")
        require(self.noise.get("large_input", 0) >= 1 + self.headroom, "its inputs must admit fresh encryptions")
        return self

    @property
    def made(self) -> Weights:
        """The largest noise weights of a fresh encryption, or of a result that comes straight from its bootstraps."""
        return {source: weight / (1 + self.headroom) for source, weight in self.noise.items()}

    def admits(self, weights: Mapping[str, float]) -> bool:
        return all(weight <= self.noise.get(source, 0) * (1 + 1e-9) for source, weight in weights.items())

    def louder(self, weights: Mapping[str, float], share: float) -> Weights:
        """Returns the weights of a ciphertext that has gained that share of a result's variance."""
        made = self.made
        return {source: weights.get(source, 0) + share * made.get(source, 0) for source in {**made, **weights}}

    def with_headroom(self) -> "Reuse":
        """Returns a copy with the same bound on results, whose inputs may be noisier by `HEADROOM`."""
        noise = {source: weight * (1 + HEADROOM) for source, weight in self.made.items()}
        return Reuse(noise=noise, selects=self.selects, headroom=HEADROOM)

    def result_variance(self, p: Parameters) -> float:
        return stored_noise.weighted_variance(p, self.made)

    def stored_form(self, p: Parameters) -> StoredForm | None:
        """Chooses the smallest key and the fewest bits that take one step of the headroom, or at most half of it."""
        unit = self.result_variance(p)
        step, gadget = unit * self.headroom / STEPS, p.gadget("pack")
        if not (self.selects and p.circuit_bootstrap == "refined"):  # Otherwise the keys have a trace key already.
            gadget = stored_noise.smallest_gadget(lambda each: stored_noise.packing_variance(p, each), step / 2)
        allowed = max(step / 2, packing := stored_noise.packing_variance(p, gadget))
        bits = next((bits for bits in range(1, 63) if stored_noise.rounding_variance(p, bits) <= allowed), 63)
        share = (packing + stored_noise.rounding_variance(p, bits)) / unit
        if not share <= self.headroom / 2:
            return None
        return StoredForm(base_log=gadget.base_log, level=gadget.level, bits=bits, share=share)
