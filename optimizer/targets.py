"""The implementations that parameters can be chosen for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from lathe.errors import InputError
from lathe.optimizer.method import Method
from lathe.optimizer.noise_models import BergeratNoise, LatheNoise, NoiseModel, TfheRsNoise
from lathe.optimizer.point import Floats
from lathe.optimizer.security import Noise, Secret, minimum_log2_std

if TYPE_CHECKING:
    from lathe.optimizer.atomic_patterns import Pattern


@dataclass(frozen=True)
class Target:
    """An implementation's noise, speed and limits. The defaults are the search space of Bergerat §3.1."""

    name: str
    noise: NoiseModel
    profile: str = "lathe"
    distribution: Noise = "gaussian"
    modulus_switch: Literal["centered", "plain"] = "centered"
    narrow_switch: bool = True
    """Whether it switches keys modulo 2^32 where that loses nothing."""
    patterns: tuple[str, ...] | None = None
    """The names of the patterns that it can run, or None for all."""
    log2_sizes: tuple[int, int] = (8, 17)
    glwe_dimensions: tuple[int, int] = (1, 6)
    lwe_dimensions: tuple[int, int] = (256, 2048)
    security_line: Callable[[Floats], Floats] | None = field(default=None, repr=False)
    """The least secure noise by dimension. It replaces the security tables, to compare with a paper on its own
    terms.
    """
    all_methods: bool = False
    """Whether it has more than the classic rotation and the plain key switch."""
    own_patterns: "tuple[Pattern, ...]" = ()
    """The patterns that a user defined for this target."""
    judges_unfolding: bool = False
    """Whether its noise model covers an unfolded rotation, though none is searched for."""

    def check_method(self, method: Method) -> None:
        """Refuses a method of rotation that the noise model does not cover."""
        if not self.all_methods and method != Method(unfolding=method.unfolding if self.judges_unfolding else 1):
            unfolding = "" if self.judges_unfolding else " and no unfolding"
            raise InputError(f"the target {self.name} supports only binary keys, with no seeded keys{unfolding}")

    def log2_stds(self, dimensions: ArrayLike, security: float, secret: Secret = "binary") -> Floats:
        """The least secure noise for each dimension, or +inf."""
        if self.security_line is not None:
            return self.security_line(np.asarray(dimensions, dtype=float))
        return minimum_log2_std(dimensions, security, secret=secret, noise=self.distribution)


def _bergerat_line(dimensions: Floats) -> Floats:
    """The line through the dimensions and deviations of the paper's Table 1, with its floor."""
    return np.maximum(2.98154 - 0.0265995 * dimensions, -62.0)


LATHE = Target("lathe", LatheNoise(), all_methods=True)
TFHE_RS = Target(
    "tfhe-rs",
    TfheRsNoise(),
    "tfhe-rs",
    "tuniform",
    narrow_switch=False,
    patterns=("ks-pbs", "pbs-ks"),
    judges_unfolding=True,
)
PAPER = Target(
    "paper",
    BergeratNoise(),
    modulus_switch="plain",
    narrow_switch=False,
    log2_sizes=(8, 18),
    security_line=_bergerat_line,
)
TARGETS = {target.name: target for target in (LATHE, TFHE_RS, PAPER)}
