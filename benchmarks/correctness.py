"""Holds the pitfalls and random programs to plain evaluation, at the default security and failure probability.

    python benchmarks/correctness.py
    python benchmarks/correctness.py --seed 1000 --each 20 --encrypted 0      # many more programs, simulated only

Each random program is compiled under every forced representation. Each compiled program is simulated on --each inputs,
and run encrypted on one, with keys of its own. Programs are drawn until there have been --simulated and --encrypted
runs. Exits with status 1 if a result is wrong, or a representation other than `single` refuses a program.
"""

import argparse
import runpy
import sys
from collections import Counter
from itertools import count
from pathlib import Path
from typing import Any

from scoreboard import Scoreboard
from trials import WORKLOADS, Trial

import lathe
from lathe.compiler.options import REPRESENTATIONS

GENERATOR = Path(__file__).resolve().parents[1] / "tests" / "support" / "wide.py"
COUNTS = "Compiled", "Refused", "Simulated runs", "Encrypted runs", "Too slow to encrypt", "Wrong"


def pitfalls(file: Path, board: Scoreboard) -> None:
    names = runpy.run_path(str(file))
    board.table("Pitfall", "Inputs", "Answer", "Patterns", "Right")
    for name, values, answer in names["CASES"]:
        trial = Trial(lathe.compile(names[name], scheme="tfhe"), names[name])
        trial.run(values)
        right = not trial.wrong and names[name](**values) == answer
        shown = ", ".join(f"{key} = {value}" for key, value in values.items())
        patterns = ", ".join(trial.program.report.patterns)
        board.row(f"`{name}`", shown, answer, patterns, "yes" if right else "NO")
        board.require(right, f"{name} is wrong")


def examine(source: Any, representation: str, options: argparse.Namespace, total: Counter[str]) -> Counter[str]:
    """What one program adds to the counts. The reference is Python's own arithmetic, and not Lathe's graph."""
    try:
        program = lathe.compile(source.function, representation=representation, scheme="tfhe")
    except lathe.LatheError:
        return Counter(Refused=1)
    found = Counter(Compiled=1)
    for values in source.samples(min(options.each, options.simulated - total["Simulated runs"])):
        found["Simulated runs"] += 1
        found["Wrong"] += program.simulate(**values) != source.reference(values)
    if total["Encrypted runs"] >= options.encrypted:
        return found
    if program.report.predicted_seconds > options.slowest:
        return found + Counter({"Too slow to encrypt": 1})
    trial = Trial(program, lambda **values: source.reference(values))
    trial.run(*source.samples(1, seed=representation))
    return found + Counter({"Encrypted runs": 1, "Wrong": trial.wrong})


def random_programs(options: argparse.Namespace, board: Scoreboard) -> None:
    wide_program = runpy.run_path(str(GENERATOR))["wide_program"]
    counts, total = {each: Counter[str]() for each in REPRESENTATIONS}, Counter[str]()
    for seed in count(options.seed):
        if total["Simulated runs"] >= options.simulated and total["Encrypted runs"] >= options.encrypted:
            break
        source = wide_program(seed)
        for representation in REPRESENTATIONS:
            found = examine(source, representation, options, total)
            counts[representation] += found
            total += found
            board.require(not found["Wrong"], f"program {seed} is wrong under {representation}")
            board.require(
                not found["Refused"] or representation == "single", f"{representation} refuses program {seed}"
            )
        print(f"After program {seed}: {dict(total)}", file=sys.stderr)
    board.table("Representation", *COUNTS)
    for label, found in (*counts.items(), (f"All, on {seed - options.seed} programs", total)):
        board.row(label, *(f"{found[name]:,}" for name in COUNTS))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--simulated", type=int, default=100_000, help="simulated runs in all")
    parser.add_argument("--encrypted", type=int, default=200, help="encrypted runs in all")
    parser.add_argument("--each", type=int, default=500, help="simulated runs of each compiled program")
    parser.add_argument("--slowest", type=float, default=5, help="encrypt no program predicted to take more seconds")
    parser.add_argument("--seed", type=int, default=0, help="of the first program")
    parser.add_argument("--pitfalls", type=Path, default=WORKLOADS / "pitfalls.py")
    parser.add_argument("--no-pitfalls", action="store_true")
    options, board = parser.parse_args(), Scoreboard()
    if options.each < 1 or options.slowest <= 0:
        parser.error("--each and --slowest must be positive")
    if not options.no_pitfalls:
        pitfalls(options.pitfalls, board)
    random_programs(options, board)
    return board.status()


if __name__ == "__main__":
    sys.exit(main())
