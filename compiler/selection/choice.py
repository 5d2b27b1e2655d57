"""Prices the candidates, and keeps the cheapest that meets the goal."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import floor, inf

from lathe.compiler.assembly import UnfitError, assemble
from lathe.compiler.collector import rare_collections
from lathe.compiler.fhe.demands import Demands, Extender, extended
from lathe.compiler.fhe.graph import FheGraph
from lathe.compiler.fhe.interpreter import Progress
from lathe.compiler.graph import Graph
from lathe.compiler.graph.assumptions import assumed_part
from lathe.compiler.options import Options
from lathe.compiler.program import CompiledProgram, Search
from lathe.compiler.selection.candidates import Candidates
from lathe.compiler.selection.division import Division, divide
from lathe.compiler.selection.finishing import finished
from lathe.compiler.selection.latency import busy, slowdown
from lathe.compiler.selection.tuning import variants
from lathe.compiler.selection.verification import verified
from lathe.optimizer.assessment import assess
from lathe.optimizer.atomic_patterns import pattern_named
from lathe.optimizer.demand import Demand
from lathe.optimizer.errors import InputError, LatheError, NoSolutionError
from lathe.optimizer.goal import Goal
from lathe.optimizer.method import CLASSIC
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.point import MAKING_GGSWS
from lathe.optimizer.search import Solution, cheapest, obstacle
from lathe.optimizer.targets import LATHE


@dataclass(frozen=True)
class _Choice:
    graph: FheGraph
    extend: Extender | None
    solution: Solution
    slowdown: float


@rare_collections()
def compile_graph(
    graph: Graph,
    goal: Goal,
    pattern: str | None = None,
    parameters: Parameters | None = None,
    progress: Progress | None = None,
    options: Options = Options(),  # noqa: B008  (it is frozen)
) -> CompiledProgram:
    """With `parameters`, only the graph is chosen. Their security is judged when keys are made, and not here."""
    check_request(goal, pattern)
    options.check_sent(graph.inputs)
    candidates = Candidates(graph, pattern, options, parameters is not None, goal.cost_model == "key-size")
    return verified(graph, cheapest_program(candidates, goal, parameters, progress))


def cheapest_program(
    candidates: Candidates, goal: Goal, parameters: Parameters | None, progress: Progress | None
) -> CompiledProgram:
    """It is yet to be checked against its source."""
    graph, pattern, options = candidates.graph, candidates.pattern, candidates.options
    best, unmet = None, list[Demand]()
    for built in candidates:
        extends, demands = _demands(built, goal, pattern, parameters)
        idle = slowdown(built, options.threads) if goal.cost_model == "time" else 1.0
        ceiling = best.solution.cost * best.slowdown / idle * (1 - 1e-9) if best else inf
        found = (
            fitting(demands, goal, parameters, ceiling) if parameters else cheapest(demands, busy(goal, idle), ceiling)
        )
        if found:
            best = _Choice(built, extends[found.index], found, idle)
            candidates.keep()
        elif best is None:
            unmet += demands
        if progress:
            progress(candidates.done, candidates.total)
    if best is None:
        raise failure(graph, unmet, goal, parameters) if unmet else refusal(graph, candidates.refusal)
    chosen = extended(best.graph, best.extend) if best.extend else best.graph
    sets: Sequence[Parameters] = [best.solution.parameters]
    search = None
    if parameters is None:
        division = _divided(candidates, best, goal, pattern, options)
        stopped = {"candidates": candidates.cut_short, "parameter sets": not division.complete}
        search = Search(lower_bound=division.lower_bound, cut_short=tuple(name for name in stopped if stopped[name]))
        if division.found:
            chosen, sets = division.found.graph, division.found.sets
    program = finished(graph.name, (graph.inputs, graph.returns), chosen, sets, goal)
    return program.model_copy(update={"assumptions": assumed_part(graph), "search": search})


def _divided(candidates: Candidates, best: _Choice, goal: Goal, pattern: str | None, options: Options) -> Division:
    assert candidates.best is not None
    division = divide(*candidates.best, busy(goal, best.slowdown), pattern, best.solution.cost)
    for rival in candidates.rivals() if division.complete else ():
        try:
            idle = (
                slowdown(assemble(*rival), options.threads)
                if options.threads > 1 and goal.cost_model == "time"
                else 1.0
            )
            other = divide(*rival, busy(goal, idle), pattern, best.solution.cost * best.slowdown / idle)
        except UnfitError:
            continue
        division = replace(
            other if other.saving > division.saving else division, complete=division.complete and other.complete
        )
    return division


def check_request(goal: Goal, pattern: str | None) -> None:
    if pattern is not None:
        pattern_named(pattern)
    if goal.target is not LATHE:
        raise InputError(f"a program runs on Lathe's backend, so it cannot have the target {goal.target.name}")
    if any(name == "blocks" for name, _, _ in goal.bounds):
        raise InputError("a bound on blocks applies to one lookup, and not to a program")


def _demands(
    graph: FheGraph, goal: Goal, pattern: str | None, parameters: Parameters | None
) -> tuple[list[Extender | None], list[Demand]]:
    """A demand for each choice that leaves the operations as they are, beside its extensions."""
    analysis = Demands(graph)
    found = variants(analysis, [0], goal, pattern)
    if parameters and graph.parts[0].converts and parameters.circuit_bootstrap:
        found = [(kind, extend) for kind, extend in found if kind == parameters.circuit_bootstrap]
    return [extend for _, extend in found], [analysis.demand(*each) for each in found]


def _trimmed(parameters: Parameters, demand: Demand) -> Parameters | None:
    """The parameters without the keys that a demand has no use for, or None if they lack any that it has."""
    selects = demand.conversion in MAKING_GGSWS
    needed = {
        "pbs": demand.rotates,
        "ks": demand.rotates,
        "pack": demand.conversion not in (None, "sent"),
        "cbs": selects,
    }
    changes: dict[str, int | None] = {} if demand.conversion in ("classic", "refined") else {"circuit_bootstrap": None}
    changes |= {f"{name}_{part}": 0 for name, need in needed.items() if not need for part in ("base_log", "level")}
    if not demand.rotates:
        changes |= {"lwe_dimension": parameters.dimension, **vars(CLASSIC)}
    trimmed = parameters.model_copy(update=changes)
    try:
        trimmed.point(demand)
    except InputError:
        return None
    return trimmed


def _failures(demands: Sequence[Demand], goal: Goal, parameters: Parameters) -> list[tuple[float, Solution]]:
    """Each demand that the parameters can run, after its failure probability."""
    found = []
    for index, demand in enumerate(demands):
        if trimmed := _trimmed(parameters, demand):
            figures = assess(trimmed, demand, goal)
            chance = figures.log2_p_fail_per_bootstrap if goal.per_bootstrap else figures.log2_p_fail
            found.append((chance, Solution(index, trimmed, figures.cost)))
    return found


def fitting(demands: Sequence[Demand], goal: Goal, parameters: Parameters, ceiling: float) -> Solution | None:
    safe = [found for chance, found in _failures(demands, goal, parameters) if chance <= goal.log2_p_fail]
    return min((found for found in safe if found.cost < ceiling), key=lambda found: found.cost, default=None)


def failure(graph: Graph, demands: Sequence[Demand], goal: Goal, parameters: Parameters | None) -> NoSolutionError:
    tightest = min(demands[0].checks, key=lambda check: check.margin**2 / check.noise.sum(), default=None)
    source = tightest.label if tightest else graph.name
    if parameters is None:
        return _located(graph, source, f"no parameters for this program\n{obstacle(demands, goal)}")
    if not (failures := _failures(demands, goal, parameters)):
        return _located(graph, source, "the parameters given lack a key that this needs, or have too small an N")
    least = min(chance for chance, _ in failures)
    flag = "--p-fail-per-bootstrap" if goal.per_bootstrap else "--p-fail"
    advice = f"{flag} 2^-{floor(-least)} would work" if least <= -1 else "it would fail more often than not"
    return _located(graph, source, f"the parameters given do not reach 2^{goal.log2_p_fail:g} here\n{advice}")


def refusal(graph: Graph, first: LatheError | None) -> LatheError:
    if isinstance(first, UnfitError):
        return _located(graph, first.source, first.problem)
    return first or NoSolutionError(f"{graph.name}: the pattern and bounds given leave no way to compute it")


def _located(graph: Graph, source: str, message: str) -> NoSolutionError:
    return NoSolutionError(str(graph.error(source, message)))
