"""This check fuzzes the readers of programs, keys, ciphertexts and graphs, with 100,000 mutants for each. A mutant is a
sample from `tests/formats` with some fields or arrays changed and its checksums mended, so a new operation is fuzzed as
soon as it has a sample. A mutant that is accepted goes on to simulation, encryption, evaluation and decryption on toy
keys.

A fault is any exception but `InputError`, a panic, a signal, a NumPy warning, an allocation past 1 GiB, or ten seconds
of CPU time. A mutant depends only on its seed, so `--seed 817 --count 1 --keep DIR` replays one and writes it to a
file.

The Rust runtime's readers also have targets for libFuzzer, which is guided by coverage and needs a C++ compiler. For
example, `backend/fuzz/run programs 1200` runs one for 1,200 seconds. The other targets are `keys_and_ciphertexts` and
`graphs`.
"""

import faulthandler
import multiprocessing
import resource
import signal
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from benchmarks.checks.fuzzer.graphs import GraphTarget
from benchmarks.checks.fuzzer.stored import StoredTarget
from benchmarks.checks.fuzzer.trial import MEMORY, Trial
from benchmarks.runner.cases import Options, cases_of
from benchmarks.runner.tables import Row

TARGETS = {
    "programs": partial(StoredTarget, "program"),
    "keys": partial(StoredTarget, "key"),
    "ciphertexts": partial(StoredTarget, "ciphertext"),
    "graphs": GraphTarget,
}
MUTANTS = 100_000
HANG_SECONDS = 10
"""Of CPU time, for one mutant."""


@dataclass
class Tally:
    mutants: int = 0
    passed: Counter[str] = field(default_factory=Counter)
    faults: Counter[str] = field(default_factory=Counter)


def work(reader: str, seeds: range, path: Path, parent: Connection) -> None:
    """Says when it is ready, and then for each mutant the steps that it passed and any fault."""
    warnings.simplefilter("ignore")
    warnings.simplefilter("error", RuntimeWarning)
    target: Any = TARGETS[reader]()
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + MEMORY,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.register(signal.SIGXCPU, chain=True)  # A hang says where it was.
    parent.send(None)
    for seed in seeds:
        trial, fault = Trial(Random(f"{reader} {seed}")), None
        content, neighbours = target.mutant(trial.chance)
        path.write_bytes(content)
        allowed = int(time.process_time()) + HANG_SECONDS
        resource.setrlimit(resource.RLIMIT_CPU, (allowed, resource.RLIM_INFINITY))
        try:
            target.exercise(trial, path, neighbours)
        except BaseException as error:  # A panic is no Exception.
            frames = traceback.extract_tb(error.__traceback__)
            place = next(frame for frame in reversed(frames) if "/lathe/" in frame.filename or frame is frames[1])
            kind = f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
            fault = kind, "".join(traceback.format_exception(error, limit=-5))[-2000:], content
        parent.send((trial.passed, fault))


def fuzz(reader: str, options: Options, path: Path) -> Tally:
    """Starts a worker, and a new one after each that dies."""
    tally, seeds = Tally(), options.seeds(MUTANTS)
    while left := seeds[tally.mutants :]:
        ours, theirs = multiprocessing.Pipe(duplex=False)
        worker = multiprocessing.get_context("fork").Process(
            target=work, args=(reader, left, path, theirs), daemon=True
        )
        worker.start()
        theirs.close()
        ours.recv()
        for seed in left:
            try:
                passed, fault = ours.recv()
            except EOFError:
                worker.join()
                passed, fault = (), (f"the worker ended with {worker.exitcode}", "", path.read_bytes())
            tally.mutants += 1
            tally.passed.update(passed)
            if fault:
                _report(f"{reader}-{seed}", *fault, tally, options.keep)
            if fault and not fault[1]:
                break
        worker.kill()
        worker.join()
    return tally


def _report(name: str, kind: str, details: str, content: bytes, tally: Tally, folder: Path | None) -> None:
    if kind not in tally.faults or not details:
        print(f"{name}: {kind}\n{details}".encode(errors="replace").decode(), flush=True)
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
    tally.faults[kind] += 1


def measure(reader: str, options: Options) -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        tally = fuzz(reader, options, Path(folder) / "mutant")
    cells = {
        "Reader": reader,
        "Mutants": f"{tally.mutants:,}",
        "Steps passed": ", ".join(f"{step} {count:,}" for step, count in tally.passed.most_common()),
        "Faults": "; ".join(f"{count} × {kind}" for kind, count in tally.faults.items()) or "none",
    }
    yield Row(cells, not tally.faults)


CASES = cases_of(measure, TARGETS)
