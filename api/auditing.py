"""Audits of parameter sets, programs and netlists."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

from lathe.bars import reporting
from lathe.errors import InputError, SettingError
from lathe.goals import goal_from, overridden, readers_goal
from lathe.optimizer.audit import Audit, audit, best_set, judge, overstatements
from lathe.optimizer.claims import Claim
from lathe.optimizer.goal import Goal
from lathe.optimizer.key_audit import KeyAudit, LweKey, audit_key
from lathe.optimizer.lookup import Lookup, ParameterSet
from lathe.optimizer.quantities import format_probability
from lathe.optimizer.query import demand_of
from lathe.optimizer.targets import LATHE
from lathe.optimizer.verdict import Estimator, lower_goal
from lathe.parameter_files import SetSource, as_claim, load_any, names_program, title_of
from lathe.problems import as_setting_error
from lathe.progress import Progress
from lathe.settings import AuditSettings, DesignSettings, Settings, already_compiled, spelled_out
from lathe.spelling import setting

if TYPE_CHECKING:
    from lathe.clients import ClientAudit
    from lathe.compiler.frontends.circuits import Circuit, DesignOptions
    from lathe.compiler.program.compiled import EitherProgram
    from lathe.program import Client

T = TypeVar("T")


@spelled_out
def check(
    source: "Client | SetSource | None" = None,
    *,
    dimension: int | None = None,
    modulus: int | str | None = None,
    deviation: float | None = None,
    secret: str | None = None,
    pattern: str | None = None,
    lut_size: int | None = None,
    live: bool = False,
    estimator: str | PathLike[str] | None = None,
    jobs: int = 1,
    time_limit: float = 300,
    progress: Progress | bool = True,
    **settings: Unpack[AuditSettings],
) -> "Audit | ClientAudit | KeyAudit":
    """Checks the security and the failure probability of `source`, and returns an Audit whose `ok` is the verdict.

    `source` is a Program, a Client, a ParameterSet, a file of any of them, or the name of a published set. It may also
    be a netlist, which is compiled first. `pattern` checks a set with another pattern than its own.

    The goal is 128 bits and 2^-128. To lower it, give `security` or `p_fail` here, or when a Program is compiled or
    loaded.

    To rate one LWE key of any library, give no source. Give its `dimension`, its `modulus` (a number, or text such as
    "2^109"), the absolute standard `deviation` of its noise, and the distribution of its `secret`, such as "ternary".

    Keys are rated from Lathe's tables of lattice estimates. With `live`, the lattice estimator in the folder
    `estimator` runs instead, in `jobs` processes, for up to `time_limit` seconds on each attack.
    """
    from lathe.compiler.frontends.circuits import DesignOptions

    goal: dict[str, Any] = dict(settings)
    design = DesignOptions(**{name: goal.pop(name) for name in DesignSettings.__annotations__ if name in goal})
    key = {"dimension": dimension, "modulus": modulus, "deviation": deviation, "secret": secret}
    with reporting("Checking", progress) as advance:
        attack = live_estimator(live, estimator, jobs, time_limit, advance)
        if isinstance(given := source_or_key(source, key), LweKey | ParameterSet | str | PathLike):
            found = check_source(netlist_or_set(given, design, lut_size), pattern, lut_size, goal, attack, advance)
            return found.model_copy(update={"subject": fspath(given)}) if isinstance(given, str | PathLike) else found
        from lathe.program import Client

        if not isinstance(source, Client):
            kinds = "a Program, a ParameterSet, a file's name or a published set's"
            raise InputError(f"check takes {kinds}, not {type(source).__name__}")
        design.refuse(lut_size)
        if pattern is not None:
            raise already_compiled(source._compiled.name, "pattern")
        found = _check_program(source._compiled, overridden(source._goal, goal), attack)
    return found.model_copy(update={"subject": source._compiled.name})


def source_or_key(source: T | None, key: Mapping[str, Any]) -> T | LweKey:
    """Returns the source or, if there is none, the key that those settings describe."""
    given = {name: value for name, value in key.items() if value is not None}
    if source is not None and given:
        raise SettingError(
            next(iter(given)),
            "this option describes a single key to rate, so it cannot be combined with a file to check",
        )
    if source is not None:
        return source
    if missing := [setting(name) for name in key if name not in given]:
        subject = "to rate a key, also give" if given else "give something to check, or describe a key with"
        raise InputError(f"{subject} {', '.join(missing)}")
    with as_setting_error():
        return LweKey(**given)


def live_estimator(
    live: bool, checkout: str | PathLike[str] | None, jobs: int, time_limit: float, progress: Progress | None = None
) -> Estimator | None:
    """Returns the estimator that was asked for, or None for the tables."""
    if not live and checkout is None:
        return None
    from lathe.optimizer.security.live import estimate_live

    folder = None if checkout is None else Path(checkout)
    return partial(estimate_live, estimator=folder, time_limit=time_limit, jobs=jobs, progress=progress)


def netlist_or_set(
    source: SetSource | LweKey, design: "DesignOptions", lut_size: int | None
) -> "Circuit | SetSource | LweKey":
    """Reads a netlist, which may read other files of its user's. Anything else is left as it is."""
    from lathe.compiler.frontends.circuits.reading import format_of_file, read_circuit

    if isinstance(source, str | PathLike) and (format := format_of_file(path := Path(source))):
        return read_circuit(path, path.read_bytes(), format, design)
    design.refuse(lut_size)
    return source


def check_source(
    source: "Circuit | SetSource | LweKey",
    pattern: str | None,
    lut_size: int | None,
    settings: Settings,
    estimator: Estimator | None = None,
    progress: Progress | None = None,
) -> "Audit | ClientAudit | KeyAudit":
    """Audits a netlist, a key, or a file, which is read as a program, a parameter set or a key, and never run.

    `progress` follows a netlist's compilation.
    """
    if isinstance(source, LweKey):
        return _check_key(source, pattern, settings, estimator)
    if not isinstance(source, ParameterSet | str | PathLike):
        from lathe.building import build
        from lathe.compiler.options import Options

        program = build(source, pattern, None, settings, progress, Options(lut_size=lut_size))
        return _check_program(program, readers_goal(program.goal, settings), estimator)
    if not names_program(source):
        own = None if isinstance(settings.get("target", ""), str) else goal_from(**settings).target
        if isinstance(read := load_any(source, pattern, bool(settings.get("reproducible")), own), LweKey):
            return _check_key(read, pattern, settings, estimator)
        return _check_set(as_claim(read, source), settings, estimator)
    from lathe.compiler.program.compiled import load_either

    if pattern is not None:
        raise already_compiled(title_of(source), "pattern")
    stored = load_either(title_of(source))
    return _check_program(stored, readers_goal(stored.goal, settings), estimator)


def _check_key(key: LweKey, pattern: str | None, settings: Settings, estimator: Estimator | None) -> KeyAudit:
    for name, value in {**settings, "pattern": pattern}.items():
        if name != "security" and value is not None and value is not False:
            raise SettingError(
                name, f"this does not apply to a single key, which is checked only against {setting('security')}"
            )
    return audit_key(key, goal_from(**settings).security, estimator)


def _check_set(claim: Claim, settings: Settings, estimator: Estimator | None) -> Audit:
    chosen, goal = claim.parameter_set, overridden(claim.pass_mark(), settings)
    found = audit(chosen.parameters, demand_of(chosen, target=goal.target), goal, estimator)
    warnings = [*overstatements(chosen, found), *_advice(found, found.goal_log2_p_fail)]
    # Another target's noise is believed only for a pattern that its library runs, or if the user names it.
    if goal.target is not LATHE and chosen.pattern not in (goal.target.patterns or ()) and "target" not in settings:
        found, goal = _also_with_lathes_noise(found, chosen, goal), replace(goal, target=LATHE)
    ambition = replace(claim.ambition(), log2_p_fail=min(claim.ambition().log2_p_fail, Goal.log2_p_fail))
    found = found.offering(best_set(chosen, overridden(ambition, settings) if found.ok else goal))
    lookup = Lookup(**{name: getattr(chosen, name) for name in Lookup.model_fields})
    return found.model_copy(update={"lookup": lookup, "notes": claim.notes, "warnings": tuple(warnings)})


def _also_with_lathes_noise(found: Audit, chosen: ParameterSet, goal: Goal) -> Audit:
    """Judges a set by Lathe's noise model too, so that it cannot pass by naming a target with a kinder one."""
    own = audit(chosen.parameters, demand_of(chosen), replace(goal, target=replace(goal.target, noise=LATHE.noise)))
    if not found.ok or own.goal_log2_p_fail <= goal.log2_p_fail:
        return found
    reason = (
        f"with Lathe's noise model the failure probability is {format_probability(own.goal_log2_p_fail)}, over "
        f"2^{goal.log2_p_fail:g}; to check it only with the noise model that the set names, give "
        f"{setting('target', chosen.target)}"
    )
    return found.model_copy(update={"ok": False, "reasons": [reason]})


def _check_program(program: "EitherProgram", goal: Goal, estimator: Estimator | None) -> "Audit | ClientAudit":
    from lathe.clients import audit_client
    from lathe.compiler.program.client import ClientProgram
    from lathe.compiler.schemes import scheme_of

    if isinstance(program, ClientProgram):
        audited = audit_client(program, goal, estimator)
        advice = _advice(audited, audited.stated_log2_p_fail)
        return audited.model_copy(update={"warnings": (*audited.warnings, *advice)})
    scheme = scheme_of(program)
    found = judge(scheme.assess(program, goal), program.sets, goal, estimator).offering(scheme.solve(program, goal))
    return found.model_copy(update={"warnings": _advice(found, found.goal_log2_p_fail)})


def _advice(found: "Audit | ClientAudit", failure: float) -> tuple[str, ...]:
    """Names the lower goal that is met, where the security level or the failure probability is missed."""
    goal = Goal(found.goal.security, found.goal.log2_p_fail, found.goal.per_bootstrap)
    met = (found.security_bits or 0) >= goal.security and failure <= goal.log2_p_fail
    if met or not (lowered := lower_goal(found.security_bits, failure, goal)):
        return ()
    return (f"a file cannot lower the goal that it is checked against; to accept these figures, give {lowered}",)
