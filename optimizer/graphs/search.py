"""Divides the classes of a graph among parameter sets, and finds the sets.

1. One set for everything is the first answer.
2. Each part that may have a set of its own is priced alone, which is a lower bound on its cost.
3. The set cover lists the divisions whose bounds add up to less than the best answer, the lowest first.
4. The joint search finds the best sets for each. Where it cannot, or its work is spent, a few are tuned set by set.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from math import inf

from lathe.optimizer.goal import Goal
from lathe.optimizer.graphs.demands import Divided, GraphDemands
from lathe.optimizer.joint import Fit
from lathe.optimizer.search import Solution, cheapest
from lathe.optimizer.search.jointly import JointSearch, can_search
from lathe.optimizer.search.set_cover import Limits, Offer, covers
from lathe.optimizer.tuning import FOREIGN_SHARES, Terms, Tuning

DEFAULT_SETS = 3
MOST_TUNED = 3
LOOSE = 1.15
"""A division is tuned first if the best answer so far is this many times its lower bound."""
MOST_WORK, MOST_FREE_WORK = 30_000_000, 200_000_000
"""The work that the joint searches may do for one number of sets: for a graph that is cut into classes, and for one
small enough to be divided in every way.
"""

Parts = Sequence[frozenset[int]]


@dataclass(frozen=True)
class Found:
    parts: Parts
    fit: Fit
    cost: float


class GraphSearch:
    def __init__(self, demands: GraphDemands, goal: Goal) -> None:
        self._demands, self._goal = demands, goal
        self.most_sets = (
            1 if goal.cost_model == "key-size" else min(goal.max_keys or DEFAULT_SETS, demands.classes.count)
        )
        self.best: Found | None = None
        self.one_set_cost: float | None = None
        self.divisions = self.opened = 1
        """The number of divisions of the classes among sets, and how many of them no bound ruled out."""
        self.lower_bound = inf
        """A lower bound on the cost of every division among two sets or more that was searched."""
        self.exact = True
        """Whether every lookup was searched with its own noise."""
        self._alone: dict[frozenset[int], Solution] = {}
        self._work = self._tuned = 0

    @property
    def ceiling(self) -> float:
        return self.best.cost * (1 - 1e-9) if self.best else inf

    def run(self) -> None:
        classes = self._demands.classes
        whole = self._demands.divided(parts := [frozenset(range(classes.count))])
        self.exact = whole.exact
        if found := cheapest(whole.variants[0], self._goal):
            self.best, self.one_set_cost = (
                Found(parts, Fit((found.parameters,), (found.index,)), found.cost),
                found.cost,
            )
        if self.most_sets == 1:
            return
        self.divisions = classes.divisions(self.most_sets)
        offers = self._offers()
        if not offers:
            return
        limits = Limits(min(self.ceiling, 2 * sum(offer.cost for offer in offers)), self.most_sets)
        # Each number of sets has work of its own, so that allowing more sets never gives a dearer answer.
        for sets, alike in groupby(sorted(covers(offers, classes.count, limits), key=len), key=len):
            self._work, self._tuned = (MOST_FREE_WORK if classes.free else MOST_WORK) >> max(sets - 3, 0), 0
            for cover in alike:
                if (bound := sum(offers[place].cost for place in cover)) < self.ceiling:
                    self.opened += 1
                    parts = sorted((offers[place].classes for place in cover), key=min)
                    self.lower_bound = min(self.lower_bound, max(bound, self._searched(parts)))

    def _offers(self) -> list[Offer]:
        """Prices each part on a set of its own, as offers for the set cover. A part is left out if it exceeds the
        ceiling even with each other class on the set that suits that class best.
        """
        singles, offers = list[float](), []
        for number in range(self._demands.classes.count):
            if not (found := self._priced(frozenset([number]), self.ceiling - sum(singles))):
                return []
            singles.append(found.cost)
        for part in self._demands.classes.parts(self.most_sets):
            if found := self._priced(part, self.ceiling - sum(singles) + sum(singles[number] for number in part)):
                offers.append(Offer(part, found.cost, failure_share=0, key_bytes=0))
        return offers

    def _priced(self, part: frozenset[int], ceiling: float) -> Solution | None:
        if part not in self._alone and (found := cheapest(self._demands.alone(part), self._goal, ceiling)):
            self._alone[part] = found
        return self._alone.get(part)

    def _searched(self, parts: Parts) -> float:
        """Improves the best answer if it can, and returns a lower bound for this division."""
        if self._work <= 0 and self._tuned >= MOST_TUNED:
            return 0
        divided, least = self._demands.divided(parts), [self._alone[part].cost for part in parts]
        self.exact &= divided.exact
        if self._work <= 0 or not can_search(divided.variants):
            self._tune(parts, divided, FOREIGN_SHARES)
            return 0
        # The joint search is quick only under a ceiling that is near its answer.
        if self.ceiling > LOOSE * sum(least):
            self._tune(parts, divided, FOREIGN_SHARES[:1])
        search = JointSearch(divided.variants, divided.crossings, self._goal)
        bound = search.run([self._demands.alone(part) for part in parts], least, self.ceiling, self._work)
        self._work -= search.work
        if search.best:
            self.best = Found(parts, search.best, search.ceiling)
        return bound

    def _tune(self, parts: Parts, divided: Divided, foreign_shares: Sequence[float]) -> None:
        """Tunes a division's sets one at a time, and keeps the result if it is the best so far. Each part gets a share
        of the failure budget as large as its share of the cost.
        """
        self._tuned += 1
        alone = [self._alone[part] for part in parts]
        guess = Fit(tuple(each.parameters for each in alone), tuple(each.index for each in alone))
        shares = [1.0 if self._goal.per_bootstrap else each.cost / sum(one.cost for one in alone) for each in alone]
        tuning = Tuning(divided.variants, divided.crossings, self._goal)
        for foreign in foreign_shares if self._tuned <= MOST_TUNED else ():
            if (found := tuning.tuned(Terms(guess, shares, foreign))) and found[1] < self.ceiling:
                self.best = Found(parts, *found)
