"""Runs a program on ciphertexts. Nothing here sees a secret."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf

from lathe.backend.admission import admitted
from lathe.backend.bgv.runs import blocks_of
from lathe.backend.ciphertexts import Bundle, Ciphertext, Ciphertexts
from lathe.backend.dithering import dithered
from lathe.backend.footprint import working_bytes
from lathe.backend.keys import EvaluationKeys, Keys, generate
from lathe.backend.machine import require_memory
from lathe.backend.runs import Case, threaded_runner
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.interpreter import Rows
from lathe.progress import Progress


def keys_for(program: CompiledProgram, threads: int | None, progress: Progress | None = None) -> Keys:
    """Makes a key set, but refuses at once what could be made but not used."""
    keys = program.keys
    require_memory("these keys and ciphertexts", keys.stored_bytes + keys.expanded_bytes + working_bytes(program))
    return generate(program.keys, threads, progress, program.graph.public_secrets, program.ring_parameters)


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
) -> Callable[[Progress | None], list[Ciphertexts]]:
    """Checks that the three belong together, expands the keys, and returns what is left to do: a run for each of
    `inputs`. With the address of a Dask `scheduler`, its workers expand the keys and do the runs, each
    within `worker_memory` bytes."""
    cases = [admitted(program, keys.id, each) for each in inputs]
    if scheduler is None:
        runner = threaded_runner(program, keys, cases, threads)
    else:
        from lathe.backend.cluster import cluster_runner

        runner = cluster_runner(program, keys, cases, scheduler, worker_memory)

    def result(name: str, rows: Rows, case: Case) -> Ciphertext:
        graph, port = program.graph, program.graph.outputs[name].port
        made = partial(Ciphertext, port=port, secret=graph.output_secrets[name], origin=program.origin)
        if port.in_slots:
            return made(
                blocks=blocks_of(program, name, rows), plaintext_primes=program.ring.plaintext_primes, evaluated=True
            )
        return made(
            log2_std=program.output_log2_std[name],
            noise_limit=program.noise_limits[name].whole,
            reusable_noise=graph.reuse.noise if graph.reuse else None,
            rows=dithered(graph, name, rows, case.encrypted),
        )

    def finish(progress: Progress | None) -> list[Ciphertexts]:
        return [
            Ciphertexts(Bundle(key_id=keys.id, encrypted={name: result(name, made[name], case) for name in made}))
            for made, case in zip(runner(progress), cases, strict=True)
        ]

    return finish
