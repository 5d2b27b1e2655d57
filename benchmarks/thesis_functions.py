"""The five functions of Guimarães §3.4.1 as Lathe programs, each timed against Lathe's one-bit lookup.

python benchmarks/thesis_functions.py [--rounds R] [--reusable]

A goal is the time of the thesis's faster set over its 13 ms gate. The failure rate is that of its safer set.
"""

import argparse
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from bootstraps import timer
from trials import Trial

import lathe

TABLE = lathe.table(np.random.default_rng(0).integers(64, size=64))
WORD, BYTE, SIGNED = lathe.Int(0, 2**32 - 1), lathe.Int(0, 255), lathe.Int(-128, 127)


class Case(NamedTuple):
    name: str
    function: Callable[..., Any]
    log2_p_fail: float
    goal: float


CASES = [
    Case("6-bit lookup", lathe.function(x=lathe.Int(0, 63))(lambda x: TABLE[x]), -134.84, 29),
    Case("32-bit `a < b`", lathe.function(a=WORD, b=WORD)(lambda a, b: a < b), -129.58, 26),
    Case("32-bit `sign(a - b)`", lathe.function(a=WORD, b=WORD)(lambda a, b: np.sign(a - b)), -129.58, 26),
    Case("8-bit ReLU", lathe.function(x=SIGNED)(lambda x: np.maximum(x, 0)), -180.973, 6.6),
    Case("8-bit max", lathe.function(a=SIGNED, b=SIGNED)(lambda a, b: np.maximum(a, b)), -156.744, 17.5),
    Case("8-bit addition", lathe.function(a=BYTE, b=BYTE)(lambda a, b: (a + b) % 256), -176.139, 6.2),
]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=12, help="runs of each program, between those of the lookup")
    parser.add_argument("--reusable", action="store_true", help="with results that other programs can take as inputs")
    arguments, one_bit, missed = parser.parse_args(), timer(lathe.optimize(precision=1, norm=1)), False
    print("| Function | Failure | Rotations | Time, ms | One bit, ms | Ratio | Goal |\n|---|---|---|---|---|---|---|")
    for case in CASES:
        program = lathe.compile(case.function, p_fail=2**case.log2_p_fail, reusable=arguments.reusable, scheme="tfhe")
        trial, units = Trial(program, case.function), []
        for _ in range(arguments.rounds):
            trial.run()
            units += [one_bit() for _ in range(3)]
        ratio = trial.seconds / min(units)
        missed |= bool(trial.wrong) or ratio >= case.goal
        times = f"{1e3 * trial.seconds:.1f} | {1e3 * min(units):.2f} | {ratio:.1f}{', WRONG' * bool(trial.wrong)}"
        print(f"| {case.name} | 2^{case.log2_p_fail:.0f} | {program.report.blind_rotations} | {times} | {case.goal} |")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
