"""Times the kernels of the tfhe crate, and fits the profile that `--target tfhe-rs` prices parameters with.

    python benchmarks/tfhe_rs_profile.py -o datasets/profile-tfhe-rs.json

Its shortint API runs one lookup at a time, so every pass over a key is paid in full: the memory traffic is part of
the fitted prices, and the profile's prices for streaming are zero.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.optimize import nnls
from tfhe_rs_harness import VERSION, add_target_option, built, processor

from lathe.datasets.profiles import Profile

LOG2_SIZES = range(8, 18)
KEY_WORDS = 2**22
"""Keys are cut to this size by a small n. Taken in turns, they still come from memory."""
SWITCHES = [(1536, 750, 3), (2048, 918, 4), (4096, 950, 5), (8192, 1077, 5)]
ADDITIONS = (2048, 1000)


def ring_shapes(size: int) -> list[tuple[int, int, int, int]]:
    """(n, k, N, levels), around the shapes that are secure at this N."""
    ranks = {256: (4, 6), 512: (3, 4, 6), 1024: (1, 2, 3), 2048: (1, 2)}.get(size, (1,))
    levels = (1, 2, 4) if len(ranks) > 1 else (1, 2, 3, 5)
    return [(max(KEY_WORDS // ((k + 1) ** 2 * level * size), 4), k, size, level) for k in ranks for level in levels]


def fit_ring(shapes: list[tuple[int, int, int, int]], seconds: list[float]) -> tuple[float, float, float]:
    """The prices of a transform and of a product that give the least relative error, and the worst such error."""
    n, k, size, level = np.array(shapes).T
    amounts = np.column_stack([(k + 1) * (level + 1), (k + 1) ** 2 * level]) * (n * size / seconds)[:, None]
    prices, _ = nnls(amounts, np.ones(len(shapes)))
    return float(prices[0]), float(prices[1]), float(np.abs(amounts @ prices - 1).max())


def rounded(seconds: float) -> float:
    return float(f"{seconds:.3g}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=25)
    add_target_option(parser)
    options = parser.parse_args()

    rings = [ring_shapes(2**power) for power in LOG2_SIZES]
    with built(options.target_dir) as harness:
        rounds = harness.ask(
            "kernels",
            rotations=[shape for shapes in rings for shape in shapes],
            switches=[(*shape, word) for word in (32, 64) for shape in SWITCHES],
            additions=ADDITIONS,
            rounds=options.rounds,
        )
    seconds = iter(np.quantile(rounds, 0.25, axis=0))
    fits = [fit_ring(shapes, [next(seconds) for _ in shapes]) for shapes in rings]
    narrow, wide = (
        float(np.median([next(seconds) / (dimension * (n + 1) * level) for dimension, n, level in SWITCHES]))
        for _ in range(2)
    )
    profile = Profile(
        origin=f"{VERSION} on one thread of {processor()}, by benchmarks/tfhe_rs_profile.py",
        least_log2_size=LOG2_SIZES[0],
        transform=tuple(rounded(transform) for transform, _, _ in fits),
        multiply=tuple(rounded(multiply) for _, multiply, _ in fits),
        stream=(0.0,) * len(fits),
        switch_narrow=rounded(narrow),
        switch_wide=rounded(wide),
        switch_stream=0.0,
        addition=rounded(next(seconds) / ((ADDITIONS[0] + 1) * ADDITIONS[1])),
    )
    options.output.write_text(profile.as_text(), encoding="utf-8")
    print("| N | Transform, ns | Product, ns | Worst error of the fit |\n" + "|---" * 4 + "|")
    for power, (transform, multiply, error) in zip(LOG2_SIZES, fits, strict=True):
        print(f"| {2**power} | {transform * 1e9:.2f} | {multiply * 1e9:.2f} | {error:.1%} |")


if __name__ == "__main__":
    main()
