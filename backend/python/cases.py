"""Groups cases into the runs of a program that takes several at once, and takes its results apart again."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.values import numbers, read_inputs, warn_of_saturation
from lathe.compiler.program.client import Signature
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.strict_json import without_repeats
from lathe.errors import InputError

Named = dict[str, Values]
Cases = Sequence[Mapping[str, object]]


class Run(NamedTuple):
    """The plain inputs of one run."""

    values: Named
    cases: int | None = None
    """How many cases of a batch are real, as `Bundle.cases` says."""


def given_cases(
    program: Signature, cases: Cases | None, shared: Mapping[str, object], some: bool = False
) -> tuple[list[Named], bool]:
    """Checks the cases that a Python caller gives, and returns them, and whether they are many rather than one alone.

    A `shared` value with one more leading axis than its input lists the cases, and any other belongs to each case.
    """
    declared = program.case_inputs
    if cases is None:
        arrays = {
            name: numbers(each, shared[name], f"input {name}") for name, each in declared.items() if name in shared
        }
        listed = {name: each for name, each in arrays.items() if each.ndim and each.shape[1:] == declared[name].shape}
        if len(counts := {len(each) for each in listed.values()}) > 1:
            raise InputError(f"the inputs have different numbers of cases: {min(counts):,} and {max(counts):,}")
        if listed:
            cases = [dict(zip(listed, values, strict=True)) for values in zip(*listed.values(), strict=True)]
        shared = {name: arrays.get(name, value) for name, value in shared.items() if name not in listed}
    if cases is None:
        return [read_inputs(declared, shared, some)], False
    if not isinstance(cases, Sequence) or not all(isinstance(case, Mapping) for case in cases):
        name = next(iter(declared), "x")
        raise InputError(
            f"inputs are given by name, as in {name}=value; for many cases, give {name}=rows with one more leading "
            "axis, or a list with a dict for each case"
        )
    checked, saturated = [], Counter[str]()
    for number, case in enumerate(cases, 1):
        try:
            checked.append(read_inputs(declared, without_repeats([*case.items(), *shared.items()]), some, saturated))
        except InputError as error:
            raise InputError(f"case {number}: {error}") from None
    warn_of_saturation(saturated, len(checked))
    return checked, True


def simulated_cases(program: CompiledProgram, cases: Sequence[Named]) -> list[Named]:
    """Checks the assumptions on each case, and computes its outputs without cryptography."""
    found = []
    for run in runs_of(program, cases):
        program.check_assumptions(run.values)
        found += cases_of(program, program.simulate(run.values), run.cases)
    return found


def runs_of(program: Signature, cases: Sequence[Named], many: bool = True) -> Iterator[Run]:
    """Groups cases that have been checked. The last run is filled up with copies of its last case, which keep every
    range and assumption. Unless there are `many`, the one case is given alone, and so fills its run."""
    if program.batch == 1:
        yield from map(Run, cases)
        return
    if odd := next((case for case in cases if case.keys() != cases[0].keys()), None):
        raise InputError(
            f"every case must give the same inputs, and only some give {min(odd.keys() ^ cases[0].keys())}"
        )
    for start in range(0, len(cases), program.batch):
        real = cases[start : start + program.batch]
        chosen = np.minimum(np.arange(program.batch), len(real) - 1)
        yield Run(
            {name: np.stack([case[name] for case in real])[chosen] for name in real[0]}, len(real) if many else None
        )


def cases_of(program: Signature, outputs: Mapping[str, Values], count: int | None) -> list[Named]:
    """Returns the outputs of each real case of a run."""
    if program.batch == 1:
        return [dict(outputs)]
    if count and count > program.batch:
        raise InputError(f"the ciphertexts state {count:,} cases, and a run of this program has {program.batch:,}")
    return [{name: values[case, ...] for name, values in outputs.items()} for case in range(count or 1)]
