"""Computes a softmax on integers, with a maximum and three tables, and no division."""

from math import ceil
from typing import Any

import numpy as np

from lathe.compiler.frontends.models.integers import Compute, tabulated, taken
from lathe.compiler.frontends.models.layers import Softmax

DEPTH = 6
"""A score this far below the largest gets a probability of about 0."""
FINER = 4
"""The logarithm of the sum is so many times finer than the scores, since its error moves every probability."""


def on_integers(layer: Softmax, step: float, top: int) -> tuple[Compute, float]:
    """Returns a function of scores in that step, and the scale of its results. It takes about `top` steps to DEPTH."""
    last, one, count = ceil(DEPTH / step), 2 * top, layer.taps.shape[1]

    def rounded(values: Any) -> Any:
        return np.rint(values).astype(np.int64)

    def compute(q: Any) -> Any:
        rows = taken(q, layer.taps)
        largest = rows.max(axis=-1, keepdims=True)
        gaps = np.clip(largest - rows, 0, last)
        total = tabulated(lambda gap: rounded(one * np.exp(-step * gap)), gaps).sum(axis=-1, keepdims=True)
        logarithm = tabulated(lambda x: rounded(np.log(np.clip(x / one, 1, count)) * FINER / step), total)
        if layer.is_total:
            return (FINER * largest + logarithm).reshape(*q.shape[:-1], -1)
        shares = tabulated(lambda x: rounded(2 * one * np.exp(-x * step / FINER)), FINER * gaps + logarithm)
        return shares.reshape(*q.shape[:-1], -1)

    return compute, step / FINER if layer.is_total else 1 / (2 * one)
