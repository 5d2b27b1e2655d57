"""Joins the leaves of a cut into one argument, so that a function of several small values is one lookup."""

from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.limits import Shape
from lathe.compiler.linear import LinearCombination
from lathe.compiler.scalar.luts import SMALL, Lut


class Collapse(NamedTuple):
    """A table that depends only on one sum of its leaves: table[leaves] = values[offset + Σ weight * leaf]."""

    weights: tuple[int, ...]
    offset: int
    values: Values


@lru_cache(maxsize=2**16)
def collapse(table: Lut) -> Collapse | None:
    """Finds the narrowest sum that a table depends on, if it beats a mixed radix: x ^ y on bits needs only x + y."""
    if table.size > SMALL or len(table.shape) < 2:
        return None
    grid, flat = np.indices(table.shape).reshape(len(table.shape), -1), table.values.ravel()
    for span, weights in _candidates(table.shape):
        if span >= table.size:
            break
        index = np.array(weights) @ grid
        offset = -int(index.min())
        values = np.full(span, flat[0], dtype=flat.dtype)
        values[index + offset] = flat
        if (values[index + offset] == flat).all():
            return Collapse(weights, offset, values)
    return None


@cache
def _candidates(shape: Shape) -> list[tuple[int, tuple[int, ...]]]:
    """Lists the (span, weights) to try, narrowest first. The more leaves there are, the fewer weights are tried."""
    choices = (0, 1, -1, 2, -2) if len(shape) <= 3 else (1, -1) if len(shape) <= 5 else (1,)
    return sorted(
        (1 + sum(abs(weight) * (length - 1) for weight, length in zip(weights, shape, strict=True)), weights)
        for weights in product(choices, repeat=len(shape))
        if next(filter(None, weights), 0) > 0
    )


def significance(leaf: LinearCombination) -> float:
    """Returns the key that sorts leaves, most significant first, into the mixed radix with the least 2-norm.

    Putting a above b costs |a|² span(b)² + |b|², so a goes above when |a|² / (span(a)² - 1) is the smaller.
    """
    return min(leaf.squared_norm, 2**64) / (leaf.span**2 - 1)
