"""Runs the lattice estimator in a pool of subprocesses, with a time limit for each attack."""

import contextlib
import importlib.util
import json
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import psutil

from lathe.errors import InputError, SettingError, check_count
from lathe.optimizer.processes import kill_tree
from lathe.optimizer.security.estimate import ATTACKS, Cost, Estimate
from lathe.optimizer.security.lwe import Lwe, block_length, tuniform_bound_log2
from lathe.spelling import setting

START_SECONDS = 300.0
_HOW_TO_GET = {
    "estimator": "The lattice estimator was not found. Get it with "
    "`git clone https://github.com/malb/lattice-estimator`, and pass that folder as {estimator}.",
    "sage": 'Sage was not found. Run `pip install ".[estimator]"` in a clone of Lathe, '
    "or put SageMath's `sage` on the PATH.",
}


def _how_to_get(missing: str) -> str:
    return _HOW_TO_GET[missing].format(estimator=setting("estimator"))


def _python_with_sage() -> list[str]:
    """This Python if it has Sage, or else SageMath's own if there is one."""
    sage = None if importlib.util.find_spec("sage") else shutil.which("sage")
    return [sage, "-python"] if sage else [sys.executable]


class _Worker:
    """One estimator process, started again after it is killed or crashes."""

    def __init__(self, checkout: Path | None) -> None:
        script = Path(__file__).with_name("worker.py")
        self._command = [*_python_with_sage(), str(script), *([str(checkout)] if checkout else [])]
        self._process: subprocess.Popen[str] | None = None
        self._resources = contextlib.ExitStack()
        self._lock = threading.Lock()
        self._cancelled = False

    def start(self) -> dict[str, str]:
        """Starts the process, and returns its description of the estimator."""
        with self._lock:
            if self._cancelled:
                raise InterruptedError
            self._log = self._resources.enter_context(tempfile.TemporaryFile("w+", errors="replace"))  # noqa: SIM115
            # In a session of its own, so that Ctrl-C reaches only this process.
            self._process = self._resources.enter_context(
                subprocess.Popen(
                    self._command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=self._log,
                    text=True,
                    start_new_session=True,
                )
            )
        reply = self._receive(START_SECONDS)
        if "missing" in reply:
            raise InputError("\n".join(_how_to_get(name) for name in reply["missing"]))
        if "estimator" not in reply:
            raise InputError(f"the lattice estimator did not start: {reply.get('detail', reply['cost'])}")
        return dict(reply["estimator"])

    def ask(self, request: dict[str, Any], time_limit: float) -> dict[str, Any]:
        if self._process is None:
            self.start()
        assert self._process and self._process.stdin
        with contextlib.suppress(OSError):  # The missing reply tells of a dead process.
            print(json.dumps(request), file=self._process.stdin, flush=True)
        return self._receive(time_limit)

    def _receive(self, time_limit: float) -> dict[str, Any]:
        assert self._process and self._process.stdout
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            self._kill()

        timer = threading.Timer(min(time_limit, threading.TIMEOUT_MAX), expire)
        timer.daemon = True
        timer.start()
        try:
            line = next((line for line in self._process.stdout if line.startswith("{")), "")
        finally:
            timer.cancel()
        timer.join()
        if line and not expired.is_set():
            return dict(json.loads(line))
        self._log.seek(0)
        last_words = self._log.read().strip().rpartition("\n")[2]
        self.stop()
        return {"cost": "timeout"} if expired.is_set() else {"cost": "error", "detail": last_words or "it crashed"}

    def _kill(self) -> None:
        with self._lock, contextlib.suppress(psutil.NoSuchProcess):
            if self._process:
                kill_tree(psutil.Process(self._process.pid))  # With all that a `sage` script has started.

    def cancel(self) -> None:
        """Kills the process for good. Any thread may call this."""
        self._cancelled = True
        self._kill()

    def stop(self) -> None:
        self._kill()
        with self._lock, contextlib.suppress(OSError):
            self._process = None
            self._resources.close()


class EstimatorPool:
    """Up to `jobs` estimator processes, none of which outlives the `with` block."""

    description: dict[str, str]

    def __init__(self, checkout: Path | None, jobs: int, time_limit: float) -> None:
        check_count("jobs", jobs, 1)
        if not time_limit > 0:
            raise SettingError("time_limit", f"must be a positive number of seconds, not {time_limit}")
        if checkout is not None and not (checkout / "estimator" / "__init__.py").is_file():
            raise InputError(f"{checkout} has no estimator/__init__.py. {_how_to_get('estimator')}")
        self._time_limit = time_limit
        self._workers = [_Worker(checkout and checkout.resolve()) for _ in range(jobs)]
        self._idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(jobs)

    def __enter__(self) -> Self:
        try:
            self.description = self._workers[0].start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.cancel()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.stop()

    def estimate(self, lwes: Iterable[Lwe]) -> Iterator[Estimate]:
        """Runs every attack on each problem, and yields the estimates as they finish."""
        for future in as_completed([self._threads.submit(self._attack, lwe) for lwe in lwes]):
            yield future.result()

    def _attack(self, lwe: Lwe) -> Estimate:
        bound = tuniform_bound_log2(lwe.log2_std, lwe.log2_modulus) if lwe.noise == "tuniform" else None
        request = {**asdict(lwe), "tuniform_bound_log2": bound, "block": block_length(lwe.secret)}
        worker = self._idle.get()
        try:
            replies = {attack: worker.ask({**request, "attack": attack}, self._time_limit) for attack in ATTACKS}
        finally:
            self._idle.put(worker)
        costs: dict[str, Cost] = {attack: reply["cost"] for attack, reply in replies.items()}
        errors = {attack: reply["detail"] for attack, reply in replies.items() if "detail" in reply}
        return Estimate(lwe, lwe, costs, errors)
