"""Judges BGV parameters on a computation. No stored figure enters a verdict, and no search."""

from typing import Literal

from lathe.optimizer.bgv.assessment import BgvFigures, assess, problems_of, unproven
from lathe.optimizer.bgv.parameters import BgvParameters
from lathe.optimizer.bgv.search import Infeasible, cheapest
from lathe.optimizer.bgv.steps import Computation
from lathe.optimizer.goal import Goal
from lathe.optimizer.quantities import format_probability
from lathe.optimizer.verdict import (
    WORTHWHILE,
    Estimator,
    KeyRating,
    PassMark,
    Verdict,
    insecurities,
    oversizes,
    rated,
    rated_live,
)


class BgvAlternative(BgvFigures):
    """Other parameters for the same steps, in the same ring."""

    parameters: BgvParameters


class BgvAudit(BgvFigures, Verdict):
    scheme: Literal["bgv"] = "bgv"
    keys: dict[str, KeyRating]
    parameters: BgvParameters
    cheaper: BgvAlternative | None = None
    replacement: BgvAlternative | None = None
    """The cheapest that meets the goal, when these parameters do not."""


def audit(parameters: BgvParameters, computation: Computation, goal: Goal, estimator: Estimator | None) -> BgvAudit:
    """Rates the key from the security tables, or with `estimator`."""
    figures, problems = assess(parameters, computation, goal), problems_of(parameters)
    keys, live = rated_live(problems, estimator) if estimator and problems else (rated(problems), None)
    reasons = [*unproven(parameters), *insecurities(keys, goal.security)]
    if not figures.log2_p_fail <= goal.log2_p_fail:
        failure = format_probability(figures.log2_p_fail)
        reasons.append(f"the failure probability is {failure}, over 2^{goal.log2_p_fail:g}")
    reasons += oversizes(figures.evaluation_key_bytes, figures.ciphertext_bytes, goal)
    other = _best(computation, goal) if problems else None
    return BgvAudit(
        **vars(figures) | {"security_bits": min((key.security_bits for key in keys.values()), default=None)},
        ok=not reasons,
        reasons=reasons,
        goal=PassMark.of(goal),
        live=live,
        keys=keys,
        parameters=parameters,
        cheaper=other if other and other.cost < WORTHWHILE * figures.cost else None,
        replacement=other if reasons else None,
    )


def _best(computation: Computation, goal: Goal) -> BgvAlternative | None:
    try:
        found = cheapest(computation, goal)
    except Infeasible:
        return None
    return BgvAlternative(parameters=found, **vars(assess(found, computation, goal))) if found else None
