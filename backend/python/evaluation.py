"""Runs a program on ciphertexts. Nothing here sees a secret."""

from collections.abc import Callable, Sequence
from math import inf

from lathe.backend.admission import admitted
from lathe.backend.bgv import keys as bgv
from lathe.backend.bgv.ciphertexts import SlotCiphertext
from lathe.backend.ciphertexts import AnyCiphertext, Bundle, Ciphertext, Ciphertexts
from lathe.backend.dithering import dithered
from lathe.backend.footprint import working_bytes
from lathe.backend.keys import EvaluationKeys, Keys, generate
from lathe.backend.machine import require_memory
from lathe.backend.runs import Case, threaded_runner
from lathe.compiler.bgv.program import BgvProgram
from lathe.compiler.program.compiled import AnyProgram
from lathe.compiler.program.interpreter import Progress, Rows


def keys_for(program: AnyProgram, threads: int | None, progress: Progress | None = None) -> Keys:
    """Refuses at once what could be made but not used."""
    keys = program.keys
    require_memory("these keys and ciphertexts", keys.stored_bytes + keys.expanded_bytes + working_bytes(program))
    if isinstance(program, BgvProgram):
        return bgv.generate(program, threads, progress)
    return generate(program.keys, threads, progress, program.graph.public_secrets)


def evaluate(
    program: AnyProgram,
    keys: EvaluationKeys,
    inputs: Ciphertexts,
    threads: int | None = None,
    progress: Progress | None = None,
    scheduler: str | None = None,
) -> Ciphertexts:
    return prepared(program, keys, [inputs], threads, scheduler)(progress)[0]


def prepared(
    program: AnyProgram,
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

    def result(name: str, rows: Rows | SlotCiphertext, case: object) -> AnyCiphertext:
        if isinstance(rows, SlotCiphertext):
            return rows
        assert not isinstance(program, BgvProgram) and isinstance(case, Case)
        graph = program.graph
        return Ciphertext(
            port=graph.outputs[name].port,
            secret=graph.output_secrets[name],
            log2_std=program.output_log2_std[name],
            origin=program.origin,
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
