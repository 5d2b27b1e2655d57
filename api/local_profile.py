"""The profile of the machine at hand, by which reports also predict times. It never chooses a parameter.

It is measured on first need, and kept in the user's cache folder.
"""

import os
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from lathe.datasets.profiles import Profile, profile
from lathe.errors import InputError
from lathe.optimizer.atomic_files import write_atomically

SWITCH_VARIABLE = "LATHE_PREDICT_HERE"


def local_profile() -> Profile | None:
    """Returns None if the environment turns it off, or if the kernels cannot run, as for lack of memory."""
    if _turned_off():
        return None
    try:
        return _kept_or_measured(_cache_file())
    except (InputError, MemoryError):
        return None


def replace_local_profile(better: Profile) -> None:
    """Keeps the result of a whole calibration in place of the quick one."""
    if not _turned_off():
        _keep(_cache_file(), better)
        _kept_or_measured.cache_clear()


def _turned_off() -> bool:
    return os.environ.get(SWITCH_VARIABLE) == "0"


def _cache_file() -> Path | None:
    """Machines may share a home folder, so the name depends on the processor. A user may have no home at all."""
    from platformdirs import user_cache_path

    from lathe.backend.machine import instruction_set, processor

    identity = repr((processor(), instruction_set(), _kernels()))
    with suppress(RuntimeError):
        if (folder := user_cache_path("lathe")).is_absolute():
            return folder / f"profile-{sha256(identity.encode()).hexdigest()[:16]}.json"
    return None


@cache
def _kernels() -> tuple[str, str]:
    """Between releases, only the shipped profile shows that a kernel has changed."""
    return version("lathe-fhe"), profile("lathe").as_text()


@cache
def _kept_or_measured(path: Path | None) -> Profile:
    if path:
        with suppress(OSError, ValueError):
            return Profile.model_validate_json(path.read_bytes())
    from lathe.backend.quick_calibration import scaled_to_this_machine

    measured = scaled_to_this_machine(profile("lathe"))
    _keep(path, measured)
    return measured


def _keep(path: Path | None, kept: Profile) -> None:
    """Where nothing can be written, each process measures again."""
    if path:
        with suppress(OSError, InputError):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, [kept.as_text().encode()], lambda _: None)
