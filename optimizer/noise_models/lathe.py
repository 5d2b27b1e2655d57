"""The floating-point error of Lathe's own kernels."""

from dataclasses import dataclass

import numpy as np

from lathe.optimizer.limbs import LEAST_BITS, PACKING_GROUP, limbs
from lathe.optimizer.noise_models.model import NoiseModel
from lathe.optimizer.point import Gadget, Number, Point

ROUNDOFF = 2.0**-106
"""The square of a double's unit round-off."""
MONOMIAL = 4.0
"""The relative error of a product with a monomial's spectrum, in those units."""


@dataclass(frozen=True)
class LatheNoise(NoiseModel):
    per_stage: float = 1.24
    per_row: float = 0.2
    """Both are fitted from above, over shapes and instruction sets, by `python -m benchmarks fft-noise`."""

    def fft(self, x: Point, gadget: Gadget, polynomials: Number, filled: Number = 1.0) -> Number:
        """Returns the variance of the floating-point error in one coefficient of a product.

        Its relative error grows with the log N stages of its transforms, and with the rows that it adds one by one. The
        result that it is relative to is a sum of digits times uniform torus elements. Under that lies the floor of an
        accumulator of 53 bits, which wanders some turns from zero: about n/64, and n < 4kN.

        An exact product has instead the rounding of its key to whole limbs, and adds each to the accumulator.
        """
        rows = np.minimum(polynomials, np.maximum(x.k + 1, PACKING_GROUP)) * gadget.level
        result = polynomials * filled * x.N * gadget.digits / 12
        if x.exact:
            bits, number = limbs(x, gadget, polynomials)
            rounded = np.maximum(0.25 ** (np.maximum(bits, 0) * number) - 2.0**-128, 0) * result
            return np.where(bits < LEAST_BITS, 1.0, rounded + ROUNDOFF * number**2 * x.k * x.N / 16)
        return ROUNDOFF * ((self.per_stage * np.log2(x.N) + self.per_row * rows) * result + x.k * x.N / 16)

    def summing(self, x: Point) -> Number:
        """Returns the factor on the FFT's error in a step on several bits, whose monomials are rounded, and so is their
        sum. An extended step on a block adds all its rows one by one.
        """
        rows = (x.k + 1) * x.pbs.level
        more = MONOMIAL + self.per_row * x.method.terms * (rows if x.method.shared else 1)
        return 1 + more / (self.per_stage * np.log2(x.N) + self.per_row * rows)
