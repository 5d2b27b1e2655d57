"""Simulates many distinct random programs, each under a random representation, with no search for parameters.

    python benchmarks/random_lowerings.py [--programs 100000] [--seed 0]

Each is lowered, emitted, and simulated on three inputs against Python's own arithmetic. That is about thirty times as
fast as a whole compilation, which correctness.py does. Exits with status 1 at the first wrong result.
"""

import argparse
import runpy
import sys
from collections import Counter
from pathlib import Path

from lathe.compiler.graph import check_inputs
from lathe.compiler.program.simulator import simulate
from lathe.compiler.tfhe.codegen import Plan, generate_code
from lathe.compiler.tfhe.integers import lower_in

GENERATOR = Path(__file__).resolve().parents[1] / "tests" / "support" / "wide.py"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--programs", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0, help="of the first program")
    arguments, generator, counts = parser.parse_args(), runpy.run_path(str(GENERATOR)), Counter[str]()
    for seed in range(arguments.seed, arguments.seed + arguments.programs):
        source, choices = generator["wide_program"](seed), generator["representation"](seed)
        graph = generate_code(lower_in(source.function.graph, choices), Plan())
        for values in source.samples(3, seed):
            found = tuple(array.item() for array in simulate(graph, check_inputs(source.inputs, values)).values())
            if found != source.reference(values):
                print(f"Seed {seed} is wrong on {values}: {source}, {choices}")
                return 1
        counts[choices.kind] += 1
        if counts.total() % 1000 == 0 or counts.total() == arguments.programs:
            print(f"{counts.total():,} programs are right: {dict(sorted(counts.items()))}", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
