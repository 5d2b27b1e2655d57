"""Runs the cases of one benchmark in a process of its own, and prints each row as it arrives."""

import multiprocessing
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from benchmarks.runner import page, results
from benchmarks.runner.cases import AbsentError, Options
from benchmarks.runner.catalog import Benchmark
from benchmarks.runner.tables import Row, heading, line, summary


class Worker:
    """A process that runs one call at a time. A new one takes its place if it dies."""

    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return self._pool.submit(function, *arguments).result()
        except BrokenProcessPool:
            self.close()
            raise

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()
        self._pool = None


def measure(benchmark: Benchmark, case: str, options: Options) -> tuple[list[Row], str]:
    """Runs one case, and returns its rows and the name of this processor."""
    from lathe.backend.machine import instruction_set, processor

    return list(benchmark.cases()[case](options)), f"{processor()} with the `{instruction_set()}` kernels"


def run(benchmark: Benchmark, chosen: Sequence[str], options: Options, write: bool, worker: Worker) -> list[str]:
    """Runs the chosen cases, or the usual ones if none is chosen, and returns a line for each fault."""
    names = worker.call(benchmark.case_names)
    if unknown := set(chosen) - set(names):
        return [f"there is no case {min(unknown)}; the cases are {', '.join(names)}"]
    usual, done, rows, faults = [name for name in names if names[name]], set(), list[Row](), list[str]()
    for case in chosen or usual:
        start = time.monotonic()
        try:
            found, processor = worker.call(measure, benchmark, case, options)
        except AbsentError as error:
            print(f"Skipped {benchmark.name}:{case}, because {error}.", flush=True)
            continue
        except Exception as error:
            traceback.print_exception(error.__cause__ or error)
            faults.append(f"{case} stopped with {type(error).__name__}: {error}")
            continue
        for row in found:
            if not rows or list(rows[-1].cells) != list(row.cells):
                print(f"\n{heading(list(row.cells))}")
            print(line(row.cells.values()), flush=True)
            rows.append(row)
            faults += row.faults
        done.add(case)
        if (seconds := time.monotonic() - start) > 60:
            print(f"({case} took {seconds / 60:.1f} minutes.)", file=sys.stderr)
        if write and benchmark.is_measurement and all(row.right for row in found):
            _store([results.Result(benchmark.name, case, processor, row) for row in found], list(names))
    if mean := summary(rows, benchmark.mean_goal if done >= set(usual) else None):
        print(f"\n{mean}")
        faults += [str(mean)] * (not mean.met)
    return faults


def _store(new: Sequence[results.Result], cases: Sequence[str]) -> None:
    results.save(results.merged(results.load(), new, cases))
    write_page()


def write_page() -> None:
    page.FILE.write_text(page.page(results.load()), "utf-8")
