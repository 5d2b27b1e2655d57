"""What every atomic pattern provides (Bergerat, Definition 11)."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

from lathe.errors import InputError
from lathe.optimizer.demand import Demand
from lathe.optimizer.lookup import Lookup
from lathe.optimizer.point import Floats

_OPTIONS = ("radices", "extension", "companion", "digits", "margin", "batch")
_DEFAULTS = {option: Lookup.model_fields[option].default for option in _OPTIONS}


@dataclass(frozen=True)
class Variant:
    """A lookup with every choice made that the parameter search does not make."""

    lookup: Lookup
    circuit_bootstrap: Literal["classic", "refined"] | None = None


class Pattern(ABC):
    name: ClassVar[str]
    options: ClassVar[tuple[str, ...]] = ()
    """Which of `circuit_bootstrap` and the optional fields of a lookup it reads."""
    least_blocks: ClassVar[int] = 1
    least_tables: ClassVar[int] = 1
    """The fewest tables on one input for which the pattern is a candidate, and the default number when it is forced."""
    competes: ClassVar[bool] = True
    """False if another is always cheaper, so that it is searched only when it is forced."""
    own_keys: ClassVar[bool] = False
    """Whether its parameter sets suit no other pattern, so that a program which is given one must use this pattern."""
    multi_value: ClassVar[bool] = False
    """Whether it uses a multi-value bootstrap, whose noise depends on the table."""

    def variants(self, lookup: Lookup) -> Iterator[Variant]:
        """Yields the ways in which this pattern can run the lookup. Any radices that the lookup specifies are kept."""
        yield Variant(lookup)

    def demand(self, variant: Variant, batch: int = 1) -> Demand:
        """Returns the demand of one lookup, when `batch` of them run together."""
        for option, default in _DEFAULTS.items():
            if option not in self.options and getattr(variant.lookup, option) != default:
                raise InputError(f"the pattern {self.name} takes no {option}")
        return self._demand(variant, 1 / batch)

    def result_noise(self, variant: Variant) -> Floats | None:
        """Returns the noise of the pattern's result, or None if the pattern cannot be used in a graph of lookups.

        To be used there, it must switch keys after the dot product, and take and give each value as one ciphertext.
        """
        return None

    @abstractmethod
    def _demand(self, variant: Variant, share: float) -> Demand:
        """Returns the demand of one lookup, which pays the fraction `share` of the work that its batch does once."""


def even_radices(lookup: Lookup, blocks: int) -> tuple[int, ...]:
    """Splits a lookup's messages into `blocks` digits, and returns their radices.

    These are powers of two, as equal as possible, the largest first. The last is no larger than the messages need.

    >>> even_radices(Lookup(pattern="tree", precision=8, norm=1, message_modulus=170), 3)
    (8, 8, 3)
    """
    bits = (lookup.values - 1).bit_length()
    widths = [(bits + block) // blocks for block in range(blocks - 1, 0, -1)]
    return (*(2**width for width in widths), -(-lookup.values // 2 ** sum(widths)))
