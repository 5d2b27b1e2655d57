"""Refuses a row whose values may have slid into their neighbours' columns.

A separator inside a number, as in `52,000`, pushes what follows to the right, and a cell that was left out pulls it to
the left. If every column is an input, the row is then too long or too short. Otherwise only the others can show it.
"""

import re
from collections.abc import Collection

from lathe.errors import InputError
from lathe.input_files.numerals import is_numeral
from lathe.input_files.rows import Row

_LEADING_GROUP = re.compile(r"[+-]?[1-9][0-9]{0,2}")
_LATER_GROUP = re.compile(r"[0-9]{3}(\.[0-9]*)?")


def refuse_long_rows(header: Row, rows: list[Row]) -> None:
    if long := next((row for row in rows if len(row.cells) > len(header.cells)), None):
        raise _miscounted(header, long, len(long.cells), "does a number hold a separator?")


def refuse_slid_rows(header: Row, rows: list[Row], inputs: Collection[int]) -> None:
    """For a table with a case in each row, whose inputs are in those columns."""
    beyond, last = max(inputs) + 1, len(header.cells) - 1
    if beyond > last:
        return
    # Only a row with a number just beyond its inputs can have pushed one out of them.
    spilled = [(row, _later_groups(row, inputs)) for row in rows if is_numeral(row.cell(beyond))]
    all_split = all(groups for _, groups in spilled)
    usual = max(header.width, min(row.width for row in rows))  # Some writers end each row with a separator.
    others_differ = any(row.width <= last or (row.cell(beyond) and not is_numeral(row.cell(beyond))) for row in rows)
    for row, groups in spilled:
        if row.width > (header.width if all_split else usual):
            raise _miscounted(header, row, row.width, "does a number hold a separator?")
        for column in groups:
            if row.cells[column].startswith("0") or (all_split and others_differ):
                number = row.separator.join(row.cells[column - 1 : column + 1])
                raise InputError(
                    f"{row.place(column - 1)}: {number} may be one number, which would move the rest of the row; "
                    "write numbers in plain digits, or delete the columns that are not inputs"
                )
    whole = [row for row in rows if row.width > last]
    if any(is_numeral(row.cell(beyond)) for row in whole):
        endings = {is_numeral(row.cell(last)) for row in whole if row.cell(last)}
        for row in rows:
            if row.width <= last and is_numeral(row.cells[-1]) in endings:
                raise _miscounted(header, row, row.width, "is a value left out? Give every column a cell")


def _later_groups(row: Row, inputs: Collection[int]) -> list[int]:
    """The columns that may hold three more digits of the number before them, if either is an input."""
    if row.separator not in ", ":
        return []
    return [
        column
        for column in sorted({*inputs, *(each + 1 for each in inputs)} - {0})
        if _LATER_GROUP.fullmatch(row.cell(column)) and _LEADING_GROUP.fullmatch(row.cell(column - 1))
    ]


def _miscounted(header: Row, row: Row, count: int, advice: str) -> InputError:
    return InputError(
        f"line {row.line} has {count} values, and the header on line {header.line} has {len(header.cells)}; {advice}"
    )
