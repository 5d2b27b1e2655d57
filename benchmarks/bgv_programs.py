"""The packed workloads in BGV beside Lathe's own TFHE plans, and King's five adders.

    python benchmarks/bgv_programs.py [workloads] [adders]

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
from lathe.compiler.options import CHOICES
from lathe.optimizer.quantities import format_bytes, format_seconds

GOALS = {"packed_distance": (None, 100), "packed_add32": ("bits", 30)}
NUMBERS, WIDEST = 512, 256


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


def addition(width: int) -> Any:
    word = lathe.Int(0, 2**width - 1, NUMBERS)
    return lathe.function(x=word, y=word)(lambda x, y: (x + y) % 2**width)


def compiled(adder: str, width: int) -> lathe.Program | None:
    try:
        return lathe.compile(addition(width), layout="bits", adder=adder)
    except lathe.NoSolutionError:
        return None


def widest(adder: str) -> int:
    """By bisection, up to WIDEST."""
    fits, fails = 2, WIDEST + 1
    while fails - fits > 1:
        width = min(2 * fits, WIDEST) if fails > WIDEST else (fits + fails) // 2
        fits, fails = (width, fails) if compiled(adder, width) else (fits, width)
    return fits


def adders(most_seconds: float, board: Scoreboard) -> None:
    board.table("Adder", "Bits", "N", "log2 QP", "Levels", "Products", "Rotations", "Predicted", "Measured")
    for adder in CHOICES["adder"]:
        most = widest(adder)
        for width in sorted({min(32, most), most}):
            program = compiled(adder, width)
            assert program
            report = program.report
            runs = report.predicted_seconds <= most_seconds
            measured = format_seconds(timed(program, addition(width), board)) if runs else "not run"
            counts = f"{report.products:,}", f"{report.rotations:,}"
            board.row(f"`{adder}`", width, *ring(program), *counts, format_seconds(report.predicted_seconds), measured)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", default=["workloads", "adders"], metavar="TABLE")
    parser.add_argument("--programs", type=Path, default=WORKLOADS / "programs.py")
    parser.add_argument("--most-seconds", type=float, default=60, help="an adder predicted to take longer is not run")
    options, board = parser.parse_args(), Scoreboard()
    if "workloads" in options.tables:
        workloads(options.programs, board)
    if "adders" in options.tables:
        adders(options.most_seconds, board)
    return board.status()


if __name__ == "__main__":
    sys.exit(main())
