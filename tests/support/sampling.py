"""Checks a statistic of real keys and noise, which come from the operating system and cannot be seeded."""

from math import inf

import numpy as np

GROWTH = (1, 4, 16, 64)


def assert_mean(draw, low=-inf, high=inf, first=1):
    """Asserts that the mean of `draw()` lies strictly between two bounds. All three may be arrays.

    It takes `first` samples, and adds more while their mean is out of bounds, up to 64 times as many. That divides the
    standard error by eight, so a true mean that is one standard error inside its bounds at first is eight inside them
    at last, and fails less than once in a million runs. A true mean that is outside them stays outside.

    Each draw must make new keys, since they fix some of the noise. What holds of every sample is asserted in `draw`.
    """
    samples = []
    for growth in GROWTH:
        samples += [draw() for _ in range(growth * first - len(samples))]
        mean = np.mean(samples, axis=0)
        if np.all(low < mean) and np.all(mean < high):
            return
    raise AssertionError(f"the mean of {len(samples)} samples is {mean}, which is not between {low} and {high}")
