"""Holds Lathe's security ratings to fresh runs of the lattice estimator.

    python benchmarks/security_tables.py --estimator DIR              # random points off the grid
    python benchmarks/security_tables.py --estimator DIR --blocks     # the same for block-binary secrets
    python benchmarks/security_tables.py --estimator DIR --keys       # keys of other libraries, from σ = 3.19
    python benchmarks/security_tables.py --estimator DIR --published  # the table in docs/reference/security.md

Exits with status 1 if a random point is rated more than 0.5 bit above the estimator, or more than 2.5 below. The
coarser tables of block-binary secrets may be 6 below. With --keys only the first counts, since a key may be past the
top of its table.
"""

import argparse
import itertools
import math
import random
import statistics
import sys
from pathlib import Path

from lathe.datasets.published import published_sets
from lathe.optimizer.security import Estimate, Lwe, minimum_log2_std, security_bits, tuniform_log2_std
from lathe.optimizer.security.generate import grid
from lathe.optimizer.security.live import estimate_live
from lathe.optimizer.security.lwe import SECRETS, Secret, block_length

ABOVE, BELOW, BLOCKS_BELOW = 0.5, 2.5, 6.0


def random_problems(count: int, seed: int, secrets: list[Secret]) -> list[Lwe]:
    """Problems rated 100 to 192 bits, taking each secret, noise and modulus in turn."""
    rng = random.Random(seed)
    on_grid = {lwe.dimension for lwe in grid(secrets, None)}
    families = itertools.cycle(itertools.product((64, 32), secrets, ("gaussian", "tuniform")))
    problems = []
    for log2_modulus, secret, noise in itertools.islice(families, count):
        while True:
            dimension = round(math.exp(rng.uniform(math.log(450), math.log(3600))))
            log2_std = float(minimum_log2_std(dimension, rng.uniform(100, 192), log2_modulus, secret, noise))
            # Noise at its floor is the grid's last row, or would crowd the sample.
            if dimension in on_grid or not tuniform_log2_std(3, log2_modulus) < log2_std < 0:
                continue
            lwe = Lwe(dimension, log2_std, log2_modulus, secret, noise)
            if security_bits(lwe) <= 192:
                problems.append(lwe)
                break
    return problems


def random_keys(count: int, seed: int) -> list[Lwe]:
    """Keys rated 100 to 192 bits. Their moduli run from 2^14 to 2^4000, and every other one has σ = 3.19."""
    rng = random.Random(seed)
    problems = []
    for place in range(count):
        log2_modulus = round(14 * (4000 / 14) ** ((place / max(count - 1, 1)) ** 1.5), 2)
        sigma = 3.19 if place % 2 == 0 else rng.uniform(3.19, 20)
        secrets = ("ternary", "binary", "block-7", "ternary", "binary", "ternary", "block-8")
        secret = secrets[place % (len(secrets) if log2_modulus < 128 else 2)]
        while True:
            dimension = round(rng.uniform(25, 90) * log2_modulus)
            lwe = Lwe(dimension, math.log2(sigma) - log2_modulus, log2_modulus, secret)
            if 100 <= security_bits(lwe) <= 192:
                problems.append(lwe)
                break
    return problems


def published_problems() -> dict[str, tuple[Lwe, Lwe]]:
    """The LWE key and the GLWE key of each published set."""
    problems = {}
    for name, published in published_sets().items():
        p = published.parameter_set["parameters"]
        dimensions = {"lwe": p["lwe_dimension"], "glwe": p["glwe_dimension"] * p["polynomial_size"]}
        problems[name] = tuple(
            Lwe(n, p[f"{key}_log2_std"], p.get(f"{key}_log2_modulus", 64), noise=p.get("noise", "gaussian"))
            for key, n in dimensions.items()
        )
    return problems


def report_random(estimates: list[Estimate], below: float) -> bool:
    print("| n | log2 σ/q | log2 q | Secret | Noise | Estimator | Attack | Lathe | Difference |\n" + "|---" * 9 + "|")
    gaps = [security_bits(estimate.lwe) - estimate.bits for estimate in estimates]
    for estimate, gap in zip(estimates, gaps, strict=True):
        lwe = estimate.lwe
        print(
            f"| {lwe.dimension} | {lwe.log2_std:.2f} | {lwe.log2_modulus} | {lwe.secret} | {lwe.noise} "
            f"| {estimate.bits:.2f} | {estimate.cheapest_attack} | {security_bits(lwe):.2f} | {gap:+.2f} |"
        )
    misses = sum(not -below <= gap <= ABOVE for gap in gaps)
    print(f"\nLathe less the estimator: {min(gaps):+.2f} to {max(gaps):+.2f}, median {statistics.median(gaps):+.2f}.")
    print(f"{misses} of {len(gaps)} points are outside -{below} to +{ABOVE}.")
    return not misses


def report_published(estimates: list[Estimate]) -> None:
    live = {e.lwe: f"{'' if e.attacked == e.lwe else '≥ '}{e.bits:.1f}" for e in estimates}
    print("| Set | Claimed | Estimator, LWE key | Estimator, GLWE key | Lathe |\n" + "|---" * 5 + "|")
    for name, (lwe, glwe) in published_problems().items():
        rating = min(security_bits(lwe), security_bits(glwe))
        print(f"| `{name}` | {published_sets()[name].claimed_security} | {live[lwe]} | {live[glwe]} | {rating:.1f} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--estimator", type=Path, help="a checkout of malb/lattice-estimator")
    parser.add_argument("--published", action="store_true", help="estimate the published sets")
    parser.add_argument("--blocks", action="store_true", help="draw block-binary secrets, and not uniform ones")
    parser.add_argument("--keys", action="store_true", help="draw any modulus, little noise, and every kind of secret")
    parser.add_argument("--points", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    if options.published:
        problems = [lwe for keys in published_problems().values() for lwe in keys]
    elif options.keys:
        problems = random_keys(options.points, options.seed)
    else:
        secrets = [secret for secret in SECRETS if (block_length(secret) > 1) == options.blocks]
        problems = random_problems(options.points, options.seed, secrets)
    estimates = estimate_live(
        problems,
        options.estimator,
        jobs=options.jobs,
        progress=lambda done, total: print(f"{done}/{total}", end="\r", file=sys.stderr),
    )
    if options.published:
        report_published(estimates)
        return 0
    below = math.inf if options.keys else BLOCKS_BELOW if options.blocks else BELOW
    return 0 if report_random(estimates, below) else 1


if __name__ == "__main__":
    sys.exit(main())
