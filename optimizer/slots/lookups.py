"""What is asked of the lookup on slots, and what it gives. Every noise is a fraction of the torus."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from lathe.errors import InputError
from lathe.optimizer.slots.parameters import WIDEST_DIGIT

ORDERS = (1, 3)
WIDEST_VALUE = 48


def span(entries: Iterable[int]) -> float:
    """The width of the torus that a table's 64-bit words cover, each taken at its nearest to the first.

    >>> span([2**64 - 2**60, 0, 2**60])
    0.125
    """
    words = [int(entry) for entry in entries]
    offsets = [(word - words[0] + 2**63) % 2**64 for word in words]
    return (max(offsets) - min(offsets)) / 2**64


def usual_margin(bits: int) -> float:
    """Returns the default margin: 1/32 of the distance between messages, which results of other lookups can meet."""
    return 2.0 ** -(bits + 5)


@dataclass(frozen=True)
class Digit:
    """Some bits of a value, and the `span` of each table that reads them. `order` derivatives of a table's series are
    0 at each message."""

    bits: int
    order: int = 1
    spans: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if not 1 <= self.bits <= WIDEST_DIGIT or self.order not in ORDERS:
            raise InputError(f"a digit has 1 to {WIDEST_DIGIT} bits and order 1 or 3, not {self.bits} and {self.order}")

    @property
    def depth(self) -> int:
        """The primes that its tables use up."""
        return self.bits + self.order // 2

    @property
    def degree(self) -> int:
        return (1 << self.depth) - 1


@dataclass(frozen=True)
class Lookup:
    """A lookup on `count` values, whose noise must be within ±`margin`. The digits are listed from the lowest."""

    digits: tuple[Digit, ...]
    count: float
    margin: float

    def __post_init__(self) -> None:
        if not self.digits or not self.digits[-1].spans:
            raise InputError("the last digit of a lookup needs a table")
        if self.bits > WIDEST_VALUE:
            raise InputError(f"a value has at most {WIDEST_VALUE} bits, not {self.bits}")

    @property
    def bits(self) -> int:
        return sum(digit.bits for digit in self.digits)

    def tables(self, number: int) -> int:
        """Counts the tables of digit `number`. Each digit but the last has one extra, which gives the digit itself."""
        return len(self.digits[number].spans) + (number < len(self.digits) - 1)


class OutputNoise(NamedTuple):
    """The error of a result: at most `bias`, plus a sub-Gaussian error. The latter is independent between values, and
    shared by the tables of one value.
    """

    bias: float
    variance: float


class Need(NamedTuple):
    """A table's span, and the tightest rounding that its results feed: its margin, and the norms of the sum's
    weights.
    """

    span: float
    margin: float
    norm1: float = 1
    norm2: float = 1


class Request(NamedTuple):
    """Tables that read at least the top `bits` of `count` values, which have `dropped` more bits below them."""

    bits: int
    dropped: int
    needs: tuple[Need, ...]
    count: float  # type: ignore[assignment]
    margin: float
