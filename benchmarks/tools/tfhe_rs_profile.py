"""This tool times the kernels of the tfhe crate from N = 256 to 131072, fits the prices that `--target tfhe-rs` uses,
and writes them to `datasets/profile-tfhe-rs.json`. The crate's shortint API runs one lookup at a time, so it pays for
every pass over a key in full. Its memory traffic is therefore part of the fitted prices, and the prices of streaming
are zero.
"""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import nnls

from benchmarks.peers.tfhe_rs import TFHE_RS, harness
from benchmarks.runner.cases import ROOT, Options
from benchmarks.runner.tables import Row
from lathe.backend.machine import instruction_set, processor
from lathe.datasets.profiles import Profile

LOG2_SIZES = range(8, 18)
KEY_WORDS = 2**22
"""Keys are cut to this size by a small n. Taken in turns, they still come from memory."""
SWITCHES = [(1536, 750, 3), (2048, 918, 4), (4096, 950, 5), (8192, 1077, 5)]
ADDITIONS = (2048, 1000)


def ring_shapes(size: int) -> list[tuple[int, int, int, int]]:
    """Lists (n, k, N, levels) around the shapes that are secure at this N."""
    ranks = {256: (4, 6), 512: (3, 4, 6), 1024: (1, 2, 3), 2048: (1, 2)}.get(size, (1,))
    levels = (1, 2, 4) if len(ranks) > 1 else (1, 2, 3, 5)
    return [(max(KEY_WORDS // ((k + 1) ** 2 * level * size), 4), k, size, level) for k in ranks for level in levels]


def fit_ring(shapes: list[tuple[int, int, int, int]], seconds: list[float]) -> tuple[float, float, float]:
    """Fits the prices of a transform and of a product for the least relative error, and returns the worst error too."""
    n, k, size, level = np.array(shapes).T
    amounts = np.column_stack([(k + 1) * (level + 1), (k + 1) ** 2 * level]) * (n * size / seconds)[:, None]
    prices, _ = nnls(amounts, np.ones(len(shapes)))
    return float(prices[0]), float(prices[1]), float(np.abs(amounts @ prices - 1).max())


def rounded(seconds: float) -> float:
    return float(f"{seconds:.3g}")


def fit(options: Options) -> Iterator[Row]:
    rings = [ring_shapes(2**power) for power in LOG2_SIZES]
    with harness(options) as ask:
        rounds = ask(
            "kernels",
            rotations=[shape for shapes in rings for shape in shapes],
            switches=[(*shape, word) for word in (32, 64) for shape in SWITCHES],
            additions=ADDITIONS,
            rounds=options.count or 25,
        )
    seconds = iter(np.quantile(rounds, 0.25, axis=0))
    fits = [fit_ring(shapes, [next(seconds) for _ in shapes]) for shapes in rings]
    narrow, wide = (
        float(np.median([next(seconds) / (dimension * (n + 1) * level) for dimension, n, level in SWITCHES]))
        for _ in range(2)
    )
    profile = Profile(
        origin=f"{TFHE_RS} on one thread of {processor()} with {instruction_set()}",
        least_log2_size=LOG2_SIZES[0],
        transform=tuple(rounded(transform) for transform, _, _ in fits),
        multiply=tuple(rounded(multiply) for _, multiply, _ in fits),
        stream=(0.0,) * len(fits),
        switch_narrow=rounded(narrow),
        switch_wide=rounded(wide),
        switch_stream=0.0,
        addition=rounded(next(seconds) / ((ADDITIONS[0] + 1) * ADDITIONS[1])),
    )
    (ROOT / "datasets" / "profile-tfhe-rs.json").write_text(profile.as_text(), "utf-8")
    for power, (transform, multiply, error) in zip(LOG2_SIZES, fits, strict=True):
        prices = {"Transform, ns": f"{transform * 1e9:.2f}", "Product, ns": f"{multiply * 1e9:.2f}"}
        yield Row({"N": 2**power, **prices, "Worst error of the fit": f"{error:.1%}"}, peer=TFHE_RS)


CASES = {"fit": fit}
