"""Runs of a program on this machine's threads."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from functools import partial
from threading import Event
from typing import NamedTuple

from lathe.backend.bgv import keys as bgv_keys
from lathe.backend.bgv import runs as bgv
from lathe.backend.bgv.ciphertexts import SlotCiphertext
from lathe.backend.footprint import result_bytes, working_bytes
from lathe.backend.kernels import Encrypted, NativeKernels
from lathe.backend.keys import EvaluationKeys, expanded_for
from lathe.backend.machine import require_memory, thread_count
from lathe.compiler.bgv.program import BgvProgram
from lathe.compiler.graph.arrays import Values
from lathe.compiler.program import executor
from lathe.compiler.program.compiled import AnyProgram
from lathe.compiler.program.interpreter import Progress, Rows

Outputs = Mapping[str, Rows | SlotCiphertext]
Runner = Callable[[Progress | None], list[Outputs]]
"""Does some runs, and gives the outputs of each."""

REPORT_SECONDS = 0.1


class Case(NamedTuple):
    """The inputs of one run, which the program has admitted."""

    encrypted: Mapping[str, Encrypted]
    public: Values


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
    return executor.run(program.graph, NativeKernels(program, keys, case.encrypted, threads), case.public, progress)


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
