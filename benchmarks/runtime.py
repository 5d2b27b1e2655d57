"""Measures what the runtime adds to its kernels: time along a chain of lookups, time as a whole process, and memory.

python benchmarks/runtime.py --release PATH/TO/lathe

It needs `lathe-run` on the path. `--release` is the `lathe` command of version 0.1.0. Use a quiet machine.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
from trials import WORKLOADS

import lathe
from lathe.backend.evaluation import prepared
from lathe.backend.machine import processor

TABLE = np.array([5, 2, 7, 0, 3, 6, 1, 4, 2, 0, 5, 7, 1, 3, 6])
LENGTH, WIDTH = 1000, 65_536


def chain(rounds: int) -> None:
    """Times both on one thread, in turn, and keeps the least of each."""

    def step(state, each):  # type: ignore[no-untyped-def]
        return lathe.table(TABLE)[state + each], None

    scanned = lathe.function(x=lathe.Int(0, 7), y=lathe.Int(0, 7, shape=LENGTH))(lambda x, y: lathe.scan(step, x, y)[0])
    long = lathe.compile(scanned, pattern="ks-pbs", max_keys=1)
    once = lathe.function(x=lathe.Int(0, 7), y=lathe.Int(0, 7))(lambda x, y: step(x, y)[0])
    lone = lathe.compile(once, pattern="ks-pbs", parameters=long.report.parameters)
    assert (long.report.blind_rotations, lone.report.blind_rotations) == (LENGTH, 1)
    keys, y = long.keygen(), np.random.default_rng(0).integers(0, 8, LENGTH)
    runs = [
        (prepared(program._compiled, keys.evaluation, [program.encrypt(keys, x=1, y=values)], 1), times)
        for program, values, times in ((long, y, 1), (lone, 2, LENGTH))
    ]
    assert long.decrypt(keys, runs[0][0](None)[0]) == scanned(1, y)
    seconds = np.zeros((rounds, 2))
    for row in seconds:
        for place, (run, times) in enumerate(runs):
            start = perf_counter()
            for _ in range(times):
                run(None)
            row[place] = perf_counter() - start
    chained, alone = seconds.min(axis=0)
    print(
        f"{LENGTH:,} lookups: {chained:.2f} s in a chain, {alone:.2f} s alone; ratio {chained / alone:.3f} (goal: 1.05)"
    )


def process(*command: object) -> tuple[float, int]:
    """Runs a command, and returns its seconds and its peak resident bytes."""
    start, child = perf_counter(), subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(f"{command} failed")
    return perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def staged(command: list[object], source: object, values: object, folder: Path) -> list[object]:
    """Compiles, makes keys and encrypts, and returns the arguments that evaluate."""
    folder.mkdir()
    (folder / "values.json").write_text(json.dumps(values))
    program, keys = folder / "program", ("--key-path", folder)
    process(*command, "compile", source, "--scheme", "tfhe", "-o", program)
    process(*command, "keygen", program, "-o", folder)
    process(*command, "encrypt", program, *keys, "--inputs", folder / "values.json", "-o", folder / "inputs")
    return ["evaluate", program, folder / "inputs", *keys, "-o", folder / "results"]


def life(release: Path, rounds: int, folder: Path) -> None:
    """Each version evaluates the program that it compiled, on all cores."""
    source, values = (
        f"{WORKLOADS / 'programs.py'}:life",
        {"x": np.random.default_rng(0).integers(0, 2, (6, 6)).tolist()},
    )
    own = [sys.executable, "-m", "lathe"]
    old, new = staged([release], source, values, folder / "old"), staged([*own], source, values, folder / "new")
    commands = {"the release": [release, *old], "lathe": [*own, *new], "lathe-run": ["lathe-run", *new]}
    least = np.min([[process(*command)[0] for command in commands.values()] for _ in range(rounds)], axis=0)
    times = ", ".join(f"{name} {seconds:.2f} s" for name, seconds in zip(commands, least, strict=True))
    print(f"evaluate life: {times}; ratio {least[2] / least[0]:.2f} (goal: 0.5)")


def memory(folder: Path) -> None:
    source = folder / "lookups.py"
    source.write_text(
        f"import lathe\nlookups = lathe.function(x=lathe.Int(0, 3, shape={WIDTH}))(lambda x: x * x % 3)\n"
    )
    own = [sys.executable, "-m", "lathe"]
    arguments = staged([*own], source, {"x": (np.arange(WIDTH) % 4).tolist()}, folder / "wide")
    keys = lathe.load(folder / "wide" / "program").report.evaluation_key_bytes
    for name, command in (("lathe", own), ("lathe-run", ["lathe-run"])):
        peak = process(*command, *arguments, "--compress")[1]
        print(
            f"{WIDTH:,} lookups by {name}: the keys' {keys / 1e6:.0f} MB and {(peak - keys) / 1e6:.0f} MB (goal: 500)"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--memory", action="store_true", help=f"also do {WIDTH:,} lookups twice, which takes minutes")
    options = parser.parse_args()
    print(processor())
    with tempfile.TemporaryDirectory() as folder:
        life(options.release, 3 * options.rounds, Path(folder))
        chain(options.rounds)
        if options.memory:
            memory(Path(folder))


if __name__ == "__main__":
    main()
