"""The optimizer, with its arguments as people write them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar, Unpack, overload

from lathe.datasets.profiles import Profile
from lathe.errors import InputError, SettingError, blaming
from lathe.goals import goal_from
from lathe.local_profile import local_profile
from lathe.optimizer import query
from lathe.optimizer.assessment import assess
from lathe.optimizer.goal import Goal
from lathe.optimizer.lookup import ParameterSet
from lathe.optimizer.quantities import format_security
from lathe.optimizer.targets import LATHE
from lathe.problems import as_input_error, as_setting_error
from lathe.settings import LookupSettings, OptimizeSettings, Settings, spelled_out
from lathe.spelling import setting

if TYPE_CHECKING:
    from lathe.graph_files import GraphSource
    from lathe.optimizer.graphs import GraphSolution, LookupGraph

Answer = TypeVar("Answer", ParameterSet, "GraphSolution")


@overload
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
) -> ParameterSet: ...


@overload
def optimize(
    *, graph: "GraphSource", pattern: str | None = None, **settings: Unpack[OptimizeSettings]
) -> "GraphSolution": ...


@spelled_out
def optimize(
    precision: int | None = None,
    norm: float = 1,
    *,
    graph: "GraphSource | None" = None,
    pattern: str | None = None,
    message_modulus: int | None = None,
    tables: int | None = None,
    radices: Sequence[int] = (),
    circuit_bootstrap: str | None = None,
    batch: int = 1,
    **settings: Unpack[OptimizeSettings],
) -> "ParameterSet | GraphSolution":
    """Returns the cheapest TFHE parameters for one lookup: a LUT of `precision` bits, applied to a weighted sum of
    ciphertexts whose weights have the 2-norm `norm`.

    With a `graph` of lookups instead (a mapping, a NetworkX DiGraph or a JSON file), it gives up to `max_keys` sets
    that share one failure probability. `settings` make the goal. Raises InputError for a bad argument, and
    NoSolutionError, with what would work, if no parameters meet the goal.

    >>> found = optimize(4, 5, pattern="ks-pbs", p_fail="2^-64")
    >>> found.security_bits >= 128 and found.log2_p_fail <= -64
    True
    """
    lookup = {
        "precision": precision,
        "norm": norm,
        "message_modulus": message_modulus,
        "tables": tables,
        "radices": radices,
        "circuit_bootstrap": circuit_bootstrap,
        "batch": batch,
    }
    if graph is not None:
        from lathe.graph_files import load_graph

        for name, value in lookup.items():
            if value not in ((1,) if name in ("norm", "batch") else (None, (), [])):
                raise SettingError(name, f"it describes one lookup, so it cannot go with {setting('graph')}")
        with blaming("graph"):
            checked = load_graph(graph)
        return solve_graph(checked, pattern, settings)
    if precision is None:
        raise InputError(f"give {setting('precision')} for one lookup, or {setting('graph')} for a graph of them")
    if settings.get("max_keys") is not None:
        raise SettingError(
            "max_keys", f"it applies only with {setting('graph')}, since one lookup has one parameter set"
        )
    goal, asked = goal_from(**settings), query_from(pattern=pattern, **lookup)
    with as_input_error():
        found = _vetted(query.optimize(asked, goal), goal)
    if (here := _profile_here(goal)) is None:
        return found
    local = assess(found.parameters, query.demand_of(found, batch), replace(goal, profile=here))
    return found.model_copy(update={"predicted_seconds_here": local.predicted_seconds})


def solve_graph(graph: "LookupGraph", pattern: str | None, settings: Settings) -> "GraphSolution":
    from lathe.optimizer.graphs import optimize_graph

    goal = goal_from(**settings)
    query_from(precision=1, pattern=pattern)
    with as_input_error():
        found = optimize_graph(graph, goal, pattern, _profile_here(goal))
    return _vetted(found.model_copy(update={"sets": [_vetted(each, goal) for each in found.sets]}), goal)


def _profile_here(goal: Goal) -> Profile | None:
    """Only Lathe's own kernels can be timed."""
    return local_profile() if goal.target == LATHE else None


def _vetted(found: Answer, goal: Goal) -> Answer:
    """Refuses what a user's own model led astray, and warns of a target's own line of security."""
    if not ((found.log2_p_fail_per_bootstrap if goal.per_bootstrap else found.log2_p_fail) or 0) <= goal.log2_p_fail:
        raise InputError(
            f"the parameters found miss the failure probability, so the noise model of the target {goal.target.name} "
            "breaks an assumption of the search; docs/libraries.md lists them"
        )
    if (bits := found.security_bits or 0) >= goal.security:
        return found
    rating = f"by current estimates this set has {format_security(bits)} bits of security"
    return found.model_copy(update={"warnings": (f"the target {goal.target.name} is for comparison only: {rating}",)})


def query_from(**fields: Any) -> query.Query:
    """Checks the description of a lookup, whose fields are the arguments of `optimize`."""
    with as_setting_error():
        return query.Query(**fields)
