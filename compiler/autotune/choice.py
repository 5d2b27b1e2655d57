"""Prices the candidates, and keeps the cheapest that meets the goal."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from lathe.compiler.autotune.candidates import Candidates
from lathe.compiler.autotune.finishing import finished
from lathe.compiler.autotune.latency import busy
from lathe.compiler.autotune.old_sets import cheapest_on_old_sets
from lathe.compiler.autotune.parameter_partition import Division, divide
from lathe.compiler.autotune.pinning import PinnedCandidates
from lathe.compiler.autotune.pricing import Pricing
from lathe.compiler.autotune.tuning import variants
from lathe.compiler.autotune.verification import verify_bodies
from lathe.compiler.collector import rare_collections
from lathe.compiler.graph import Graph
from lathe.compiler.graph.assumptions import assumed_part
from lathe.compiler.graph.batching import in_batch
from lathe.compiler.network.printing import show
from lathe.compiler.options import Options
from lathe.compiler.program.compiled import CompiledProgram, Search
from lathe.compiler.program.correlation import is_slow_to_correlate
from lathe.compiler.program.demands import Demands
from lathe.compiler.tfhe.codegen import UnfitError, generate_code
from lathe.errors import InputError
from lathe.optimizer.atomic_patterns import pattern_named
from lathe.optimizer.demand import Demand
from lathe.optimizer.extensions import Extender
from lathe.optimizer.goal import Goal
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.search import Solution
from lathe.optimizer.targets import LATHE
from lathe.progress import Progress


@dataclass(frozen=True)
class _Choice:
    analysis: Demands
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
    """Compiles a graph to the cheapest TFHE program, and checks the body of each region against its source.

    With `parameters`, only the operations are chosen. Their security is judged when keys are made, and not here.
    """
    check_request(goal, pattern)
    options.check_sent(graph.inputs)
    kind = PinnedCandidates if options.pins else Candidates
    candidates = kind(graph, pattern, options, parameters is not None, goal.cost_model == "key-size")
    if isinstance(candidates, PinnedCandidates) and options.pins and options.pins.has_several_sets:
        program = cheapest_on_old_sets(candidates, goal, progress)
    else:
        program = cheapest_program(candidates, goal, parameters, progress)
    assert candidates.best is not None
    verify_bodies(graph.name, *candidates.best)
    return program


def cheapest_program(
    candidates: Candidates, goal: Goal, parameters: Parameters | None, progress: Progress | None
) -> CompiledProgram:
    """It is yet to be checked against its source."""
    graph, pattern, options = candidates.graph, candidates.pattern, candidates.options
    best, pricing = None, Pricing(goal, parameters, options.threads)
    for built in candidates:
        if progress:
            progress(candidates.done, candidates.total)
        idle = pricing.idleness(built)
        if best and is_slow_to_correlate(built):
            _, least = _demands(Demands(built, hopeful=True), goal, pattern, parameters)
            if not pricing.cheaper(least, idle):
                continue
        analysis = Demands(built)
        extends, demands = _demands(analysis, goal, pattern, parameters)
        if found := pricing.improvement(demands, idle):
            best = _Choice(analysis, extends[found.index], found, idle)
            candidates.keep(pricing.most_rotations())
    if best is None:
        raise pricing.error(graph, candidates.refusal, options)
    chosen = best.analysis.extending(best.extend)
    sets: Sequence[Parameters] = [best.solution.parameters]
    search = None
    if parameters is None:
        division = _divided(candidates, best, goal, pattern, pricing)
        stopped = ("candidates",) * bool(candidates.left_out) + ("parameter sets",) * (not division.complete)
        search = Search(lower_bound=division.lower_bound, cut_short=stopped, left_out=tuple(candidates.left_out))
        if division.found:
            chosen, sets = division.found.analysis, division.found.sets
    assert candidates.best is not None
    text = show(graph.name, candidates.best.network) if options.show == "network" else None
    graph = in_batch(graph, options.batch)
    program = finished(graph.name, (graph.inputs, graph.returns), chosen, sets, goal)
    return program.model_copy(update={"assumptions": assumed_part(graph), "search": search, "listing": text})


def _divided(candidates: Candidates, best: _Choice, goal: Goal, pattern: str | None, pricing: Pricing) -> Division:
    assert candidates.best is not None
    division = divide(*candidates.best, busy(goal, best.slowdown), pattern, best.solution.cost)
    for rival in candidates.rivals() if division.complete else ():
        try:
            idle = pricing.idleness(generate_code(*rival)) if candidates.options.threads > 1 else 1.0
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
    analysis: Demands, goal: Goal, pattern: str | None, parameters: Parameters | None
) -> tuple[list[Extender | None], list[Demand]]:
    """A demand for each choice that leaves the operations as they are, beside its extensions."""
    found = variants(analysis, [0], goal, pattern)
    if parameters and analysis.graph.parts[0].converts and parameters.circuit_bootstrap:
        found = [(kind, extend) for kind, extend in found if kind == parameters.circuit_bootstrap]
    return [extend for _, extend in found], [analysis.demand(*each) for each in found]
