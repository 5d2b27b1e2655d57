"""This check compiles a program with no flag, and then with each scheme, layout, representation, digit size and pattern
forced in turn. It fails if a forced choice is predicted to be over 10% faster than the default. The predictions come
from the shipped profile, so they are the same on every machine.

A ring of slots has gigabytes of keys, so the default takes one only if it saves three times as long as those keys take
to make. A forced choice that saves less with a ring is not counted.

Each function in `benchmarks/workloads` is a case. The case `random` tries 200 random expressions, and `--seed` and
`--count` choose others. It prints only the programs that fail.
"""

import sys
from collections.abc import Iterator
from contextlib import suppress
from random import Random

import numpy as np

import lathe
from benchmarks.runner.cases import Options, cases_of
from benchmarks.runner.goals import at_most, times
from benchmarks.runner.tables import Row
from benchmarks.workloads import applications, networks, programs
from lathe.compiler.autotune.choice import SAVING_OVER_KEYS
from lathe.compiler.frontends import Function
from lathe.compiler.options import REPRESENTATIONS
from lathe.optimizer.atomic_patterns import PATTERNS
from lathe.optimizer.goal import Goal
from lathe.optimizer.slots import keygen_seconds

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


def cost(function: Function, default: float = float("inf"), **settings: object) -> float:
    """Returns the predicted seconds. They are infinite if the program is refused, or if it has a ring of slots that
    saves too little beside the `default` seconds.
    """
    with suppress(lathe.LatheError):
        program = lathe.compile(function, **settings)
        seconds, keys = program.report.predicted_seconds, program._compiled.keys
        making = keys.slots and keygen_seconds(keys.slots, keys.glwe, Goal().profile)
        if not making or default - seconds > SAVING_OVER_KEYS * making:
            return seconds
    return float("inf")


def compare(name: str, function: Function) -> Row:
    default = cost(function)
    least, best = min((cost(function, default, **each), at) for at, each in enumerate(FORCED))
    ratio = 1 if default == least else default / least if least else float("inf")
    cells = {
        "Program": name,
        "Default, s": f"{default:.4g}",
        "Best forced, s": f"{least:.4g}",
        "Forced by": " ".join(f"{key}={value}" for key, value in FORCED[best].items() if value),
        "Ratio": at_most(ratio, TOLERANCE, times),
    }
    return Row(cells)


def workload(name: str, options: Options) -> Iterator[Row]:
    yield compare(f"`{name}`", WORKLOADS[name])


def random(options: Options) -> Iterator[Row]:
    seeds, beaten = options.seeds(200), 0
    for seed in seeds:
        if (row := compare(*random_program(seed))).faults:
            beaten += 1
            yield row
        print(f"After program {seed}, the default has been beaten {beaten} times.", file=sys.stderr)
    yield Row({"Random programs": len(seeds), "On which the default is beaten": beaten})


WORKLOADS = {
    name: each
    for module in (programs, applications, networks)
    for name, each in vars(module).items()
    if isinstance(each, Function)
}
CASES = cases_of(workload, WORKLOADS) | {"random": random}
