"""This benchmark times thirteen programs from `benchmarks/workloads/programs.py` in Lathe and in Concrete. The two take
turns. Lathe compiles the obvious source with `--scheme tfhe`, and its failure probability of 2^-40 covers a whole run.
It chooses how inputs and outputs are split into digits, and which key the inputs are encrypted under.

Concrete's 2^-40 is for each lookup, and so is no stricter. Each program has an obvious version for Concrete, and many
also have rewrites that suit it better. Every version is compiled with every combination of the `one-tlu-promoted`
preferences that bear on it. The one with the least `complexity` is run, and so is a runner-up within 25% of it. Each
call of Concrete transforms its keys again, so the time of a call with the same keys and no lookup is subtracted. The
limit on Lathe's keys is the size of Concrete's.

Programs that would flatter Lathe are left out: those that Concrete cannot compile, and those for which its best keys
take gigabytes. To install the peer, run `pip install concrete-python==2.11.0 'setuptools<81'` in an environment of its
own.
"""

import json
import subprocess
from collections.abc import Iterator
from typing import Any

import lathe
from benchmarks.peers.interpreters import script
from benchmarks.runner.cases import Options, cases_of
from benchmarks.runner.goals import at_least, at_most
from benchmarks.runner.tables import Row
from benchmarks.runner.timing import Trial
from benchmarks.workloads import programs
from lathe.optimizer.quantities import format_bytes, format_seconds

NAMES = (
    "lut4",
    "lut6",
    "lut12",
    "lut16",
    "lt8",
    "lt16",
    "max8x8",
    "mlp",
    "blur",
    "tree",
    "levenshtein",
    "life",
    "hamming64",
)
LEAST_SPEED_UP, LEAST_TURNS, LEAST_SECONDS = 3, 3, 2


def take_turns(command: list[str], trial: Trial) -> tuple[dict[str, Any], list[list[dict[str, Any]]]]:
    """Returns the peer's list of the versions that it chose, and for each turn its run of each of them."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:

        def reply() -> Any:
            assert peer.stdout
            if not (line := peer.stdout.readline()):
                raise RuntimeError(f"Concrete stopped with status {peer.wait()}")
            return json.loads(line)

        listing, turns = reply(), list[Any]()
        while len(turns) < LEAST_TURNS or sum(run["call"] for turn in turns for run in turn) < LEAST_SECONDS:
            print(file=peer.stdin, flush=True)
            turns.append(reply())
            trial.run()
    return listing, turns


def measure(name: str, options: Options) -> Iterator[Row]:
    command, function = script(options.concrete, "--concrete", "concrete_programs"), getattr(programs, name)
    trial = Trial(lathe.compile(function, p_fail="2^-40", scheme="tfhe"), function.__wrapped__)
    listing, turns = take_turns([*command, name], trial)
    by_version = zip(listing["versions"], zip(*turns, strict=True), strict=True)
    seconds, label, key_bytes = min(
        (min(run["call"] for run in runs) - min(run["fixed"] for run in runs), version["label"], version["key_bytes"])
        for version, runs in by_version
    )
    report = trial.program.report
    cells = {
        "Program": f"`{name}`",
        "Lathe's patterns": ", ".join(report.patterns),
        "Lathe's keys": at_most(report.evaluation_key_bytes, key_bytes, format_bytes),
        "Lathe": format_seconds(trial.seconds),
        "Concrete's best version": label,
        "Concrete": format_seconds(seconds),
        "Speed-up": at_least(seconds / trial.seconds, LEAST_SPEED_UP),
    }
    right = trial.right and all(run["right"] for turn in turns for run in turn)
    yield Row(cells, right, listing["peer"], seconds / trial.seconds)


CASES = cases_of(measure, NAMES)
