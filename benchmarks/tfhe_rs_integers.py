"""Times add, multiply, compare and max on 8, 16 and 32 bits, beside the tfhe crate's FheUint types, on one thread.

    python benchmarks/tfhe_rs_integers.py                                 # the first run builds the peer: ten minutes
    python benchmarks/tfhe_rs_integers.py --build-dir DIR --no-build      # DIR/target/release/peer exists

Each bootstrap fails with probability 2^-128 at most, and Lathe's programs are reusable: like the crate's, their results
can be fed back without end. Lathe runs before and after each of the peer's rounds, every result is checked, and each
figure is the least CPU time. Exits with status 1 if a result is wrong or a goal is missed.
"""

import argparse
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from scoreboard import Scoreboard
from tfhe_rs_peer import add_peer_options, peer_from
from trials import Trial

import lathe
from lathe.optimizer.quantities import format_bytes, format_seconds

MEAN_GOAL, LEAST_GOAL = 5, 3


def operations(bits: int) -> dict[str, Callable[[Any, Any], Any]]:
    return {
        "add": lambda x, y: (x + y) % 2**bits,
        "mul": lambda x, y: (x * y) % 2**bits,
        "lt": lambda x, y: x < y,
        "max": lambda x, y: np.maximum(x, y),
    }


def trial_of(bits: int, operation: Callable[[Any, Any], Any]) -> Trial:
    word = lathe.Int(0, 2**bits - 1)
    function = lathe.function(x=word, y=word)(operation)
    return Trial(lathe.compile(function, p_fail_per_bootstrap="2^-128", reusable=True), function)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_peer_options(parser)
    parser.add_argument("--rounds", type=int, default=1)
    options, board = parser.parse_args(), Scoreboard()
    peer, theirs, ratios = peer_from(parser, options), [], {}
    trials = {
        f"FheUint{bits}_{name}": trial_of(bits, operation)
        for bits in (8, 16, 32)
        for name, operation in operations(bits).items()
    }
    for turn in range(options.rounds + 1):
        if turn:
            theirs.append(peer.integers())
        for trial in trials.values():
            trial.repeat(0.5)
    board.table("Operation", "Patterns", "Rotations", "Keys", "Lathe", "Its bootstraps", "tfhe-rs", "Ratio")
    for name, trial in trials.items():
        report, other = trial.program.report, min(each[name]["op_ms_min"] for each in theirs) / 1000
        ratios[name] = other / trial.seconds
        ours = ", ".join(report.patterns), report.blind_rotations, format_bytes(report.evaluation_key_bytes)
        times = format_seconds(trial.seconds), theirs[0][name]["pbs_count"], format_seconds(other)
        board.row(f"`{name}`", *ours, *times, f"{ratios[name]:.1f}×")
        board.require(not trial.wrong, f"Lathe's {name} is wrong")
    board.require_ratios(ratios, MEAN_GOAL, LEAST_GOAL)
    return board.status()


if __name__ == "__main__":
    sys.exit(main())
