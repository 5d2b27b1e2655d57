"""Times `lathe compile` on large programs, each in a process of its own, in lookups of tfhe-rs on the same machine.

    python benchmarks/compile_time.py                 # all of them: about four minutes
    python benchmarks/compile_time.py lenet scan      # only these

Exits with status 1 if one takes more than its allowance of CPU time, or 2 GB. The workloads lie in ../shared, and are
skipped if that is absent.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tfhe_rs_peer import add_peer_options, peer_from

WORKLOADS = Path(__file__).resolve().parents[2] / "shared" / "workloads"
SHARED = {
    "applications.py": (
        *("lut4_ten_million", "lut8_65536", "q6_100000", "group_100000", "similar_50000", "matmul_64"),
        *("sum_100000", "filled_200", "machine_100000"),
    ),
    "networks.py": ("labels_1000", "mlp4", "deep20", "lenet", "vgg9"),
}
OWN = """import numpy as np
import lathe

box = lathe.table([12, 5, 6, 11, 9, 0, 10, 13, 3, 14, 15, 8, 4, 7, 1, 2])
table_1000 = lathe.function(x=lathe.Int(0, 15, 1000))(lambda x: box[x])


@lathe.function(x=lathe.Int(0, 1, 10**6))
def scan(x):
    return lathe.scan(lambda state, bit: (box[2 * state + bit] // 2, None), 0, x)[0]


@lathe.function(x=lathe.Int(0, 3, (2**12, 2**12)))
def automaton(x):
    for _ in range(64):
        x = box[2 * x + x[::-1] + x.T] % 4
    return x
"""
LOOKUPS, BYTES = 1500, 2e9
LONGER = {"vgg9": 5000, "machine_100000": 5000}


def measure(source: str, output: Path) -> tuple[dict, float, int]:
    """Returns the report, the CPU seconds and the peak bytes."""
    command = [sys.executable, "-m", "lathe", "compile", source, "-o", output, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        assert child.stdout is not None
        report = json.load(child.stdout)
        _, _, usage = os.wait4(child.pid, 0)
    if "error" in report:
        sys.exit(1)
    return report, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    add_peer_options(parser)
    options, within = parser.parse_args(), True
    unit = peer_from(parser, options).lookup_seconds()
    print(f"One lookup of the peer takes {unit * 1e3:.1f} ms.\n")
    print("| Program | Blind rotations | CPU, s | Peer lookups | Memory, MB | File, kB |\n" + "|---" * 6 + "|")
    with TemporaryDirectory() as folder:
        (own := Path(folder, "own.py")).write_text(OWN, encoding="utf-8")
        files = dict.fromkeys(("table_1000", "scan", "automaton"), own)
        files |= {name: WORKLOADS / file for file, names in SHARED.items() if WORKLOADS.exists() for name in names}
        if unknown := set(options.names) - set(files):
            parser.error(f"no program is named {min(unknown)}")
        for name in options.names or files:
            report, seconds, peak = measure(f"{files[name]}:{name}", output := Path(folder, f"{name}.lathe"))
            cells = report["blind_rotations"], round(seconds, 1), round(seconds / unit), round(peak / 1e6)
            print(
                f"| `{name}` |", *(f"{cell:,} |" for cell in (*cells, round(output.stat().st_size / 1e3))), flush=True
            )
            within &= seconds / unit <= LONGER.get(name, LOOKUPS) and peak <= BYTES
    return int(not within)


if __name__ == "__main__":
    sys.exit(main())
