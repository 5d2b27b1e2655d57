"""Splits the text of a table into rows of cells, whatever separates them."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from lathe.errors import InputError
from lathe.input_files.numerals import decimal_mark, is_numeral

_SEPARATORS = "\t;,"
"""In order of preference, since a comma may also be a decimal mark."""
_SAMPLE_LINES = 200


class Row(NamedTuple):
    line: int
    cells: list[str]
    """Without the spaces around each, and without empty ones at the end."""
    width: int
    """The number of cells as written, with those empty ones."""
    separator: str
    point_is_decimal: bool = True
    """It is not if the table may write thousands as in 9.100."""

    @property
    def text(self) -> str:
        return ", ".join(self.cells)[:40]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def place(self, column: int) -> str:
        return f"line {self.line}, column {column + 1}"


def read_rows(text: str, is_name: Callable[[str], bool]) -> list[Row]:
    """The rows that hold anything. The separator is the one that yields the most numbers and names."""
    lines = ["\n" if line.startswith("```") else line for line in io.StringIO(text, newline=None)]
    if stated := re.fullmatch(r'"?sep=([^"\n])"?\s*', lines[0], re.IGNORECASE):
        return list(_split(["\n", *lines[1:]], stated[1]))
    sample = list(islice(filter(str.strip, lines), _SAMPLE_LINES))

    def recognised(separator: str) -> int:
        cells = (cell.strip().strip('"') for line in sample for cell in line.split(separator))
        return sum(is_numeral(cell) or is_name(cell) for cell in cells)

    separator = max(_SEPARATORS, key=recognised)
    last = sample[-1].split() if sample else []
    if len(last) > 1 and all(map(is_numeral, last)) and not any(mark in sample[-1] for mark in "\t\u00a0\u2009\u202f"):
        return list(_split([f"{line.strip().removeprefix('# ')}\n" for line in lines], " "))  # As `np.savetxt` writes.
    return list(_split(lines, separator))


def with_points_judged(rows: list[Row]) -> list[Row]:
    """Doubts the points of a table that has decimal commas, or that has semicolons and no sure decimal point."""
    marks = {decimal_mark(cell) for row in rows for cell in row.cells if "," in cell or row.separator == ";"}
    in_doubt = "," in marks or (rows[0].separator == ";" and "." not in marks)
    return [row._replace(point_is_decimal=False) for row in rows] if in_doubt else rows


def _split(lines: list[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Row(line, cells, len(record), separator)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line}: {error}; is a quote left open, or out of place?") from None
