"""The variance of 4,096 secret readings, times 4,096². It is wide and shallow, so Lathe packs it in BGV."""

import numpy as np

import lathe


@lathe.function(readings=lathe.Int(-500, 500, shape=(4096,)))
def variance(readings):
    return len(readings) * np.sum(readings**2) - np.sum(readings) ** 2
