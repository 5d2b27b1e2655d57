"""Worker processes, held to a time and a memory, and stopped when nobody waits for them."""

import asyncio
import os
import pickle
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from subprocess import PIPE
from time import monotonic
from typing import Any, Self, TypeVar

import psutil

from lathe.optimizer.processes import kill_tree
from lathe.optimizer.quantities import format_bytes
from lathe.progress import Progress
from lathe.service import worker
from lathe.service.limits import Limits
from lathe.service.refusals import LimitError, WorkerDiedError

T = TypeVar("T")
Task = Callable[[Progress], T]
"""It is pickled, so it is a function of a module, or a `partial` of one. It can be stopped when it reports progress."""

WATCH_SECONDS = 0.1
GRACE_SECONDS = 1.0
"""A worker that stops within this is kept, with all that it has loaded."""


@dataclass(frozen=True)
class Lane:
    """A kind of work. Each has workers of its own, so that slow kinds never hold up quick ones."""

    name: str
    warm_up: Task[None]
    seconds: str
    """The name of its limit on time, as the next two are of those on memory and on workers."""
    memory: str = "memory"
    workers: str = "workers"
    niceness: int = 5
    keeps_memory: bool = False
    """Whether a worker that has grown large is worth keeping."""


def _resident(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.NoSuchProcess:
        return 0


class _Worker:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self.process, self._orders, self._answers = process, process.stdin, process.stdout
        self._watched = psutil.Process(process.pid)

    @classmethod
    async def start(cls, lane: Lane) -> Self:
        """In a group of its own, so that Ctrl-C reaches only the service. -P keeps the current folder off its
        path, and the lane's name is for `ps`."""
        command = sys.executable, "-P", "-m", worker.__name__, str(lane.niceness), lane.name
        environment = {"OPENBLAS_NUM_THREADS": "1", **os.environ}
        return cls(
            await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, env=environment, process_group=0)
        )

    def send(self, order: object) -> None:
        self._orders.write(worker.framed(order))

    async def answer(self, advance: Callable[[float], None] | None = None) -> tuple[str, Any]:
        try:
            while True:
                length = int.from_bytes(await self._answers.readexactly(worker.LENGTH_BYTES))
                kind, value = pickle.loads(await self._answers.readexactly(length))
                if kind != "progress":
                    return kind, value
                if advance:
                    advance(value)
        except asyncio.IncompleteReadError:
            return "error", WorkerDiedError(f"a worker ended with status {await self.process.wait()}")

    @property
    def memory(self) -> int:
        return _resident(self._watched)

    def memory_with_children(self) -> int:
        """It reads the whole table of processes."""
        try:
            return sum(map(_resident, (self._watched, *self._watched.children(recursive=True))))
        except psutil.NoSuchProcess:
            return 0

    def kill(self) -> None:
        kill_tree(self._watched)


class Pool:
    """Workers start when they are first needed. If there are several tokens, each may hold half of them."""

    def __init__(self, lane: Lane, limits: Limits, shared: bool) -> None:
        self.lane, self.admitted = lane, Counter[str]()
        self.size: int = getattr(limits, lane.workers)
        self._seconds, self._memory = getattr(limits, lane.seconds), getattr(limits, lane.memory)
        self._most_admitted = limits.waiting_requests
        self.share = max(self.size // 2, 1) if shared else self.size
        self._shares = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(self.share))
        self._workers, self._idle = set[_Worker](), asyncio.LifoQueue[_Worker | OSError]()
        self._starts, self._places = set[asyncio.Task[None]](), 0

    @contextmanager
    def admitting(self, owner: str) -> Iterator[None]:
        """A place in the queue, which is taken before a request's body is read."""
        if self.admitted[owner] >= self._most_admitted:
            raise LimitError("waiting_requests", f"{self._most_admitted} such requests are under way; try again later")
        self.admitted[owner] += 1
        try:
            yield
        finally:
            self.admitted[owner] -= 1

    async def run(self, owner: str, task: Task[T], advance: Callable[[float], None] | None = None) -> T:
        """Raises what the task does. Cancelling this stops the task."""
        async with self._shares[owner]:
            taken = await self._take()
            taken.send(task)
            answer = asyncio.create_task(taken.answer(advance))
            try:
                await self._watch(taken, answer)
            except asyncio.CancelledError:
                taken.send(worker.STOP)
                await asyncio.wait([answer], timeout=GRACE_SECONDS)
                raise
            finally:
                self._give_back(taken, answer)
        kind, value = answer.result()
        if kind == "error":
            raise self._out_of_memory() if isinstance(value, MemoryError) else value
        result: T = value
        return result

    def grow(self) -> None:
        if self._places < self.size:
            self._places += 1
            self._starts.add(start := asyncio.create_task(self._start()))
            start.add_done_callback(self._starts.discard)

    async def close(self) -> None:
        for start in self._starts:
            start.cancel()
        await asyncio.gather(*self._starts, return_exceptions=True)
        for each in self._workers:
            each.kill()
        await asyncio.gather(*(each.process.wait() for each in self._workers))

    async def _start(self) -> None:
        try:
            self._workers.add(started := await _Worker.start(self.lane))
        except OSError as error:  # The machine has no process or file to spare. One request fails, and none hangs.
            self._idle.put_nowait(error)
            return
        started.send(self.lane.warm_up)
        await started.answer()
        self._idle.put_nowait(started)

    async def _take(self) -> _Worker:
        """Whichever is free first: one that is busy now, or a new one."""
        for _ in range(self.size + 1):
            if self._idle.empty():
                self.grow()
            if isinstance(taken := await self._idle.get(), _Worker) and taken.process.returncode is None:
                return taken
            self._replace(taken)
        raise WorkerDiedError("no worker would start")

    async def _watch(self, taken: _Worker, answer: asyncio.Task[Any]) -> None:
        deadline, ticks = monotonic() + self._seconds, count(1)
        while not (await asyncio.wait([answer], timeout=WATCH_SECONDS))[0]:
            used = taken.memory if next(ticks) % 10 else await asyncio.to_thread(taken.memory_with_children)
            if used > self._memory:
                raise self._out_of_memory()
            if monotonic() > deadline:
                raise LimitError(self.lane.seconds, f"this takes more than {self._seconds} s")

    def _give_back(self, taken: _Worker, answer: asyncio.Task[Any]) -> None:
        sound = answer.done() and not answer.cancelled() and taken.process.returncode is None
        if sound and taken.memory < (self._memory if self.lane.keeps_memory else self._memory / 4):
            self._idle.put_nowait(taken)
        else:
            answer.cancel()
            self._replace(taken)

    def _replace(self, lost: _Worker | OSError) -> None:
        if isinstance(lost, _Worker):
            self._workers.discard(lost)
            lost.kill()
        self._places -= 1
        self.grow()

    def _out_of_memory(self) -> LimitError:
        return LimitError(self.lane.memory, f"this needs more than {format_bytes(self._memory)} of memory")
