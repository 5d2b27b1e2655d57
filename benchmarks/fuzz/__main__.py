"""Fuzzes the readers of programs, keys, ciphertexts and graphs, and runs what they accept.

    python benchmarks/fuzz [READER ...] [--seconds 600 | --mutants N] [--seed 0] [--keep FOLDER]

A mutant is a sample with some fields or arrays changed and its checksums mended, and depends only on its seed. A
worker process reads it, and goes on to evaluate it with toy keys, in limited memory. Anything but an InputError is a
fault: another exception, a panic, a NumPy warning, a signal, a failed allocation or a hang. Exits with status 1 if
there is any; `--seed N --mutants 1` replays one.
"""

import argparse
import faulthandler
import multiprocessing
import resource
import signal
import sys
import time
import traceback
import warnings
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

import psutil
from graphs import GraphTarget
from stored import StoredTarget
from trial import MEMORY, Trial

TARGETS = {
    "programs": partial(StoredTarget, "program"),
    "keys": partial(StoredTarget, "key"),
    "ciphertexts": partial(StoredTarget, "ciphertext"),
    "graphs": GraphTarget,
}
HANG_SECONDS = 10
"""Of CPU time, for one mutant."""


@dataclass
class Tally:
    mutants: int = 0
    cpu_seconds: float = 0
    passed: Counter[str] = field(default_factory=Counter)
    faults: Counter[str] = field(default_factory=Counter)


def work(reader: str, seeds: range, path: Path, parent: Connection) -> None:
    """Says when it is ready, and then for each mutant the steps that it passed, any fault, and its own CPU time."""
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
        parent.send((trial.passed, fault, time.process_time()))


def fuzz(reader: str, arguments: argparse.Namespace, path: Path) -> Tally:
    tally, spent = Tally(), _children_seconds()
    while tally.mutants < arguments.mutants and tally.cpu_seconds < arguments.seconds:
        seeds = range(arguments.seed + tally.mutants, arguments.seed + arguments.mutants)
        ours, theirs = multiprocessing.Pipe(duplex=False)
        worker = multiprocessing.get_context("fork").Process(
            target=work, args=(reader, seeds, path, theirs), daemon=True
        )
        worker.start()
        theirs.close()
        ours.recv()
        for seed in seeds:
            try:
                passed, fault, seconds = ours.recv()
            except EOFError:
                worker.join()
                passed, fault, seconds = (), (f"the worker ended with {worker.exitcode}", "", path.read_bytes()), 0
            tally.mutants += 1
            tally.passed.update(passed)
            if fault:
                _report(f"{reader}-{seed}", *fault, tally, arguments.keep)
            if tally.cpu_seconds + seconds > arguments.seconds or (fault and not fault[1]):
                break
        worker.kill()
        worker.join()
        tally.cpu_seconds = _children_seconds() - spent
    return tally


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _report(name: str, kind: str, details: str, content: bytes, tally: Tally, folder: Path | None) -> None:
    if kind not in tally.faults or not details:
        print(f"{name}: {kind}\n{details}".encode(errors="replace").decode(), flush=True)
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
    tally.faults[kind] += 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("readers", nargs="*", metavar="READER", help=f"of {', '.join(TARGETS)}; all by default")
    parser.add_argument("--seconds", type=float, default=600, help="of CPU, for each reader")
    parser.add_argument("--mutants", type=int, default=2**40, help="at most, for each reader")
    parser.add_argument("--seed", type=int, default=0, help="of the first mutant")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="write the first mutant of each fault here")
    arguments, faults = parser.parse_args(), 0
    if unknown := set(arguments.readers) - set(TARGETS):
        parser.error(f"there is no reader {min(unknown)!r}")
    for reader in arguments.readers or TARGETS:
        with TemporaryDirectory() as folder:
            tally = fuzz(reader, arguments, Path(folder) / "mutant")
        passed = ", ".join(f"{step} {number:,}" for step, number in tally.passed.most_common())
        faults += tally.faults.total()
        print(f"{reader}: {tally.mutants:,} mutants in {tally.cpu_seconds:.0f} s of CPU, {tally.faults.total()} faults")
        print(f"  passed: {passed}", *(f"  {number} × {kind}" for kind, number in tally.faults.items()), sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
