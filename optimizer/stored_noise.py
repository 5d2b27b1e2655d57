"""The noise that a reusable result gains between runs: by being packed for storage, or moved to another secret.

Both keys are apart from the search. A program admits a little more noise than its results have, and these functions
find the smallest keys that take only a part of that room.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

from lathe.optimizer.noise_models import LatheNoise
from lathe.optimizer.noise_models.model import compression
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.point import Gadget, Point

MOST_LEVELS = 12
WIDEST_DIGIT = 30


def _point(p: Parameters) -> Point:
    return Point(
        n=p.lwe_dimension,
        k=p.glwe_dimension,
        N=float(p.polynomial_size),
        lwe_variance=4.0**p.lwe_log2_std,
        glwe_variance=4.0**p.glwe_log2_std,
        exact=p.reproducible,
        method=p.method,
        pbs=p.gadget("pbs"),
    )


def weighted_variance(p: Parameters, weights: Mapping[str, float]) -> float:
    """The variance of a ciphertext that has each source of noise with that weight."""
    sources = LatheNoise().variances(_point(p))
    return float(sum(weight * sources[source] for source, weight in weights.items()))


def packing_variance(p: Parameters, gadget: Gadget) -> float:
    """Returns the variance that packing results into GLWE ciphertexts by traces adds to each."""
    return float(LatheNoise().trace_packing(replace(_point(p), pack=gadget, boxes=p.polynomial_size)))


def rounding_variance(p: Parameters, bits: int) -> float:
    """Returns the variance that keeping only the top `bits` of each word adds. That rounding is not centred, so its
    errors are multiplied by key bits of 1 and not by ±1/2.
    """
    return float(4 * 0.25**bits * compression(p.dimension))


def rekeying_variance(p: Parameters, gadget: Gadget) -> float:
    """Returns the variance of a key switch between two GLWE secrets of one size that share no coefficient."""
    return float(LatheNoise().key_switch(Point(N=p.dimension, lwe_variance=4.0**p.glwe_log2_std, ks=gadget)))


def smallest_gadget(variance: Callable[[Gadget], float], allowed: float) -> Gadget:
    """Returns the quietest gadget of the fewest levels that stays within `allowed`, or else the quietest of all."""
    quietest = [
        min((Gadget(bits, level) for bits in range(1, min(64 // level, WIDEST_DIGIT) + 1)), key=variance)
        for level in range(1, MOST_LEVELS + 1)
    ]
    return next((each for each in quietest if variance(each) <= allowed), min(quietest, key=variance))
