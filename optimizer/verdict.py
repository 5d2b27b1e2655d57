"""What an audit says, whatever the scheme."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import ceil, floor
from typing import Self

from pydantic import BaseModel, ConfigDict

from lathe.optimizer.bgv.parameters import BgvParameters
from lathe.optimizer.goal import Goal
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.quantities import format_bytes, format_security
from lathe.optimizer.security import Cost, Estimate, Lwe, security_bits, why_unrated
from lathe.optimizer.security.oracle import LOWEST_LEVEL
from lathe.spelling import setting, settings

AnyParameters = Parameters | BgvParameters
Estimator = Callable[[Sequence[Lwe]], Sequence[Estimate]]

WORTHWHILE = 0.99
"""Other parameters count as cheaper below this share of the cost."""


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class KeyRating(Frozen):
    dimension: int
    log2_std: float
    security_bits: float
    unrated: str | None = None
    """Why the key has no rating, or None if it has one."""


class LiveRating(Frozen):
    attacks: dict[str, Cost]
    attacked_dimension: int
    """The dimension that the estimator attacked. It is less than the key's own if the key is far beyond every level,
    and the figures are then lower bounds.
    """
    table_bits: float


class PassMark(Frozen):
    security: float
    log2_p_fail: float
    per_bootstrap: bool
    target: str
    """Whose noise constants and timings were used."""
    cost_model: str

    @classmethod
    def of(cls, goal: Goal) -> Self:
        return cls(**{name: getattr(goal, name) for name in cls.model_fields} | {"target": goal.target.name})


class Verdict(Frozen):
    ok: bool
    reasons: list[str]
    """Why it is not ok."""
    goal: PassMark
    live: dict[str, LiveRating] | None = None
    """The estimator's figures for each key. If they are present, the ratings come from them, with no margin."""
    warnings: tuple[str, ...] = ()


def unproven(*sets: AnyParameters) -> list[str]:
    """Returns a sentence for each set that no estimator covers."""
    variants = [each.variant for each in sets if isinstance(each, BgvParameters) and each.variant != "standard"]
    return [f"the {name} variant rests on an unproven assumption, and has no security rating" for name in variants]


def problems(*sets: AnyParameters) -> dict[str, Lwe]:
    """The LWE problem that each secret key of each set rests on."""
    return {
        f"{name} of set {number}" if len(sets) > 1 else name: lwe
        for number, parameters in enumerate(sets)
        for name, lwe in parameters.problems().items()
    }


def rated(problems: Mapping[str, Lwe]) -> dict[str, KeyRating]:
    return {name: _rating(lwe, security_bits(lwe), why_unrated(lwe)) for name, lwe in problems.items()}


def rated_live(problems: Mapping[str, Lwe], estimator: Estimator) -> tuple[dict[str, KeyRating], dict[str, LiveRating]]:
    keys, live = {}, {}
    for name, estimate in zip(problems, estimator(list(problems.values())), strict=True):
        keys[name] = _rating(estimate.lwe, estimate.bits, estimate.why_unrated)
        live[name] = LiveRating(
            attacks=dict(estimate.attacks),
            attacked_dimension=estimate.attacked.dimension,
            table_bits=security_bits(estimate.lwe),
        )
    return keys, live


def _rating(lwe: Lwe, bits: float, unrated: str | None) -> KeyRating:
    return KeyRating(dimension=lwe.dimension, log2_std=lwe.log2_std, security_bits=bits, unrated=unrated)


def insecurities(keys: Mapping[str, KeyRating], security: float) -> list[str]:
    """One sentence for each key below the level, the weakest first."""
    return [
        f"the {name} is not rated: {key.unrated}"
        if key.unrated
        else f"the {name} has {format_security(key.security_bits)} bits of security, under {security:g}"
        for name, key in sorted(keys.items(), key=lambda item: item[1].security_bits)
        if key.security_bits < security
    ]


def lower_goal(security: float | None, log2_p_fail: float, goal: Goal) -> str | None:
    """The settings that state a goal which these figures meet, or None if no goal is that low.

    >>> lower_goal(100.7, -40.2, Goal())
    'security=100, p_fail="2^-40"'
    """
    if security is None or security < LOWEST_LEVEL or not log2_p_fail <= -1:
        return None
    lowered: dict[str, object] = {}
    if security < max(goal.security, Goal.security):
        lowered["security"] = floor(security)
    if log2_p_fail > min(goal.log2_p_fail, Goal.log2_p_fail):
        lowered["p_fail_per_bootstrap" if goal.per_bootstrap else "p_fail"] = f"2^{ceil(log2_p_fail)}"
    return settings(lowered)


def unmet_settings(sets: Sequence[AnyParameters], goal: Goal) -> Iterator[str]:
    """Yields the reasons why parameter sets are too many for a goal, or are not reproducible as it asks."""
    if goal.max_keys is not None and len(sets) > goal.max_keys:
        yield f"it has {len(sets)} parameter sets, over {goal.max_keys}"
    if goal.reproducible and not all(each.reproducible for each in sets):
        yield f"it is not reproducible; compile its source again with {setting('reproducible', True)}"


def oversizes(key_bytes: int, ciphertext_bytes: int, goal: Goal) -> Iterator[str]:
    sizes = (
        ("the evaluation keys take", key_bytes, goal.max_key_bytes),
        ("a ciphertext takes", ciphertext_bytes, goal.max_ciphertext_bytes),
    )
    for subject, size, limit in sizes:
        if limit is not None and size > limit:
            yield f"{subject} {format_bytes(size, up=True)}, over {format_bytes(limit)}"
