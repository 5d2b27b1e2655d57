"""Holds a program and its keys to their user's goal, before keys are made or anything is encrypted.

Security is rated from the parameters, and the failure probability is derived from the operations. No stated figure
counts.
"""

from lathe.backend.keys import PublicKeys, SecretKeys
from lathe.compiler.bgv.program import BgvProgram
from lathe.compiler.program.compiled import AnyProgram
from lathe.compiler.program.key_specification import KeySpecification
from lathe.optimizer.assessment import failures_of
from lathe.optimizer.bgv import assessment as bgv
from lathe.optimizer.errors import NoSolutionError
from lathe.optimizer.goal import Goal
from lathe.optimizer.quantities import format_probability
from lathe.optimizer.security import Lwe
from lathe.optimizer.spelling import setting
from lathe.optimizer.verdict import insecurities, lower_goal, problems, rated


def require_goal(program: AnyProgram, goal: Goal, keys: SecretKeys | PublicKeys | None = None) -> None:
    """Refuses to make keys for a program that misses the goal or, given `keys`, to encrypt under them."""
    if isinstance(program, BgvProgram):
        ratings, reasons = rated(bgv.problems_of(program.parameters)), bgv.unproven(program.parameters)
        failure = bgv.assess(program.parameters, program.graph.computation, goal).log2_p_fail
    else:
        ratings, reasons = rated(problems(*program.parameter_sets) | _other_secrets(keys, program.keys)), []
        checks, failures = failures_of(program.parameter_sets, program.joint_demand, goal)
        failure = checks.log2_total(failures, goal.per_bootstrap)[0]
    reasons += insecurities(ratings, goal.security)[:1]
    if not failure <= goal.log2_p_fail:
        reasons.append(f"the failure probability is {format_probability(failure)}, over 2^{goal.log2_p_fail:g}")
    if reasons:
        security = min((key.security_bits for key in ratings.values()), default=None)
        advice = lower_goal(security, failure, goal) or setting("allow_insecure", True)
        refusal = "nothing was encrypted" if keys else "no keys were made"
        raise NoSolutionError(f"{refusal}, because {', and '.join(reasons)}; to accept that, give {advice}")


def _other_secrets(keys: SecretKeys | PublicKeys | None, needed: KeySpecification) -> dict[str, Lwe]:
    """The secrets of a key set that the program does not use. Its evaluation keys may encrypt the others under them."""
    if keys is None or not isinstance(own := keys._specification, KeySpecification):
        return {}
    keys._require(needed)
    return {
        f"{name} secret of these keys": Lwe(
            each.dimension, each.log2_std, secret=own.method(each.prefix or name).lwe_secret, noise=each.noise
        )
        for name, each in own.secrets.items()
        if name not in needed.secrets
    }
