"""The noise of other implementations, for judging or choosing parameters that they will run."""

from dataclasses import dataclass

from lathe.optimizer.noise_models.model import NoiseModel, weight
from lathe.optimizer.point import Gadget, Number, Point

_MULTI_BIT_FFT = {2: (0.0022, 1.04148, 1.94548), 3: (0.00492, 1.0111, 1.90722), 4: (0.00855, 1.00715, 1.90759)}
"""The fit of the FFT's error for each grouping factor: a scale, and the exponents of l (k + 1) and of kN."""


@dataclass(frozen=True)
class TfheRsNoise(NoiseModel):
    """tfhe-rs 1.8, core_crypto/commons/noise_formulas/. An unfolded rotation is its multi-bit bootstrap."""

    def rotation(self, x: Point) -> tuple[Number, Number, Number]:
        """A multi-bit step sums 2^g GGSW ciphertexts, one of which holds 1, and takes one external product."""
        if (group := x.method.unfolding) == 1:
            return super().rotation(x)
        key, rounding, _ = self.external_product(x, x.pbs, selected=1)
        scale, of_rows, of_dimension = _MULTI_BIT_FFT[group]
        fft = scale * 2.0**-106 * 4.0**x.pbs.base_log * (x.pbs.level * (x.k + 1)) ** of_rows
        steps = x.n / group
        return steps * 2**group * key, steps * rounding, steps * fft * (x.k * x.N) ** of_dimension * x.N

    def modulus_switch(self, x: Point) -> Number:
        """A multi-bit step rounds the sum of its mask words once, unless all its key bits are 0."""
        if (group := x.method.unfolding) == 1:
            return super().modulus_switch(x)
        return (x.n / group * (1 - 2.0**-group) + 1) / 12 / (2 * x.N) ** 2

    def fft(self, x: Point, gadget: Gadget, polynomials: Number, filled: Number = 1.0) -> Number:
        scale = 0.00705 * 2.0**-106 * 4.0**gadget.base_log * filled
        return scale * (gadget.level * polynomials) ** 1.01827 * (x.k * x.N) ** 1.22003 * x.N / weight(x)


@dataclass(frozen=True)
class BergeratNoise(NoiseModel):
    """Bergerat §3.2: 2^19.4 l B² N² (k + 1) for each external product, modulo 2^64. All noise counts as Gaussian."""

    heavy_tails = False

    def fft(self, x: Point, gadget: Gadget, polynomials: Number, filled: Number = 1.0) -> Number:
        return 2.0 ** (19.4 - 128) * gadget.level * 4.0**gadget.base_log * x.N**2 * polynomials * filled / weight(x)

    def cmux(self, x: Point) -> Number:
        """Returns the variance of a CMux as the paper does, which takes the bits of an index to be random."""
        _, rounding, fft = self.external_product(x, x.cbs, selected=0.5)
        return rounding + fft
