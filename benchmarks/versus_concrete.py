"""Times the workloads in Lathe and in concrete-python 2.11, on one thread, at a failure probability of 2^-40.

    python -m venv ../concrete && ../concrete/bin/pip install concrete-python==2.11.0 'setuptools<81'
    python benchmarks/versus_concrete.py --python ../concrete/bin/python [NAME ...]

Lathe compiles the obvious source, and its 2^-40 covers a whole run. Concrete gets its best version and flags, and its
2^-40 is for each lookup. The two take turns, every result is checked, and each figure is the least CPU time. What
Concrete spends on preparing its keys in every call is left out of the ratio. Exits with status 1 if a result is wrong
or a goal is missed.
"""

import argparse
import json
import os
import runpy
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scoreboard import Scoreboard
from trials import WORKLOADS, Trial

import lathe
from lathe.optimizer.quantities import byte_count, format_bytes, format_seconds

Record = dict[str, Any]
NAMES = (
    "lut4 lut6 lut8 lut12 lut16 mul8 mul16 mul32 lt8 lt16 lt32 addwrap16 addwrap32 max8x8 mlp blur tree levenshtein "
    "life kv16 hamming64"
)
MEAN_GOAL, LEAST_GOAL = 8, 3
OWN_GOALS = {"lut12": 8, "lut16": 8}
ONE_THREAD = {"OMP_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
SHORT_SECONDS, LONG_SECONDS = 4, 30
"""Whatever --rounds says, Concrete gets more rounds until it has spent the first, and no more after the second."""


@dataclass(frozen=True)
class Timed:
    """One of Concrete's versions, and its runs."""

    version: Record
    runs: list[Record]

    def least(self, part: str) -> float:
        return float(min(run[part] for run in self.runs))

    @property
    def seconds(self) -> float:
        return self.least("call") - self.least("fixed")


def take_turns(name: str, trial: Trial, options: argparse.Namespace) -> tuple[list[Record], list[Timed]]:
    """The versions that Concrete compiled, the best first, and those of them that it ran."""
    side, versions = Path(__file__).with_name("concrete_side.py"), options.workloads / "concrete_versions.py"
    command = [str(word) for word in (options.python, side, versions, name, options.memory)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=os.environ | ONE_THREAD) as peer:

        def reply() -> Any:
            assert peer.stdout
            return json.loads(peer.stdout.readline() or sys.exit(f"Concrete's side stopped on {name}."))

        listing, rounds, spent = reply(), 0, 0.0
        timed = [Timed(version, []) for version in listing["chosen"]]
        while (rounds < options.rounds and spent < LONG_SECONDS) or (timed and spent < SHORT_SECONDS):
            print(file=peer.stdin, flush=True)
            for each, run in zip(timed, reply(), strict=True):
                each.runs.append(run)
                spent += run["call"]
            trial.run()
            rounds += 1
    return listing["compiled"], timed


def compare(options: argparse.Namespace, programs: dict[str, Callable[..., Any]], board: Scoreboard) -> None:
    ratios, apart = {}, []
    titles = "Its call", "Less its fixed cost", "Ratio", "Lathe's keys", "Its keys"
    board.table("Program", "Lathe's patterns", "Lathe", "Concrete's best", *titles)
    for name in options.names:
        trial = Trial(lathe.compile(programs[name], p_fail="2^-40", scheme="tfhe"), programs[name])
        trial.run()  # The first run also expands the keys.
        compiled, timed = take_turns(name, trial, options)
        report = trial.program.report
        ours = f"`{name}`", ", ".join(report.patterns), format_seconds(trial.seconds)
        keys = report.evaluation_key_bytes
        board.require(not trial.wrong, f"Lathe's {name} is wrong")
        board.require(all(run["right"] for each in timed for run in each.runs), f"Concrete's {name} is wrong")
        if not timed:
            smallest = min((version["key_bytes"] for version in compiled), default=None)
            reason = f"needs {format_bytes(smallest)} of keys" if smallest else "does not compile it"
            apart.append((*ours, format_bytes(keys), reason))
            continue
        best = min(timed, key=lambda each: each.seconds)
        ratios[name] = best.seconds / trial.seconds
        label = best.version["label"] + ("" if compiled[0] == timed[0].version else " (a better one does not fit)")
        times = format_seconds(best.least("call")), format_seconds(best.seconds), f"{ratios[name]:.1f}×"
        board.row(*ours, label, *times, format_bytes(keys), format_bytes(best.version["key_bytes"]))
        board.require(keys <= best.version["key_bytes"], f"{name} has larger keys")
        board.require(ratios[name] >= OWN_GOALS.get(name, 0), f"{name} is under {OWN_GOALS.get(name)}×")
    board.require_ratios(ratios, MEAN_GOAL, LEAST_GOAL)
    if apart:
        board.table("Program", "Lathe's patterns", "Lathe", "Lathe's keys", "Concrete")
    for cells in apart:
        board.row(*cells)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=NAMES.split(), metavar="NAME")
    parser.add_argument("--python", type=Path, required=True, help="an interpreter that has concrete-python")
    parser.add_argument("--workloads", type=Path, default=WORKLOADS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--memory", type=byte_count, default="6GB", help="the most that Concrete may take")
    options, board = parser.parse_args(), Scoreboard()
    if unknown := set(options.names) - set(NAMES.split()):
        parser.error(f"{min(unknown)} is not one of {NAMES}")
    compare(options, runpy.run_path(str(options.workloads / "programs.py")), board)
    return board.status()


if __name__ == "__main__":
    sys.exit(main())
