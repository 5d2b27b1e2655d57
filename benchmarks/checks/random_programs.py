"""This check compares random programs with Python's own arithmetic. Each has up to three signed or unsigned inputs of 1
to 24 bits, and up to four operations. `--seed` and `--count` choose the programs.

The case `compiled` compiles 43 programs under each forced representation. It simulates each on 500 inputs, half of
whose values are at an end of their range or next to 0, and runs it encrypted on one if that is predicted to take under
five seconds. Only the representation `single` may refuse a program, for an operation that is too wide for a lookup. The
case `lowered` leaves out the search for parameters, and so covers 10,000 programs, each under one random
representation.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from support.wide import representation, wide_program

import lathe
from benchmarks.runner.cases import Options
from benchmarks.runner.tables import Row
from benchmarks.runner.timing import Trial
from lathe.compiler.graph import check_inputs
from lathe.compiler.options import REPRESENTATIONS
from lathe.compiler.program.simulator import simulate
from lathe.compiler.tfhe.codegen import Plan, generate_code
from lathe.compiler.tfhe.integers import lower_in

SAMPLES, SLOWEST_SECONDS = 500, 5
COUNTS = "Compiled", "Refused", "Simulated runs", "Encrypted runs"


def examine(source: Any, kind: str) -> tuple[Counter[str], bool]:
    """Returns what one program adds to the counts, and whether it passes."""
    try:
        program = lathe.compile(source.function, representation=kind, scheme="tfhe")
    except lathe.LatheError:
        return Counter(Refused=1), kind == "single"
    right = all(program.simulate(**values) == source.reference(values) for values in source.samples(SAMPLES))
    counts = Counter({"Compiled": 1, "Simulated runs": SAMPLES})
    if program.report.predicted_seconds > SLOWEST_SECONDS:
        return counts, right
    trial = Trial(program, lambda **values: source.reference(values))
    trial.run(list(source.samples(1, seed=kind)))
    return counts + Counter({"Encrypted runs": 1}), right and trial.right


def listed(seeds: list[int]) -> str:
    return ", ".join(map(str, seeds)) or "none"


def compiled(options: Options) -> Iterator[Row]:
    for kind in REPRESENTATIONS:
        found = {seed: examine(wide_program(seed), kind) for seed in options.seeds(43)}
        total = sum((counts for counts, _ in found.values()), Counter[str]())
        failed = [seed for seed, (_, right) in found.items() if not right]
        counts = {name: f"{total[name]:,}" for name in COUNTS}
        yield Row({"Representation": f"`{kind}`", **counts, "Seeds that failed": listed(failed)}, not failed)


def lowers_right(seed: int) -> bool:
    source = wide_program(seed)
    graph = generate_code(lower_in(source.function.graph, representation(seed)), Plan())
    return all(
        tuple(array.item() for array in simulate(graph, check_inputs(source.inputs, values)).values())
        == source.reference(values)
        for values in source.samples(3, seed)
    )


def lowered(options: Options) -> Iterator[Row]:
    seeds = options.seeds(10_000)
    failed = [seed for seed in seeds if not lowers_right(seed)]
    yield Row({"Lowered programs": f"{len(seeds):,}", "Seeds that failed": listed(failed)}, not failed)


CASES = {"compiled": compiled, "lowered": lowered}
