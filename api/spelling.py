"""Names a setting or a command as its user writes it: in Python, on the command line, or over HTTP."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

Interface = Literal["python", "cli", "http"]

_INTERFACE = ContextVar[Interface]("interface", default="python")
_REPEATED_FLAGS = {
    "bounds": "bound",
    "params": "param",
    "output_ranges": "output_range",
    "files": "file",
    "include_dirs": "include_dir",
    "defines": "define",
    "allow_origins": "allow_origin",
    "limits": "limit",
}
"""Such a flag gives one entry of its mapping or list, so it is singular."""


@contextmanager
def speaking(interface: Interface) -> Iterator[None]:
    """Messages that are made within the block are for a user of that interface."""
    token = _INTERFACE.set(interface)
    try:
        yield
    finally:
        _INTERFACE.reset(token)


def interface() -> Interface:
    return _INTERFACE.get()


def setting(name: str, value: object = None) -> str:
    """The setting with that Python keyword, alone or given a value.

    >>> for interface in ("python", "cli", "http"):
    ...     with speaking(interface):
    ...         print(setting("p_fail", "2^-40"), setting("reusable", True), setting("bounds", {"ks_level": 3}))
    p_fail="2^-40" reusable=True bounds={"ks_level": 3}
    --p-fail 2^-40 --reusable --bound ks_level=3
    p_fail=2^-40 reusable=true bounds={"ks_level": 3}
    """
    if (interface := _INTERFACE.get()) == "cli":
        flag = "--" + _REPEATED_FLAGS.get(name, name).replace("_", "-")
        if isinstance(value, Mapping):
            return " ".join(f"{flag} {key}={each}" for key, each in value.items())
        return flag if value is None or value is True else f"{flag} {value}"
    if value is None:
        return name
    bare = isinstance(value, bool if interface == "python" else str)
    return f"{name}={value if bare else json.dumps(value)}"


def settings(values: Mapping[str, object]) -> str:
    """Several settings with their values, as they are given together."""
    separator = {"python": ", ", "cli": " ", "http": "&"}[interface()]
    return separator.join(setting(name, value) for name, value in values.items())


def command(name: str) -> str:
    """One that every interface has.

    >>> command("optimize")
    'lathe.optimize'
    """
    return {"python": f"lathe.{name}", "cli": f"`lathe {name}`", "http": f"/v1/{name}"}[_INTERFACE.get()]
