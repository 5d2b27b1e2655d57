"""Best-first branch and bound over methods of rotation, demands, rings, key-switch levels and n.

Demands of one structure share their rings, and are searched together. Nodes are opened in batches, the most promising
first, and only the leaves add up every check.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from math import ceil, floor, inf, log, prod

import numpy as np

from lathe.optimizer.demand import SOURCES, Demand
from lathe.optimizer.goal import Goal
from lathe.optimizer.joint import KEY_SWITCH
from lathe.optimizer.method import Method
from lathe.optimizer.noise_models.failure import SELECTOR, Checks
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.point import Indices, Point
from lathe.optimizer.search.best_first import Agenda
from lathe.optimizer.search.bounds import SMALL_INPUT, Bounds, Nodes
from lathe.optimizer.search.effort import counted
from lathe.optimizer.search.methods import methods, surcharges
from lathe.optimizer.search.rings import Rings, Structure, ring_tree, shapes, take
from lathe.optimizer.search.space import gadgets, space_goal
from lathe.optimizer.search.switches import NO_SWITCH, switches

BOOTSTRAP_KEY, BOOTSTRAP_ROUNDING = map(SOURCES.index, ("bootstrap_key", "bootstrap_rounding"))
SAFETY = 1e-6
"""Bits kept in hand, so that rounding in the tabulated formulas cannot pass a set that the plain ones fail."""
TIE_BREAK = 1e-13
"""The share by which each demand is made dearer than the one before, so that the earlier wins a tie."""
FIRST_BATCH = 24
FIRST_ROOTS = 5
"""The roots in the first batch. Each has about a hundred children, so few are opened until there is a ceiling to prune
those with.
"""
FEW_NODES = 4
_STEPS = np.array([0, 1, 2, 3, 4, 6, 9, 14, 22, 36, 60, 100, 200, 500, 2**20])[:, None]
"""The edges of the ranges of n that a leaf tries at once, from its lower bound, in strides of its row."""
_SINGLES = 4
"""How many of the first ranges in `_STEPS` hold a single n."""


@dataclass(frozen=True)
class Solution:
    index: int
    """Which of the demands was the cheapest to meet."""
    parameters: Parameters
    cost: float


def cheapest(demands: Sequence[Demand], goal: Goal, ceiling: float = inf) -> Solution | None:
    """The cheapest way to meet any one of the demands for less than `ceiling`. Of equals, the earlier demand wins.

    It is exact: nothing is cut short.
    """
    found = _search(demands, goal, ceiling)
    if found and goal.cost_model == "key-size" and found.parameters.cbs_level > 1:
        # Those levels add nothing to the keys, so time decides among them.
        timed = replace(goal, cost_model="time", max_key_bytes=round(found.cost))
        if fastest := _search([demands[found.index]], timed, inf):
            return replace(found, parameters=fastest.parameters)
    return found


def _search(demands: Sequence[Demand], goal: Goal, ceiling: float) -> Solution | None:
    agenda: Agenda[Callable[[], Solution]] = Agenda(ceiling)
    for turn in _turns(demands, goal, agenda):
        for family, served in turn:
            family.start(served)
        agenda.run()
    return agenda.best() if agenda.best else None


def families(demands: Sequence[Demand], goal: Goal, ceiling: float) -> list[tuple["Family", Indices]]:
    """Returns each family with its `leaves` under the ceiling. The demands must need no conversion key."""
    turns = _turns(demands, goal, Agenda(ceiling))
    return [(family, family.leaves(served)) for turn in turns for family, served in turn]


def _turns(
    demands: Sequence[Demand], goal: Goal, agenda: Agenda[Callable[[], Solution]]
) -> Iterator[list[tuple["Family", Indices]]]:
    """Yields, for each method of rotation, its families with the demands that they serve."""
    alike: dict[Structure, list[int]] = {}
    for index, demand in enumerate(demands):
        if not _too_many_selectors(demand, goal):
            alike.setdefault(_structure(demand), []).append(index)
    turns: dict[Method, list[tuple[Structure, list[int], Bounds]]] = {}
    for structure, indices in alike.items():
        bounds = Bounds([demands[index] for index in indices], 1 + TIE_BREAK * np.array(indices), goal)
        for method in methods(goal, structure.rotates, structure.switches):
            turns.setdefault(method, []).append((replace(structure, method=method), indices, bounds))
    for turn in turns.values():
        yield [
            (Family(structure, indices, bounds, agenda), served)
            for structure, indices, bounds in turn
            if (served := _served(structure, bounds)).size
        ]


def _served(structure: Structure, bounds: Bounds) -> Indices:
    """The demands that the structure's method can run, less those for which the classic one is surely better."""
    method, goal = structure.method, bounds.goal
    served = np.array([demand.suits(method) for demand in bounds.demands])
    if method.unfolding > 1 and goal.allows("unfolding", 1):
        operations, table = surcharges(_priced_goal(goal, method), structure)
        served &= (np.einsum("od,oc->dc", list(map(bounds.amounts, operations)), table) < 0).any(axis=1)
    return np.flatnonzero(served)


@lru_cache(maxsize=256)
def _priced_goal(goal: Goal, method: Method) -> Goal:
    return replace(space_goal(goal), idle=goal.idle) if method.unfolding > 1 else space_goal(goal)


def _too_many_selectors(demand: Demand, goal: Goal) -> bool:
    """Whether the demand misses the target at any parameters. Nothing is claimed of a heavy tail past its depth, so
    enough roundings with one do that.
    """
    if goal.tail_depth is None or goal.per_bootstrap:
        return False
    roundings = sum(check.count for check in demand.checks if check.noise.item(SELECTOR))
    return bool(roundings >= 2 ** (goal.log2_p_fail - SAFETY + goal.tail_depth))


def _structure(demand: Demand) -> Structure:
    pairs = {(check.noise.item(BOOTSTRAP_KEY), check.noise.item(BOOTSTRAP_ROUNDING)) for check in demand.checks}
    shares = [1.0, *(max(round(key / rest, 9), 4.0**-12) if rest else 4.0**12 for key, rest in pairs if key != rest)]
    extremes = {4.0 ** floor(log(min(shares), 4)), 4.0 ** ceil(log(max(shares), 4))}
    return Structure(demand.rotates, demand.switches, demand.conversion, demand.boxes, tuple(sorted(extremes)))


class Family:
    """The search over demands of one structure."""

    def __init__(
        self, structure: Structure, indices: list[int], bounds: Bounds, agenda: Agenda[Callable[[], Solution]]
    ) -> None:
        self.goal, self.agenda, self.indices, self.bounds = bounds.goal, agenda, indices, bounds
        self.tree = ring_tree(_priced_goal(self.goal, structure.method), structure)
        self.switches = switches(space_goal(self.goal), structure.method) if structure.switches else NO_SWITCH
        self.checks: dict[int, Checks] = {}

    def start(self, demands: Indices) -> None:
        if self.tree.roots is not None and self.switches.noise.size:
            if effort := counted():
                effort.points += len(demands) * self._size()
            self._bound(self.tree.roots, demands)

    def leaves(self, demands: Indices) -> Indices:
        """Returns all that no bound rules out, as rows of a demand, a ring, a key-switch level and
        a lower bound on n.
        """
        roots, none = self.tree.roots, np.empty((4, 0), np.intp)
        if roots is None or not self.switches.noise.size:
            return none
        ideal = self.switches.ideal
        if (nodes := self.bounds.nodes(roots, demands, ideal.dimensions[0], self.agenda.ceiling)) is None:
            return none
        nodes, rows, ns = self._levels(*self._settled(nodes, self.bounds.raised(nodes, ideal, 0, 0)))
        kept = self.bounds.cost(nodes, self.switches, rows, ns) < self.agenda.ceiling
        return np.stack([nodes.demand, nodes.ring, rows, ns])[:, kept]

    def _size(self) -> float:
        """Counts the choices of all parameters for one demand."""
        space, structure = space_goal(self.goal), self.tree.structure
        grids = [
            *self.tree.grids.values(),
            *(gadgets(space, name) for name in ("pbs",) * structure.rotates + ("ks",) * structure.switches),
        ]
        rings = shapes(space, structure.method.glwe_secret).k.size
        return float(rings * self.switches.dimensions.size * prod(grid.level.size for grid in grids))

    def _bound(self, rings: Rings, demands: Indices) -> None:
        ideal = self.switches.ideal
        if (nodes := self.bounds.nodes(rings, demands, ideal.dimensions[0], self.agenda.ceiling)) is None:
            return
        ns = self.bounds.raised(nodes, ideal, 0, 0)
        costs = self.bounds.cost(nodes, ideal, 0, ns)
        root = rings is self.tree.roots
        if not rings.still_open:
            self.agenda.add(
                costs, lambda at: self._choose_switch(rings, nodes.take(at), ns[at]), FIRST_BATCH, 1024, not root
            )
            return
        least = np.full(len(rings.points.k), inf)
        np.minimum.at(least, nodes.ring, costs)

        def branch(batch: Indices) -> None:
            chosen = np.zeros(len(least), bool)
            chosen[batch] = True
            at = np.flatnonzero(chosen[nodes.ring] & (costs < self.agenda.ceiling))
            left = nodes.take(at) if root else self._settled(nodes.take(at), ns[at])[0]
            if not left.ring.size:
                return
            batch, open_demands = (np.flatnonzero(np.bincount(each)) for each in (left.ring, left.demand))
            self._bound(self.tree.children(rings, batch, self.bounds.most_cmux[open_demands].max()), open_demands)

        first = FIRST_ROOTS if root and self.agenda.ceiling == inf else FIRST_BATCH
        self.agenda.add(least, branch, first, 2 * FIRST_BATCH if root else 256, not root)

    def _choose_switch(self, rings: Rings, nodes: Nodes, ns: Indices) -> None:
        """Finds the optimum of each node, or proves it no better than the best so far."""
        nodes, ns = self._settled(nodes, ns)
        if not ns.size:
            return
        nodes, rows, ns = self._levels(nodes, ns)
        costs, width = self.bounds.cost(nodes, self.switches, rows, ns), 4
        while (kept := np.flatnonzero(costs < self.agenda.ceiling)).size:
            kept = kept[np.argsort(costs[kept], kind="stable")]
            kept = kept[nodes.demand[kept] == nodes.demand[kept[0]]][:width]
            leaves = nodes.take(kept)
            ns[kept], passes = self._try(rings, leaves, rows[kept], ns[kept])
            if (found := kept[passes]).size:
                exact = self.bounds.cost(nodes.take(found), self.switches, rows[found], ns[found], onwards=False)
                if exact.min() < self.agenda.ceiling:
                    self.agenda.ceiling, best = float(exact.min()), found[exact.argmin()]
                    ring, place = take(rings.points, nodes.ring[best]), (int(rows[best]), int(ns[best]))
                    demand = int(nodes.demand[best])
                    self.agenda.best = partial(self._solution, self.agenda.ceiling, demand, ring, *place)
                ns[found] += self.switches.strides[rows[found]]
            costs[kept], width = self.bounds.cost(leaves, self.switches, rows[kept], ns[kept]), min(4 * width, 2048)

    def _levels(self, nodes: Nodes, ns: Indices) -> tuple[Nodes, Indices, Indices]:
        """Pairs each node with each level of key switch that it can afford, and bounds n for that level."""
        rows = np.arange(len(self.switches.noise))[:, None]
        ns = self.switches.offered_from(rows, ns)
        rows, kept = np.nonzero(self.bounds.cost(nodes, self.switches, rows, ns) < self.agenda.ceiling)
        nodes, ns = nodes.take(kept), ns[rows, kept]
        for _ in range(2):
            ns = self.bounds.raised(nodes, self.switches, rows, ns)
        return nodes, rows, ns

    def _settled(self, nodes: Nodes, ns: Indices) -> tuple[Nodes, Indices]:
        """Raises n under the ideal key switch until few nodes move, and drops those that pass the ceiling."""
        ideal = self.switches.ideal
        while True:
            before, ns = ns, self.bounds.raised(nodes, ideal, 0, ns)
            kept = np.flatnonzero(self.bounds.cost(nodes, ideal, 0, ns) < self.agenda.ceiling)
            moved, nodes, ns = np.count_nonzero((ns > before)[kept]), nodes.take(kept), ns[kept]
            if moved <= FEW_NODES:
                return nodes, ns

    def _try(self, rings: Rings, leaves: Nodes, rows: Indices, ns: Indices) -> tuple[Indices, Indices]:
        """Raises the bound on n of leaves of one demand, and says which of them meet the goal there.

        A range of n is ruled out if it fails with the ring's noise at its start and the key switch's at its end.
        """
        demand, dimensions = int(leaves.demand[0]), self.switches.dimensions
        if demand not in self.checks:
            self.checks[demand] = Checks.of(self.bounds.demands[demand].checks)
        checks, strides = self.checks[demand], self.switches.strides[rows]
        edges = ns + _STEPS * strides
        starts, ends = (np.minimum(each, len(dimensions) - 1) for each in (edges[:-1], edges[1:] - strides))

        fixed, growth = rings.noise.take(leaves.ring, axis=-1)[:, :, None]
        variances = fixed + dimensions[starts] * growth
        if self.bounds.inflation is not None:
            variances[SELECTOR] *= self.bounds.inflation[demand, rings.points.cbs.level[leaves.ring].astype(np.intp)]
        if self.switches is not NO_SWITCH:
            switched = leaves.dimension - dimensions[ends] if self.switches.shared else leaves.dimension
            variances[KEY_SWITCH] = switched.clip(min=1) * self.switches.noise[rows, ends]
            variances[SMALL_INPUT] = 4.0 ** self.switches.log2_stds[ends]
        sizes = np.tile(rings.points.N[leaves.ring], len(starts))
        failures = checks.log2_failures(variances.reshape(len(SOURCES), -1), sizes, self.goal.tail_depth)
        possible = checks.log2_total(failures, self.goal.per_bootstrap) <= self.goal.log2_p_fail - SAFETY

        if effort := counted():
            effort.tried += possible.size

        first = np.vstack([possible.reshape(starts.shape), np.ones_like(ns, dtype=bool)]).argmax(axis=0)
        found = edges[first, np.arange(len(ns))]
        return found, np.flatnonzero((first < _SINGLES) & (found < len(dimensions)))

    def _solution(self, cost: float, demand: int, ring: Point, row: int, n: int) -> Solution:
        return Solution(
            self.indices[demand], self.parameters(ring, row, n), cost / float(self.bounds.handicaps[demand])
        )

    def parameters(self, ring: Point, row: int, n: int) -> Parameters:
        target, dimension = self.goal.target, int(ring.k * ring.N)
        glwe_log2_std = float(target.log2_stds([dimension], self.goal.security, ring.method.glwe_secret)[0])
        switched = self.switches is not NO_SWITCH
        chosen = {"pbs": ring.pbs, "pack": ring.pack, "cbs": ring.cbs}
        return Parameters(
            lwe_dimension=int(self.switches.dimensions[n]) if switched else dimension,
            glwe_dimension=int(ring.k),
            polynomial_size=int(ring.N),
            lwe_log2_std=float(self.switches.log2_stds[n]) if switched else glwe_log2_std,
            glwe_log2_std=glwe_log2_std,
            modulus_switch=target.modulus_switch,
            noise=target.distribution,
            reproducible=self.goal.reproducible,
            circuit_bootstrap=ring.conversion if ring.conversion in ("classic", "refined") else None,
            **vars(ring.method),
            **self.switches.choice(row, n),
            **{f"{name}_base_log": int(gadget.base_log) for name, gadget in chosen.items()},
            **{f"{name}_level": int(gadget.level) for name, gadget in chosen.items()},
        )
