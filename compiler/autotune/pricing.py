"""Prices one candidate after another against the best so far, and says why if none meets the goal."""

from collections.abc import Sequence
from dataclasses import replace
from math import floor, inf

from lathe.compiler.autotune.latency import busy, slowdown
from lathe.compiler.graph import Graph
from lathe.compiler.options import Options
from lathe.compiler.program import operations as ops
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.tfhe.codegen import UnfitError
from lathe.errors import InputError, LatheError, NoSolutionError
from lathe.optimizer.assessment import assess
from lathe.optimizer.demand import Demand
from lathe.optimizer.floors import least_rotation
from lathe.optimizer.goal import Goal
from lathe.optimizer.method import CLASSIC
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.point import MAKING_GGSWS
from lathe.optimizer.search import Solution, cheapest, obstacle
from lathe.spelling import setting

LEAST_RING, LEAST_PACKING = 0.3, 1e-5
"""Lower bounds in seconds for any secure ring of slots: for one bootstrap, and for packing one lookup."""


class Pricing:
    def __init__(self, goal: Goal, parameters: Parameters | None, threads: int, ceiling: float = inf) -> None:
        self._goal, self._parameters, self._threads = goal, parameters, threads
        self._least, self._unmet = ceiling, list[Demand]()

    def idleness(self, *graphs: FheGraph) -> float:
        """Returns the factor by which idle threads raise the cost of these graphs."""
        return max(slowdown(each, self._threads) for each in graphs) if self._goal.cost_model == "time" else 1.0

    def cheaper(self, demands: Sequence[Demand], idleness: float) -> Solution | None:
        """Returns the cheapest way to meet one of the demands, if it beats the best so far."""
        ceiling = self._least / idleness * (1 - 1e-9)
        if self._parameters:
            return fitting(demands, self._goal, self._parameters, ceiling)
        return cheapest(demands, busy(self._goal, idleness), ceiling)

    def improvement(
        self, demands: Sequence[Demand], idleness: float, fitted: Parameters | None = None
    ) -> Solution | None:
        """Like `cheaper`, but records what it finds as the best so far. Lookups in slots come with a `fitted` set."""
        ceiling = self._least / idleness
        if found := fitting(demands, self._goal, fitted, ceiling) if fitted else self.cheaper(demands, idleness):
            self._least = found.cost * idleness
        elif self._least == inf and not (fitted and not self._parameters):
            self._unmet += demands
        return found

    def could_gain_in_slots(self, graph: FheGraph) -> bool:
        """Says whether a graph could win if its rings and its rotations were as fast as any."""
        rings = sum(LEAST_RING + LEAST_PACKING * len(op.labels) * graph.times(at) for at, op in graph.slots.items())
        operations = enumerate(graph.operations)
        rotations = sum(len(op.rows) * graph.times(at) for at, op in operations if isinstance(op, ops.Rotation))
        return rotations <= self.most_rotations() and rings < self._least

    def most_rotations(self) -> float:
        """Returns how many blind rotations a candidate can have, under any parameters, and still be the cheapest."""
        if self._parameters or self._goal.cost_model == "key-size":
            return inf
        return self._least / least_rotation(replace(self._goal, bounds=()), 1)

    def error(self, graph: Graph, refusal: LatheError | None, options: Options) -> LatheError:
        """Returns the error to raise when no candidate met the goal. If none was priced, the cause is the first
        `refusal` to build one.
        """
        if not self._unmet:
            return _refusal(graph, refusal)
        given_by = "compatible_with" if options.pins and options.pins.old else "parameters"
        return _failure(graph, self._unmet, self._goal, self._parameters, given_by)


def _trimmed(parameters: Parameters, demand: Demand) -> Parameters | None:
    """Returns the parameters without the keys that a demand does not use, or None if they lack a key that it needs."""
    selects = demand.conversion in MAKING_GGSWS
    needed = {
        "pbs": demand.rotates,
        "ks": demand.rotates,
        "pack": demand.conversion not in (None, "sent"),
        "cbs": selects,
    }
    changes: dict[str, int | None] = {} if demand.conversion in ("classic", "refined") else {"circuit_bootstrap": None}
    changes |= {f"{name}_{part}": 0 for name, need in needed.items() if not need for part in ("base_log", "level")}
    if not demand.slots:
        changes["slots"] = None
    if not demand.rotates:
        changes |= {"lwe_dimension": parameters.dimension, "ks_degree": 1, **vars(CLASSIC)}
    trimmed = parameters.model_copy(update=changes)
    try:
        trimmed.point(demand)
    except InputError:
        return None
    return trimmed


def _failures(demands: Sequence[Demand], goal: Goal, parameters: Parameters) -> list[tuple[float, Solution]]:
    """Returns log2 of the failure probability, and the solution, for each demand that the parameters can run."""
    found = []
    for index, demand in enumerate(demands):
        if trimmed := _trimmed(parameters, demand):
            figures = assess(trimmed, demand, goal)
            chance = figures.log2_p_fail_per_bootstrap if goal.per_bootstrap else figures.log2_p_fail
            found.append((chance, Solution(index, trimmed, figures.cost)))
    return found


def fitting(demands: Sequence[Demand], goal: Goal, parameters: Parameters, ceiling: float = inf) -> Solution | None:
    """Returns the cheapest of the demands that given parameters meet."""
    safe = [found for chance, found in _failures(demands, goal, parameters) if chance <= goal.log2_p_fail]
    return min((found for found in safe if found.cost < ceiling), key=lambda found: found.cost, default=None)


def _failure(
    graph: Graph, demands: Sequence[Demand], goal: Goal, parameters: Parameters | None, given_by: str
) -> NoSolutionError:
    tightest = min(demands[0].checks, key=lambda check: check.margin**2 / check.noise.sum(), default=None)
    source = tightest.label if tightest else graph.name
    if parameters is None:
        return _located(graph, source, f"no parameters for this program\n{obstacle(demands, goal)}")
    if not (failures := _failures(demands, goal, parameters)):
        return _located(
            graph,
            source,
            "the parameters given lack a key that this line needs, or their polynomial size N is too small",
        )
    least = min(chance for chance, _ in failures)
    reached = f"fail with probability 2^-{floor(-least)}" if least <= -1 else "fail more often than not"
    advice = f"At best it would {reached}. Leave out {setting(given_by)}, or any choice that you have forced."
    return _located(
        graph,
        source,
        f"the parameters given do not reach a failure probability of 2^{goal.log2_p_fail:g} here\n{advice}",
    )


def _refusal(graph: Graph, first: LatheError | None) -> LatheError:
    if isinstance(first, UnfitError):
        return _located(graph, first.source, first.problem)
    return first or NoSolutionError(f"{graph.name}: the pattern and bounds given leave no way to compute it")


def _located(graph: Graph, source: str, message: str) -> NoSolutionError:
    return NoSolutionError(str(graph.error(source, message)))
