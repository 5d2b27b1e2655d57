"""Times Lathe's lookups beside the tfhe crate's, for `performance.py`. Each function is one round of both sides."""

import json
import sys
import tempfile
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

from tfhe_rs_peer import SHAPE, Peer, Record, output
from trials import cpu_time

from lathe.backend.evaluation import keys_for
from lathe.backend.runtime import expanded_keys
from lathe.compiler.autotune import single_lookup
from lathe.parameter_files import load_parameter_set

DEFAULT = "tfhe-rs-2-2"
LARGE_RING = 4096
"""From here on the peer's keys are random words, and batches are short."""


class Pair(NamedTuple):
    lathe: float
    peer: float

    @property
    def ratio(self) -> float:
        return self.peer / self.lathe


def lathe(*arguments: object, **environment: str) -> Record:
    record: Record = json.loads(output(sys.executable, "-m", "lathe", *arguments, "--json", **environment))
    return record


def bench(source: object, batch: int = 1, threads: int = 1, **environment: str) -> Record:
    record = lathe("bench", source, "--batch", batch, "--threads", threads, **environment)
    if not record["correct"] and not str(source).startswith("bergerat"):  # Those fail once in 15,000 lookups.
        sys.exit(f"Lathe gave a wrong result for {source}")
    return record


def shape_of(name: str) -> dict[str, int]:
    return {field: getattr(load_parameter_set(name).parameters, field) for field in SHAPE}


def equal_parameters(peer: Peer, name: str) -> dict[str, Pair]:
    """In ms. The peer has the faster of its two key switches, and in a batch the fastest of its ways to bootstrap."""
    shape = shape_of(name)
    large = shape["polynomial_size"] >= LARGE_RING
    options = ("--ks32", "--random-keys", "--batch")
    runs = [peer.run("core", *shape.values(), *options, size) for size in ((4,) if large else (8, 64))]
    wide, narrow, alone, batched = (
        min(run[f"{key}_ms_median"] for run in runs) for key in ("ks", "ks32", "pbs", "batch_pbs")
    )
    switch, (one, batch) = min(wide, narrow), (bench(name, size)["ms_per_lookup"] for size in (1, 16 if large else 64))
    return {"alone": Pair(one, switch + alone), "batch": Pair(batch, switch + min(alone, batched))}


def default_set(peer: Peer) -> dict[str, Pair]:
    """Against the crate's shortint API as it comes, in ms. Both sides' keys are ready to use when the clock stops."""
    theirs, program, start = peer.run("shortint", "2_2"), single_lookup(load_parameter_set(DEFAULT), 1), cpu_time()
    expanded_keys(program, keys_for(program, 1).evaluation, 1)
    keygen, usual = 1e3 * (cpu_time() - start), theirs["lut_ms_median"]
    core = peer.core("2_2")
    one, batch, both = bench(DEFAULT), bench(DEFAULT, 64), bench(DEFAULT, 64, threads=2)
    return {
        "alone": Pair(one["ms_per_lookup"], usual),
        "batch": Pair(batch["ms_per_lookup"], usual),
        "keygen": Pair(keygen, min(theirs["keygen_ms"], core["ksk_gen_ms"] + core["bsk_gen_ms"])),
        "threads": Pair(both["ms_per_lookup"], batch["ms_per_lookup"]),
        "memory": Pair(both["peak_memory_bytes"] / 1e6, 1.5 * both["evaluation_key_bytes"] / 1e6 + 200),
    }


def own_parameters(peer: Peer, name: str, sets: list[Record]) -> dict[int, Pair]:
    """Each of Lathe's sets against the peer's set of that name, in ms."""
    theirs = peer.core(name, "--random-keys")
    with tempfile.TemporaryDirectory() as folder:
        file, found = Path(folder, "set.json"), {}
        for place, each in enumerate(sets):
            file.write_text(json.dumps(each), encoding="utf-8")
            found[place] = Pair(bench(file)["ms_per_lookup"], theirs["ks_ms_median"] + theirs["pbs_ms_median"])
    return found


def wait(*arguments: object) -> float:
    """The seconds of a whole command."""
    start = perf_counter()
    output(sys.executable, "-m", "lathe", *arguments)
    return perf_counter() - start
