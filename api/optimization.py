"""The optimizer, with its arguments as people write them."""

from collections.abc import Mapping, Sequence
from numbers import Real
from os import PathLike
from typing import Any, Unpack, cast, get_args

from lathe.optimizer import query
from lathe.optimizer.errors import InputError
from lathe.optimizer.goal import CostName, Goal
from lathe.optimizer.lookup import ParameterSet
from lathe.optimizer.method import CLASSIC, METHOD_BOUNDS, KeyDistribution
from lathe.optimizer.parameters import SEARCHED
from lathe.optimizer.quantities import bound, byte_count, log2_probability
from lathe.optimizer.security.oracle import HIGHEST_LEVEL, LOWEST_LEVEL
from lathe.optimizer.targets import TARGETS
from lathe.problems import as_input_error
from lathe.profile_files import load_profile
from lathe.settings import Bound, GoalSettings

BOUNDABLE = (*SEARCHED, *METHOD_BOUNDS, *query.VARIANT_BOUNDS)


def goal_from(
    *,
    security: float = 128,
    p_fail: float | str | None = None,
    p_fail_per_bootstrap: float | str | None = None,
    cost_model: str = "time",
    profile: str | PathLike[str] | None = None,
    max_key_size: float | str | None = None,
    max_ciphertext_size: float | str | None = None,
    max_keys: int | None = None,
    keys: str = "binary",
    bounds: Mapping[str, Bound] | None = None,
    target: str = "lathe",
    reproducible: bool = False,
) -> Goal:
    """Checks the settings of a goal. Probabilities and sizes are numbers, or text such as "2^-40" and "200MB".

    >>> goal = goal_from(p_fail="2^-40", max_key_size="200MB", bounds={"ks_level": "2..4"})
    >>> goal.log2_p_fail, goal.max_key_bytes, goal.bounds
    (-40.0, 200000000, (('ks_level', 2, 4),))
    """
    if not isinstance(security, Real) or not LOWEST_LEVEL <= security <= HIGHEST_LEVEL:
        raise InputError(f"security is from {LOWEST_LEVEL} to {HIGHEST_LEVEL} bits, not {security!r}")
    if p_fail is not None and p_fail_per_bootstrap is not None:
        raise InputError("give p_fail, for a whole run, or p_fail_per_bootstrap, but not both")
    if max_keys is not None and (not isinstance(max_keys, int) or max_keys < 1):
        raise InputError(f"max_keys counts parameter sets, so it is an integer of 1 or more, not {max_keys!r}")
    _check_choice("cost_model", cost_model, get_args(CostName))
    _check_choice("target", target, tuple(TARGETS))
    _check_choice("keys", keys, get_args(KeyDistribution))
    if profile is not None and target != "lathe":
        raise InputError(f"a profile prices Lathe's own kernels, so it cannot go with the target {target}")
    if not isinstance(reproducible, bool):
        raise InputError(f"reproducible is true or false, not {reproducible!r}")
    if reproducible and target != "lathe":
        raise InputError(f"only Lathe's own kernels are reproducible, so that cannot go with the target {target}")
    if bounds is not None and not isinstance(bounds, Mapping):
        raise InputError("bounds maps the names of parameters to values or ranges, like {'ks_level': '2..4'}")
    for name in bounds or ():
        _check_choice("a name in bounds", name, BOUNDABLE)
    probability = p_fail if p_fail_per_bootstrap is None else p_fail_per_bootstrap
    goal = Goal(
        security=float(security),
        log2_p_fail=-128 if probability is None else log2_probability(probability),
        per_bootstrap=p_fail_per_bootstrap is not None,
        cost_model=cast(CostName, cost_model),
        profile=None if profile is None else load_profile(profile),
        max_key_bytes=None if max_key_size is None else byte_count(max_key_size),
        max_ciphertext_bytes=None if max_ciphertext_size is None else byte_count(max_ciphertext_size),
        max_keys=max_keys,
        bounds=tuple(sorted(bound(name, value) for name, value in (bounds or {}).items())),
        target=TARGETS[target],
        reproducible=reproducible,
        keys=cast(KeyDistribution, keys),
    )
    _check_method(goal)
    return goal


def _check_method(goal: Goal) -> None:
    """Refuses what would otherwise be ignored."""
    unfolded, blocks, seeded = (
        not goal.allows(name, getattr(CLASSIC, name)) for name in ("unfolding", "block_length", "seeded_keys")
    )
    if goal.reproducible and (goal.keys != "binary" or unfolded):
        raise InputError("a reproducible set has binary keys and no unfolding")
    if not goal.target.all_methods and (goal.keys != "binary" or unfolded or seeded):
        raise InputError(f"the target {goal.target.name} has only binary keys, expanded, and no unfolding")
    if blocks and goal.keys != "block-binary":
        raise InputError("a block_length over 1 needs --keys block-binary")
    if unfolded and goal.keys != "binary":
        raise InputError(f"unfolding is for binary keys, and not for {goal.keys} ones")


def _check_choice(subject: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"{subject} is one of {', '.join(choices)}, not {value!r}")


def optimize(
    precision: int,
    norm: float = 1,
    *,
    pattern: str | None = None,
    message_modulus: int | None = None,
    tables: int | None = None,
    radices: Sequence[int] = (),
    circuit_bootstrap: str | None = None,
    batch: int = 1,
    **settings: Unpack[GoalSettings],
) -> ParameterSet:
    """The cheapest parameters for one lookup of `precision` bits, after a dot product of 2-norm `norm`.

    `settings` are those of `goal_from`. Raises InputError for a bad argument, and NoSolutionError, with what would
    work, if no parameters meet the goal.

    >>> found = optimize(4, 5, pattern="ks-pbs", p_fail="2^-64")
    >>> found.security_bits >= 128 and found.log2_p_fail <= -64
    True
    """
    goal = goal_from(**settings)
    asked = query_from(
        precision=precision,
        norm=norm,
        pattern=pattern,
        message_modulus=message_modulus,
        tables=tables,
        radices=radices,
        circuit_bootstrap=circuit_bootstrap,
        batch=batch,
    )
    with as_input_error():
        return query.optimize(asked, goal)


def query_from(**fields: Any) -> query.Query:
    """Checks the description of a lookup, whose fields are the arguments of `optimize`."""
    with as_input_error():
        return query.Query(**fields)
