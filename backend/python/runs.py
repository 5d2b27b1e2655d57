"""Runs of a program on this machine's threads."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from functools import partial
from threading import Event
from typing import NamedTuple

import numpy as np

from lathe.backend.bgv import keys as bgv_keys
from lathe.backend.bgv import runs as bgv
from lathe.backend.bgv.ciphertexts import SlotCiphertext
from lathe.backend.kernels import Encrypted, NativeKernels
from lathe.backend.keys import EvaluationKeys, expanded_for
from lathe.backend.machine import require_memory, thread_count
from lathe.compiler import result_sizes
from lathe.compiler.bgv.program import BgvProgram
from lathe.compiler.fhe.interpreter import Progress, Rows, last_reads, run_some
from lathe.compiler.fhe.operations import Rotate
from lathe.compiler.fhe.secrets import named
from lathe.compiler.program import AnyProgram

Outputs = Mapping[str, Rows | SlotCiphertext]
Runner = Callable[[Progress | None], list[Outputs]]
"""Does some runs, and gives the outputs of each."""

REPORT_SECONDS = 0.1


class Case(NamedTuple):
    """The inputs of one run, which the program has admitted."""

    encrypted: Mapping[str, Encrypted]
    public: Sequence[int]


def expand_keys(program: AnyProgram, keys: EvaluationKeys, threads: int | None) -> None:
    """Otherwise the first run does."""
    if isinstance(program, BgvProgram):
        bgv_keys.expanded_for(keys, program, threads)
    else:
        expanded_for(keys, program.keys, threads)


def run_whole(
    program: AnyProgram, keys: EvaluationKeys, case: Case | bgv.SlotCase, threads: int | None, progress: Progress | None
) -> Outputs:
    if isinstance(program, BgvProgram):
        assert isinstance(case, bgv.SlotCase)
        return bgv.run(program, keys, case, threads, progress)
    assert isinstance(case, Case)
    graph, kernels = program.graph, NativeKernels(program, keys, case.encrypted, threads)
    values = run_some(graph, kernels, case.public, dict(enumerate(graph.operations)), {}, graph.results, progress)
    return {name: values[result.value] for name, result in graph.outputs.items()}


def threaded_runner(
    program: AnyProgram, keys: EvaluationKeys, cases: Sequence[Case | bgv.SlotCase], threads: int | None
) -> Runner:
    at_once = min(len(cases), thread_count(threads))
    expand_keys(program, keys, threads)
    kept = (len(cases) - at_once) * result_bytes(program)
    require_memory("this program's ciphertexts", at_once * working_bytes(program) + kept)

    def run(number: int, progress: Progress | None) -> Outputs:
        return run_whole(program, keys, cases[number], threads, progress)

    if len(cases) == 1:
        return lambda progress: [run(0, progress)]
    return partial(_side_by_side, run, len(cases), max(at_once, 1))


def _side_by_side(
    run: Callable[[int, Progress], Outputs], count: int, at_once: int, progress: Progress | None
) -> list[Outputs]:
    """The runs share one pool of kernel threads, so that narrow ones fill it together."""
    shares, stopped = [0.0] * count, Event()

    def note(number: int, done: int, total: int) -> None:
        if stopped.is_set():
            raise CancelledError
        shares[number] = done / max(total, 1)

    with ThreadPoolExecutor(at_once) as pool:
        futures = [pool.submit(run, number, partial(note, number)) for number in range(count)]
        try:
            for future in futures:
                while wait([future], REPORT_SECONDS).not_done:
                    if progress:
                        progress(round(100 * sum(shares)), 100 * count)
            return [future.result() for future in futures]
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)


def result_bytes(program: AnyProgram) -> int:
    """Before any compression."""
    return bgv.result_bytes(program) if isinstance(program, BgvProgram) else result_sizes.result_bytes(program)


def working_bytes(program: AnyProgram) -> int:
    """The most that the ciphertexts alive at one time take."""
    if isinstance(program, BgvProgram):
        return bgv.working_bytes(program)
    words = {name: secret.dimension + 1 for name, secret in program.keys.secrets.items()}
    words["plain"] = max(words.values())  # A linear map gives them masks of zeros.
    for part, p in enumerate(program.parameter_sets):
        glwe = words[named("glwe", part)] = (p.glwe_dimension + 1) * p.polynomial_size
        # A GGSW ciphertext exists twice while it is transformed.
        words[named("ggsw", part)] = 2 * glwe * (p.glwe_dimension + 1) * p.cbs_level
    sizes = np.array([8.0 * words[kind] * rows for kind, rows in program.graph.batches])
    deaths = last_reads(dict(enumerate(program.graph.operations))) | dict.fromkeys(program.graph.results, len(sizes))
    ends = np.array([deaths.get(position, position) + 1 for position in range(len(sizes))], dtype=np.intp)
    freed = np.bincount(ends, sizes, len(sizes) + 2)
    # Each thread holds the accumulators of one extended rotation.
    extended = [op for op in program.graph.operations if isinstance(op, Rotate) and op.extension > 1]
    accumulators = max((8 * op.extension * words[named("glwe", op.part)] for op in extended), default=0)
    at_once = min(sum(len(op.rows) for op in extended), thread_count(None))
    return int(np.cumsum(sizes - freed[: len(sizes)]).max(initial=0)) + at_once * accumulators
