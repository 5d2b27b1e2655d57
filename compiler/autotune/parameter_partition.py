"""Divides a program into parts, each with a parameter set of its own, if that is cheaper (Bergerat §5.6).

1. The lookups are sorted into classes, and the graph is analysed once with every class as a part.
2. Each run of neighbouring classes is priced on one set, as in the paper's Theorem 5. That gives the offers.
3. CP-SAT takes the cheapest offers that cover the classes within the limits.
4. The graph is built in those parts, and `tuning` fits the sets to it.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations, product
from math import inf, log2

from lathe.compiler.autotune.classes import Sorting, classes
from lathe.compiler.autotune.tuning import Tuned, tuned, variants
from lathe.compiler.network import Network
from lathe.compiler.program import operations as ops
from lathe.compiler.program.demands import Demands
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.secrets import named
from lathe.compiler.tfhe.codegen import Partition, Plan, UnfitError, generate_code
from lathe.optimizer.demand import Demand
from lathe.optimizer.goal import Goal
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.search import cheapest
from lathe.optimizer.search.separation import Block, relaxed
from lathe.optimizer.search.set_cover import Limits, Offer, allot
from lathe.optimizer.tuning import FOREIGN_SHARES

DEFAULT_SETS = 3
SET_PRICE = 0.04
"""A further set adds keys, so it must save this share of the cost."""
FAILURE_SHARES = (7 / 8, 1 / 16)
MOST_WIRES = 40_000


@dataclass(frozen=True)
class _Priced:
    offer: Offer
    parameters: Parameters


class Division:
    """The search for a division of one network among several parameter sets that costs less than `ceiling`. Each set
    after the first counts as SET_PRICE of the cost. `sort` gives the classes.
    """

    def __init__(
        self, network: Network, plan: Plan, goal: Goal, pattern: str | None, ceiling: float, sort: Sorting = classes
    ) -> None:
        self.found: Tuned | None = None
        self.price = ceiling
        """The cost of what was found, with the price of its further sets."""
        self.complete = True
        """False if a limit on effort stopped the search."""
        self._market: _Market | None = None
        self._is_bounded = not plan.slots
        undivided = plan.rotation not in ("ks-pbs", "pbs-ks") or pattern == "pbs-ks" or goal.cost_model == "key-size"
        if plan.slots or undivided or network.multiplies or goal.max_keys == 1 or not ceiling:
            return
        if len(network.wires) > MOST_WIRES:
            self.complete = self._is_bounded = False
            return
        if plan.rotation == "pbs-ks":  # A scan's state, which may start as an input, is now under the GLWE key.
            plan = replace(plan, rotation="ks-pbs", small_inputs=all(link.taps for link in network.links))
        if not (by_class := sort(network, plan)) or not any(by_class.groups):
            return
        market = self._market = _Market(generate_code(network, plan, by_class), goal, pattern, ceiling)
        priced = list(market.offers())
        if not market.could_pay(offers := [each.offer for each in priced]):
            return
        limits = Limits(ceiling + market.set_price, goal.max_keys or DEFAULT_SETS, goal.max_key_bytes)
        allotment = allot(offers, market.count, limits)
        self.complete = allotment.complete
        chosen = sorted((priced[place] for place in allotment.chosen), key=lambda each: min(each.offer.classes))
        found = _built(network, plan, _merged(by_class, chosen), chosen, goal, pattern) if chosen else None
        if found and (price := found.cost * (1 + SET_PRICE * (len(chosen) - 1))) < ceiling:
            self.found, self.price = found, price

    def lower_bound(self) -> float:
        """Returns a lower bound on the cost of the network's classes, however they share sets, or 0 if none is known.

        It holds only for the cheapest network, since it is never above the ceiling.
        """
        return self._market.lower_bound() if self._market else self.price * self._is_bounded


class _Market:
    """Prices runs of classes, on the graph that has each class as a part."""

    def __init__(self, graph: FheGraph, goal: Goal, pattern: str | None, ceiling: float) -> None:
        self.count, self._analysis = len(graph.parts), Demands(graph, hopeful=True)
        self._joint = self._analysis.joint(["refined"] * self.count)
        self._goal, self._pattern, self._ceiling = goal, pattern, ceiling
        self._alone = self._costs_alone()
        self.set_price = SET_PRICE * sum(self._alone)

    def _costs_alone(self) -> list[float]:
        """Returns the cost of each class on a set of its own, with no noise from other sets. The list is empty if they
        are too dear together.
        """
        alone = list[float]()
        for members in (range(part, part + 1) for part in range(self.count)):
            demands = Block(self._joint, members).contracted(self._variants(members), None)
            if not (found := cheapest(demands, self._goal, self._ceiling / (1 + SET_PRICE) - sum(alone))):
                return []
            alone.append(found.cost)
        return alone

    def lower_bound(self) -> float:
        total = 0.0
        for part in range(self.count):
            demands = relaxed(
                self._joint, part, [each for (each,) in self._variants(range(part, part + 1))], self._goal
            )
            found = cheapest(demands, self._goal, self._ceiling)
            total += found.cost if found else 0
        return min(total, self._ceiling)

    def offers(self) -> Iterator[_Priced]:
        """Yields an offer for each run of classes that might be worth a parameter set of its own.

        A run is skipped if it costs too much even when every other class costs only what it would alone, with no noise
        from other sets.
        """
        alone = self._alone
        for start, stop in combinations(range(len(alone) + 1), 2):
            others = (start > 0) + (stop < self.count)
            ceiling = self._ceiling - others * self.set_price - sum(alone[:start]) - sum(alone[stop:])
            if 0 < others < (self._goal.max_keys or DEFAULT_SETS) and ceiling > sum(alone[start:stop]):
                yield from self._offers_for(range(start, stop), ceiling)

    def could_pay(self, offers: Sequence[Offer]) -> bool:
        """Whether any runs of classes cover them all for less than one set does, whatever the other limits."""
        least = [0.0] + [inf] * self.count
        for offer in sorted(offers, key=lambda offer: max(offer.classes)):
            start, stop = min(offer.classes), max(offer.classes) + 1
            least[stop] = min(least[stop], least[start] + offer.cost)
        return least[-1] < self._ceiling + self.set_price

    def _offers_for(self, members: range, ceiling: float) -> Iterator[_Priced]:
        goal, block, options = self._goal, Block(self._joint, members), self._variants(members)
        sizes = [None] if goal.max_key_bytes is None else [goal.max_key_bytes * share // 6 for share in (4, 2, 1)]
        for (contract, foreign), size in product(enumerate(FOREIGN_SHARES), sizes):
            demands = block.contracted(options, foreign)
            for share in (0.0,) if goal.per_bootstrap else FAILURE_SHARES:
                own = replace(goal, log2_p_fail=goal.log2_p_fail + log2(share or 1), max_key_bytes=size)
                if not (found := cheapest(demands, own, ceiling)):
                    break
                key_bytes, _ = block.key_bytes(found.parameters, demands[found.index])
                cost = found.cost + self.set_price
                yield _Priced(Offer(frozenset(members), cost, share, key_bytes, contract), found.parameters)

    def _variants(self, members: range) -> list[list[Demand]]:
        options = variants(self._analysis, members, self._goal, self._pattern)
        return [[self._analysis.demand(*option, part) for part in members] for option in options]


def _merged(by_class: Partition, chosen: Sequence[_Priced]) -> Partition:
    return by_class.renumbered({number: part for part, each in enumerate(chosen) for number in each.offer.classes})


def _built(
    network: Network, plan: Plan, partition: Partition, chosen: Sequence[_Priced], goal: Goal, pattern: str | None
) -> Tuned | None:
    """Builds and tunes the divided graph. It tries two placings of the key switches (Bergerat §5.4), all before the
    rotations or some right after them, and returns the cheaper.
    """
    total = sum(each.offer.failure_share for each in chosen)
    shares = [each.offer.failure_share / total if total else 1.0 for each in chosen]
    guess, foreign = [each.parameters for each in chosen], FOREIGN_SHARES[chosen[0].offer.contract]
    graphs = [generate_code(network, plan, partition)]
    if pattern is None and (early := fanning_out(graphs[0])):
        with suppress(UnfitError):  # A scan's state may start as an input, which is under the GLWE key.
            graphs.append(generate_code(network, plan, replace(partition, early=early)))
    found = filter(None, (tuned(graph, goal, pattern, guess, shares, foreign) for graph in graphs))
    return min(found, key=lambda each: each.cost, default=None)


def fanning_out(graph: FheGraph) -> frozenset[int]:
    """Returns the parts that would need fewer key switches if they switched each rotation's result,
    and not each sum.
    """
    saved = dict.fromkeys((named("large", part) for part in range(len(graph.parts))), 0)
    for position, (op, kind) in enumerate(zip(graph.operations, (each.kind for each in graph.batches), strict=True)):
        if isinstance(op, ops.KeySwitch) and op.origin in saved:
            saved[op.origin] += graph.total_rows(position)
        elif isinstance(op, ops.Rotation):
            saved[kind] -= graph.total_rows(position)
    return frozenset(part for part, rows in enumerate(saved.values()) if rows > 0)
