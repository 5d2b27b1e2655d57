"""The search space, with its dominated parts removed and its formulas tabulated.

Parameters fall into two groups that meet only in n and kN. A *ring* is (k, N) with the decompositions that work in
it; its noise and cost are affine in n. A *switch* is n with the key switch's level.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lathe.optimizer.cost_models import CostModel, KeySize
from lathe.optimizer.demand import SOURCES
from lathe.optimizer.goal import Goal
from lathe.optimizer.point import Conversion, Floats, Gadget, Number, Point, fits_32_bits
from lathe.optimizer.search.pareto import useful_gadgets

WORD_BITS = {"pbs": 64, "ks": 64, "pack": 64, "cbs": 63}
"""The bits that each decomposition may fill. A circuit bootstrap needs half of its last weight."""
FOURIER_BASE_LOG = 32
"""The widest digit that a product in doubles takes."""
MOST_TAIL_INFLATION = 2.0**10


@dataclass(frozen=True)
class Structure:
    """All that the space depends on in a demand."""

    rotates: bool
    switches: bool
    conversion: Conversion | None = None
    boxes: int = 1
    key_shares: tuple[float, ...] = (1.0,)
    """The extremes of the weight on a bootstrap's key noise, relative to that on the rest of its noise."""


@dataclass(frozen=True)
class Affine:
    """fixed + n * growth, by name. Each is an array over the rings."""

    fixed: dict[str, Floats]
    growth: dict[str, Floats]


@dataclass(frozen=True)
class Rings:
    points: Point
    log2_stds: Floats
    noise_fixed: Floats
    """By source and ring."""
    noise_growth: Floats
    prices: Affine
    key_bytes: Affine


@dataclass(frozen=True)
class Switches:
    """Arrays by level and n, for each input coefficient. With no key switch, there is one free, silent entry."""

    points: Point
    log2_stds: Floats
    noise: Floats
    prices: dict[str, Floats]
    key_bytes: Floats


def space_goal(goal: Goal) -> Goal:
    """The goal less what the space does not depend on, as a cache key."""
    return replace(goal, log2_p_fail=-128, per_bootstrap=False, max_key_bytes=None)


def take(points: Point, rows: Any) -> Point:
    """Indexes every array of a point."""

    def pick(value: Any) -> Any:
        if isinstance(value, Gadget):
            return Gadget(pick(value.base_log), pick(value.level))
        return value[rows] if isinstance(value, np.ndarray) else value

    return Point(**{field.name: pick(getattr(points, field.name)) for field in fields(points)})


def _allowed(goal: Goal, name: str, low: int, high: int) -> Floats:
    for bounded, least, most in goal.bounds:
        if bounded == name:
            low, high = max(low, least), min(high, most)
    return np.arange(low, high + 1, dtype=float)


def _grid(goal: Goal, name: str) -> tuple[Gadget, Floats]:
    """Every decomposition, by level and base, and +inf where its digits pass the word."""
    bases = _allowed(goal, f"{name}_base_log", 1, WORD_BITS[name] if name == "ks" else FOURIER_BASE_LOG)
    levels = _allowed(goal, f"{name}_level", 1, WORD_BITS[name])[:, None]
    return Gadget(bases, levels), np.where(bases * levels <= WORD_BITS[name], 0.0, np.inf)


def _branch(points: Point, goal: Goal, name: str, extremes: Callable[[Point], list[Number]]) -> Point:
    """Each point, once for each of its useful decompositions of that name."""
    grid, invalid = _grid(goal, name)
    if not invalid.size or not points.k.size:
        return replace(take(points, slice(0)), **{name: Gadget(np.zeros(0), np.zeros(0))})  # type: ignore[arg-type]
    # Most of the grid is past the word, so the formulas see only the rest.
    valid = np.nonzero(invalid == 0)
    flat = Gadget(grid.base_log[valid[1]], grid.level[valid[0], 0])
    noises = []
    for noise in extremes(replace(take(points, (slice(None), None)), **{name: flat})):  # type: ignore[arg-type]
        noises.append(np.full((len(points.k), *invalid.shape), np.inf))
        noises[-1][:, valid[0], valid[1]] = noise
    rows, levels, bases = np.nonzero(useful_gadgets(*noises))
    return replace(take(points, rows), **{name: Gadget(grid.base_log[bases], grid.level[levels, 0])})  # type: ignore[arg-type]


def _shapes(goal: Goal) -> tuple[Floats, Floats]:
    """(k, N). Once kN allows the least noise there is, a larger k only adds noise and cost."""
    target, shapes = goal.target, []
    ranks = _allowed(goal, "glwe_dimension", *target.glwe_dimensions)
    for size in (2**power for power in range(target.log2_sizes[0], target.log2_sizes[1] + 1)):
        log2_stds = target.log2_stds(ranks.astype(int) * size, goal.security)
        keep = np.isfinite(log2_stds) & (log2_stds < np.concatenate([[np.inf], log2_stds[:-1]]))
        keep &= 8 * (ranks * size + 1) <= (goal.max_ciphertext_bytes or np.inf)
        shapes += [(rank, size) for rank in ranks[keep] if goal.allows("polynomial_size", size)]
    columns = np.array(shapes, dtype=float).reshape(-1, 2)
    return columns[:, 0], columns[:, 1]


def _ring_points(goal: Goal, structure: Structure) -> Point:
    model, target = goal.target.noise, goal.target
    k, size = _shapes(goal)
    variance = 4.0 ** target.log2_stds((k * size).astype(int), goal.security)
    points = Point(k=k, N=size, glwe_variance=variance, centered=target.modulus_switch == "centered")
    points = replace(points, conversion=structure.conversion, boxes=structure.boxes)

    def rotation(x: Point) -> list[Number]:
        key, rounding, fft = model.external_product(x, x.pbs, selected=0.5)
        return [share * key + rounding + fft for share in structure.key_shares]

    def conversion(x: Point) -> list[Number]:
        return [{"packing": model.packing, "classic": model.classic_rows}.get(x.conversion or "", model.refined_rows)(x)]

    def cmux(x: Point) -> list[Number]:
        least, most = (model.variances(replace(x, n=n)) for n in target.lwe_dimensions)
        return [least["selector"] + least["cmux"], MOST_TAIL_INFLATION * most["selector"] + most["cmux"]]

    if structure.rotates:
        points = _branch(points, goal, "pbs", rotation)
    if structure.conversion is not None:
        points = _branch(points, goal, "pack", conversion)
    if structure.conversion in ("classic", "refined"):
        points = _branch(points, goal, "cbs", cmux)
    return points


@lru_cache(maxsize=32)
def rings(goal: Goal, structure: Structure) -> Rings:
    points = _ring_points(goal, structure)
    dimensions = points.k * points.N
    if structure.rotates and not structure.switches:
        points = take(points, np.array([goal.allows("lwe_dimension", n) for n in dimensions], dtype=bool))
        dimensions = points.k * points.N

    def affine(formula: Callable[[Point], dict[str, Number]]) -> Affine:
        ones = np.ones_like(dimensions)
        if not structure.switches:
            fixed = formula(replace(points, n=dimensions * structure.rotates))
            return Affine({name: value * ones for name, value in fixed.items()}, {})
        fixed, far = formula(points), formula(replace(points, n=1024))
        growth = {name: (far[name] - value) / 1024 * ones for name, value in fixed.items()}
        return Affine(
            {name: value * ones for name, value in fixed.items() if np.any(value)},
            {name: value for name, value in growth.items() if np.any(value)},
        )

    noise, silent = affine(goal.target.noise.variances), np.zeros_like(dimensions)
    noise.fixed.pop("key_switch", None)  # That is the other group's.
    fixed, growth = (np.array([part.get(source, silent) for source in SOURCES]) for part in (noise.fixed, noise.growth))
    log2_stds = goal.target.log2_stds(dimensions.astype(int), goal.security)
    return Rings(points, log2_stds, fixed, growth, affine(goal.costs.ring_prices), affine(KeySize().ring_prices))


@lru_cache(maxsize=16)
def switches(goal: Goal, used: bool) -> Switches:
    if not used:
        zero = np.zeros((1, 1))
        return Switches(Point(n=zero, lwe_variance=zero, ks=Gadget(zero, zero)), zero[0], zero, {}, zero)
    target = goal.target
    dimensions = _allowed(goal, "lwe_dimension", *target.lwe_dimensions)
    log2_stds = target.log2_stds(dimensions.astype(int), goal.security)
    dimensions, log2_stds = dimensions[np.isfinite(log2_stds)], log2_stds[np.isfinite(log2_stds)]
    grid, invalid = _grid(goal, "ks")

    def point(base_log: Number, level: Number) -> Point:
        gadget = Gadget(base_log, level)
        narrow = fits_32_bits(log2_stds, gadget) & target.narrow_switch
        return Point(n=dimensions, lwe_variance=4.0**log2_stds, ks=gadget, narrow=narrow)

    # The least noisy base of each level and n. A level is of use if, for some n, it beats those below it.
    levels, bases, least = [], [], np.full(len(dimensions), np.inf)
    for level, fitting in zip(grid.level[:, 0], invalid == 0, strict=True):
        if fitting.any():
            noise = target.noise.key_switch(point(grid.base_log[fitting, None], level))
            if (noise.min(axis=0) < least).any():
                levels.append(level)
                bases.append(grid.base_log[fitting][noise.argmin(axis=0)])
                least = np.minimum(least, noise.min(axis=0))
    shape = (len(levels), len(dimensions))
    points = point(np.reshape(bases, shape), np.broadcast_to(np.array(levels)[:, None], shape))
    points = replace(points, n=np.broadcast_to(dimensions, shape), lwe_variance=np.broadcast_to(4.0**log2_stds, shape))

    def prices(model: CostModel) -> dict[str, NDArray[np.float64]]:
        return model.switch_prices(points)

    return Switches(points, log2_stds, target.noise.key_switch(points), prices(goal.costs), prices(KeySize())["keys"])
