"""Runs a parameter set's lookup on throw-away keys, to time it or to measure its noise."""

from collections.abc import Iterator
from math import ceil, log2
from os import PathLike
from typing import Annotated

import numpy as np
from pydantic import Field

from lathe.backend.evaluation import keys_for
from lathe.backend.machine import instruction_set, peak_memory, thread_count
from lathe.backend.measurement import first_rotation, mean_square, sample_errors, time_evaluation
from lathe.bars import reporting
from lathe.compiler.autotune import single_lookup
from lathe.compiler.report import predicted_variances, report
from lathe.display import Caution, Displayed, Section, Table
from lathe.errors import InputError, NoSolutionError, check_count
from lathe.optimizer.lookup import ParameterSet
from lathe.optimizer.quantities import format_bytes, format_seconds
from lathe.optimizer.verdict import Frozen
from lathe.parameter_files import SetSource, load_claim, names_program
from lathe.progress import Progress, ignored
from lathe.settings import spelled_out
from lathe.spelling import command, setting

NOISE_BATCH, MOST_ROTATED = 64, 4096
_IfAny = Annotated[float | None, Field(exclude_if=lambda value: value is None)]


class Benchmark(Displayed, Frozen):
    """The time of a lookup on this machine, beside the predicted one."""

    ms_per_lookup: float
    predicted_ms_per_lookup: float
    """On one thread of the profiled machine."""
    precision: int
    pattern: str
    batch: int
    threads: int
    instruction_set: str
    evaluation_key_bytes: int
    peak_memory_bytes: int
    """Of the whole process, since it started."""
    correct: bool

    def sections(self) -> Iterator[Section]:
        rows = [
            ("measured time", format_seconds(self.ms_per_lookup / 1e3) + " per lookup"),
            (
                "predicted time",
                f"{format_seconds(self.predicted_ms_per_lookup / 1e3)} on one thread of the profiled machine",
            ),
            ("pattern", self.pattern),
            ("batch", self.batch),
            ("threads", self.threads),
            ("instruction set", self.instruction_set),
            ("evaluation keys", format_bytes(self.evaluation_key_bytes)),
            ("peak memory", format_bytes(self.peak_memory_bytes)),
        ]
        yield Table(f"A lookup of {self.precision} bits", rows)
        if not self.correct:
            advice = f"{command('check')} shows how likely that is with these parameters"
            yield Caution(f"a lookup gave a wrong result; {advice}")


class MeasuredNoise(Displayed, Frozen):
    """The measured and the predicted noise of a lookup, as log2 of its standard deviation over the modulus."""

    predicted_log2_std: float
    measured_log2_std: float
    """Of a result."""
    predicted_rounding_log2_std: _IfAny = None
    measured_rounding_log2_std: _IfAny = None
    """Of a fresh input after the modulus switch, if the lookup has one."""
    pattern: str
    samples: int
    key_sets: int
    results: int
    """How many ciphertexts those lookups gave."""
    wrong_results: int

    def sections(self) -> Iterator[Section]:
        rounding = self.predicted_rounding_log2_std, self.measured_rounding_log2_std
        places = {
            "the lookup's result": (self.predicted_log2_std, self.measured_log2_std),
            "a fresh input, after the modulus switch": rounding,
        }
        rows = [
            (place, f"2^{model:.2f}", f"2^{found:.2f}", f"{4 ** (found - model):.2f}")
            for place, (model, found) in places.items()
            if model is not None and found is not None
        ]
        title = (
            f"Noise of {self.samples:,} lookups ({self.pattern}) under {self.key_sets} key sets, as a fraction of the "
            "modulus"
        )
        yield Table(title, rows, ("noise in", "predicted σ", "measured σ", "measured / predicted variance"))
        if wrong := self.wrong_results:
            yield Caution(f"{wrong:,} of {self.results:,} results were wrong, and the measured noise leaves them out")


@spelled_out
def bench(
    source: SetSource,
    *,
    batch: int | None = None,
    pattern: str | None = None,
    reproducible: bool = False,
    threads: int | None = None,
    progress: Progress | bool = True,
) -> Benchmark:
    """Times one lookup on this machine, with its key switch, under temporary keys.

    `source` is a ParameterSet, a file of one, or the name of a published set. `batch` lookups run together: by default
    one, or as many as the set was chosen for. `pattern` replaces the set's own, and `reproducible` multiplies
    polynomials exactly. It uses all cores unless `threads` is given.
    """
    chosen = _load(source, pattern, reproducible)
    check_count("batch", batch := chosen.batch if batch is None else batch, 1, max(2**20, chosen.batch))
    if batch > MOST_ROTATED and not chosen.parameters.slots:
        raise InputError(f"{setting('batch')} is at most {MOST_ROTATED}, unless the lookups share a ring of slots")
    program = single_lookup(chosen, batch)
    with reporting("Making keys", progress) as advance:
        keys = keys_for(program, threads, advance)
    with reporting("Timing", progress):
        seconds, right = time_evaluation(program, keys, threads)
    return Benchmark(
        ms_per_lookup=1e3 * seconds / batch,
        predicted_ms_per_lookup=1e3 * report(program).predicted_seconds / batch,
        precision=chosen.precision,
        pattern=chosen.pattern,
        batch=batch,
        threads=thread_count(threads),
        instruction_set=instruction_set(),
        evaluation_key_bytes=program.keys.expanded_bytes,
        peak_memory_bytes=peak_memory(),
        correct=right,
    )


@spelled_out
def noise(
    source: SetSource,
    *,
    samples: int = 500,
    key_sets: int = 4,
    pattern: str | None = None,
    reproducible: bool = False,
    threads: int | None = None,
    progress: Progress | bool = True,
) -> MeasuredNoise:
    """Measures the noise of a lookup under temporary keys, and compares it with the noise model's prediction.

    `source` is a parameter set, as for `lathe.bench`. At least `samples` lookups run, spread over `key_sets` key sets.
    """
    check_count("samples", samples, 1, 10**7)
    check_count("key_sets", key_sets, 1, 1000)
    chosen, keys = _load(source, pattern, reproducible), min(key_sets, samples)
    runs = ceil(samples / keys / (ring.slots if (ring := chosen.parameters.slots) else NOISE_BATCH))
    batch = ceil(samples / keys / runs)
    program = single_lookup(chosen, batch)
    with reporting("Measuring", progress) as advance:
        errors = sample_errors(program, keys, runs, threads, advance or ignored)
    output, rounding = predicted_variances(program, first_rotation(program))
    # A lookup that reads the wrong entry is off by whole steps, which would drown the noise of all the others.
    moduli = np.array([encoding.modulus for encoding in program.graph.outputs["out"].port.encodings], dtype=float)
    results = np.concatenate(errors.outputs).reshape(-1, len(moduli))
    right = results[abs(results) < 1 / (2 * moduli)]
    if not right.size:
        raise NoSolutionError(f"every result was wrong; {command('check')} shows why with these parameters")
    if not (measured := mean_square([right])):
        raise NoSolutionError("every sample was exact, so there is no noise to measure; take more samples")
    return MeasuredNoise(
        predicted_log2_std=log2(output) / 2,
        measured_log2_std=log2(measured) / 2,
        predicted_rounding_log2_std=None if rounding is None else log2(rounding) / 2,
        measured_rounding_log2_std=None if rounding is None else log2(mean_square(errors.roundings)) / 2,
        pattern=chosen.pattern,
        samples=keys * runs * batch,
        key_sets=keys,
        results=results.size,
        wrong_results=results.size - right.size,
    )


def _load(source: SetSource, pattern: str | None, reproducible: bool) -> ParameterSet:
    if not isinstance(source, ParameterSet | str | PathLike):
        raise InputError(f"give a ParameterSet, a file of one or a published set's name, not {type(source).__name__}")
    if names_program(source):
        advice = "`lathe run` times a program"
        raise InputError(f"{source} is not a parameter set, such as `lathe optimize -o` writes; {advice}")
    return load_claim(source, pattern, reproducible).parameter_set
