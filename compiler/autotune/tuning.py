"""Fits a parameter set to each part of a graph."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from lathe.compiler.program.demands import CircuitBootstrap, Demands
from lathe.compiler.program.graph import FheGraph
from lathe.optimizer.demand import Demand
from lathe.optimizer.extensions import Extender, extenders
from lathe.optimizer.goal import Goal
from lathe.optimizer.joint import Fit
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.tuning import Terms, Tuning

Variant = tuple[CircuitBootstrap, Extender | None]


@dataclass(frozen=True)
class Tuned:
    analysis: Demands
    sets: tuple[Parameters, ...]
    cost: float


def variants(analysis: Demands, parts: Sequence[int], goal: Goal, pattern: str | None) -> list[Variant]:
    """Lists the variants of some parts that share a set: each kind of circuit bootstrap with each
    choice of extensions.
    """
    extends: Sequence[Extender | None] = [None]
    if pattern in (None, "extended", "slots"):
        extends = extenders(sum(map(analysis.extendable_in, parts), Counter()), goal, forced=pattern == "extended")
    own = [analysis.graph.parts[part] for part in parts]
    selects = any(part.converts for part in own) and not any(part.traces or part.pairs for part in own)
    kinds: Sequence[CircuitBootstrap] = ("refined", "classic") if selects else ("refined",)
    return [(kind, extend) for kind in kinds for extend in extends]


def tuned(
    graph: FheGraph,
    goal: Goal,
    pattern: str | None,
    guess: Sequence[Parameters],
    shares: Sequence[float],
    foreign: float,
) -> Tuned | None:
    """Fits a parameter set to each part of a graph, starting from `guess`. Each part may spend its share of the failure
    budget, and leaves `foreign` of each variance to the others.
    """
    analysis = Demands(graph)
    options = [variants(analysis, [part], goal, pattern) for part in range(len(graph.parts))]
    demands = [[analysis.demand(*each, part) for each in own] for part, own in enumerate(options)]
    first = Fit(tuple(guess), tuple(map(_first_choice, options, demands, guess)))
    if not (found := Tuning(demands, analysis.crossings, goal).tuned(Terms(first, shares, foreign))):
        return None
    fit, cost = found
    extends = (own[choice][1] for own, choice in zip(options, fit.choices, strict=True))
    return Tuned(analysis.extending(*extends), fit.sets, cost)


def _first_choice(options: Sequence[Variant], demands: Sequence[Demand], parameters: Parameters) -> int:
    """Returns the index of the most extended variant that the parameters can run, with their kind of circuit bootstrap
    and their method of rotation. Its tables fit any N that the other variants' do.
    """
    kind = parameters.circuit_bootstrap or "refined"
    alike = [choice for choice, variant in enumerate(options) if variant[0] == kind]
    return max(alike, key=lambda choice: (demands[choice].suits(parameters.method), choice))
