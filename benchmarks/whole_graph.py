"""Times programs of unlike lookups on one parameter set, and on as many as the compiler chooses.

python benchmarks/whole_graph.py [--p-fail P]
"""

import argparse
import sys

import numpy as np
from trials import Trial

import lathe
from lathe.optimizer.quantities import format_bytes, format_seconds

TABLE = lathe.table(np.random.default_rng(0).permutation(64))


@lathe.function(x=lathe.Int(0, 1, 63), y=lathe.Int(0, 1, 63))
def table_of_a_count(x, y):
    return TABLE[(x & y).sum()]


@lathe.function(x=lathe.Int(0, 1, 300), y=lathe.Int(0, 1, 300))
def long_count(x, y):
    return (x & y).sum()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--p-fail", default="2^-40")
    p_fail, wrong = parser.parse_args().p_fail, 0
    print("| Program | Sets | Rotations | Evaluate | Predicted | Gap | Keys |\n" + "|---" * 7 + "|")
    for function in (table_of_a_count, long_count):
        trials = [
            Trial(lathe.compile(function, p_fail=p_fail, max_keys=most, scheme="tfhe"), function) for most in (1, None)
        ]
        for trial in trials * 4:
            trial.run()
        for trial in trials:
            report, wrong = trial.program.report, wrong + trial.wrong
            cells = [f"`{report.name}`", len(report.parameter_sets), report.blind_rotations]
            cells += [*map(format_seconds, (trial.seconds, report.predicted_seconds)), f"{report.search.gap:.0%}"]
            print(f"| {' | '.join(map(str, cells))} | {format_bytes(report.evaluation_key_bytes)} |", flush=True)
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
