"""Times the kernels on one thread of this machine, and fits the profile that prices parameters for it."""

from collections.abc import Sequence
from time import perf_counter, process_time, sleep
from typing import NamedTuple

from lathe.backend.kernel_cases import Case, Kernel, forget_keys
from lathe.backend.machine import instruction_set, processor
from lathe.datasets.profiles import Profile
from lathe.optimizer.cost_models.fitting import Timing, fit
from lathe.progress import Progress

REPEATS = 3


class Calibration(NamedTuple):
    profile: Profile
    timings: list[Timing]
    """One for each case."""


def calibrate(cases: Sequence[Case], rounds: int, progress: Progress) -> Calibration:
    """Fits a profile to each case's least time. The rounds are far apart, so that one may fall outside a busy spell."""
    least = [float("inf")] * len(cases)
    try:
        for done in range(rounds * len(cases)):
            place = done % len(cases)
            least[place] = min(least[place], least_seconds(cases[place].prepare(cases[place].x)))
            progress(done + 1, rounds * len(cases))
    finally:
        forget_keys()
    timings = [Timing(case.x, case.work, seconds) for case, seconds in zip(cases, least, strict=True)]
    fitted = [timing for case, timing in zip(cases, timings, strict=True) if case.fitted]
    method = "least squares on the least CPU time of several runs, by lathe calibrate"
    return Calibration(fit(fitted, f"One thread of {processor()} with {instruction_set()}; {method}"), timings)


def least_seconds(kernel: Kernel) -> float:
    """Returns the least time of a few runs."""
    return min(_seconds(kernel) for _ in range(REPEATS))


def _seconds(kernel: Kernel) -> float:
    """Times a kernel by the lesser of two clocks: the wall clock counts other processes, and the CPU clock other
    threads.

    It repeats the kernel if a coarse CPU clock has not moved in one run.
    """
    start, runs, spent, elapsed = process_time(), 0, 0.0, 0.0
    while not spent:
        began = perf_counter()
        kernel()
        elapsed += perf_counter() - began
        sleep(0.001)  # The worker's time is counted once it has stopped.
        runs, spent = runs + 1, process_time() - start
    return min(spent, elapsed) / runs
