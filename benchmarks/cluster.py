"""Times a wide program on one and on two one-thread Dask workers, kills one during a run, and projects 64.

python benchmarks/cluster.py [--size N]
"""

import argparse
import sys
import tempfile
from math import ceil
from pathlib import Path
from time import perf_counter

import numpy as np
import psutil
from scoreboard import Scoreboard

import lathe
from lathe.backend.cluster.division import divide, is_local
from lathe.backend.evaluation import evaluate
from lathe.compiler.fhe.interpreter import weight
from lathe.compiler.program import CompiledProgram
from lathe.optimizer.quantities import format_bytes, format_seconds

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support.clusters import Cluster

WORKERS, BYTES_A_SECOND = 64, 1.25e9
TABLE = lathe.table(np.random.default_rng(0).permutation(16))


def wide(size: int) -> lathe.Program:
    def mix(x):
        return TABLE[(TABLE[x] >> 1) + (np.roll(x, 1) >> 1)]

    return lathe.compile(lathe.function(x=lathe.Int(0, 15, size))(mix))


def project(program: CompiledProgram, seconds: float, scheduler_seconds: float) -> tuple[float, int, int]:
    """Tasks go in order to the first free worker, and fetch all that they read from another over a link of its own.
    The scheduler hands them out one at a time. Returns the seconds, the tasks and the bytes that move."""
    graph = program.graph
    tasks, ready, free, moved = divide(graph, WORKERS), {}, [0.0] * WORKERS, 0
    rate = seconds / sum(weight(graph, at) for at in range(len(graph.operations)))

    def size(at: int) -> int:
        kind, rows = graph.batches[at]
        return 0 if is_local(graph.operations[at]) else 8 * rows * (program.keys.secrets[kind].dimension + 1)

    for number, task in enumerate(tasks):
        share = (task.rows[1] - task.rows[0]) / len(graph.operations[task.positions[0]].rows) if task.rows else 1
        fetched = sum(map(size, task.reads(graph)))
        start = max(min(free), number * scheduler_seconds, *(ready.get(at, 0) for at in task.reads(graph)))
        end = start + fetched / BYTES_A_SECOND + rate * share * sum(weight(graph, at) for at in task.positions)
        free[free.index(min(free))], moved = end, moved + fetched
        ready |= {at: max(end, ready.get(at, 0)) for at in task.gives}
    results = sum(map(size, graph.results))
    return max(free) + results / BYTES_A_SECOND, len(tasks), moved + results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=512)
    size, board = parser.parse_args().size, Scoreboard()
    program, x = wide(size), np.random.default_rng(1).integers(0, 16, size)
    keys, compiled = program.keygen(), program._compiled
    inputs = program.encrypt(keys, x=x)
    board.table("Workers", "Evaluate")

    def timed(title: str, scheduler: str | None, progress=None) -> float:
        start = perf_counter()
        results = evaluate(compiled, keys.evaluation, inputs, 1, progress, scheduler)
        seconds = perf_counter() - start
        board.require(np.array_equal(program.decrypt(keys, results), program.simulate(x=x)), f"{title}: a wrong result")
        board.row(title, format_seconds(seconds))
        return seconds

    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), workers=1) as cluster:
        timed("One, with the keys' journey", cluster.address)
        one = timed("One", cluster.address)
        cluster.add_worker()
        timed("Two, with the keys' journey to the second", cluster.address)
        scheduler = psutil.Process(cluster.scheduler.pid)
        before = sum(scheduler.cpu_times()[:2])
        two = timed("Two", cluster.address)
        for_each_task = (sum(scheduler.cpu_times()[:2]) - before) / len(divide(compiled.graph, 2))
        victim = cluster.workers[0]
        timed("Two, one killed at 40%", cluster.address, lambda done, total: done > 0.4 * total and victim.kill())
        board.require(victim.poll() is not None, "no worker was killed")
    seconds, tasks, moved = project(compiled, one, for_each_task)
    print(f"\n{program.report.blind_rotations:,} bootstraps. Two workers are {one / two:.2f}× as fast as one.")
    print(
        f"Projection for {WORKERS} workers at 10 Gbit/s: {format_seconds(seconds)}, {one / seconds:.0f}× one worker, "
        f"in {tasks} tasks of {ceil(1000 * for_each_task)} ms of the scheduler's time, moving {format_bytes(moved)}."
    )
    board.require(one / two >= 1.7, "two workers are under 1.7× as fast as one")
    return board.status()


if __name__ == "__main__":
    sys.exit(main())
