"""Times add, multiply, compare and max on 8, 16 and 32 bits, beside the tfhe crate's FheUint types, on one thread.

    python benchmarks/tfhe_rs_integers.py                                 # the first run builds the peer: ten minutes
    python benchmarks/tfhe_rs_integers.py --build-dir DIR --no-build      # DIR/target/release/peer exists

The crate has one key set for every operation, so Lathe compiles the four of each width together, on one key set and in
the same digits. Both sides have 133 bits of security, each bootstrap fails with probability 2^-128 at most, and results
can be fed back without end. Lathe runs before and after each of the peer's rounds, every result is checked, and each
figure is the least CPU time.

If every result is right, it rewrites its table in docs/benchmarks.md and its row in README.md, unless it is given
--no-write. Exits with status 1 if a result is wrong or a goal is missed.
"""

import argparse
import re
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from scoreboard import Scoreboard
from tfhe_rs_peer import add_peer_options, peer_from
from trials import Trial

import lathe
from lathe.optimizer.quantities import format_bytes, format_seconds

ROOT = Path(__file__).resolve().parents[1]
MEAN_GOAL, LEAST_GOAL = 5, 3
PEER_SECURITY = 133
"""Lathe rates the crate's default parameters at 133.7 bits."""


def operations(bits: int) -> dict[str, Callable[[Any, Any], Any]]:
    return {
        "add": lambda x, y: (x + y) % 2**bits,
        "mul": lambda x, y: (x * y) % 2**bits,
        "lt": lambda x, y: x < y,
        "max": lambda x, y: np.maximum(x, y),
    }


def trials_of(bits: int) -> dict[str, Trial]:
    """Compiles the four operations together. Their trials share one key set, and have the peer's names."""
    word, plain = lathe.Int(0, 2**bits - 1), operations(bits)
    functions = [lathe.function(x=word, y=word)(operation) for operation in plain.values()]
    programs = lathe.compile(functions, security=PEER_SECURITY, p_fail_per_bootstrap="2^-128", reusable=True)
    keys = programs[0].keygen(threads=1)
    return {
        f"FheUint{bits}_{name}": Trial(program, operation, keys=keys)
        for (name, operation), program in zip(plain.items(), programs, strict=True)
    }


def rewrite(page: Path, pattern: str, text: str) -> None:
    """Puts `text` in place of what follows the pattern's one group."""
    rewritten, count = re.subn(pattern, lambda found: found[1] + text, page.read_text("utf-8"), count=1, flags=re.S)
    if not count:
        sys.exit(f"{page} has no place for the results")
    page.write_text(rewritten, "utf-8")


def publish(board: Scoreboard, ratios: dict[str, float]) -> None:
    headline = (
        f"{geometric_mean(ratios.values()):.1f}× as fast in geometric mean, and at least {min(ratios.values()):.1f}×"
    )
    rewrite(ROOT / "README.md", r"(\| Add, multiply, compare and max[^|]*\|[^|]*\| )[^|]*", f"{headline} ")
    rewrite(ROOT / "docs" / "benchmarks.md", r"(### tfhe-rs\n.*?\n)\n\| Operation .*?(?=\n\n#)", board.text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_peer_options(parser)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--no-write", action="store_true", help="only print the table")
    options, board = parser.parse_args(), Scoreboard()
    peer, theirs, ratios = peer_from(parser, options), [], {}
    trials = {name: trial for bits in (8, 16, 32) for name, trial in trials_of(bits).items()}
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
    if not options.no_write and not any(trial.wrong for trial in trials.values()):
        publish(board, ratios)
    return board.status()


if __name__ == "__main__":
    sys.exit(main())
