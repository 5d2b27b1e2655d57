"""Holds a program and its keys to their user's goal, before keys are made or anything is encrypted.

Security is rated from the parameters, and the failure probability is derived from the operations. No stated figure
counts, but that a client file has no operations, and so can only state its failure probability.
"""

from lathe.backend.keys import PublicKeys, SecretKeys
from lathe.clients import stated_failure
from lathe.compiler.program.compiled import CompiledProgram, EitherProgram
from lathe.compiler.program.key_specification import KeySpecification
from lathe.errors import NoSolutionError
from lathe.optimizer.goal import Goal
from lathe.optimizer.quantities import format_probability
from lathe.optimizer.security import Lwe
from lathe.optimizer.verdict import insecurities, lower_goal, problems, rated, unproven
from lathe.spelling import setting


def require_goal(program: EitherProgram, goal: Goal, keys: SecretKeys | PublicKeys | None = None) -> None:
    """Refuses to make keys for a program that misses the goal or, given `keys`, to encrypt under them."""
    ratings, failure = rated(problems(*program.sets) | _other_secrets(keys, program.keys)), _failure(program, goal)
    reasons = [*unproven(*program.sets), *insecurities(ratings, goal.security)[:1]]
    if not failure <= goal.log2_p_fail:
        reasons.append(f"the failure probability is {format_probability(failure)}, over 2^{goal.log2_p_fail:g}")
    if reasons:
        security = min((key.security_bits for key in ratings.values()), default=None)
        advice = lower_goal(security, failure, goal) or setting("allow_insecure", True)
        refusal = "nothing was encrypted" if keys else "no keys were made"
        raise NoSolutionError(f"{refusal}, because {', and '.join(reasons)}; to accept that, give {advice}")


def _failure(program: EitherProgram, goal: Goal) -> float:
    if not isinstance(program, CompiledProgram):
        return stated_failure(program, goal)
    from lathe.compiler.schemes import scheme_of  # Evaluating and decrypting need no noise analysis.

    figures = scheme_of(program).assess(program, goal)
    return figures.log2_p_fail_per_bootstrap if goal.per_bootstrap else figures.log2_p_fail


def _other_secrets(keys: SecretKeys | PublicKeys | None, needed: KeySpecification) -> dict[str, Lwe]:
    """The secrets of a key set that the program does not use. Its evaluation keys may encrypt the others under them."""
    if keys is None:
        return {}
    own = keys._specification
    keys._require(needed)
    ring = {"key of the slots of these keys": own.slots.problem()} if own.slots and own.slots != needed.slots else {}
    return ring | {
        f"{name} secret of these keys": Lwe(
            each.dimension, each.log2_std, secret=own.method(each.prefix or name).lwe_secret, noise=each.noise
        )
        for name, each in own.secrets.items()
        if name not in needed.secrets
    }
