"""Values in fixed point, and the record of how finely each layer was rounded to them."""

from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from lathe.compiler.frontends.models import layers
from lathe.compiler.frontends.models.integers import (
    Compute,
    Integers,
    moved,
    taken,
)
from lathe.compiler.frontends.models.layers import Layer
from lathe.compiler.graph import Scaling
from lathe.compiler.graph.floats import Doubles


class Choice(NamedTuple):
    """How finely a layer is computed."""

    top: int
    """Its values are the integers from 0 to this."""
    precision: float
    """Its rounded weights add as much error as a grid of this many steps would."""


class Fixed(NamedTuple):
    """Integers q that stand for offset + scale * q, with a scale and an offset for each element."""

    integers: Integers
    scale: Doubles
    offset: Doubles

    @property
    def values(self) -> Doubles:
        return self.offset + self.scale * self.integers.rows


@dataclass
class Rounding:
    """How a layer was rounded, given its `Choice`."""

    kind: Literal["input", "clip", "table", "sign", "output"]
    count: int
    """How many values it rounds."""
    top: int = 0
    """The largest integer that it rounds to, or 0 if it rounds only weights."""
    steps: int = 1
    """How many times the divisor goes into the range of its sums."""
    divisor: int = 1
    deviation: float = 0
    """The standard deviation of the integers that its weights multiply, over all terms of a sum. It is 0 if it has no
    weights.
    """
    largest_weight: int = 0
    span: float = 0
    """About how many values its sums could take."""
    sources: set[Layer] = field(default_factory=set)


def scaling_of(scale: Doubles, offset: Doubles, shape: tuple[int, ...]) -> Scaling:
    scale, offset = (each.reshape(shape) if np.ptp(each) else each[0] for each in (scale, offset))
    return Scaling(scale=scale, offset=offset)


def applied(owner: Layer, compute: Compute, *sources: Integers) -> Integers:
    return Integers(compute(*(each.rows for each in sources)), compute, sources, owner)


def counted(layer: Layer, compute: Compute, *sources: Integers) -> Fixed:
    """Returns integers that stand for themselves."""
    return Fixed(applied(layer, compute, *sources), np.ones(layer.size), np.zeros(layer.size))


def on_integers(layer: Layer) -> Compute:
    """Returns a move or a sum as a function of integers. Its constants are left to the offset."""
    if isinstance(layer, layers.Move):
        return partial(moved, layer, np.zeros(layer.size, np.int64))
    if isinstance(layer, layers.Sum):
        return lambda q: taken(q, layer.taps).sum(axis=-1)
    return np.add
