"""This benchmark shows what a second core gains. Times on workers and on two threads are by the wall clock. The cases
for `lenet` run a batch of images on one Dask worker and then on two. Each worker has one thread, and the scheduler and
the client share the workers' cores. Each time is of one run on a new cluster, and includes sending the keys to the
workers and expanding them.

The case `lenet` has a batch of two and `--max-key-size 1GB`, so that each lookup has a blind rotation of its own. With
no limit, a batch of `lenet` shares rings of slots, whose keys take gigabytes on every worker. The case `lenet-slots`
runs a batch of 100 in that way. It needs over 20 GB of memory, and runs only when it is named. The cases `threads` and
`threads-slots` read an 8-bit table at 65,536 indices, on one thread of one process and then on two.

The table for 64 workers is **a projection, and not a measurement**. It gives each worker as many images as each of the
two had, and assumes that it takes as long over them. It adds the time to send the keys to every worker in turn over one
link of 10 Gbit/s, and the scheduler's measured time for every task. It compares that with 32 of the runs on one worker.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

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
from lathe.optimizer.quantities import format_bytes, format_seconds

WORKERS_GOAL, THREADS_GOAL = 1.8, 1.7
PROJECTED_WORKERS, BYTES_A_SECOND = 64, 1.25e9


def speed_up(name: str, on: str, trial: Trial, one: float, two: float, goal: float) -> Row:
    cells = {
        "Program": name,
        "On": on,
        "Keys": format_bytes(trial.program.report.evaluation_key_bytes),
        "One": format_seconds(one),
        "Two": format_seconds(two),
        "Speed-up": at_least(one / two, goal),
    }
    return Row(cells, trial.right)


def scheduler_seconds(cluster: Cluster) -> float:
    """Measures the scheduler's CPU time for each of many tasks that do nothing."""
    process, count = psutil.Process(cluster.scheduler.pid), 500
    with distributed.Client(cluster.address, set_as_default=False) as client:
        before = sum(process.cpu_times()[:2])
        client.gather(client.map(abs, range(count)))
        return (sum(process.cpu_times()[:2]) - before) / count


def workers(name: str, function: Any, settings: dict[str, Any], options: Options) -> Iterator[Row]:
    program = lathe.compile(function, **settings)
    trial = Trial(program, function.__wrapped__)
    for count in 1, 2:
        with TemporaryDirectory() as folder, Cluster(Path(folder), count) as cluster:
            trial.run(scheduler=cluster.address)
            for_each_task = scheduler_seconds(cluster)
    one, two = trial.times
    yield speed_up(f"{name}, a batch of {program.batch}", "Dask workers", trial, one, two, WORKERS_GOAL)
    pairs, sending = PROJECTED_WORKERS // 2, PROJECTED_WORKERS * program.report.stored_key_bytes / BYTES_A_SECOND
    scheduling = pairs * len(plan_for(program._compiled, 2).tasks) * for_each_task
    cells = {
        "Projection for 64 workers": f"{name}, a batch of {pairs * program.batch:,}",
        "Sending the keys": format_seconds(sending),
        "Scheduling": format_seconds(scheduling),
        "Projected time": format_seconds(two + sending + scheduling),
        "Projected speed-up": times(pairs * one / (two + sending + scheduling)),
    }
    yield Row(cells)


def threads(pattern: str | None, options: Options) -> Iterator[Row]:
    trial = Trial(lathe.compile(lut8_65536, pattern=pattern), lut8_65536.__wrapped__)
    while len(trial.times) < 10 and sum(trial.times) < 30:
        trial.run(threads=1)
        trial.run(threads=2)
    name = "`lut8_65536`" + f", `--pattern {pattern}`" * bool(pattern)
    yield speed_up(name, "threads", trial, min(trial.times[::2]), min(trial.times[1::2]), THREADS_GOAL)


CASES = {
    "lenet": partial(workers, "`lenet`, keys under 1 GB", lenet, {"batch": 2, "max_key_size": "1GB"}),
    "lenet-slots": partial(workers, "`lenet`", lenet, {"batch": 100}),
    "threads": partial(threads, None),
    "threads-slots": partial(threads, "slots"),
}
NAMED_ONLY = {"lenet-slots"}
