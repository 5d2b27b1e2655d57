"""What a program declares about an input."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from operator import index, not_
from typing import Annotated, ClassVar, SupportsIndex

from pydantic import ConfigDict, Field, StrictBool, StrictInt

from lathe.compiler.graph.limits import check_bits, check_shape
from lathe.optimizer.errors import InputError


def check_range(low: int, high: int) -> None:
    check_bits(max(low.bit_length(), high.bit_length()))
    if low > high:
        raise InputError(f"the range {low}..{high} is empty: low must not be above high")


def bit_width(low: int, high: int) -> int:
    """The bits that hold low..high, in two's complement if low is negative.

    >>> bit_width(0, 7), bit_width(-8, 7), bit_width(0, 0)
    (3, 4, 1)
    """
    return max(high.bit_length(), 1) if low >= 0 else max(~low, high).bit_length() + 1


@dataclass(frozen=True, init=False)
class Int:
    """An integer in low..high, both included, or an array of them. The evaluator sees it if it is not `secret`."""

    __pydantic_config__: ClassVar[ConfigDict] = ConfigDict(extra="forbid")

    low: StrictInt
    high: StrictInt
    shape: tuple[StrictInt, ...] = ()
    secret: StrictBool = True
    broadcast: Annotated[StrictBool, Field(exclude_if=not_)] = field(default=False, compare=False, repr=False)
    """Whether one integer may be given for all of its elements."""

    def __init__(
        self,
        low: SupportsIndex,
        high: SupportsIndex,
        shape: SupportsIndex | Sequence[SupportsIndex] = (),
        secret: bool = True,
        broadcast: bool = False,
    ) -> None:
        try:
            lengths = tuple(map(index, shape)) if isinstance(shape, Sequence) else (index(shape),)
            vars(self).update(low=index(low), high=index(high), shape=lengths, secret=secret, broadcast=broadcast)
        except TypeError:
            raise InputError(f"Int takes integers, but got low={low!r}, high={high!r}, shape={shape!r}") from None
        self.__post_init__()

    def __post_init__(self) -> None:
        check_range(self.low, self.high)
        if any(length < 1 for length in self.shape):
            raise InputError(f"the lengths in an input's shape must be 1 or more, but it is {self.shape}")
        if not isinstance(self.secret, bool):
            raise InputError(f"secret must be True or False, not {self.secret!r}")
        check_shape(self.shape)

    @property
    def span(self) -> int:
        return self.high - self.low + 1

    @property
    def size(self) -> int:
        return prod(self.shape)
