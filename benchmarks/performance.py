"""Times lookups beside the tfhe crate's, and writes docs/performance.md and its picture.

    python benchmarks/performance.py                                 # the first run builds the peer: ten minutes
    python benchmarks/performance.py --build-dir DIR --no-build      # DIR/target/release/peer exists

The words of the page are in performance_template.md. The peer's 8-bit keys need 12 GB. Exits with status 1 if a goal
is missed, after it has written the page.
"""

import argparse
import sys
from collections.abc import Callable, Iterable
from functools import partial
from math import log2
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory
from typing import TypeVar

import lookup_times
import numpy as np
from lookup_times import DEFAULT, Pair, bench, lathe, shape_of, wait
from matplotlib.figure import Figure
from scoreboard import Scoreboard
from tfhe_rs_peer import Peer, add_peer_options, output, peer_from

from lathe.backend import _native
from lathe.backend.machine import INSTRUCTION_SET_VARIABLE, instruction_set, processor
from lathe.optimizer.quantities import format_bytes, format_seconds

HERE = Path(__file__).resolve().parent
EQUAL_GOALS = {
    DEFAULT: (2.7, 3.3),
    **dict.fromkeys(("tfhe-rs-1-1", "tfhe-rs-3-3", *(f"bergerat-{row}" for row in range(4, 8))), (2, 2)),
}
"""For a lookup alone, and in a batch."""
DEFAULT_GOALS = {
    "alone": ("One lookup, against its shortint API, ms", 2),
    "batch": ("A lookup in a batch of 64, against the same, ms", 2.6),
    "keygen": ("Making and expanding the keys, ms", 1),
    "threads": ("A batch on two threads, against Lathe's one, ms", 1.8),
    "memory": ("Peak memory there, against 1.5 × the keys + 200, MB", 1),
}
WIDE_LOOKUPS = (("3_3", 6, 9, 4, ()), ("4_4", 8, 17, 12, ("--max-key-size", "400MB")))
"""The peer's set, its precision and norm, the goal, and limits on Lathe's search."""

K = TypeVar("K")


def table(titles: str, rows: Iterable[Iterable[object]]) -> str:
    lines = [titles, "|".join(["---"] * (titles.count("|") + 1)), *(" | ".join(map(str, row)) for row in rows)]
    return "\n".join(f"|{line}|" if line.startswith("-") else f"| {line} |" for line in lines)


class Page:
    def __init__(self, peer: Peer, rounds: int) -> None:
        self.peer, self.rounds, self.board = peer, rounds, Scoreboard()

    def best(self, measure: Callable[..., dict[K, Pair]], *arguments: object) -> dict[K, Pair]:
        found = [measure(self.peer, *arguments) for _ in range(self.rounds)]
        return {key: Pair(*np.min([each[key] for each in found], axis=0).tolist()) for key in found[0]}

    def cells(self, name: str, pair: Pair, goal: float | None) -> list[str]:
        missed = goal is not None and pair.ratio < goal
        self.board.require(not missed, f"{name}: {pair.ratio:.2f}×, under {goal}×")
        times = (f"{each:,.{2 if each < 100 else 0}f}" for each in pair)
        return [*times, f"{pair.ratio:.2f}×", "" if goal is None else f"{goal}×{', missed' * missed}"]

    def equal(self) -> str:
        found, rows = {name: self.best(lookup_times.equal_parameters, name) for name in EQUAL_GOALS}, []
        for name, pairs in found.items():
            shape = "{lwe_dimension}, {glwe_dimension} × {polynomial_size}, {pbs_level}".format(**shape_of(name))
            for (way, pair), goal in zip(pairs.items(), EQUAL_GOALS[name], strict=True):
                rows.append([f"`{name}`", shape, way, *self.cells(f"{name}, {way}", pair, goal)])
        picture(found).savefig(HERE.parent / "docs" / "performance.png", dpi=110)
        return table("Set | n, k × N, levels | Lookups | Lathe, ms | tfhe-rs, ms | Ratio | Goal", rows)

    def default(self) -> str:
        found = self.best(lookup_times.default_set)
        rows = ([title, *self.cells(title, found[key], goal)] for key, (title, goal) in DEFAULT_GOALS.items())
        return table("Measurement | Lathe | Against | Ratio | Goal", rows)

    def wide(self) -> str:
        """The goal is for `extended`, which holds a value in one ciphertext. The cheapest pattern is timed too."""
        rows = []
        for name, precision, norm, goal, limits in WIDE_LOOKUPS:
            search = partial(lathe, "optimize", "--precision", precision, "--norm", norm, *limits)
            sets = list({each["pattern"]: each for each in (search("--pattern", "extended"), search())}.values())
            for place, pair in self.best(lookup_times.own_parameters, name, sets).items():
                title, chosen = f"{precision} bits, norm {norm}", sets[place]
                keys = format_bytes(chosen["evaluation_key_bytes"])
                rows.append([title, f"`{chosen['pattern']}`", keys, *self.cells(title, pair, None if place else goal)])
        return table("Lookup | Pattern | Keys | Lathe, ms | tfhe-rs, ms | Ratio | Goal", rows)

    def peak(self, flops: float) -> str:
        shape, rows = shape_of(DEFAULT), []
        points, columns = shape["polynomial_size"] // 2, shape["glwe_dimension"] + 1
        step = (columns * shape["pbs_level"] + columns) * 5 * points * log2(points)
        work = shape["lwe_dimension"] * (step + 8 * points * columns**2 * shape["pbs_level"])
        for name in _native.instruction_sets():
            timed = partial(bench, DEFAULT, 64, **{INSTRUCTION_SET_VARIABLE: name})
            ms = min(timed()["ms_per_lookup"] for _ in range(self.rounds))
            rows.append([f"`{name}`", f"{ms:.2f}", f"{work / ms / 1e6:.1f}", f"{1e3 * work / ms / flops:.0%}"])
        return table("Instruction set | ms | Gflop/s | Share of the peak", rows)

    def waits(self) -> str:
        commands = (
            "--help",
            "optimize --precision 4 --norm 5",
            "compile examples/life.py",
            "run examples/life.py --inputs examples/glider.json",
        )
        words = ([HERE.parent / word if "/" in word else word for word in each.split()] for each in commands)
        times = (min(wait(*each) for _ in range(self.rounds)) for each in words)
        return table("Command | Time", zip(map("`lathe {}`".format, commands), map(format_seconds, times), strict=True))


def fma_peak() -> float:
    """Told that the processor is Intel's, the compiler would use only half of AVX-512's width."""
    target = "target-feature=+avx512f" if "avx512" in _native.instruction_sets() else "target-cpu=native"
    with TemporaryDirectory() as folder:
        output("rustc", "-O", "-C", target, "-o", Path(folder, "peak"), HERE / "fma_peak.rs")
        return float(output(Path(folder, "peak")))


def picture(found: dict[str, dict[str, Pair]]) -> Figure:
    figure, places = Figure((8, 3.4), layout="constrained"), np.arange(len(found))
    axes = figure.subplots()
    for way, label, shift, colour in (("alone", "alone", -0.2, "#0072B2"), ("batch", "in a batch", 0.2, "#E69F00")):
        bars = axes.bar(places + shift, [each[way].ratio for each in found.values()], 0.4, label=label, color=colour)
        axes.bar_label(bars, fmt="%.1f×")
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set(
        xticks=places, xticklabels=found, ylabel="tfhe-rs's time over Lathe's", title="A lookup at equal parameters"
    )
    axes.margins(y=0.25)
    axes.legend(loc="upper left", ncols=2, frameon=False)
    return figure


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_peer_options(parser)
    parser.add_argument("--rounds", type=int, default=4)
    options = parser.parse_args()
    page, flops = Page(peer_from(parser, options), options.rounds), fma_peak()
    parts = {part.__name__: part() for part in (page.equal, page.default, page.wide, page.waits)}
    facts = {"processor": processor(), "instructions": instruction_set(), "gflops": f"{flops / 1e9:.0f}"}
    template = Template((HERE / "performance_template.md").read_text("utf-8"))
    text = template.substitute(parts | facts, rounds=options.rounds, peak=page.peak(flops))
    (HERE.parent / "docs" / "performance.md").write_text(text, "utf-8")
    print(text)
    return page.board.status()


if __name__ == "__main__":
    sys.exit(main())
