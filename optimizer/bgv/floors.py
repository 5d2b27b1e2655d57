"""A bound on the modulus of each level that needs no search."""

from math import inf, log2, sqrt

import numpy as np

from lathe.optimizer.bgv.outline import Outline
from lathe.optimizer.point import Floats


def least_bits(outline: Outline, t: Floats) -> Floats:
    """A lower bound on log2 of the modulus, by level and plaintext prime.

    No peak is under a plaintext's, and no switch lowers the noise as a share of the modulus. So each product on the
    way to an output takes as much of the modulus as one with a plaintext does.
    """
    gain = log2(outline.computation.slots / sqrt(8))
    heights = np.full(len(outline.nodes), -inf).tolist()
    for node in outline.ends:
        heights[node] = 0
    for node in reversed(range(len(heights))):
        form = outline.nodes[node].form
        above = heights[node] + (form.kind in ("multiply", "multiply_plain", "layer") and not form.scalar)
        for source in outline.sources(node):
            heights[source] = max(heights[source], above)
    tallest = np.array([max((heights[node] for node in nodes), default=-inf) for nodes in outline.levels])
    tallest = np.maximum.accumulate(tallest[::-1])[::-1, None]
    return np.asarray(np.maximum(np.log2(t) + tallest * (np.log2(t) + gain), 1))
