"""The threads, the vector instructions and the memory of this computer."""

import os
import platform
import re
import sys
import time
from functools import cache, lru_cache
from pathlib import Path

import psutil

from lathe.backend import _native, cgroups
from lathe.errors import InputError, check_count
from lathe.optimizer.quantities import format_bytes
from lathe.spelling import setting

INSTRUCTION_SET_VARIABLE = "LATHE_INSTRUCTION_SET"
MOST_THREADS = 1024
NEGLIGIBLE_BYTES = 2**20
"""Free memory is not checked for a run that needs less than this, since asking would slow it."""
READING_SECONDS = 0.05
"""A reading of the free memory is reused for up to this long. One evaluation asks four times, which would take a tenth
of the time of a lone lookup.
"""


def thread_count(threads: int | None) -> int:
    if threads is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    check_count("threads", threads, 1, MOST_THREADS)
    return threads


def instruction_set() -> str:
    """Returns the widest instruction set that this processor has, unless the environment names another."""
    available = _native.instruction_sets()
    name = os.environ.get(INSTRUCTION_SET_VARIABLE) or available[0]
    if name not in available:
        raise InputError(f"{INSTRUCTION_SET_VARIABLE} is {name!r}, and this processor has {', '.join(available)}")
    return name


def processor() -> str:
    details = Path("/proc/cpuinfo").read_text(encoding="utf-8") if Path("/proc/cpuinfo").exists() else ""
    found = re.search(r"cpu family\s*: (\d+)\nmodel\s*: (\d+)\nmodel name\s*: (.*)", details)
    if found:
        return f"{found[3]} (family {found[1]}, model {found[2]})"
    if found := re.search(r"CPU implementer\s*: (\w+).*?CPU part\s*: (\w+)", details, re.S):
        return f"Arm (implementer {found[1]}, part {found[2]})"
    return platform.processor() or platform.machine()


def machine(threads: int | None = None, exact: bool = False) -> _native.Machine:
    found = _machine(thread_count(threads), instruction_set(), os.getpid())
    return found.with_exact_products() if exact else found


@cache
def _machine(threads: int, instructions: str, process: int) -> _native.Machine:
    """Returns a thread pool, which is cached for each process: a forked one has none of its parent's threads."""
    return _native.Machine(threads, instructions)


def peak_memory() -> int:
    """The most bytes that this process has had resident."""
    if sys.platform == "win32":
        return int(psutil.Process().memory_info().peak_wset)
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def total_memory() -> int:
    """Returns the machine's memory in bytes, or a container's limit if that is less."""
    total = psutil.virtual_memory().total
    return min(total, cgroups.memory_limit() or total)


def free_memory() -> int:
    """Returns the free bytes: the machine's, or what this process leaves of a container's limit or of `ulimit -v`."""
    return _free_memory(os.getpid(), time.monotonic() // READING_SECONDS)


@lru_cache(maxsize=1)
def _free_memory(pid: int, period: float) -> int:
    process, free = psutil.Process(pid), [psutil.virtual_memory().available]
    if (limit := cgroups.memory_limit()) is not None:
        free.append(limit - process.memory_info().rss)
    if sys.platform == "linux" and (space := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        free.append(space - process.memory_info().vms)
    return max(min(free), 0)


def host(threads: int | None) -> "_native.Host":
    """Returns the threads that the runtime may use, and the memory that is free now."""
    return machine(threads), max(free_memory(), NEGLIGIBLE_BYTES)


def require_memory(purpose: str, size: int) -> None:
    if size > NEGLIGIBLE_BYTES and size > (available := free_memory()):
        raise InputError(
            f"{purpose} would take {format_bytes(size)} of memory, but only {format_bytes(available)} is free; "
            f"to get smaller keys, compile with {setting('max_key_size')}"
        )
