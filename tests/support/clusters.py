"""A Dask scheduler and one-thread workers on loopback, started as users start them."""

import json
import os
import subprocess
import sys
import time

import distributed


class Cluster:
    def __init__(self, folder, workers):
        self._folder, self._processes, self.workers = folder, [], []
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", file)
        deadline = time.monotonic() + 120
        while not (file.exists() and file.read_text().endswith("}")):
            assert time.monotonic() < deadline, "the scheduler did not start"
            time.sleep(0.1)
        self.address = json.loads(file.read_text())["address"]
        for _ in range(workers):
            self.add_worker()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.wait()

    def add_worker(self, **environment):
        name = str(len(self.workers))
        options = "--nthreads", "1", "--no-nanny", "--memory-limit", "0", "--name", name
        self.workers.append(self._start("worker", self.address, *options, **environment))
        deadline = time.monotonic() + 120
        with distributed.Client(self.address, set_as_default=False) as client:
            while name not in [str(each["name"]) for each in client.scheduler_info(n_workers=-1)["workers"].values()]:
                assert time.monotonic() < deadline, "the worker did not start"
                time.sleep(0.1)

    def _start(self, *arguments, **environment):
        loopback = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        command = [sys.executable, "-m", "dask", *map(str, arguments), *loopback]
        with (self._folder / "log").open("ab") as log:
            process = subprocess.Popen(command, cwd=self._folder, env=os.environ | environment, stderr=log)
        self._processes.append(process)
        return process
