"""The limit that Linux's control groups, of version 1 or 2, put on this process's memory."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath
from time import monotonic

PROCESS = Path("/proc/self")
REMEMBERED_SECONDS = 10
"""How long the limit is cached. Reading it takes as long as a bootstrap, and every evaluation asks for it."""
_LIMIT_FILES = {"cgroup2": "memory.max", "cgroup": "memory.limit_in_bytes"}


def memory_limit() -> int | None:
    """The tightest limit of this process's group and of all its ancestors, or None if there is none."""
    return _limit_during(PROCESS, monotonic() // REMEMBERED_SECONDS)


@lru_cache(maxsize=1)
def _limit_during(process: Path, period: float) -> int | None:
    return min(_limits(process), default=None)


def _limits(process: Path) -> Iterator[int]:
    for folder, name in _groups(process):
        with suppress(OSError, ValueError):  # There is no such file, or it says "max".
            yield int((folder / name).read_bytes())
        # Version 1 also tells of the ancestors that a container hides.
        with suppress(OSError):
            stated = re.findall(rb"^hierarchical_memory_limit (\d+)", (folder / "memory.stat").read_bytes(), re.M)
            yield from map(int, stated)


def _groups(process: Path) -> Iterator[tuple[Path, str]]:
    """The folder of this process's group and of each mounted ancestor, with the name of its limit's file."""
    try:
        memberships, mounts = (
            (process / name).read_text("utf-8", "surrogateescape") for name in ("cgroup", "mountinfo")
        )
    except OSError:  # This is not Linux.
        return
    groups = {}
    for controllers, group in re.findall(r"^\d+:([^:\n]*):(.*)", memberships, re.M):
        if not controllers or "memory" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(group)
    for root, mount, kind in re.findall(r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) ", mounts, re.M):
        if group := groups.get(kind):
            # A container may mount only its own part of the tree.
            inner = group.relative_to(top) if group.is_relative_to(top := _unescaped(root)) else PurePosixPath()
            yield from ((Path(_unescaped(mount), each), _LIMIT_FILES[kind]) for each in (inner, *inner.parents))


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path)
