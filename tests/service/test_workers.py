"""Workers are held to their limits, can be stopped, and are replaced. The queue of jobs survives them."""

import asyncio
from pathlib import Path

import psutil
import pytest
from support import worker_tasks as tasks
from support.servers import gone

from lathe.service.evaluator import Machines
from lathe.service.limits import Limits
from lathe.service.pool import Lane, Pool
from lathe.service.refusals import LimitError, WorkerDiedError
from lathe.service.runner import MOST_CRASHES, Runner
from lathe.service.store import Store


@pytest.fixture
def with_pool(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(tasks.__file__).parent.parent), prepend=":")

    def run(scenario, shared=False, **limits):
        async def main():
            pool = Pool(Lane("test", tasks.pid, "search_seconds"), Limits(**{"workers": 1} | limits), shared)
            try:
                await asyncio.wait_for(scenario(pool), 60)
            finally:
                await pool.close()

        asyncio.run(main())

    return run


async def started(pool, task, owner="a"):
    reported = asyncio.Event()
    running = asyncio.create_task(pool.run(owner, task, lambda _: reported.set()))
    await reported.wait()
    return running


@pytest.mark.parametrize(
    ("task", "limits", "error", "message"),
    [
        (tasks.stubborn, {"search_seconds": 3}, LimitError, "more than 3 s .*search_seconds"),
        (tasks.greedy, {"memory": 150_000_000}, LimitError, "more than 150 MB of memory"),
        (tasks.greedy_child, {"memory": 150_000_000}, LimitError, "more than 150 MB of memory"),
        (tasks.fatal, {}, WorkerDiedError, "status 9"),
    ],
)
def test_a_worker_that_goes_too_far_is_replaced(with_pool, task, limits, error, message):
    async def scenario(pool):
        first = psutil.Process(await pool.run("a", tasks.pid))
        with pytest.raises(error, match=message):
            await pool.run("a", task)
        assert await pool.run("a", tasks.pid) != first.pid
        assert gone([first])

    with_pool(scenario, **limits)


@pytest.mark.parametrize(("task", "kept"), [(tasks.polite, True), (tasks.stubborn, False)])
def test_a_cancelled_task_stops_with_all_that_it_started(with_pool, monkeypatch, task, kept):
    monkeypatch.setattr("lathe.service.pool.GRACE_SECONDS", 30 if kept else 0.1)

    async def scenario(pool):
        first, running = await pool.run("a", tasks.pid), await started(pool, task)
        children = psutil.Process(first).children()
        running.cancel()
        assert (await pool.run("a", tasks.pid) == first) == kept
        assert len(children) == (not kept) and gone(children)

    with_pool(scenario)


def test_one_token_cannot_take_every_worker_or_every_place(with_pool):
    async def scenario(pool):
        hogs = [await started(pool, tasks.polite), asyncio.create_task(pool.run("a", tasks.polite))]
        assert await pool.run("b", tasks.pid)
        with pool.admitting("a"), pool.admitting("b"), pytest.raises(LimitError, match="waiting_requests"):
            pool.admitting("a").__enter__()
        for each in hogs:
            each.cancel()
        await asyncio.wait(hogs)

    with_pool(scenario, shared=True, workers=2, waiting_requests=1)


class DyingPool:
    size = share = 1

    def __init__(self):
        self.owners = []

    async def run(self, owner, *_):
        self.owners.append(owner)
        raise WorkerDiedError("a worker ended with status -11")


def queue(store, *owners):
    for owner in owners:
        with store.scratch() as inputs:
            inputs.touch()
            yield store.add_job(owner, "program", "keys", inputs, 0)["id"]


def test_tokens_take_turns_and_a_job_that_kills_its_worker_fails_in_the_end(tmp_path):
    store, pool = Store(tmp_path, 10**9), DyingPool()
    *_, last = queue(store, "a", "a", "b")

    async def scenario():
        Runner(store, pool, 10**9, Machines(1, None)).resume()
        while store.job_counts() != {"failed": 3}:
            await asyncio.sleep(0)

    asyncio.run(asyncio.wait_for(scenario(), 30))
    assert pool.owners == ["a", "b"] * MOST_CRASHES + ["a"] * MOST_CRASHES
    assert "status -11" in store.job("b", last)["error"]


def test_a_job_that_kills_its_server_fails_in_the_end(tmp_path):
    store = Store(tmp_path, 10**9)
    [job] = queue(store, "a")
    idle = DyingPool()
    idle.size = 0
    for _ in range(MOST_CRASHES):
        assert store.job("a", job)["state"] == "queued"
        store.update_job(job, state="running")
        store.close()
        store = Store(tmp_path, 10**9)
        Runner(store, idle, 10**9, Machines(1, None)).resume()
    assert store.job("a", job)["state"] == "failed"
