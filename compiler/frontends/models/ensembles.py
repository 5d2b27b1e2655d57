"""A trained ensemble of decision trees: its scores on real features, and their approximation on integers."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from lathe.errors import InputError

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Aggregate = Literal["sum", "min", "max"]

MOST_SPLITS = 2**18
MOST_VALUES = 2**21
"""The limit on the number of splits times the number of values in a leaf."""
MOST_DEPTH = 128
WIDEST_MOVE = 1 / 4
"""To reach a number with fewer bits, a threshold moves by at most this times the root of its grid's length."""
_REDUCTIONS: dict[Aggregate, Callable[[Any], Any]] = {"sum": np.sum, "min": np.min, "max": np.max}


@dataclass(frozen=True, eq=False)
class Grid:
    """The quantization of the features. Feature f becomes `clip(rint((x - offset[f]) / step[f]), 0, top[f])`."""

    offset: Floats
    step: Floats
    top: Integers
    thresholds: Integers
    """For each split, the least integer that goes above it. They stay with the evaluator."""


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Decision trees as flat arrays. The splits are numbered from 0, and the leaves after them. Splits may share what
    follows them.
    """

    features: Integers
    cuts: Floats
    """A split sends a case below if its feature is less than the cut, and otherwise above."""
    choices: Integers
    """For each split, what follows below it and above it."""
    roots: Integers
    leaves: Floats
    """The values by leaf and target, with NaN where a leaf has none for a target."""
    base: Floats
    aggregate: Aggregate = "sum"
    post_transform: str = "NONE"
    labels: tuple[Any, ...] | None = None
    precision: type[np.floating[Any]] = np.float32
    """Features are rounded to this type before they are compared."""

    def __post_init__(self) -> None:
        if len(self.cuts) > MOST_SPLITS:
            raise InputError(f"its trees have {len(self.cuts):,} splits, and the limit is {MOST_SPLITS:,}")
        if not len(self.roots):
            raise InputError("it has no trees")
        if np.isnan(self.cuts).any() or np.isinf(self.leaves).any() or not np.isfinite(self.base).all():
            raise InputError("it has a threshold, a leaf or a base value that is not a finite number")
        if (self.features < 0).any():
            raise InputError("it reads a feature whose number is negative")
        widest = max(map(len, self._targets))
        if len(self.cuts) * widest > MOST_VALUES:
            raise InputError(
                f"its trees have {len(self.cuts):,} splits and {widest} values in a leaf, "
                f"and the limit on their product is {MOST_VALUES:,}"
            )

    def scores(self, x: Floats) -> Floats:
        """Returns the scores by case and target, with their base values, and before the post-transform."""
        return self._walked(self._rounded(x), self.cuts, self.leaves) + self.base

    def grid(self, x: Floats, bits: int, fitted: slice = slice(None)) -> Grid:
        """Spreads each feature's range in the calibration data over so many bits, and rounds the thresholds.

        What the client gets depends on that data alone, and says nothing of the trees. Only the `fitted` cases
        have a say in the thresholds, so that the others show the error that new ones will have.
        """
        rounded, top = self._rounded(x[fitted]), 2**bits - 1
        low, high = np.float64(x).min(axis=0), np.float64(x).max(axis=0)
        step, thresholds = np.where(high > low, high - low, 1.0) / top, np.zeros(len(self.cuts), np.int64)
        for feature in np.unique(self.features).tolist():
            cuts = self.cuts[own := self.features == feature]
            # A whole number may be a category, which must stay on its side even if the data does not have it.
            near = np.concatenate([cuts, np.nextafter(cuts, -np.inf)])
            whole = np.unique(near[(near == np.floor(near)) & (low[feature] <= near) & (near <= high[feature])])
            values = np.sort(np.concatenate([rounded[:, feature], whole]))
            cells, places = ((each - low[feature]) / step[feature] for each in (values, cuts))
            thresholds[own] = _thresholds(cells, places, values.searchsorted(cuts), top)
        return Grid(low, step, np.full(len(low), top), thresholds)

    def unit_near(self, wanted: float) -> float:
        """Returns a unit for the leaves that divides the largest. The votes of a random forest are then exact."""
        largest = float(np.nan_to_num(abs(self.leaves)).max()) or wanted
        return largest / max(round(largest / wanted), 1)

    def integer_scores(self, q: Any, grid: Grid, unit: Floats) -> Any:
        """Returns about `(scores - base) / unit`, for features on the grid: an array, or one traced case."""
        leaves = np.rint(self.leaves / unit)
        if type(q) is np.ndarray:  # A traced array passes for an instance of it.
            return self._walked(q, grid.thresholds, leaves).astype(np.int64)
        parts, leaves = defaultdict(list), np.nan_to_num(leaves).astype(np.int64)
        by_width: dict[int, list[int]] = defaultdict(list)
        for tree, own in enumerate(self._targets):
            by_width[len(own)] += [tree] * bool(own)
        for trees in filter(None, by_width.values()):
            targets = np.array([self._targets[tree] for tree in trees])
            values = self._chosen(q[0], grid.thresholds, leaves, self.roots[trees], targets)
            for target in np.unique(targets).tolist():
                parts[target].append(values[np.nonzero(targets == target)])
        reduced = (
            _REDUCTIONS[self.aggregate](np.concatenate(parts[target])) if parts[target] else 0
            for target in range(len(self.base))
        )
        return np.stack(list(reduced))[None]

    def _rounded(self, x: Floats) -> Floats:
        if (needed := self.features.max(initial=-1) + 1) > x.shape[1]:
            raise InputError(f"the trees read {needed} features, and a case has {x.shape[1]}")
        return x.astype(self.precision).astype(np.float64)

    def _walked(self, x: NDArray[Any], cuts: NDArray[Any], leaves: Floats) -> Floats:
        """Walks every case down every tree, and aggregates the leaves that it reaches."""
        reached, splits = np.tile(self.roots, (len(x), 1)), len(self.cuts)
        cases, trees = np.nonzero(reached < splits)
        while len(cases):
            at = reached[cases, trees]
            reached[cases, trees] = at = self.choices[at, np.int8(x[cases, self.features[at]] >= cuts[at])]
            cases, trees = cases[at < splits], trees[at < splits]
        total = np.full((len(x), len(self.base)), np.nan)
        combine = {"sum": np.add, "min": np.fmin, "max": np.fmax}[self.aggregate]
        if self.aggregate == "sum":
            total, leaves = np.zeros_like(total), np.nan_to_num(leaves)
        for column in reached.T:
            combine(total, leaves[column - splits], out=total)
        return np.asarray(np.nan_to_num(total))

    def _layers(self, roots: Integers) -> Iterator[tuple[Integers, Integers]]:
        """Yields, for each depth below some roots, the place of each node's root among them, and the nodes."""
        owners, nodes, count = np.arange(len(roots)), roots, len(self.cuts) + len(self.leaves)
        for _ in range(MOST_DEPTH + 1):
            yield owners, nodes
            if not (splits := nodes < len(self.cuts)).any():
                return
            owners, nodes = np.divmod(np.unique(owners[splits, None] * count + self.choices[nodes[splits]]), count)
            if len(nodes) > 2 * MOST_SPLITS:
                raise InputError(f"its trees have over {MOST_SPLITS:,} splits, once those that they share are counted")
        raise InputError(f"a tree is over {MOST_DEPTH} splits deep, or has a cycle")

    @cached_property
    def _targets(self) -> list[tuple[int, ...]]:
        """The targets that each tree has values for."""
        some, every = (np.full((len(self.roots), len(self.base)), start) for start in (False, True))
        for owners, nodes in self._layers(self.roots):
            ends = nodes >= len(self.cuts)
            given = ~np.isnan(self.leaves[nodes[ends] - len(self.cuts)])
            np.logical_or.at(some, owners[ends], given)
            np.logical_and.at(every, owners[ends], given)
        if self.aggregate != "sum" and (some != every).any():
            raise InputError(
                f"to take the {self.aggregate} of its trees, each needs the same targets in all its leaves"
            )
        return [tuple(np.flatnonzero(row).tolist()) for row in some]

    def _chosen(self, q: Any, thresholds: Integers, leaves: Integers, roots: Integers, targets: Integers) -> Any:
        """Traces some trees with one `np.where` for each depth, from the deepest up. Returns their leaves' values."""
        count, splits = len(self.cuts) + len(self.leaves), len(self.cuts)
        keys, values = np.zeros(0, np.int64), np.zeros((0, targets.shape[1]), np.int64)
        for owners, nodes in reversed(list(self._layers(roots))):
            inner, own = nodes < splits, owners * count + nodes
            parts = [leaves[nodes[~inner, None] - splits, targets[owners[~inner]]]] if not inner.all() else []
            if len(at := nodes[inner]):
                order = keys.argsort()
                below, above = order[keys.searchsorted(owners[inner] * count + self.choices[at].T, sorter=order)]
                tests = q[self.features[at]] < thresholds[at]
                parts.append(np.where(tests[:, None], values[below], values[above]))
            keys, values = np.concatenate([own[~inner], own[inner]]), np.concatenate(parts)
        return values[keys.argsort()]


def _thresholds(values: Floats, cuts: Floats, ranks: Integers, top: int) -> Integers:
    """Rounds cuts to integers that send the sorted values to the same sides, or as many of them as any can.

    Both are counted in steps of the grid, and `ranks` says how many values lie below each cut. A comparison takes a
    CMux for each bit down to its threshold's lowest 1, so of the integers that serve, the one with most zeros is taken.
    """
    cells = np.concatenate([[-1], np.rint(values).clip(0, top), [top + 1]]).astype(np.int64)
    least, most = cells[ranks] + 1, cells[ranks + 1]
    shared = least > most  # The cut lies among the values of one cell, which all go where most of them do.
    below, above = ranks + 1 - cells.searchsorted(most), cells.searchsorted(most, side="right") - ranks - 1
    least = np.where(shared, most + (below > above), least)
    most = np.where(shared, least, most)
    nearest, reach = (np.floor(cuts) + 1).clip(least, most).astype(np.int64), int(WIDEST_MOVE * (top + 1) ** 0.5)
    least, most = np.maximum(least, nearest - reach), np.minimum(most, nearest + reach)
    zeros = np.frexp((least - 1).clip(min=0) ^ most)[1].clip(min=1) - 1
    return np.asarray(np.where(least == 0, 0, most >> zeros << zeros))
