"""The LWE problem whose hardness a key rests on."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lathe.errors import InputError

Secret = Literal["binary", "ternary", "block-2", "block-3", "block-4", "block-5", "block-6", "block-7", "block-8"]
"""Uniform, or block-binary: in blocks of that length, each with at most one 1."""
Noise = Literal["gaussian", "tuniform"]
SECRETS: tuple[Secret, ...] = get_args(Secret)
NOISES: tuple[Noise, ...] = get_args(Noise)

# Below these floors, combinatorial and algebraic attacks matter and the lattice estimates do not hold.
MINIMUM_DIMENSION = 450
MINIMUM_SIGMA = 3.19
# Lathe's own TFHE keys keep to the floor of tfhe-rs and Concrete, a deviation of 4.
CHOSEN_LOG2_SIGMA = 2
LARGEST_LOG2_MODULUS = 8192


@dataclass(frozen=True)
class Lwe:
    """LWE with unlimited samples. GLWE is LWE of dimension kN.

    `log2_std` is the noise's standard deviation as a fraction of the modulus, for either kind of noise. The modulus
    need not be a power of two.
    """

    dimension: int
    log2_std: float
    log2_modulus: float = 64
    secret: Secret = "binary"
    noise: Noise = "gaussian"

    def __post_init__(self) -> None:
        if not isinstance(self.dimension, Integral) or self.dimension < 1:
            raise InputError(f"an LWE dimension is a positive integer, not {self.dimension!r}")
        if not isinstance(self.log2_std, Real) or not math.isfinite(self.log2_std):
            raise InputError(f"log2 of a noise's deviation is a finite number, not {self.log2_std!r}")
        check_family(self.log2_modulus, self.secret, self.noise)


def check_family(log2_modulus: float, secret: str, noise: str) -> None:
    """Refuses a modulus or a distribution that Lathe does not know."""
    if not isinstance(log2_modulus, Real) or not 8 <= log2_modulus <= LARGEST_LOG2_MODULUS:
        raise InputError(f"log2 of the modulus is a number from 8 to {LARGEST_LOG2_MODULUS}, not {log2_modulus!r}")
    if secret not in SECRETS:
        raise InputError(f"a secret is one of {', '.join(SECRETS)}, not {secret!r}")
    if noise not in NOISES:
        raise InputError(f"noise is {' or '.join(NOISES)}, not {noise!r}")


def block_length(secret: Secret) -> int:
    """Returns the block length of a block-binary secret, or 1 for a uniform one."""
    return int(secret.partition("-")[2] or 1)


def combinatorial_bits(dimensions: ArrayLike, secret: Secret) -> NDArray[np.float64]:
    """The attacks on a block-binary secret that no noise hinders (Lee, Min, Seo and Song, §3.1): May's meet in the
    middle, which takes the number of keys to the power 0.28, and a system of quadratic equations.

    >>> round(float(combinatorial_bits(687, "block-3")), 2)
    128.24
    """
    n, length = np.asarray(dimensions, float), block_length(secret)
    each = min(0.28 * math.log2(length + 1) / length, 2 / (length + 2)) if length > 1 else math.inf
    return np.asarray(n * each)


def why_below_floor(lwe: Lwe) -> str | None:
    """Why no estimate of this problem can be trusted, or None if it is above the floors."""
    if lwe.dimension < MINIMUM_DIMENSION:
        return f"dimension {lwe.dimension} is below {MINIMUM_DIMENSION}, where lattice estimates do not hold"
    if lwe.log2_std + lwe.log2_modulus < math.log2(MINIMUM_SIGMA) - 0.005:  # It may be rounded to two decimals.
        return (
            f"the noise's deviation, {2 ** (lwe.log2_std + lwe.log2_modulus):.4g}, is below {MINIMUM_SIGMA}, "
            "where lattice estimates do not hold"
        )
    return None


def tuniform_log2_std(bound_log2: int, log2_modulus: float = 64) -> float:
    """The deviation of noise that is uniform on [-2^b, 2^b], with half weight at both ends.

    Its variance is (4^b + 1/2) / 3.

    >>> round(tuniform_log2_std(45, 64), 4)
    -19.7925
    """
    return math.log2((4.0**bound_log2 + 0.5) / 3) / 2 - log2_modulus


def tuniform_bound_log2(log2_std: float, log2_modulus: float = 64) -> int:
    """The inverse of `tuniform_log2_std`. It allows for rounding to two decimals, and refuses other deviations.

    >>> tuniform_bound_log2(-19.7925, 64)
    45
    """
    bounds = range(min(math.ceil(log2_modulus), 500))  # Larger variances overflow a float.
    nearest = min(bounds, key=lambda bound: abs(tuniform_log2_std(bound, log2_modulus) - log2_std))
    exact = tuniform_log2_std(nearest, log2_modulus)
    if not abs(exact - log2_std) <= 0.005:
        raise InputError(
            f"no TUniform noise has log2_std {log2_std:g}; the nearest, with bound 2^{nearest}, has {exact:.4f}"
        )
    return nearest
