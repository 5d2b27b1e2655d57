"""Finds the inputs in a table: under a header, beside their names, or as bare numbers."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lathe.compiler.graph import Int, Scaled
from lathe.compiler.graph.arrays import element_name
from lathe.compiler.graph.features import described, warn_of_order
from lathe.compiler.graph.scaling import features_of
from lathe.compiler.graph.values import noun
from lathe.compiler.strict_json import without_repeats
from lathe.errors import InputError
from lathe.input_files.alignment import refuse_long_rows, refuse_slid_rows
from lathe.input_files.found import Found, Named, at, only_input, read_value
from lathe.input_files.numerals import is_numeral
from lathe.input_files.rows import Row, read_rows, with_points_judged
from lathe.input_files.totals import refuse_labelled_totals, refuse_summed_totals

_DEEPEST_HEADER = 100
_ELEMENT = re.compile(r"([^\[]+)((?:\[[0-9]{1,9}(?:, ?[0-9]{1,9})*\])+)")


class _Label(NamedTuple):
    """What a cell names: an input, or one element of it."""

    name: str
    element: tuple[int, ...] | None = None


class _Labels:
    """Recognises the names of the inputs and of a model's features, in any letter case that leaves no doubt."""

    def __init__(self, declared: Mapping[str, Int]) -> None:
        self._inputs = _in_any_case({name: _Label(name) for name in declared})
        self._features = _in_any_case(
            {
                feature.strip(): _Label(name, (element,))
                for name, each in declared.items()
                for element, feature in enumerate(features_of(each) or ())
            }
        )

    def __call__(self, cell: str) -> _Label | None:
        if feature := self._features(cell) or self._features(cell.removeprefix("# ")):
            return feature
        cell = cell.removeprefix("# ")
        if is_numeral(cell):
            return None
        if whole := self._inputs(cell):
            return whole
        if (element := _ELEMENT.fullmatch(cell)) and (whole := self._inputs(element[1])):
            return _Label(whole.name, tuple(map(int, re.findall("[0-9]+", element[2]))))
        return None


def _in_any_case(labels: Mapping[str, _Label]) -> Callable[[str], _Label | None]:
    counts = Counter(map(str.casefold, labels))
    folded = {name.casefold(): label for name, label in labels.items() if counts[name.casefold()] == 1}
    return lambda text: labels.get(text) or folded.get(text.casefold())


def read_table(text: str, declared: Mapping[str, Int], wanted: Mapping[str, Int]) -> Found:
    """`wanted` are the inputs that are not given elsewhere."""
    label = _Labels(declared)
    rows = read_rows(text, lambda cell: label(cell) is not None)
    if not rows:
        raise InputError("it has no values")
    if any(isinstance(each, Scaled) for each in declared.values()):
        rows = with_points_judged(rows)
    names = [sum(label(cell) is not None for cell in row.cells) for row in rows[:_DEEPEST_HEADER]]
    if not any(names):
        name = only_input(wanted)
        return _without_names(rows, name, wanted[name])
    start = names.index(max(names))
    header, below = rows[start], rows[start + 1 :]
    if first := label(header.cells[0]):
        if names[start] == 1 and any(map(_is_value, header.cells[1:])):
            return Found({"": _beside_names(rows[start:], label, declared)})
        if len(header.cells) == 1 and declared[first.name].shape and below and len(below[0].cells) > 1:
            return _without_names(below, first.name, declared[first.name])
    with at(f"line {header.line}"):
        labels = [label(cell) for cell in header.cells]
        columns = _places(_without_namesakes(labels, declared), declared)
    return _under_header(header, below, columns, declared)


def _without_namesakes(labels: list[_Label | None], declared: Mapping[str, Int]) -> list[_Label | None]:
    """Beside a model's features, a column that happens to have the name of its input, such as x, is just another."""
    by_feature = {each.name for each in labels if each and each.element and features_of(declared[each.name])}
    return [None if each and not each.element and each.name in by_feature else each for each in labels]


def _is_value(cell: str) -> bool:
    return cell.startswith("[") or is_numeral(cell)


def _holds_values(row: Row) -> bool:
    return all(map(_is_value, filter(None, row.cells)))


def _value(row: Row, column: int, declared: Int) -> Any:
    try:
        return read_value(row.cell(column), declared, row.point_is_decimal)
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


def _without_names(rows: list[Row], name: str, declared: Int) -> Found:
    """The numbers below any titles are one array, or a case in each row if the rows are as long as the input."""
    start = next((number for number, row in enumerate(rows) if _holds_values(row)), None)
    if start is None:
        start = next((number for number, row in enumerate(rows) if any(map(_is_value, row.cells))), None)
    if start is None:
        raise InputError("it is neither JSON, nor .npy, nor a table with a row of numbers")
    titles, block = rows[:start], _without_numbering(rows[start:])
    if titles and not declared.shape:
        raise InputError(f"line {titles[-1].line} ({titles[-1].text!r}) is not a header that names the input")
    margin = min(next(column for column, cell in enumerate(row.cells) if cell) for row in block)
    above = titles[-1].cells if titles else []
    if (features := features_of(declared)) and len(list(filter(None, above))) >= min(2, len(features)):
        raise InputError(f"line {titles[-1].line} ({titles[-1].text!r}) names none of {described(features)}")
    if above[:1] == [""] and len(above) == len(block[0].cells) and len(declared.shape) == 1:
        margin = max(margin, 1)  # pandas writes its index first, under an empty cell.
    first = range(margin, len(block[0].cells))
    if declared.shape and len(first) == declared.size and not block[0].cell(margin).startswith("["):
        return _a_case_in_each_row(titles, block, first, name, declared)
    columns = range(margin, max(len(row.cells) for row in block))
    return Found({"": {name: _bare_array(titles, block, columns, name, declared)}})


def _a_case_in_each_row(titles: list[Row], block: list[Row], columns: range, name: str, declared: Int) -> Found:
    above = titles[-1].cells[columns.start :] if titles else []
    header = above if len(above) == len(columns) > 1 else []
    if block[1:]:  # Any number of cases is possible, so nothing else would show a row that is misjudged.
        if doubtful := next((row for row in titles if any(map(_is_value, row.cells[: columns.stop]))), None):
            raise InputError(f"line {doubtful.line} ({doubtful.text!r}) is neither a header nor a row of numbers")
        if above[1:] and not header:
            raise InputError(f"line {titles[-1].line} has {len(above)} names, and the next has {len(columns)} values")
        if not above and block[0].cells[columns.start :] == list(map(str, range(len(columns)))):
            advice = f"if it is a case, {_naming(name, declared)} in a header, and otherwise delete it"
            raise InputError(f"line {block[0].line} may only number the columns; {advice}")
    if long := next((row for row in block if len(row.cells) > columns.stop), None):
        counts = f"line {long.line} has {len(long.cells)} values, and line {block[0].line} has {columns.stop}"
        raise InputError(f"{counts}; does a number hold a separator?")
    found = _under_header(block[0], block, {name: list(columns)}, {name: declared})
    if header:
        warn_of_order(name, header)
    return found._replace(columns=header)


def _naming(name: str, declared: Int) -> str:
    first = features_of(declared) or [element_name(name, declared.shape, at) for at in range(min(declared.size, 2))]
    return f"name its columns {', '.join(first[:2])} and so on"


def _bare_array(titles: list[Row], block: list[Row], columns: range, name: str, declared: Int) -> Any:
    """Since the shape is known, a row that is wrongly taken for a title shows."""
    height, width = len(block), len(columns)
    fits = height * width == declared.size and (1 in (height, width) or declared.shape[-1] == width)
    if fits or block[0].cell(columns.start).startswith("["):
        return _shaped([_value(row, column, declared) for row in block for column in columns], declared)
    need = (
        f"an array of shape {declared.shape}"
        if declared.shape
        else f"one {noun(declared)} (several cases need a header)"
    )
    above = f"; line {titles[-1].line} ({titles[-1].text!r}) is not all numbers, so it was skipped" if titles else ""
    if len(declared.shape) == 1 and width > declared.size:
        above += (
            f". If each row is a case, keep only the {declared.size} columns of the input, or {_naming(name, declared)}"
        )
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


def _under_header(header: Row, rows: list[Row], columns: Mapping[str, list[int]], declared: Mapping[str, Int]) -> Found:
    """Each row is a case, unless a column holds the elements of an array. Other columns are ignored."""
    if not rows:
        raise InputError(f"it has no values below its header, on line {header.line}")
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
    for label, count in Counter(filter(None, labels)).items():
        if count > 1 and label.element and (features := features_of(declared[label.name])):
            raise InputError(f"it has {described(features[label.element[0] :][:1])} twice")
    places = without_repeats((_text(label), place) for place, label in enumerate(labels) if label)
    found: dict[str, list[int]] = {}
    for name in dict.fromkeys(label.name for label in labels if label):
        shape = declared[name].shape
        parts = [name] if name in places else (element_name(name, shape, each) for each in range(declared[name].size))
        numbered = enumerate(features_of(declared[name]) or ())
        if name not in places and (missing := [each for at, each in numbered if f"{name}[{at}]" not in places]):
            raise InputError(f"it lacks {described(missing)}")
        for part in parts:
            if part not in places:
                raise InputError(f"{part} is missing")
            found.setdefault(name, []).append(places.pop(part))
    if places:
        raise InputError(f"{next(iter(places))} is outside its input's shape, or the input is also given whole")
    return found


def _text(label: _Label) -> str:
    return label.name if label.element is None else f"{label.name}[{', '.join(map(str, label.element))}]"
