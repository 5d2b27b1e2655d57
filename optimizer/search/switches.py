"""One half of the search space: the LWE dimension n, with the key switch's decomposition and degree."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lathe.optimizer.cost_models import CostModel, KeySize
from lathe.optimizer.goal import Goal
from lathe.optimizer.method import Method
from lathe.optimizer.point import KS_DEGREES, WIDEST_RING_DIGIT, Floats, Gadget, Indices, Number, Point, fits_32_bits
from lathe.optimizer.search.space import allowed, gadgets
from lathe.optimizer.security import Secret

_LOG2_RANGE = 512
"""No key switch has a variance as far from 1 as 2^±512."""


@dataclass(frozen=True)
class Switches:
    """Tables by row and n, for each input coefficient. A row is a degree and a level, with the best base for each n.

    Along a row, noise never grows and prices never fall. The tables have every n, but a row offers only those that its
    degree divides.
    """

    dimensions: Floats
    log2_stds: Floats
    noise: Floats
    prices: dict[str, Floats]
    key_bytes: Floats
    shared: bool = False
    """Whether n of the input's coefficients are copied, and not switched."""
    base_logs: NDArray[np.int16] = field(default_factory=lambda: np.zeros((1, 1), np.int16))
    levels: Indices = field(default_factory=lambda: np.zeros(1, np.intp))
    degrees: Indices = field(default_factory=lambda: np.ones(1, np.intp))
    firsts: Indices = field(default_factory=lambda: np.zeros(1, np.intp))
    strides: Indices = field(default_factory=lambda: np.ones(1, np.intp))
    """A row offers the n at its first place, and then one at every stride."""

    @cached_property
    def ideal(self) -> "Switches":
        """One row, with the noise of the quietest and the prices of the cheapest."""
        noise, key_bytes, *prices = (
            table.min(axis=0, keepdims=True) for table in (self.noise, self.key_bytes, *self.prices.values())
        )
        named = dict(zip(self.prices, prices, strict=True))
        return Switches(self.dimensions, self.log2_stds, noise, named, key_bytes, self.shared)

    def offered_from(self, rows: Number, ns: Number) -> Indices:
        """Returns the first n that each row offers from those on, which may be past the last."""
        if len(self.strides) == 1 and self.strides[0] == 1:
            return np.asarray(np.maximum(ns, self.firsts[0]) + 0 * rows)
        firsts = self.firsts[rows]
        return np.asarray(np.maximum(ns + (firsts - ns) % self.strides[rows], firsts))

    @cached_property
    def offered(self) -> Indices:
        """The places of all that the rows offer, in the flattened tables."""
        places = np.arange(len(self.dimensions))
        return np.flatnonzero(self.offered_from(np.arange(len(self.noise))[:, None], places) == places)

    def choice(self, row: int, n: int) -> dict[str, int]:
        """Returns the parameters of one entry's key switch."""
        fields = {"ks_base_log": self.base_logs[row, n], "ks_level": self.levels[row], "ks_degree": self.degrees[row]}
        return {name: int(value) for name, value in fields.items()}

    def first_within(self, rows: Number, budgets: Floats) -> Indices:
        """The first n of each row whose noise fits the budget, or one past the last."""
        found = self._ranks.searchsorted(_rank(rows, budgets)) - rows * len(self.dimensions)
        return np.asarray(np.where(budgets < 0, len(self.dimensions), found))

    def first_encrypting_within(self, variances: Floats) -> Indices:
        """The first n whose fresh encryptions have no more than that variance, or one past the last."""
        return np.asarray(np.searchsorted(-np.minimum.accumulate(4.0**self.log2_stds), -variances))

    @cached_property
    def _ranks(self) -> Floats:
        return _rank(np.arange(len(self.noise))[:, None], self.noise).ravel()


def _rank(rows: Number, noise: Floats) -> Floats:
    """A key that grows through the whole table, so that one binary search serves every row."""
    bits = np.log2(np.minimum(np.maximum(noise, 2.0**-_LOG2_RANGE), 2.0**_LOG2_RANGE))
    return np.asarray(4 * _LOG2_RANGE * rows - bits)


_NOTHING = np.zeros((1, 1))
NO_SWITCH = Switches(_NOTHING[0], _NOTHING[0], _NOTHING, {}, _NOTHING)
"""The table for a demand with no key switch: one entry, with no cost and no noise."""


@lru_cache(maxsize=64)
def switches(goal: Goal, method: Method) -> Switches:
    """Returns the key switches to each n that the method can rotate by."""
    every = _switches(goal, method.lwe_secret, min(method.seeded_keys, 1), _degrees(goal, method))
    if not every.noise.size:
        return every
    kept = slice(int(-every.dimensions[0] % method.width), None, method.width)
    dimensions, steps = every.dimensions[kept], np.lcm(every.degrees, method.width)
    least = np.ceil(every.dimensions[every.firsts] / steps) * steps
    return replace(
        every,
        dimensions=dimensions,
        log2_stds=every.log2_stds[kept],
        noise=every.noise[:, kept],
        prices={name: table[:, kept] for name, table in every.prices.items()},
        key_bytes=every.key_bytes[:, kept],
        shared=method.shared,
        base_logs=every.base_logs[:, kept],
        firsts=dimensions.searchsorted(least),
        strides=steps // method.width,
    )


def _degrees(goal: Goal, method: Method) -> tuple[int, ...]:
    """A user's own prices are taken to be for the plain key switch, unless a bound rules it out."""
    plain = (
        method.shared or not goal.target.all_methods or (goal.cost_model == "custom" and goal.allows("ks_degree", 1))
    )
    return tuple(degree for degree in ([1] if plain else reversed(KS_DEGREES)) if goal.allows("ks_degree", degree))


@lru_cache(maxsize=16)
def _switches(goal: Goal, secret: Secret, seeded: int, degrees: tuple[int, ...]) -> Switches:
    """Tabulates the rows of each degree, for the consecutive n that can be secure."""
    dimensions = allowed(goal, "lwe_dimension", *goal.target.lwe_dimensions)
    log2_stds = goal.target.log2_stds(dimensions.astype(int), goal.security, secret)
    dimensions, log2_stds = dimensions[np.isfinite(log2_stds)], log2_stds[np.isfinite(log2_stds)]
    variances, held = 4.0**log2_stds, Method(seeded_keys=seeded)

    def point(ks: Gadget, degree: int = 1) -> Point:
        narrow = fits_32_bits(log2_stds, ks) & goal.target.narrow_switch
        return Point(n=dimensions, lwe_variance=variances, ks=ks, narrow=narrow, method=held, ks_degree=degree)

    grid = gadgets(goal, "ks")
    in_a_ring = Gadget(*(each[grid.base_log <= WIDEST_RING_DIGIT] for each in (grid.base_log, grid.level)))
    found = {ring: _quietest(goal, in_a_ring if ring else grid, point) for ring in {degree > 1 for degree in degrees}}
    if not (chosen := [(degree, found[degree > 1]) for degree in degrees if found[degree > 1]]):
        return replace(NO_SWITCH, noise=_NOTHING[:0])
    points = [
        point(Gadget(np.array([row.base_logs for row in rows]), np.array([[row.level] for row in rows])), degree)
        for degree, rows in chosen
    ]

    def tables(model: CostModel) -> dict[str, Floats]:
        blocks = [(model.switch_prices(x), x.ks.base_log.shape) for x in points]
        return {name: np.vstack([np.broadcast_to(own[name], shape) for own, shape in blocks]) for name in blocks[0][0]}

    rows = [row for _, own in chosen for row in own]
    return Switches(
        dimensions,
        log2_stds,
        np.array([row.noise for row in rows]),
        tables(goal.costs),
        tables(KeySize())["keys"],
        base_logs=np.array([row.base_logs for row in rows]),
        levels=np.array([row.level for row in rows]),
        degrees=np.array([degree for degree, own in chosen for _ in own]),
        firsts=np.array([row.first for row in rows]),
    )


class _Row(NamedTuple):
    level: int
    base_logs: NDArray[np.int16]
    noise: Floats
    first: int
    """The place of the first n at which it is of use."""


def _quietest(goal: Goal, grid: Gadget, point: Callable[[Gadget], Point]) -> list[_Row]:
    """Gives each level its least noisy base for each n. Digits that fit 32 bits may be cheaper, so they have rows of
    their own. A row is of use at some n if it is quieter there than all that cost no more."""
    wide = (grid.base_log * grid.level > 32) | (not goal.target.narrow_switch)
    rows, least = [], np.full((2, len(point(Gadget()).n)), np.inf)
    for level, kind in sorted(set(zip(grid.level.astype(int).tolist(), wide.astype(int).tolist(), strict=True))):
        candidates = grid.base_log[(grid.level == level) & (wide == kind)]
        by_base = goal.target.noise.key_switch(point(Gadget(candidates[:, None], level)))
        if (useful := (noise := by_base.min(axis=0)) < least[kind]).any():
            rows.append(_Row(level, candidates.astype(np.int16)[by_base.argmin(axis=0)], noise, int(useful.argmax())))
            least[kind:] = np.minimum(least[kind:], noise)
    return rows
