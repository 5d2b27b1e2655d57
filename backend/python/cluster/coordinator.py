"""Hands runs to a Dask cluster. It sends each worker what it lacks, submits the tasks and gathers the results.

Dask makes a lost result again from the tasks behind it. Keys stay out of its graph, where it could drop them.
"""

import io
import logging
import pickle
import secrets
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib.metadata import version
from itertools import cycle
from time import monotonic, sleep
from typing import Any

import distributed
from dask import task_spec
from dask.base import annotate

from lathe.backend.cluster import worker
from lathe.backend.cluster.isolation import Outputs, without_caches
from lathe.backend.cluster.plans import Plan, plan_for
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.storage import Record, fingerprint
from lathe.errors import InputError, LatheError
from lathe.progress import Progress
from lathe.spelling import setting

CONNECT_SECONDS = 10
WORKERLESS_SECONDS = 60
POLL_SECONDS = 0.5
PIECE_BYTES = 2**24
"""Keys travel in pieces of this size, so that the scheduler never holds all of them."""


def run(
    program: CompiledProgram,
    keys: Record,
    cases: Sequence[bytes],
    address: str,
    memory: float,
    progress: Progress | None,
) -> list[Outputs]:
    """Does the runs. It unpickles what the cluster sends, so only `child.py` calls it."""
    order = worker.Order(secrets.token_hex(8), fingerprint(program), fingerprint(keys))
    with _connected(address) as client:
        crew = _Crew(client, order, program, keys)
        try:
            seats = [address for address, status in crew.supplied().items() for _ in range(status.threads)]
            # Many runs keep every thread busy without being divided.
            plan = plan_for(program, 1 if len(cases) >= 4 * len(seats) else len(seats))
            nodes = [node for number, case in enumerate(cases) for node in _nodes(plan, order, number, case)]
            names = [[_name(order, number, place) for place in plan.final] for number in range(len(cases))]
            places = defaultdict(list, _dealt(plan, order, len(cases), seats))
            with warnings.catch_warnings(), annotate(workers=places.__getitem__, allow_other_workers=True):
                warnings.filterwarnings("ignore", "Sending large graph")
                futures = client.get({node.key: node for node in nodes}, names, sync=False)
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
    return list(map(plan.outputs, results))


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


class _Sender(io.RawIOBase):
    """A stream that gives `send` its bytes a piece at a time, each with its offset."""

    def __init__(self, send: Callable[[int, bytes], object]) -> None:
        self._send, self.sent = send, 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._send(self.sent, piece := bytes(data[:PIECE_BYTES]))
        self.sent += len(piece)
        return len(piece)


class _Crew:
    """The workers, as they come and go."""

    def __init__(self, client: Any, order: worker.Order, program: CompiledProgram, keys: Record) -> None:
        self._client, self._order, self._items = client, order, {order.program: program, order.keys: keys}
        self._instruction_sets: set[str] = set()
        self._reproducible = all(each.reproducible for each in program.sets)

    def supplied(self) -> dict[str, worker.Status]:
        """Sends each worker what it lacks, and returns their statuses. It waits a while if there is no worker."""
        deadline = monotonic() + WORKERLESS_SECONDS
        while not (statuses := self._statuses()):
            if monotonic() > deadline:
                raise LatheError(f"the Dask scheduler has had no worker for {WORKERLESS_SECONDS} s")
            sleep(POLL_SECONDS)
        for name, record in self._items.items():
            if lacking := [address for address, status in statuses.items() if name in status.lacking]:
                call = partial(self._client.run, workers=lacking, on_error="ignore")
                sender = _Sender(partial(call, worker.receive, self._order))
                with io.BufferedWriter(sender, PIECE_BYTES) as stream:
                    pickle.dump(without_caches(record), stream, pickle.HIGHEST_PROTOCOL)
                call(worker.keep, self._order, name, sender.sent)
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


def _dealt(plan: Plan, order: worker.Order, runs: int, seats: list[str]) -> Iterator[tuple[object, list[str]]]:
    """Divides the threads among the runs, and yields the worker for each share of a run. An idle one may still take it.

    Left alone, Dask queues all the shares where their source is, and takes a second to spread them.
    """
    for number in range(runs):
        own = seats[number % len(seats) :: runs]
        yield from ((_name(order, number, place), [seat]) for place, seat in zip(plan.shares, cycle(own)))


def _nodes(plan: Plan, order: worker.Order, number: int, inputs: bytes) -> Iterator[Any]:
    """Yields the part of Dask's graph that does one run."""
    yield (data := task_spec.DataNode(_name(order, number, "inputs"), inputs))
    for place, (task, needs) in enumerate(zip(plan.tasks, plan.needs, strict=True)):
        earlier = [task_spec.TaskRef(_name(order, number, need)) for need in needs]
        arguments = order, number, task_spec.TaskRef(data.key), task, *earlier
        yield task_spec.Task(_name(order, number, place), worker.work, *arguments)


def _finished(futures: list[Any]) -> bool:
    """Waits a moment for the futures, and says whether all have finished. It raises what any of them raised."""
    with suppress(TimeoutError):
        distributed.wait(futures, POLL_SECONDS)  # type: ignore[no-untyped-call]
    for future in futures:
        if future.status in ("error", "cancelled"):
            future.result()
    return all(future.status == "finished" for future in futures)
