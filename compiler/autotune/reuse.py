"""Compiles functions whose results can be their inputs, or each other's, under one key set."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from math import inf

from lathe.compiler.autotune.choice import check_request
from lathe.compiler.autotune.families import Families, Family
from lathe.compiler.autotune.finishing import finished
from lathe.compiler.autotune.lowerings import last_resorts
from lathe.compiler.autotune.pricing import Pricing
from lathe.compiler.autotune.weights import graph_weight
from lathe.compiler.collector import rare_collections
from lathe.compiler.graph import Graph
from lathe.compiler.graph.inlining import with_scans_unrolled
from lathe.compiler.network.printing import show
from lathe.compiler.options import Options
from lathe.compiler.program.compiled import CompiledProgram, Search
from lathe.compiler.program.demands import CircuitBootstrap, Demands, extended
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.needed_keys import specification
from lathe.compiler.storage import changed
from lathe.compiler.tfhe.codegen import Plan
from lathe.errors import InputError
from lathe.optimizer.demand import Demand, Work
from lathe.optimizer.extensions import Extender, extenders
from lathe.optimizer.goal import Goal
from lathe.optimizer.parameters import Parameters
from lathe.progress import Progress

_SHARED = [("many-lut", 16), ("multi-value", 32), ("many-lut", 64)]
_PLANS: dict[str | None, list[Plan]] = {
    None: [Plan(), *(Plan(sharing=sharing, widest_shared=most) for sharing, most in _SHARED)],  # type: ignore[arg-type]
    "ks-pbs": [Plan(blocks=None)],
    "extended": [Plan(blocks=None)],
    "many-lut": [Plan(sharing="many-lut", blocks=None, widest_shared=2**8)],
    "multi-value": [Plan(sharing="multi-value", blocks=None, widest_shared=2**8)],
}


@rare_collections()
def compile_reusable(
    graphs: Sequence[Graph],
    goal: Goal,
    pattern: str | None,
    parameters: Parameters | None,
    progress: Progress | None,
    options: Options,
) -> list[CompiledProgram]:
    """Returns a program for each graph. They have one parameter set, which is the older program's if one is pinned.

    Nothing says how often each function will run. So each one's time counts in proportion to its own size, and a
    cheap function is not made twice as slow to save a tenth of a dear one.
    """
    check_request(goal, pattern)
    graphs = list(map(with_scans_unrolled, graphs))
    if pattern not in _PLANS:
        raise InputError(f"a reusable program cannot use the pattern {pattern}, only {', '.join(filter(None, _PLANS))}")
    if options.representation not in (None, "radix"):
        raise InputError(
            f"a reusable program holds its integers in radix digits, so it cannot use {options.representation}"
        )
    for graph in graphs:
        if not any(each.secret for each in graph.inputs.values()):
            raise InputError(f"{graph.name} has no secret input, so it has nothing to reuse")
    pricing, importance = Pricing(goal, parameters, options.threads), list[float]()
    old = options.pins.old_ports if options.pins else None
    for each in [options, *(last_resorts(options) if parameters and not old else ())]:
        families = Families(graphs, _PLANS[pattern], each, progress, roomy=not parameters)
        for family in families:
            importance = importance or _importance(family)
            extends, demands = _demands(family.analyses, importance, goal, pattern, parameters)
            if found := pricing.improvement(demands, pricing.idleness(*family.graphs)):
                families.best, extend, solution = family, extends[found.index], found
        if families.best:
            break
    else:
        quoting = graphs[0].model_copy(update={"lines": {k: v for graph in graphs for k, v in graph.lines.items()}})
        raise pricing.error(quoting, families.refusal, options)
    family = families.best
    roomy = _with_room(family.graphs, solution.parameters, goal, pattern, searched=not parameters)
    # The set is the cheapest for all of them together, which bounds none of several alone.
    bound = solution.cost if len(graphs) == 1 else 0
    search = None if parameters else Search(lower_bound=bound, cut_short=("candidates",) * families.cut_short)
    programs = []
    for graph, member, built in zip(graphs, family.members, roomy, strict=True):
        listing = show(graph.name, member.network) if options.show == "network" else None
        program = finished(
            graph.name, (graph.inputs, graph.returns), extended(built, extend), solution.parameters, goal
        )
        program = program.model_copy(update={"search": search, "listing": listing})
        programs.append(program)
    return programs


def _with_room(
    family: list[FheGraph], p: Parameters, goal: Goal, pattern: str | None, searched: bool
) -> list[FheGraph]:
    """Prepares a family for storing its results. New keys get a key for the stored form, if it fits the size limit.
    Graphs on given keys get headroom for more noise, if those keys leave any.
    """
    reuse = family[0].reuse
    assert reuse
    if searched:
        storing = [changed(each, reuse=changed(reuse, stored=reuse.stored_form(p))) for each in family]
        return storing if specification(storing[0], p).expanded_bytes <= (goal.max_key_bytes or inf) else family
    if reuse.headroom:
        return family
    roomy = [changed(each, reuse=reuse.with_headroom()) for each in family]
    demands = (_demands(list(map(Demands, each)), [1] * len(each), goal, pattern, p)[1] for each in (family, roomy))
    before, after = (Pricing(goal, p, 1).cheaper(each, 1) for each in demands)
    return roomy if before and after and after.index == before.index else family


def _importance(family: Family) -> list[float]:
    """Returns how much a second of each function counts: the more, the less work the function has."""
    weights = [graph_weight(graph) for graph in family.graphs]
    return [max(weights) / each for each in weights]


def _demands(
    analyses: Sequence[Demands],
    importance: Sequence[float],
    goal: Goal,
    pattern: str | None,
    parameters: Parameters | None,
) -> tuple[list[Extender | None], list[Demand]]:
    """Returns the demands of all the functions together. Their failures are summed, so each alone meets the goal."""
    extends: list[Extender | None] = [None]
    if pattern in (None, "extended"):
        extends = [*extenders(sum((each.extendable_boxes for each in analyses), Counter()), goal, pattern is not None)]
    kind: CircuitBootstrap = (parameters and parameters.circuit_bootstrap) or "refined"

    def together(extend: Extender | None) -> Demand:
        parts = [each.demand(kind, extend) for each in analyses]
        checks = tuple(check for part in parts for check in part.checks)
        work = Work.total(part.work.times(factor) for part, factor in zip(parts, importance, strict=True))
        return replace(parts[0], checks=checks, work=work, least_size=max(part.least_size for part in parts))

    return extends, list(map(together, extends))
