"""What runs in a Dask worker: it keeps programs and keys, which the coordinator sends, and does tasks on them."""

import pickle
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from threading import Condition, Lock
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
import psutil
from distributed import get_worker

from lathe.backend import _native
from lathe.backend.cluster.plans import TileTask, Values, joined
from lathe.backend.cluster.task_partition import Task, is_local
from lathe.backend.evaluation import run_bytes
from lathe.backend.keys import EvaluationKeys
from lathe.backend.machine import host, instruction_set, require_memory
from lathe.backend.records import refusals
from lathe.backend.runtime import expanded_keys, loaded
from lathe.compiler.program.compiled import CompiledProgram
from lathe.errors import InputError, LatheError

LEASE_SECONDS = 300
"""A run whose coordinator has been silent for this long is over."""
IDLE_ITEMS = 4
"""How many idle programs and key sets a worker keeps for a later run."""


class Order(NamedTuple):
    """One call for some runs: its id, and the fingerprints of its program and its keys."""

    id: str
    program: str
    keys: str


class Status(NamedTuple):
    version: str
    instruction_set: str
    threads: int
    lacking: list[str]
    done: int
    """The weight of the operations that it has done for the order."""
    growth: int
    """The bytes that it has gained since the order came, shared equally among its orders."""


class _Item:
    """A pickled program or key set. The first task that needs it unpacks it, so that the worker's event loop never
    waits.
    """

    def __init__(self, packed: bytes | bytearray) -> None:
        self._packed, self._lock, self.used = packed, Lock(), monotonic()

    @cached_property
    def _unpacked(self) -> Any:
        packed, self._packed = self._packed, b""
        record = pickle.loads(packed)
        return record if isinstance(record, CompiledProgram) else EvaluationKeys(record)

    def content(self) -> Any:
        with self._lock:
            return self._unpacked


def _resident() -> int:
    return psutil.Process().memory_info().rss


@dataclass
class _Lease:
    renewed: float = 0.0
    resident: int = field(default_factory=_resident)
    """The worker's resident bytes when the lease began."""
    has_room: bool = False
    arriving: bytearray = field(default_factory=bytearray)
    """The pieces so far of a pickled program or key set."""
    done: Counter[Hashable] = field(default_factory=Counter)
    inputs: dict[tuple[int, int | str], Any] = field(default_factory=dict)
    """The admitted run, and its expanded inputs, by its number and their position."""

    @property
    def expired(self) -> bool:
        return monotonic() - self.renewed > LEASE_SECONDS


_items: dict[str, _Item] = {}
_leases: dict[Order, _Lease] = {}
_changed = Condition()


def renew(order: Order, dask_worker: Any) -> Status:
    with _changed:
        lease = _leases.setdefault(order, _Lease())
        lease.renewed = monotonic()
        _forget_the_idle()
        _changed.notify_all()
        lacking = [name for name in (order.program, order.keys) if name not in _items]
        threads, growth = dask_worker.state.nthreads, (_resident() - lease.resident) // len(_leases)
        return Status(version("lathe-fhe"), instruction_set(), threads, lacking, lease.done.total(), growth)


def receive(order: Order, offset: int, piece: bytes) -> None:
    """Takes a piece of an item. That renews the lease, since large keys may take longer than a lease to arrive."""
    with _changed:
        _leases[order].renewed = monotonic()
        if len(arriving := _leases[order].arriving) >= offset:
            arriving[offset:] = piece


def keep(order: Order, name: str, size: int) -> None:
    """Keeps what it has received. If a piece was lost, it goes on lacking the item, and is sent it again."""
    with _changed:
        packed, _leases[order].arriving = _leases[order].arriving, bytearray()
        if len(packed) == size:
            _items.setdefault(name, _Item(packed))
            _changed.notify_all()


def end(order: Order) -> None:
    with _changed:
        _leases.pop(order, None)
        _forget_the_idle()


def _forget_the_idle(kept: int = IDLE_ITEMS) -> None:
    for order in [order for order, lease in _leases.items() if lease.expired]:
        del _leases[order]
    needed = {name for order in _leases for name in (order.program, order.keys)}
    for name in sorted(_items.keys() - needed, key=lambda name: -_items[name].used)[kept:]:
        del _items[name]


def work(order: Order, number: int, inputs: bytes, task: Task | TileTask, *earlier: Values) -> Values:
    """Does one task of the run with that number, given its pickled inputs and the results of the
    tasks that it needs.
    """
    program, keys, lease, threads = _ready(order)
    graph, on, expanded = program.graph, host(threads), expanded_keys(program, keys, threads)

    def kept(name: int | str, make: Callable[[], Any]) -> Any:
        """Makes a value once for each run on this worker, since the tasks of a wide run all read its inputs."""
        with _changed:
            value = lease.inputs.get((number, name))
        if value is None:
            value = make()
            with _changed:
                lease.inputs = {key: other for key, other in lease.inputs.items() if key[0] == number}
                lease.inputs[number, name] = value
        return value

    def local(position: int) -> Any:
        alone = [position], None, [position]
        return kept(position, lambda: run.operations(on, expanded, alone, {}, lambda *_: None)[position])

    def note(done: int, total: int) -> None:
        _note(order, lease, (number, task), round(done * (task.share(graph) if isinstance(task, Task) else 1)))

    with refusals():
        run: _native.Run = kept("run", lambda: loaded(program).admit(on, keys.id, pickle.loads(inputs)))
        if program.stages:
            made = run.stages(on, expanded, lambda done, _: _note(order, lease, number, done))
            return {place: made.get(name, np.zeros(0, np.uint64)) for place, name in enumerate(program.output_order)}
        if isinstance(task, TileTask):
            tiles = [
                (name, {at: joined(at, [each]) for at in each}) for name, each in zip(task.reads, earlier, strict=True)
            ]
            return run.tile(on, expanded, (task.most_cases, task.tile, task.cases), tiles, note)
        given = {at: local(at) if is_local(graph.operations[at]) else joined(at, earlier) for at in task.reads(graph)}
        return run.operations(on, expanded, (task.positions, task.rows, task.gives), given, note)


def _note(order: Order, lease: _Lease, task: Hashable, done: int) -> None:
    with _changed:
        if order not in _leases or lease.expired:
            raise LatheError("the run was stopped")
        lease.done[task] = done


def _ready(order: Order) -> tuple[CompiledProgram, EvaluationKeys, _Lease, int]:
    """Returns what a task needs, and the worker's threads, once there is memory for the run."""
    program, keys, lease = _awaited(order)
    threads = get_worker().state.nthreads
    if not lease.has_room:
        _make_room(program, keys, threads)
        lease.has_room = True
    return program, keys, lease, threads


def _make_room(program: CompiledProgram, keys: EvaluationKeys, threads: int) -> None:
    """Expands the keys and checks that the run fits in memory. Before it refuses, it drops what was kept for later
    runs.
    """

    def claim() -> None:
        expanded_keys(program, keys, threads)
        require_memory("this program's ciphertexts, on a worker,", run_bytes(program))

    try:
        claim()
    except InputError:
        with _changed:
            _forget_the_idle(kept=0)
        claim()


def _awaited(order: Order) -> tuple[CompiledProgram, EvaluationKeys, _Lease]:
    """Waits for the program and its keys. A worker that joins a run may get a task before the coordinator notices."""
    with _changed:
        if not _changed.wait_for(lambda: order in _leases and {*order[1:]} <= _items.keys(), LEASE_SECONDS):
            raise LatheError(f"a worker waited {LEASE_SECONDS} s for the program and its keys")
        program, keys, lease = _items[order.program], _items[order.keys], _leases[order]
        program.used = keys.used = monotonic()
    return program.content(), keys.content(), lease
