"""Hands runs to a Dask cluster. It sends each worker what it lacks, submits the tasks and gathers the results.

Dask makes a lost result again from the tasks behind it. Keys stay out of its graph, where it could drop them.
"""

import logging
import pickle
import secrets
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib.metadata import version
from itertools import cycle
from time import monotonic, sleep
from typing import Any, NamedTuple

import distributed
import numpy as np
from dask import task_spec
from dask.base import annotate

from lathe.backend.cluster import worker
from lathe.backend.cluster.isolation import without_caches
from lathe.backend.cluster.task_partition import divide, is_local
from lathe.backend.dithering import Dither
from lathe.backend.runs import Case, Outputs
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.graph import FheGraph, Region
from lathe.compiler.program.interpreter import weight
from lathe.compiler.storage import Record, fingerprint
from lathe.errors import InputError, LatheError
from lathe.progress import Progress
from lathe.spelling import setting

CONNECT_SECONDS = 10
WORKERLESS_SECONDS = 60
POLL_SECONDS = 0.5


def run(
    program: CompiledProgram,
    keys: Record,
    cases: Sequence[object],
    address: str,
    memory: float,
    progress: Progress | None,
) -> list[Outputs]:
    """Does the runs. It unpickles what the cluster sends, so only `child.py` calls it."""
    graph, order = program.graph, worker.Order(secrets.token_hex(8), fingerprint(program), fingerprint(keys))
    with _connected(address) as client:
        crew = _Crew(client, order, program, keys)
        try:
            seats = [address for address, status in crew.supplied().items() for _ in range(status.threads)]
            one_tile = not graph.ring_size and graph.regions == (Region(),) and graph.cases == 1
            plan = _divided(graph, order, cases, len(seats)) if one_tile else _whole(order, cases)
            names = [[_name(order, number, place) for place in plan.final] for number in range(len(cases))]
            # Left alone, Dask queues all the shares where their source is, and takes a second to spread them.
            places = defaultdict(list, zip(plan.shares, cycle([seat] for seat in seats)))
            with warnings.catch_warnings(), annotate(workers=places.__getitem__, allow_other_workers=True):
                warnings.filterwarnings("ignore", "Sending large graph")
                futures = client.get({node.key: node for node in plan.nodes}, names, sync=False)
            total = len(cases) * plan.weight
            while not _finished([future for run in futures for future in run]):
                statuses = crew.supplied().values()
                if any(status.growth > memory for status in statuses):
                    raise MemoryError
                if progress:
                    progress(min(sum(status.done for status in statuses), total), total)
            results = client.gather(futures)
        finally:
            with suppress(OSError):
                client.run(worker.end, order, on_error="ignore")
    return list(map(plan.outputs, results, cases))


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    try:
        with client, client.as_current():
            yield client
    except distributed.KilledWorker:
        raise LatheError("one task was running on several workers when they died; they may lack memory") from None
    except (OSError, distributed.CancelledError) as error:
        raise LatheError(f"lost the Dask cluster at {address}: {error}") from None


class _Crew:
    """The workers, as they come and go."""

    def __init__(self, client: Any, order: worker.Order, program: CompiledProgram, keys: Record) -> None:
        self._client, self._order, self._items = client, order, {order.program: program, order.keys: keys}
        self._instruction_sets: set[str] = set()
        self._reproducible = all(each.reproducible for each in program.sets)

    def supplied(self) -> dict[str, worker.Status]:
        """Sends each what it lacks. Waits a while if there is none."""
        deadline = monotonic() + WORKERLESS_SECONDS
        while not (statuses := self._statuses()):
            if monotonic() > deadline:
                raise LatheError(f"the Dask scheduler has had no worker for {WORKERLESS_SECONDS} s")
            sleep(POLL_SECONDS)
        for name, record in self._items.items():
            if lacking := [address for address, status in statuses.items() if name in status.lacking]:
                packed = pickle.dumps(without_caches(record))
                self._client.run(worker.keep, name, packed, workers=lacking, on_error="ignore")
        return statuses

    def _statuses(self) -> dict[str, worker.Status]:
        statuses = {}
        for address, answer in self._client.run(worker.renew, self._order, on_error="return").items():
            if isinstance(answer, OSError):  # It has just died.
                continue
            if isinstance(answer, Exception):
                raise InputError(f"the worker at {address} cannot run Lathe: {answer}")
            if answer.version != version("lathe-fhe"):
                raise InputError(f"the worker at {address} has Lathe {answer.version}, not {version('lathe-fhe')}")
            statuses[address] = answer
            self._instruction_sets.add(answer.instruction_set)
        # The noise analysis takes a value to be the same each time that it is made, and a lost one is made again.
        if len(self._instruction_sets) > 1 and not self._reproducible:
            raise InputError(
                f"the workers have different instruction sets ({', '.join(sorted(self._instruction_sets))}); "
                f"start them with one LATHE_INSTRUCTION_SET, or compile with {setting('reproducible', True)}"
            )
        return statuses


def _name(order: worker.Order, number: int, place: int | str) -> tuple[str, int, int | str]:
    return f"lathe-{order.id}", number, place


class _Plan(NamedTuple):
    nodes: list[Any]
    """Of Dask's graph."""
    final: list[int]
    """The tasks of a run that give its outputs."""
    weight: int
    """Of a run."""
    outputs: Callable[[list[Any], Any], Outputs]
    """From what those tasks give, and the inputs of their run."""
    shares: Sequence[Hashable] = ()
    """The names of the nodes that do some rows of a rotation."""


def _whole(order: worker.Order, cases: Sequence[object]) -> _Plan:
    nodes = [
        task_spec.Task(_name(order, number, 0), worker.work_whole, order, number, pickle.dumps(case))
        for number, case in enumerate(cases)
    ]
    return _Plan(nodes, [0], worker.WHOLE_WEIGHT, lambda run, _: run[0])


def _divided(graph: FheGraph, order: worker.Order, cases: Sequence[object], threads: int) -> _Plan:
    # Many runs keep every thread busy without being divided.
    tasks = divide(graph, 1 if len(cases) >= 4 * threads else threads)
    makers = defaultdict[int, list[int]](list)
    for place, task in enumerate(tasks):
        for position in task.gives:
            makers[position].append(place)
    needs = [
        sorted({place for at in task.reads(graph) if not is_local(graph.operations[at]) for place in makers[at]})
        for task in tasks
    ]
    nodes: list[Any] = []
    for number, case in enumerate(cases):
        nodes.append(inputs := task_spec.DataNode(_name(order, number, "inputs"), pickle.dumps(case)))
        for place, task in enumerate(tasks):
            earlier = [task_spec.TaskRef(_name(order, number, need)) for need in needs[place]]
            arguments = order, number, task_spec.TaskRef(inputs.key), task, *earlier
            nodes.append(task_spec.Task(_name(order, number, place), worker.work, *arguments))
    return _Plan(
        nodes,
        [place for place, task in enumerate(tasks) if graph.results & {*task.gives}],
        sum(weight(graph, at) for at in {at for task in tasks for at in task.positions}),
        partial(_joined, graph),
        [_name(order, number, place) for number in range(len(cases)) for place, task in enumerate(tasks) if task.rows],
    )


def _joined(graph: FheGraph, run: list[Any], case: Case) -> Outputs:
    rows = {name: worker.joined(result.value, run) for name, result in graph.outputs.items()}
    return {name: Dither(graph, name, case.encrypted).added(np.arange(len(each)), each) for name, each in rows.items()}


def _finished(futures: list[Any]) -> bool:
    """Waits a moment for them, and raises what any of them raised."""
    with suppress(TimeoutError):
        distributed.wait(futures, POLL_SECONDS)  # type: ignore[no-untyped-call]
    for future in futures:
        if future.status in ("error", "cancelled"):
            future.result()
    return all(future.status == "finished" for future in futures)
