"""BGV's refresh: one alone, a hundred squarings, and King's five adders at 32 bits.

    python benchmarks/refresh.py [refresh] [squarings_100] [adders | ripple | packed-ripple | ...]

Each runs encrypted on one thread, at 128 bits and 2^-128, and is held to NumPy. The keys are expanded and the refresh's
tables made in a first run, which is timed too. Exits with status 1 if a result is wrong, or if a refresh of 32,768
slots leaves under 8 levels.
"""

import argparse
import runpy
import sys
from collections.abc import Callable
from math import log2, prod
from typing import Any

import numpy as np
from scoreboard import Scoreboard
from trials import WORKLOADS, Trial

import lathe
from lathe.compiler.options import CHOICES
from lathe.optimizer.quantities import format_bytes, format_seconds

MODULUS, SLOTS, LEAST_LEVELS = 65537, 32768, 8
NUMBERS = 512
KINGS = {"ripple": 6, "packed-ripple": 10, "packed-lookahead": 2, "kogge-stone": 1, "packed-kogge-stone": 1}
"""His refreshes in one sum, from chapter 3."""
SMALL_RING = "10MB"
"""This limit on a ciphertext keeps a deep program to a ring of 32,768. King's has 24,000 coefficients."""
COLUMNS = ("N", "log2 QP", "Levels left", "Keys", "Predicted", "First run", "Later runs")


def levels_left(program: lathe.Program) -> int:
    chosen = program.report.parameters
    return len(chosen.levels) - 1 - len(chosen.refresh.down) - chosen.refresh.top if chosen.refresh else 0


def cells(program: lathe.Program, plain: Callable[..., Any], runs: int, board: Scoreboard) -> list[object]:
    report, times = program.report, ["not run"] * 2
    if runs:
        trial = Trial(program, plain)
        trial.repeat(0, at_least=runs)
        board.require(not trial.wrong, f"{report.name} is wrong")
        times[: min(runs, 2)] = [format_seconds(min(part)) for part in (trial.times[:1], trial.times[1:]) if part]
    bits = log2(prod(report.parameters.primes + report.parameters.special_primes))
    sizes = f"{report.parameters.ring_size:,}", f"{bits:.0f}", levels_left(program) or ""
    return [*sizes, format_bytes(report.evaluation_key_bytes), format_seconds(report.predicted_seconds), *times]


def squared(x: Any, times: int) -> Any:
    for _ in range(times):
        x = (x * x + 3) % MODULUS
    return x


def one_refresh() -> lathe.Program:
    """A reusable copy is a refresh and nothing else. It shares its parameters with a function that needs the levels."""
    declared = lathe.function(x=lathe.Int(0, MODULUS - 1, SLOTS))

    def copy(x: Any) -> Any:
        return x

    def deep(x: Any) -> Any:
        return squared(x, LEAST_LEVELS)

    return lathe.compile([declared(copy), declared(deep)], scheme="bgv", reusable=True)[0]


def refreshes(names: list[str], runs: int, board: Scoreboard) -> None:
    board.table("Program", "Refreshes", *COLUMNS)
    for name in names:
        if name == "refresh":
            program, times = one_refresh(), 0
        else:
            program, times = lathe.compile(runpy.run_path(str(WORKLOADS / "applications.py"))[name]), 100
        board.require(levels_left(program) >= LEAST_LEVELS, f"{name} leaves under {LEAST_LEVELS} levels")
        found = cells(program, lambda x, times=times: squared(np.array(x, np.int64), times), runs, board)
        board.row(f"`{name}`", program.report.refreshes, *found)


def adders(names: list[str], runs: int, board: Scoreboard) -> None:
    """An adder that takes the largest ring is also compiled for the next."""
    word = lathe.Int(0, 2**32 - 1, NUMBERS)
    addition = lathe.function(x=word, y=word)(lambda x, y: (x + y) % 2**32)
    board.table("Adder", "Products", "Rotations", "Refreshes", "King's", *COLUMNS)
    for name in names:
        for limit in None, SMALL_RING:
            program = lathe.compile(addition, layout="bits", adder=name, max_ciphertext_size=limit)
            report = program.report
            found = cells(program, lambda x, y: np.array(x, np.uint32) + np.array(y, np.uint32), runs, board)
            title = f"`{name}`" + f", ciphertexts of {limit}" * bool(limit)
            board.row(title, report.products, report.rotations, report.refreshes, KINGS[name], *found)
            if report.parameters.ring_size < 2**16:
                break


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=["refresh", "squarings_100", "adders"], metavar="NAME")
    parser.add_argument("--runs", type=int, default=2, help="of each program; with 0 they are only compiled")
    options, board = parser.parse_args(), Scoreboard()
    if unknown := set(options.names) - {"refresh", "squarings_100", "adders", *KINGS}:
        parser.error(f"there is no benchmark {min(unknown)}")
    if names := [name for name in ("refresh", "squarings_100") if name in options.names]:
        refreshes(names, options.runs, board)
    if names := [name for name in CHOICES["adder"] if {name, "adders"} & set(options.names)]:
        adders(names, options.runs, board)
    return board.status()


if __name__ == "__main__":
    sys.exit(main())
