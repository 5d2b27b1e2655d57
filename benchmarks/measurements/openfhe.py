"""This benchmark reads a random table of 4 or 8 bits at 65,536 secret indices, beside OpenFHE's functional bootstrap on
a ring of that size. Lathe is timed with no flag, and also with `--pattern slots`, which takes and gives ordinary LWE
ciphertexts. Lathe's times include packing and extraction, and OpenFHE's are of its bootstrap alone. The limit on
Lathe's memory is OpenFHE's peak.

The case `refresh` bootstraps one BGV ciphertext of 32,768 values modulo 65537, and is compared with OpenFHE's 8-bit
table. To install the peer, run `pip install openfhe==1.6.1.0.22.4` under Python 3.10.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import lathe
from benchmarks.peers.interpreters import answer, script
from benchmarks.runner.cases import Options
from benchmarks.runner.goals import at_least, at_most, number
from benchmarks.runner.large_runs import run_apart
from benchmarks.runner.tables import Row
from benchmarks.runner.timing import Trial
from benchmarks.workloads.applications import squarings
from lathe.optimizer.quantities import format_bytes, format_seconds

SPEED_UPS, LEAST_LEVELS = {4: 3, 8: 4}, 8


def time_peer(bits: int, options: Options) -> dict[str, Any]:
    return answer(*script(options.openfhe, "--openfhe", "openfhe_lookup"), bits, 16)


def table(bits: int, pattern: str | None, options: Options) -> Iterator[Row]:
    peer, run = time_peer(bits, options), run_apart(f"lut{bits}_65536", pattern=pattern)
    cells = {
        "Program": f"`lut{bits}_65536`",
        "Flag": f"`--pattern {pattern}`" if pattern else "none",
        "Method": run.method,
        "Lathe's memory": at_most(run.peak_bytes, peer["peak_bytes"], format_bytes),
        "Lathe": format_seconds(run.seconds),
        "OpenFHE": format_seconds(peer["seconds"]),
        "Speed-up": at_least(peer["seconds"] / run.seconds, SPEED_UPS[bits]),
    }
    yield Row(cells, run.right and not peer["wrong"], peer["peer"])


def refresh(options: Options) -> Iterator[Row]:
    """A reusable copy is a refresh and nothing else. It shares its parameters with a function that needs the levels."""
    peer, copy = time_peer(8, options), squarings(0)
    program = lathe.compile([copy, squarings(LEAST_LEVELS)], scheme="bgv", reusable=True)[0]
    trial, chosen = Trial(program, copy.__wrapped__), program.report.parameters
    trial.run()  # The first run also makes the tables of the refresh.
    trial.run()
    levels = len(chosen.levels) - 1 - len(chosen.refresh.down) - chosen.refresh.top
    cells = {
        "Program": "`refresh`",
        "Levels left": at_least(levels, LEAST_LEVELS, number),
        "Keys": format_bytes(program.report.evaluation_key_bytes),
        "Lathe": format_seconds(trial.seconds),
        "OpenFHE": format_seconds(peer["seconds"]),
        "Speed-up": at_least(peer["seconds"] / trial.seconds, 1),
    }
    yield Row(cells, trial.right, peer["peer"])


CASES = {
    f"lut{bits}{'-slots' if pattern else ''}": partial(table, bits, pattern)
    for bits in SPEED_UPS
    for pattern in (None, "slots")
} | {"refresh": refresh}
