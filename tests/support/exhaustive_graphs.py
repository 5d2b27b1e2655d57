"""An exhaustive search for a small graph: every assignment, with every point of a bounded space for each set.

It states the noise and the work of a graph afresh, and takes only the formulas of single operations from the optimizer.
"""

import itertools
from math import ceil, inf, log

import numpy as np
from scipy.special import log_ndtr, logsumexp
from support.exhaustive import SAFETY, methods, points

from lathe.optimizer.cost_models import KeySize
from lathe.optimizer.demand import Demand, Work

CLASSIC = Demand((), Work({"rotation": 1, "key_switch": 1}))
OPERATIONS = ("rotation", "rotation_pass", "shared_pass", "key_switch", "key_switch_pass")


def table(goal):
    """A column of each quantity, with a row for each parameter set."""
    rows = []
    for x in (x for method in methods(CLASSIC, goal) for x in points(CLASSIC, goal, method)):
        noise, prices = goal.target.noise.variances(x), goal.costs.ring_prices(x) | goal.costs.switch_prices(x)
        row = {name: prices.get(name, 0.0) for name in OPERATIONS} | {
            "dimension": x.k * x.N,
            "switched": x.switched,
            "fresh": noise["large_input"],
            "result": noise["bootstrap_key"] + noise["bootstrap_rounding"] + noise["bootstrap_fft"],
            "switch": noise["key_switch"] / x.switched,
            "rounding": noise["modulus_switch"],
            "ring_bytes": KeySize().ring_prices(x)["keys"],
            "switch_bytes": KeySize().switch_prices(x)["keys"],
        }
        rows.append(dict(zip(row, map(np.ravel, np.broadcast_arrays(*row.values())), strict=True)))
    return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}


def log2_tail(bits, variance):
    return (log(2) + log_ndtr(-(2.0 ** -(bits + 2)) / np.sqrt(variance))) / log(2)


def standing_alone(x):
    return x["result"] + x["switched"] * x["switch"] + x["rounding"]


def rotating(node, x, goal):
    passes = 1 if goal.target.name != "tfhe-rs" else node["count"]
    return node["count"] * x["rotation"] + passes * x["rotation_pass"] + (node["count"] - passes) * x["shared_pass"]


def figures(lookups, assignment, sets, goal, alone=True):
    """The cost, the bytes of keys and the failure probability. With `alone`, each set also has one lookup on itself."""
    cost, tails, keys = 0.0, [], {(number, number) for number in range(len(sets))}

    def coefficients(source, target):
        return sets[source]["switched" if source == target else "dimension"]

    for name, node in lookups.items():
        own, count, bits = assignment[name], node["count"], node["precision"]
        x, passes = sets[own], ceil(count / 64) if goal.target.name != "tfhe-rs" else count
        variance, cost = x["rounding"], cost + rotating(node, x, goal)
        for source, norm in node["reads"].items():
            variance = variance + norm**2 * (x["fresh"] if source == "input" else sets[assignment[source]]["result"])
        for origin in {assignment.get(source, own) for source in node["reads"]}:
            variance = variance + coefficients(origin, own) * x["switch"]
            cost = cost + coefficients(origin, own) * (count * x["key_switch"] + passes * x["key_switch_pass"])
            keys.add((origin, own))
        tails.append((log2_tail(bits, variance), count))
        if not any(name in other["reads"] for other in lookups.values()):
            tails.append((log2_tail(bits, x["result"]), count))
    for number, x in enumerate(sets if alone else ()):
        tails.append((log2_tail(widest(lookups, assignment, number), standing_alone(x)), 1))
    size = sum(x["ring_bytes"] for x in sets) + sum(coefficients(*key) * sets[key[1]]["switch_bytes"] for key in keys)
    if goal.per_bootstrap:
        return cost, size, np.max([tail for tail, _ in tails], axis=0)
    return cost, size, logsumexp([tail * log(2) + log(count) for tail, count in tails], axis=0) / log(2)


def widest(lookups, assignment, number):
    return max(node["precision"] for name, node in lookups.items() if assignment[name] == number)


def least_cost(lookups, goal, ceiling):
    """The ceiling, if nothing under it meets the goal. Sets are skipped only if they fail alone, or if their
    rotations already cost too much."""
    every, best = table(goal), ceiling
    choices = itertools.product(range(goal.max_keys), repeat=len(lookups))
    for choice in {tuple(list(dict.fromkeys(each)).index(number) for number in each) for each in choices}:
        assignment, rows, spent = dict(zip(lookups, choice, strict=True)), [], np.zeros(1)
        for number in range(max(choice) + 1):
            own = sum(rotating(node, every, goal) for name, node in lookups.items() if assignment[name] == number)
            stands = log2_tail(widest(lookups, assignment, number), standing_alone(every)) <= goal.log2_p_fail
            fit = np.flatnonzero(stands & (own < best))
            earlier, later = np.nonzero(spent[:, None] + own[fit] < best)
            rows, spent = [*(each[earlier] for each in rows), fit[later]], spent[earlier] + own[fit[later]]
        if spent.size:
            sets = [{name: column[each] for name, column in every.items()} for each in rows]
            cost, size, failure = figures(lookups, assignment, sets, goal)
            meets = (failure <= goal.log2_p_fail - SAFETY) & (size <= (goal.max_key_bytes or inf))
            best = cost[meets].min(initial=best)
    return float(best)
