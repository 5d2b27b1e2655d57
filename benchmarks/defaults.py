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
from random import Random

import numpy as np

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
OPERATIONS = (
    *(f"({{0}} {symbol} {{1}})" for symbol in ("+", "-", "*", "&", "^", "<", "==")),
    *("({0} // ({1} % 7 + 2))", "({0} % ({1} % 7 + 2))", "({0} >> {1} % 3)", "abs({0} - {1})", "box[({0} + {1}) % 16]"),
    *("np.maximum({0}, {1})", "np.where({0} > 1, {1}, 1)", "np.clip({0} + {1}, 0, 7)"),
)
REDUCTIONS = ("{}", "{}", "{}", "np.sum({})", "np.sum({})", "np.max({})")
SHAPES, WIDTHS = ((), (), (), (), (3,), (8,), (100,), (5000,)), (1, 2, 3, 3, 4, 4, 5, 6, 8)


def programs(names: list[str], count: int, first: int) -> Iterator[tuple[str, Function]]:
    """Yields the named workloads, or all if none is named and `count` is 0, and then that many random programs."""
    for path in filter(Path.exists, WORKLOADS if names or not count else ()):
        found = runpy.run_path(str(path)).items()
        yield from (each for each in found if isinstance(each[1], Function) and (each[0] in names or not names))
    yield from map(random_program, range(first, first + count))


def random_program(seed: int) -> tuple[str, Function]:
    """Returns the text and the function of an expression of one or two operations, on scalars or arrays."""
    chance = Random(seed)
    shape, text = chance.choice(SHAPES), "x"
    for operand in chance.sample(["y", str(chance.randint(2, 30))], 2)[: chance.randint(1, 2)]:
        text = chance.choice(OPERATIONS).format(text, operand)
    text = chance.choice(REDUCTIONS).format(text) if shape else text
    inputs = {}
    for name in ("x", "y") if "y" in text else ("x",):
        span = 2 ** chance.choice(WIDTHS)
        inputs[name] = lathe.Int(low := chance.choice((0, 0, -span // 2)), low + span - 1, shape)
    names = {"np": np, "box": lathe.table(np.random.default_rng(seed).permutation(16))}
    ranges = ", ".join(f"{name} in {each.low}..{each.high}" for name, each in inputs.items())
    function = lathe.function(**inputs)(eval(f"lambda {', '.join(inputs)}: {text}", names))
    return f"{seed}: `{text}`, {ranges}, shape {shape}", function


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
