"""Progress bars on standard error, for a terminal or a notebook."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread
from time import monotonic
from typing import TYPE_CHECKING

from lathe.errors import SettingError
from lathe.progress import Progress

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

PATIENCE_SECONDS = 1.5
"""A call from Python that takes less shows no bar."""
REDRAW_SECONDS = 0.25
_CELLS = 30


@contextmanager
def bar(description: str, delay: float = 0) -> Iterator[Progress]:
    """Shows a bar once its block has run for `delay` seconds, and wipes it at the end. It pulses until some of the work
    is done. Where standard error is a file or a pipe, it shows nothing."""
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    if not (in_notebook or (sys.stderr and sys.stderr.isatty())):
        yield lambda done, total: None
        return
    share, ended, start = [0.0], Event(), monotonic()

    def draw() -> None:
        if not ended.wait(delay):
            with (_in_notebook if in_notebook else _on_terminal)(description) as show:
                show(share[0], monotonic() - start)
                while not ended.wait(REDRAW_SECONDS):
                    show(share[0], monotonic() - start)

    (drawer := Thread(target=draw, daemon=True)).start()
    try:
        yield lambda done, total: share.__setitem__(0, done / total if total else 0)
    finally:
        ended.set()
        drawer.join()


@contextmanager
def reporting(description: str, progress: Progress | bool) -> Iterator[Progress | None]:
    """Follows a `progress` argument: True for a bar if the work is long, False for nothing, or the user's callback."""
    if progress is True:
        with bar(description, PATIENCE_SECONDS) as advance:
            yield advance
    elif progress is False or callable(progress):
        yield progress or None
    else:
        raise SettingError("progress", f"must be True, False or a function of done and total, not {progress!r}")


@contextmanager
def _on_terminal(description: str) -> Iterator[Progress]:
    """Yields a function that draws a share of the work, and the seconds so far."""
    with _rich_bar() as shown:
        task = shown.add_task(description, total=None, time="")
        yield lambda share, seconds: shown.update(
            task, completed=share, total=1 if share else None, time=_clock(seconds)
        )


def _rich_bar() -> "Bar":
    from rich.console import Console
    from rich.progress import BarColumn, TaskProgressColumn, TextColumn
    from rich.progress import Progress as Bar

    name, time = TextColumn("{task.description}", markup=False), TextColumn("{task.fields[time]}", "progress.elapsed")
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    return Bar(name, BarColumn(), TaskProgressColumn(), time, console=console, transient=True, redirect_stdout=False)


@contextmanager
def _in_notebook(description: str) -> Iterator[Progress]:
    """Does the same in a cell, which knows no cursor movement but the carriage return."""

    def write(line: str) -> None:
        print(f"\r{line:{len(description) + _CELLS + 16}}\r", end="", file=sys.stderr, flush=True)

    try:
        yield lambda share, seconds: write(
            f"{description} {'█' * round(share * _CELLS):░<{_CELLS}} {share:4.0%} {_clock(seconds)}"
        )
    finally:
        write("")


def _clock(seconds: float) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02}"
