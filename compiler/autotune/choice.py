"""Prices the candidates, and keeps the cheapest that meets the goal."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import inf

from lathe.compiler.autotune.candidates import Candidates
from lathe.compiler.autotune.finishing import finished
from lathe.compiler.autotune.latency import busy
from lathe.compiler.autotune.old_sets import cheapest_on_old_sets
from lathe.compiler.autotune.parameter_partition import Division
from lathe.compiler.autotune.pinning import PinnedCandidates
from lathe.compiler.autotune.pricing import Pricing
from lathe.compiler.autotune.rivals import WEIGHT_ERROR
from lathe.compiler.autotune.slot_rings import fitted
from lathe.compiler.autotune.tuning import variants
from lathe.compiler.autotune.verification import verify_bodies
from lathe.compiler.collector import rare_collections
from lathe.compiler.graph import Graph
from lathe.compiler.graph.batching import in_batch
from lathe.compiler.network.printing import show
from lathe.compiler.options import Options
from lathe.compiler.program.compiled import CompiledProgram, Search
from lathe.compiler.program.correlation import is_slow_to_correlate
from lathe.compiler.program.demands import Demands
from lathe.compiler.tfhe.codegen import UnfitError, generate_code
from lathe.errors import InputError, NoSolutionError
from lathe.optimizer.atomic_patterns import pattern_named
from lathe.optimizer.demand import Demand
from lathe.optimizer.extensions import Extender
from lathe.optimizer.goal import Goal
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.search import Solution
from lathe.optimizer.search.with_slots import LEAST_SECONDS_FOR_SLOTS, obstacle_to_slots, require_slots
from lathe.optimizer.slots import keygen_seconds
from lathe.optimizer.targets import LATHE
from lathe.progress import Progress

SAVING_OVER_KEYS = 3
"""A ring of slots must save this many times the time that it takes to make and expand its keys."""
LEAST_SHARING = (256, 2048, 16384)
"""Thresholds to try for the number of like lookups that get a ring of slots. Smaller groups keep their rotations."""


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
    candidates = kind(graph, pattern, options, goal, parameters is not None)
    if isinstance(candidates, PinnedCandidates) and options.pins and options.pins.has_several_sets:
        program = cheapest_on_old_sets(candidates, goal, progress)
    else:
        candidates, program = _with_or_without_slots(candidates, goal, parameters, progress)
    assert candidates.best is not None
    verify_bodies(graph.name, *candidates.best)
    return program


def _with_or_without_slots(
    usual: Candidates, goal: Goal, parameters: Parameters | None, progress: Progress | None
) -> tuple[Candidates, CompiledProgram]:
    """Compiles with blind rotations and perhaps with rings of slots, and returns the better candidates and program.

    Unless they are forced, rings are tried only for a slow program, and must save far more time than their keys take.
    Given parameters that have a ring have its keys already.
    """
    free, has_ring = usual.pattern is None and not obstacle_to_slots(goal), bool(parameters and parameters.slots)
    program, lent = None, free and has_ring
    if not lent or (parameters and parameters.pbs_level):
        with suppress(*(InputError, NoSolutionError) if lent else ()):
            program = cheapest_program(usual, goal, parameters, progress)
    if program is None:
        return (forced := usual.in_slots((1,))), cheapest_program(forced, goal, parameters, progress)
    if not free or not (has_ring or (parameters is None and usual.options.pins is None)):
        return usual, program
    if (seconds := _seconds(program, goal)) < LEAST_SECONDS_FOR_SLOTS and not has_ring:
        return usual, program
    try:
        other = cheapest_program(shared := usual.in_slots(LEAST_SHARING), goal, parameters, progress, seconds)
    except (InputError, NoSolutionError):
        return usual, program
    keys = keygen_seconds(other.keys.slots, other.keys.glwe, goal.profile) if other.keys.slots and not has_ring else 0
    pays = other.keys.slots and seconds - _seconds(other, goal) > SAVING_OVER_KEYS * keys
    return (shared, other) if pays else (usual, program)


def _seconds(program: CompiledProgram, goal: Goal) -> float:
    return sum(program.joint_demand.costs(goal.costs, program.parameter_sets, goal))


def cheapest_program(
    candidates: Candidates, goal: Goal, parameters: Parameters | None, progress: Progress | None, ceiling: float = inf
) -> CompiledProgram:
    """Prices the candidates, and returns the cheapest program that costs less than `ceiling`. The caller must still
    check it against its source.
    """
    graph, pattern, options = candidates.graph, candidates.pattern, candidates.options
    best, pricing = None, Pricing(goal, parameters, options.threads, ceiling)
    for built in candidates:
        if progress:
            progress(candidates.done, candidates.total)
        idle = pricing.idleness(built)
        if built.slots and not pricing.could_gain_in_slots(built):
            continue
        if best and not built.slots and is_slow_to_correlate(built):
            _, least = _demands(Demands(built, hopeful=True), goal, pattern, parameters)
            if not pricing.cheaper(least, idle):
                continue
        analysis = Demands(built)
        try:
            analysis, with_ring = fitted(analysis, goal, parameters) if built.slots else (analysis, None)
        except NoSolutionError as error:
            candidates.refusal = NoSolutionError(f"{graph.name}: {error}")
            continue
        extends, demands = _demands(analysis, goal, pattern, with_ring or parameters)
        if found := pricing.improvement(demands, idle, with_ring):
            best = _Choice(analysis, extends[found.index], found, idle)
            candidates.keep(pricing.most_rotations())
    if best is None:
        raise pricing.error(graph, candidates.refusal, options)
    chosen = best.analysis.extending(best.extend)
    sets: Sequence[Parameters] = [best.solution.parameters]
    search = None
    if parameters is None:
        division, complete = _divided(candidates, best, goal, pattern, pricing)
        stopped = ("candidates",) * bool(candidates.left_out) + ("parameter sets",) * (not complete)
        search = Search(lower_bound=division.lower_bound(), cut_short=stopped, left_out=tuple(candidates.left_out))
        if division.found:
            chosen, sets = division.found.analysis, division.found.sets
    assert candidates.best is not None
    text = show(graph.name, candidates.best.network) if options.show == "network" else None
    graph = in_batch(graph, options.batch)
    program = finished(graph.name, (graph.inputs, graph.returns), chosen, sets, goal)
    return program.model_copy(update={"search": search, "listing": text})


def _divided(
    candidates: Candidates, best: _Choice, goal: Goal, pattern: str | None, pricing: Pricing
) -> tuple[Division, bool]:
    """Tries the best candidate and its rivals on several parameter sets, and makes the winner the best candidate.
    Returns its division, and whether every search was complete.
    """
    assert candidates.best is not None
    idleness = best.slowdown
    division = Division(*candidates.best, busy(goal, idleness), pattern, best.solution.cost)
    complete, unit = division.complete, best.solution.cost * idleness / (pricing.most_rotations() or 1)
    for weight, rival, sort in candidates.rivals() if complete else ():
        if weight * unit > WEIGHT_ERROR * division.price * idleness:
            continue
        with suppress(UnfitError):
            idle = pricing.idleness(generate_code(*rival)) if candidates.options.threads > 1 else 1.0
            other = Division(*rival, busy(goal, idle), pattern, division.price * idleness / idle, sort)
            complete &= other.complete
            if other.found:
                division, idleness, candidates.best = other, idle, rival
    return division, complete


def check_request(goal: Goal, pattern: str | None) -> None:
    if pattern is not None:
        pattern_named(pattern)
    if pattern == "slots":
        require_slots(goal)
    if goal.target is not LATHE:
        raise InputError(f"a program runs on Lathe's backend, so it cannot have the target {goal.target.name}")
    if any(name == "blocks" for name, _, _ in goal.bounds):
        raise InputError("a bound on blocks applies only to a single lookup; for a program, set the size of its digits")


def _demands(
    analysis: Demands, goal: Goal, pattern: str | None, parameters: Parameters | None
) -> tuple[list[Extender | None], list[Demand]]:
    """Returns the extension and the demand of each variant of a graph. Variants differ in their extensions and their
    kind of circuit bootstrap.
    """
    found = variants(analysis, [0], goal, pattern)
    if parameters and analysis.graph.parts[0].converts and parameters.circuit_bootstrap:
        found = [(kind, extend) for kind, extend in found if kind == parameters.circuit_bootstrap]
    return [extend for _, extend in found], [analysis.demand(*each) for each in found]
