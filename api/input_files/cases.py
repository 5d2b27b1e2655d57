"""Joins what a file and the command line give into whole sets of inputs, each held to the declarations."""

import os
import sys
from collections import Counter
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from lathe.compiler.binary_files import refuse_binary
from lathe.compiler.graph import Int, Scaled
from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.values import read_inputs, warn_of_saturation
from lathe.compiler.strict_json import decoded, parse_json, without_repeats
from lathe.errors import InputError
from lathe.input_files import npy
from lathe.input_files.found import Found, Named, at, only_input, read_strings, read_value
from lathe.input_files.numerals import is_numeral
from lathe.input_files.tables import read_table

LARGEST_FILE = 2**28


class Cases(NamedTuple):
    """Separate sets of inputs, each with every input by name."""

    values: list[dict[str, Values]]
    many: bool
    """Whether the file is a list of cases, so that the results should be a list too. Otherwise there is one."""


def read_cases(declared: Mapping[str, Int], file: str | None, shared: Mapping[str, Any], some: bool = False) -> Cases:
    """The cases in a file, or in standard input for `-`. `shared` inputs belong to every case. With `some`, a case
    need not have every input."""
    if file is None:
        return Cases([read_inputs(declared, shared, some)], many=False)
    found = _read(file, declared, {name: each for name, each in declared.items() if name not in shared})
    checked, saturated = [], Counter[str]()
    for place, values in found.cases.items():
        with at(f"{_title(file)}: {place}".removesuffix(": ")):
            checked.append(read_inputs(declared, without_repeats([*values.items(), *shared.items()]), some, saturated))
    warn_of_saturation(saturated, len(checked))
    return Cases(checked, found.many)


def read_assignment(declared: Mapping[str, Int], text: str) -> tuple[str, Any]:
    """NAME=VALUE, where the value is a number, a JSON list, or a file that holds it."""
    name = max((name for name in declared if text.startswith(f"{name}=")), key=len, default=text.partition("=")[0])
    if name == text:
        raise InputError(f"--input takes NAME=VALUE, not {text!r}")
    name, value = name.strip(), text[len(name) + 1 :].strip()
    one = "a number" if isinstance(declared.get(name), Scaled) else "an integer"
    if value.startswith("[") or is_numeral(value):
        with at(f"input {name} must be {one} or a list of them"):
            return name, read_value(value, declared.get(name))
    if name not in declared:
        return name, None  # Whoever checks the inputs lists those that there are.
    if value != "-" and not (value and os.path.exists(value)):  # noqa: PTH110  (`Path` fails on a very long name)
        raise InputError(f"input {name} must be {one}, a JSON list like [1,2,3] or a file, not {value[:60]!r}")
    found = _read(value, {name: declared[name]}, {name: declared[name]})
    if found.many or name not in (values := next(iter(found.cases.values()))):
        raise InputError(f"{_title(value)} must hold one value of {name}; several cases go in --inputs")
    return name, values[name]


def _title(file: str) -> str:
    return "standard input" if file == "-" else file


def _read(file: str, declared: Mapping[str, Int], wanted: Mapping[str, Int]) -> Found:
    try:
        with nullcontext(sys.stdin.buffer) if file == "-" else Path(file).open("rb") as stream:
            content = stream.read(LARGEST_FILE + 1)
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    with at(_title(file)):
        return _parse(content, PurePath(file).suffix.lower(), declared, wanted)


def _parse(content: bytes, suffix: str, declared: Mapping[str, Int], wanted: Mapping[str, Int]) -> Found:
    if len(content) > LARGEST_FILE:
        raise InputError(f"it is over the limit of {LARGEST_FILE >> 20} MiB")
    if not content.startswith(npy.MAGIC):
        refuse_binary(content, "save the inputs as CSV, JSON or .npy")
    if content.startswith(npy.MAGIC) or (content and suffix == ".npy"):
        return _from_array(npy.read_npy(content), only_input(wanted), declared)
    text = decoded(content)
    if not text.strip():
        raise InputError("it is empty")
    if suffix == ".json" or (suffix not in (".csv", ".tsv") and text.lstrip().startswith(("{", "["))):
        real = any(isinstance(each, Scaled) for each in wanted.values())
        return _from_json(parse_json(content, integers=not real), wanted)
    return read_table(text, declared, wanted)


def _from_array(array: Values, name: str, declared: Mapping[str, Int]) -> Found:
    """An array with one more leading axis than its input has is many cases."""
    if not array.ndim or array.shape[1:] != declared[name].shape:
        return Found({"": {name: array}})
    if not len(array):
        raise InputError("it is an empty array, with no cases")
    return Found({f"case {number}": {name: each} for number, each in enumerate(array, 1)}, many=True)


def _from_json(data: Any, wanted: Mapping[str, Int]) -> Found:
    if isinstance(data, dict):
        return Found({"": _members(data, wanted)})
    if data == []:
        raise InputError("it is an empty list, with no inputs")
    if not isinstance(data, list) or not any(isinstance(item, dict) for item in data):
        name = only_input(wanted)
        return Found({"": {name: read_strings(data, wanted[name])}})
    cases = {}
    for number, item in enumerate(data, 1):
        with at(f"case {number}"):
            cases[f"case {number}"] = _members(item, wanted)
    return Found(cases, many=True)


def _members(data: Any, wanted: Mapping[str, Int]) -> Named:
    if not isinstance(data, dict):
        raise InputError('it must be an object of inputs by name, like {"x": [1, 2, 3]}')
    members = {}
    for name, value in data.items():
        with at(f"input {name[:60]}"):
            members[name] = read_strings(value, wanted.get(name))
    return members
