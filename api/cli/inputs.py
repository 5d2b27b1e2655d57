"""Reads a program's inputs from the command line and from a JSON file."""

import json
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from lathe.optimizer.errors import InputError

Input = Annotated[
    list[str] | None,
    typer.Option("--input", metavar="NAME=VALUE", help="One input: x=3, x=0xff or x=[1,2,3]. Repeatable."),
]
Inputs = Annotated[
    str | None, typer.Option("--inputs", metavar="FILE", help="A JSON object of inputs by name; - for standard input.")
]


def read_inputs(
    assignments: Sequence[str] | None, file: str | None, others: Iterable[tuple[str, Any]] = ()
) -> dict[str, Any]:
    pairs = [*(_read_file(file).items() if file is not None else ()), *map(_assignment, assignments or ())]
    return _without_repeats([*pairs, *others])


def _read_file(file: str) -> dict[str, Any]:
    try:
        content = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
        values = json.loads(content, object_pairs_hook=_without_repeats)
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f'{file} must hold a JSON object of inputs by name, like {{"x": [1, 2, 3]}}')
    return values


def _assignment(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.rpartition("="))
    if not equals:
        raise InputError(f"--input takes NAME=VALUE, not {text!r}")
    try:
        if value.startswith("["):
            return name, json.loads(value)
        return name, int(value, 0 if value.lstrip("+-")[1:2].isalpha() else 10)
    except (ValueError, RecursionError):
        raise InputError(f"input {name} must be an integer or a JSON list like [1,2,3], not {value[:60]!r}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs):
        raise InputError(f"input {Counter(name for name, _ in pairs).most_common(1)[0][0]} is given twice")
    return values
