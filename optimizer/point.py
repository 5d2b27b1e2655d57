"""The arguments of every formula: one choice of parameters, or a whole array of choices."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from lathe.optimizer.method import CLASSIC, Method

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Number = Any
"""A float, or an array of floats. Formulas broadcast over it."""

Conversion = Literal["packing", "trace", "rgsw", "tensor", "classic", "refined", "sent", "sent-packed"]
"""How LWE ciphertexts get back into the ring. They become the boxes of a table, by a packing key switch, by traces, or
by traces for a full RGSW bootstrap; or the factors of a tensor product; or go through one of two circuit bootstraps.
With the last two, none does: the client sends all the GGSW bits, one by one or packed for a trace to part them."""
MAKING_GGSWS = ("rgsw", "classic", "refined", "sent", "sent-packed")
"""The conversions that have a `cbs` gadget."""
TRACING = ("trace", "rgsw", "tensor", "refined", "sent-packed")
"""The conversions that have a trace key."""
KS_DEGREES = (1, 16, 32, 64)
WIDEST_RING_DIGIT = 5
"""A key switch by ring products is exact with digits of up to this many bits."""


@dataclass(frozen=True)
class Gadget:
    """A decomposition into `level` signed digits of base B = 2^base_log."""

    base_log: Number = 0
    level: Number = 0

    @cached_property
    def digits(self) -> Number:
        """The second moments of one word's digits, summed: l (B² + 2) / 12."""
        return self.level * (np.exp2(2.0 * self.base_log) + 2) / 12

    @cached_property
    def dropped(self) -> Number:
        """The variance of what is rounded away: 1 / (12 B^2l), and nothing if the digits fill the word."""
        return (np.exp2(-2.0 * self.base_log * self.level) - 2.0**-128) / 12


@dataclass(frozen=True)
class Point:
    """LWE dimension n and GLWE shape (k, N). Variances are on the unit torus."""

    n: Number = 0
    k: Number = 1
    N: Number = 1
    lwe_variance: Number = 0.0
    glwe_variance: Number = 0.0
    pbs: Gadget = field(default_factory=Gadget)
    ks: Gadget = field(default_factory=Gadget)
    pack: Gadget = field(default_factory=Gadget)
    """The gadget of the conversion key."""
    cbs: Gadget = field(default_factory=Gadget)
    narrow: Number = False
    """Whether the key switch works modulo 2^32."""
    centered: bool = True
    exact: bool = False
    """Whether gadget products are exact, on keys in limbs."""
    conversion: Conversion | None = None
    boxes: int = 1
    """The ciphertexts that the packing key puts in one table."""
    method: Method = CLASSIC
    ks_degree: int = 1
    """The degree of the ring in which the key switch multiplies, or 1 for the plain key switch."""

    @property
    def switched(self) -> Number:
        """The coefficients of the GLWE key that its key switch decomposes. Those of a shared LWE key are copied."""
        return self.k * self.N - self.n if self.method.shared else self.k * self.N


def fits_32_bits(lwe_log2_std: Number, ks: Gadget) -> Number:
    """Whether a key switch loses nothing modulo 2^32: σ is still 4 or more, and the digits fit."""
    return (lwe_log2_std >= -30) & (ks.base_log * ks.level <= 32)
