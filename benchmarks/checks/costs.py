"""This check compiles the small workloads and seven circuits, and fails if a predicted time is more than 2% above the
last release's, which `benchmarks/checks/costs.json` records. The predictions come from the shipped profile, so they are
the same on every machine.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import lathe
from benchmarks.runner.cases import Options, cases_of, outside
from benchmarks.runner.goals import at_most, times
from benchmarks.runner.tables import Row
from benchmarks.workloads import programs
from lathe.compiler.frontends import Function
from lathe.optimizer.quantities import format_seconds

RECORDED = Path(__file__).with_suffix(".json")
CIRCUITS = {
    "c17": "iscas85/c17.bench",
    "c432": "iscas85/c432.bench",
    "c880": "iscas85/c880.bench",
    "ctrl": "epfl/ctrl.aig",
    "int2float": "epfl/int2float.aig",
    "adder64": "bristol/adder64.txt",
    "zero_equal": "bristol/zero_equal.txt",
}
IN_TFHE = ("mul8-tfhe", "mul16-tfhe", "mul32-tfhe", "hamming64-tfhe")
"""BGV wins on these programs, which would hide a rise in what they cost in TFHE."""
NAMES = (*(name for name, each in vars(programs).items() if isinstance(each, Function)), *CIRCUITS, *IN_TFHE)
MOST_RISE = 1.02


def predicted_seconds(name: str) -> float:
    program, _, scheme = name.partition("-")
    source = outside("circuits") / CIRCUITS[name] if name in CIRCUITS else getattr(programs, program)
    return lathe.compile(source, scheme=scheme or None).report.predicted_seconds


def measure(name: str, options: Options) -> Iterator[Row]:
    now = predicted_seconds(name)
    before = json.loads(RECORDED.read_text("utf-8")).get(name, now)
    cells = {"The release": format_seconds(before), "Now": format_seconds(now)}
    yield Row({"Program": f"`{name}`", **cells, "Ratio": at_most(now / before, MOST_RISE, times)})


CASES = cases_of(measure, NAMES)
