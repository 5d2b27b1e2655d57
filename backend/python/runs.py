"""Runs of a program on this machine's threads."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from functools import partial
from threading import Event
from typing import Any, NamedTuple

import numpy as np

from lathe.backend.bgv.runs import PackedKernels
from lathe.backend.compression import Compressor
from lathe.backend.dithering import Dither
from lathe.backend.footprint import run_bytes
from lathe.backend.kernels import NativeKernels
from lathe.backend.keys import EvaluationKeys, expanded_for
from lathe.backend.machine import require_memory, thread_count
from lathe.compiler.graph.arrays import Values
from lathe.compiler.program import executor
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.interpreter import Rows
from lathe.progress import Progress

Outputs = Mapping[str, Rows]
Runner = Callable[[Progress | None], list[Outputs]]
"""Does some runs, and gives the outputs of each."""

REPORT_SECONDS = 0.1


class Case(NamedTuple):
    """The inputs of one run, which the program has admitted."""

    encrypted: Mapping[str, Any]
    public: Values


def expand_keys(program: CompiledProgram, keys: EvaluationKeys, threads: int | None) -> None:
    """Expands the keys now, so that the first run need not."""
    expanded_for(keys, program.keys, threads, program.ring_parameters)


def run_whole(
    program: CompiledProgram,
    keys: EvaluationKeys,
    case: Case,
    threads: int | None,
    progress: Progress | None,
    compress: bool = False,
) -> Outputs:
    """Does one run. Each tile of an output is dithered as it is made, and compressed if that is asked and allowed."""
    graph = program.graph
    if graph.ring_size:
        return PackedKernels(program, keys, case.encrypted, threads).outputs(case.public, progress)
    dithers = {name: Dither(graph, name, case.encrypted) for name in graph.outputs}
    compressors = {
        name: Compressor(program, keys, name, threads)
        for name, result in graph.outputs.items()
        if compress and result.compression
    }
    whole = {
        name: np.empty((graph.outputs[name].port.rows, program.keys.secrets[secret].dimension + 1), np.uint64)
        for name, secret in graph.output_secrets.items()
        if name not in compressors
    }
    kernels = NativeKernels(program, keys, case.encrypted, threads)
    for name, positions, rows in executor.pieces(graph, kernels, case.public, progress):
        if name in whole:
            whole[name][positions] = dithers[name].added(positions, rows)
        else:
            compressors[name].add(positions, dithers[name].added(positions, rows))
    return {name: whole[name] if name in whole else compressors[name].finish() for name in graph.outputs}


def threaded_runner(
    program: CompiledProgram, keys: EvaluationKeys, cases: Sequence[Case], threads: int | None, compress: bool = False
) -> Runner:
    at_once = min(len(cases), thread_count(threads))
    expand_keys(program, keys, threads)
    kept = (len(cases) - at_once) * program.result_bytes(compress)
    require_memory("this program's ciphertexts", at_once * run_bytes(program, compress) + kept)

    def run(number: int, progress: Progress | None) -> Outputs:
        return run_whole(program, keys, cases[number], threads, progress, compress)

    if len(cases) == 1:
        return lambda progress: [run(0, progress)]
    return partial(_side_by_side, run, len(cases), max(at_once, 1))


def _side_by_side(
    run: Callable[[int, Progress], Outputs], count: int, at_once: int, progress: Progress | None
) -> list[Outputs]:
    """The runs share one pool of kernel threads, so that narrow ones fill it together."""
    shares, stopped = [0.0] * count, Event()

    def note(number: int, done: float, total: float) -> None:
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
