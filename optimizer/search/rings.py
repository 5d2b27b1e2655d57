"""The other half of the search space: a ring is (k, N) with the decompositions that work in it.

Its noise and cost are affine in n. Rings form a tree: the roots fix (k, N) and the bootstrap's decomposition, their
children that of the circuit bootstrap, and theirs that of the conversion key. What is still open is given the noise
of its quietest choice and the price of its cheapest, so a ring bounds all that descend from it.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from lathe.optimizer.cost_models import KeySize
from lathe.optimizer.demand import SOURCES
from lathe.optimizer.goal import Goal
from lathe.optimizer.limbs import limb_count
from lathe.optimizer.method import CLASSIC, Method
from lathe.optimizer.parameters import LARGEST_DIMENSION
from lathe.optimizer.point import MAKING_GGSWS, Conversion, Floats, Gadget, Indices, Number, Point
from lathe.optimizer.search.pareto import Mask, useful_bases, useful_gadgets
from lathe.optimizer.search.space import allowed, gadgets, space_goal
from lathe.optimizer.security import Secret

MOST_TAIL_INFLATION = 2.0**10
MOST_STEPS = 24
_SAMPLES = np.array([[0.0], [1024.0]])
"""The two values of n that fix an affine function."""
_COLUMN = (slice(None), None)
_FIELDS = [field.name for field in fields(Point)]


@dataclass(frozen=True)
class Structure:
    """All that the rings depend on in a demand."""

    rotates: bool
    switches: bool
    conversion: Conversion | None = None
    boxes: int = 1
    key_shares: tuple[float, ...] = (1.0,)
    """The extremes of the weight on a bootstrap's key noise, relative to that on the rest of its noise."""
    method: Method = CLASSIC


@dataclass(frozen=True)
class Ladder:
    """The levels that are open to the circuit bootstrap of each ring. A quieter CMux takes more, and each costs."""

    noise: Floats
    """The least variance of one CMux, by the most levels that are added to the fewest, and by ring."""
    prices: Floats
    """The least that one more level adds to the prices of the rings."""

    def steps_within(self, most_cmux: Floats, rings: Indices) -> Indices:
        """The levels that must be added, by limit and by ring, counted up to `MOST_STEPS`."""
        noise = self.noise[:MOST_STEPS].take(rings, axis=-1)
        return np.asarray((noise[:, None] > most_cmux[:, None]).view(np.int8).sum(axis=0, dtype=np.int8))


@dataclass(frozen=True)
class Rings:
    """A batch of rings with their noise and prices. In each table, the first axis holds the value at n = 0 and the
    growth with n, and the last is the ring.
    """

    points: Point
    still_open: tuple[str, ...]
    noise: Floats
    """The variance of each source."""
    operations: tuple[str, ...]
    prices: Floats
    """The price of each operation."""
    cheapest: Point
    """The points with the cheapest choice of what is still open, at both samples of n."""
    ladder: Ladder | None
    """The levels that the circuit bootstrap may take, or None once its decomposition is fixed."""

    @cached_property
    def key_bytes(self) -> Floats:
        return _affine([KeySize().ring_prices(self.cheapest)["keys"]], len(self.points.k))[:, 0]

    @cached_property
    def log2_sizes(self) -> Indices:
        return np.asarray(np.log2(self.points.N), np.intp)


def take(points: Point, rows: Any) -> Point:
    """Indexes every array of a point."""

    def pick(value: Any) -> Any:
        if isinstance(value, Gadget):
            return Gadget(pick(value.base_log), pick(value.level))
        return value[rows] if isinstance(value, np.ndarray) else value

    return Point(*[pick(getattr(points, name)) for name in _FIELDS])


class RingTree:
    def __init__(self, goal: Goal, structure: Structure) -> None:
        self.goal, self.structure, self.model = goal, structure, goal.target.noise
        selects = structure.conversion in MAKING_GGSWS
        self.grids = {name: gadgets(goal, name) for name in ("cbs",) * selects + ("pack",) * bool(structure.conversion)}
        if structure.conversion == "sent":  # It has no key.
            self.grids["pack"] = Gadget(np.zeros(1), np.zeros(1))
        method, space = structure.method, space_goal(goal)
        points = _bootstraps(space, structure.rotates, structure.key_shares, replace(method, seeded_keys=0))
        points = replace(points, boxes=structure.boxes, method=method)
        points = replace(points, conversion=structure.conversion)
        if structure.rotates and not structure.switches:
            fits = [goal.allows("lwe_dimension", n) and n % method.width == 0 for n in points.k * points.N]
            points = take(points, np.array(fits, dtype=bool))
        self.roots: Rings | None = None
        if points.k.size and all(grid.level.size for grid in self.grids.values()):
            if structure.conversion is not None:
                self.shapes = replace(
                    shapes(space, method.glwe_secret), conversion=points.conversion, boxes=points.boxes
                )
                self.packs = self._useful_packs(self.shapes)
                points = replace(points, pack=take(self.packs, self._packs_of(points)[1] - 1).pack)
            self.roots = self._tabulate(points, tuple(self.grids))

    def children(self, rings: Rings, rows: Indices, most_cmux: float) -> Rings:
        """Returns the children of those rings, less those whose CMux surely has a variance over `most_cmux`."""
        points = take(rings.points, rows)
        points = self._with_cbs(points, most_cmux) if rings.still_open[0] == "cbs" else self._with_pack(points)
        return self._tabulate(points, rings.still_open[1:])

    def _useful_packs(self, rings: Point) -> Point:
        """Returns the useful decompositions of the conversion key for each shape, from the noisiest to the quietest."""
        grid = self.grids["pack"]
        x = replace(take(rings, _COLUMN), pack=grid)
        noise, inputs = self.model.conversion(x), x.k * x.N if x.conversion == "packing" else x.k
        useful = useful_gadgets(grid.level, noise[None], limb_count(x, grid, inputs))
        return take(_branch(rings, "pack", grid, useful), np.lexsort((-noise[useful], np.nonzero(useful)[0])))

    def _packs_of(self, points: Point) -> tuple[Indices, Indices]:
        """Returns where the decompositions of each point's shape start and end in `packs`."""
        ours, theirs = _shape_rank(self.packs), _shape_rank(points)
        return np.searchsorted(ours, theirs), np.searchsorted(ours, theirs, side="right")

    def _with_pack(self, points: Point) -> Point:
        starts, ends = self._packs_of(points)
        rows, offsets = np.nonzero(np.arange((ends - starts).max(initial=0)) < (ends - starts)[:, None])
        return replace(take(points, rows), pack=take(self.packs, starts[rows] + offsets).pack)

    def _with_cbs(self, points: Point, most_cmux: float) -> Point:
        """Branches on the circuit bootstrap's decomposition.

        A CMux brings `selector` and `cmux` in equal weights, but the first varies with n, the conversion key and the
        allowance for its tail. That allowance falls with the level, so no level is dominated.
        """
        grid, quiet = self.grids["cbs"], self._quiet_cmux(points)
        noisiest = take(self.packs, self._packs_of(points)[0][:, None]).pack
        x = replace(take(points, _COLUMN), n=self.goal.target.lwe_dimensions[1], pack=noisiest)
        noisy = quiet + MOST_TAIL_INFLATION * self.model.ggsw(x) * grid.digits
        return _branch(
            points,
            "cbs",
            grid,
            useful_bases(grid.level, np.stack([quiet, noisy]), limb_count(x, grid, x.k + 1)) & (quiet <= most_cmux),
        )

    def _quiet_cmux(self, points: Point) -> Floats:
        """The least that `selector` and `cmux` add up to, by point and by decomposition."""
        x = replace(take(points, _COLUMN), n=self.goal.target.lwe_dimensions[0], cbs=self.grids["cbs"])
        own = self._cmux_by_shape[np.searchsorted(_shape_rank(self.shapes), _shape_rank(points))]
        return np.asarray(self.model.ggsw(x) * x.cbs.digits + own)

    @cached_property
    def _cmux_by_shape(self) -> Floats:
        return np.asarray(self.model.cmux(replace(take(self.shapes, _COLUMN), cbs=self.grids["cbs"])))

    def _tabulate(self, points: Point, still_open: tuple[str, ...]) -> Rings:
        x = replace(points, n=_SAMPLES)
        if not self.structure.switches:
            x = replace(points, n=points.k * points.N * self.structure.rotates, lwe_variance=points.glwe_variance)
        cheapest: dict[str, Any] = {name: Gadget(1, self.grids[name].level[0]) for name in still_open}
        cheap = replace(x, **cheapest)
        noise = self.model.variances(replace(cheap, pack=x.pack))
        noise["key_switch"] = 0.0
        ladder = self._ladder(points, cheap) if "cbs" in still_open else None
        if ladder:
            noise |= {"selector": 0.0, "cmux": ladder.noise[-1]}
        prices, count = self.goal.costs.ring_prices(cheap), len(points.k)
        return Rings(
            points,
            still_open,
            _affine([noise.get(source, 0.0) for source in SOURCES], count),
            tuple(prices),
            _affine(list(prices.values()), count),
            cheap,
            ladder,
        )

    def _ladder(self, points: Point, cheap: Point) -> Ladder:
        """Tabulates what more levels of the circuit bootstrap gain and cost. Prices are affine in the level, but for
        the limbs of exact products, which only add to each step.
        """
        levels = self.grids["cbs"].level
        by_level = np.minimum.reduceat(self._quiet_cmux(points), np.unique(levels, return_index=True)[1], axis=-1)
        low, high = (
            _affine(list(self.goal.costs.ring_prices(x).values()), len(points.k))
            for x in (replace(cheap, cbs=Gadget(1, level), exact=False) for level in (1, 2))
        )
        return Ladder(np.minimum.accumulate(by_level.T.copy()), (high - low) * (1 - 1e-9))


@lru_cache(maxsize=256)
def ring_tree(goal: Goal, structure: Structure) -> RingTree:
    return RingTree(goal, structure)


def _shape_rank(x: Point) -> Floats:
    """Returns a key for each (k, N), which grows in the order of `shapes`."""
    return np.asarray(x.N * 128 + x.k)


def _affine(values: list[Number], count: int) -> Floats:
    table = np.empty((2, len(values), count))
    for row, value in enumerate(values):
        table[:, row] = value
    table[1] -= table[0]
    table[1] /= _SAMPLES[1, 0]
    return table


def _branch(points: Point, name: str, grid: Gadget, useful: Mask) -> Point:
    """Repeats each point once for each of its useful decompositions."""
    rows, columns = np.nonzero(useful)
    chosen: dict[str, Any] = {name: Gadget(grid.base_log[columns], grid.level[columns])}
    return replace(take(points, rows), **chosen)


@lru_cache(maxsize=16)
def shapes(goal: Goal, secret: Secret) -> Point:
    """Returns the secure shapes (k, N) that the goal allows, by N and then k. Once kN allows the least noise there is,
    a larger k only adds noise and cost.
    """
    target = goal.target
    sizes = 2.0 ** np.arange(target.log2_sizes[0], target.log2_sizes[1] + 1)
    sizes = sizes[[goal.allows("polynomial_size", size) for size in sizes]]
    ranks, sizes = np.meshgrid(allowed(goal, "glwe_dimension", *target.glwe_dimensions), sizes)
    log2_stds = target.log2_stds((ranks * sizes).astype(int).ravel(), goal.security, secret).reshape(ranks.shape)
    keep = np.isfinite(log2_stds) & (8 * (ranks * sizes + 1) <= (goal.max_ciphertext_bytes or np.inf))
    # With no key switch, a bound on n or an unfolding restricts kN.
    if all(name not in ("lwe_dimension", "unfolding") for name, _, _ in goal.bounds):
        keep[:, 1:] &= log2_stds[:, 1:] < log2_stds[:, :-1]
    centered = target.modulus_switch == "centered"
    return Point(
        k=ranks[keep], N=sizes[keep], glwe_variance=4.0 ** log2_stds[keep], centered=centered, exact=goal.reproducible
    )


@lru_cache(maxsize=64)
def _bootstraps(goal: Goal, rotates: bool, key_shares: tuple[float, ...], method: Method) -> Point:
    rings, grid = shapes(goal, method.glwe_secret), gadgets(goal, "pbs")
    if not rotates:
        return rings
    # The noise is proportional to n, but for a constant with automorphisms or exact products. Then both ends count.
    ends: tuple[int, ...] = (1, LARGEST_DIMENSION) if goal.reproducible else (1,)
    if method.key_distribution == "ternary":
        ends = goal.target.lwe_dimensions
    x = replace(take(rings, _COLUMN), pbs=grid, method=method)
    parts = [goal.target.noise.rotation(replace(x, n=n)) for n in ends]
    extremes = np.stack([share * key + rounding + fft for key, rounding, fft in parts for share in key_shares])
    return _branch(rings, "pbs", grid, useful_gadgets(grid.level, extremes, limb_count(x, grid, x.k + 1)))
