"""Commands that run a parameter set's lookup on throw-away keys, to time it or to measure its noise."""

from math import ceil, log2
from typing import TYPE_CHECKING, Annotated

import typer

from lathe.bars import bar
from lathe.cli.options import Json, Pattern, Reproducible, Threads
from lathe.cli.output import print_json, print_table, warn
from lathe.errors import InputError, NoSolutionError
from lathe.optimizer.quantities import format_bytes, format_seconds

if TYPE_CHECKING:
    from lathe.optimizer.lookup import ParameterSet

File = Annotated[str, typer.Argument(metavar="FILE", help="A parameter set, as `check` reads it.")]
NOISE_BATCH, MOST_ROTATED = 64, 4096


def register(app: typer.Typer) -> None:
    app.command()(bench)
    app.command()(noise)


def _load(file: str, pattern: str | None, reproducible: bool) -> "ParameterSet":
    from lathe.compiler.storage import is_stored
    from lathe.parameter_files import load_claim

    if is_stored(file):
        raise InputError(
            f"{file} is not a parameter set, such as `lathe optimize -o` writes; `lathe run` times a program"
        )
    return load_claim(file, pattern, reproducible).parameter_set


def bench(
    file: File,
    batch: Annotated[
        int | None,
        typer.Option(min=1, max=2**20, metavar="B", help="Lookups that run together.  [default: 1, or the set's own]"),
    ] = None,
    pattern: Pattern = None,
    reproducible: Reproducible = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Time a parameter set's lookup, key switch included."""
    from lathe.backend.evaluation import keys_for
    from lathe.backend.machine import instruction_set, peak_memory, thread_count
    from lathe.backend.measurement import time_evaluation
    from lathe.compiler.autotune import single_lookup
    from lathe.compiler.report import report

    chosen = _load(file, pattern, bool(reproducible))
    if (batch := batch or chosen.batch) > MOST_ROTATED and not chosen.parameters.slots:
        raise InputError(f"--batch is at most {MOST_ROTATED}, unless the lookups share a ring of slots")
    program = single_lookup(chosen, batch)
    with bar("Making keys") as advance:
        keys = keys_for(program, threads, advance)
    with bar("Timing"):
        seconds, right = time_evaluation(program, keys, threads)
    if not right:
        warn("a lookup gave a wrong result; `lathe check` shows how likely that is with these parameters")
    predicted, size, peak = report(program).predicted_seconds / batch, program.keys.expanded_bytes, peak_memory()
    setting = {"pattern": chosen.pattern, "batch": batch, "threads": thread_count(threads)}
    if as_json:
        times = {"ms_per_lookup": 1e3 * seconds / batch, "predicted_ms_per_lookup": 1e3 * predicted}
        sizes = {"evaluation_key_bytes": size, "peak_memory_bytes": peak}
        print_json({**times, **setting, "instruction_set": instruction_set(), **sizes, "correct": right})
        return
    rows = [
        ("each lookup", format_seconds(seconds / batch)),
        ("predicted", f"{format_seconds(predicted)} on one thread of the profiled machine"),
        *setting.items(),
        ("instruction set", instruction_set()),
        ("evaluation keys", format_bytes(size)),
        ("peak memory", format_bytes(peak)),
    ]
    print_table(f"A lookup of {chosen.precision} bits", rows)


def noise(
    file: File,
    samples: Annotated[int, typer.Option(min=1, max=10**7, metavar="S", help="Lookups to run, at least.")] = 500,
    key_sets: Annotated[int, typer.Option(min=1, max=1000, metavar="K", help="Key sets to spread them over.")] = 4,
    pattern: Pattern = None,
    reproducible: Reproducible = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Measure the noise of a parameter set's lookup, beside the model's."""
    import numpy as np

    from lathe.backend.measurement import first_rotation, mean_square, sample_errors
    from lathe.compiler.autotune import single_lookup
    from lathe.compiler.report import predicted_variances

    chosen, keys = _load(file, pattern, bool(reproducible)), min(key_sets, samples)
    runs = ceil(samples / keys / (ring.slots if (ring := chosen.parameters.slots) else NOISE_BATCH))
    batch = ceil(samples / keys / runs)
    program = single_lookup(chosen, batch)
    with bar("Measuring") as advance:
        errors = sample_errors(program, keys, runs, threads, advance)
    output, rounding = predicted_variances(program, first_rotation(program))
    # A lookup that reads the wrong entry is off by whole steps, which would drown the noise of all the others.
    moduli = np.array([encoding.modulus for encoding in program.graph.outputs["out"].port.encodings], dtype=float)
    results = np.concatenate(errors.outputs).reshape(-1, len(moduli))
    right = results[abs(results) < 1 / (2 * moduli)]
    if not right.size:
        raise NoSolutionError("every result was wrong; `lathe check` shows why with these parameters")
    if wrong := results.size - right.size:
        warn(f"{wrong:,} of {results.size:,} results were wrong, and are left out of a result's noise")
    variances = {"": (output, mean_square([right]))}
    if rounding is not None:
        variances["rounding_"] = rounding, mean_square(errors.roundings)
    if not variances[""][1]:
        raise NoSolutionError("every sample was exact, so there is no noise to measure; take more samples")
    stds = {name: [log2(variance) / 2 for variance in pair] for name, pair in variances.items()}
    if as_json:
        kinds = "predicted", "measured"
        figures = {
            f"{k}_{name}log2_std": std for name, pair in stds.items() for k, std in zip(kinds, pair, strict=True)
        }
        counts = {"samples": keys * runs * batch, "key_sets": keys, "wrong_results": wrong}
        print_json({**figures, "pattern": chosen.pattern, **counts})
        return
    places = {"": "a result", "rounding_": "a fresh input, after the modulus switch"}
    rows = [
        (places[name], f"2^{model:.2f}", f"2^{found:.2f}", f"{4 ** (found - model):.2f}")
        for name, (model, found) in stds.items()
    ]
    title = f"Noise of {keys * runs * batch:,} lookups ({chosen.pattern}) under {keys} key sets"
    print_table(title, rows, ("in", "predicted σ", "measured σ", "ratio of variances"))
