"""How an integer is split into the digits that are encrypted one by one."""

from math import prod
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field


class Layout(BaseModel):
    """A mixed radix: value = offset + d[0] + radices[0] * (d[1] + radices[1] * ...), with 0 <= d[i] < radices[i]."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Literal["radix"] = "radix"
    offset: int
    radices: tuple[Annotated[int, Field(ge=1)], ...] = Field(min_length=1)

    @property
    def capacity(self) -> int:
        return prod(self.radices)

    def split(self, value: int) -> list[int]:
        rest, digits = value - self.offset, []
        for radix in self.radices:
            rest, digit = divmod(rest, radix)
            digits.append(digit)
        return digits

    def join(self, digits: list[int]) -> int:
        value = 0
        for radix, digit in zip(reversed(self.radices), reversed(digits), strict=True):
            value = value * radix + digit
        return self.offset + value
