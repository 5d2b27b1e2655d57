"""Times calls, commands and encrypted runs."""

import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

import lathe
from lathe.backend.evaluation import prepared

T = TypeVar("T")
Values = Mapping[str, Any]


def timed(work: Callable[[], T], on_one_thread: bool = True) -> tuple[T, float]:
    """Returns what `work` gives and its seconds, which are CPU time on one thread and wall-clock time otherwise."""
    clock = _cpu_time if on_one_thread else time.perf_counter
    start = clock()
    return work(), clock() - start


def _cpu_time() -> float:
    time.sleep(0.001)  # The time of a kernel's thread is counted only once that thread has stopped.
    return time.process_time()


def timed_command(*arguments: object) -> tuple[dict[str, Any], float, int]:
    """Runs a `lathe` command in a new process, and returns its JSON answer, its CPU seconds and its peak bytes."""
    command = [sys.executable, "-m", "lathe", *map(str, arguments), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        assert child.stdout
        answer = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return json.loads(answer), usage.ru_utime + usage.ru_stime, peak


class Trial:
    """Runs a program encrypted, times its evaluation, and checks its results.

    `plain` takes the inputs of one case by name and gives the right answer. Keys are made unless they are given.
    """

    def __init__(self, program: lathe.Program, plain: Callable[..., Any], keys: lathe.Keys | None = None) -> None:
        self.program, self._plain = program, plain
        self.keys, self._chance = keys or program.keygen(), random.Random(0)
        self.times: list[float] = []
        self.right = True

    def run(self, cases: Sequence[Values] = (), threads: int = 1) -> None:
        """Evaluates one batch, which is random unless it is given."""
        program, keys, cases = self.program, self.keys.evaluation, cases or self.random_batch()
        inputs = program.encrypt(self.keys, list(cases))
        if not self.times:
            prepared(program._compiled, keys, inputs, threads)  # This expands the keys, which is not timed.
        results, seconds = timed(lambda: program.evaluate(keys, inputs, threads=threads), threads == 1)
        self.times.append(seconds)
        self.check(cases, results)

    def check(self, cases: Sequence[Values], results: list[lathe.Ciphertexts]) -> None:
        found = self.program.decrypt(self.keys, results)
        self.right &= all(_same(each, self._plain(**case)) for each, case in zip(found, cases, strict=True))

    def random_batch(self) -> list[Values]:
        return [self._random_case() for _ in range(self.program.batch)]

    def repeat(self, seconds: float, most_runs: int = 50) -> float:
        """Runs until the evaluations have taken that long in all, and returns the least time."""
        while not self.times or (sum(self.times) < seconds and len(self.times) < most_runs):
            self.run()
        return self.seconds

    @property
    def seconds(self) -> float:
        """The least time of a run, since a busy machine only ever adds to a time."""
        return min(self.times)

    def _random_case(self) -> Values:
        arrays = np.random.default_rng(self._chance.getrandbits(32))
        return {
            name: arrays.integers(each.low, each.high + 1, each.shape)
            if each.shape
            else self._chance.randint(each.low, each.high)
            for name, each in self.program.inputs.items()
        }


def _same(found: Any, expected: Any) -> bool:
    if isinstance(expected, dict):
        return found.keys() == expected.keys() and all(_same(found[name], expected[name]) for name in expected)
    return np.array_equal(found, expected)
