"""Prints a program's outputs."""

import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from lathe.display import printable

if TYPE_CHECKING:
    from lathe.compiler.graph.arrays import Values


def plain(outputs: Mapping[str, "Values"]) -> dict[str, Any]:
    return {name: array.tolist() for name, array in outputs.items()}


def numbered(cases: Iterable[Mapping[str, "Values"]]) -> dict[str, Mapping[str, "Values"]]:
    return {f"case {number}": each for number, each in enumerate(cases, 1)}


def print_cases(cases: Mapping[str, Mapping[str, "Values"]]) -> None:
    for title, outputs in cases.items():
        print_outputs(outputs, f"{printable(title)}: ")


def print_outputs(outputs: Mapping[str, "Values"], prefix: str = "") -> None:
    """One line each, which is never folded, so that it can be copied."""
    for name, value in plain(outputs).items():
        print(f"{prefix}{printable(name)} = {json.dumps(value)}")
