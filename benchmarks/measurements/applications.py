"""This benchmark runs programs of the sizes that users bring, with no flag but the size of a batch. They are in
`benchmarks/workloads/applications.py` and `benchmarks/workloads/networks.py`. The peak memory includes compiling the
program and making its keys.

- `mlp4` evaluates a 784-128-10 network with 4-bit weights. `hidden4` is the same without its last, linear layer.
- `q6_100000` answers query 6 of TPC-H on 100,000 secret rows.
- `aes128` encrypts one block, and `crc32` checksums 64 bytes. Both are written with Python's bit operations.
- `similar_50000` finds which of 50,000 public vectors are close to a secret one. In `similar_secret_50000` all the
  vectors are secret.
- `lenet_100` evaluates LeNet-5 with 4-bit weights on a batch of 100 images.
- `squarings_100` squares 32,768 values a hundred times in BGV, which takes refreshes.
- `by_key_100000` reads 32 bytes from a table that is written as a dict with 100,000 keys of 32 bits.
"""

from collections.abc import Iterator

import numpy as np

import lathe
from benchmarks.peers.tfhe_rs import TFHE_RS, peer_lookup
from benchmarks.runner.cases import Options, cases_of
from benchmarks.runner.goals import at_most, times
from benchmarks.runner.large_runs import run_apart
from benchmarks.runner.tables import Row
from benchmarks.runner.timing import Trial
from lathe.optimizer.quantities import format_bytes, format_seconds

PROGRAMS = {
    "mlp4": ("mlp4", 1, 1500),
    "q6_100000": ("q6_100000", 1, 5000),
    "aes128": ("aes128", 1, 900),
    "crc32": ("crc32", 1, 200),
    "similar_50000": ("similar_50000", 1, 5000),
    "similar_secret_50000": ("similar_secret_50000", 1, 10_000),
    "lenet_100": ("lenet", 100, 300),
    "squarings_100": ("squarings_100", 1, None),
}
"""The workload of each case, its batch, and the most peer lookups that one case of the batch may take."""
MLP_OVER_HIDDEN, KEY_OVER_POSITION, ENTRIES = 1.3, 10, 100_000


def compared(name: str, seconds: float, other: str, other_seconds: float, limit: float, right: bool) -> Row:
    cells = {
        "Program": f"`{name}`",
        "Time": format_seconds(seconds),
        "Compared with": other,
        "Its time": format_seconds(other_seconds),
        "Ratio": at_most(seconds / other_seconds, limit, times),
    }
    return Row(cells, right)


def measure(name: str, options: Options) -> Iterator[Row]:
    workload, batch, limit = PROGRAMS[name]
    unit, run = peer_lookup(options), run_apart(workload, batch=batch)
    cells = {
        "Program": f"`{name}`",
        "Method": run.method,
        "Time": format_seconds(run.seconds),
        "Peak memory": format_bytes(run.peak_bytes),
        "Peer lookups for each case": at_most(run.seconds / batch / unit, limit),
    }
    yield Row(cells, run.right, TFHE_RS)
    if name == "mlp4":
        hidden = run_apart("hidden4")
        yield compared(name, run.seconds, "`hidden4`", hidden.seconds, MLP_OVER_HIDDEN, hidden.right)


def by_key(options: Options) -> Iterator[Row]:
    chance = np.random.default_rng(2)
    keys, values = chance.choice(2**32, ENTRIES, replace=False).tolist(), chance.integers(0, 256, (ENTRIES, 32))
    entries = dict(zip(keys, values, strict=True))
    sparse, dense = lathe.table(entries, default=0), lathe.table(values)
    keyed = Trial(
        lathe.compile(lathe.function(key=lathe.Int(0, 2**32 - 1))(lambda key: sparse[key])),
        lambda key: entries.get(key, np.zeros(32, int)),
    )
    placed = Trial(
        lathe.compile(lathe.function(row=lathe.Int(0, ENTRIES - 1))(lambda row: dense[row])), lambda row: values[row]
    )
    for key in keys[0], keys[-1], keys[0] ^ 1:
        keyed.run([{"key": key}])
        placed.run()
    other, right = "a lookup by position in as many rows", keyed.right and placed.right
    yield compared("by_key_100000", keyed.seconds, other, placed.seconds, KEY_OVER_POSITION, right)


CASES = cases_of(measure, PROGRAMS) | {"by_key_100000": by_key}
