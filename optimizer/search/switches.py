"""One half of the search space: the LWE dimension n, with the key switch's decomposition."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from lathe.optimizer.cost_models import KeySize
from lathe.optimizer.goal import Goal
from lathe.optimizer.method import Method
from lathe.optimizer.point import Floats, Gadget, Indices, Number, Point, fits_32_bits
from lathe.optimizer.search.space import allowed, gadgets
from lathe.optimizer.security import Secret

_LOG2_RANGE = 512
"""No key switch has a variance as far from 1 as 2^±512."""


@dataclass(frozen=True)
class Switches:
    """Tables by row and n, for each input coefficient. A row is a level, with its least noisy base for each n.

    Along a row, noise never grows and prices never fall.
    """

    dimensions: Floats
    log2_stds: Floats
    ks: Gadget
    noise: Floats
    prices: dict[str, Floats]
    key_bytes: Floats
    shared: bool = False
    """Whether n of the input's coefficients are copied, and not switched."""

    @cached_property
    def ideal(self) -> "Switches":
        """One row, with the noise of the quietest and the prices of the cheapest."""
        noise, key_bytes, *prices = (
            table.min(axis=0, keepdims=True) for table in (self.noise, self.key_bytes, *self.prices.values())
        )
        named = dict(zip(self.prices, prices, strict=True))
        return replace(self, ks=Gadget(), noise=noise, prices=named, key_bytes=key_bytes)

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
NO_SWITCH = Switches(_NOTHING[0], _NOTHING[0], Gadget(_NOTHING, _NOTHING), _NOTHING, {}, _NOTHING)
"""One free, silent entry."""


@lru_cache(maxsize=64)
def switches(goal: Goal, method: Method) -> Switches:
    log2_stds, every = _quietest(goal, method.lwe_secret)
    kept = every.n % method.width == 0
    ks, held = Gadget(every.ks.base_log[:, kept], every.ks.level[:, kept]), Method(seeded_keys=method.seeded_keys)
    x = Point(n=every.n[kept], lwe_variance=every.lwe_variance[kept], ks=ks, narrow=every.narrow[:, kept], method=held)
    noise, key_bytes = goal.target.noise.key_switch(x), KeySize().switch_prices(x)["keys"]
    return Switches(x.n, log2_stds[kept], ks, noise, goal.costs.switch_prices(x), key_bytes, method.shared)


@lru_cache(maxsize=32)
def _quietest(goal: Goal, secret: Secret) -> tuple[Floats, Point]:
    """The deviation of each n, and the point of each row and n."""
    target = goal.target
    dimensions = allowed(goal, "lwe_dimension", *target.lwe_dimensions)
    log2_stds = target.log2_stds(dimensions.astype(int), goal.security, secret)
    dimensions, log2_stds = dimensions[np.isfinite(log2_stds)], log2_stds[np.isfinite(log2_stds)]
    variances = 4.0**log2_stds

    def point(ks: Gadget) -> Point:
        narrow = fits_32_bits(log2_stds, ks) & target.narrow_switch
        return Point(n=dimensions, lwe_variance=variances, ks=ks, narrow=narrow)

    # Digits that fit 32 bits may be cheaper, so they have rows of their own. A row is of use if, for some n, it is
    # quieter than all that cost no more.
    grid, bases, levels = gadgets(goal, "ks"), [], []
    wide = (grid.base_log * grid.level > 32) | (not target.narrow_switch)
    least = np.full((2, len(dimensions)), np.inf)
    for level, kind in sorted(set(zip(grid.level.tolist(), wide.astype(int).tolist(), strict=True))):
        candidates = grid.base_log[(grid.level == level) & (wide == kind)]
        noise = target.noise.key_switch(point(Gadget(candidates[:, None], level)))
        if (noise.min(axis=0) < least[kind]).any():
            levels.append(level)
            bases.append(candidates[noise.argmin(axis=0)])
            least[kind:] = np.minimum(least[kind:], noise.min(axis=0))
    shape = (len(levels), len(dimensions))
    return log2_stds, point(Gadget(np.reshape(bases, shape), np.broadcast_to(np.array(levels)[:, None], shape)))
