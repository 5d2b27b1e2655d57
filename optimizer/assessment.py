"""What given parameters achieve on a demand: the plain formulas, with no search."""

from dataclasses import replace

import numpy as np
from pydantic import BaseModel, ConfigDict

from lathe.optimizer.cost_models import KeySize, total_cost
from lathe.optimizer.demand import SOURCES, Demand
from lathe.optimizer.goal import Goal
from lathe.optimizer.noise_models.failure import SELECTOR, Checks, tail_inflation
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.point import Floats
from lathe.optimizer.security import security_bits, why_unrated


class KeyRating(BaseModel):
    model_config = ConfigDict(frozen=True)

    dimension: int
    log2_std: float
    security_bits: float
    unrated: str | None = None
    """Why the tables vouch for nothing."""


class Assessment(BaseModel):
    model_config = ConfigDict(frozen=True)

    security_bits: float
    keys: dict[str, KeyRating]
    log2_p_fail: float
    """Of a whole run."""
    log2_p_fail_per_bootstrap: float
    binding: str | None
    """The check that adds most to the failure probability."""
    noise_shares: dict[str, float]
    """Each source's share of the variance there."""
    cost: float
    predicted_seconds: float
    evaluation_key_bytes: int
    ciphertext_bytes: int

    def insecurities(self, security: float) -> list[str]:
        """One sentence for each key below the level."""
        return [
            f"the {name} has no security rating: {key.unrated}"
            if key.unrated
            else f"the {name} has {key.security_bits:.1f} bits of security, under {security:g}"
            for name, key in self.keys.items()
            if key.security_bits < security
        ]


def source_variances(parameters: Parameters, demand: Demand, goal: Goal) -> Floats:
    found = goal.target.noise.variances(parameters.point(demand, goal.target.narrow_switch))
    return np.array([found.get(source, 0.0) for source in SOURCES], dtype=float)


def rate_keys(parameters: Parameters) -> dict[str, KeyRating]:
    return {
        name: KeyRating(
            dimension=lwe.dimension, log2_std=lwe.log2_std, security_bits=security_bits(lwe), unrated=why_unrated(lwe)
        )
        for name, lwe in parameters.problems().items()
    }


def assess(parameters: Parameters, demand: Demand, goal: Goal) -> Assessment:
    x, checks = parameters.point(demand, goal.target.narrow_switch), Checks.of(demand.checks)
    variances = source_variances(parameters, demand, goal)
    if goal.tail_depth is not None and demand.work.selections:
        variances[SELECTOR] *= tail_inflation(demand.selector_bits * x.cbs.level, goal.tail_depth)
    failures = checks.log2_failures(variances[:, None], x.N, goal.tail_depth)
    binding, shares = None, {}
    if demand.checks:
        worst = demand.checks[int((failures + checks.log2_counts).argmax())]
        parts = worst.noise * variances
        binding, shares = (
            worst.label,
            {name: part / parts.sum() for name, part in zip(SOURCES, parts, strict=True) if part},
        )
    keys = rate_keys(parameters)
    return Assessment(
        security_bits=min(key.security_bits for key in keys.values()),
        keys=keys,
        log2_p_fail=checks.log2_total(failures, per_bootstrap=False)[0],
        log2_p_fail_per_bootstrap=checks.log2_total(failures, per_bootstrap=True)[0],
        binding=binding,
        noise_shares=shares,
        cost=total_cost(goal.costs, demand, x),
        predicted_seconds=total_cost(replace(goal, cost_model="time").costs, demand, x),
        evaluation_key_bytes=round(total_cost(KeySize(), demand, x)),
        ciphertext_bytes=parameters.ciphertext_bytes,
    )
