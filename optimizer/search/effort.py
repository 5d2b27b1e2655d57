"""Counts how much of their spaces some searches had to look at."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class Effort:
    points: float = 0
    """The choices of all parameters of one set that were open to the searches."""
    tried: int = 0
    """The choices, or ranges of n, whose failure probability was added up. Bounds ruled out all the rest."""


_EFFORT = ContextVar[Effort | None]("effort", default=None)


@contextmanager
def counting() -> Iterator[Effort]:
    token = _EFFORT.set(effort := Effort())
    try:
        yield effort
    finally:
        _EFFORT.reset(token)


def counted() -> Effort | None:
    """Returns the `Effort` that a search adds to, or None if nothing is being counted."""
    return _EFFORT.get()
