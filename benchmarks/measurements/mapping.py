"""This benchmark counts the blind rotations to which Lathe maps public circuits, beside published counts. Here p is the
number of messages that a bootstrap tells apart.

The case `mono` has the designs of Table 3 of Mono, Kluczniak and Güneysu (ePrint 2023/1223). Lathe is compared with the
best of that table's columns, at the same p = 8, which `--lut-size 3` gives. The case `epfl` compares it with Carpov's
search (ePrint 2024/1204), with his p rounded down to a power of two. The case `large` compiles the largest Bristol
circuits.
"""

import csv
from collections.abc import Iterator
from statistics import geometric_mean

import lathe
from benchmarks.runner.cases import Options, outside
from benchmarks.runner.goals import at_most, times
from benchmarks.runner.tables import Row
from benchmarks.runner.timing import timed_command
from lathe.optimizer.quantities import format_bytes, format_seconds

COMPILE_SECONDS, MOST_BYTES = {"aes_128": 60, "sha256": 300}, 4e9


def published(group: str) -> list[dict[str, str]]:
    with (outside("circuits") / "published_counts.csv").open(newline="", encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if row["set"] == group]


def method(circuit_bootstraps: int, rotations: int, plaintext_size: int | None) -> str:
    return (
        f"{circuit_bootstraps:,} circuit bootstraps" if circuit_bootstraps else f"{rotations:,} at p = {plaintext_size}"
    )


def mean(name: str, ratios: list[float], limit: float) -> Row:
    ratio = at_most(geometric_mean(ratios), limit, times)
    return Row({"Circuits": f"`{name}`", "Lathe's count over the published one, in geometric mean": ratio})


def mono(options: Options) -> Iterator[Row]:
    rows, ratios = [row for row in published("mono") if row["tool"].startswith("Mono")], []
    for name in dict.fromkeys(row["circuit"] for row in rows):
        best = min(int(row["bootstraps"]) for row in rows if row["circuit"] == name)
        forced, free = (
            lathe.compile(outside("circuits") / "mono" / f"{name}.v", lut_size=size).report for size in (3, None)
        )
        ratios.append(forced.blind_rotations / best)
        cells = {
            "Design": f"`{name}`",
            "The paper's best": best,
            "Lathe at p = 8": forced.blind_rotations,
            "Lathe with no flag": method(free.circuit_bootstraps, free.blind_rotations, free.plaintext_size),
            "Its predicted time": format_seconds(free.predicted_seconds),
        }
        yield Row(cells, (forced.plaintext_size or 0) <= 8)
    yield mean("mono", ratios, 0.75)


def epfl(options: Options) -> Iterator[Row]:
    ratios = []
    for row in (row for row in published("epfl") if row["variant"] == "search"):
        name, theirs, size = row["circuit"], int(row["bootstraps"]), int(row["plaintext_size_p"])
        found = lathe.compile(outside("circuits") / "epfl" / f"{name}.aig", lut_size=size.bit_length() - 1).report
        ratios.append(found.blind_rotations / theirs)
        cells = {
            "Circuit": f"`{name}`",
            "Carpov": f"{theirs:,}",
            "His p": size,
            "Lathe": f"{found.blind_rotations:,}",
            "Lathe's p": found.plaintext_size,
        }
        yield Row(cells, (found.plaintext_size or 0) <= size)
    yield mean("epfl", ratios, 1)


def large(options: Options) -> Iterator[Row]:
    for name, limit in COMPILE_SECONDS.items():
        report, seconds, peak = timed_command("compile", outside("circuits") / "bristol" / f"{name}.txt.gz")
        cells = {
            "Circuit": f"`{name}`",
            "Mapping": method(
                report.get("circuit_bootstraps", 0), report["blind_rotations"], report.get("plaintext_size")
            ),
            "Predicted time": format_seconds(report["predicted_seconds"]),
            "Compile time": at_most(seconds, limit, format_seconds),
            "Peak memory": at_most(peak, MOST_BYTES, format_bytes),
        }
        yield Row(cells)


CASES = {"mono": mono, "epfl": epfl, "large": large}
