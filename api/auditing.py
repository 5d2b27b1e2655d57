"""Audits of parameter sets, programs and netlists."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from math import floor
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from lathe.goals import overridden
from lathe.optimizer.audit import Audit, audit, audit_jointly, best_parameters, best_set, overstatements
from lathe.optimizer.bgv import audit as bgv
from lathe.optimizer.errors import InputError
from lathe.optimizer.goal import Goal
from lathe.optimizer.lookup import Lookup, ParameterSet
from lathe.optimizer.query import demand_of
from lathe.optimizer.security.oracle import LOWEST_LEVEL
from lathe.optimizer.spelling import setting
from lathe.optimizer.verdict import Estimator
from lathe.parameter_files import SetSource, load_claim, names_program, title_of
from lathe.settings import CheckSettings, Settings, already_compiled, refuse_others

if TYPE_CHECKING:
    from lathe.compiler.circuits import Circuit, DesignOptions
    from lathe.compiler.program import AnyProgram
    from lathe.program import Program

Progress = Callable[[float, float], None]


def check(
    source: "Program | SetSource",
    *,
    pattern: str | None = None,
    top: str | None = None,
    params: Mapping[str, int | str] | None = None,
    cycles: int | None = None,
    lut_size: int | None = None,
    live: bool = False,
    estimator: str | PathLike[str] | None = None,
    jobs: int = 1,
    time_limit: float = 300,
    **settings: Unpack[CheckSettings],
) -> Audit | bgv.BgvAudit:
    """Judges a Program, a ParameterSet, a file of either, a netlist, or a published set's name.

    `settings` override its own goal, and `pattern` a set's own. A netlist is compiled first, as by `lathe.compile`.
    Keys are rated from the shipped tables or, if `live`, by the lattice estimator in the folder `estimator`, in `jobs`
    processes that give each attack `time_limit` seconds.
    """
    from lathe.compiler.circuits import DesignOptions

    refuse_others(settings, CheckSettings)
    attack = live_estimator(live, estimator, jobs, time_limit)
    design = DesignOptions(top, cycles, params)
    if isinstance(source, ParameterSet | str | PathLike):
        return check_source(netlist_or_set(source, design, lut_size), pattern, lut_size, settings, attack)
    from lathe.program import Program

    if not isinstance(source, Program):
        raise InputError(
            f"check takes a Program, a ParameterSet, a file's name or a published set's, not {type(source).__name__}"
        )
    design.refuse(lut_size)
    if pattern is not None:
        raise already_compiled(source._compiled.name, "pattern")
    return _check_program(source._compiled, settings, attack)


def live_estimator(
    live: bool, checkout: str | PathLike[str] | None, jobs: int, time_limit: float, progress: Progress | None = None
) -> Estimator | None:
    """None stands for the tables."""
    if not live and checkout is None:
        return None
    from lathe.optimizer.security.live import estimate_live

    folder = None if checkout is None else Path(checkout)
    return partial(estimate_live, estimator=folder, time_limit=time_limit, jobs=jobs, progress=progress)


def netlist_or_set(source: SetSource, design: "DesignOptions", lut_size: int | None) -> "Circuit | SetSource":
    """Reads a netlist, which may read other files of its user's. Anything else is left as it is."""
    from lathe.compiler.circuits.reading import format_of_file, read_circuit

    if not isinstance(source, ParameterSet) and (format := format_of_file(path := Path(source))):
        return read_circuit(path, path.read_bytes(), format, design)
    design.refuse(lut_size)
    return source


def check_source(
    source: "Circuit | SetSource",
    pattern: str | None,
    lut_size: int | None,
    settings: Settings,
    estimator: Estimator | None = None,
    progress: Progress | None = None,
) -> Audit | bgv.BgvAudit:
    """A file is read as a program or a parameter set, and never run. `progress` follows a netlist's compilation."""
    if not isinstance(source, ParameterSet | str | PathLike):
        from lathe.building import build
        from lathe.compiler.options import Options

        program = build(source, pattern, None, settings, progress, Options(lut_size=lut_size))
        return _check_program(program, settings, estimator)
    if not names_program(source):
        return _check_set(source, pattern, settings, estimator)
    from lathe.compiler.program import load_program

    if pattern is not None:
        raise already_compiled(title_of(source), "pattern")
    return _check_program(load_program(title_of(source)), settings, estimator)


def _check_set(source: SetSource, pattern: str | None, settings: Settings, estimator: Estimator | None) -> Audit:
    claim = load_claim(source, pattern, bool(settings.get("reproducible")))
    chosen, goal = claim.parameter_set, overridden(claim.pass_mark(), settings)
    found = audit(chosen.parameters, demand_of(chosen), goal, estimator)
    lookup = Lookup(**{name: getattr(chosen, name) for name in Lookup.model_fields})
    found = found.offering(best_set(chosen, overridden(claim.ambition(), settings) if found.ok else goal))
    warnings = [*overstatements(chosen, found), *_concessions(goal, settings, "the set states")]
    if "security" not in settings and LOWEST_LEVEL <= (level := floor(chosen.security_bits or 0)) < goal.security:
        advice = f"{setting('security', level)} judges it at the level that it states"
        warnings.append(f"a set cannot lower its own goal; {advice}")
    return found.model_copy(update={"lookup": lookup, "notes": claim.notes, "warnings": tuple(warnings)})


def _check_program(program: "AnyProgram", settings: Settings, estimator: Estimator | None) -> Audit | bgv.BgvAudit:
    from lathe.compiler.bgv.program import BgvProgram

    stored = replace(program.goal, security=max(program.goal.security, LOWEST_LEVEL))
    goal = overridden(stored, settings)
    warnings = {"warnings": tuple(_concessions(goal, settings, "the program was compiled for"))}
    if isinstance(program, BgvProgram):
        return bgv.audit(program.parameters, program.graph.computation, goal, estimator).model_copy(update=warnings)
    found = audit_jointly(program.parameter_sets, program.joint_demand, goal, estimator)
    if len(program.parameter_sets) == 1:
        found = found.offering(best_parameters(program.parameters, program.demand(), goal))
    return found.model_copy(update=warnings)


def _concessions(goal: Goal, settings: Settings, cause: str) -> Iterator[str]:
    """Where the file, not the user, made the goal easier than the default."""
    if goal.security < Goal.security and settings.get("security") is None:
        yield f"judged at {goal.security:g} bits of security, which {cause}, not at the default of {Goal.security}"
    if goal.log2_p_fail > Goal.log2_p_fail and not (settings.get("p_fail") or settings.get("p_fail_per_bootstrap")):
        yield (
            f"judged at a failure probability of 2^{goal.log2_p_fail:g}, which {cause}, "
            f"not at the default of 2^{Goal.log2_p_fail}"
        )
