"""Holds the mapping of circuits to published counts of blind rotations, and to limits on compile time.

    python benchmarks/mapping.py                  # all three parts
    python benchmarks/mapping.py mono epfl large  # or some of them

`mono` is Table 3 of ePrint 2023/1223, `epfl` has Carpov's counts, and `large` is AES-128 and SHA-256. The circuits and
the counts are in ../shared/circuits. Exits with status 1 if any goal is missed.
"""

import argparse
import csv
import resource
import sys
import time
from statistics import geometric_mean

from circuit_vectors import CIRCUITS
from scoreboard import Scoreboard

from lathe.building import Source, build, read_source
from lathe.compiler.options import Options
from lathe.compiler.report import Report, report

LIMITS = {"aes_128": 60, "sha256": 300}
"""In seconds of CPU."""
MOST_BYTES = 4e9


def published(group: str) -> list[dict[str, str]]:
    with (CIRCUITS / "published_counts.csv").open(newline="") as file:
        return [row for row in csv.DictReader(file) if row["set"] == group]


def compiled(source: Source, lut_size: int | None = None) -> Report:
    return report(build(source, None, None, {}, options=Options(lut_size=lut_size)))


def method(found: Report) -> str:
    if found.circuit_bootstraps:
        return f"{found.circuit_bootstraps:,} circuit bootstraps"
    return f"{found.blind_rotations:,} at p = {found.plaintext_size}"


def mono(board: Scoreboard) -> None:
    rows = [row for row in published("mono") if row["tool"].startswith("Mono")]
    board.table("Design", "Paper's best", "`--lut-size 3`", "Predicted, ms", "No flag", "Predicted, ms")
    ratios = []
    for name in dict.fromkeys(row["circuit"] for row in rows):
        best = min(int(row["bootstraps"]) for row in rows if row["circuit"] == name)
        source = read_source(CIRCUITS / "mono" / f"{name}.v")
        forced, free = compiled(source, 3), compiled(source)
        times = [f"{1000 * each.predicted_seconds:.0f}" for each in (forced, free)]
        board.row(name, best, forced.blind_rotations, times[0], method(free), times[1])
        board.require(forced.blind_rotations <= best, f"{name} needs more rotations than the paper")
        board.require((forced.plaintext_size or 0) <= 8, f"{name} has a plaintext size over 8")
        board.require(free.predicted_seconds <= forced.predicted_seconds, f"{name} is slower without the flag")
        ratios.append(forced.blind_rotations / best)
    print(f"\nThe geometric mean is {1 - geometric_mean(ratios):.0%} lower than the paper's.")
    board.require(geometric_mean(ratios) <= 0.75, "the geometric mean is not 25% lower than the paper's")


def epfl(board: Scoreboard) -> None:
    board.table("Circuit", "Carpov", "His p", "Lathe", "Its p")
    ratios = []
    for row in (row for row in published("epfl") if row["variant"] == "search"):
        name, theirs, size = row["circuit"], int(row["bootstraps"]), int(row["plaintext_size_p"])
        found = compiled(read_source(CIRCUITS / "epfl" / f"{name}.aig"), size.bit_length() - 1)
        board.row(name, f"{theirs:,}", size, f"{found.blind_rotations:,}", found.plaintext_size)
        board.require((found.plaintext_size or 0) <= size, f"{name} has a larger plaintext size than Carpov's")
        ratios.append(found.blind_rotations / theirs)
    print(f"\nThe geometric mean is {1 - geometric_mean(ratios):.0%} lower than Carpov's.")
    board.require(geometric_mean(ratios) < 1, "the geometric mean is not lower than Carpov's")


def large(board: Scoreboard) -> None:
    """The memory is the most that this process has held so far."""
    board.table("Circuit", "Mapping", "Predicted, s", "CPU to compile, s", "Memory, MB")
    for name, limit in LIMITS.items():
        start = time.process_time()
        found = compiled(read_source(CIRCUITS / "bristol" / f"{name}.txt.gz"))
        seconds, held = time.process_time() - start, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        board.row(name, method(found), f"{found.predicted_seconds:.1f}", f"{seconds:.0f}", f"{held / 1e6:,.0f}")
        board.require(seconds < limit and held < MOST_BYTES, f"{name} takes over {limit} s or 4 GB to compile")


def main() -> int:
    parts = {part.__name__: part for part in (mono, epfl, large)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=[[], *parts], metavar="PART")
    board = Scoreboard()
    for name in parser.parse_args().parts or parts:
        parts[name](board)
    return board.status()


if __name__ == "__main__":
    sys.exit(main())
