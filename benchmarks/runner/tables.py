"""The rows that benchmarks yield, and the Markdown tables that they form."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from benchmarks.runner.goals import Figure, at_least, times


@dataclass(frozen=True)
class Row:
    """One line of a table. Rows with the same column titles belong to the same table."""

    cells: Mapping[str, object]
    right: bool = True
    """Whether every result that was checked for this row was right."""
    peer: str = ""
    """The name and the version of the library that the row compares Lathe with."""
    ratio: float | None = None
    """What the row contributes to its benchmark's geometric mean."""

    @property
    def faults(self) -> list[str]:
        name = next(iter(self.cells.values()))
        missed = [
            f"{name}: {title} is {cell}"
            for title, cell in self.cells.items()
            if isinstance(cell, Figure) and not cell.met
        ]
        return missed + [f"{name}: a result is wrong"] * (not self.right)


def line(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def heading(titles: Sequence[str]) -> str:
    return f"{line(titles)}\n{'|---' * len(titles)}|"


def markdown(rows: Iterable[Row]) -> str:
    """Writes a table for each set of column titles, and leaves out the columns that are empty in every row."""
    groups: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row.cells), []).append(row)
    tables = []
    for titles, group in groups.items():
        used = [title for title in titles if any(str(row.cells[title]) for row in group)]
        tables.append("\n".join([heading(used), *(line(row.cells[title] for title in used) for row in group)]))
    return "\n\n".join(tables)


def summary(rows: Iterable[Row], goal: float | None) -> Figure | None:
    """States the geometric mean of the rows' ratios, if there are several."""
    if len(ratios := [row.ratio for row in rows if row.ratio is not None]) < 2:
        return None
    mean = at_least(geometric_mean(ratios), goal)
    return Figure(
        f"The geometric mean of these {len(ratios)} ratios is {mean}, and the least is {times(min(ratios))}.", mean.met
    )
