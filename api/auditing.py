"""Audits and exports of files, with goals as people write them."""

from collections.abc import Iterator
from dataclasses import replace
from math import floor
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from lathe.optimization import goal_from
from lathe.optimizer import tfhe_rs
from lathe.optimizer.audit import Audit, audit, audit_jointly, best_parameters, best_set, overstatements
from lathe.optimizer.bgv import audit as bgv
from lathe.optimizer.errors import InputError
from lathe.optimizer.goal import Goal
from lathe.optimizer.lookup import Lookup
from lathe.optimizer.query import demand_of
from lathe.optimizer.security.oracle import LOWEST_LEVEL
from lathe.optimizer.verdict import Estimator
from lathe.parameter_files import load_claim
from lathe.problems import already_compiled, as_input_error
from lathe.settings import GoalSettings

if TYPE_CHECKING:
    from lathe.compiler.program import AnyProgram
    from lathe.program import Program

_FIELDS = {
    "p_fail": ("log2_p_fail", "per_bootstrap"),
    "p_fail_per_bootstrap": ("log2_p_fail", "per_bootstrap"),
    "max_key_size": ("max_key_bytes",),
    "max_ciphertext_size": ("max_ciphertext_bytes",),
}
"""The fields of a Goal that a setting decides, where their names differ."""


def check(
    source: "str | PathLike[str] | Program", *, pattern: str | None = None, **settings: Unpack[GoalSettings]
) -> Audit | bgv.BgvAudit:
    """Judges a Program, or a file or a published name, from the shipped tables. `settings` override its own goal."""
    from lathe.program import Program

    if isinstance(source, str | PathLike):
        return check_file(fspath(source), None, pattern, **settings)
    if not isinstance(source, Program):
        raise InputError(f"check takes a Program, a file's name or a published set's, not {type(source).__name__}")
    if pattern is not None:
        raise already_compiled(source._compiled.name, "its pattern")
    return check_program(source._compiled, None, **settings)


def check_file(
    source: str, estimator: Estimator | None = None, pattern: str | None = None, **settings: Unpack[GoalSettings]
) -> Audit | bgv.BgvAudit:
    """Judges a compiled program, or anything that `load_parameter_set` reads. `settings` override its own goal."""
    if _names_program(source):
        from lathe.compiler.program import load_program

        if pattern is not None:
            raise already_compiled(source, "its pattern")
        return check_program(load_program(Path(source)), estimator, **settings)
    claim = load_claim(source, pattern, bool(settings.get("reproducible")))
    chosen, goal = claim.parameter_set, _overridden(claim.pass_mark(), settings)
    found = audit(chosen.parameters, demand_of(chosen), goal, estimator)
    lookup = Lookup(**{name: getattr(chosen, name) for name in Lookup.model_fields})
    found = found.offering(best_set(chosen, _overridden(claim.ambition(), settings) if found.ok else goal))
    warnings = [*overstatements(chosen, found), *_concessions(goal, settings, "the set states")]
    if "security" not in settings and LOWEST_LEVEL <= (level := floor(chosen.security_bits or 0)) < goal.security:
        warnings.append(f"a set cannot lower its own goal; --security {level} judges it at the level that it states")
    return found.model_copy(update={"lookup": lookup, "notes": claim.notes, "warnings": tuple(warnings)})


def check_program(
    program: "AnyProgram", estimator: Estimator | None, **settings: Unpack[GoalSettings]
) -> Audit | bgv.BgvAudit:
    from lathe.compiler.bgv.program import BgvProgram

    stored = replace(program.goal, security=max(program.goal.security, LOWEST_LEVEL))
    goal = _overridden(stored, settings)
    warnings = {"warnings": tuple(_concessions(goal, settings, "the program was compiled for"))}
    if isinstance(program, BgvProgram):
        return bgv.audit(program.parameters, program.graph.computation, goal, estimator).model_copy(update=warnings)
    found = audit_jointly(program.parameter_sets, program.joint_demand, goal, estimator)
    if len(program.parameter_sets) == 1:
        found = found.offering(best_parameters(program.parameters, program.demand(), goal))
    return found.model_copy(update=warnings)


def export(
    source: str, message_bits: int | None = None, ks32: bool = False, **settings: Unpack[GoalSettings]
) -> tfhe_rs.Exported:
    """A parameter set for tfhe-rs, if it is secure, and fails there no more often than it states."""
    if _names_program(source):
        raise InputError(f"{source} is a compiled program; export takes a parameter set, as `lathe optimize` writes")
    claim = load_claim(source)
    goal = _overridden(replace(claim.ambition(), security=Goal.security), settings)
    with as_input_error(source):
        return tfhe_rs.export(
            claim.parameter_set, goal, claim.message_bits if message_bits is None else message_bits, ks32
        )


def _names_program(source: str) -> bool:
    """A pipe can be read only once, so it is never taken for a program."""
    if not Path(source).is_file():
        return False
    from lathe.compiler.program import is_program

    return is_program(Path(source))


def _overridden(goal: Goal, settings: GoalSettings) -> Goal:
    asked = goal_from(**settings)
    given = (name for name, value in settings.items() if value is not None and value is not False)
    return replace(goal, **{field: getattr(asked, field) for name in given for field in _FIELDS.get(name, (name,))})


def _concessions(goal: Goal, settings: GoalSettings, cause: str) -> Iterator[str]:
    """Where the file, not the user, made the goal easier than the default."""
    if goal.security < Goal.security and settings.get("security") is None:
        yield f"judged at {goal.security:g} bits of security, which {cause}, not at the default of {Goal.security}"
    if goal.log2_p_fail > Goal.log2_p_fail and not (settings.get("p_fail") or settings.get("p_fail_per_bootstrap")):
        yield (
            f"judged at a failure probability of 2^{goal.log2_p_fail:g}, which {cause}, "
            f"not at the default of 2^{Goal.log2_p_fail}"
        )
