"""The cheapest parameter sets for a graph, with the figures that the plain formulas give them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lathe.datasets.profiles import Profile
from lathe.display import Displayed, Section
from lathe.errors import NoSolutionError
from lathe.optimizer.assessment import Figures, assess_jointly
from lathe.optimizer.atomic_patterns import pattern_named
from lathe.optimizer.cost_models.model import priced
from lathe.optimizer.demand import Demand
from lathe.optimizer.goal import Goal
from lathe.optimizer.graphs.demands import GraphDemands
from lathe.optimizer.graphs.front import dominators
from lathe.optimizer.graphs.graph import Arrays, LookupGraph
from lathe.optimizer.graphs.readings import Reading
from lathe.optimizer.graphs.search import Found, GraphSearch
from lathe.optimizer.joint import JointDemand
from lathe.optimizer.lookup import ParameterSet, SecondsHere
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.point import Indices
from lathe.optimizer.query import described
from lathe.optimizer.search import cheapest, obstacle
from lathe.optimizer.search.effort import counting
from lathe.optimizer.verdict import Frozen, PassMark
from lathe.spelling import setting


class Bootstraps(Frozen):
    """How the lookups of one precision run on one set."""

    set: int
    precision: int
    count: int
    pattern: str
    extension: int
    companion: int


class Conversion(Frozen):
    """Key switches from the GLWE key of one set to the LWE key of another, whose decomposition and noise they have."""

    source: int
    target: int
    count: int
    cost: float


class Kind(Frozen):
    """The lookups that have one precision, the same norms and one set. It goes by the name of the first."""

    name: str
    precision: int
    norm: float
    """The 2-norm of the weights on the results of other lookups."""
    input_norm: float
    count: int
    set: int


class Pruning(Frozen):
    complete: bool
    """Whether it is proven that no assignment of the lookups, with any parameters, is cheaper."""
    lower_bound: float
    """A lower bound on the cost of any assignment of the classes to parameter sets."""
    classes: int
    divisions: int
    """The ways to divide the classes among the sets."""
    divisions_searched: int
    """How many of those divisions no bound ruled out."""
    points: float
    """The choices of parameters for one set, over all the searches."""
    points_tried: int
    """How many of those choices had their failure probability computed."""


class GraphSolution(Displayed, Figures):
    """The parameter sets chosen for a graph of lookups. The figures are those of one run of the whole graph."""

    cost: float
    cost_model: str
    predicted_seconds_here: SecondsHere = None
    one_set_cost: float | None
    """The cost with a single parameter set, or None if no one set serves the graph."""
    goal: PassMark
    sets: list[ParameterSet]
    """The parameter sets. Each is described by its widest lookups, and has the figures of one such lookup."""
    set_costs: list[float]
    """The cost of each set's work, including the key switches into it from other sets."""
    conversions: list[Conversion]
    bootstraps: list[Bootstraps]
    search: Pruning
    front: list[str]
    """The lookups that no other dominates."""
    dominated: dict[str, str]
    """Each other lookup, with the one on the front that it lost to."""
    assignment: dict[str, int]
    kinds: list[Kind]
    warnings: tuple[str, ...] = ()

    def sections(self) -> Iterator[Section]:
        from lathe.optimizer.tables.graphs import graph_tables

        return graph_tables(self)


def optimize_graph(
    graph: LookupGraph, goal: Goal, pattern: str | None = None, here: Profile | None = None
) -> GraphSolution:
    """Finds the cheapest parameter sets for a graph of lookups. Raises NoSolutionError, with what would work, if none
    meet the goal. The profile `here` only adds a predicted time.
    """
    with counting() as effort:
        demands = GraphDemands(arrays := Arrays.of(graph), pattern, goal)
        (search := GraphSearch(demands, goal)).run()
    if (found := search.best) is None:
        raise NoSolutionError(_why_none(demands, goal, search.most_sets))
    sets, joint = found.fit.sets, demands.divided(found.parts, None, found.fit.choices).joint([0] * len(found.parts))
    figures, winners = assess_jointly(sets, joint, goal), dominators(arrays)
    ways = [demands.ways(part)[choice] for part, choice in zip(found.parts, found.fit.choices, strict=True)]
    set_of = {group: number for number, way in enumerate(ways) for group in way}
    assignment = np.array([set_of[group] for group in range(len(set_of))])[demands.group_of]
    undivided = demands.classes.free or goal.max_keys == 1
    return GraphSolution(
        **figures.model_dump(include={*Figures.model_fields, "cost"}),
        cost_model=goal.cost_model,
        predicted_seconds_here=here and assess_jointly(sets, joint, replace(goal, profile=here)).predicted_seconds,
        one_set_cost=figures.cost if len(sets) == 1 else search.one_set_cost,
        goal=PassMark.of(goal),
        sets=[_described(demands, way, each, goal) for way, each in zip(ways, sets, strict=True)],
        set_costs=joint.costs(goal.costs, sets, goal),
        conversions=_conversions(joint, found, goal),
        bootstraps=[each for number, way in enumerate(ways) for each in _bootstraps(demands, number, way)],
        search=Pruning(
            complete=undivided and search.exact and search.lower_bound >= found.cost * (1 - 1e-8),
            lower_bound=min(search.lower_bound, figures.cost),
            classes=demands.classes.count,
            divisions=search.divisions,
            divisions_searched=search.opened,
            points=effort.points,
            points_tried=effort.tried,
        ),
        front=[arrays.names[place] for place in np.unique(winners)],
        dominated={arrays.names[place]: arrays.names[to] for place, to in enumerate(winners.tolist()) if to != place},
        assignment=dict(zip(arrays.names, assignment.tolist(), strict=True)),
        kinds=_kinds(arrays, assignment),
    )


def _described(demands: GraphDemands, way: dict[int, Reading], parameters: Parameters, goal: Goal) -> ParameterSet:
    """Describes one set of a graph as a `ParameterSet` for its widest lookups. The norm is the largest that they have
    on results like their own, and at least 1.
    """
    widest = way[demands.widest(way)]
    readers = [group for group, each in way.items() if each.variant == widest.variant]
    alike = [group for group, each in way.items() if (each.result >= widest.result).all()]
    square = demands.weights[np.isin(demands.group_of, readers)][:, alike].sum(axis=1).max(initial=1)
    lookup = widest.variant.lookup.model_copy(update={"norm": min(float(np.sqrt(square)), 2.0**60)})
    demand = pattern_named(lookup.pattern, goal.target).demand(replace(widest.variant, lookup=lookup))
    return described(lookup, parameters, demand, goal)


def _conversions(joint: JointDemand, found: Found, goal: Goal) -> list[Conversion]:
    points = joint.points(found.fit.sets, goal)
    return [
        Conversion(
            source=crossing.source,
            target=crossing.target,
            count=round(work["key_switch"]),
            cost=crossing.dimension(found.fit.sets)
            * float(priced(goal.costs.switch_prices(points[crossing.target]), {"keys": 1, **work.operations})),
        )
        for crossing, work in joint.crossings.items()
    ]


def _bootstraps(demands: GraphDemands, number: int, way: dict[int, Reading]) -> list[Bootstraps]:
    counts = dict.fromkeys((each.variant.lookup for each in way.values()), 0)
    for group, each in way.items():
        counts[each.variant.lookup] += int(demands.counts[group])
    fields = ("precision", "pattern", "extension", "companion")
    return [
        Bootstraps(set=number, count=counts[lookup], **{name: getattr(lookup, name) for name in fields})
        for lookup in sorted(counts, key=lambda lookup: lookup.precision)
    ]


def _kinds(graph: Arrays, assignment: Indices) -> list[Kind]:
    rows = np.column_stack([graph.precisions, np.sqrt(graph.heard), np.sqrt(graph.fresh), assignment])
    kinds, first, kind_of = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    counts = np.bincount(kind_of.ravel(), graph.counts)
    return [
        Kind(name=graph.names[place], precision=bits, norm=norm, input_norm=fresh, count=int(count), set=number)
        for (bits, norm, fresh, number), place, count in zip(kinds.tolist(), first, counts, strict=True)
    ]


def _why_none(demands: GraphDemands, goal: Goal, most_sets: int) -> str:
    """Names the class that no set serves even alone or, if there is none, what stops one set from serving them all."""
    classes, graph = demands.classes, demands.graph
    for number in reversed(range(classes.count)):
        if not cheapest(alone := demands.alone(frozenset([number])), goal):
            members = np.flatnonzero(classes.of_lookup == number)
            worst = members[np.lexsort((graph.heard[members], graph.precisions[members]))[-1]]
            subject = f"no parameters for the lookup {graph.names[worst][:60]!r}, of {graph.precisions[worst]} bits"
            return f"{subject}: {_obstacle(alone, goal)}"
    why = _obstacle(demands.divided([frozenset(range(classes.count))]).variants[0], goal)
    more = f"; a larger {setting('max_keys')} may work" * (most_sets < classes.count and goal.cost_model != "key-size")
    return f"no parameters for this graph. With a single parameter set, {why}{more}"


def _obstacle(variants: list[Demand], goal: Goal) -> str:
    """Explains why no parameters meet these demands. With circuit bootstraps it suggests no failure probability, since
    the search for one can take a minute.
    """
    if not variants:
        return "it needs an extension that the bounds do not allow"
    unlimited = replace(goal, max_key_bytes=None, max_ciphertext_bytes=None, bounds=())
    if variants[0].conversion and not cheapest(variants, unlimited):
        return "the noise is too large for a value in one ciphertext; split it into narrower lookups, or lower its norm"
    return obstacle(variants, goal)
