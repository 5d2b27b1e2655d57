"""Each method of rotation beside the default, at equal security and failure probability, timed in turn.

    python benchmarks/rotations.py [blocks] [lengths] [unfolding] [others] [--rounds R]

Exits with status 1 if block-binary keys miss their goal on the 4-bit lookup.
"""

import argparse
import sys
from dataclasses import dataclass, field
from typing import Any

from bootstraps import NORM, timer

import lathe
from lathe.optimizer.quantities import format_bytes, format_seconds

GOAL = 1.5
BLOCKS = {"keys": "block-binary"}


@dataclass(frozen=True)
class Comparison:
    """The cheapest set under each of several options. The first is the one to beat."""

    precision: int
    rivals: list[dict[str, Any]]
    shared: dict[str, Any] = field(default_factory=dict)
    batch: int = 1
    threads: int = 1
    goal: float = 0.0

    def sets(self) -> list[lathe.ParameterSet]:
        return [lathe.optimize(self.precision, NORM, batch=self.batch, **self.shared, **each) for each in self.rivals]

    def __str__(self) -> str:
        counts = {"tables": self.shared.get("tables", 1), "in a batch": self.batch, "threads": self.threads}
        bits = f"{self.precision} bit{'s' * (self.precision > 1)}"
        return ", ".join([bits, *(f"{count} {name}" for name, count in counts.items() if count > 1)])


def bounded(name: str, value: int) -> dict[str, Any]:
    return {"bounds": {name: value}}


KS_PBS = {"pattern": "ks-pbs"}
UNFOLDED = [bounded("unfolding", width) for width in range(1, 5)]
LENGTHS = [{}, *(BLOCKS | bounded("block_length", length) for length in range(2, 7))]
SEEDED = [{"bounds": {"unfolding": 1, "seeded_keys": count}} for count in range(3)]
TABLES = {
    "blocks": [
        *(
            Comparison(bits, [{}, BLOCKS], batch=batch, goal=GOAL * (bits == 4))
            for bits in (1, 2, 4)
            for batch in (1, 32)
        ),
        Comparison(6, [{}, BLOCKS], {"pattern": "extended"}),
        Comparison(8, [{}, BLOCKS]),
    ],
    "lengths": [Comparison(4, LENGTHS, KS_PBS, batch) for batch in (1, 32)],
    "unfolding": [
        *(Comparison(4, UNFOLDED, KS_PBS, threads=threads) for threads in (1, 2)),
        Comparison(4, UNFOLDED, KS_PBS, batch=32),
        Comparison(4, UNFOLDED, KS_PBS | {"tables": 8}),
    ],
    "others": [
        Comparison(2, [{}, {"keys": "ternary"}], KS_PBS),
        *(Comparison(4, SEEDED, KS_PBS, batch) for batch in (1, 64)),
    ],
}


def described(chosen: lathe.ParameterSet) -> str:
    p = chosen.parameters
    notes = {
        "ternary": p.key_distribution == "ternary",
        f"blocks of {p.block_length}": p.block_length > 1,
        f"unfolding {p.unfolding}": p.unfolding > 1,
        f"{p.seeded_keys} seeded": p.seeded_keys,
    }
    method = ", ".join(note for note, holds in notes.items() if holds) or "binary"
    return f"{method} | `{chosen.pattern}` | {p.lwe_dimension} | {p.glwe_dimension} × {p.polynomial_size}"


def compare(comparison: Comparison, rounds: int) -> bool:
    """Prints a row for each set, and says whether the goal is met."""
    sets = comparison.sets()
    runs = [timer(chosen, comparison.threads, comparison.batch) for chosen in sets]
    times = [[run() for run in runs] for _ in range(rounds if comparison.batch > 1 else 4 * rounds)]
    least = [min(column) for column in zip(*times, strict=True)]
    for chosen, seconds in zip(sets, least, strict=True):
        predicted = f"{(sets[0].cost or 0) / (chosen.cost or 1):.2f}" if comparison.threads == 1 else ""
        figures = format_bytes(chosen.evaluation_key_bytes or 0), format_seconds(seconds), f"{least[0] / seconds:.2f}"
        print(f"| {comparison} | {described(chosen)} | {' | '.join(figures)} | {predicted} |", flush=True)
    return least[0] / min(least[1:]) >= comparison.goal


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(TABLES)}; all by default")
    parser.add_argument("--rounds", type=int, default=5, help="runs of each batch; a lookup alone gets four times more")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(TABLES):
        parser.error(f"there is no table {min(unknown)!r}")
    print("| Lookup | Method | Pattern | n | k × N | Keys | Time | Speed-up | Predicted |\n" + "|---" * 9 + "|")
    met = [compare(each, arguments.rounds) for name in arguments.tables or TABLES for each in TABLES[name]]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
