"""Times a program, and measures its noise against the simulator's exact phases, on throw-away keys."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import median
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from lathe.backend import _native
from lathe.backend.client import decrypt, encrypt
from lathe.backend.evaluation import admitted, keys_for, prepared
from lathe.backend.keys import Keys
from lathe.backend.machine import host, machine
from lathe.backend.records import refusals
from lathe.backend.runtime import expanded_keys
from lathe.compiler.graph.arrays import Values
from lathe.compiler.program import operations as ops
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.executor import run
from lathe.compiler.program.interpreter import public_values
from lathe.compiler.program.simulator import simulate
from lathe.errors import InputError
from lathe.progress import Progress

LEAST_SECONDS, LEAST_RUNS = 1.0, 3


def random_inputs(program: CompiledProgram, random: np.random.Generator) -> dict[str, Values]:
    """Draws random inputs. A program that selects gets its largest values, since vertical packing is noisiest at an
    index of all ones.
    """
    return {
        name: random.integers(each.high if program.graph.selects else each.low, each.high + 1, each.shape).astype(
            object
        )
        for name, each in program.inputs.items()
    }


def time_evaluation(program: CompiledProgram, keys: Keys, threads: int | None) -> tuple[float, bool]:
    """The median seconds of several runs after a first, and whether the last gave the right results.

    The check that the program, the keys and the inputs belong together is made once, and is not timed.
    """
    values = random_inputs(program, np.random.default_rng(0))
    evaluate, seconds = (
        prepared(program, keys.evaluation, [encrypt(program, keys.secret, values)], threads),
        list[float](),
    )
    while len(seconds) <= (1 if program.graph.slots else LEAST_RUNS) or sum(seconds[1:]) < LEAST_SECONDS:
        start = perf_counter()
        (results,) = evaluate(None)
        seconds.append(perf_counter() - start)
    try:
        found = decrypt(program, keys.secret, results)
    except InputError:
        return median(seconds[1:]), False
    return median(seconds[1:]), all((found[k] == v).all() for k, v in simulate(program.graph, values).items())


@dataclass
class Errors:
    """Phases less their exact values, in turns."""

    outputs: list[NDArray[np.float64]] = field(default_factory=list)
    roundings: list[NDArray[np.float64]] = field(default_factory=list)
    """The errors where the program's first rotations read their tables, after the modulus switch."""


def mean_square(errors: list[NDArray[np.float64]]) -> float:
    """Returns the mean square of the errors, and not their variance, which would hide a bias."""
    return float(np.mean(np.concatenate(errors) ** 2))


def first_rotation(program: CompiledProgram) -> ops.Rotation | None:
    return next((op for op in program.graph.operations if isinstance(op, ops.Rotation)), None)


def sample_errors(
    program: CompiledProgram, key_sets: int, runs: int, threads: int | None, progress: Progress | None = None
) -> Errors:
    """Measures errors in `runs` runs on random inputs under each of several key sets, since some errors are fixed by
    the keys.
    """
    errors, random = Errors(), np.random.default_rng(0)
    for number in range(key_sets):
        keys = keys_for(program, threads)
        for done in range(runs):
            measure_errors(program, keys, random_inputs(program, random), threads, errors)
            if progress:
                progress(number * runs + done + 1, key_sets * runs)
        del keys
    return errors


def measure_errors(
    program: CompiledProgram,
    keys: Keys,
    values: Mapping[str, Values],
    threads: int | None,
    errors: Errors,
    watched: ops.Rotation | None = None,
) -> None:
    """Runs the program once, and adds what it finds to `errors`. It watches the first rotations, unless told which."""
    graph, secret, watched = program.graph, keys.secret._kernel_key, watched or first_rotation(program)

    alike = {
        position: op
        for position, op in enumerate(graph.operations)
        if watched and isinstance(op, type(watched)) and op.source == watched.source
    }
    inputs = admitted(program, keys.secret.id, encrypt(program, keys.public or keys.secret, values), threads)
    with refusals():
        results, read = inputs.watched(host(threads), expanded_keys(program, keys.evaluation, threads), list(alike))
    for position, op in alike.items():
        name, p, how = graph.batches[op.source].kind, program.parameter_sets[op.part], op.rounding
        rounding = how.boxes, p.modulus_switch == "centered", how.extension, how.companion, how.stride
        rows = read[position].reshape(-1, program.keys.dimensions[name] + 1)
        phases = _native.rounded_phases(secret(name), rows, p.polynomial_size, rounding, p.method.kernel) / 2.0**64
        errors.roundings.append(phases - np.rint(phases * 2 * op.boxes) / (2 * op.boxes))
    public = public_values(graph, {name: values[name] for name in graph.public.inputs})
    exact = run(graph, {name: port.phases(values[name]) for name, port in graph.inputs.items()}, public)
    for name, words in exact.items():
        noisy = secret(graph.output_secrets[name]).phases(machine(threads), results[name].reshape(len(words), -1))
        errors.outputs.append((noisy - words[:, 0]).view(np.int64) / 2.0**64)
