"""Rates one LWE key of any library, from its dimension, modulus, noise and kind of secret."""

import re
from collections.abc import Iterator
from math import isfinite, log2
from numbers import Integral
from typing import Annotated, Any, cast

from pydantic import BeforeValidator, ConfigDict, Field, WithJsonSchema, field_validator

from lathe.display import Displayed, Section
from lathe.errors import InputError
from lathe.optimizer.method import BLOCK_ASSUMPTION
from lathe.optimizer.security import Lwe, Secret, largest_log2_modulus
from lathe.optimizer.security.lwe import LARGEST_LOG2_MODULUS, MINIMUM_SIGMA, SECRETS
from lathe.optimizer.verdict import Estimator, Frozen, KeyRating, LiveRating, insecurities, rated, rated_live

WIDE_SECRETS = ("gaussian", "uniform")
"""Kinds of secret that are no easier to find than a ternary one, and so take its rating."""
NAME = "key"


def _log2_of(modulus: int | str) -> float:
    """
    >>> [round(_log2_of(each), 2) for each in (12289, "12289", "2^27", "2**109.5", "0x10000")]
    [13.59, 13.59, 27.0, 109.5, 16.0]
    """
    if power := re.fullmatch(
        r"\s*2\s*(?:\^|\*\*)\s*(\d{1,9}(?:\.\d{1,17})?)\s*", modulus if isinstance(modulus, str) else ""
    ):
        return float(power[1])
    try:
        return log2(int(modulus, 0) if isinstance(modulus, str) else modulus)
    except ValueError:
        raise InputError("it must be a positive whole number, or a power of two such as 2^109") from None


def _modulus(value: Any) -> int | str:
    whole = isinstance(value, float) and isfinite(value) and value.is_integer()
    value = int(value) if whole or (isinstance(value, Integral) and not isinstance(value, bool)) else value
    if (bits := _log2_of(value if isinstance(value, int | str) else "")) < 8:
        raise InputError(f"it must be 2^8 or more, not {value}; a modulus of 64 bits is written 2^64")
    return value if isinstance(value, str) or bits < 53 else f"2^{round(bits, 12):.16g}"


class LweKey(Frozen):
    """A secret key and the noise of its encryptions. For a GLWE or an RLWE key, the dimension is k × N."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    dimension: Annotated[int, Field(ge=1, le=2**32)]
    modulus: Annotated[int | str, BeforeValidator(_modulus), WithJsonSchema({"type": ["integer", "string"]})]
    """A whole number, or text such as "2^109": the largest under which any key is published."""
    deviation: Annotated[float, Field(gt=0)]
    """The standard deviation of the noise, in units of 1: 3.19 in SEAL and OpenFHE."""
    secret: str
    """binary, ternary, block-2 to block-8, gaussian, uniform or sparse."""

    @field_validator("secret")
    @classmethod
    def _known(cls, secret: str) -> str:
        if secret not in (*SECRETS, *WIDE_SECRETS, "sparse") and not re.fullmatch(r"block-(9|[1-9]\d{1,3})", secret):
            kinds = "binary, ternary, block-2 to block-8, gaussian, uniform or sparse"
            raise InputError(f"it must be {kinds}, not {secret[:40]!r}")
        return secret

    @property
    def log2_modulus(self) -> float:
        return _log2_of(self.modulus)

    @property
    def log2_std(self) -> float:
        return log2(self.deviation) - self.log2_modulus


class KeyAudit(Displayed, Frozen):
    ok: bool
    reasons: list[str]
    """Why it is not ok."""
    key: LweKey
    security: float
    """The level that it is held to."""
    security_bits: float | None
    """None if it is not rated."""
    unrated: str | None = None
    """Why it is not rated."""
    security_assumptions: tuple[str, ...] = ()
    largest_log2_modulus: float | None = None
    """log2 of the largest modulus at which this dimension, noise and secret meet the level, by the tables."""
    live: LiveRating | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    subject: str = Field("An LWE key", exclude=True)
    """What was checked, for the title of its table."""

    def sections(self) -> Iterator[Section]:
        from lathe.optimizer.tables.audits import key_tables

        return key_tables(self)


def audit_key(key: LweKey, security: float, estimator: Estimator | None = None) -> KeyAudit:
    """Holds a key to a security level. It is rated by the tables, unless there is an `estimator`."""
    if key.log2_std >= 0:
        raise InputError(f"the deviation, {key.deviation:g}, must be less than the modulus")
    secret, live, largest = cast(Secret, "ternary" if key.secret in WIDE_SECRETS else key.secret), None, None
    if reason := _why_uncovered(key):
        rating = KeyRating(dimension=key.dimension, log2_std=key.log2_std, security_bits=0, unrated=reason)
    else:
        problem = {NAME: Lwe(key.dimension, key.log2_std, key.log2_modulus, secret)}
        ratings, attacks = rated_live(problem, estimator) if estimator else (rated(problem), {})
        rating, live = ratings[NAME], attacks.get(NAME)
        if key.deviation >= MINIMUM_SIGMA:
            largest = largest_log2_modulus(key.dimension, security, secret, key.deviation) or None
    notes = [f"a {key.secret} secret is rated as a ternary one, which is no harder to find"] * (secret != key.secret)
    if key.deviation < 1:
        notes.append(
            "the deviation is absolute, such as 3.19; if yours is a fraction of the modulus, multiply it by the modulus"
        )
    reasons = insecurities({NAME: rating}, security)
    return KeyAudit(
        ok=not reasons,
        reasons=reasons,
        key=key,
        security=security,
        security_bits=None if rating.unrated else rating.security_bits,
        unrated=rating.unrated,
        security_assumptions=(BLOCK_ASSUMPTION,) * secret.startswith("block"),
        largest_log2_modulus=largest,
        live=live,
        notes=tuple(notes),
    )


def _why_uncovered(key: LweKey) -> str | None:
    if key.secret == "sparse":
        return "the best attacks on a sparse secret are hybrids that Lathe does not run"
    if key.secret not in (*SECRETS, *WIDE_SECRETS):
        return "the security tables cover block-binary secrets only up to blocks of 8"
    if key.log2_modulus > LARGEST_LOG2_MODULUS:
        return f"a modulus of 2^{key.log2_modulus:g} is beyond the security tables"
    return None
