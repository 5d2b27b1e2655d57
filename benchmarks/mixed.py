"""Runs programs that cross between BGV and TFHE, encrypted, with no flag and on one thread, and times them in lookups
of tfhe-rs.

    python benchmarks/mixed.py                         # all of them
    python benchmarks/mixed.py similar_secret_50000    # only this one

Each result is held to NumPy's. Exits with status 1 if one is wrong, or a goal is missed. The goal's workload lies in
../shared.
"""

import argparse
import runpy
import sys
import time
from typing import Any

import numpy as np
from scoreboard import Scoreboard
from tfhe_rs_peer import add_peer_options, peer_from
from trials import WORKLOADS, Trial

import lathe
from lathe.backend.machine import processor
from lathe.optimizer.quantities import format_bytes, format_seconds

GOALS = {"similar_secret_50000": 10_000}
"""The most peer lookups that each may take."""


def signed_bytes(*shape: int) -> lathe.Int:
    return lathe.Int(-128, 127, shape=shape)


@lathe.function(stored=signed_bytes(128), probe=signed_bytes(128))
def inner_product(stored: Any, probe: Any) -> Any:
    return stored @ probe > 50_000


@lathe.function(items=signed_bytes(1000, 16), query=signed_bytes(16), price=lathe.Int(0, 9999, shape=1000))
def matching_total(items: Any, query: Any, price: Any) -> Any:
    return ((items @ query > 10_000) * price * price).sum()


PROGRAMS = {"inner_product": inner_product, "matching_total": matching_total}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    add_peer_options(parser)
    options, board, known = parser.parse_args(), Scoreboard(), [*PROGRAMS, *GOALS]
    if unknown := set(options.names) - set(known):
        parser.error(f"no program is named {min(unknown)}")
    unit = peer_from(parser, options).lookup_seconds()
    print(f"{processor()}: one lookup of the peer takes {unit * 1e3:.1f} ms.")
    board.table("Program", "Crossings", "Compile", "Keys", "Predicted", "First run", "Next run", "Peer lookups", "Goal")
    for name in options.names or known:
        function = PROGRAMS.get(name) or runpy.run_path(str(WORKLOADS / "applications.py"))[name]
        start = time.process_time()
        report = (program := lathe.compile(function)).report
        compiling, trial = time.process_time() - start, Trial(program, function.__wrapped__)
        for seed in range(2):  # The first run also expands the keys.
            draws = np.random.default_rng(seed)
            trial.run(
                {key: draws.integers(each.low, each.high + 1, each.shape) for key, each in program.inputs.items()}
            )
        crossings = ", ".join(f"{each.values:,} to {each.to}" for each in report.crossings)
        sizes = format_seconds(compiling), format_bytes(report.evaluation_key_bytes)
        times = map(format_seconds, (report.predicted_seconds, *trial.times))
        board.row(f"`{name}`", crossings, *sizes, *times, f"{trial.seconds / unit:,.0f}", GOALS.get(name, ""))
        board.require(not trial.wrong, f"{name} is wrong")
        board.require(trial.seconds / unit <= GOALS.get(name, np.inf), f"{name} misses its goal")
    return board.status()


if __name__ == "__main__":
    sys.exit(main())
