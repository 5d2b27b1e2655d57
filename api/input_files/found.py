"""What a file gave, before it is held to the program's declarations."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from lathe.compiler.graph import Int, Scaled
from lathe.compiler.strict_json import parse_json
from lathe.errors import InputError
from lathe.input_files.numerals import read_number

Named = dict[str, Any]
_PREFIXED_ITEM = re.compile(r"([\[,]\s*)([+-]?0[xob][0-9a-z_]+)(?=\s*[],])", re.IGNORECASE)


class Found(NamedTuple):
    cases: dict[str, Named]
    """By their place in the file, which is empty for the whole of it."""
    many: bool = False
    columns: Sequence[str] = ()
    """The header, if it names nothing that is known, so that its columns were taken in their order."""


@contextmanager
def at(place: str) -> Iterator[None]:
    """Puts the place before an error's message."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}" if place else str(error)) from None


def read_value(text: str, declared: Int | None, point_is_decimal: bool = True) -> Any:
    """A number, or a JSON list of them, in which they may be hexadecimal, octal or binary too."""
    real = isinstance(declared, Scaled)
    if not text.startswith("["):
        return read_number(text, real, point_is_decimal)
    return read_strings(parse_json(_PREFIXED_ITEM.sub(r'\1"\2"', text), integers=not real), declared)


def read_strings(value: Any, declared: Int | None, depth: int = 64) -> Any:
    """JSON from JavaScript holds large integers as strings. No array has as many axes as `depth`."""
    if isinstance(value, list) and depth:
        return [read_strings(item, declared, depth - 1) for item in value]
    return read_number(value, isinstance(declared, Scaled)) if isinstance(value, str) else value


def only_input(wanted: Mapping[str, Int]) -> str:
    """The input that a file without names must be."""
    if len(wanted) == 1:
        return next(iter(wanted))
    if not wanted:
        raise InputError("it names no input, and every input already has a value")
    names = ", ".join(wanted)
    raise InputError(
        f"it does not say which of the inputs ({names}) it holds; name them in the file, or give it as --input "
        "NAME=FILE"
    )
