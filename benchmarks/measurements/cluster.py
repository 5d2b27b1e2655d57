"""This benchmark shows what a second core gains. Times on workers and on two threads are by the wall clock.

The case `lenet` runs a batch of 32 images on one Dask worker, and then on two. Each worker has one thread, and the
scheduler and the client share the workers' cores. The program is compiled with `--max-key-size 2.5GB`, so that one
machine has the memory for two workers. Each time is of one run on a new cluster. It starts when a worker first reports
progress, and the time before that, which goes to sending and expanding the keys, is shown apart. The cases `threads`
and `threads-slots` read an 8-bit table at 65,536 indices, on one thread of one process and then on two.

The table for 64 workers is **a projection, and not a measurement**. It gives each worker as many images as each of the
two had, and assumes that it takes as long over them. It adds the scheduler's measured time for every task, and compares
the sum with 32 of the runs on one worker. The keys are sent once, to each worker in turn over one link of 10 Gbit/s.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import distributed
import psutil
from support.clusters import Cluster

import lathe
from benchmarks.runner.cases import Options
from benchmarks.runner.goals import at_least, times
from benchmarks.runner.tables import Row
from benchmarks.runner.timing import Trial
from benchmarks.workloads.applications import lut8_65536
from benchmarks.workloads.networks import lenet
from lathe.backend.cluster.plans import plan_for
from lathe.backend.evaluation import prepared
from lathe.optimizer.quantities import format_bytes, format_seconds

LENET = {"batch": 32, "max_key_size": "2.5GB"}
WORKERS_GOAL, THREADS_GOAL = 1.8, 1.7
PROJECTED_WORKERS, BYTES_A_SECOND = 64, 1.25e9


def speed_up(trial: Trial, one: float, two: float, goal: float) -> dict[str, object]:
    return {
        "Keys": format_bytes(trial.program.report.evaluation_key_bytes),
        "On one": format_seconds(one),
        "On two": format_seconds(two),
        "Speed-up": at_least(one / two, goal),
    }


def run_on(cluster: Cluster, trial: Trial) -> tuple[float, float]:
    """Runs a batch, and returns the seconds before a worker first reports progress, and those after."""
    program, cases = trial.program, trial.random_batch()
    inputs, start, reports = program.encrypt(trial.keys, cases), perf_counter(), list[float]()

    def progress(done: float, total: float) -> None:
        if done:
            reports.append(perf_counter())

    results = prepared(program._compiled, trial.keys.evaluation, inputs, None, cluster.address)(progress)
    end, working = perf_counter(), min(reports, default=start)
    trial.check(cases, results)
    return working - start, end - working


def scheduler_seconds(cluster: Cluster) -> float:
    """Measures the scheduler's CPU time for each of many tasks that do nothing."""
    process, count = psutil.Process(cluster.scheduler.pid), 500
    with distributed.Client(cluster.address, set_as_default=False) as client:
        before = sum(process.cpu_times()[:2])
        client.gather(client.map(abs, range(count)))
        return (sum(process.cpu_times()[:2]) - before) / count


def workers(options: Options) -> Iterator[Row]:
    program, runs = lathe.compile(lenet, **LENET), []
    trial = Trial(program, lenet.__wrapped__)
    for count in 1, 2:
        with TemporaryDirectory() as folder, Cluster(Path(folder), count) as cluster:
            for_each_task = scheduler_seconds(cluster)
            runs.append(run_on(cluster, trial))
    starting, (one, two) = zip(*runs, strict=True)
    cells = {"Dask workers": f"`lenet`, a batch of {program.batch}", **speed_up(trial, one, two, WORKERS_GOAL)}
    yield Row(cells | {"Sending and expanding the keys": " and ".join(map(format_seconds, starting))}, trial.right)
    pairs, sending = PROJECTED_WORKERS // 2, PROJECTED_WORKERS * program.report.stored_key_bytes / BYTES_A_SECOND
    projected = two + pairs * len(plan_for(program._compiled, 2).tasks) * for_each_task
    projection = {
        "Projection for 64 workers": f"`lenet`, a batch of {pairs * program.batch:,}",
        "Projected time": format_seconds(projected),
        "Projected speed-up": times(pairs * one / projected),
        "Sending the keys": format_seconds(sending),
    }
    yield Row(projection)


def threads(pattern: str | None, options: Options) -> Iterator[Row]:
    trial = Trial(lathe.compile(lut8_65536, pattern=pattern), lut8_65536.__wrapped__)
    while len(trial.times) < 10 and sum(trial.times) < 30:
        trial.run(threads=1)
        trial.run(threads=2)
    name = "`lut8_65536`" + f", `--pattern {pattern}`" * bool(pattern)
    yield Row(
        {"Threads": name, **speed_up(trial, min(trial.times[::2]), min(trial.times[1::2]), THREADS_GOAL)}, trial.right
    )


CASES = {"lenet": workers, "threads": partial(threads, None), "threads-slots": partial(threads, "slots")}
