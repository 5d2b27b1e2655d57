"""Times a wide program on one and on two one-thread Dask workers, kills one during a run, and projects 64.

python benchmarks/cluster.py [--size N]
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import distributed
import numpy as np
import psutil
from scoreboard import Scoreboard

import lathe
from lathe.backend.cluster.task_partition import divide, is_local
from lathe.backend.evaluation import evaluate
from lathe.backend.machine import processor
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.interpreter import weight
from lathe.optimizer.quantities import format_bytes, format_seconds
from lathe.progress import Progress

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support.clusters import Cluster

ROUNDS, WORKERS, BYTES_A_SECOND = 3, 64, 1.25e9
TABLE = lathe.table(np.random.default_rng(0).permutation(16))


def wide(size: int) -> lathe.Program:
    def mix(x):
        return TABLE[(TABLE[x] >> 1) + (np.roll(x, 1) >> 1)]

    return lathe.compile(lathe.function(x=lathe.Int(0, 15, size))(mix), scheme="tfhe")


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


def scheduler_seconds(cluster: Cluster) -> float:
    """Its CPU time for each of many tasks that do nothing."""
    process, count = psutil.Process(cluster.scheduler.pid), 500
    with distributed.Client(cluster.address, set_as_default=False) as client:
        before = sum(process.cpu_times()[:2])
        client.gather(client.map(abs, range(count)))
        return (sum(process.cpu_times()[:2]) - before) / count


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=768)
    size, board = parser.parse_args().size, Scoreboard()
    program, x = wide(size), np.random.default_rng(1).integers(0, 16, size)
    keys, compiled = program.keygen(), program._compiled
    inputs = program.encrypt(keys, x=x)

    def timed(scheduler: str | None, threads: int = 1, progress: Progress | None = None) -> float:
        start = perf_counter()
        results = evaluate(compiled, keys.evaluation, inputs, threads, progress, scheduler)
        seconds = perf_counter() - start
        board.require(np.array_equal(program.decrypt(keys, results), program.simulate(x=x)), "a result is wrong")
        return seconds

    with (
        TemporaryDirectory() as first,
        TemporaryDirectory() as second,
        Cluster(Path(first), 1) as small,
        Cluster(Path(second), 2) as cluster,
    ):
        ways = (small.address, 1), (cluster.address, 1), (None, 1), (None, 2)
        one, two, one_thread, two_threads = np.min([[timed(*way) for way in ways] for _ in range(ROUNDS)], axis=0)
        for_each_task, victim = scheduler_seconds(cluster), cluster.workers[0]
        wounded = timed(cluster.address, 1, lambda done, total: victim.kill() if done > 0.4 * total else None)
        board.require(victim.poll() is not None, "no worker was killed")
    print(f"{processor()}, {program.report.blind_rotations:,} bootstraps, the best of {ROUNDS} runs")
    board.table("On", "One", "Two", "Ratio")
    for title, before, after in (("Dask workers", one, two), ("Threads of one process", one_thread, two_threads)):
        board.row(title, format_seconds(before), format_seconds(after), f"{before / after:.2f}×")
    board.row("Dask workers, one killed at 40%", "", format_seconds(wounded), "")
    board.require(one / two >= 1.7, "two workers are under 1.7× as fast as one")

    stored = compiled.keys.stored_bytes
    print(
        f"\nA projection for {WORKERS} workers at 10 Gbit/s, and {1e3 * for_each_task:.1f} ms of the scheduler's time "
        f"a task. The keys' journey, {format_bytes(stored)} to each, adds "
        f"{format_seconds(WORKERS * stored / BYTES_A_SECOND)} once."
    )
    board.table("Bootstraps", "Tasks", "Moved", "Time", "Against one worker")
    for each in (program, wide(32 * size)):
        alone = one * each.report.predicted_seconds / program.report.predicted_seconds
        seconds, tasks, moved = project(each._compiled, alone, for_each_task)
        cells = f"{tasks:,}", format_bytes(moved), format_seconds(seconds), f"{alone / seconds:.0f}×"
        board.row(f"{each.report.blind_rotations:,}", *cells)
    return board.status()


if __name__ == "__main__":
    sys.exit(main())
