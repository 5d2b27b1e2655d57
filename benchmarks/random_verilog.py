"""Compares random sequential Verilog, as Lathe reads it, with Icarus Verilog's simulation.

    python benchmarks/random_verilog.py [--designs 100] [--seed 0]      # needs Yosys, and iverilog on the path

The designs reach Lathe in turn as Verilog, and as the JSON, BLIF and AIGER that Yosys writes from it. Each takes a
second or two. Exits with status 1 at the first difference, and prints the design.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from support.random_verilog import ROUTES, RandomDesign, differences


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--designs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="of the first design")
    arguments, files = parser.parse_args(), [each for file in ROUTES for each in ("top.v", file)][1:]
    for seed in range(arguments.seed, arguments.seed + arguments.designs):
        with TemporaryDirectory() as folder:
            found = differences(seed, file := files[seed % len(files)], Path(folder))
        print(f"Seed {seed}, as {file}: {'differs' if found else 'agrees'}", flush=True)
        if found:
            print(RandomDesign(seed, file).text, *found, sep="\n")
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
