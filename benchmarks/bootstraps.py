"""Every bootstrap on one lookup: its time, its keys and its noise. Then the ratios of Guimarães's thesis, and ours.

python benchmarks/bootstraps.py [time] [noise] [ratios] [wins] [--only TEXT] [--samples S]
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from math import log2
from typing import Any

import numpy as np

import lathe
from lathe.backend.client import encrypt
from lathe.backend.evaluation import keys_for, prepared
from lathe.backend.measurement import mean_square, random_inputs, sample_errors
from lathe.compiler.autotune import single_lookup
from lathe.compiler.report import predicted_variances
from lathe.optimizer.quantities import format_bytes, format_seconds

NORM, KEY_SETS, RUNS = 5, 2, 15


@dataclass(frozen=True)
class Row:
    """The cheapest set that `lathe.optimize` finds with these options, at norm 5 and the default goal."""

    name: str
    precision: int
    options: dict[str, Any] = field(default_factory=dict)

    def chosen(self) -> lathe.ParameterSet:
        return lathe.optimize(self.precision, NORM, **self.options)


def pattern(name: str, precision: int, note: str = "", **options: Any) -> Row:
    return Row(f"`{name}`{note}", precision, {"pattern": name, **options})


def method(name: str, tables: int = 1, keys: str = "binary", **bounds: int) -> Row:
    return Row(name, 4, {"pattern": "ks-pbs", "tables": tables, "keys": keys, "bounds": bounds})


ROWS = [
    *(pattern(name, 4) for name in ("ks-pbs", "pbs-ks", "ks-free", "tensor")),
    method("Block-binary keys", keys="block-binary"),
    method("Automorphisms", keys="ternary"),
    method("Unfolding by 2", unfolding=2),
    method("Seeded key switch", seeded_keys=1),
    method("Seeded key switch and bootstrap", seeded_keys=2),
    *(pattern(name, 4) for name in ("lmp", "fdfb-chain", "fdfb-pubmux", "fdfb-tensor")),
    *(pattern(name, 4, ", 4 tables", tables=4) for name in ("many-lut", "multi-value", "multi-value-extract")),
    method("Unfolding by 4, 4 tables", tables=4, unfolding=4),
    pattern("extended", 8),
    pattern("extended", 8, ", block-binary keys", keys="block-binary"),
    *(pattern(name, 8) for name in ("tree", "tree-trace", "rgsw")),
    *(pattern("wop", 8, f", {kind}", circuit_bootstrap=kind) for kind in ("refined", "classic")),
]

SET_4 = {
    **{"lwe_dimension": 632, "glwe_dimension": 1, "polynomial_size": 2048, "lwe_log2_std": -15, "glwe_log2_std": -50},
    **{"pbs_base_log": 9, "pbs_level": 4, "ks_base_log": 4, "ks_level": 8},
}
"""The shape of the thesis's Set 4 (Table 4.2), on which it times every method. Noise does not change a time."""
TRACES = {"pack_base_log": 9, "pack_level": 4}
GGSWS = {"cbs_base_log": 9, "cbs_level": 4}
METHODS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "bootstrap": ({"pattern": "ks-pbs"}, {}),
    "many-lut": ({"pattern": "many-lut", "tables": 2}, {}),
    "multi-value": ({"pattern": "multi-value", "tables": 2}, {}),
    **{f"unfolding {u}": ({"pattern": "ks-pbs", "tables": 8}, {"unfolding": u}) for u in (2, 4)},
    "fdfb-chain": ({"pattern": "fdfb-chain"}, {}),
    "seeded": ({"pattern": "fdfb-chain"}, {"seeded_keys": 1}),
    "fdfb-pubmux": ({"pattern": "fdfb-pubmux"}, TRACES),
    "fdfb-tensor": ({"pattern": "fdfb-tensor"}, TRACES),
    "tree-trace": ({"pattern": "tree-trace", "radices": (2, 2)}, TRACES),
    "rgsw": ({"pattern": "rgsw", "radices": (2, 2)}, TRACES | GGSWS),
    **{
        kind: ({"pattern": "wop", "precision": 1}, TRACES | GGSWS | {"circuit_bootstrap": kind})
        for kind in ("classic", "refined")
    },
}
"""The lookup of each, and what it adds to Set 4."""
RATIOS: list[tuple[str, float, dict[str, float], str]] = [
    ("Many-LUT (BML) over a bootstrap", 33_066 / 33_066, {"many-lut": 1}, "bootstrap"),
    ("Multi-value over a bootstrap", (33_022 + 2 * 6) / 33_066, {"multi-value": 1}, "bootstrap"),
    ("8 tables unfolded by 2, over a bootstrap", (54_766 + 8 * 14_612) / 33_066, {"unfolding 2": 1}, "bootstrap"),
    ("8 tables unfolded by 4, over a bootstrap", (68_463 + 8 * 6_926) / 33_066, {"unfolding 4": 1}, "bootstrap"),
    # The two trees differ in their second block alone: an RGSW bootstrap, or a rotation for each of two tables.
    ("RGSW bootstrap over a bootstrap", 212_798 / 33_066, {"rgsw": 1, "tree-trace": -1, "bootstrap": 2}, "bootstrap"),
    ("Chaining over a bootstrap", 76_702 / 33_066, {"fdfb-chain": 1}, "bootstrap"),
    ("Chaining with a seeded key switch, over without", 76_790 / 76_702, {"seeded": 1}, "fdfb-chain"),
    ("PubMux with BML over chaining", 233_375 / 76_702, {"fdfb-pubmux": 1}, "fdfb-chain"),
    ("Tensor product with BML over chaining", 199_055 / 76_702, {"fdfb-tensor": 1}, "fdfb-chain"),
    ("Plain circuit bootstrap over the fastest", 465_627 / 198_911, {"classic": 1}, "refined"),
]
"""What is compared, its microseconds in Tables 4.4 and 4.5, and our methods above and below the line."""
CONTESTS: list[tuple[str, str, tuple[str | None, ...], int]] = [
    ("all", "time", (None,), 16),
    ("all", "key-size", (None,), 12),
    ("full domain", "time", ("lmp", "fdfb-chain", "fdfb-pubmux", "fdfb-tensor"), 8),
    ("trees", "time", ("tree", "tree-trace", "rgsw"), 14),
]
"""A family, the cost, its patterns, and the most bits."""


def timer(chosen: lathe.ParameterSet, threads: int = 1, batch: int = 1) -> Callable[[], float]:
    """Gives the seconds of a lookup in one more run, with its key switch. On one thread they are CPU time."""
    program, clock = single_lookup(chosen, batch), time.process_time if threads == 1 else time.perf_counter
    keys = keys_for(program, None)
    inputs = encrypt(program, keys.secret, random_inputs(program, np.random.default_rng(0)))
    evaluate = prepared(program, keys.evaluation, [inputs], threads)

    def run() -> float:
        start = clock()
        evaluate(None)
        return (clock() - start) / batch

    return run


def seconds(sets: list[lathe.ParameterSet]) -> list[float]:
    """They take turns, so that a slow spell of the machine falls on all alike."""
    runs = list(map(timer, sets))
    return list(np.min([[run() for run in runs] for _ in range(RUNS)], axis=0))


def print_times(rows: list[Row]) -> None:
    print("| Bootstrap | Bits | Time | Keys |\n|---|---|---|---|")
    sets = [row.chosen() for row in rows]
    for row, chosen, least in zip(rows, sets, seconds(sets), strict=True):
        keys = format_bytes(chosen.evaluation_key_bytes or 0)
        print(f"| {row.name} | {row.precision} | {format_seconds(least)} | {keys} |")


def print_noise(rows: list[Row], samples: int) -> None:
    print("| Bootstrap | Bits | Predicted log2 σ | Measured log2 σ |\n|---|---|---|---|")
    for row in rows:
        chosen = row.chosen()
        program = single_lookup(chosen, -(-samples // KEY_SETS // chosen.tables // len(chosen.blocks)))
        variances = (
            predicted_variances(program, None)[0],
            mean_square(sample_errors(program, KEY_SETS, 1, None).outputs),
        )
        print(f"| {row.name} | {row.precision} | {' | '.join(f'{log2(v) / 2:.1f}' for v in variances)} |", flush=True)


def print_ratios(only: str) -> None:
    sets = [{"precision": 2, "norm": 1} | lookup | {"parameters": SET_4 | more} for lookup, more in METHODS.values()]
    timed = dict(zip(METHODS, seconds(list(map(lathe.ParameterSet.model_validate, sets))), strict=True))
    print("| Ratio of times | Thesis | Lathe |\n|---|---|---|")
    for name, theirs, above, below in RATIOS:
        if only in name:
            ours = sum(weight * timed[each] for each, weight in above.items()) / timed[below]
            print(f"| {name} | {theirs:.2f} | {ours:.2f} |", flush=True)


def print_wins() -> None:
    """The precisions at which each method is the cheapest: of all, and then of its family."""
    print("| Among | Cost | Tables | Norm | The cheapest, by bits |\n|---|---|---|---|---|")
    for (family, cost_model, patterns, most), tables, norm in product(CONTESTS, (1, 2, 8), (1, NORM, 100)):
        wins = defaultdict(list)
        for bits in range(1 + (family == "trees"), most + 1):
            found = []
            for name in patterns:
                with suppress(lathe.NoSolutionError):
                    found.append(lathe.optimize(bits, norm, pattern=name, tables=tables, cost_model=cost_model))
            wins[described(min(found, key=lambda each: each.cost or 0))].append(str(bits))
        cells = "; ".join(f"{name}: {', '.join(bits)}" for name, bits in wins.items())
        print(f"| {family} | {cost_model} | {tables} | {norm} | {cells} |", flush=True)


def described(chosen: lathe.ParameterSet) -> str:
    p = chosen.parameters
    notes = p.circuit_bootstrap, p.unfolding > 1 and f"unfolded by {p.unfolding}", p.seeded_keys and "seeded"
    return " ".join(filter(None, [chosen.pattern, *notes]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="time, noise, ratios or wins; all by default")
    parser.add_argument("--only", default="", help="the rows whose name holds this text")
    parser.add_argument("--samples", type=int, default=128, help="results for each row's noise")
    arguments = parser.parse_args()
    rows = [row for row in ROWS if arguments.only in row.name]
    tables = {
        "time": lambda: print_times(rows),
        "noise": lambda: print_noise(rows, arguments.samples),
        "ratios": lambda: print_ratios(arguments.only),
        "wins": print_wins,
    }
    if unknown := set(arguments.tables) - set(tables):
        parser.error(f"there is no table {min(unknown)!r}")
    for name in arguments.tables or tables:
        tables[name]()
        print()


if __name__ == "__main__":
    main()
