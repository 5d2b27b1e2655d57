"""This benchmark times addition, multiplication, comparison and maximum on unsigned integers of 8, 16 and 32 bits,
beside the `FheUint` types of tfhe-rs with its default parameters. Sums and products wrap around. Both sides have 133
bits of security, and each bootstrap fails with probability 2^-128 at most.

tfhe-rs has one key set for every operation, so Lathe compiles the four operations of a width together, with
`reusable=True`. On both sides they then share one key set, and any result can be an input of any of them. One
difference remains: the peer's key set also serves every other width.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

import lathe
from benchmarks.peers.tfhe_rs import TFHE_RS, run_timer
from benchmarks.runner.cases import Options, cases_of
from benchmarks.runner.goals import at_least
from benchmarks.runner.tables import Row
from benchmarks.runner.timing import Trial
from lathe.optimizer.quantities import format_bytes, format_seconds

LEAST_SPEED_UP = 2.5


def operations(bits: int) -> dict[str, Callable[[Any, Any], Any]]:
    """Returns the operations by the names that the peer's timer gives them."""
    return {
        f"FheUint{bits}_add": lambda x, y: (x + y) % 2**bits,
        f"FheUint{bits}_mul": lambda x, y: (x * y) % 2**bits,
        f"FheUint{bits}_lt": lambda x, y: x < y,
        f"FheUint{bits}_max": lambda x, y: np.maximum(x, y),
    }


@cache
def peer_records(options: Options) -> dict[str, dict[str, Any]]:
    return {record["set"]: record for record in run_timer(options, "integer", seconds=0.5)}


def measure(bits: str, options: Options) -> Iterator[Row]:
    theirs, word, plain = peer_records(options), lathe.Int(0, 2 ** int(bits) - 1), operations(int(bits))
    functions = [lathe.function(x=word, y=word)(operation) for operation in plain.values()]
    programs = lathe.compile(functions, security=133, p_fail_per_bootstrap="2^-128", reusable=True)
    keys = programs[0].keygen()
    for (name, operation), program in zip(plain.items(), programs, strict=True):
        trial, peer_seconds = Trial(program, operation, keys), theirs[name]["op_ms_min"] / 1000
        trial.run()
        trial.run()
        ratio = peer_seconds / trial.repeat(0.5)
        cells = {
            "Operation": f"`{name}`",
            "Lathe's blind rotations": program.report.blind_rotations,
            "Lathe's keys": format_bytes(program.report.evaluation_key_bytes),
            "Lathe": format_seconds(trial.seconds),
            "The peer's bootstraps": theirs[name]["pbs_count"],
            "tfhe-rs": format_seconds(peer_seconds),
            "Speed-up": at_least(ratio, LEAST_SPEED_UP),
        }
        yield Row(cells, trial.right, TFHE_RS, ratio)


CASES = cases_of(measure, ("8", "16", "32"))
