"""Branch and bound over the parameters of several sets at once. It proves sets the cheapest, or finds cheaper ones.

A *box* is a variant, a ring and a key-switch level of one part, with a range of n. The search of one set lists the
boxes that each part could afford if it were alone. A box is dropped if it costs or fails too much at its best, beside
the best that any box of each other part offers. What is left is split: by ring, then by n, and then box by box.
"""

import heapq
from collections.abc import Sequence
from itertools import count
from math import ceil, inf, log, pi
from typing import NamedTuple

import numpy as np

from lathe.optimizer.demand import SOURCES, Demand, Work
from lathe.optimizer.goal import Goal
from lathe.optimizer.joint import KEY_SWITCH, Crossing, Fit
from lathe.optimizer.noise_models.failure import log2_tail, standard_score
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.point import Floats, Indices, Number
from lathe.optimizer.search.bounds import SMALL_INPUT
from lathe.optimizer.search.branch_and_bound import SAFETY, Family, families
from lathe.optimizer.search.effort import counted
from lathe.optimizer.search.rings import take

WIDTH = len(SOURCES)
SPLITS = 6
"""The number of pieces that a range of n is cut into at a time."""
FEW_BOXES = 500
"""A part with more boxes than this is not cut finer until the dearer parts are fixed, since that leaves it less to
spend.
"""
QUIET = 0.85
"""Bounds leave out the checks that have less than this share of the variance that they bear."""
STEP_WORK = 10_000
"""The work that one pass over a part's boxes counts as, in addition to 1 for each check of each box."""


class Boxes(NamedTuple):
    leaf: Indices
    low: Indices
    """The first place of its range in the part's tables of key switches. `high` is the last, and is included."""
    high: Indices

    def take(self, rows: Number) -> "Boxes":
        return Boxes(*(each[rows] for each in self))


class _Best(NamedTuple):
    """The least noise and cost in each box, along the last axis. `accounts` are the cost, and the bytes of keys."""

    variances: Floats
    """What it adds to each check of all the parts."""
    accounts: Floats
    dimension: Floats
    switch_noise: Floats
    """The noise of a key switch to it, for each coefficient that is switched."""


def can_search(variants: Sequence[Sequence[Demand]]) -> bool:
    """Whether the parts have only bootstrap and key-switch keys, tables that divide N, and inputs under GLWE keys."""
    return all(
        demand.conversion is None
        and not any(check.slack or check.noise[SMALL_INPUT::WIDTH][: len(variants)].any() for check in demand.checks)
        for own in variants
        for demand in own
    )


class JointSearch:
    """The branch and bound over all parts. The variants of a part differ only in what its own set adds to its own
    checks, and in its work on rings.
    """

    def __init__(self, variants: Sequence[Sequence[Demand]], crossings: dict[Crossing, Work], goal: Goal) -> None:
        self.variants, self.crossings, self.goal = variants, crossings, goal
        checks = [check for own in variants for check in own[0].checks]
        self.weights = np.array([check.noise for check in checks])
        self.margins, self.log2_counts = np.array([(c.margin, np.log2(c.count)) for c in checks]).T[..., None]
        shares = goal.log2_p_fail - self.log2_counts.clip(min=0) * (not goal.per_bootstrap)
        self._borne = (self.margins / standard_score(shares)) ** 2
        """The variance at which each check alone would spend the whole failure budget."""
        self.limits = np.array([[inf], [(goal.max_key_bytes or inf) + 0.5]])
        self.best: Fit | None = None
        self.work = 0
        self._parts: list[_Part] = []
        self._least: Sequence[float] = ()

    @property
    def ceiling(self) -> float:
        return float(self.limits[0, 0])

    def run(self, alone: Sequence[Sequence[Demand]], least: Sequence[float], ceiling: float, most_work: int) -> float:
        """Looks for sets under the ceiling, and returns a lower bound, which is the new ceiling if it finishes.

        `alone` has what each variant of each part asks at the least, and `least` what the cheapest of those costs.
        """
        self.limits[0], self._least, self._parts = ceiling, least, []
        for place, demands in enumerate(alone):
            found = [each for each in families(demands, self.goal, ceiling - sum(least) + least[place]) if each[1].size]
            if not found:
                return ceiling
            self._parts.append(_Part(self, place, found))
        # Each dive starts from the lowest bound, so that no poor ring takes all the work.
        waiting, order = [(sum(least), 0, [part.boxes for part in self._parts])], count(1)
        while waiting and waiting[0][0] < self.ceiling and self.work < most_work:
            boxes: list[Boxes] | None = heapq.heappop(waiting)[-1]
            while boxes and (narrowed := self._narrowed(boxes)):
                boxes, later = self._branches(*narrowed)
                if later:
                    heapq.heappush(waiting, (later[0], next(order), later[1]))
        return min(waiting[0][0], self.ceiling) if waiting else self.ceiling

    def _narrowed(self, boxes: list[Boxes]) -> tuple[list[Boxes], list[Floats]] | None:
        """Drops the boxes that cannot win, until few more go. Returns the rest, and for each the least that all the
        sets cost with it.
        """
        best = [part.best(own) for part, own in zip(self._parts, boxes, strict=True)]
        costs, shrinking = [np.empty(0)] * len(boxes), True
        while shrinking:
            shrinking = False
            for place in sorted(range(len(boxes)), key=lambda place: len(boxes[place].leaf)):
                variances, accounts = self._totals(boxes, best, place)
                loads = variances / self._borne
                kept = np.flatnonzero((accounts < self.limits).all(axis=0) & (loads.max(axis=0) <= 1))
                loud = np.flatnonzero(loads[:, kept].max(axis=1, initial=0) > QUIET)
                scores = self.margins[loud] / np.sqrt(variances[np.ix_(loud, kept)])
                kept = kept[self._passes(_least_log2_tail(scores), loud)]
                if not kept.size:
                    return None
                shrinking |= len(kept) < 0.7 * len(boxes[place].leaf)
                boxes[place], costs[place] = boxes[place].take(kept), accounts[0, kept]
                best[place] = _Best(*(each[..., kept] for each in best[place]))
        return boxes, costs

    def _totals(self, boxes: Sequence[Boxes], best: Sequence[_Best], place: int) -> tuple[Floats, Floats]:
        """The least variances and accounts of the whole, for each box of one part."""
        variances, accounts = [each.variances for each in best], [each.accounts for each in best]
        for column, crossing in enumerate(self.crossings, len(boxes) * WIDTH):
            source, target = crossing.source, crossing.target
            noise = self.weights[:, [column]] * best[target].switch_noise
            prices = self._parts[target].prices[crossing][:, boxes[target].low]
            least = best[source].dimension.min()
            variances[target], accounts[target] = variances[target] + least * noise, accounts[target] + least * prices
            if source == place:
                more = best[place].dimension - least
                variances[place] = variances[place] + more * noise.min(axis=1, keepdims=True)
                accounts[place] = accounts[place] + more * prices.min(axis=1, keepdims=True)
        self.work += variances[place].size + STEP_WORK
        if effort := counted():
            effort.tried += len(boxes[place].leaf)

        def total(tables: Sequence[Floats]) -> Floats:
            others = (table.min(axis=1, keepdims=True) for other, table in enumerate(tables) if other != place)
            return np.asarray(tables[place] + sum(others))

        return total(variances), total(accounts)

    def _passes(self, failures: Floats, checks: Indices | slice = slice(None)) -> Number:
        if self.goal.per_bootstrap:
            return failures.max(axis=0, initial=-inf) <= self.goal.log2_p_fail - SAFETY
        shares = np.exp2((failures + self.log2_counts[checks] - self.goal.log2_p_fail).clip(-100, 1))
        return shares.sum(axis=0) <= 2**-SAFETY

    def _branches(
        self, boxes: list[Boxes], costs: list[Floats]
    ) -> tuple[list[Boxes] | None, tuple[float, list[Boxes]] | None]:
        """Splits the boxes, and returns the more promising branch, and the other with its bound. The dearest part is
        decided first.
        """
        places = sorted(range(len(boxes)), key=lambda place: -self._least[place])
        rings = [part.ring[own.leaf] for part, own in zip(self._parts, boxes, strict=True)]
        ranges = [place for place in places if (boxes[place].low < boxes[place].high).any()]
        several = [place for place in places if len(costs[place]) > 1]
        if open_rings := [place for place in places if rings[place].min() < rings[place].max()]:
            place = open_rings[0]
            lower = rings[place] == rings[place][costs[place].argmin()]
        elif ranges and (len(costs[ranges[0]]) <= FEW_BOXES or several[0] == ranges[0]):
            return [_split(own) if place == ranges[0] else own for place, own in enumerate(boxes)], None
        elif ranges or len(several) > 1:
            place = several[0]
            lower = costs[place].argsort(kind="stable").argsort() < ceil(len(costs[place]) / 4)
        else:
            self._settle(boxes, several[0] if several else 0)
            return None, None
        first, second = ([*boxes[:place], boxes[place].take(side), *boxes[place + 1 :]] for side in (lower, ~lower))
        return first, (max(float(own.min()) for own in (*costs, costs[place][~lower])), second)

    def _settle(self, boxes: list[Boxes], last: int) -> None:
        """Records the cheapest solution in these boxes, if there is one. All but the `last` part have one point left,
        so its totals are exact.
        """
        best = [part.best(own) for part, own in zip(self._parts, boxes, strict=True)]
        variances, accounts = self._totals(boxes, best, last)
        passes = (accounts < self.limits).all(axis=0) & self._passes(log2_tail(self.margins / np.sqrt(variances)))
        if passes.any():
            row = np.where(passes, accounts[0], inf).argmin()
            chosen = [part.solution(boxes[place].take(row * (place == last))) for place, part in enumerate(self._parts)]
            self.best, self.limits[0] = Fit(*zip(*chosen, strict=True)), accounts[0, row] * (1 - 1e-12)


class _Part:
    """One part's tables of noise and cost. They are indexed by leaf, which is a variant with a ring and a key-switch
    level, and by place among all key switches.
    """

    def __init__(self, search: JointSearch, place: int, found: Sequence[tuple[Family, Indices]]) -> None:
        """Each family comes with its leaves: rows of a demand, a ring, a key-switch level and the least n."""
        variants, columns = search.variants[place], slice(place * WIDTH, (place + 1) * WIDTH)
        start = sum(len(own[0].checks) for own in search.variants[:place])
        weights = np.repeat(search.weights[None, :, columns], len(variants), axis=0)
        weights[:, start : start + len(variants[0].checks)] = [
            [c.noise[columns] for c in each.checks] for each in variants
        ]
        self._own_switch, self._own = weights[0, :, [KEY_SWITCH]].T, Crossing(place, place)
        switching = {self._own: variants[0].work} | {
            key: work for key, work in search.crossings.items() if key.target == place
        }

        self._families = [family for family, _ in found]
        self._starts = np.cumsum([0, *(family.switches.offered.size for family in self._families)])
        tables = [
            self._leaves(*each, weights, variants, first) for each, first in zip(found, self._starts, strict=False)
        ]
        *joined, low, high = (np.concatenate(each, axis=-1) for each in zip(*tables, strict=True))
        self._noise, self._accounts, self._dimension, self._shared, self._variant, self.ring, self._root = joined
        self.boxes = Boxes(np.arange(len(low)), low, high)

        def flat(table: Number) -> Floats:
            every = (family.switches for family in self._families)
            return np.concatenate([np.broadcast_to(table(own), own.noise.shape).flat[own.offered] for own in every])

        def prices(work: Work) -> Floats:
            amounts = {"keys": 1, **work.operations}
            cost = flat(lambda own: sum(amounts.get(name, 0) * price for name, price in own.prices.items()))
            return np.stack([cost, flat(lambda own: own.key_bytes)])

        self._n, self._switch_noise = flat(lambda own: own.dimensions), flat(lambda own: own.noise)
        self.prices = {crossing: prices(work) for crossing, work in switching.items()}

    @staticmethod
    def _leaves(
        family: Family, leaves: Indices, weights: Floats, variants: Sequence[Demand], start: int
    ) -> list[Number]:
        rings, (demand, root, row, n) = family.tree.roots, leaves
        assert rings is not None
        variant, width, x = np.array(family.indices)[demand], len(family.switches.dimensions), rings.points
        amounts = np.array([[each.work[name] + (name == "keys") for name in rings.operations] for each in variants])
        pairs, pair_of = np.unique(variant * len(x.k) + root, return_inverse=True)
        noise = np.einsum("pcs,asp->acp", weights[pairs // len(x.k)], rings.noise[..., pairs % len(x.k)])[..., pair_of]
        cost = np.einsum("vo,aor->avr", amounts, rings.prices)[:, variant, root]
        accounts, shared = (
            np.stack([cost, rings.key_bytes[:, root]], axis=1),
            np.full(len(root), family.switches.shared),
        )
        ring = ((x.k * 2**20 + x.N) * 65 + x.pbs.level)[root]
        return [
            noise,
            accounts,
            (x.k * x.N)[root],
            shared,
            variant,
            ring,
            root,
            start + family.switches.offered.searchsorted(row * width + n),
            start + family.switches.offered.searchsorted((row + 1) * width) - 1,
        ]

    def best(self, boxes: Boxes) -> _Best:
        """Bounds each box from below.

        The ring's noise and every price grow with n, and the key switch's noise falls.
        """
        leaf, low, high = boxes
        dimension, n, shared = self._dimension[leaf], self._n[low], self._shared[leaf]
        switched = (dimension - shared * self._n[high]).clip(min=1)
        variances = self._noise[0][:, leaf] + n * self._noise[1][:, leaf]
        variances += self._own_switch * (switched * self._switch_noise[high]) + 1e-300
        accounts = (
            self._accounts[0][:, leaf] + n * self._accounts[1][:, leaf] + switched * self.prices[self._own][:, low]
        )
        return _Best(variances, np.where(shared & (n >= dimension), inf, accounts), dimension, self._switch_noise[high])

    def solution(self, box: Boxes) -> tuple[Parameters, int]:
        number = int(self._starts.searchsorted(box.low, side="right")) - 1
        family = self._families[number]
        assert family.tree.roots is not None
        row, n = divmod(int(family.switches.offered[box.low - self._starts[number]]), len(family.switches.dimensions))
        return family.parameters(take(family.tree.roots.points, self._root[box.leaf]), row, n), int(
            self._variant[box.leaf]
        )


def _split(boxes: Boxes) -> Boxes:
    edges = boxes.low[:, None] + (boxes.high + 1 - boxes.low)[:, None] * np.arange(SPLITS + 1) // SPLITS
    rows, columns = np.nonzero(np.diff(edges))
    return Boxes(boxes.leaf[rows], edges[rows, columns], edges[rows, columns + 1] - 1)


def _least_log2_tail(score: Floats) -> Floats:
    """Komatsu's lower bound on `log2_tail`, which takes no special function.

    >>> round(float(log2_tail(13.0) - _least_log2_tail(np.array(13.0))), 4)
    0.0
    """
    return np.asarray((np.log(2 * np.sqrt(2 / pi) / (score + np.sqrt(score**2 + 4))) - score**2 / 2) / log(2))
