"""The packed workloads in BGV beside Lathe's own TFHE plans.

    python benchmarks/bgv_programs.py

BGV runs encrypted on one thread, and TFHE's time is its prediction. Exits with status 1 if a result is wrong, if a
workload does not pick BGV unaided, or if it gains less than its goal.
"""

import argparse
import runpy
import sys
from collections.abc import Callable
from math import log2, prod
from pathlib import Path
from typing import Any

from scoreboard import Scoreboard
from trials import WORKLOADS, Trial

import lathe
from lathe.optimizer.quantities import format_bytes, format_seconds

GOALS = {"packed_distance": (None, 100), "packed_add32": ("bits", 30)}


def timed(program: lathe.Program, function: Callable[..., Any], board: Scoreboard) -> float:
    trial = Trial(program, function)
    trial.repeat(1, at_least=2)  # The first also expands the keys.
    board.require(not trial.wrong, f"{program.report.name} is wrong")
    return trial.seconds


def ring(program: lathe.Program) -> tuple[str, str, int]:
    chosen = program.report.parameters
    return f"{chosen.ring_size:,}", f"{log2(prod(chosen.primes + chosen.special_primes)):.0f}", len(chosen.levels)


def workloads(programs: Path, board: Scoreboard) -> None:
    board.table("Program", "N", "log2 QP", "Levels", "Keys", "Predicted", "Measured", "TFHE, predicted", "Ratio")
    for name, (layout, goal) in GOALS.items():
        function = runpy.run_path(str(programs))[name]
        program = lathe.compile(function, layout=layout)
        board.require(program.report.scheme == "bgv", f"{name} does not pick BGV")
        seconds = timed(program, function, board)
        other = lathe.compile(function, layout=layout, scheme="tfhe").report.predicted_seconds
        times = map(format_seconds, (program.report.predicted_seconds, seconds, other))
        keys = format_bytes(program.report.evaluation_key_bytes)
        board.row(f"`{name}`", *ring(program), keys, *times, f"{other / seconds:,.0f}×")
        board.require(other / seconds >= goal, f"{name} gains under {goal}×")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--programs", type=Path, default=WORKLOADS / "programs.py")
    options, board = parser.parse_args(), Scoreboard()
    workloads(options.programs, board)
    return board.status()


if __name__ == "__main__":
    sys.exit(main())
