"""Takes jobs from the queue to the workers. Tokens take turns."""

import asyncio
import json
import logging
from collections import Counter
from dataclasses import dataclass
from functools import partial
from time import time

from lathe.errors import LatheError
from lathe.service import evaluator
from lathe.service.pool import Pool
from lathe.service.records import UNFINISHED, Job
from lathe.service.refusals import WorkerDiedError
from lathe.service.store import Row, Store

MOST_CRASHES = 5
"""A job that was running at this many deaths of its worker or its server may be their cause, and fails."""

log = logging.getLogger("uvicorn.error")


@dataclass
class _Running:
    owner: str
    task: asyncio.Task[None]
    progress: float = 0


class Runner:
    def __init__(self, store: Store, pool: Pool, memory: int, machines: evaluator.Machines) -> None:
        self._store, self._pool, self._memory, self._machines = store, pool, memory, machines
        self._running, self._served, self._closed = dict[str, _Running](), dict[str, float](), False

    def resume(self) -> None:
        """A job that is marked as running was so when a server died."""
        for job in self._store.running():
            self._crashed(job, "its server ended")
        self.advance()

    def advance(self) -> None:
        """Starts whatever can start."""
        while not self._closed and len(self._running) < self._pool.size:
            held = Counter(each.owner for each in self._running.values())
            ready = [job for job in self._store.next_jobs() if held[job["owner"]] < self._pool.share]
            if not ready:
                return
            job = min(ready, key=lambda each: self._served.get(each["owner"], 0))
            self._served[job["owner"]] = time()
            self._store.update_job(job["id"], state="running", started=time(), attempts=job["attempts"] + 1)
            self._running[job["id"]] = _Running(job["owner"], task := asyncio.create_task(self._run(job)))
            task.add_done_callback(partial(self._ended, job["id"]))

    def cancel(self, job: Row) -> None:
        """A job that has finished stays as it is."""
        if job["state"] in UNFINISHED:
            self._store.abandon_job(job["id"], "cancelled")
            if running := self._running.get(job["id"]):
                running.task.cancel()

    def describe(self, job: Row) -> Job:
        running = self._running.get(job["id"]) if job["state"] == "running" else None
        progress = running.progress if running else float(job["state"] == "done")
        return Job.model_validate({**job, "progress": progress, "seconds": json.loads(job["seconds"])})

    async def close(self) -> None:
        """What is running goes back to the queue, with no crash held against it."""
        self._closed = True
        for job in self._store.running():
            self._store.update_job(job["id"], state="queued")
        for each in self._running.values():
            each.task.cancel()
        await asyncio.gather(*(each.task for each in self._running.values()), return_exceptions=True)

    async def _run(self, job: Row) -> None:
        store, id, owner = self._store, job["id"], job["owner"]
        paths = store.path(owner, "programs", job["program"]), store.path(owner, "keys", job["keys"]), store.inputs(id)
        files = store.file(owner, "programs", job["program"]), store.file(owner, "keys", job["keys"])
        spare = (self._memory - sum(file["memory"] for file in files if file)) // 2
        with store.scratch() as result:
            task = partial(
                evaluator.evaluate, evaluator.Assignment(*paths, result, self._machines, self._memory, spare)
            )
            try:
                seconds = await self._pool.run(owner, task, partial(setattr, self._running[id], "progress"))
                store.finish_job(id, result, seconds)
            except WorkerDiedError as error:
                self._crashed(job, str(error))
            except LatheError as error:
                store.abandon_job(id, "failed", str(error))
            except Exception:
                log.exception("job %s failed", id)
                store.abandon_job(id, "failed", "Lathe failed on this job; the server's log has the cause")

    def _crashed(self, job: Row, cause: str) -> None:
        if (crashes := job["crashes"] + 1) < MOST_CRASHES:
            self._store.update_job(job["id"], state="queued", crashes=crashes)
        else:
            self._store.abandon_job(job["id"], "failed", f"it was interrupted {crashes} times; at the last, {cause}")

    def _ended(self, id: str, _: object) -> None:
        del self._running[id]
        self.advance()
