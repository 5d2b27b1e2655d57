"""What a computation asks of its parameters. An atomic pattern states one, and so does a whole program.

The search sees nothing else. Noise is a weighted sum of the variances of a few sources, and cost a weighted sum of
the prices of a few operations; the weights do not depend on the parameters, and the variances and prices do.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from lathe.optimizer.method import Method
from lathe.optimizer.point import Conversion, Floats

if TYPE_CHECKING:
    from lathe.optimizer.slots import Lookup

SOURCES = (
    "large_input",  # a fresh encryption under the GLWE key
    "small_input",  # and under the LWE key
    "public_input",  # and under the public key of the GLWE key
    "conversion",  # a bounded error of a value that has left BGV. Its variance is 1, and all of it may be correlated
    "key_switch",
    "modulus_switch",  # to 2N
    "large_compression",  # the modulus switch of a result, times the square of its new modulus
    "small_compression",
    "trace_compression",  # packing results, one to a coefficient
    "selector_switch",  # the modulus switch of a circuit bootstrap
    "bootstrap_key",
    "bootstrap_rounding",
    "bootstrap_fft",
    "packing",
    "selector",  # what one CMux takes from the noise of its GGSW
    "cmux",  # and what it adds itself
    "tensor",  # what a tensor product makes of the noise of one factor's trace
    "tensor_rotation",  # and of a blind rotation's noise in one factor
    "slots",  # a lookup in slots. Checks weigh it for each table apart, and the search never meets it
)


def noise(**weights: float) -> Floats:
    """Returns a noise vector, which describes a variance by the weight of each of `SOURCES`."""
    vector = np.zeros(len(SOURCES))
    for source, weight in weights.items():
        vector[SOURCES.index(source)] = weight
    return vector


@dataclass(frozen=True)
class Check:
    """`count` roundings that each fail if their noise passes margin - slack / N, on the unit torus.

    `noise` weighs `selector` and `cmux` equally, as a CMux does.
    """

    label: str
    margin: float
    noise: Floats
    count: float = 1
    slack: float = 0.0
    foreign: float = 0.0
    """A variance that no choice of these parameters changes, because it comes from another set."""


@dataclass(frozen=True)
class Work:
    """Counts of operations, by name. cost_models/ gives their prices."""

    operations: Mapping[str, float] = field(default_factory=dict)
    selections: Mapping[int, float] = field(default_factory=dict)
    """Vertical packings, by the bits of their index."""

    @staticmethod
    def total(parts: Iterable["Work"]) -> "Work":
        operations: dict[str, float] = {}
        selections: dict[int, float] = {}
        for part in parts:
            for name, count in part.operations.items():
                operations[name] = operations.get(name, 0) + count
            for bits, count in part.selections.items():
                selections[bits] = selections.get(bits, 0) + count
        return Work(operations, selections)

    def times(self, factor: float) -> "Work":
        operations = {name: count * factor for name, count in self.operations.items()}
        return Work(operations, {bits: count * factor for bits, count in self.selections.items()})

    def __getitem__(self, operation: str) -> float:
        return self.operations.get(operation, 0)


@dataclass(frozen=True)
class Demand:
    checks: tuple[Check, ...]
    work: Work
    conversion: Conversion | None = None
    boxes: int = 1
    """The ciphertexts that the packing key must put in one table."""
    least_size: int = 1
    """The smallest N that holds every table."""
    small_key: bool = False
    """Whether there is an LWE key even if nothing is switched to it from the GLWE key."""
    slots: tuple["Lookup", ...] = ()
    """The lookups that share rings of slots. If there are any, each check's noise has extra weights at its end: one for
    the variance of each of their tables, and then one for the bias of each.
    """
    slots_share: float = 1
    """The fraction of those lookups' time that this demand pays for."""

    @property
    def rotates(self) -> bool:
        return self.work["rotation"] + self.work["circuit_bootstrap"] > 0

    @property
    def extends(self) -> bool:
        return self.work["dropped_slot"] > 0

    def suits(self, method: Method) -> bool:
        """Whether that method of rotation can extend its rotations as far as the demand asks."""
        return not self.work["wide_extension"] if method.unfolding > 1 else method.extends or not self.extends

    @property
    def switches(self) -> bool:
        """Whether the set has an LWE key. Without one, a bootstrap takes ciphertexts under the GLWE key itself."""
        return self.small_key or self.work["key_switch"] > 0

    @property
    def selector_bits(self) -> int:
        """The fewest CMuxes behind any one result."""
        return min(self.work.selections, default=1)
