"""What runs in a Dask worker: it keeps programs and keys, which the coordinator sends, and does tasks on them."""

import pickle
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from threading import Condition, Lock
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
import psutil
from distributed import get_worker

from lathe.backend.cluster.task_partition import Task, is_local
from lathe.backend.footprint import run_bytes
from lathe.backend.kernels import NativeKernels
from lathe.backend.keys import EvaluationKeys
from lathe.backend.machine import instruction_set, require_memory
from lathe.backend.runs import Case, Outputs, expand_keys, run_whole
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.interpreter import Rows, run_some
from lathe.errors import InputError, LatheError

LEASE_SECONDS = 300
"""A run whose coordinator has been silent for this long is over."""
WHOLE_WEIGHT = 1000
"""The share of a progress bar that a run has, if it is one task."""
IDLE_ITEMS = 4
"""The programs and key sets that stay for a later run."""


class Order(NamedTuple):
    """Names a call for some runs, and by their fingerprints, its program and keys."""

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
    """It is unpacked by the first task that needs it, so that the worker's event loop never waits."""

    def __init__(self, packed: bytes) -> None:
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
    """When it began."""
    has_room: bool = False
    done: Counter[Hashable] = field(default_factory=Counter)
    inputs: dict[tuple[int, int], Any] = field(default_factory=dict)
    """Expanded inputs, by run and position."""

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


def keep(name: str, packed: bytes) -> None:
    with _changed:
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


def work(order: Order, number: int, packed: bytes, task: Task, *earlier: Mapping[int, Rows]) -> dict[int, Rows]:
    """One task of the run with that number, whose inputs are `packed`."""
    program, keys, lease, threads = _ready(order)
    case: Case = pickle.loads(packed)
    graph, kernels = program.graph, NativeKernels(program, keys, case.encrypted, threads)

    def local(position: int) -> Any:
        """The tasks of a wide run all read its inputs."""
        with _changed:
            value = lease.inputs.get((number, position))
        if value is None:
            operations = {position: graph.operations[position]}
            value = run_some(graph, kernels, case.public, operations, {}, [position])[position]
            with _changed:
                lease.inputs = {key: kept for key, kept in lease.inputs.items() if key[0] == number}
                lease.inputs[number, position] = value
        return value

    def note(done: float, total: float) -> None:
        op = graph.operations[task.positions[0]]
        share = 1 if task.rows is None else (task.rows[1] - task.rows[0]) / len(getattr(op, "rows", ()))
        _note(order, lease, (number, task.positions[0], task.rows), round(done * share))

    given = {at: local(at) if is_local(graph.operations[at]) else joined(at, earlier) for at in task.reads(graph)}
    return run_some(graph, kernels, case.public, task.operations(graph), given, task.gives, note)


def work_whole(order: Order, number: int, packed: bytes) -> Outputs:
    """All of a run that is not divided into tasks."""
    program, keys, lease, threads = _ready(order)

    def note(done: float, total: float) -> None:
        _note(order, lease, number, round(WHOLE_WEIGHT * done / max(total, 1)))

    return run_whole(program, keys, pickle.loads(packed), threads, note)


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
    """What was kept for later runs gives way, before a run is refused for lack of memory."""

    def claim() -> None:
        expand_keys(program, keys, threads)
        require_memory("this program's ciphertexts, on a worker,", run_bytes(program))

    try:
        claim()
    except InputError:
        with _changed:
            _forget_the_idle(kept=0)
        claim()


def joined(position: int, results: Sequence[Mapping[int, Rows]]) -> Rows:
    """Joins the shares of a value that several tasks made. The copy also aligns what came over the network."""
    return np.concatenate([result[position] for result in results if position in result])


def _awaited(order: Order) -> tuple[CompiledProgram, EvaluationKeys, _Lease]:
    """Waits for the program and its keys. A worker that joins a run may get a task before the coordinator notices."""
    with _changed:
        if not _changed.wait_for(lambda: order in _leases and {*order[1:]} <= _items.keys(), LEASE_SECONDS):
            raise LatheError(f"a worker waited {LEASE_SECONDS} s for the program and its keys")
        program, keys, lease = _items[order.program], _items[order.keys], _leases[order]
        program.used = keys.used = monotonic()
    return program.content(), keys.content(), lease
