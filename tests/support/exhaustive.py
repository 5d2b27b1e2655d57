"""An exhaustive search: the plain formulas at every point of a bounded space, with no pruning and no bounds."""

import itertools
from dataclasses import replace
from math import inf, log

import numpy as np
from scipy.special import logsumexp
from scipy.stats import norm

from lathe.optimizer.cost_models import KeySize, total_cost
from lathe.optimizer.demand import SOURCES, Demand
from lathe.optimizer.goal import Goal
from lathe.optimizer.method import Method
from lathe.optimizer.point import Gadget, Point

SAFETY = 1e-6
PRODUCT_DEPTH = 544


def values(goal: Goal, name: str, low: int, high: int) -> list[int]:
    return [value for value in range(low, high + 1) if goal.allows(name, value)]


def decompositions(goal: Goal, name: str, used: bool, axis: int) -> Gadget:
    pairs = [(0, 0)]
    if used:
        bases = values(goal, f"{name}_base_log", 1, 64 if name == "ks" else 32)
        pairs = itertools.product(bases, values(goal, f"{name}_level", 1, 64))
        pairs = [(base, level) for base, level in pairs if base * level <= (63 if name == "cbs" else 64)]
    columns = np.array(pairs, dtype=float).reshape(-1, 2).T
    return Gadget(*columns.reshape(2, len(pairs), *[1] * axis))


def methods(demand: Demand, goal: Goal):
    """Those of the documented space, for a demand that rotates."""
    if not (goal.target.all_methods and demand.rotates):
        yield Method()
        return
    bounded = {name for name, _, _ in goal.bounds}
    unfolds = goal.keys == "binary" and not goal.reproducible and (goal.cost_model == "time" or "unfolding" in bounded)
    seeds = goal.cost_model == "key-size" or goal.max_key_bytes is not None or "seeded_keys" in bounded
    lengths = values(goal, "block_length", 2, 6) if goal.keys == "block-binary" else [1]
    widths, counts = values(goal, "unfolding", 1, 4 if unfolds else 1), values(goal, "seeded_keys", 0, 2 * seeds)
    for length, width, seeded in itertools.product(lengths, widths, counts):
        classic = goal.keys == "binary" and width == 1
        extends = goal.keys != "ternary" and seeded < 2 and (width == 1 or not demand.work["wide_extension"])
        if (classic or seeded < 2) and (extends or not demand.extends) and (goal.keys == "binary" or demand.switches):
            yield Method(goal.keys, length, width, seeded)


def points(demand: Demand, goal: Goal, method: Method):
    """For each (k, N), a point with an axis for n and one for each decomposition."""
    target = goal.target
    sizes = [2**power for power in range(target.log2_sizes[0], target.log2_sizes[1] + 1)]
    gadgets = {
        "ks": decompositions(goal, "ks", demand.switches, 1),
        "pbs": decompositions(goal, "pbs", demand.rotates, 2),
        "pack": decompositions(goal, "pack", demand.conversion is not None, 3),
        "cbs": decompositions(goal, "cbs", demand.conversion in ("classic", "refined", "rgsw"), 4),
    }
    dimensions = np.array(values(goal, "lwe_dimension", *target.lwe_dimensions), dtype=int)
    for k, size in itertools.product(values(goal, "glwe_dimension", *target.glwe_dimensions), sizes):
        if not goal.allows("polynomial_size", size) or size < demand.least_size:
            continue
        if 8 * (k * size + 1) > (goal.max_ciphertext_bytes or inf):
            continue
        if demand.rotates and not demand.switches and not goal.allows("lwe_dimension", k * size):
            continue
        n = dimensions if demand.switches else np.array([k * size])
        n = n[(n % method.width == 0) & ((n < k * size) | (not method.shared))]
        lwe = target.log2_stds(n, goal.security, method.lwe_secret)
        (glwe,) = target.log2_stds([k * size], goal.security, method.glwe_secret)
        n, lwe = n[lwe < inf], lwe[lwe < inf]
        if glwe < inf:
            narrow = target.narrow_switch & (lwe >= -30) & (gadgets["ks"].base_log * gadgets["ks"].level <= 32)
            plain = Point(
                n=n.astype(float),
                k=k,
                N=float(size),
                lwe_variance=4.0**lwe,
                glwe_variance=4.0**glwe,
                narrow=narrow,
                centered=target.modulus_switch == "centered",
                exact=goal.reproducible,
                conversion=demand.conversion,
                boxes=demand.boxes,
                method=method,
                **gadgets,
            )
            yield from with_each_degree(plain, goal) if demand.switches else [plain]


def with_each_degree(x: Point, goal: Goal):
    """Ring products take the n that their degree divides, and digits of up to 5 bits."""
    if goal.allows("ks_degree", 1):
        yield x
    if x.method.shared or not goal.target.all_methods or (goal.cost_model == "custom" and goal.allows("ks_degree", 1)):
        return
    digits = x.ks.base_log[:, 0] <= 5
    for degree in (16, 32, 64):
        if goal.allows("ks_degree", degree) and (fits := x.n % degree == 0).any() and digits.any():
            ks, narrow = Gadget(x.ks.base_log[digits], x.ks.level[digits]), x.narrow[digits][:, fits]
            yield replace(x, n=x.n[fits], lwe_variance=x.lwe_variance[fits], ks=ks, narrow=narrow, ks_degree=degree)


def log2_failure(demand: Demand, goal: Goal, x: Point, where: np.ndarray) -> np.ndarray:
    variances, depth = goal.target.noise.variances(x), goal.tail_depth
    if depth is not None and demand.work.selections:
        ratio = 2 * log(2) * depth / (min(demand.work.selections) * x.cbs.level)
        variances["selector"] = variances["selector"] * ratio / (1 - np.exp(-ratio))
    for source in {"tensor", "tensor_rotation"} & set(variances):
        variances[source] = variances[source] * 2 * log(2) * PRODUCT_DEPTH
    variances = {source: np.broadcast_to(variance, where.shape)[where] for source, variance in variances.items()}
    logs = [np.full(where.sum(), -inf)]
    for check in demand.checks:
        weights = dict(zip(SOURCES, check.noise, strict=True))
        variance = sum(weights[source] * variance for source, variance in variances.items())
        failure = log(2) + norm.logsf((check.margin - check.slack / x.N) / np.sqrt(variance))
        if depth is not None and weights["selector"]:
            failure = np.maximum(failure, -depth * log(2))
        if weights["tensor"]:
            failure = np.maximum(failure, -PRODUCT_DEPTH * log(2))
        logs.append(failure + (0 if goal.per_bootstrap else log(check.count)))
    return (np.max(logs, axis=0) if goal.per_bootstrap else logsumexp(logs, axis=0)) / log(2)


def least_cost(demands: list[Demand], goal: Goal, ceiling: float = inf) -> float:
    """The ceiling, if no point under it meets the goal."""
    best = ceiling
    for demand in demands:
        for x in (x for method in methods(demand, goal) for x in points(demand, goal, method)):
            shape = np.broadcast_shapes(x.n.shape, *(gadget.level.shape for gadget in (x.ks, x.pbs, x.pack, x.cbs)))
            cost, size = (np.broadcast_to(total_cost(model, demand, x), shape) for model in (goal.costs, KeySize()))
            if (wanted := (cost < best) & (size <= (goal.max_key_bytes or inf))).any():
                meets = log2_failure(demand, goal, x, wanted) <= goal.log2_p_fail - SAFETY
                best = cost[wanted][meets].min(initial=best)
    return float(best)
