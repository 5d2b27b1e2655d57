"""Makes layers, and simplifies them on the way, so that each activation needs one requantization and one table."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from lathe.compiler.frontends.models import layers
from lathe.compiler.frontends.models.lattices import lattice_of
from lathe.compiler.frontends.models.layers import Curve, Layer, Positions
from lathe.compiler.graph.floats import Doubles

_NOTHING = np.zeros(0)


def move(sources: Sequence[Layer], positions: Positions, constants: Doubles = _NOTHING) -> Layer:
    """Returns a layer that picks elements. A move of moves becomes one move, and a move that changes nothing is left
    out.
    """
    starts: dict[Layer, int] = {}
    for source in sources:
        for each in source.sources if isinstance(source, layers.Move) else (source,):
            starts.setdefault(each, sum(known.size for known in starts))
    places, fills = [], list[float]()
    end = sum(each.size for each in starts)
    for source in sources:
        if isinstance(source, layers.Move):
            inner = [starts[each] + np.arange(each.size) for each in source.sources]
            places.append(source.picked(inner, end + len(fills) + np.arange(source.constants.size)))
            fills += source.constants.tolist()
        else:
            places.append(starts[source] + np.arange(source.size))
    joined = np.concatenate([*places, end + len(fills) + np.arange(constants.size)])
    return _pruned(list(starts), joined[positions.ravel()], np.concatenate([fills, constants]))


def _pruned(sources: list[Layer], positions: Positions, constants: Doubles) -> Layer:
    """Drops the sources and the constants that no position reads."""
    owners = np.repeat(np.arange(len(sources) + constants.size), [each.size for each in sources] + [1] * constants.size)
    used = np.isin(np.arange(len(sources) + constants.size), owners[positions])
    used[0] |= not used[: len(sources)].any()
    kept = tuple(each for each, is_used in zip(sources, used, strict=False) if is_used)
    positions = (np.cumsum(used[owners]) - 1)[positions]
    if np.array_equal(positions, np.arange(kept[0].size)):
        return kept[0]
    return layers.Move(kept, positions.size, positions, constants[used[len(sources) :]])


def affine(source: Layer, factor: ArrayLike = 1, offset: ArrayLike = 0) -> Layer:
    factors, offsets = (np.broadcast_to(np.asarray(each, np.float64), source.size) for each in (factor, offset))
    if isinstance(source, layers.Affine):
        return affine(source.source, factors * source.factor, factors * source.offset + offsets)
    if (factors == 1).all() and not offsets.any():
        return source
    return layers.Affine((source,), source.size, factors, offsets)


def add(a: Layer, b: Layer) -> Layer:
    (left, factor, offset), (right, other_factor, other_offset) = _as_affine(a), _as_affine(b)
    if left is right:
        return affine(left, factor + other_factor, offset + other_offset)
    return fused(np.add, a, b) or layers.Add((a, b), a.size)


def subtract(a: Layer, b: Layer) -> Layer:
    return add(a, affine(b, -1))


def multiply(a: Layer, b: Layer) -> Layer:
    return fused(np.multiply, a, b) or layers.Product((a, b), a.size)


def function(curve: Curve, source: Layer) -> Layer:
    root, inner = _as_curve(source)
    return layers.Function((root,), root.size, lambda x: curve(inner(x)))


def fused(combine: Callable[..., Doubles], *operands: Layer) -> Layer | None:
    """Returns one function in place of an operation on several functions of the same layer, such as x * sigmoid(x)."""
    (root, *others), curves = zip(*map(_as_curve, operands), strict=True)
    if any(other is not root for other in others):
        return None
    return layers.Function((root,), root.size, lambda x: combine(*(curve(x) for curve in curves)))


def clip(source: Layer, low: float, high: float) -> Layer:
    if isinstance(source, layers.Maximum | layers.Clip):
        least, most = np.clip([source.low, source.high], low, high)
        return replace(source, low=least, high=most)
    if isinstance(_as_affine(source)[0], layers.Function) and _as_curve(source)[0] is not source:
        return function(lambda x: np.clip(x, low, high), source)
    return layers.Clip((source,), source.size, min(low, high), high)


def maximum(source: Layer, taps: Positions) -> Layer:
    if taps.shape[1] == 1:
        return move([source], taps)
    if isinstance(source, layers.Clip):
        return layers.Maximum(source.sources, len(taps), taps, source.low, source.high)
    return layers.Maximum((source,), len(taps), taps)


def total(source: Layer, taps: Positions) -> Layer:
    return move([source], taps) if taps.shape[1] == 1 else layers.Sum((source,), len(taps), taps)


def log_sum_exp(source: Layer, taps: Positions) -> Layer:
    return layers.Softmax((source,), len(taps), taps, is_total=True)


def centred(source: Layer, taps: Positions) -> Layer:
    """Subtracts the mean of each row, which a softmax ignores, if the weights of a product can take that in."""
    inner, factor, offset = _as_affine(source)
    if not isinstance(inner, layers.Contract) or np.ptp(factor) or lattice_of(inner):
        return source
    if not np.array_equal(taps, np.arange(inner.size).reshape(-1, inner.weights.shape[2])):
        return source
    weights, offsets = inner.weights - inner.weights.mean(axis=2, keepdims=True), offset[taps]
    return affine(replace(inner, weights=weights), factor, (offsets - offsets.mean(axis=1, keepdims=True)).ravel())


def is_positive(source: Layer) -> Layer:
    """Compares with 0. A function that changes its sign once, as a sigmoid less a half does, is not computed."""
    root, curve = _as_curve(source)
    if isinstance(_as_affine(source)[0], layers.Function) and (crossing := _crossing(curve)):
        source = affine(root, *crossing)
    return layers.Sign((source,), source.size)


def argmax(source: Layer, taps: Positions) -> Layer:
    if taps.shape[1] == 1:
        return affine(move([source], taps), 0)
    if taps.shape[1] == 2:
        return is_positive(subtract(move([source], taps[:, 1]), move([source], taps[:, 0])))
    return layers.ArgMax((source,), len(taps), taps)


def _as_affine(layer: Layer) -> tuple[Layer, Doubles, Doubles]:
    if isinstance(layer, layers.Affine):
        return layer.source, layer.factor, layer.offset
    return layer, np.ones(layer.size), np.zeros(layer.size)


def _as_curve(layer: Layer) -> tuple[Layer, Curve]:
    """Returns the earliest layer of which this one is a function of each element, and that function."""
    outer: Curve
    if isinstance(layer, layers.Function | layers.Clip | layers.Sign):
        outer = layer.evaluate
    elif isinstance(layer, layers.Affine) and not np.ptp(layer.factor) and not np.ptp(layer.offset):
        outer = partial(_line, layer.factor[0], layer.offset[0])
    else:
        return layer, lambda x: x
    root, inner = _as_curve(layer.source)
    return root, lambda x: outer(inner(x))


def _line(factor: float, offset: float, x: Doubles) -> Doubles:
    return factor * x + offset


def _crossing(curve: Curve) -> tuple[float, float] | None:
    """Returns the factor and the offset of a line that is positive just where a curve is, if a fine grid shows one."""
    points = np.sinh(np.linspace(-20, 20, 2**16 + 1))
    values = curve(points)
    if np.isnan(values).any() or len(changes := np.flatnonzero(np.diff(values > 0))) != 1:
        return None
    rises = bool(values[-1] > 0)
    outside, inside = points[changes[0] : changes[0] + 2][:: 1 if rises else -1]
    for _ in range(64):
        middle = (outside + inside) / 2
        outside, inside = (outside, middle) if curve(np.array(middle)) > 0 else (middle, inside)
    return (1, -outside) if rises else (-1, outside)
