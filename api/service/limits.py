"""What one request, job or token may use. docs/reference/http.md lists these."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Self

from lathe.backend.machine import total_memory
from lathe.errors import InputError, SettingError
from lathe.optimizer.quantities import byte_count

_UNITS_OF_BYTES = ("size", "memory", "storage")


@dataclass(frozen=True)
class Limits:
    request_size: int = 2**14
    source_size: int = 256 * 10**6
    upload_size: int = 16 * 10**9
    silence_seconds: int = 60
    search_seconds: int = 30
    curves_seconds: int = 300
    compile_seconds: int = 1800
    job_seconds: int = 7 * 86_400
    memory: int = 8 * 10**9
    job_memory: int = field(default_factory=lambda: total_memory() * 3 // 4)
    workers: int = 2
    running_jobs: int = 1
    waiting_requests: int = 256
    waiting_jobs: int = 1000
    storage: int = 100 * 10**9

    @classmethod
    def parse(cls, changes: Mapping[str, int | str]) -> Self:
        """
        >>> Limits.parse({"storage": "2GB", "search_seconds": 5}).storage
        2000000000
        """
        names, given = [each.name for each in fields(cls)], {}
        for name, value in ((name, str(value)) for name, value in changes.items()):
            if name not in names:
                raise SettingError("limits", f"there is no limit {name!r}; the names are {', '.join(names)}")
            if name.endswith(_UNITS_OF_BYTES):
                given[name] = byte_count(value)
            elif value.isdecimal() and 0 < float(value) < 10**9:
                given[name] = int(value)
            else:
                raise InputError(f"the limit {name} is a whole number from 1 to 999999999, not {value!r}")
        return cls(**given)
