"""This benchmark shows what a second core gains, and what a first evaluation loses.

The case `lenet` runs a batch of 32 images on two new Dask workers, then two such batches at once, and last one batch on
one of those workers. The two batches are compared with twice that last time. Each worker has one thread, and the
scheduler and the client share the workers' cores. The program is compiled with `--max-key-size 2.5GB`, so that one
machine has the memory for two workers. Each time is of one run, by the wall clock, and starts when a worker first
reports progress. The time before that is shown apart. Only the first run sends and expands the keys in it.

Most layers of one batch need just one ring of slots, which one worker bootstraps while the other waits. That is what
limits the speed-up of a single batch.

The table for 64 workers is **a projection, and not a measurement**. It gives each worker one batch, and assumes that it
takes as long as each of the two did. It adds the scheduler's measured time for every task, and compares the sum with 64
runs on one worker. The keys are sent once, to each worker in turn over one link of 10 Gbit/s.

The cases `threads` and `threads-slots` read an 8-bit table at 65,536 indices, on one thread of one process and then on
two, by the wall clock. The case `first` loads the evaluation keys from their file, and evaluates twice on one thread.
The first evaluation also expands the keys. It shows the least CPU times of five, and that of the whole command
`lathe evaluate`, which starts Python too.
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
from benchmarks.runner.timing import Trial, timed, timed_command
from benchmarks.workloads.applications import lut8_65536
from benchmarks.workloads.networks import lenet
from benchmarks.workloads.programs import life
from lathe.backend.cluster.plans import plan_for
from lathe.backend.evaluation import prepared
from lathe.backend.keys import load_evaluation_keys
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


def run_on(cluster: Cluster, trial: Trial, batches: int) -> tuple[float, float]:
    """Runs some batches, and returns the seconds before a worker first reports progress, and those after."""
    program, cases = trial.program, [case for _ in range(batches) for case in trial.random_batch()]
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
    program = lathe.compile(lenet, **LENET)
    trial = Trial(program, lenet.__wrapped__)
    with TemporaryDirectory() as folder, Cluster(Path(folder), 2) as cluster:
        for_each_task = scheduler_seconds(cluster)
        on_two = {batches: run_on(cluster, trial, batches) for batches in (1, 2)}
        cluster.workers[1].kill()
        _, one = run_on(cluster, trial, 1)
    for name, (batches, (before, two)) in zip(("one batch", "two batches"), on_two.items(), strict=True):
        cells = speed_up(trial, batches * one, two, WORKERS_GOAL) | {"Before the work starts": format_seconds(before)}
        yield Row({"Dask workers": f"`lenet`, {name} of {program.batch}", **cells}, trial.right)
    tasks = PROJECTED_WORKERS * len(plan_for(program._compiled, PROJECTED_WORKERS).tasks)
    projected = on_two[2][1] + tasks * for_each_task
    projection = {
        "Projection for 64 workers": f"`lenet`, {PROJECTED_WORKERS} batches of {program.batch}",
        "Projected time": format_seconds(projected),
        "Projected speed-up": times(PROJECTED_WORKERS * one / projected),
        "Sending the keys": format_seconds(PROJECTED_WORKERS * program.report.stored_key_bytes / BYTES_A_SECOND),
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


def first_evaluation(options: Options) -> Iterator[Row]:
    program = lathe.compile(life)
    trial = Trial(program, life.__wrapped__)
    [inputs] = program.encrypt(trial.keys, cases := trial.random_batch())

    def steps(file: Path) -> list[float]:
        keys, loading = timed(partial(load_evaluation_keys, file))
        runs = [timed(partial(program.evaluate, keys, [inputs], threads=1)) for _ in range(2)]
        trial.check(cases, runs[0][0])
        return [loading, *(seconds for _, seconds in runs)]

    with TemporaryDirectory() as folder:
        stored, keys, given, results = (Path(folder, name) for name in ("program", "keys", "inputs", "results"))
        program.save(stored)
        trial.keys.evaluation.save(keys)
        inputs.save(given)
        loading, first, later = map(min, zip(*(steps(keys) for _ in range(5)), strict=True))
        arguments = "evaluate", stored, given, "--key-path", keys, "-o", results, "--threads", 1
        command = min(timed_command(*arguments)[1] for _ in range(5))
    seconds = {"Loading them": loading, "First": first, "Later": later, "`lathe evaluate`": command}
    cells = {"Evaluations": "`life`", "Keys": format_bytes(program.report.evaluation_key_bytes)}
    yield Row(cells | {title: format_seconds(each) for title, each in seconds.items()}, trial.right)


CASES = {
    "lenet": workers,
    "threads": partial(threads, None),
    "threads-slots": partial(threads, "slots"),
    "first": first_evaluation,
}
