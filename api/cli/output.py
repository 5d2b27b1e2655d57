"""What commands print. Results go to standard output; progress and warnings go to standard error."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console


def _console() -> "Console":
    """Text is never markup, and output that is not for a terminal is not folded to fit one."""
    from rich.console import Console

    width = None if sys.stdout.isatty() else 400
    return Console(width=width, markup=False, emoji=False, highlight=False)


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
