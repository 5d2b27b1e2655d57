"""Times `lathe compile` on large programs of several shapes, each in a process of its own.

    python benchmarks/compile_time.py                      # 100,000 lookups: several minutes
    python benchmarks/compile_time.py --lookups 100000 1000000 --shapes wide

Exits with status 1 if any takes more than 30 s of CPU or 2 GB for each 100,000 lookups.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

HEADER = """import numpy as np
import lathe

box = lathe.table([12, 5, 6, 11, 9, 0, 10, 13, 3, 14, 15, 8, 4, 7, 1, 2])
next_state = lathe.table([box[v] // 2 for v in range(16)])
"""
SHAPES = {
    "wide": """
@lathe.function(x=lathe.Int(0, 15, {lookups}))
def wide(x):
    return box[x]
""",
    "layers": """
@lathe.function(x=lathe.Int(0, 3, {lookups} // 100))
def layers(x):
    for _ in range(100):
        x = lathe.apply(lambda v: box[v] % 4, 2 * x + np.roll(x, 1) + np.roll(x, -1))
    return x
""",
    "deep": """
@lathe.function(x=lathe.Int(0, 1, ({lookups} // 4, 4)))
def deep(x):
    state = 0
    for row in x:
        state = next_state[2 * state + row]
    return state
""",
    "chain": """
@lathe.function(x=lathe.Int(0, 1, {lookups}))
def chain(x):
    state = 0
    for bit in x:
        state = next_state[2 * state + bit]
    return state
""",
    "sort": """
@lathe.function(x=lathe.Int(0, 15, ({lookups} // 543, 64)))
def sort(x):
    return np.sort(x)
""",
    "dense": """
@lathe.function(x=lathe.Int(0, 1, ({lookups} // 64, 32)))
def dense(x):
    for weights in np.random.default_rng(0).choice([-1, 1], (2, 32, 32)):
        x = x @ weights > 0
    return x
""",
}
SECONDS, BYTES, LOOKUPS = 30, 2e9, 100_000


def measure(source: Path) -> tuple[int, float, int]:
    """Blind rotations, CPU seconds and peak bytes."""
    command = [sys.executable, "-m", "lathe", "compile", source, "-o", source.with_suffix(".lathe"), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        assert child.stdout is not None
        report = json.load(child.stdout)
        _, _, usage = os.wait4(child.pid, 0)
    if "error" in report:
        sys.exit(1)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return report["blind_rotations"], usage.ru_utime + usage.ru_stime, peak


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--lookups", type=int, nargs="+", default=[LOOKUPS])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    options, within = parser.parse_args(), True
    print("| Shape | Blind rotations | CPU, s | Memory, MB |\n" + "|---" * 4 + "|")
    with TemporaryDirectory() as folder:
        for shape in options.shapes:
            for lookups in options.lookups:
                source = Path(folder, f"{shape}.py")
                source.write_text(HEADER + SHAPES[shape].format(lookups=lookups), encoding="utf-8")
                rotations, seconds, peak = measure(source)
                print(f"| {shape} | {rotations:,} | {seconds:.1f} | {peak / 1e6:,.0f} |", flush=True)
                within &= max(seconds / SECONDS, peak / BYTES) <= max(lookups / LOOKUPS, 1)
    return int(not within)


if __name__ == "__main__":
    sys.exit(main())
