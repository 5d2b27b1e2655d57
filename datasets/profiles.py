"""Measured speeds of a library's kernels on one machine."""

import json
from functools import cache
from importlib import resources
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Extra = Annotated[float, Field(ge=0, le=1e-3, strict=True)]
Price = Annotated[float, Field(ge=1e-15, le=1e-3, strict=True)]


class BgvPrices(BaseModel):
    """Seconds for each residue of a polynomial."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    transform: Price
    """And for each of its log2 N stages."""
    lifting: Price
    """For each residue that a change of primes reads or writes."""
    conversion: Price
    """More for each pair of a residue read and one written."""
    key_product: Price
    product: Price
    scaling: Price
    addition: Price
    permutation: Price
    sampling: Price
    encoding: Price
    """For each slot of a plaintext."""
    step: Price
    """For a whole step, whatever it does."""


class Profile(BaseModel):
    """Seconds on one thread. The three tuples have an entry for each N, from 2^least_log2_size up."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    format: Literal["lathe-profile"] = "lathe-profile"
    version: Literal[1] = 1
    origin: str
    least_log2_size: Annotated[int, Field(ge=0, le=30, strict=True)]
    transform: tuple[Price, ...]
    """For each coefficient of each polynomial that a gadget product transforms."""
    multiply: tuple[Price, ...]
    """For each word of its key matrix."""
    stream: tuple[Extra, ...]
    """More for each word, when the matrix comes from memory."""
    switch_narrow: Price
    """For each 32-bit word of a key-switch key."""
    switch_wide: Price
    switch_ring: Price | None = None
    """For each word of a key for ring products. Without it, `switch_wide` stands in."""
    switch_stream: Extra
    """More for each byte, when that key comes from memory."""
    addition: Price
    """For each word of a linear map."""
    bgv: BgvPrices | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not len(self.transform) == len(self.multiply) == len(self.stream) > 0:
            raise ValueError("transform, multiply and stream must have the same length, of 1 or more")
        return self

    def as_text(self) -> str:
        """JSON, with a line for each field."""
        fields = self.model_dump(exclude_none=True).items()
        return "{\n" + ",\n".join(f" {json.dumps(name)}: {json.dumps(value)}" for name, value in fields) + "\n}\n"


@cache
def profile(name: str) -> Profile:
    """A shipped one."""
    return Profile.model_validate_json((resources.files("lathe.datasets") / f"profile-{name}.json").read_bytes())
