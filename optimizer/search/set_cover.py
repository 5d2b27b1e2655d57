"""Chooses which parameter set serves which classes of work, and how much of the failure budget each set may spend.

It is a set partitioning with side constraints, which CP-SAT solves. It has one worker, a fixed seed and a limit that
counts work and not time, so the same offers give the same choice on every machine.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ortools.sat.python import cp_model

_STEPS = 10**7
"""CP-SAT works in integers: costs and shares are rounded up to this many steps of their limit."""
MOST_WORK = 1.0
"""In CP-SAT's deterministic units, which are roughly seconds."""


@dataclass(frozen=True)
class Offer:
    """One parameter set, for some classes."""

    classes: frozenset[int]
    cost: float
    failure_share: float
    key_bytes: int
    contract: int = 0
    """Offers go together only if they were priced under the same contract on each other's noise."""


@dataclass(frozen=True)
class Limits:
    cost: float
    sets: int
    key_bytes: int | None = None


@dataclass(frozen=True)
class Allotment:
    chosen: tuple[int, ...]
    """The places of the offers, or none if no choice was found within the limits."""
    complete: bool
    """Whether it is proven that no other choice is cheaper."""


def allot(offers: Sequence[Offer], classes: int, limits: Limits, most_work: float = MOST_WORK) -> Allotment:
    """The cheapest choice of offers that covers each class once."""
    from ortools.sat.python import cp_model  # It takes half a second.

    model, taken, cost = _model(offers, classes, limits)
    model.minimize(cost)
    solver = _solver()
    solver.parameters.max_deterministic_time = most_work
    status = solver.solve(model)
    found = status in (cp_model.OPTIMAL, cp_model.FEASIBLE)
    chosen = tuple(place for place, take in enumerate(taken) if found and solver.boolean_value(take))
    return Allotment(chosen, complete=status in (cp_model.OPTIMAL, cp_model.INFEASIBLE))


def covers(offers: Sequence[Offer], classes: int, limits: Limits) -> list[tuple[int, ...]]:
    """Every such choice within the limits, the cheapest first."""
    from ortools.sat.python import cp_model

    model, taken, _ = _model(offers, classes, limits)
    found = set[tuple[int, ...]]()

    class Collector(cp_model.CpSolverSolutionCallback):
        def on_solution_callback(self) -> None:
            found.add(tuple(place for place, take in enumerate(taken) if self.boolean_value(take)))

    solver = _solver()
    solver.parameters.enumerate_all_solutions = True
    solver.solve(model, Collector())
    return sorted(found, key=lambda cover: (sum(offers[place].cost for place in cover), len(cover), cover))


def _model(
    offers: Sequence[Offer], classes: int, limits: Limits
) -> tuple["cp_model.CpModel", list["cp_model.IntVar"], "cp_model.LinearExpr"]:
    """Returns CP-SAT's model, the variables that say whether each offer is taken, and the cost."""
    from ortools.sat.python import cp_model

    model = cp_model.CpModel()
    taken = [model.new_bool_var(f"offer {place}") for place in range(len(offers))]

    def total(amounts: Sequence[int]) -> cp_model.LinearExpr:
        return cp_model.LinearExpr.weighted_sum(taken, amounts)

    for number in range(classes):
        model.add_exactly_one(take for take, offer in zip(taken, offers, strict=True) if number in offer.classes)
    contract = model.new_int_var(0, max((offer.contract for offer in offers), default=0), "contract")
    for take, offer in zip(taken, offers, strict=True):
        model.add(contract == offer.contract).only_enforce_if(take)
    model.add(total([1] * len(offers)) <= limits.sets)
    model.add(total([ceil(offer.failure_share * _STEPS) for offer in offers]) <= _STEPS)
    if limits.key_bytes is not None:
        model.add(total([offer.key_bytes for offer in offers]) <= min(limits.key_bytes, 2**60))
    cost = total([ceil(min(offer.cost / limits.cost, 2) * _STEPS) for offer in offers])
    model.add(cost <= _STEPS)
    return model, taken, cost


def _solver() -> "cp_model.CpSolver":
    from ortools.sat.python import cp_model

    solver = cp_model.CpSolver()
    solver.parameters.num_workers, solver.parameters.random_seed = 1, 0
    solver.parameters.catch_sigint_signal = False
    return solver
