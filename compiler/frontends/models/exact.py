"""Computes QuantizeLinear of values on lattices exactly as a runtime does in float32, ties included."""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import numpy as np

from lathe.compiler.frontends.models import layers
from lathe.compiler.frontends.models.integers import Compute, Rows, line, tabulated, whole
from lathe.compiler.frontends.models.lattices import WIDEST_TABLE, Lattice, lattice_of
from lathe.compiler.frontends.models.layers import Layer, in_order

LONGEST_SHIFT = 40
MOST_THRESHOLDS = 2**22
_ELEMENTWISE = layers.Affine | layers.Add | layers.Product | layers.Clip | layers.Function


class Recipe(NamedTuple):
    sources: list[Layer]
    """Layers on lattices, whose integers `compute` takes."""
    compute: Compute


def exact_rounding(layer: layers.Quantize) -> Recipe | None:
    """Returns how to compute a QuantizeLinear exactly, or None if what it rounds is itself only approximate."""
    if "recipe" not in layer.facts:
        layer.facts["recipe"] = _by_thresholds(layer) or _by_table(layer)
    found: Recipe | None = layer.facts["recipe"]
    return found


def _by_table(layer: layers.Quantize) -> Recipe | None:
    """Tabulates elementwise operations on one or two narrow values, such as a sigmoid or a residual sum."""
    cone = in_order([layer.source], lambda each: isinstance(each, _ELEMENTWISE) and not lattice_of(each))
    leaves = {each: lattice for each in cone if (lattice := lattice_of(each))}
    inner = [each for each in cone if each not in leaves]
    constants = [layer.scale, layer.zero]
    constants += [part for each in inner if isinstance(each, layers.Affine) for part in (each.factor, each.offset)]
    if (
        not all(isinstance(each, _ELEMENTWISE) for each in inner)
        or not all(each.is_even for each in leaves.values())
        or any(map(np.ptp, constants))
        or prod(spans := [each.span for each in leaves.values()]) > WIDEST_TABLE
    ):
        return None
    values: dict[Layer, Any] = {
        leaf: (lattice.offset[0] + lattice.scale[0] * (lattice.low + places.ravel())).astype(np.float32)
        for (leaf, lattice), places in zip(leaves.items(), np.indices(spans), strict=True)
    }
    for each in inner:
        own = layers.Affine((), 1, each.factor[:1], each.offset[:1]) if isinstance(each, layers.Affine) else each
        values[each] = own.evaluate(*(values[source] for source in each.sources)).astype(np.float32)
    rounding = layers.Quantize((), 1, layer.scale[:1], layer.zero[:1], layer.low, layer.high)
    table = np.nan_to_num(rounding.evaluate(values[layer.source])).astype(np.int64)

    def compute(*integers: Any) -> Any:
        index: Any = 0
        for q, lattice in zip(integers, leaves.values(), strict=True):
            index = index * lattice.span + (q - lattice.low)
        return tabulated(lambda at: table.take(at, mode="clip"), index)

    return Recipe(list(leaves), compute)


def _by_thresholds(layer: layers.Quantize) -> Recipe | None:
    """Rounds a value on a lattice, which may be clipped first. The result rises with q, at thresholds."""
    source, ends = layer.source, np.array([[-np.inf], [np.inf]])
    if isinstance(source, layers.Clip) and not lattice_of(source):
        ends = np.array([[source.low], [source.high]])
        source = source.source
    if not (x := lattice_of(source)):
        return None
    rows = np.column_stack([x.scale, x.offset, layer.scale, layer.zero, layer.evaluate(ends).T])
    kinds, owners = np.unique(rows, axis=0, return_inverse=True)
    if len(kinds) * (layer.high - layer.low) > MOST_THRESHOLDS:
        return None
    scale, offset, step, zero, least, most = kinds.T[..., None]
    single = np.float32

    def rounded(q: Rows) -> Any:
        """Rounds as a runtime does. A sum is multiplied by the ratio of the scales, as in QLinearConv. Anything else is
        dequantized first.
        """
        if _is_sum(source) and not offset.any():
            return np.rint(single(q) * (single(scale) / single(step))) + zero
        return np.rint(single(offset + scale * q) / single(step)) + zero

    levels = np.arange(layer.low, layer.high + 1)
    thresholds = _least_reaching(rounded, np.broadcast_to(levels, (len(kinds), levels.size)), x)
    owners = owners.ravel()
    low, high = whole(least[owners, 0]), whole(most[owners, 0])
    slope, start = (scale / step)[:, 0], (offset / step + zero + 0.5)[:, 0]
    shift, slopes, starts, is_exact = _fitted_line(slope, start, thresholds[:, 1:], levels[1:], x)
    factor, constant = whole(slopes[owners]), whole(starts[owners])
    thresholds[:, 0] = x.low
    first = whole(owners * levels.size - layer.low)

    def compute(q: Any) -> Any:
        estimate = line(q, factor, constant) >> shift
        if not is_exact:
            estimate = np.clip(estimate, layer.low, layer.high)
            estimate = estimate - (q < tabulated(lambda at: thresholds.take(at, mode="clip"), estimate + first))
        return np.clip(estimate, low, high)

    return Recipe([source], compute)


def _is_sum(layer: Layer) -> bool:
    while isinstance(layer, layers.Affine | layers.Move):
        layer = layer.source
    return isinstance(layer, layers.Contract)


def _least_reaching(rising: Callable[[Rows], Any], levels: Rows, x: Lattice) -> Rows:
    """Finds by bisection the least q that reaches each level, or the first q above the lattice's range."""
    below, above = np.full(levels.shape, x.low - 1), np.full(levels.shape, x.high + 1)
    while (is_open := above - below > 1).any():
        middle = (below + above) // 2
        reaches = rising(middle) >= levels
        below, above = np.where(is_open & ~reaches, middle, below), np.where(is_open & reaches, middle, above)
    return above


def _fitted_line(slope: Any, start: Any, thresholds: Rows, levels: Rows, x: Lattice) -> tuple[int, Rows, Rows, bool]:
    """Finds the shortest shift with which (slopes * q + starts) >> shift has just those thresholds, in each row.

    Ties that go to the even neighbour allow none. It then returns False, with a line that is never too low, and at
    most one too high.
    """
    near, far = None, 2**62
    for shift in range(LONGEST_SHIFT):
        slopes = np.rint(slope * 2**shift).astype(np.int64)
        if float(slopes.max()) * max(-x.low, x.high) > 2**60:
            break
        needed = (levels << shift) - slopes[:, None] * thresholds
        least = np.where(thresholds <= x.high, needed, -far).max(axis=1)
        most = np.where(thresholds > x.low, needed + slopes[:, None] - 1, far).min(axis=1)
        if (least <= most).all():
            return shift, slopes, np.rint(start * 2**shift).astype(np.int64).clip(least, most), True
        if not near and (least <= most + (1 << shift)).all():
            near = shift, slopes, np.where(least > -far, least, most), False
    assert near
    return near
