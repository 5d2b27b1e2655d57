"""This check runs `lathe calibrate`, compiles the programs of `benchmarks/workloads/programs.py` with the profile
that it gives and with `--scheme tfhe`, and compares each predicted time with a measured one. It also holds these small
programs to a compile time of five seconds. The programs `lut20` and `lut24` are the widest lookups, and have no such
limit.
"""

from collections.abc import Iterator
from functools import cache

import lathe
from benchmarks.runner.cases import Options, cases_of
from benchmarks.runner.goals import at_most
from benchmarks.runner.tables import Row
from benchmarks.runner.timing import Trial, timed
from benchmarks.workloads import programs
from lathe.optimizer.quantities import format_bytes, format_seconds

NAMES = (
    "lut4 lut6 lut8 lut12 lut16 lut20 lut24 mul8 mul16 mul32 lt8 lt16 lt32 addwrap16 addwrap32 mulwrap32 max8x8 "
    "mlp blur tree levenshtein life kv16 hamming64"
)
WIDEST = {"lut20": 20, "lut24": 24}
COMPILE_SECONDS, MOST_ERROR = 5, 0.3


@cache
def profile() -> lathe.Calibration:
    return lathe.calibrate(progress=False)


def measure(name: str, options: Options) -> Iterator[Row]:
    function, calibration = programs.lookup(WIDEST[name]) if name in WIDEST else getattr(programs, name), profile()
    program, compiling = timed(lambda: lathe.compile(function, profile=calibration, scheme="tfhe"))
    trial, report = Trial(program, function.__wrapped__), program.report
    seconds = trial.repeat(1.5)
    cells = {
        "Program": f"`{name}`",
        "Compile time": at_most(compiling, None if name in WIDEST else COMPILE_SECONDS, format_seconds),
        "Keys": format_bytes(report.evaluation_key_bytes),
        "Measured": format_seconds(seconds),
        "Predicted": format_seconds(report.predicted_seconds),
        "Error": at_most(abs(report.predicted_seconds / seconds - 1), MOST_ERROR, "{:.0%}".format),
    }
    yield Row(cells, trial.right)


CASES = cases_of(measure, NAMES.split())
