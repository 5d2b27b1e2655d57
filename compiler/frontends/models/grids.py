"""Chooses the values that a layer may take: evenly spaced ones, clipped where that lowers the error."""

from typing import NamedTuple

import numpy as np

from lathe.compiler.frontends.models.groups import Groups
from lathe.compiler.frontends.models.layers import Function, Input, Layer
from lathe.compiler.graph.floats import Doubles

HEADROOM = 0.1
"""The share of its range by which a fine grid goes past what calibration saw."""
TAIL = 0.03
USUAL_REACH = 0.7
FINE = 64
"""From this many steps, a grid gains little from clipping."""
SHRINKS = np.geomspace(1, 0.35, 12)
NARROWEST = 0.25
"""A grid covers at least this share of its sum's range. A neuron that seldom fires would otherwise get huge weights."""
MOST_SAMPLES = 2**17


class Grid(NamedTuple):
    """Element i takes the values offset[i] + step[i] * q, for q from 0 to `top`."""

    offset: Doubles
    step: Doubles
    top: int

    def nearest(self, values: Doubles) -> Doubles:
        return np.asarray(np.rint((values - self.offset) / self.step).clip(0, self.top))

    def rounded(self, values: Doubles) -> Doubles:
        return self.offset + self.step * self.nearest(values)


def ends_of(groups: Groups, layer: Layer, values: Doubles) -> tuple[Doubles, Doubles]:
    """Returns the least and the greatest value in each element's group."""
    return groups.reduced(layer, np.minimum, values.min(axis=0)), groups.reduced(layer, np.maximum, values.max(axis=0))


def widths(low: Doubles, high: Doubles) -> Doubles:
    """Returns high - low, or a typical width where calibration saw only one value."""
    width = high - low
    varies = width > 1e-9 * np.maximum(abs(low), abs(high))
    return np.where(varies, width, np.median(width[varies]) if varies.any() else np.maximum(abs(high), 1))


def _through_zero(low: Doubles, width: Doubles, top: int) -> Grid:
    """Covers a range with multiples of the step, so that padding and products need no offset."""
    step = width / top
    return Grid(np.rint(low / step) * step, step, top)


def input_grid(groups: Groups, layer: Input, values: Doubles, top: int) -> Grid:
    """Chooses the grid of an input. Features of like ranges, as pixels are, share one grid, which calibration then
    knows much better.
    """
    low, high = ends_of(groups, layer, values)
    shares = (high - low) / (np.ptp(values) or 1)
    if shared := np.mean(shares > 1 / 2) > 0.5 and np.mean((shares > 1 / 4) | (len(layer.shape) > 1)) > 0.9:
        low, high = np.full(layer.size, low.min()), np.full(layer.size, high.max())
    width = widths(low, high)
    counts = groups.reduced(layer, np.minimum, 1.0 * (values == np.rint(values)).all(axis=0)) * (width <= top) > 0
    # An end that several values reach exactly is one that the data cannot pass. A long tail gets more room.
    inner_low, inner_high = ends_of(groups, layer, np.quantile(values, [TAIL, 1 - TAIL], axis=0))
    tails = np.stack([inner_low - low, high - inner_high]) * (not shared)
    below, above = (
        (HEADROOM * width + x) * (_hits(values, end) < 3) for end, x in zip((low, high), tails, strict=True)
    )
    grid = _through_zero(low - below, width + below + above, top)
    per_unit = np.maximum(np.floor(top / (width + np.ceil(below) + np.ceil(above))), 1)
    start = np.maximum(low - np.ceil(below), high - top / per_unit).clip(max=low)
    return Grid(np.where(counts, start, grid.offset), np.where(counts, 1 / per_unit, grid.step), top)


def _hits(values: Doubles, end: Doubles) -> Doubles:
    """Counts the values that equal an end, among all the elements that have that end."""
    owners = np.unique(end, return_inverse=True)[1]
    return np.bincount(owners, (values == end).sum(axis=0))[owners].astype(np.float64)


def linear_grid(
    groups: Groups, layer: Layer, sums: Doubles, extents: Doubles, limits: tuple[float, float], top: int
) -> Grid:
    """Chooses a grid for each group of sums that are clipped to those limits. They span at most `extents`.

    All groups pay for the one whose extent is the most steps, so no grid may be unusually fine for its extent.
    """
    least, most = ends_of(groups, layer, sums)
    low, high = least.clip(*limits), most.clip(*limits)
    low = np.where(low - limits[0] < high - low, limits[0], low)  # New cases may well reach a limit that is so near.
    floor = NARROWEST * widths(least, most)
    values = sums[:: 1 + sums.size // max(MOST_SAMPLES, 256 * int(groups.of(layer).max() + 1))].clip(*limits)
    mean = groups.mean(layer, values.mean(axis=0))
    centre = np.where(low == limits[0], low, np.where(high == limits[1], high, mean))

    def ends(shrink: float | Doubles) -> Grid:
        first, last = ((centre + shrink * (end - centre)).clip(*limits) for end in (low, high))
        width = np.minimum(np.maximum(last - first, floor), np.ptp(limits) or 1)
        first = np.minimum(first, limits[1] - width)
        grid = _through_zero(first, width, top)
        is_limited = (grid.offset - grid.step / 2 < limits[0]) | (grid.offset + width + grid.step / 2 > limits[1])
        return grid._replace(offset=np.where(is_limited, first, grid.offset))

    shrinks = [1 + HEADROOM] if top >= FINE else SHRINKS
    errors = [groups.mean(layer, ((ends(each).rounded(values) - values) ** 2).sum(axis=0)) for each in shrinks]
    best = np.take(shrinks, np.argmin(errors, axis=0))
    floor = np.maximum(floor, extents / (np.quantile(extents / (ends(best).step * top), USUAL_REACH) or 1))
    return ends(best)


def curve_ends(layer: Function, arguments: Doubles, top: int) -> tuple[float, float]:
    """Chooses the ends of a table's argument that leave the least error in its result.

    Evenly spread points count too, so that a stretch in which calibration has no value is still covered.
    """
    seen = np.sort(arguments.ravel()[:: 1 + arguments.size // 2**12 | 1])
    low, high = float(arguments.min()), float(arguments.max())
    if high - low <= 1e-9 * abs(high):
        return low, low + max(abs(low), 1)
    points = np.concatenate([seen, np.linspace(low, high, 1024)])
    weights = np.concatenate([np.full(seen.size, 4 / seen.size), np.full(1024, 1 / 1024)])
    exact = layer.evaluate(points)
    candidates = np.unique([*np.quantile(seen, np.linspace(0, 1, 17)), *np.linspace(low, high, 49)])

    def error(ends: tuple[float, float]) -> float:
        grid = Grid(np.array(ends[0]), np.array((ends[1] - ends[0]) / top), top)
        return float(np.nan_to_num((layer.evaluate(grid.rounded(points)) - exact) ** 4, posinf=0) @ weights)

    for _ in range(2):
        low = min(((each, high) for each in candidates if each < high), key=error)[0]
        high = min(((low, each) for each in candidates[::-1] if each > low), key=error)[1]
    return low, high
