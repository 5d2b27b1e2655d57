"""Finds the inputs in a table: under a header, beside their names, or as one bare array."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lathe.compiler.graph import Int
from lathe.compiler.graph.arrays import element_name
from lathe.compiler.graph.values import noun
from lathe.compiler.strict_json import without_repeats
from lathe.errors import InputError
from lathe.input_files.alignment import refuse_long_rows, refuse_slid_rows
from lathe.input_files.found import Found, Named, at, only_input, read_value
from lathe.input_files.numerals import is_numeral
from lathe.input_files.rows import Row, read_rows
from lathe.input_files.totals import refuse_labelled_totals, refuse_summed_totals

_DEEPEST_HEADER = 100
_ELEMENT = re.compile(r"([^\[]+)((?:\[[0-9]{1,9}(?:, ?[0-9]{1,9})*\])+)")


class _Label(NamedTuple):
    """What a cell names: an input, or one element of it."""

    name: str
    element: tuple[int, ...] | None = None


class _Labels:
    """Recognises the inputs' names, in any letter case that leaves no doubt."""

    def __init__(self, declared: Mapping[str, Int]) -> None:
        alike = defaultdict(list)
        for name in declared:
            alike[name.casefold()].append(name)
        self._declared = declared
        self._folded = {folded: names[0] for folded, names in alike.items() if len(names) == 1}

    def __call__(self, cell: str) -> _Label | None:
        cell = cell.removeprefix("# ")
        if is_numeral(cell):
            return None
        if name := self._name(cell):
            return _Label(name)
        if (element := _ELEMENT.fullmatch(cell)) and (name := self._name(element[1])):
            return _Label(name, tuple(map(int, re.findall("[0-9]+", element[2]))))
        return None

    def _name(self, text: str) -> str | None:
        return text if text in self._declared else self._folded.get(text.casefold())


def read_table(text: str, declared: Mapping[str, Int], wanted: Mapping[str, Int]) -> Found:
    """`wanted` are the inputs that are not given elsewhere."""
    label = _Labels(declared)
    rows = read_rows(text, lambda cell: label(cell) is not None)
    if not rows:
        raise InputError("it has no values")
    names = [sum(label(cell) is not None for cell in row.cells) for row in rows[:_DEEPEST_HEADER]]
    if not any(names):
        name = only_input(wanted)
        return Found({"": {name: _bare_array(rows, name, wanted[name])}})
    start = names.index(max(names))
    header, below = rows[start], rows[start + 1 :]
    if first := label(header.cells[0]):
        if names[start] == 1 and any(map(_is_value, header.cells[1:])):
            return Found({"": _beside_names(rows[start:], label, declared)})
        if len(header.cells) == 1 and declared[first.name].shape and below and len(below[0].cells) > 1:
            return Found({"": {first.name: _bare_array(below, first.name, declared[first.name])}})
    return _under_header(header, below, label, declared)


def _is_value(cell: str) -> bool:
    return cell.startswith("[") or is_numeral(cell)


def _holds_values(row: Row) -> bool:
    return all(map(_is_value, filter(None, row.cells)))


def _value(row: Row, column: int, declared: Int) -> Any:
    try:
        return read_value(row.cell(column), declared)
    except InputError as error:
        raise InputError(f"{row.place(column)}: {error}") from None


def _values(row: Row, start: int, declared: Int) -> list[Any]:
    return [_value(row, column, declared) for column in range(start, len(row.cells))]


def _shaped(values: Sequence[Any], declared: Int) -> Any:
    """A row or a column holds an array's elements in C order."""
    if len(values) == 1 and isinstance(values[0], list):
        return values[0]
    if len(values) == declared.size and not any(isinstance(value, list) for value in values):
        return np.array(values, dtype=object).reshape(declared.shape)
    return values


def _bare_array(rows: list[Row], name: str, declared: Int) -> Any:
    """The numbers below any titles. Since the shape is known, a row that is wrongly taken for a title shows."""
    start = next((number for number, row in enumerate(rows) if _holds_values(row)), None)
    if start is None:
        start = next((number for number, row in enumerate(rows) if any(map(_is_value, row.cells))), None)
    if start is None:
        raise InputError("it is neither JSON, nor .npy, nor a table with a row of numbers")
    titles, block = rows[:start], _without_numbering(rows[start:])
    if titles and not declared.shape:
        raise InputError(f"line {titles[-1].line} ({titles[-1].text!r}) is not a header that names the input")
    margin = min(next(column for column, cell in enumerate(row.cells) if cell) for row in block)
    width = max(len(row.cells) for row in block)
    values = [_value(row, column, declared) for row in block for column in range(margin, width)]
    height, width = len(block), width - margin
    fits = len(values) == declared.size and (1 in (height, width) or declared.shape[-1] == width)
    if fits or isinstance(values[0], list):
        return _shaped(values, declared)
    need = (
        f"an array of shape {declared.shape}"
        if declared.shape
        else f"one {noun(declared)} (several cases need a header)"
    )
    above = f"; line {titles[-1].line} ({titles[-1].text!r}) is not all numbers" if titles else ""
    if len(declared.shape) == 1 and width == declared.size:
        above += f". If each row is a case, name the columns {name}[0], {name}[1] and so on"
    raise InputError(f"it has {height} × {width} numbers from line {block[0].line}, and the input is {need}{above}")


def _without_numbering(block: list[Row]) -> list[Row]:
    """pandas numbers the rows and columns of an array from 0, and leaves the corner empty."""
    top, *rest = block
    numbers = [str(number) for number in range(max(len(top.cells), len(rest)))]
    if (
        top.cells == ["", *numbers[: len(top.cells) - 1]]
        and [row.cells[0] for row in rest] == numbers[: len(rest) or 1]
    ):
        return [row._replace(cells=["", *row.cells[1:]]) for row in rest if row.cells[1:]] or block
    return block


def _beside_names(rows: list[Row], label: _Labels, declared: Mapping[str, Int]) -> Named:
    """Each row is a name and its values. A row with no name continues the one above."""
    given: list[tuple[_Label, list[Any]]] = []
    for row in rows:
        if row.cells[0]:
            if (named := label(row.cells[0])) is None:
                raise InputError(f"{row.place(0)}: {row.cells[0][:40]!r} is none of the inputs ({', '.join(declared)})")
            given.append((named, []))
        given[-1][1].extend(_values(row, 1, declared[given[-1][0].name]))
    places = _places([named for named, _ in given], declared)
    return {
        name: _shaped([value for place in order for value in given[place][1]], declared[name])
        for name, order in places.items()
    }


def _under_header(header: Row, rows: list[Row], label: _Labels, declared: Mapping[str, Int]) -> Found:
    """Each row is a case, unless a column holds the elements of an array. Other columns are ignored."""
    if not rows:
        raise InputError(f"it has no values below its header, on line {header.line}")
    with at(f"line {header.line}"):
        columns = _places([label(cell) for cell in header.cells], declared)
    inputs = {column: declared[name] for name, order in columns.items() for column in order}
    refuse_long_rows(header, rows)
    refuse_labelled_totals(rows, inputs)
    if any(
        declared[name].size > len(order) and not rows[0].cell(order[0]).startswith("[")
        for name, order in columns.items()
    ):
        return Found({"": {name: _down_columns(rows, order, declared[name]) for name, order in columns.items()}})
    refuse_slid_rows(header, rows, inputs)
    values = [{column: _value(row, column, inputs[column]) for column in sorted(inputs)} for row in rows]
    by_column = ([each[column] for each in values] for column in inputs)
    refuse_summed_totals(rows, inputs, [each for each in by_column if all(isinstance(value, int) for value in each)])
    cases = {
        f"line {row.line}": {
            name: _shaped([each[column] for column in order], declared[name]) for name, order in columns.items()
        }
        for row, each in zip(rows, values, strict=True)
    }
    return Found(cases, many=len(cases) > 1)


def _down_columns(rows: list[Row], columns: list[int], declared: Int) -> Any:
    """Inputs differ in length, so a column may end early. A spreadsheet may also repeat a lone value all the way."""
    used = max((number for number, row in enumerate(rows) if row.cell(columns[0])), default=0) + 1
    values = [_value(row, column, declared) for row in rows[:used] for column in columns]
    repeated = declared.size == 1 and all(value == values[0] for value in values)
    return _shaped(values[:1] if repeated else values, declared)


def _places(labels: Sequence[_Label | None], declared: Mapping[str, Int]) -> dict[str, list[int]]:
    """Where each input is among the labels: in one place, or in one for each element, in C order."""
    places = without_repeats((_text(label), place) for place, label in enumerate(labels) if label)
    found: dict[str, list[int]] = {}
    for name in dict.fromkeys(label.name for label in labels if label):
        shape = declared[name].shape
        parts = [name] if name in places else (element_name(name, shape, each) for each in range(declared[name].size))
        for part in parts:
            if part not in places:
                raise InputError(f"{part} is missing")
            found.setdefault(name, []).append(places.pop(part))
    if places:
        raise InputError(f"{next(iter(places))} is outside its input's shape, or the input is also given whole")
    return found


def _text(label: _Label) -> str:
    return label.name if label.element is None else f"{label.name}[{', '.join(map(str, label.element))}]"
