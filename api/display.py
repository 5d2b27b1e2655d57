"""Tables for people: as text on a terminal, and as HTML in a notebook. What is in a cell is never markup."""

import sys
from collections.abc import Iterable, Sequence
from html import escape
from io import StringIO
from typing import Any, NamedTuple

_CELL_STYLE = "text-align: left; white-space: pre-wrap"


class Table(NamedTuple):
    """Rows under a title. Without a header, the first cell of each row is its label."""

    title: str
    rows: Iterable[Sequence[object]]
    header: Sequence[str] = ()


class Caution(NamedTuple):
    """A warning, which a command writes to standard error."""

    text: str

    def __str__(self) -> str:
        return f"warning: {self.text}"


Section = Table | Caution | str


class Displayed:
    """An answer that prints as its command's tables, and shows as HTML in a notebook."""

    __slots__ = ()

    def sections(self) -> Iterable[Section]:
        """Returns the tables and the lines that describe it."""
        raise NotImplementedError

    def __str__(self) -> str:
        return as_text(self.sections())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        return as_html(self.sections())


def printable(name: str) -> str:
    """Spells out a name that has control characters."""
    return name if name.isprintable() else repr(name)


def as_text(sections: Iterable[Section], printed: bool = False) -> str:
    """Only text that is `printed` to a terminal has styles, and is folded to fit.

    >>> print(as_text([Table("Keys", [("n", 918), ("noise", "[low]")]), "OK"]))
    Keys
      n      918
      noise  [low]
    OK
    """
    terminal = printed and sys.stdout.isatty()
    return "\n".join(_text(each, terminal) if isinstance(each, Table) else str(each) for each in sections)


def _text(table: Table, terminal: bool) -> str:
    from rich import table as layout
    from rich.console import Console
    from rich.padding import Padding
    from rich.text import Text

    cells = [[Text(str(cell)) for cell in row] for row in table.rows]
    names = table.header or [""] * max(map(len, cells), default=0)
    columns = [layout.Column(Text(name), overflow="fold") for name in names]
    grid = layout.Table(*columns, box=None, show_header=bool(table.header), header_style="dim", pad_edge=False)
    for row in cells:
        if not table.header:
            row[0].stylize("dim")
        grid.add_row(*row)
    console = Console() if terminal else Console(file=StringIO(), width=400, color_system=None, force_jupyter=False)
    with console.capture() as captured:
        if table.title:
            console.print(Text(table.title, style="bold"))
        console.print(Padding(grid, (0, 0, 0, 2 if table.title else 0), expand=False))
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def as_html(sections: Iterable[Section]) -> str:
    """The classes keep a notebook from reading text between dollar signs as a formula."""
    parts = (_html(each) if isinstance(each, Table) else _element("p", each) for each in sections if each != "")
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _html(table: Table) -> str:
    first = "td" if table.header else "th"
    head = "".join(_element("th", name) for name in table.header)
    rows = (_element(first, label) + "".join(_element("td", cell) for cell in cells) for label, *cells in table.rows)
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    title, head = f"<p><strong>{escape(table.title)}</strong></p>", head and f"<thead><tr>{head}</tr></thead>"
    return f'{title}<table style="margin-left: 0">{head}<tbody>{body}</tbody></table>'


def _element(tag: str, content: object) -> str:
    return f'<{tag} style="{_CELL_STYLE}">{escape(str(content))}</{tag}>'
