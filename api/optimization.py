"""The optimizer, with its arguments as people write them."""

from collections.abc import Sequence
from typing import Any, Unpack

from lathe.goals import goal_from
from lathe.optimizer import query
from lathe.optimizer.lookup import ParameterSet
from lathe.optimizer.quantities import format_security
from lathe.problems import as_input_error, as_setting_error
from lathe.settings import LookupSettings, refuse_others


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
    **settings: Unpack[LookupSettings],
) -> ParameterSet:
    """The cheapest parameters for one lookup of `precision` bits, after a dot product of 2-norm `norm`.

    `settings` make the goal. Raises InputError for a bad argument, and NoSolutionError, with what would
    work, if no parameters meet the goal.

    >>> found = optimize(4, 5, pattern="ks-pbs", p_fail="2^-64")
    >>> found.security_bits >= 128 and found.log2_p_fail <= -64
    True
    """
    refuse_others(settings, LookupSettings)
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
        found = query.optimize(asked, goal)
    if (bits := found.security_bits or 0) < goal.security:  # A target may have its own line of security.
        rating = f"today's tables give this set {format_security(bits)} bits"
        return found.model_copy(update={"warnings": (f"the target {found.target} is for comparison only: {rating}",)})
    return found


def query_from(**fields: Any) -> query.Query:
    """Checks the description of a lookup, whose fields are the arguments of `optimize`."""
    with as_setting_error():
        return query.Query(**fields)
