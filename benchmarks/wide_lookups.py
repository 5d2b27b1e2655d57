"""Wide lookups in Lathe and in concrete-python 2.11, on one thread, each failing with probability 2^-40.

    python -m venv ../concrete && ../concrete/bin/pip install concrete-python==2.11.0
    python benchmarks/wide_lookups.py --python ../concrete/bin/python --workloads ../shared/workloads

The two take turns on the same inputs, and both results are checked. Concrete's `run` also prepares its keys each
time, so it is timed on one input and on three: the difference gives the lookup alone, which the ratio uses.
Exits with status 1 if Lathe is not 8 times faster.
"""

import argparse
import json
import os
import random
import runpy
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

GOAL = 8
ONE_THREAD = {"OMP_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def run_lathe(source: str, x: int) -> tuple[int, float]:
    with tempfile.TemporaryDirectory() as folder:
        inputs = Path(folder, "inputs.json")
        inputs.write_text(json.dumps({"x": x}), encoding="utf-8")
        command = ["run", source, "--inputs", str(inputs), "--p-fail", "2^-40", "--threads", "1", "--json"]
        done = subprocess.run([sys.executable, "-m", "lathe", *command], stdout=subprocess.PIPE, check=True)
    report = json.loads(done.stdout)
    return report["outputs"]["out"], report["seconds"]["evaluate"]


def compare(name: str, python: Path, workloads: Path, rounds: int) -> float:
    """Prints a row of the table, and returns the ratio."""
    plain = runpy.run_path(str(workloads / "programs.py"))[name]
    command = [str(python), str(Path(__file__).with_name("concrete_side.py")), str(workloads), name]
    ours, calls, lookups = [], [], []
    environment, rng = {**os.environ, **ONE_THREAD}, random.Random(name)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment) as peer:
        assert peer.stdin and peer.stdout
        for _ in range(rounds):
            xs = [rng.randrange(2 ** int(name.removeprefix("lut"))) for _ in range(3)]
            print(json.dumps(xs), file=peer.stdin, flush=True)
            theirs = json.loads(peer.stdout.readline() or sys.exit("Concrete's side stopped."))
            output, seconds = run_lathe(f"{workloads / 'programs.py'}:{name}", xs[0])
            expected = [int(plain(x)) for x in xs]
            if (output, theirs["one"], theirs["several"]) != (expected[0], expected[0], expected):
                sys.exit(f"{name} of {xs} is {expected}, but Lathe gave {output} and Concrete {theirs}")
            ours.append(seconds)
            calls.append(theirs["one_seconds"])
            lookups.append((theirs["several_seconds"] - theirs["one_seconds"]) / (len(xs) - 1))
    own, call, lookup = map(statistics.median, (ours, calls, lookups))
    ratio = min(call, lookup) / own
    print(f"| `{name}` | {own:.3f} | {call:.2f} | {lookup:.2f} | {ratio:.1f} |", flush=True)
    return ratio


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--python", type=Path, required=True, help="an interpreter that has concrete-python")
    parser.add_argument("--workloads", type=Path, default=Path("../shared/workloads"))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| Program | Lathe, s | Concrete's `run`, s | Concrete's lookup alone, s | Ratio |\n" + "|---" * 5 + "|")
    ratios = [compare(name, options.python, options.workloads, options.rounds) for name in ("lut12", "lut16")]
    return 0 if min(ratios) >= GOAL else 1


if __name__ == "__main__":
    sys.exit(main())
