"""The FFT error of other implementations, for judging or choosing parameters that they will run."""

from dataclasses import dataclass

from lathe.optimizer.noise_models.model import NoiseModel, weight
from lathe.optimizer.point import Gadget, Number, Point


@dataclass(frozen=True)
class TfheRsNoise(NoiseModel):
    """tfhe-rs 1.7, core_crypto/commons/noise_formulas/lwe_programmable_bootstrap.rs."""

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
        """The paper takes the bits of an index to be random."""
        _, rounding, fft = self.external_product(x, x.cbs, selected=0.5)
        return rounding + fft
