"""Fits a parameter set to each part of a graph. Only what the plain formulas pass is returned."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import log2

from lathe.compiler.autotune.extensions import extenders
from lathe.compiler.program.demands import CircuitBootstrap, Demands, Extender
from lathe.compiler.program.graph import FheGraph
from lathe.optimizer.assessment import assess_jointly
from lathe.optimizer.audit import judge
from lathe.optimizer.goal import Goal
from lathe.optimizer.joint import JointDemand
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.search import cheapest
from lathe.optimizer.search.separation import Block

Variant = tuple[CircuitBootstrap, Extender | None]
ROUNDS = 3


@dataclass(frozen=True)
class Terms:
    """What the parts agreed on."""

    sets: Sequence[Parameters]
    """A first guess."""
    failure_shares: Sequence[float]
    foreign_share: float


@dataclass(frozen=True)
class Tuned:
    analysis: Demands
    sets: tuple[Parameters, ...]
    cost: float


def variants(analysis: Demands, parts: Sequence[int], goal: Goal, pattern: str | None) -> list[Variant]:
    """The choices for parts on one set that leave their operations as they are, beside the extensions."""
    extends: Sequence[Extender | None] = [None]
    if pattern in (None, "extended"):
        extends = extenders(sum(map(analysis.extendable_in, parts), Counter()), goal, forced=pattern == "extended")
    own = [analysis.graph.parts[part] for part in parts]
    selects = any(part.converts for part in own) and not any(part.traces for part in own)
    kinds: Sequence[CircuitBootstrap] = ("refined", "classic") if selects else ("refined",)
    return [(kind, extend) for kind in kinds for extend in extends]


@dataclass(frozen=True)
class _State:
    sets: tuple[Parameters, ...]
    choices: tuple[int, ...]
    """The variant of each part."""

    def changed(self, part: int, parameters: Parameters, choice: int) -> "_State":
        sets, choices = list(self.sets), list(self.choices)
        sets[part], choices[part] = parameters, choice
        return _State(tuple(sets), tuple(choices))


class Tuning:
    def __init__(self, graph: FheGraph, goal: Goal, pattern: str | None) -> None:
        self._analysis, self._goal, self._parts = Demands(graph), goal, range(len(graph.parts))
        self._variants = [variants(self._analysis, [part], goal, pattern) for part in self._parts]
        self._demands = [[self._analysis.demand(*each, part) for each in self._variants[part]] for part in self._parts]

    def tuned(self, terms: Terms) -> Tuned | None:
        if not (found := self._under_contract(terms)):
            return None
        state, cost = found
        costs = self._joint(state).costs(self._goal.costs, state.sets, self._goal)
        for part in sorted(self._parts, key=lambda part: -costs[part]):
            state, cost = self._improved(state, cost, part)
        extends = (self._variants[part][choice][1] for part, choice in enumerate(state.choices))
        return Tuned(self._analysis.extending(*extends), state.sets, cost)

    def _under_contract(self, terms: Terms) -> tuple[_State, float] | None:
        """A crossing's noise depends on the dimensions at both of its ends, so it may take a few rounds to settle."""
        state = _State(tuple(terms.sets), tuple(self._first_choice(*each) for each in enumerate(terms.sets)))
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

    def _first_choice(self, part: int, parameters: Parameters) -> int:
        """The most extended variant of its circuit bootstrap, whose tables fit any N that the others do."""
        kind = parameters.circuit_bootstrap or "refined"
        return max(choice for choice, variant in enumerate(self._variants[part]) if variant[0] == kind)

    def _improved(self, state: _State, cost: float, part: int) -> tuple[_State, float]:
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

    def _goal_of(self, state: _State, part: int) -> Goal:
        """Its keys may take what the others leave. The search counts one key-switch key, from its own GLWE key."""
        if self._goal.max_key_bytes is None:
            return self._goal
        demands = self._joint(state).parts
        sizes = [self._block(state, each).key_bytes(state.sets[each], demands[each]) for each in self._parts]
        rest = sum(all_keys for all_keys, _ in sizes) - sizes[part][1]
        return replace(self._goal, max_key_bytes=self._goal.max_key_bytes - rest)

    def _block(self, state: _State, part: int) -> Block:
        return Block(self._joint(state), range(part, part + 1), state.sets)

    def _joint(self, state: _State) -> JointDemand:
        parts = tuple(self._demands[part][choice] for part, choice in enumerate(state.choices))
        return JointDemand(parts, self._analysis.crossings)

    def _cost(self, state: _State) -> float | None:
        """None unless it meets the goal."""
        found = judge(assess_jointly(state.sets, self._joint(state), self._goal), state.sets, self._goal)
        return found.cost if found.ok else None
