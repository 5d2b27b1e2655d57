"""Ends subprocesses, on every operating system."""

from contextlib import suppress

import psutil


def kill_tree(process: psutil.Process) -> None:
    """Kills a process and all that it has started."""
    with suppress(psutil.NoSuchProcess):
        for each in (*process.children(recursive=True), process):
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                each.kill()
