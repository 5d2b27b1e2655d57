"""Runs `lathe serve` as a process of its own, on a free port of the loopback address."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from tempfile import TemporaryFile

import httpx
import psutil


class Server:
    def __init__(self, process, log):
        self.process, self._log = process, log
        line = process.stdout.readline()
        assert line.startswith("Serving on http://127.0.0.1:"), self.log
        self.url = line.split()[2].rstrip(";")
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=120)

    @property
    def log(self):
        self._log.seek(0)
        return self._log.read()

    def workers(self, lane=""):
        return [each for each in psutil.Process(self.process.pid).children() if " ".join(each.cmdline()).endswith(lane)]


@contextmanager
def serving(*options, threads=1):
    def interruptible():  # A shell's background jobs inherit an ignored SIGINT.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    command = [sys.executable, "-m", "lathe", "serve", "--port", "0", "--threads", str(threads), *map(str, options)]
    with (
        TemporaryFile("a+") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, preexec_fn=interruptible) as process,
    ):
        try:
            server = Server(process, log)
            with server.http:
                yield server
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()


def schemathesis(server, folder, examples, *options):
    """Requests made from the service's own description, valid and not. Gives the outcome of the command."""
    # Whole curves take seconds each.
    (folder / "schemathesis.toml").write_text('[parameters]\n"query.precision" = "2"\n')
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()"]
    command += ["run", f"{server.url}/openapi.json", f"--checks={checks}", f"--max-examples={examples}", *options]
    command += ["--request-timeout=600", "--suppress-health-check=all"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, env=os.environ | {"NO_PROXY": "*"})


def problem(response, status):
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json"), (
        response.text
    )
    assert response.json()["status"] == status
    return response.json()


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return found


def gone(processes):
    def has_ended(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE  # In a container, nothing may reap an orphan.
        return True

    return eventually(lambda: all(map(has_ended, processes)), 20)
