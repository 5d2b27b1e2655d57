"""Runs programs encrypted, each in a process of its own, and holds their outputs to plain evaluation.

python benchmarks/workloads.py [NAME ...] [--programs FILE] [--threads T]
"""

import argparse
import json
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from lathe.optimizer.quantities import format_bytes, format_seconds

NAMES = "life hamming64 tree levenshtein mlp blur max8x8 kv16 mul8 lut6 lut8 lut12 lut16 lut20 lut24"
WIDE_LOOKUP = """import numpy as np
import lathe

table = lathe.table(np.random.default_rng({bits}).permutation(2**{bits}))
lut{bits} = lathe.function(x=lathe.Int(0, 2**{bits} - 1))(lambda x: table[x])
"""


def run(file: Path, name: str, threads: int, folder: Path) -> tuple[str, bool]:
    function, random = runpy.run_path(str(file))[name], np.random.default_rng(0)
    inputs = function.graph.inputs.items()
    values = {key: random.integers(each.low, each.high + 1, each.shape).tolist() for key, each in inputs}
    (folder / "inputs.json").write_text(json.dumps(values))
    command = ["run", f"{file}:{name}", "--inputs", str(folder / "inputs.json"), "--threads", str(threads), "--json"]
    # A child's peak memory starts at its parent's, so the work is done in a grandchild.
    launcher = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    launcher += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    text = subprocess.check_output([sys.executable, "-c", launcher, sys.executable, "-m", "lathe", *command], text=True)
    body, _, kilobytes = text.rstrip().rpartition("\n")
    found = json.loads(body)
    right = np.array_equal(found["outputs"]["out"], function(**values))
    times = found["seconds"]["compile"], found["seconds"]["evaluate"], found["predicted_seconds"]
    cells = [f"`{name}`", ", ".join(found["patterns"]), found["blind_rotations"], *map(format_seconds, times)]
    cells += [
        format_bytes(found["evaluation_key_bytes"]),
        format_bytes(1024 * int(kilobytes)),
        "yes" if right else "NO",
    ]
    return f"| {' | '.join(map(str, cells))} |", right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES.split())
    parser.add_argument("--programs", type=Path, default=Path(__file__).parents[2] / "shared/workloads/programs.py")
    parser.add_argument("--threads", type=int, default=1)
    arguments, all_right = parser.parse_args(), True
    print("| Program | Patterns | Rotations | Compile | Evaluate | Predicted | Keys | Peak memory | Right |")
    print("|---" * 9 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.names:
            file = arguments.programs
            if name in ("lut20", "lut24"):
                file = Path(folder) / f"{name}.py"
                file.write_text(WIDE_LOOKUP.format(bits=name[3:]))
            row, right = run(file, name, arguments.threads, Path(folder))
            print(row, flush=True)
            all_right &= right
    return not all_right


if __name__ == "__main__":
    sys.exit(main())
