"""Runs a program on ciphertexts. Nothing here sees a secret."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf

from lathe.backend import compression
from lathe.backend.admission import admitted
from lathe.backend.bgv.runs import blocks_of
from lathe.backend.ciphertexts import Bundle, Ciphertext, Ciphertexts
from lathe.backend.footprint import working_bytes
from lathe.backend.keys import EvaluationKeys, Keys, generate
from lathe.backend.machine import require_memory
from lathe.backend.reused_inputs import result_weights
from lathe.backend.runs import Outputs, threaded_runner
from lathe.compiler.program.compiled import CompiledProgram, EitherProgram
from lathe.compiler.program.interpreter import Rows
from lathe.progress import Progress


def keys_for(program: EitherProgram, threads: int | None, progress: Progress | None = None) -> Keys:
    """Makes a key set. Whoever has the whole program may run it here, so is refused keys that could not be used."""
    keys = program.keys
    use = keys.expanded_bytes + working_bytes(program) if isinstance(program, CompiledProgram) else 0
    require_memory("these keys and ciphertexts", keys.stored_bytes + use)
    return generate(keys, threads, progress, program.ports.public_secrets, program.ring_parameters)


def evaluate(
    program: CompiledProgram,
    keys: EvaluationKeys,
    inputs: Ciphertexts,
    threads: int | None = None,
    progress: Progress | None = None,
    scheduler: str | None = None,
) -> Ciphertexts:
    return prepared(program, keys, [inputs], threads, scheduler)(progress)[0]


def prepared(
    program: CompiledProgram,
    keys: EvaluationKeys,
    inputs: Sequence[Ciphertexts],
    threads: int | None,
    scheduler: str | None = None,
    worker_memory: float = inf,
    compress: bool = False,
) -> Callable[[Progress | None], list[Ciphertexts]]:
    """Checks that the three belong together, expands the keys, and returns what is left to do: a run for each of
    `inputs`. With the address of a Dask `scheduler`, its workers expand the keys and do the runs, each
    within `worker_memory` bytes. With `compress`, results are compressed as they are made."""
    cases, graph = [admitted(program, keys.id, each) for each in inputs], program.graph
    if scheduler is None:
        runner = threaded_runner(program, keys, cases, threads, compress)
    else:
        from lathe.backend.cluster import cluster_runner

        runner = cluster_runner(program, keys, cases, scheduler, worker_memory)

    def result(name: str, rows: Rows, given: Ciphertexts) -> Ciphertext:
        port = graph.outputs[name].port
        made = partial(Ciphertext, port=port, secret=graph.output_secrets[name], origin=program.origin)
        if port.in_slots:
            return made(
                blocks=blocks_of(program, name, rows), plaintext_primes=program.ring.plaintext_primes, evaluated=True
            )
        if compress and scheduler is None and graph.outputs[name].compression:
            return compression.compressed_result(program, name, rows)
        return made(
            log2_std=program.output_log2_std[name],
            noise_limit=program.noise_limits[name].whole,
            reusable_noise=result_weights(graph, name, given._bundle.encrypted.values()),
            rows=rows,
        )

    def results(made: Outputs, given: Ciphertexts) -> Ciphertexts:
        held = {name: result(name, rows, given) for name, rows in made.items()}
        found = Ciphertexts(Bundle(key_id=keys.id, encrypted=held, cases=given._bundle.cases))
        return compression.compress(program, keys, found, threads) if compress else found

    return lambda progress: list(map(results, runner(progress), inputs))
