"""Families of optima: cost against precision or batch, and time against key size."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from math import inf

from lathe.errors import InputError
from lathe.optimizer.goal import Goal
from lathe.optimizer.lookup import ParameterSet
from lathe.optimizer.query import Query, described, find, optimize
from lathe.optimizer.search import cheapest


@dataclass(frozen=True)
class CurvePoint:
    pattern: str
    precision: int
    norm: float
    cost: float
    cost_model: str
    target_log2_p_fail: float
    winner: bool
    """Whether it is the cheapest of the patterns that were compared at this precision and norm."""
    evaluation_key_bytes: int
    blocks: int
    extension: int
    batch: int = 1
    """How many lookups run together."""

    @staticmethod
    def of(found: ParameterSet, goal: Goal, winner: bool, batch: int) -> "CurvePoint":
        return CurvePoint(
            pattern=found.pattern,
            precision=found.precision,
            norm=found.norm,
            cost=found.cost or 0.0,
            cost_model=goal.cost_model,
            target_log2_p_fail=goal.log2_p_fail,
            winner=winner,
            evaluation_key_bytes=found.evaluation_key_bytes or 0,
            blocks=len(found.blocks),
            extension=found.extension,
            batch=batch,
        )


def compare(candidates: Iterable[ParameterSet | None], goal: Goal, batch: int = 1) -> list[CurvePoint]:
    """Returns a point for each pattern's optimum on one lookup, skipping None. The first of the cheapest wins."""
    found = [candidate for candidate in candidates if candidate is not None]
    best = min(found, key=lambda each: each.cost or inf, default=None)
    return [CurvePoint.of(each, goal, each is best, batch) for each in found]


def front(query: Query, goal: Goal) -> list[ParameterSet]:
    """The Pareto front of cost against key size, from the cheapest set to that with the smallest keys.

    Each is the cheapest whose keys are smaller than those of the one before, so none is missed.
    """
    if goal.cost_model == "key-size":
        raise InputError(
            "a Pareto front trades key size against time or operations, so its cost_model cannot be key-size"
        )
    sets = list(_shrinking(query, goal))
    costs = [each.cost or 0.0 for each in sets]
    return [each for each, cost, later in zip(sets, costs, [*costs[1:], inf], strict=True) if cost < later]


def _shrinking(query: Query, goal: Goal) -> Iterator[ParameterSet]:
    found: ParameterSet | None = optimize(query, goal)
    while found and found.parameters.slots:
        yield found
        found = find(query, goal := replace(goal, max_key_bytes=(found.evaluation_key_bytes or 0) - 1))
    if not found:
        return
    variants = query.variants(goal)
    demands = query.demands(variants, goal.target)
    while True:
        yield found
        goal = replace(goal, max_key_bytes=(found.evaluation_key_bytes or 0) - 1)
        if (solution := cheapest(demands, goal)) is None:
            return
        found = described(variants[solution.index].lookup, solution.parameters, demands[solution.index], goal)
