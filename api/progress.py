"""How a long task tells its caller how far it is."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Progress = Callable[[float, float], None]
"""It is called with how much is done, and of how much."""

TRACING: ContextVar[Progress | None] = ContextVar("tracing", default=None)
"""Who is told, while a function is traced, that it is still going. Its length is not known, so that is 0 of 1."""


def ignored(done: float, total: float) -> None:
    """Stands in where nobody follows a task."""


@contextmanager
def tracing_reported(progress: Progress | None) -> Iterator[None]:
    outer = TRACING.set(progress)
    try:
        yield
    finally:
        TRACING.reset(outer)
