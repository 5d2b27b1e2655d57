"""Lower bounds on cost, for many demands and many rings at once.

A bound holds each undominated check alone to the whole failure target, which is necessary but not enough. Cost grows
with n, and a larger n lowers the key switch's noise and raises all the rest. So if some n is a lower bound, then so is
the first n whose key switch fits in what the rest leaves at that bound. The same holds of a fresh input under the LWE
key, whose noise also falls with n.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import NamedTuple

import numpy as np

from lathe.optimizer.cost_models.model import cmux_count
from lathe.optimizer.demand import SOURCES, Check, Demand, noise
from lathe.optimizer.goal import Goal
from lathe.optimizer.joint import KEY_SWITCH
from lathe.optimizer.noise_models.failure import SELECTOR, Checks, standard_score, tail_inflation
from lathe.optimizer.point import Floats, Indices, Number
from lathe.optimizer.search.pareto import undominated
from lathe.optimizer.search.rings import Rings
from lathe.optimizer.search.switches import Switches

SMALL_INPUT = SOURCES.index("small_input")
_SIZES = 2.0 ** np.arange(19)
_LEVELS = np.arange(64.0).clip(min=1)

_IMPLIED = {"modulus_switch": "selector_switch"} | {source: "selector" for source in SOURCES if "bootstrap" in source}
_CORNERS = np.array([noise(**dict.fromkeys((source, _IMPLIED.get(source, source)), 1)) for source in SOURCES])
"""The corners of the cone of possible variances. One check dominates another if it does so at each corner.

All variances are sums of these: a circuit bootstrap's modulus switch and its result are never quieter than a plain
bootstrap's.
"""


class Nodes(NamedTuple):
    """Nodes of the search, along the last axis. Each pairs a demand with a ring. Tables hold a value at n = 0, and its
    growth with n.
    """

    demand: Indices
    ring: Indices
    dimension: Floats
    cost: Floats
    key_bytes: Floats
    """The bytes of the ring's keys. It has no rows unless keys are limited."""
    budget: Floats
    """By check: the noise that is left for the key switch, for each of its input coefficients."""

    def take(self, rows: Indices) -> "Nodes":
        return Nodes(*[table.take(rows, axis=-1) for table in self])  # type: ignore[arg-type]


class Bounds:
    """Computes lower bounds for demands of one structure. `handicaps` multiply their costs."""

    def __init__(self, demands: Sequence[Demand], handicaps: Floats, goal: Goal) -> None:
        self.demands, self.handicaps, self.goal = demands, handicaps, goal
        self.least_sizes = np.array([demand.least_size for demand in demands])
        self._amounts: dict[str, Floats] = {"keys": handicaps}
        self._works: dict[tuple[str, ...], tuple[list[int], Floats]] = {}
        self.cmuxes = self.inflation = None
        if any(demand.work.selections for demand in demands):
            self.cmuxes = np.array([cmux_count(demand.work, _SIZES) for demand in demands]) * handicaps[:, None]
            if goal.tail_depth is not None:
                bits = np.array([[demand.selector_bits] for demand in demands])
                selects = np.array([[bool(demand.work.selections)] for demand in demands])
                self.inflation = np.where(selects, tail_inflation(bits * _LEVELS, goal.tail_depth), 1.0)
        self.weights, self.limits = _fronts(demands, goal)
        self._heard = np.flatnonzero(self.weights.any(axis=(0, 1)))
        self._small_inputs = self.weights[..., SMALL_INPUT]
        self._used = {name for demand in demands for name in demand.work.operations} | {"keys"}
        cmux_weights = self.weights[..., [SELECTOR, SOURCES.index("cmux")]].min(axis=-1)
        self.most_cmux = (self.limits[..., -1] / np.maximum(cmux_weights, 1e-100)).min(axis=0)
        """For each demand, the most variance in one CMux that it can bear."""

    def amounts(self, operation: str) -> Floats:
        if operation not in self._amounts:
            self._amounts[operation] = np.array([demand.work[operation] for demand in self.demands]) * self.handicaps
        return self._amounts[operation]

    def nodes(self, rings: Rings, demands: Indices, least_n: float, ceiling: float) -> Nodes | None:
        """Returns the pairs of a demand and a ring that may win: at the least n and with no key switch, they stay under
        the ceiling and pass each check.
        """
        points, weights = rings.points, self.weights[:, demands]
        used, amounts = self._work(rings.operations)
        amounts, (fixed, growth) = amounts[:, demands], rings.prices.take(used, axis=1)
        prices = fixed + least_n * growth
        floors = np.minimum(amounts.min(axis=1)[:, None] * prices, amounts.max(axis=1)[:, None] * prices).sum(axis=0)
        columns = (floors < ceiling).nonzero()[0]
        if not columns.size:
            return None

        sizes = rings.log2_sizes[columns]
        cmuxes = None if self.cmuxes is None else self.cmuxes[demands].take(sizes, axis=-1)

        def priced(table: Floats) -> Floats:
            """Returns the cost at n = 0 and its growth with n, by demand and by ring."""
            table = table.take(columns, axis=-1)
            # `@` would hand these small products to BLAS, whose threads stall for long on a busy machine.
            cost = np.einsum("od,aor->adr", amounts, table.take(used, axis=1), order="C")
            if cmuxes is not None and "cmux" in rings.operations:
                cost[0] += cmuxes * table[0, rings.operations.index("cmux")]
            return np.asarray(cost)

        cost = priced(rings.prices)
        if ladder := rings.ladder:
            cost += ladder.steps_within(self.most_cmux[demands], columns) * priced(ladder.prices)
        possible = (cost[0] + least_n * cost[1] < ceiling) & (self.least_sizes[demands, None] <= points.N[columns])
        left = possible.any(axis=0).nonzero()[0]
        if not left.size:
            return None
        columns, sizes, possible = columns[left], sizes[left], possible.take(left, axis=-1)

        variances = rings.noise.take(self._heard, axis=1).take(columns, axis=-1)
        budget = np.einsum("cds,asr->acdr", -weights[..., self._heard], variances, order="C")
        if self.inflation is not None and "cbs" not in rings.still_open:
            more = self.inflation[demands].take(points.cbs.level[columns].astype(np.intp), axis=-1) - 1
            budget -= (more * weights[..., [SELECTOR]]) * rings.noise[:, None, None, SELECTOR].take(columns, axis=-1)
        budget[0] += self.limits[:, demands].take(sizes, axis=-1)
        passes = (budget[0] + least_n * budget[1] >= 0).all(axis=0)
        rows, kept = (possible & passes).nonzero()
        if not rows.size:
            return None

        ring = columns[kept]
        dimension = (points.k * points.N)[ring]
        budget = _pairs(budget, rows, kept) / dimension
        key_bytes = np.empty((0, len(ring))) if self.goal.max_key_bytes is None else rings.key_bytes.take(ring, axis=-1)
        return Nodes(demands[rows], ring, dimension, _pairs(cost, rows, left[kept]), key_bytes, budget)

    def _work(self, operations: tuple[str, ...]) -> tuple[list[int], Floats]:
        """Returns the places of the operations that any demand has, and their amounts by operation and by demand."""
        if operations not in self._works:
            used = [row for row, name in enumerate(operations) if name in self._used]
            amounts = np.array([self.amounts(operations[row]) for row in used])
            self._works[operations] = used, amounts.reshape(len(used), len(self.demands))
        return self._works[operations]

    def raised(self, nodes: Nodes, switches: Switches, rows: Number, ns: Number) -> Indices:
        """Tightens the lower bound `ns` on each node's n. Both it and the result are indices into the dimensions."""
        dimensions = switches.dimensions.take(ns, mode="clip")
        left = nodes.budget[0] + dimensions * nodes.budget[1]
        if self._small_inputs.any() and switches.prices:
            weights = self._small_inputs[:, nodes.demand] / nodes.dimension
            variances = np.divide(left, weights, out=np.full_like(left, inf), where=weights > 0).min(axis=0)
            ns = np.maximum(ns, switches.first_encrypting_within(variances))
        budgets = left.min(axis=0)
        first = switches.first_within(rows, budgets)
        if switches.shared:  # That n surely fits, so the first that does copies no more coefficients.
            switched = (nodes.dimension - switches.dimensions.take(first, mode="clip")).clip(min=1)
            first = switches.first_within(rows, budgets * nodes.dimension / switched)
        return switches.offered_from(rows, np.maximum(ns, first))

    def cost(self, nodes: Nodes, switches: Switches, rows: Number, ns: Indices, onwards: bool = True) -> Floats:
        """A lower bound for this n and all larger ones or, without `onwards`, the cost at this n.

        It is +inf past the last n, or past the limit on keys.
        """
        inside, ns = ns < len(switches.dimensions), np.minimum(ns, len(switches.dimensions) - 1)
        n = switches.dimensions[ns]
        if switches.shared:
            inside = inside & (n < nodes.dimension)

        def total(ring: Floats, switch: Number) -> Floats:
            if not switches.shared:
                return np.asarray(ring[0] + n * ring[1] + nodes.dimension * switch)
            # A larger n takes a coefficient from the key switch and gives it to the rotation.
            each = np.minimum(switch, ring[1]) if onwards else switch
            return np.asarray(ring[0] + n * ring[1] + (nodes.dimension - n) * each)

        if (limit := self.goal.max_key_bytes) is not None:
            inside = inside & (total(nodes.key_bytes, switches.key_bytes[rows, ns]) <= limit)
        switch = sum(self.amounts(name)[nodes.demand] * price[rows, ns] for name, price in switches.prices.items())
        return np.where(inside, total(nodes.cost, switch), inf)


def _pairs(table: Floats, rows: Indices, columns: Indices) -> Floats:
    """`table[..., rows, columns]`, with the last axis contiguous."""
    *others, height, width = table.shape
    return np.asarray(table.reshape(*others, height * width).take(rows * width + columns, axis=-1))


def _merged(checks: Sequence[Check]) -> list[Check]:
    """Merges equal checks by adding their counts. They fail equally often, and so share the failure target."""
    found: dict[tuple[float, float, float, bytes], Check] = {}
    for check in checks:
        key = check.margin, check.slack, check.foreign, check.noise.tobytes()
        found[key] = replace(check, count=check.count + found[key].count) if key in found else check
    return list(found.values())


def _fronts(demands: Sequence[Demand], goal: Goal) -> tuple[Floats, Floats]:
    """The checks that no other implies (Bergerat, Theorem 1), scaled so that the key switch weighs 1.

    Returns their weights by (check, demand, source), and the variance that they bear by (check, demand, log2 N).
    """
    distinct = [_merged(demand.checks) for demand in demands]
    checks = Checks.of([check for each in distinct for check in each])
    shared = checks.log2_counts.clip(min=0) * (not goal.per_bootstrap)
    scores = standard_score(goal.log2_p_fail - shared)
    loads = checks.weights @ _CORNERS.T * (scores / checks.margins) ** 2
    loads = np.hstack([loads, checks.slacks / checks.margins, checks.foreign * (scores / checks.margins) ** 2])
    fronts, start = [], 0
    for count in map(len, distinct):
        fronts.append([start + row for row in undominated(loads[start : start + count])] if count != 1 else [start])
        start += count

    # Short fronts are filled up with a check that nothing fails.
    width = max(1, *map(len, fronts))
    rows = np.array([front + [start] * (width - len(front)) for front in fronts]).T
    weights = np.vstack([checks.weights, noise()])[rows]
    limits = np.vstack([(checks.room(_SIZES) / scores) ** 2 - checks.foreign, np.ones_like(_SIZES)])[rows]
    scale = np.maximum(weights[..., [KEY_SWITCH]], 1e-100)
    return weights / scale, limits / scale
