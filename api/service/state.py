"""All that one running service holds, and the way from a request to a worker."""

import asyncio
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar

from starlette.requests import ClientDisconnect, Request

from lathe.curves import Curves
from lathe.service import tasks
from lathe.service.cache import Cache
from lathe.service.evaluator import Machines
from lathe.service.limits import Limits
from lathe.service.pool import Lane, Pool, Task
from lathe.service.records import FileKind
from lathe.service.runner import Runner
from lathe.service.store import Row, Store
from lathe.spelling import Interface

T = TypeVar("T")

_LANES = (
    Lane("search", tasks.warm_search, "search_seconds", niceness=0),
    Lane("curves", tasks.warm_nothing, "curves_seconds"),
    Lane("compile", tasks.warm_nothing, "compile_seconds"),
    Lane("uploads", tasks.warm_nothing, "compile_seconds", "job_memory"),
    Lane("jobs", tasks.warm_nothing, "job_seconds", "job_memory", "running_jobs", niceness=10, keeps_memory=True),
)


class Service:
    def __init__(self, folder: Path, limits: Limits, shared: bool, machines: Machines) -> None:
        self.limits, self.store = limits, Store(folder, limits.storage)
        self.pools = {lane.name: Pool(lane, limits, shared) for lane in _LANES}
        self.runner = Runner(self.store, self.pools["jobs"], limits.job_memory, machines)
        self.optima, self.curves, self.pictures = Cache[bytes](8192), Cache[Curves](64), Cache[bytes](64)

    def start(self) -> None:
        self.pools["search"].grow()
        self.runner.resume()

    async def close(self) -> None:
        await self.runner.close()
        await asyncio.gather(*(pool.close() for pool in self.pools.values()))
        self.store.close()


class Call:
    """One request, whose token has been accepted."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.service: Service = request.app.state.service
        self.owner: str = request.scope["user"]
        self.store: Store = self.service.store
        self.limits: Limits = self.service.limits
        self.guest: Row | None = request.scope.get("guest")
        """The guest token that it came with, if any. It then acts for `owner`, and sees only what is the guest's."""
        self.guest_id: str | None = self.guest and self.guest["id"]

    def file(self, kind: FileKind, id: str) -> Row | None:
        """Finds a file that the caller may read and delete."""
        if self.guest_id:
            return next(iter(self.store.guest_files(self.guest_id, kind, id)), None)
        return self.store.file(self.owner, kind, id)

    def files(self, kind: FileKind) -> list[Row]:
        return self.store.guest_files(self.guest_id, kind) if self.guest_id else self.store.files(self.owner, kind)

    def usable(self, kind: Literal["programs", "keys"], id: str) -> Row | None:
        """Finds a file that the caller may run jobs with. A guest token names its program, and perhaps its keys."""
        if self.guest and (lent := self.guest["program" if kind == "programs" else "keys"]):
            return self.store.file(self.owner, kind, id) if id == lent else None
        return self.file(kind, id)

    def job(self, id: str) -> Row | None:
        found = self.store.job(self.owner, id)
        return found if found and self.guest_id in (None, found["guest"]) else None

    async def run(self, lane: str, task: Task[T]) -> T:
        """Stops the task if the client leaves. The body must have been read."""
        interface: Interface = "cli" if self.request.headers.get("lathe-spelling") == "cli" else "http"
        work = asyncio.create_task(self.service.pools[lane].run(self.owner, partial(tasks.spoken, interface, task)))
        departure = asyncio.create_task(self._departure())
        try:
            await asyncio.wait([work, departure], return_when=asyncio.FIRST_COMPLETED)
        finally:
            departure.cancel()
            if work.cancel():
                await asyncio.wait([work])
        if work.cancelled():
            raise ClientDisconnect
        return work.result()

    def queued(self, lane: str) -> AbstractContextManager[None]:
        return self.service.pools[lane].admitting(self.owner)

    async def _departure(self) -> None:
        while (await self.request.receive())["type"] != "http.disconnect":
            pass
