"""The floating-point error of Lathe's own kernels."""

from dataclasses import dataclass

import numpy as np

from lathe.optimizer.noise_models.model import NoiseModel
from lathe.optimizer.point import Gadget, Number, Point

ROUNDOFF = 2.0**-106
"""The square of a double's unit round-off."""


@dataclass(frozen=True)
class LatheNoise(NoiseModel):
    per_stage: float = 1.5
    """Fitted from above, over every shape and instruction set, by benchmarks/noise.py."""

    def fft(self, x: Point, gadget: Gadget, polynomials: Number, filled: Number = 1.0) -> Number:
        """A transform's relative error grows with its log N stages. The result that it is relative to is a sum of
        digits times uniform torus elements. Under that lies the floor of an accumulator of 53 bits, which wanders
        some turns from zero."""
        result = polynomials * filled * x.N * gadget.digits / 12
        return ROUNDOFF * (self.per_stage * np.log2(x.N) * result + x.k * x.N / 4)
