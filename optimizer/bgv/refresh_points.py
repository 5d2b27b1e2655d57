"""Which values of a circuit to refresh, so that none is too deep and the refreshes are fewest.

This is the bootstrap problem (Benhamouda, Lepoint, Mathieu and Zhou, "Optimization of bootstrapping circuits"), which
is NP-hard. A greedy placement is always found, and CP-SAT improves on it where the part that is too deep is small.
"""

from collections.abc import Sequence, Set
from typing import NamedTuple

MOST_EXACT = 600
"""The most values, on paths that are too deep, that are given to CP-SAT."""
SOLVER_WORK = 0.25
"""In its deterministic seconds, so that the result is the same on every machine."""


class Gate(NamedTuple):
    sources: tuple[int, ...]
    levels: int
    """The levels that the gate uses up: 1 for a product, and otherwise 0."""


class Levels(NamedTuple):
    start: int
    """The level of an input."""
    top: int
    """The level of a value that has just been refreshed."""
    last: int
    """The deepest level at which a value can still be refreshed."""


def greedy_points(gates: Sequence[Gate], levels: Levels) -> set[int]:
    """Refreshes a value only when a product cannot read it otherwise."""
    depths, points = list[int](), set[int]()
    for sources, cost in gates:
        for source in sources:
            if depths[source] + cost > levels.last:
                depths[source] = levels.top
                points.add(source)
        depths.append(max((depths[source] for source in sources), default=levels.start) + cost)
    return points


def fewest_points(gates: Sequence[Gate], levels: Levels, greedy: set[int], free: Set[int] = frozenset()) -> set[int]:
    """Finds the fewest refreshes, not counting those of the values that are `free`. It returns the placement
    `greedy` unless it finds a better one.
    """
    start, top, last = levels
    depths, heights = list[int](), [0] * len(gates)
    for sources, cost in gates:
        depths.append(max((depths[source] for source in sources), default=start) + cost)
    for number, (sources, cost) in reversed(list(enumerate(gates))):
        for source in sources:
            heights[source] = max(heights[source], heights[number] + cost)
    deep = [number for number in range(len(gates)) if depths[number] + heights[number] > last]
    least = 0 if free else -((last - max(depths)) // (last - top))
    if len(greedy - free) <= max(least, 0) or len(deep) > MOST_EXACT:
        return greedy

    from ortools.sat.python import cp_model

    model = cp_model.CpModel()
    reached = {at: model.new_int_var(min(depths[at], top), min(depths[at], last), "") for at in deep}
    refreshed = {at: model.new_bool_var("") for at in deep if depths[at] > top and heights[at]}
    for at in deep:
        for source in reached.keys() & gates[at].sources:
            grows = model.add(reached[at] >= reached[source] + gates[at].levels)
            if source in refreshed:
                grows.only_enforce_if(~refreshed[source])
                model.add(reached[at] >= top + gates[at].levels)
    for at, chosen in refreshed.items():
        model.add_hint(chosen, at in greedy)
    model.minimize(count := sum(chosen for at, chosen in refreshed.items() if at not in free))
    model.add(count >= least)
    solver = cp_model.CpSolver()
    solver.parameters.num_workers, solver.parameters.max_deterministic_time = 1, SOLVER_WORK
    solver.parameters.catch_sigint_signal = False
    if solver.solve(model) not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        return greedy
    found = {at for at, chosen in refreshed.items() if solver.boolean_value(chosen)}
    return min(greedy, found, key=lambda points: len(points - free))
