"""This benchmark times one table lookup, which is a key switch and a PBS, on one ciphertext. Each side has its own best
parameters for the same promise: 133 bits of security, a failure probability of 2^-128 for each bootstrap, and the
precision and the norm of one of tfhe-rs's published sets.

tfhe-rs is given its fastest way. It takes the faster of its published set and the set that Lathe's optimizer finds for
it, the faster of its 64-bit and 32-bit key switches, and in a batch its batched bootstrap if that is faster. Its keys
are random words, which take as long to use as real ones. Lathe's time includes the call from Python and the expansion
of its inputs. The sides take turns, and each time is the least of the medians of the turns.

The second table shows how much of the processor each side uses. Its arithmetic is that of the blind rotation, counted
as 5 m log2 m operations for a transform of m points and 8 for a complex product. The peak is what fused multiply-adds
(FMA) alone reach on one core. Its memory traffic counts each key once for each lookup or batch that reads it, and is
compared with the fastest that one core reads a large array. A share can pass 100% if part of a key stays in the cache.
The case `8` needs 15 GB of memory, and runs only when it is named.
"""

import re
import subprocess
from collections.abc import Iterator
from functools import cache, partial
from math import log2
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

import lathe
from benchmarks.peers.tfhe_rs import TFHE_RS, run_timer
from benchmarks.runner.cases import ROOT, Options, cases_of
from benchmarks.runner.goals import at_least
from benchmarks.runner.tables import Row
from benchmarks.runner.timing import timed
from lathe.backend import _native
from lathe.backend.evaluation import prepared
from lathe.backend.measurement import random_inputs
from lathe.compiler.autotune import single_lookup
from lathe.optimizer.quantities import format_bytes, format_seconds

PROMISE = {"security": 133, "p_fail_per_bootstrap": "2^-128"}
SHAPE = ("lwe_dimension", "glwe_dimension", "polynomial_size", "pbs_base_log", "pbs_level", "ks_base_log", "ks_level")
"""The parameters that the peer's timer takes, in its order."""


class Task(NamedTuple):
    published: str
    norm: int
    goal: float | None
    turns: int
    batch: int
    peer_batches: tuple[int, ...]
    """The sizes of batch that the peer tries. A small one can be faster, since its accumulators stay in the cache."""


TASKS = {
    "2": Task("1_1", 3, 3, 3, 64, (8, 64)),
    "4": Task("2_2", 5, 3, 3, 64, (8, 64)),
    "6": Task("3_3", 9, None, 1, 16, (4,)),
    "8": Task("4_4", 17, None, 1, 1, (0,)),
}
NAMED_ONLY, TURN_SECONDS = {"8"}, 0.4


class Timed(NamedTuple):
    """The time and the work of one lookup."""

    seconds: float
    label: str
    operations: float
    bytes_read: float


def rotation_operations(shape: dict[str, int], unfolding: int = 1) -> float:
    """Counts the floating-point operations of a blind rotation.

    An unfolded step also sums 2^u - 1 GGSW ciphertexts. Their factors are real, so each is half a complex product.
    """
    points, columns, levels = shape["polynomial_size"] // 2, shape["glwe_dimension"] + 1, shape["pbs_level"]
    transforms = columns * (levels + 1)
    products = columns**2 * levels * (1 + (2**unfolding - 1) / 2 * (unfolding > 1))
    return shape["lwe_dimension"] / unfolding * points * (5 * log2(points) * transforms + 8 * products)


def shape_of(chosen: lathe.ParameterSet) -> dict[str, int]:
    return {name: getattr(chosen.parameters, name) for name in SHAPE}


def label_of(shape: dict[str, int]) -> str:
    return "{lwe_dimension}, {glwe_dimension} × {polynomial_size}".format(**shape)


def peer_shapes(bits: int, task: Task, options: Options) -> list[dict[str, int]]:
    """Returns the published set and the one that Lathe finds for the peer, or the smaller if only their n differs."""
    [text] = (each["params"] for each in run_timer(options, "params") if each["set"] == task.published)
    numbers = dict(re.findall(r"(\w+): \w+\((\d+)\)", text))
    published = {name: int(numbers[name]) for name in SHAPE}
    found = shape_of(lathe.optimize(bits, task.norm, pattern="ks-pbs", target="tfhe-rs", **PROMISE))
    if found | {"lwe_dimension": published["lwe_dimension"]} == published:
        return [min(published, found, key=lambda shape: shape["lwe_dimension"])]
    return [published, found]


def time_peer(shape: dict[str, int], batch: int, options: Options) -> tuple[Timed, Timed]:
    """Times a lookup alone, and one in a batch. The crate has no batched key switch."""
    [run] = run_timer(
        options, "core", *shape.values(), "--random-keys", "--ks32", "--batch", batch, seconds=TURN_SECONDS
    )
    switch, switch_bytes = min((run["ks_ms_median"], run["ksk_bytes"]), (run["ks32_ms_median"], run["ksk_bytes"] / 2))
    alone, batched = (
        Timed(
            (switch + run[key]) / 1e3,
            label_of(shape),
            rotation_operations(shape),
            switch_bytes + run["bsk_bytes"] / share,
        )
        for key, share in (("pbs_ms_median", 1), ("batch_pbs_ms_median", batch) if batch else ("pbs_ms_median", 1))
    )
    return alone, min(alone, batched)


def cheapest_on_one_ciphertext(bits: int, norm: int, batch: int) -> lathe.ParameterSet:
    found = lathe.optimize(bits, norm, batch=batch, **PROMISE)
    return found if len(found.blocks) == 1 else lathe.optimize(bits, norm, batch=batch, pattern="extended", **PROMISE)


class Lookups:
    """A batch of Lathe's lookups, with keys and inputs."""

    def __init__(self, bits: int, norm: int, batch: int) -> None:
        self._chosen, self._batch = cheapest_on_one_ciphertext(bits, norm, batch), batch
        self._program = program = lathe.Program(single_lookup(self._chosen, batch), PROMISE)
        self._keys, values = program.keygen(), random_inputs(program._compiled, np.random.default_rng(0))
        self._evaluate = prepared(program._compiled, self._keys.evaluation, [program.encrypt(self._keys, **values)], 1)
        [results] = self._evaluate(None)
        self.right = np.array_equal(program.decrypt(self._keys, results), program.simulate(**values))

    def time(self) -> Timed:
        times, chosen, unfolding = list[float](), self._chosen, self._chosen.parameters.unfolding
        while len(times) < 3 or sum(times) < TURN_SECONDS:
            times.append(timed(partial(self._evaluate, None))[1])
        methods = {"unfolding": unfolding, "extension": chosen.extension}
        label = ", ".join([label_of(shape_of(chosen)), *(f"{name} {by}" for name, by in methods.items() if by > 1)])
        operations = chosen.extension * rotation_operations(shape_of(chosen), unfolding)
        return Timed(
            median(times) / self._batch, label, operations, self._program.report.evaluation_key_bytes / self._batch
        )


@cache
def fma_peak() -> float:
    """Measures operations a second. If it is told that the processor is Intel's, rustc uses half of AVX-512's width."""
    target = "target-feature=+avx512f" if "avx512" in _native.instruction_sets() else "target-cpu=native"
    with TemporaryDirectory() as folder:
        program = Path(folder, "peak")
        subprocess.run(["rustc", "-O", "-C", target, "-o", program, ROOT / "benchmarks" / "fma_peak.rs"], check=True)
        return float(subprocess.run([program], stdout=subprocess.PIPE, check=True).stdout)


@cache
def bandwidth() -> float:
    """Measures the bytes a second that one core reads, by the fastest of three passes over 512 MB."""
    matrix = np.ones((2**14, 2**12))
    halves = matrix.reshape(2, -1)
    passes = matrix.max, partial(np.dot, *halves), partial(np.dot, matrix, np.ones(2**12))
    return matrix.nbytes / min(timed(each)[1] for each in passes * 5)


def measure(name: str, options: Options) -> Iterator[Row]:
    bits, task = int(name), TASKS[name]
    shapes, ours, theirs = peer_shapes(bits, task, options), list[list[Timed]](), list[tuple[Timed, Timed]]()
    ways = {
        f"{bits} bits, {'alone' if batch == 1 else f'in a batch of {batch}'}": Lookups(bits, task.norm, batch)
        for batch in dict.fromkeys((1, task.batch))
    }
    for _ in range(task.turns):
        theirs += [time_peer(shape, batch, options) for shape in shapes for batch in task.peer_batches]
        ours.append([each.time() for each in ways.values()])
    best = [(title, min(each[at] for each in ours), min(each[at] for each in theirs)) for at, title in enumerate(ways)]
    right = all(each.right for each in ways.values())
    for title, own, peer in best:
        cells = {
            "Lookup": title,
            "Norm": task.norm,
            "Lathe's n, k × N": own.label,
            "Lathe": format_seconds(own.seconds),
            "The peer's n, k × N": peer.label,
            "tfhe-rs": format_seconds(peer.seconds),
            "Speed-up": at_least(peer.seconds / own.seconds, task.goal),
        }
        yield Row(cells, right, TFHE_RS)
    for title, own, peer in best:
        sides = {"Lathe": own, "tfhe-rs": peer}
        arithmetic = {
            f"{side}'s share of the peak": f"{each.operations / each.seconds / fma_peak():.0%}"
            for side, each in sides.items()
        }
        traffic = {
            f"{side}'s share of the bandwidth": f"{each.bytes_read / each.seconds / bandwidth():.0%}"
            for side, each in sides.items()
        }
        peak = {"Lookup": title, "FMA peak": f"{fma_peak() / 1e9:.0f} Gflop/s"}
        yield Row(peak | arithmetic | {"Bandwidth": f"{format_bytes(bandwidth())}/s"} | traffic, right, TFHE_RS)


CASES = cases_of(measure, TASKS)
