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
    """It is a candidate only for lookups of this many tables, and has as many when it is forced."""
    competes: ClassVar[bool] = True
    """False if another is always cheaper, so that it is searched only when it is forced."""
    own_keys: ClassVar[bool] = False
    """Whether its sets serve no other pattern, so that a program which is given one must use this."""
    multi_value: ClassVar[bool] = False
    """Whether it uses a multi-value bootstrap, whose noise depends on the table."""

    def variants(self, lookup: Lookup) -> Iterator[Variant]:
        """The ways to run the lookup. Radices that it already has are kept."""
        yield Variant(lookup)

    def demand(self, variant: Variant, batch: int = 1) -> Demand:
        """Of one lookup, when `batch` of them run together."""
        for option, default in _DEFAULTS.items():
            if option not in self.options and getattr(variant.lookup, option) != default:
                raise InputError(f"the pattern {self.name} takes no {option}")
        return self._demand(variant, 1 / batch)

    def result_noise(self, variant: Variant) -> Floats | None:
        """The noise of its result, if it may be in a graph of lookups. It must then switch keys after the dot product,
        and take and give a value as one ciphertext."""
        return None

    @abstractmethod
    def _demand(self, variant: Variant, share: float) -> Demand:
        """`share` is this lookup's part of each batch."""


def even_radices(lookup: Lookup, blocks: int) -> tuple[int, ...]:
    """Powers of two, as equal as can be, the largest first. The last is no larger than the messages need.

    >>> even_radices(Lookup(pattern="tree", precision=8, norm=1, message_modulus=170), 3)
    (8, 8, 3)
    """
    bits = (lookup.values - 1).bit_length()
    widths = [(bits + block) // blocks for block in range(blocks - 1, 0, -1)]
    return (*(2**width for width in widths), -(-lookup.values // 2 ** sum(widths)))
