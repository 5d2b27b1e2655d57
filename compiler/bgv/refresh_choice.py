"""Chooses how lowerings are refreshed: their slots, ring and plan, and the levels between two refreshes.

More levels make each refresh and each product dearer, and the refreshes fewer. Several lowerings may be priced
together, and then have one set of parameters.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import ceil, inf, log2
from typing import NamedTuple

from lathe.compiler.bgv.effort import STEPS_PER_BLOCK, Effort
from lathe.compiler.bgv.lowering import Lowered, Refreshing
from lathe.compiler.bgv.placement import Placement, placements
from lathe.compiler.bgv.refreshing import PACKING_LEVELS, Circuit
from lathe.compiler.program.graph import LARGEST_RING
from lathe.errors import InputError
from lathe.optimizer.bgv.assessment import assess
from lathe.optimizer.bgv.parameters import MOST_PLAINTEXT_PRIMES, BgvParameters
from lathe.optimizer.bgv.primes import PRIME_BITS, plaintext_primes
from lathe.optimizer.bgv.refresh import Refresh
from lathe.optimizer.bgv.refresh_plans import SUBRINGS, most_levels, plans
from lathe.optimizer.bgv.search import cheapest, cost_floor, obstacle
from lathe.optimizer.bgv.steps import Computation, joined
from lathe.optimizer.goal import Goal

Lowering = Callable[[int], Sequence[Lowered]]
"""Lowers each graph for that many slots."""

FINALISTS = 3
"""How many proposals are priced: those with the fewest key switches, counting their refreshes, under a usual plan."""
USUAL_TOP, USUAL_LAST, KEY_SWITCHES_IN_A_REFRESH = 12, 28, 100
ROOMY_SLOTS = 2**15
"""The most slots with a small plaintext prime, 65537."""
LEVEL_RATIO = 0.85
"""Each number of levels that is tried is at most this share of the one before."""
SEARCH_EFFORT = 1000
"""The effort that one search for parameters counts as."""


class Proposal(NamedTuple):
    lowering: Lowering
    slots: int
    circuits: list[Circuit]

    def refreshes(self, slots: int, top: int, last: int) -> int:
        """Counts the refreshes of a greedy placement, packed or not."""
        ways = (False, True) if last - top > PACKING_LEVELS else (False,)
        return min(sum(each.points(slots, top, last, packs).refreshes for each in self.circuits) for packs in ways)

    def weight(self) -> int:
        refreshes = self.refreshes(self.slots, USUAL_TOP, USUAL_LAST)
        return KEY_SWITCHES_IN_A_REFRESH * refreshes + sum(each.key_switches for each in self.circuits)


def proposed(lowering: Lowering, slots: int) -> Proposal:
    return Proposal(lowering, slots, list(map(Circuit, lowering(slots))))


class RefreshSearch:
    """Keeps the cheapest placements so far. With `old` parameters, it prices only on those."""

    def __init__(self, goal: Goal, public_key: bool, cost: float, effort: Effort, old: BgvParameters | None) -> None:
        self._goal, self._public_key, self._cost, self._effort, self._old = goal, public_key, cost, effort, old
        self._unlimited = replace(goal, max_key_bytes=None, max_ciphertext_bytes=None)
        self._smallest: dict[Refresh, Computation] = {}
        self._fault = ""
        self.best: tuple[list[Placement], BgvParameters] | None = None

    def run(self, proposals: Sequence[Proposal]) -> None:
        for each in sorted(proposals, key=Proposal.weight)[:FINALISTS]:
            if self._old and (plan := self._old.refresh):
                self._price(each, Refreshing(plan, len(self._old.levels) - 1 - len(plan.down)))
                continue
            for slots in _slot_counts(each):
                fitted = each if slots == each.slots or slots > _period(each) else proposed(each.lowering, slots)
                for plan, most in self._plans(fitted, slots):
                    self._descend(fitted, plan, most)

    def _plans(self, proposal: Proposal, slots: int) -> Iterator[tuple[Refresh, int]]:
        """Yields each plan with the most levels that it could leave, for the fewest plaintext primes that have any."""
        lowered = [each.lowered for each in proposal.circuits]
        span, modulus = max(each.span for each in lowered), lowered[0].modulus
        for number in range(max(ceil(2 * log2(span) / PRIME_BITS), 1), MOST_PLAINTEXT_PRIMES + 1):
            t = modulus or max(plaintext_primes(slots, span, number))
            rings = [size for size in (LARGEST_RING, LARGEST_RING // 2) if size >= slots]
            if found := [plan for size in rings for plan in plans(size, slots, t, self._goal)]:
                yield from ((plan, most_levels(plan, t, self._goal)) for plan in found)
            if found or modulus:
                break
        self._fault = self._fault if found else f"its plaintext prime, {t}, is too large for {slots:,} slots"

    def _descend(self, proposal: Proposal, plan: Refresh, most: int) -> None:
        """Prices a plan with ever fewer levels between refreshes, from `most` down, while that pays. For each number of
        refreshes it takes the fewest levels.
        """
        counts = [inf, *(proposal.refreshes(plan.slots, plan.top, plan.top + levels) for levels in range(1, most + 1))]
        limit, has_won = float(most), False
        for levels in range(most, 0, -1):
            if levels <= limit and 0 < counts[levels] < counts[levels - 1]:
                cost, limit = self._cost, LEVEL_RATIO * levels
                if self._price(proposal, Refreshing(plan, plan.top + levels)) > cost or (
                    has_won and self._cost == cost
                ):
                    return
                has_won |= self._cost < cost

    def _price(self, proposal: Proposal, refreshing: Refreshing) -> float:
        """Prices a proposal with these refreshes, and keeps it if it is the best so far. Returns a lower bound on its
        cost, or 0 if the levels are too many for one.
        """
        (plan, last), circuits, floors = refreshing, proposal.circuits, []
        apart = [each.points(plan.slots, plan.top, last, False, exact=True) for each in circuits]
        ways = [apart]
        if last - plan.top > PACKING_LEVELS:
            packed = [each.points(plan.slots, plan.top, last, True) for each in circuits]
            if sum(each.refreshes for each in packed) < sum(each.refreshes for each in apart):
                ways.insert(0, packed)
        for way in (way for way in ways if all(points.refreshes for points in way)):
            lowered = [each.refreshed(refreshing, points) for each, points in zip(circuits, way, strict=True)]
            made = [placements(each, plan.slots, "standard", self._public_key)[0] for each in lowered]
            computation = self._smallest[plan] = joined([each.computation for each in made])
            floors.append(cost_floor(computation, self._unlimited))
            self._effort.spend(len(computation.steps) / STEPS_PER_BLOCK + SEARCH_EFFORT * (floors[-1] <= self._cost))
            if self._old:
                self._price_on(self._old, made)
            elif floors[-1] <= self._cost and (found := cheapest(computation, self._goal, self._cost)):
                self.best, self._cost = (made, found), assess(found, computation, self._goal).cost
        return min((floor for floor in floors if floor < inf), default=0)

    def _price_on(self, old: BgvParameters, made: list[Placement]) -> None:
        try:
            figures = [assess(old, each.graph(old.plaintext_primes).computation, self._goal) for each in made]
        except InputError as error:
            self._fault = str(error)
            return
        if not all(each.log2_p_fail <= self._goal.log2_p_fail for each in figures):
            self._fault = (
                "with the old modulus, its noise is too large for a failure probability of "
                f"2^{self._goal.log2_p_fail:g}"
            )
        elif (cost := sum(each.cost for each in figures)) < self._cost:
            self.best, self._cost = (made, old), cost

    def obstacle(self) -> str | None:
        """Says why nothing was found, unless nothing was deep enough for a refresh."""
        if self._old or not self._smallest:
            return self._fault or None
        if self._goal != self._unlimited:
            for plan in sorted(self._smallest, key=lambda plan: (plan.ring_size, len(plan.distances_up))):
                if (failure := obstacle(self._smallest[plan], self._goal)).step is None:
                    return str(failure)
        return "no secure modulus has room for both a refresh and one level of the program"


def _period(proposal: Proposal) -> int:
    return max(each.period for each in proposal.circuits)


def _slot_counts(proposal: Proposal) -> list[int]:
    """Lists the numbers of slots to try. The fewest allow the smallest plaintext prime, and more are tried if more
    blocks would then share a refresh.
    """
    fewest, roomy = min(max(_period(proposal), SUBRINGS[0]), proposal.slots), min(proposal.slots, ROOMY_SLOTS)
    counts = [proposal.refreshes(slots, USUAL_TOP, USUAL_LAST) for slots in (fewest, roomy)]
    return [fewest, roomy] if counts[1] < counts[0] else [fewest]
