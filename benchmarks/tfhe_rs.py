"""Times Lathe's lookups beside the tfhe crate's, in one run, and prints the ratios.

    python benchmarks/tfhe_rs.py                                 # the first run builds the peer: ten minutes
    python benchmarks/tfhe_rs.py --build-dir DIR --no-build      # DIR/target/release/peer exists

Each figure is the median of a second or more of runs, and the best such median over the rounds. Lathe's is wall-clock
time through `lathe bench`; the peer's is CPU time. The peer's 6-bit and 8-bit keys are random words, which take as
long to use as real ones and far less to make. The 8-bit ones need 12 GB. Exits with status 1 if a goal is missed.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tfhe_rs_peer import Peer, Record, add_peer_options, output, peer_from

DEFAULT_NOISE = {"lwe_log2_std": -19.7925, "glwe_log2_std": -47.7925, "modulus_switch": "centered"}
WIDE_LOOKUPS = (("3_3", 6, 9, 4.0, ()), ("4_4", 8, 17, 12.0, ("--max-key-size", "400MB")))
"""The peer's set, its precision and norm, the goal, and limits on Lathe's search."""


@dataclass(frozen=True)
class Row:
    name: str
    lathe: float
    other: float
    goal: float | None = None

    @property
    def missed(self) -> bool:
        return self.goal is not None and self.other / self.lathe < self.goal

    def __str__(self) -> str:
        goal = "" if self.goal is None else f"{self.goal:g}×{', missed' if self.missed else ''}"
        return f"| {self.name} | {self.lathe:.2f} | {self.other:.2f} | {self.other / self.lathe:.2f}× | {goal} |"


def lathe(*arguments: object) -> Record:
    record: Record = json.loads(output(sys.executable, "-m", "lathe", *arguments, "--json"))
    return record


def bench(parameter_set: Record, batch: int = 1, threads: int = 1) -> Record:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "set.json")).write_text(json.dumps(parameter_set), encoding="utf-8")
        record = lathe("bench", file, "--batch", batch, "--threads", threads)
    if not record["correct"]:
        sys.exit(f"Lathe gave a wrong result for {parameter_set}")
    return record


def default_set(peer: Peer) -> list[Row]:
    chosen = {"pattern": "ks-pbs", "precision": 4, "norm": 5, "parameters": peer.shape("2_2") | DEFAULT_NOISE}
    usual, one = peer.run("shortint", "2_2")["lut_ms_median"], bench(chosen)["ms_per_lookup"]
    cores = [peer.core("2_2", "--ks32", "--batch", batch) for batch in (8, 64)]
    switch, alone, batched = (min(core[f"{key}_ms_median"] for core in cores) for key in ("ks32", "pbs", "batch_pbs"))
    batch, both = bench(chosen, 64)["ms_per_lookup"], bench(chosen, 64, threads=2)
    peak, allowed = both["peak_memory_bytes"] / 1e6, 1.5 * both["evaluation_key_bytes"] / 1e6 + 200
    return [
        Row("4 bits, one lookup, against the default (ms)", one, usual, 2),
        Row("4 bits, batches of 64, against the default (ms)", batch, usual, 2.6),
        Row("4 bits, one lookup, against a 32-bit key switch (ms)", one, switch + alone),
        Row("4 bits, batches of 64, against that and a batched bootstrap (ms)", batch, switch + min(alone, batched)),
        Row("4 bits, batches of 64, two threads against Lathe's one (ms)", both["ms_per_lookup"], batch, 1.8),
        Row("Peak memory there, against 1.5 × the expanded keys + 200 (MB)", peak, allowed, 1),
    ]


def wide_lookups(peer: Peer) -> list[Row]:
    """The cheapest pattern may hold a value in several ciphertexts, so `extended`, which never does, is timed too."""
    rows = []
    for name, precision, norm, goal, limits in WIDE_LOOKUPS:
        theirs = peer.core(name, "--random-keys")
        other, search = theirs["ks_ms_median"] + theirs["pbs_ms_median"], ("--precision", precision, "--norm", norm)
        cheapest, whole = (lathe("optimize", *search, *limits, *only) for only in ((), ("--pattern", "extended")))
        for chosen in (cheapest, whole)[: 1 + (cheapest["pattern"] != "extended")]:
            ours = bench(chosen)
            radices = chosen["parameters"].get("radices")
            blocks = f" on {len(radices)} blocks" if radices else ""
            label = f"{precision} bits, norm {norm}, `{chosen['pattern']}`{blocks}"
            rows.append(Row(f"{label} (ms)", ours["ms_per_lookup"], other, goal if chosen is cheapest else None))
            keys = ours["evaluation_key_bytes"] / 1e6, (theirs["ksk_bytes"] + theirs["bsk_bytes"]) / 1e6
            rows.append(Row(f"{label}, expanded keys (MB)", *keys))
    return rows


def best(measure: Callable[[Peer], list[Row]], peer: Peer, rounds: int) -> list[Row]:
    return [
        Row(rows[0].name, min(row.lathe for row in rows), min(row.other for row in rows), rows[0].goal)
        for rows in zip(*(measure(peer) for _ in range(rounds)), strict=True)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_peer_options(parser)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--only-default", action="store_true", help="leave out the 6-bit and 8-bit lookups")
    options = parser.parse_args()
    peer = peer_from(parser, options)
    print("| Measurement | Lathe | Against | Ratio | Goal |\n" + "|---" * 5 + "|")
    rows: list[Row] = []
    for measure in (default_set,) if options.only_default else (default_set, wide_lookups):
        rows += (found := best(measure, peer, options.rounds))
        print(*found, sep="\n", flush=True)
    return int(any(row.missed for row in rows))


if __name__ == "__main__":
    sys.exit(main())
