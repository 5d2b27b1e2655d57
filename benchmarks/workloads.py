"""Compiles and runs the workloads encrypted, each in a process of its own, and holds them to plain evaluation.

    lathe calibrate -o mine.json
    python benchmarks/workloads.py [NAME ...] [--profile mine.json] [--threads T]

Compiling is timed once, from a cold start, and evaluating is the least of several runs. Exits with status 1 if a result
is wrong, if compiling takes 5 s of CPU time, or if, with a profile and on one thread, a prediction is 30% out.
lut20 and lut24 are wider than any of the workloads, and run only if they are named.
"""

import argparse
import resource
import runpy
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from scoreboard import Scoreboard
from trials import WORKLOADS, Trial

import lathe
from lathe.compiler.report import Report
from lathe.optimizer.quantities import format_bytes, format_seconds

NAMES = (
    "lut4 lut6 lut8 lut12 lut16 mul8 mul16 mul32 lt8 lt16 lt32 addwrap16 addwrap32 mulwrap32 max8x8 mlp blur tree "
    "levenshtein life kv16 hamming64"
)
WIDER_LOOKUPS = {"lut20": 20, "lut24": 24}
COMPILE_SECONDS, PREDICTION_ERROR = 5, 0.3


@dataclass(frozen=True)
class Outcome:
    report: Report
    compile_seconds: float
    seconds: float
    peak_bytes: int
    right: bool


def run(name: str, options: argparse.Namespace) -> Outcome:
    programs = runpy.run_path(str(options.programs))
    function = programs["lookup"](WIDER_LOOKUPS[name]) if name in WIDER_LOOKUPS else programs[name]
    start = time.process_time()
    program = lathe.compile(function, profile=options.profile, threads=options.threads, scheme="tfhe")
    compile_seconds = time.process_time() - start
    trial = Trial(program, function, options.threads)
    trial.repeat(1, at_least=4)  # The first also expands the keys.
    peak_bytes = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Outcome(program.report, compile_seconds, trial.seconds, peak_bytes, not trial.wrong)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=NAMES.split(), metavar="NAME")
    parser.add_argument("--programs", type=Path, default=WORKLOADS / "programs.py")
    parser.add_argument("--profile", type=Path, help="what `lathe calibrate` wrote on this machine")
    parser.add_argument("--threads", type=int, default=1)
    options, board = parser.parse_args(), Scoreboard()
    board.table("Program", "Patterns", "Rotations", "Compile", "Evaluate", "Predicted", "Error", "Keys", "Peak memory")
    for name in options.names:
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
            found = pool.submit(run, name, options).result()
        report = found.report
        error = report.predicted_seconds / found.seconds - 1
        times = map(format_seconds, (found.compile_seconds, found.seconds, report.predicted_seconds))
        sizes = map(format_bytes, (report.evaluation_key_bytes, found.peak_bytes))
        shown = f"{error:+.0%}" if options.threads == 1 else ""
        board.row(f"`{name}`", ", ".join(report.patterns), report.blind_rotations, *times, shown, *sizes)
        board.require(found.right, f"{name} is wrong")
        if name not in WIDER_LOOKUPS:
            board.require(found.compile_seconds < COMPILE_SECONDS, f"{name} takes over {COMPILE_SECONDS} s to compile")
        if options.profile and options.threads == 1:
            board.require(abs(error) <= PREDICTION_ERROR, f"{name} is predicted {error:+.0%} out")
    return board.status()


if __name__ == "__main__":
    sys.exit(main())
