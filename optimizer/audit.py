"""Checks parameters against a goal. Every figure is derived again from the parameters, with no search."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from pydantic import Field

from lathe.display import Displayed, Section
from lathe.optimizer.assessment import Alternative, Assessment, assess
from lathe.optimizer.demand import Demand
from lathe.optimizer.goal import Goal
from lathe.optimizer.lookup import Lookup, ParameterSet
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.quantities import format_probability, format_security, format_source
from lathe.optimizer.query import Query, demand_of, described, find
from lathe.optimizer.search import cheapest
from lathe.optimizer.security import MARGIN_BITS
from lathe.optimizer.verdict import (
    WORTHWHILE,
    AnyParameters,
    Estimator,
    PassMark,
    Verdict,
    insecurities,
    oversizes,
    problems,
    rated_live,
    unmet_settings,
    unproven,
)


class Audit(Displayed, Assessment, Verdict):
    """What `lathe.check` found. `ok` says whether the goal is met, and `reasons` lists what falls short."""

    scheme: Literal["tfhe", "bgv", "mixed"]
    parameters: AnyParameters
    """The first of `parameter_sets`."""
    parameter_sets: tuple[AnyParameters, ...]
    lookup: Lookup | None = None
    notes: tuple[str, ...] = ()
    cheaper: ParameterSet | Alternative | None = None
    replacement: ParameterSet | Alternative | None = None
    """The cheapest parameters that meet the goal, if the audited ones do not."""
    subject: str = Field("Audit", exclude=True)
    """What was checked, for the title of its table."""

    @property
    def goal_log2_p_fail(self) -> float:
        """The failure probability that the goal limits: that of a run, or of one bootstrap."""
        return self.log2_p_fail_per_bootstrap if self.goal.per_bootstrap else self.log2_p_fail

    def offering(self, other: ParameterSet | Alternative | None) -> "Audit":
        if other is None or other.cost is None:
            return self
        cheaper = other if other.cost < WORTHWHILE * self.cost else None
        return self.model_copy(update={"cheaper": cheaper, "replacement": None if self.ok else other})

    def sections(self) -> Iterator[Section]:
        from lathe.optimizer.tables.audits import audit_tables

        return audit_tables(self)


def audit(parameters: Parameters, demand: Demand, goal: Goal, estimator: Estimator | None = None) -> Audit:
    return judge(assess(parameters, demand, goal), [parameters], goal, estimator)


def judge(figures: Assessment, sets: Sequence[AnyParameters], goal: Goal, estimator: Estimator | None = None) -> Audit:
    """Compares an assessment with a goal. Keys are rated again by `estimator`, if one is given."""
    live = None
    if estimator is not None and figures.keys:
        keys, live = rated_live(problems(*sets), estimator)
        weakest = min(key.security_bits for key in keys.values())
        figures = figures.model_copy(update={"keys": keys, "security_bits": weakest})
    reasons = [*unproven(*sets), *insecurities(figures.keys, goal.security), *_excesses(figures, goal)]
    reasons += unmet_settings(sets, goal)
    on_lwe = [isinstance(each, Parameters) for each in sets]
    return Audit(
        **figures.model_dump(include=set(Assessment.model_fields)),
        scheme="tfhe" if all(on_lwe) else "mixed" if any(on_lwe) else "bgv",
        ok=not reasons,
        reasons=reasons,
        goal=PassMark.of(goal),
        parameters=sets[0],
        parameter_sets=tuple(sets),
        live=live,
    )


def _excesses(figures: Assessment, goal: Goal) -> Iterator[str]:
    failure = figures.log2_p_fail_per_bootstrap if goal.per_bootstrap else figures.log2_p_fail
    if not failure <= goal.log2_p_fail:
        source, share = max(figures.noise_shares.items(), key=lambda item: item[1], default=("", 0))
        cause = f"; {share:.0%} of the variance at {figures.binding} comes from {format_source(source)}" * bool(source)
        yield f"the failure probability is {format_probability(failure)}, over 2^{goal.log2_p_fail:g}{cause}"
    yield from oversizes(figures.evaluation_key_bytes, figures.ciphertext_bytes, goal)


def overstatements(chosen: ParameterSet, found: Assessment) -> Iterator[str]:
    """Yields a message for each stated figure that beats the derived one by more than two models may differ."""
    if chosen.security_bits is not None and chosen.security_bits > (found.security_bits or 0) + MARGIN_BITS:
        derived = f"has {format_security(found.security_bits)}" if found.security_bits else "is not rated"
        yield f"the set states {format_security(chosen.security_bits)} bits of security, but {derived}"
    if chosen.log2_p_fail is not None and chosen.log2_p_fail < found.log2_p_fail - 1:
        stated, derived = map(format_probability, (chosen.log2_p_fail, found.log2_p_fail))
        yield f"the set states a failure probability of {stated}, but has {derived}"


def best_set(chosen: ParameterSet, goal: Goal) -> ParameterSet | None:
    """Finds the cheapest set for the same lookup and noise distribution. A lookup on digits keeps its radices and its
    pattern.
    """
    goal = _for_offers(goal, chosen.parameters)
    if not chosen.radices:
        query = Query(chosen.precision, chosen.norm, message_modulus=chosen.message_modulus, tables=chosen.tables)
        return find(replace(query, batch=chosen.batch), goal)
    demand = demand_of(chosen, target=goal.target)
    solution = cheapest([demand], goal)
    return described(chosen, solution.parameters, demand, goal) if solution else None


def best_parameters(parameters: Parameters, demand: Demand, goal: Goal) -> Alternative | None:
    if (solution := cheapest([demand], _for_offers(goal, parameters))) is None:
        return None
    return Alternative(parameters=solution.parameters, **vars(assess(solution.parameters, demand, goal)))


def _for_offers(goal: Goal, parameters: Parameters) -> Goal:
    """Returns the goal under which to search for parameters to offer in place of the audited ones.

    An offer must pass an audit, so it is rated by the security tables and not by a publication's own line. It may use
    block-binary keys if the audited parameters do.
    """
    goal = replace(goal, keys="block-binary") if parameters.method.shared and not goal.reproducible else goal
    return replace(goal, target=replace(goal.target, security_line=None, distribution=parameters.noise))
