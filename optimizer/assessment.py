"""Computes the security, failure probability and cost of given parameters on a demand, with no search."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import Field

from lathe.optimizer.cost_models import KeySize
from lathe.optimizer.demand import SOURCES, Demand
from lathe.optimizer.goal import Goal
from lathe.optimizer.joint import JointDemand
from lathe.optimizer.method import BLOCK_ASSUMPTION
from lathe.optimizer.noise_models.failure import NEVER, Checks
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.point import Floats
from lathe.optimizer.verdict import AnyParameters, Frozen, KeyRating, problems, rated


class Figures(Frozen):
    """What parameters achieve, in either scheme."""

    security_bits: float | None
    """The rating of the weakest key, or None if no estimator covers the parameters."""
    security_assumptions: tuple[str, ...]
    """What its secrecy rests on beyond LWE with uniform binary or ternary secrets."""
    log2_p_fail: float
    """The probability that a whole run fails."""
    log2_p_fail_per_bootstrap: float
    binding: str | None = None
    """The check that adds most to the failure probability."""
    noise_shares: dict[str, float] = Field(default={})
    """Each source's share of the variance there."""
    predicted_seconds: float
    """The time on one thread of the profiled machine."""
    evaluation_key_bytes: int
    """The size of the evaluation keys in memory, once expanded from their seeds."""
    ciphertext_bytes: int


class Assessment(Figures):
    keys: dict[str, KeyRating]
    cost: float
    """The cost of one run, in the goal's cost model."""
    stored_key_bytes: int | None = None
    result_bytes: int | None = None
    """The size of a run's encrypted outputs. Like `stored_key_bytes`, it is known only for a compiled program."""


class Alternative(Assessment):
    """Other parameters for the same program."""

    parameters: AnyParameters


def shares_of(variances: Floats) -> dict[str, float]:
    """Returns each source's share of a variance."""
    return {name: part / variances.sum() for name, part in zip(SOURCES, variances, strict=True) if part}


def failures_of(sets: Sequence[Parameters], joint: JointDemand, goal: Goal) -> tuple[Checks, Floats]:
    """Returns the checks of all the parts, and log2 of each check's failure probability.

    In the returned checks, the weight of each source of noise is the variance that it contributes.
    """
    by_source = joint.variances(sets, goal, for_tails=True)[:, None] * np.eye(len(SOURCES))[joint.sources]
    biases, stated = joint.biases(sets, goal), [check for part in joint.parts for check in part.checks]
    margins = [check.margin - float(check.noise @ biases) for check in stated]
    checks = Checks.of([replace(c, noise=c.noise @ by_source, margin=m) for c, m in zip(stated, margins, strict=True)])
    sizes = np.repeat([each.polynomial_size for each in sets], [len(part.checks) for part in joint.parts])
    return checks, checks.log2_failures(np.ones((len(SOURCES), 1)), sizes[:, None], goal.tail_depth)


def log2_failure(sets: Sequence[Parameters], joint: JointDemand, goal: Goal, per_bootstrap: bool) -> float:
    """Bounds log2 of the failure probability of a run, or of its worst bootstrap, including lookups in slots."""
    return _total(*failures_of(sets, joint, goal), joint.slot_figures(sets, goal).log2_p_fail, per_bootstrap)


def _total(checks: Checks, failures: Floats, in_slots: float, per_bootstrap: bool) -> float:
    checked = float(checks.log2_total(failures, per_bootstrap)[0])
    return checked if in_slots == NEVER else min(float(np.logaddexp2(checked, in_slots)), 0.0)


def assess(parameters: Parameters, demand: Demand, goal: Goal) -> Assessment:
    return assess_jointly([parameters], JointDemand((demand,)), goal)


def assess_jointly(sets: Sequence[Parameters], joint: JointDemand, goal: Goal) -> Assessment:
    checks, failures = failures_of(sets, joint, goal)
    binding, shares = None, dict[str, float]()
    if labels := [check.label for part in joint.parts for check in part.checks]:
        worst = int((failures + checks.log2_counts).argmax())
        binding, shares = labels[worst], shares_of(checks.weights[worst])
    keys, timed = rated(problems(*sets)), replace(goal, cost_model="time").costs
    costs = {model: sum(joint.costs(model, sets, goal)) for model in {goal.costs, timed, KeySize()}}
    in_slots = joint.slot_figures(sets, goal).log2_p_fail
    return Assessment(
        security_bits=min(key.security_bits for key in keys.values()),
        keys=keys,
        security_assumptions=(BLOCK_ASSUMPTION,) * any(each.method.shared for each in sets),
        log2_p_fail=_total(checks, failures, in_slots, per_bootstrap=False),
        log2_p_fail_per_bootstrap=_total(checks, failures, in_slots, per_bootstrap=True),
        binding=binding,
        noise_shares=shares,
        cost=costs[goal.costs],
        predicted_seconds=costs[timed],
        evaluation_key_bytes=round(costs[KeySize()]),
        ciphertext_bytes=max(each.ciphertext_bytes for each in sets),
    )
