"""Fits a parameter set to each part of a computation in turn. Only what the plain formulas pass is returned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import log2

from lathe.optimizer.assessment import assess_jointly
from lathe.optimizer.audit import judge
from lathe.optimizer.demand import Demand, Work
from lathe.optimizer.goal import Goal
from lathe.optimizer.joint import Crossing, Fit, JointDemand
from lathe.optimizer.search import cheapest
from lathe.optimizer.search.separation import Block

ROUNDS = 3
FOREIGN_SHARES = (0.04, 0.3)
"""The shares of each check's variance that a part may reserve for noise from other parts. Each is a *contract*."""


@dataclass(frozen=True)
class Terms:
    """The starting point of a tuning: a first guess, and how the parts share the failure budget and the variance."""

    guess: Fit
    failure_shares: Sequence[float]
    foreign_share: float


class Tuning:
    def __init__(self, demands: Sequence[Sequence[Demand]], crossings: Mapping[Crossing, Work], goal: Goal) -> None:
        """`demands` has the variants of each part."""
        self._demands, self._crossings, self._goal, self._parts = demands, crossings, goal, range(len(demands))

    def tuned(self, terms: Terms) -> tuple[Fit, float] | None:
        """Returns a parameter set for each part and their total cost, or None if no sets meet the
        goal on these terms.
        """
        if not (found := self._under_contract(terms)):
            return None
        state, cost = found
        costs = self.joint(state).costs(self._goal.costs, state.sets, self._goal)
        for part in sorted(self._parts, key=lambda part: -costs[part]):
            state, cost = self._improved(state, cost, part)
        return state, cost

    def _under_contract(self, terms: Terms) -> tuple[Fit, float] | None:
        """Fits each part within its shares, until the sets meet the goal together. A crossing's noise depends on the
        dimensions at both of its ends, so that may take a few rounds.
        """
        state = terms.guess
        for _ in range(ROUNDS):
            for part, share in zip(self._parts, terms.failure_shares, strict=True):
                block = self._block(state, part)
                demands = block.contracted([[each] for each in self._demands[part]], terms.foreign_share)
                goal = replace(self._goal_of(state, part), log2_p_fail=self._goal.log2_p_fail + log2(share))
                if not (found := cheapest(demands, goal)):
                    return None
                state = state.changed(part, found.parameters, found.index)
            if (cost := self._cost(state)) is not None:
                return state, cost
        return None

    def _improved(self, state: Fit, cost: float, part: int) -> tuple[Fit, float]:
        """Gives one part whatever the others leave unused, of each rounding's variance and of the failure budget."""
        trial = state
        for _ in range(2):
            demands = self._block(trial, part).given(self._demands[part], trial.sets, self._goal)
            if not (found := cheapest(demands, self._goal_of(trial, part))):
                break
            trial = trial.changed(part, found.parameters, found.index)
            if (new := self._cost(trial)) is not None:
                return (trial, new) if new < cost else (state, cost)
        return state, cost

    def _goal_of(self, state: Fit, part: int) -> Goal:
        """Returns the goal of one part, whose keys may take the size that the others leave. The search counts only one
        key-switch key, from the part's own GLWE key.
        """
        if self._goal.max_key_bytes is None:
            return self._goal
        demands = self.joint(state).parts
        sizes = [self._block(state, each).key_bytes(state.sets[each], demands[each]) for each in self._parts]
        rest = sum(all_keys for all_keys, _ in sizes) - sizes[part][1]
        return replace(self._goal, max_key_bytes=self._goal.max_key_bytes - rest)

    def _block(self, state: Fit, part: int) -> Block:
        return Block(self.joint(state), range(part, part + 1), state.sets)

    def joint(self, state: Fit) -> JointDemand:
        parts = tuple(self._demands[part][choice] for part, choice in enumerate(state.choices))
        return JointDemand(parts, self._crossings)

    def _cost(self, state: Fit) -> float | None:
        """Returns the cost of the sets, or None if they miss the goal. Every set that the search gives meets a target's
        own line of security, so that is not checked again.
        """
        goal = replace(self._goal, security=0) if self._goal.target.security_line else self._goal
        found = judge(assess_jointly(state.sets, self.joint(state), goal), state.sets, goal)
        return found.cost if found.ok else None
