"""The variance of each noise source, and the failure probability that follows from it."""

from lathe.optimizer.noise_models.lathe import LatheNoise
from lathe.optimizer.noise_models.model import NoiseModel
from lathe.optimizer.noise_models.published import BergeratNoise, TfheRsNoise

__all__ = ["BergeratNoise", "LatheNoise", "NoiseModel", "TfheRsNoise"]
