"""Runs programs of real sizes encrypted, with no flag and on one thread, and times them in lookups of tfhe-rs.

    python benchmarks/applications.py                 # all of them: about three minutes
    python benchmarks/applications.py mlp4 rows       # only these

`by_key` compares a table on sparse keys with a table by position. `rows` compares the predicted time of a row at
several sizes, and runs nothing. Exits with status 1 if a result is wrong or a goal is missed. The workloads lie in
../shared.
"""

import argparse
import runpy
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from tfhe_rs_peer import add_peer_options, peer_from
from trials import WORKLOADS, Trial

import lathe
from lathe.backend.machine import processor

LOOKUPS = {"hidden4": None, "mlp4": 1500, "q6_100000": 5000, "aes128": 900, "crc32": 200}
"""The most peer lookups that each may take."""
MLP_OVER_HIDDEN, KEY_OVER_POSITION, ROW_GROWTH = 1.3, 10, 1.2
ENTRIES, ROWS = 100_000, (100, 1000, 10_000, 100_000)


def seconds_of(function: Any, plain: Callable[..., Any], cases: list[Mapping[str, Any] | None]) -> float:
    """Returns the least time of an encrypted run on those cases, of which None is a random one."""
    trial = Trial(lathe.compile(function), plain)
    for values in cases:
        trial.run(values)
    if trial.wrong:
        sys.exit(f"{trial.program.report.name} gave a wrong result")
    return trial.seconds


def on_arrays(plain: Callable[..., Any]) -> Callable[..., Any]:
    return lambda **values: plain(**{name: np.array(value) for name, value in values.items()})


def timed(workloads: Mapping[str, Any], names: list[str], unit: float) -> bool:
    print("| Program | Seconds | Peer lookups | Goal |\n|---|---|---|---|")
    times = {}
    for name in names:
        times[name] = seconds = seconds_of(workloads[name], on_arrays(workloads[name].__wrapped__), [None, None])
        print(f"| `{name}` | {seconds:.3g} | {seconds / unit:,.1f} | {LOOKUPS[name] or ''} |", flush=True)
    within = all(seconds / unit <= (LOOKUPS[name] or np.inf) for name, seconds in times.items())
    if {"mlp4", "hidden4"} <= set(times):
        print(f"\nmlp4 takes {times['mlp4'] / times['hidden4']:.2f} times hidden4 (goal: {MLP_OVER_HIDDEN}).")
        within &= times["mlp4"] <= MLP_OVER_HIDDEN * times["hidden4"]
    return within


def by_key() -> bool:
    chance = np.random.default_rng(2)
    keys, values = chance.choice(2**32, ENTRIES, replace=False).tolist(), chance.integers(0, 256, (ENTRIES, 32))
    entries = dict(zip(keys, values, strict=True))
    sparse, dense = lathe.table(entries, default=0), lathe.table(values)
    keyed = seconds_of(
        lathe.function(key=lathe.Int(0, 2**32 - 1))(lambda key: sparse[key]),
        lambda key: entries.get(key, np.zeros(32, int)),
        [{"key": keys[0]}, {"key": keys[-1]}, None],
    )
    placed = seconds_of(
        lathe.function(row=lathe.Int(0, ENTRIES - 1))(lambda row: dense[row]), lambda row: values[row], [None] * 3
    )
    print(
        f"\nBy key {keyed:.3g} s, by position {placed:.3g} s: {keyed / placed:.1f} times (goal: {KEY_OVER_POSITION})."
    )
    return keyed <= KEY_OVER_POSITION * placed


def rows(workloads: Mapping[str, Any]) -> bool:
    """Prints the predicted microseconds of a row, and says whether none rises too far above that of fewer rows."""
    makers = {name: workloads[name] for name in ("q6", "row_filter", "group_count", "similar", "similar_secret")}
    makers["8-bit table"] = lambda count: workloads["lookups"](8, count)
    print("\n| Predicted µs for a row |", *(f"{count:,} rows |" for count in ROWS), "\n" + "|---" * 5 + "|")
    within = True
    for name, make in makers.items():
        each = np.array([lathe.compile(make(count)).report.predicted_seconds / count for count in ROWS])
        print(f"| {name} |", *(f"{seconds * 1e6:,.1f} |" for seconds in each), flush=True)
        within &= bool((each <= ROW_GROWTH * each[0]).all())
    return within


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    add_peer_options(parser)
    options, known = parser.parse_args(), [*LOOKUPS, "by_key", "rows"]
    if unknown := set(options.names) - set(known):
        parser.error(f"no program is named {min(unknown)}")
    names = options.names or known
    workloads = runpy.run_path(str(WORKLOADS / "applications.py")) | runpy.run_path(str(WORKLOADS / "networks.py"))
    met = []
    if programs := [name for name in names if name in LOOKUPS]:
        unit = peer_from(parser, options).lookup_seconds()
        print(f"{processor()}: one lookup of the peer takes {unit * 1e3:.1f} ms.\n")
        met.append(timed(workloads, programs, unit))
    if "by_key" in names:
        met.append(by_key())
    if "rows" in names:
        met.append(rows(workloads))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
