"""Runs a compiled program encrypted, times it, and holds its outputs to plain evaluation."""

import random
import time
from collections.abc import Callable, Mapping
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

import lathe

WORKLOADS = Path(__file__).resolve().parents[2] / "shared" / "workloads"


def cpu_time() -> float:
    """A kernel thread's time is counted only once it has stopped."""
    time.sleep(0.001)
    return time.process_time()


class Trial:
    """`plain` takes the program's inputs by name, and gives the right answer. Without `keys`, it makes its own."""

    def __init__(
        self, program: lathe.Program, plain: Callable[..., Any], threads: int = 1, keys: lathe.Keys | None = None
    ) -> None:
        self.program, self._plain, self._threads = program, plain, threads
        self._keys, self._chance = keys or program.keygen(threads=threads), random.Random(0)
        self.times: list[float] = []
        """The seconds of each evaluation: CPU time on one thread, and wall-clock time on more."""
        self.wrong = 0
        """How many of them gave a wrong result."""

    def run(self, values: Mapping[str, Any] | None = None) -> None:
        """On random inputs, unless they are given."""
        values = values or {name: self._sample(declared) for name, declared in self.program.inputs.items()}
        inputs = self.program.encrypt(self._keys, **values)
        clock = cpu_time if self._threads == 1 else time.perf_counter
        start = clock()
        results = self.program.evaluate(self._keys.evaluation, inputs, threads=self._threads)
        self.times.append(clock() - start)
        self.wrong += not np.array_equal(self.program.decrypt(self._keys, results), self._plain(**values))

    def repeat(self, seconds: float, at_least: int = 1) -> None:
        end = time.process_time() + seconds
        for _ in range(at_least):
            self.run()
        while time.process_time() < end:
            self.run()

    @property
    def seconds(self) -> float:
        """The least, since a busy machine only ever adds to a time."""
        return min(self.times)

    def _sample(self, declared: lathe.Int) -> Any:
        values = [self._chance.randint(declared.low, declared.high) for _ in range(prod(declared.shape))]
        return np.array(values, dtype=object).reshape(declared.shape).tolist()
