"""Branch and bound over demands, rings, key-switch levels and n, in that order.

For one ring and level, cost grows with n, so the optimum is the least feasible n. A larger n lowers the key switch's
noise and raises all the rest. So if some n is a lower bound, then so is the first n whose key switch fits in what
the rest leaves at that bound. Bounds hold each undominated check to the whole failure target, which is necessary;
only the leaves add up every check.
"""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil, floor, inf, log

import numpy as np
from numpy.typing import NDArray

from lathe.optimizer.cost_models.model import amounts, priced
from lathe.optimizer.demand import SOURCES, Demand, Work
from lathe.optimizer.goal import Goal
from lathe.optimizer.noise_models.failure import SELECTOR, Checks, standard_score, tail_inflation
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.point import Floats
from lathe.optimizer.search.pareto import undominated
from lathe.optimizer.search.space import Affine, Structure, rings, space_goal, switches, take

Indices = NDArray[np.intp]

KEY_SWITCH, SMALL_INPUT = SOURCES.index("key_switch"), SOURCES.index("small_input")
SAFETY = 1e-6
"""Bits kept in hand, so that rounding in the tabulated formulas cannot pass a set that the plain ones fail."""


@dataclass(frozen=True)
class Solution:
    index: int
    """Which of the demands was the cheapest to meet."""
    parameters: Parameters
    cost: float


@dataclass
class _Incumbent:
    cost: float
    solution: Solution | None = None


def cheapest(demands: Sequence[Demand], goal: Goal, ceiling: float = inf) -> Solution | None:
    """The cheapest way to meet any one of the demands for less than `ceiling`. It is exact: nothing is cut short."""
    best = _Incumbent(ceiling)
    branches = [_explore(index, demand, goal, best) for index, demand in enumerate(demands)]
    heap = [(0.0, index) for index in range(len(demands))]
    while heap and heap[0][0] < best.cost:
        index = heapq.heappop(heap)[1]
        heapq.heappush(heap, (next(branches[index], inf), index))
    return best.solution


def _explore(index: int, demand: Demand, goal: Goal, best: _Incumbent) -> Iterator[float]:
    """Works on one demand, and pauses with a lower bound on what it has left."""
    if demand.conversion is not None:
        yield float(_Tree(_without_conversion(demand), goal).ring_bounds(best.cost)[1].min(initial=inf))
    tree = _Tree(demand, goal)
    rows, bounds, starts = tree.ring_bounds(best.cost)
    batch = 16
    while (open_ := bounds < best.cost).any():
        rows, bounds, starts = rows[open_], bounds[open_], starts[open_]
        yield float(bounds.min())
        first = np.argpartition(bounds, min(batch, len(rows)) - 1)[:batch]
        tree.descend(index, rows[first], starts[first], best)
        bounds[first], batch = inf, min(8 * batch, 4096)


def _without_conversion(demand: Demand) -> Demand:
    """A relaxation in a far smaller space: conversions add no noise, and cost only their one blind rotation."""
    moved, into = SOURCES.index("selector_switch"), SOURCES.index("modulus_switch")
    checks = []
    for check in demand.checks:
        weights = check.noise.copy()
        weights[into] += weights[moved]
        weights[SELECTOR] = 0
        checks.append(replace(check, noise=weights))
    work = Work.total([Work(demand.work.operations), Work({"rotation": demand.work["circuit_bootstrap"]})])
    return Demand(tuple(checks), work, least_size=demand.least_size)


def _key_shares(checks: Checks) -> tuple[float, ...]:
    key, rest = (checks.weights[:, SOURCES.index(source)] for source in ("bootstrap_key", "bootstrap_rounding"))
    shares = [1.0, *(key[rest > 0] / rest[rest > 0]).round(9).clip(min=4.0**-12)]
    return tuple(sorted({4.0 ** floor(log(min(shares), 4)), 4.0 ** ceil(log(max(shares), 4))}))


class _Tree:
    """One demand's space. A node is (ring, level, n), as indices; methods take arrays of them."""

    def __init__(self, demand: Demand, goal: Goal) -> None:
        self.demand, self.goal, self.checks = demand, goal, Checks.of(demand.checks)
        structure = Structure(demand.rotates, demand.switches, demand.conversion, demand.boxes, _key_shares(self.checks))
        self.rings, self.switches = rings(space_goal(goal), structure), switches(space_goal(goal), demand.switches)
        points, noise = self.rings.points, self.switches.noise
        self.dimensions, self.ns = points.k * points.N, self.switches.points.n[:1].ravel()

        counts = amounts(demand, points.N)
        self.ring_cost = self._priced(self.rings.prices, counts)
        self.switch_cost = priced(self.switches.prices, counts) + np.zeros_like(noise)
        self.ring_bytes = self._priced(self.rings.key_bytes, counts) if goal.max_key_bytes else None

        self.inflation = np.ones_like(self.dimensions)
        if goal.tail_depth is not None and demand.work.selections:
            self.inflation = tail_inflation(demand.selector_bits * points.cbs.level, goal.tail_depth)

        # The variance that each check alone could bear, and those checks that no other implies (Theorem 1).
        shared = 0 if goal.per_bootstrap else self.checks.log2_counts
        scores = standard_score(goal.log2_p_fail - shared + 0 * self.checks.margins)
        loads = np.hstack([self.checks.weights * (scores / self.checks.margins) ** 2, self.checks.slacks / self.checks.margins])
        front = undominated(loads)
        self.front, self.scores = self.checks.take(front), scores[front]

    def _priced(self, prices: Affine, counts: dict[str, Floats]) -> tuple[Floats, Floats]:
        zero = np.zeros_like(self.dimensions)
        return priced(prices.fixed, counts) + zero, priced(prices.growth, counts) + zero

    def _cost(self, rows: Indices, levels: Indices | int, ns: Indices) -> Floats:
        """+inf past the last n or the limit on keys."""
        inside, ns = ns < len(self.ns), np.minimum(ns, len(self.ns) - 1)

        def total(ring: tuple[Floats, Floats], switch: Floats) -> Floats:
            return np.asarray(ring[0][rows] + self.ns[ns] * ring[1][rows] + self.dimensions[rows] * switch[levels, ns])

        if self.ring_bytes is not None:
            inside &= total(self.ring_bytes, self.switches.key_bytes) <= self.goal.max_key_bytes
        return np.where(inside, total(self.ring_cost, self.switch_cost), inf)

    def _ring_noise(self, rows: Indices | slice) -> tuple[Floats, Floats]:
        """What the front's checks leave for a key switch at n = 0, and what each n takes of it; by check and row."""
        weights, selector = self.front.weights, self.front.weights[:, [SELECTOR]]
        fixed, growth = (
            weights @ part[:, rows] + selector * (part[SELECTOR, rows] * (self.inflation[rows] - 1))
            for part in (self.rings.noise_fixed, self.rings.noise_growth)
        )
        return (self.front.room(self.rings.points.N[rows]) / self.scores) ** 2 - fixed, growth

    def _budget(self, rows: Indices, ring_noise: tuple[Floats, Floats], ns: Indices) -> Floats:
        """The most key-switch noise, for each input coefficient, that the rest leaves at n. Negative if none."""
        left = ring_noise[0] - ring_noise[1] * self.ns[np.minimum(ns, len(self.ns) - 1)]
        budgets = left / np.maximum(self.front.weights[:, [KEY_SWITCH]], 1e-200)
        return np.asarray(budgets.min(axis=0, initial=1.0) / self.dimensions[rows])

    def ring_bounds(self, ceiling: float) -> tuple[Indices, Floats, Indices]:
        """The rings that may cost less than `ceiling`, with a lower bound on the cost and on the n of each.

        A ring gets the noise of the best level at the cost of the cheapest.
        """
        if not self.switches.noise.size:
            return np.zeros(0, np.intp), np.zeros(0), np.zeros(0, np.intp)
        left, growth = self._ring_noise(slice(None))
        possible = (left >= growth * self.ns[0]).all(axis=0) & (self.rings.points.N >= self.demand.least_size)
        rows = np.flatnonzero(possible & (self.ring_cost[0] + self.ns[0] * self.ring_cost[1] < ceiling))
        quietest = -np.minimum.accumulate(self.switches.noise.min(axis=0))
        ns = np.searchsorted(quietest, -self._budget(rows, (left[:, rows], growth[:, rows]), np.zeros_like(rows)))
        return rows, self._cost(rows, 0, ns), ns

    def descend(self, index: int, rows: Indices, starts: Indices, best: _Incumbent) -> None:
        """Finds the optimum of each of these rings, or proves it no better than the incumbent."""
        nodes: list[tuple[Indices, Indices, Indices]] = []
        ring_noise = self._ring_noise(rows)
        for level, noise in enumerate(self.switches.noise):
            # Cost grows with the level, so a ring that cannot afford this one is finished.
            affordable = self._cost(rows, level, starts) < best.cost
            if not affordable.all():
                rows, starts = rows[affordable], starts[affordable]
                ring_noise = ring_noise[0][:, affordable], ring_noise[1][:, affordable]
            if not rows.size:
                break
            ns, falling = starts, -np.minimum.accumulate(noise)
            for _ in range(2):
                ns = np.maximum(ns, np.searchsorted(falling, -self._budget(rows, ring_noise, ns)))
            nodes.append((rows, np.full_like(rows, level), ns))
            if len(nodes) == 4:
                self._scan(index, nodes, best)
                nodes = []
        if nodes:
            self._scan(index, nodes, best)

    def _scan(self, index: int, nodes: list[tuple[Indices, Indices, Indices]], best: _Incumbent) -> None:
        """Tries each n from the bound upward, the cheapest nodes first, against the exact failure probability."""
        rows, levels, ns = (np.concatenate(part) for part in zip(*nodes, strict=True))
        width = 8
        while (open_ := (bounds := self._cost(rows, levels, ns)) < best.cost).any():
            rows, levels, ns = rows[open_], levels[open_], ns[open_]
            first = np.argsort(bounds[open_], kind="stable")[:width]
            row, level = (np.repeat(part[first], width) for part in (rows, levels))
            n = (ns[first, None] + np.arange(width)).ravel()
            costs = self._cost(row, level, n)
            row, level, n, costs = (part[costs < best.cost] for part in (row, level, n, costs))
            costs[self._log2_failure(row, level, n) > self.goal.log2_p_fail - SAFETY] = inf
            if costs[at := int(costs.argmin())] < best.cost:
                best.cost = float(costs[at])
                best.solution = Solution(index, self._parameters(row[at], level[at], n[at]), best.cost)
            ns[first] += width
            # A node whose other noise has outgrown some check is finished.
            ns[first[self._budget(rows[first], self._ring_noise(rows[first]), ns[first]) < 0]] = len(self.ns)
            width = min(2 * width, 64)

    def _log2_failure(self, rows: Indices, levels: Indices, ns: Indices) -> Floats:
        variances = self.rings.noise_fixed[:, rows] + self.ns[ns] * self.rings.noise_growth[:, rows]
        variances[SELECTOR] *= self.inflation[rows]
        variances[KEY_SWITCH] = self.dimensions[rows] * self.switches.noise[levels, ns]
        variances[SMALL_INPUT] = self.switches.points.lwe_variance[levels, ns]
        failures = self.checks.log2_failures(variances, self.rings.points.N[rows], self.goal.tail_depth)
        return self.checks.log2_total(failures, self.goal.per_bootstrap)

    def _parameters(self, row: int, level: int, n: int) -> Parameters:
        ring, switch = take(self.rings.points, row), take(self.switches.points, (level, n))
        glwe_log2_std, target = float(self.rings.log2_stds[row]), self.goal.target
        gadgets = {"pbs": ring.pbs, "ks": switch.ks, "pack": ring.pack, "cbs": ring.cbs}
        return Parameters(
            lwe_dimension=int(switch.n if self.demand.switches else ring.k * ring.N),
            glwe_dimension=int(ring.k),
            polynomial_size=int(ring.N),
            lwe_log2_std=float(self.switches.log2_stds[n]) if self.demand.switches else glwe_log2_std,
            glwe_log2_std=glwe_log2_std,
            modulus_switch=target.modulus_switch,
            noise=target.distribution,
            circuit_bootstrap=None if ring.conversion == "packing" else ring.conversion,
            **{f"{name}_base_log": int(gadget.base_log) for name, gadget in gadgets.items()},
            **{f"{name}_level": int(gadget.level) for name, gadget in gadgets.items()},
        )
