"""Interpolates the estimator's points into a surface that never falls as the dimension or the noise grows."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lathe.optimizer.security.estimate import Estimate

Floats = NDArray[np.float64]

# Ties are tilted by this much, toward larger dimensions, so that the surface can be inverted along both axes.
TILT = 1e-7
# A stretched surface rests on few points, and takes this much more of each dimension: 0.6 bit in 128.
COARSENESS = 1.005


@dataclass(frozen=True)
class Surface:
    """`dimensions[i, j]` is the dimension that has `levels[j]` bits at noise `log2_stds[i]`, without a margin.

    The dimension is nearly linear in each of the other two, so the surface is bilinear between its nodes. Rows run
    from the most noise to the least, and dimensions rise strictly along both axes.
    """

    log2_stds: Floats
    levels: Floats
    dimensions: Floats

    @classmethod
    def through(cls, points: Iterable[Estimate]) -> Self | None:
        """The surface under some points, up to the level that all their rows reach. None if no point has figures."""
        by_noise = defaultdict(list)
        for point in points:
            by_noise[point.lwe.log2_std].append(point)
        rows = {log2_std: _row(by_noise[log2_std]) for log2_std in sorted(by_noise, reverse=True)}
        rows = {log2_std: row for log2_std, row in rows.items() if row[0].size}
        if not rows:
            return None
        levels = np.unique(np.concatenate([bits for bits, _ in rows.values()]))
        levels = levels[levels <= min(bits[-1] for bits, _ in rows.values())]
        # Where rows disagree, less noise takes the larger dimension: a search that misses only overrates.
        dimensions = np.maximum.accumulate([np.interp(levels, *row) for row in rows.values()])
        return cls(np.array(list(rows)), levels, dimensions + TILT * np.indices(dimensions.shape).sum(axis=0))

    def stretched(self, points: Iterable[Estimate]) -> "Surface | None":
        """The surface of another secret, from a few of its points. Its dimensions are this one's times a factor,
        which hardly changes with the level: each noise takes its largest. None if no point has figures."""
        by_noise = defaultdict(list)
        for point in points:
            if point.finished:
                level, row = min(map(float, point.attacks.values())), self._row_at(point.lwe.log2_std)
                factor = point.lwe.dimension / np.interp(level, self.levels, row)
                by_noise[point.lwe.log2_std].append((level, factor))
        noises = sorted(by_noise)
        kept = (min(noises, default=np.inf) <= self.log2_stds) & (self.log2_stds <= max(noises, default=-np.inf))
        reached = self.levels <= min((max(row)[0] for row in by_noise.values()), default=0)
        if not (kept.any() and reached.any()):
            return None
        log2_stds, levels = self.log2_stds[kept], self.levels[reached]
        factors = np.interp(log2_stds, noises, [max(factor for _, factor in by_noise[noise]) for noise in noises])
        dimensions = np.maximum.accumulate(self.dimensions[kept][:, reached] * COARSENESS * factors[:, None])
        return Surface(log2_stds, levels, dimensions + TILT * np.indices(dimensions.shape).sum(axis=0))

    def _row_at(self, log2_std: float) -> Floats:
        return _blend(self.dimensions, -self.log2_stds, -log2_std)

    def bits(self, dimension: int, log2_std: float) -> float:
        """The level of one problem, or 0.0 below the grid. Beyond the grid, the edge's figure is reused."""
        if log2_std < self.log2_stds[-1]:
            return 0.0
        return float(np.interp(dimension, self._row_at(log2_std), self.levels, left=0.0))

    def log2_std(self, dimensions: ArrayLike, level: float) -> Floats:
        """The least noise in the grid that has a level at each dimension, or +inf."""
        if level > self.levels[-1]:
            return np.full(np.shape(dimensions), np.inf)
        column = _blend(self.dimensions.T, self.levels, level)
        return np.asarray(np.interp(np.asarray(dimensions, float), column, self.log2_stds, left=np.inf))


def _blend(rows: Floats, coordinates: Floats, at: float) -> Floats:
    """Interpolates between whole rows, holding the first and the last beyond the ends."""
    position = float(np.interp(at, coordinates, np.arange(len(rows))))
    index, weight = int(position), position % 1
    return np.asarray(rows[index] + weight * (rows[min(index + 1, len(rows) - 1)] - rows[index]))


def _row(points: Sequence[Estimate]) -> tuple[Floats, Floats]:
    """The bits and the dimensions, both rising, of the points of one noise.

    A point that lacks some attack's figure reuses the smaller dimension's. None is rated above a larger one.
    """
    finished = sorted((point for point in points if point.finished), key=lambda point: point.lwe.dimension)
    if not finished:
        return np.empty(0), np.empty(0)
    known = np.array([point.lwe.dimension for point in finished], float)
    costs = np.array([list(point.attacks.values()) for point in finished], float)
    cheapest = np.min([_convex_floor(known, attack) for attack in costs.T], axis=0)
    dimensions = np.unique([float(point.lwe.dimension) for point in points if point.lwe.dimension >= known[0]])
    bits = cheapest[np.searchsorted(known, dimensions, side="right") - 1]
    return np.minimum.accumulate(bits[::-1])[::-1] - TILT * np.arange(len(bits))[::-1], dimensions


def _convex_floor(x: Floats, y: Floats) -> Floats:
    """Lowers each y to the lowest chord across it.

    An attack's cost is nearly linear in the dimension, and slightly convex. The estimator's searches are local, and
    now and then stop several bits above their optimum; such a point must not lift its neighbours.
    """
    floor = y.copy()
    for left, right in itertools.combinations(range(len(x)), 2):
        chord = np.interp(x[left:right], x[[left, right]], y[[left, right]])
        floor[left:right] = np.minimum(floor[left:right], chord)
    return floor
