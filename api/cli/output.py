"""What commands print. Results go to standard output; progress and warnings go to standard error."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from lathe.progress import Progress

if TYPE_CHECKING:
    from rich.console import Console


"""Takes how much is done, and of how much."""


def _console(stderr: bool = False) -> "Console":
    """Text is never markup, and output that is not for a terminal is not folded to fit one."""
    from rich.console import Console

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 400
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def print_json(value: Any) -> None:
    """Prints a pydantic model, or anything that `json` can. There is no NaN or infinity in JSON."""
    plain = value.model_dump(mode="json") if hasattr(value, "model_dump") else value
    print(json.dumps(plain, indent=2, allow_nan=False), flush=True)


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


def print_table(title: str, rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> None:
    """Prints rows under a title. Without a header, the first cell of each row is its label."""
    from rich.padding import Padding
    from rich.table import Column, Table
    from rich.text import Text

    cells = [[Text(str(cell)) for cell in row] for row in rows]
    names = header or [""] * max(map(len, cells), default=0)
    columns = [Column(Text(name), overflow="fold") for name in names]
    table = Table(*columns, box=None, show_header=bool(header), header_style="dim", pad_edge=False)
    for row in cells:
        if not header:
            row[0].stylize("dim")
        table.add_row(*row)
    console = _console()
    with console.capture() as captured:
        if title:
            console.print(Text(title, style="bold"))
        console.print(Padding(table, (0, 0, 0, 2 if title else 0), expand=False))
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


@contextmanager
def progress(description: str) -> Iterator[Progress]:
    """Shows a bar on standard error, if that is a terminal, while its block runs. It pulses until the first report."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
    from rich.progress import Progress as Bar

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Bar(*columns, console=_console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
