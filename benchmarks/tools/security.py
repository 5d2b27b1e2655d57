"""This tool compares Lathe's security ratings with new runs of the lattice estimator, and prints the tables of
[the page on security](reference/security.md). The case `uniform` draws 30 problems with binary and ternary secrets that
are off the grid of the shipped tables. The case `blocks` draws 10 with block-binary secrets, and `keys` draws 20 like
those of other libraries. The case `published` estimates the published parameter sets.

It fails if a rating is more than 0.5 bit above the estimator's. It also fails if one is more than 2.5 bits below, or 6
for the coarser tables of block-binary secrets. The case `keys` has no lower limit, since a key may be past the top of
its table.
"""

import itertools
import math
import random
import sys
from collections.abc import Iterator

from benchmarks.runner.cases import AbsentError, Options
from benchmarks.runner.tables import Row
from lathe.backend.machine import thread_count
from lathe.datasets.published import published_sets
from lathe.optimizer.security import Estimate, Lwe, minimum_log2_std, security_bits, tuniform_log2_std
from lathe.optimizer.security.generate import grid
from lathe.optimizer.security.live import estimate_live
from lathe.optimizer.security.lwe import SECRETS, Secret, block_length

ABOVE, BELOW, BLOCKS_BELOW = 0.5, 2.5, 6.0


def random_problems(count: int, seed: int, secrets: list[Secret]) -> list[Lwe]:
    """Draws problems rated 100 to 192 bits, taking each secret, noise and modulus in turn."""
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
    """Draws keys rated 100 to 192 bits. Their moduli run from 2^14 to 2^4000, and every other one has σ = 3.19."""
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
    """Returns the LWE key and the GLWE key of each published set."""
    problems = {}
    for name, published in published_sets().items():
        p = published.parameter_set["parameters"]
        dimensions = {"lwe": p["lwe_dimension"], "glwe": p["glwe_dimension"] * p["polynomial_size"]}
        problems[name] = tuple(
            Lwe(n, p[f"{key}_log2_std"], p.get(f"{key}_log2_modulus", 64), noise=p.get("noise", "gaussian"))
            for key, n in dimensions.items()
        )
    return problems


def estimates(problems: list[Lwe], options: Options) -> list[Estimate]:
    if not options.estimator:
        raise AbsentError("--estimator does not name a checkout of the lattice estimator")

    def progress(done: int, total: int) -> None:
        print(f"{done} of {total} problems are estimated.", file=sys.stderr)

    return estimate_live(problems, options.estimator, jobs=thread_count(None), progress=progress)


def compared(problems: list[Lwe], below: float, options: Options) -> Iterator[Row]:
    for estimate in estimates(problems, options):
        lwe, rating = estimate.lwe, security_bits(estimate.lwe)
        cells = {
            "n": lwe.dimension,
            "log2 σ/q": f"{lwe.log2_std:.2f}",
            "log2 q": lwe.log2_modulus,
            "Secret": lwe.secret,
            "Noise": lwe.noise,
            "Estimator": f"{estimate.bits:.2f}",
            "Attack": estimate.cheapest_attack,
            "Lathe": f"{rating:.2f}",
            "Difference": f"{rating - estimate.bits:+.2f}",
        }
        yield Row(cells, -below <= rating - estimate.bits <= ABOVE)


def uniform(options: Options) -> Iterator[Row]:
    secrets = [secret for secret in SECRETS if block_length(secret) == 1]
    return compared(random_problems(options.count or 30, options.seed, secrets), BELOW, options)


def blocks(options: Options) -> Iterator[Row]:
    secrets = [secret for secret in SECRETS if block_length(secret) > 1]
    return compared(random_problems(options.count or 10, options.seed, secrets), BLOCKS_BELOW, options)


def keys(options: Options) -> Iterator[Row]:
    return compared(random_keys(options.count or 20, options.seed), math.inf, options)


def published(options: Options) -> Iterator[Row]:
    problems = published_problems()
    found = estimates([lwe for pair in problems.values() for lwe in pair], options)
    live = {each.lwe: f"{'' if each.attacked == each.lwe else '≥ '}{each.bits:.1f}" for each in found}
    for name, (lwe, glwe) in problems.items():
        cells = {
            "Set": f"`{name}`",
            "Claimed": published_sets()[name].claimed_security,
            "Estimator, LWE key": live[lwe],
            "Estimator, GLWE key": live[glwe],
            "Lathe": f"{min(security_bits(lwe), security_bits(glwe)):.1f}",
        }
        yield Row(cells)


CASES = {"uniform": uniform, "blocks": blocks, "keys": keys, "published": published}
