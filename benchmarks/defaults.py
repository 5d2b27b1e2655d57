"""Compares the default plan of a program with the best that forcing a scheme, layout, representation, digit size or
pattern gives.

    python benchmarks/defaults.py                     # every workload: some hours
    python benchmarks/defaults.py --random 200        # random programs
    python benchmarks/defaults.py mul8 life           # only these

Costs are predicted from the shipped profile, so they are the same on every machine. Exits with status 1 if a forced
choice is over 10% cheaper than the default. The workloads lie in ../shared, and are skipped if that is absent.
"""

import argparse
import runpy
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import lathe
from lathe.compiler.frontends import Function
from lathe.compiler.options import REPRESENTATIONS
from lathe.optimizer.atomic_patterns import PATTERNS

ROOT = Path(__file__).resolve().parents[1]
WORKLOADS = [ROOT.parent / "shared" / "workloads" / f"{name}.py" for name in ("programs", "applications", "networks")]
FORCED = [
    *({"scheme": scheme, "layout": layout} for scheme in ("tfhe", "bgv") for layout in (None, "bits")),
    *({"representation": each} for each in REPRESENTATIONS),
    *({"digit_bits": bits} for bits in range(1, 7)),
    *({"pattern": each} for each in PATTERNS),
]
TOLERANCE = 1.1


def programs(names: list[str], count: int, first: int) -> Iterator[tuple[str, Function]]:
    """Yields the named workloads, or all if none is named and `count` is 0, and then that many random programs."""
    for path in filter(Path.exists, WORKLOADS if names or not count else ()):
        found = runpy.run_path(str(path)).items()
        yield from (each for each in found if isinstance(each[1], Function) and (each[0] in names or not names))
    wide = runpy.run_path(str(ROOT / "tests" / "support" / "wide.py"))["wide_program"]
    arrays = runpy.run_path(str(ROOT / "tests" / "support" / "arrays.py"))["random_program"]
    for seed in range(first, first + count):
        function, inputs = arrays(seed, steps=2)
        yield f"random {seed}", wide(seed).function if seed % 2 else lathe.function(**inputs)(function)


def cost(function: Function, **options: object) -> float:
    """Returns the predicted seconds, or infinity if the program is refused."""
    with suppress(lathe.LatheError):
        return lathe.compile(function, **options).report.predicted_seconds
    return float("inf")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--random", type=int, default=0, metavar="COUNT", help="try this many random programs")
    parser.add_argument("--seed", type=int, default=0, help="of the first random program")
    options, within = parser.parse_args(), True
    print("| Program | Default, s | Best forced, s | Ratio | Forced by |\n" + "|---" * 5 + "|")
    for name, function in programs(options.names, options.random, options.seed):
        default, (least, best) = cost(function), min((cost(function, **each), at) for at, each in enumerate(FORCED))
        choice = " ".join(f"{key}={value}" for key, value in FORCED[best].items() if value)
        ratio = 1 if default == least else default / least if least else float("inf")
        print(f"| {name} | {default:.4g} | {least:.4g} | {ratio:.2f} | {choice} |", flush=True)
        within &= ratio <= TOLERANCE
    return int(not within)


if __name__ == "__main__":
    sys.exit(main())
