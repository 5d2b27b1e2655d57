"""How an integer is split into the digits that are encrypted one by one."""

from collections.abc import Sequence
from functools import cached_property
from math import lcm, prod
from typing import Annotated, Any, Literal, Self, TypeVar, cast

from numpy.typing import NDArray
from pydantic import ConfigDict, Field, model_validator

from lathe.compiler.checked import Checked
from lathe.compiler.graph.limits import MAX_BITS
from lathe.errors import InputError

MOST_BITS = 2 * MAX_BITS
"""The most bits in a layout. That is more than a value's, since digits and residues may have room to spare."""

Size = Annotated[int, Field(ge=1)]
Whole = TypeVar("Whole", int, NDArray[Any])


class Layout(Checked):
    """Holds `capacity` values, from `offset` up. Digit i lies in 0..radices[i] - 1.

    In `radix`, value = offset + d[0] + radices[0] * (d[1] + radices[1] * ...). In `crt`, the digits spell in that way
    the value's residue modulo each of the coprime `moduli` in turn.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Literal["radix", "crt"] = "radix"
    offset: int
    radices: tuple[Size, ...] = Field(min_length=1)
    moduli: tuple[Size, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        sizes = (sum(max(size.bit_length() - 1, 1) for size in each) for each in (self.radices, self.moduli))
        if max(*sizes, self.offset.bit_length()) > MOST_BITS:
            raise InputError(f"a layout may have up to {MOST_BITS} bits")
        if (self.kind == "crt") != bool(self.moduli) or lcm(*self.moduli) != prod(self.moduli):
            raise InputError("a crt layout must have coprime moduli, and any other layout must have none")
        if self.moduli and (
            tuple(map(prod, self._runs)) != self.moduli or sum(map(len, self._runs)) < len(self.radices)
        ):
            raise InputError("the radices do not multiply to the moduli")
        return self

    @cached_property
    def _runs(self) -> list[list[int]]:
        """The radices of each residue."""
        rest, runs = list(self.radices), list[list[int]]()
        for modulus in self.moduli:
            runs.append([])
            while rest and prod(runs[-1]) < modulus:
                runs[-1].append(rest.pop(0))
        return runs

    @property
    def capacity(self) -> int:
        return prod(self.radices)

    def split(self, value: Whole) -> list[Whole]:
        """Returns the digits of an integer, or of each integer in an array, the lowest first."""
        if self.kind == "radix":
            return _digits(value - self.offset, self.radices)
        return [digit for run in self._runs for digit in _digits(value, run)]

    def join(self, digits: list[Whole]) -> Whole:
        if self.kind == "radix":
            return cast(Whole, self.offset + _number(digits, self.radices))
        capacity = self.capacity
        total: Any = 0
        for run, modulus in zip(self._runs, self.moduli, strict=True):
            others = capacity // modulus
            total += _number(digits[: len(run)], run) * others * pow(others, -1, modulus)
            digits = digits[len(run) :]
        return cast(Whole, self.offset + (total - self.offset) % capacity)


def _digits(value: Whole, radices: Sequence[int]) -> list[Whole]:
    digits = []
    for radix in radices:
        digits.append(value % radix)
        value = value // radix
    return digits


def _number(digits: Sequence[Whole], radices: Sequence[int]) -> Any:
    value: Any = 0
    for radix, digit in zip(reversed(radices), reversed(digits), strict=True):
        value = value * radix + digit
    return value
