"""Makes a goal of settings as people write them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real
from os import PathLike
from typing import Any, TypeVar, cast, get_args

from lathe.calibrating import Calibration
from lathe.errors import InputError, SettingError, blaming, check_choice, check_count
from lathe.optimizer import custom
from lathe.optimizer.cost_models import CostModel
from lathe.optimizer.goal import VARIANT_BOUNDS, CostName, Goal
from lathe.optimizer.method import CLASSIC, METHOD_BOUNDS, KeyDistribution
from lathe.optimizer.parameters import SEARCHED
from lathe.optimizer.quantities import bound, byte_count, log2_probability
from lathe.optimizer.security.oracle import HIGHEST_LEVEL, LOWEST_LEVEL
from lathe.optimizer.targets import TARGETS, Target
from lathe.profile_files import load_profile
from lathe.settings import Bound, SafetySettings, Settings
from lathe.spelling import setting

T = TypeVar("T")

BOUNDABLE = (*SEARCHED, *METHOD_BOUNDS, *VARIANT_BOUNDS)
_FIELDS = {
    "p_fail": ("log2_p_fail", "per_bootstrap"),
    "p_fail_per_bootstrap": ("log2_p_fail", "per_bootstrap"),
    "cost_model": ("cost_model", "own_costs"),
    "max_key_size": ("max_key_bytes",),
    "max_ciphertext_size": ("max_ciphertext_bytes",),
}
"""The fields of a Goal that a setting decides, where their names differ."""


def goal_from(
    *,
    security: float = 128,
    p_fail: float | str | None = None,
    p_fail_per_bootstrap: float | str | None = None,
    cost_model: str | custom.CostModel = "time",
    profile: Calibration | str | PathLike[str] | None = None,
    max_key_size: float | str | None = None,
    max_ciphertext_size: float | str | None = None,
    max_keys: int | None = None,
    keys: str = "binary",
    bounds: Mapping[str, Bound] | None = None,
    target: str | custom.Target = "lathe",
    reproducible: bool = False,
) -> Goal:
    """Checks the settings of a goal. Probabilities and sizes are numbers, or text such as "2^-40" and "200MB".

    >>> goal = goal_from(p_fail="2^-40", max_key_size="200MB", bounds={"ks_level": "2..4"})
    >>> goal.log2_p_fail, goal.max_key_bytes, goal.bounds
    (-40.0, 200000000, (('ks_level', 2, 4),))
    """
    if not isinstance(security, Real) or not LOWEST_LEVEL <= security <= HIGHEST_LEVEL:
        shown = f"{security:g}" if isinstance(security, float) else repr(security)
        raise SettingError("security", f"must be from {LOWEST_LEVEL} to {HIGHEST_LEVEL} bits, not {shown}")
    if p_fail is not None and p_fail_per_bootstrap is not None:
        whole, each = setting("p_fail"), setting("p_fail_per_bootstrap")
        raise InputError(f"give {whole}, for a whole run, or {each}, but not both")
    if max_keys is not None:
        check_count("max_keys", max_keys, 1)
    chosen, own_costs = _models(target, cost_model)
    check_choice("keys", keys, get_args(KeyDistribution))
    if not isinstance(reproducible, bool):
        raise SettingError("reproducible", f"must be true or false, not {reproducible!r}")
    if target != "lathe" and (reproducible or profile is not None):
        own = setting("reproducible" if reproducible else "profile")
        raise InputError(f"{own} is for Lathe's own kernels, so it cannot go with {setting('target', chosen.name)}")
    per_bootstrap = _read("p_fail_per_bootstrap", log2_probability, p_fail_per_bootstrap)
    goal = Goal(
        security=float(security),
        log2_p_fail=per_bootstrap or _read("p_fail", log2_probability, p_fail) or Goal.log2_p_fail,
        per_bootstrap=per_bootstrap is not None,
        cost_model="custom" if own_costs else cast(CostName, cost_model),
        own_costs=own_costs,
        profile=_read("profile", load_profile, profile),
        max_key_bytes=_read("max_key_size", byte_count, max_key_size),
        max_ciphertext_bytes=_read("max_ciphertext_size", byte_count, max_ciphertext_size),
        max_keys=max_keys,
        bounds=_read("bounds", _bounds, bounds) or (),
        target=chosen,
        reproducible=reproducible,
        keys=cast(KeyDistribution, keys),
    )
    _check_method(goal)
    return goal


def overridden(goal: Goal, settings: Settings) -> Goal:
    asked = goal_from(**settings)
    given = (name for name, value in settings.items() if value is not None and value is not False)
    return replace(goal, **{field: getattr(asked, field) for name in given for field in _FIELDS.get(name, (name,))})


def readers_goal(stored: Goal, settings: Settings) -> Goal:
    """The goal that a program is held to. What it was compiled for may raise the default, and only `settings` lower it.

    >>> goal = readers_goal(Goal(security=80, log2_p_fail=-3), {"p_fail": "2^-40"})
    >>> goal.security, goal.log2_p_fail
    (128, -40.0)
    """
    log2_p_fail = Goal.log2_p_fail if stored.per_bootstrap else min(stored.log2_p_fail, Goal.log2_p_fail)
    security = max(stored.security, Goal.security)
    return overridden(replace(stored, security=security, log2_p_fail=log2_p_fail, per_bootstrap=False), settings)


def safety_settings(settings: Settings) -> Settings:
    """Those that state a security level or a failure probability."""
    return {name: value for name, value in settings.items() if name in SafetySettings.__annotations__}


def _models(target: str | custom.Target, cost_model: str | custom.CostModel) -> tuple[Target, CostModel | None]:
    """The target, and the cost model if it is the user's own."""
    if isinstance(target, custom.Target):
        with blaming("target"):
            chosen = custom.target_of(target)
    else:
        check_choice("target", target, TARGETS)
        chosen = TARGETS[target]
    if not isinstance(cost_model, custom.CostModel):
        check_choice("cost_model", cost_model, get_args(CostName))
        return chosen, None
    with blaming("cost_model"):
        return chosen, custom.costs_of(cost_model)


def _read(name: str, reader: Callable[[Any], T], value: object) -> T | None:
    with blaming(name):
        return None if value is None else reader(value)


def _bounds(bounds: object) -> tuple[tuple[str, int, int], ...]:
    if not isinstance(bounds, Mapping):
        raise InputError("must map the names of parameters to values or ranges, like {'ks_level': '2..4'}")
    if unknown := [name for name in bounds if name not in BOUNDABLE]:
        raise InputError(f"each name must be one of {', '.join(BOUNDABLE)}, not {unknown[0]!r}")
    return tuple(sorted(bound(name, value) for name, value in bounds.items()))


def _check_method(goal: Goal) -> None:
    """Refuses what would otherwise be ignored."""
    unfolded, blocks, seeded = (
        not goal.allows(name, getattr(CLASSIC, name)) for name in ("unfolding", "block_length", "seeded_keys")
    )
    if goal.reproducible and (goal.keys != "binary" or unfolded):
        raise InputError("reproducible parameters need binary keys and no unfolding")
    if not goal.target.all_methods and (goal.keys != "binary" or unfolded or seeded):
        raise InputError(
            f"the target {goal.target.name} supports only binary keys, with no unfolding and no seeded keys"
        )
    if not goal.allows("ks_degree", 1) and not goal.target.all_methods:
        raise InputError(f"the target {goal.target.name} has only the plain key switch, whose ks_degree is 1")
    if not goal.allows("ks_degree", 1) and goal.keys == "block-binary":
        raise InputError("block-binary keys have a ks_degree of 1, since they are not rated as module keys")
    if blocks and goal.keys != "block-binary":
        raise InputError(f"a block_length over 1 needs {setting('keys', 'block-binary')}")
    if unfolded and goal.keys != "binary":
        raise InputError(f"unfolding is for binary keys, and not for {goal.keys} ones")
