"""Finds the layers that need no rounding, because their values are integers times a scale already.

They follow from integer inputs, comparisons and QuantizeLinear. So a quantized model is computed exactly.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lathe.compiler.frontends.models import layers
from lathe.compiler.frontends.models.integers import Compute, contraction, line, moved, tabulated, taken, whole
from lathe.compiler.frontends.models.layers import Layer, in_order
from lathe.compiler.graph.floats import Doubles

WIDEST_TABLE = 2**18
SINGLE_PRECISION = 1e-6
"""A constant that is this near to a point of the lattice, for its size, was rounded to a float32 from that point."""


class Lattice(NamedTuple):
    """The values that a layer can take: each element is offset + scale * q, for an integer q in low..high."""

    scale: Doubles
    offset: Doubles
    low: int
    high: int
    compute: Compute | None = None
    """Gives q from that of the layer's sources. It is None if those lie on no lattice."""

    @property
    def is_whole(self) -> bool:
        return _are_whole(self.scale) and _are_whole(self.offset)

    @property
    def is_even(self) -> bool:
        """Whether all elements have one scale and one offset."""
        return not np.ptp(self.scale) and not np.ptp(self.offset)

    @property
    def span(self) -> int:
        return self.high - self.low + 1

    def lies_within(self, low: float, high: float) -> bool:
        least, most = (self.offset + self.scale * end for end in (self.low, self.high))
        return bool(low <= least.min() and most.max() <= high)


def lattice_of(layer: Layer) -> Lattice | None:
    for each in in_order([layer], lambda each: "lattice" not in each.facts):
        if "lattice" not in each.facts:
            sources = [source.facts["lattice"] for source in each.sources]
            rule = _RULES.get(type(each))
            each.facts["lattice"] = (rule(each, *sources) if rule and all(sources) else None) or _own(each)
    found: Lattice | None = layer.facts["lattice"]
    return found


def _are_whole(values: Doubles) -> bool:
    return bool((values == np.rint(values)).all())


def _is_near_whole(values: Doubles) -> Any:
    return abs(values - np.rint(values)) <= SINGLE_PRECISION * abs(values)


def _counting(layer: Layer, low: int, high: int, compute: Compute | None = None) -> Lattice:
    return Lattice(np.ones(layer.size), np.zeros(layer.size), low, high, compute)


def _own(layer: Layer) -> Lattice | None:
    """Returns the lattice of a layer that gives integers whatever it reads, or None."""
    match layer:
        case layers.Input(ends=(low, high)) | layers.Quantize(low=low, high=high):
            return _counting(layer, low, high)
        case layers.Sign():
            return _counting(layer, 0, 1)
        case layers.ArgMax():
            return _counting(layer, 0, layer.taps.shape[1] - 1)
    return None


def _ends(*candidates: Any) -> tuple[int, int]:
    return int(min(map(np.min, candidates))), int(max(map(np.max, candidates)))


def _move(layer: layers.Move, *sources: Lattice) -> Lattice:
    scale = layer.picked((each.scale for each in sources), sources[0].scale[0])
    offset = layer.picked((each.offset for each in sources), layer.constants)
    ends = [end for each in sources for end in (each.low, each.high)] + [0] * bool(layer.constants.size)
    return Lattice(scale, offset, *_ends(*ends), partial(moved, layer, np.zeros(layer.size, np.int64)))


def _affine(layer: layers.Affine, x: Lattice) -> Lattice:
    """Returns the lattice of an affine layer. An offset that is a multiple of the scale, as a zero point or a quantized
    bias is, joins the integers.
    """
    scale, offset = x.scale * np.where(layer.factor, abs(layer.factor), 1), layer.evaluate(x.offset)
    joins = _is_near_whole(offset / scale) & (abs(offset / scale) < 2**40)
    signs, shift = whole(np.sign(layer.factor)), whole(np.where(joins, offset / scale, 0))
    ends = _ends(signs * x.low + shift, signs * x.high + shift)
    return Lattice(scale, np.where(joins, 0, offset), *ends, partial(line, factor=signs, offset=shift))


def _add(_: layers.Add, a: Lattice, b: Lattice) -> Lattice | None:
    scale = np.minimum(a.scale, b.scale)
    ratios = np.stack([a.scale, b.scale]) / scale
    if not _are_whole(ratios) or ratios.max() > 2**16:
        return None
    first, second = map(whole, ratios)
    ends = _ends(first * a.low + second * b.low, first * a.high + second * b.high)
    return Lattice(scale, a.offset + b.offset, *ends, lambda x, y: line(x, first, 0) + line(y, second, 0))


def _product(_: layers.Product, a: Lattice, b: Lattice) -> Lattice | None:
    corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    if a.offset.any() or b.offset.any() or max(map(abs, corners)) > 2**52:
        return None
    return Lattice(a.scale * b.scale, a.offset, min(corners), max(corners), np.multiply)


def _contract(layer: layers.Contract, x: Lattice) -> Lattice | None:
    scales, weights = x.scale[layer.taps], layer.weights
    if np.ptp(scales, axis=2).any() or not _are_whole(weights):
        return None
    low, high = (end(weights * x.low, weights * x.high).sum(axis=1) for end in (np.minimum, np.maximum))
    if max(-low.min(), high.max()) > 2**52:
        return None
    scale, offset = np.repeat(scales[..., 0], weights.shape[2]), layer.evaluate(x.offset[None])[0]
    return Lattice(scale, offset, *_ends(low, high), partial(contraction, layer, weights.astype(np.int64)))


def _sum(layer: layers.Sum, x: Lattice) -> Lattice | None:
    scales, count = x.scale[layer.taps], layer.taps.shape[1]
    if np.ptp(scales, axis=1).any():
        return None
    offset = x.offset[layer.taps].sum(axis=1)
    return Lattice(scales[:, 0], offset, count * x.low, count * x.high, lambda q: taken(q, layer.taps).sum(axis=-1))


def _rows_are_even(layer: layers.Reduction, x: Lattice) -> bool:
    return not any(np.ptp(each[layer.taps], axis=1).any() for each in (x.scale, x.offset))


def _clipped(x: Lattice, low: float, high: float, before: Compute) -> Lattice | None:
    ends = [((end - x.offset) / x.scale).clip(x.low, x.high) for end in (low, high)]
    if not all(_is_near_whole(each).all() for each in ends):
        return None
    least, most = map(whole, ends)
    return Lattice(x.scale, x.offset, *_ends(least, most), lambda q: np.clip(before(q), least, most))


def _maximum(layer: layers.Maximum, x: Lattice) -> Lattice | None:
    if not _rows_are_even(layer, x):
        return None
    pooled = x._replace(scale=x.scale[layer.taps[:, 0]], offset=x.offset[layer.taps[:, 0]])
    return _clipped(pooled, layer.low, layer.high, lambda q: taken(q, layer.taps).max(axis=-1))


def _argmax(layer: layers.ArgMax, x: Lattice) -> Lattice | None:
    if not _rows_are_even(layer, x):
        return None
    return _counting(layer, 0, layer.taps.shape[1] - 1, lambda q: taken(q, layer.taps).argmax(axis=-1))


def _sign(layer: layers.Sign, x: Lattice) -> Lattice:
    threshold = whole(np.floor(-x.offset / x.scale).clip(x.low - 1, x.high))
    return _counting(layer, 0, 1, lambda q: (line(q, 1, -threshold) > 0).astype(np.int64))


def _function(layer: layers.Function, x: Lattice) -> Lattice | None:
    if not x.is_even or x.span > WIDEST_TABLE:
        return None
    values = layer.evaluate(x.offset[0] + x.scale[0] * np.arange(x.low, x.high + 1))
    if not (abs(values) < 2**52).all() or not _are_whole(values):
        return None
    table = values.astype(np.int64)
    return _counting(layer, *_ends(table), partial(tabulated, lambda q: table.take(q - x.low, mode="clip")))


_RULES: dict[type[Layer], Callable[..., Lattice | None]] = {
    layers.Move: _move,
    layers.Affine: _affine,
    layers.Add: _add,
    layers.Product: _product,
    layers.Contract: _contract,
    layers.Sum: _sum,
    layers.Clip: lambda layer, x: _clipped(x, layer.low, layer.high, lambda q: q),
    layers.Maximum: _maximum,
    layers.ArgMax: _argmax,
    layers.Sign: _sign,
    layers.Function: _function,
}
