"""The options that describe one lookup, which `optimize` and `front` share."""

from typing import Annotated, Any

import typer

from lathe.cli.options import Pattern, expanding
from lathe.errors import InputError

Precision = Annotated[
    int | None,
    typer.Option(metavar="BITS", help="The bits of the LUT's input, from 1 to 24, not counting the padding bit."),
]
Norm = Annotated[float, typer.Option(metavar="V", help="The 2-norm of the weights in the sum before the LUT.")]
MessageModulus = Annotated[
    int | None,
    typer.Option(metavar="M", help="The number of distinct messages, which may be odd.  [default: 2^precision]"),
]
Tables = Annotated[
    int | None, typer.Option(metavar="T", help="How many LUTs are evaluated on the same input.  [default: 1]")
]
Radices = Annotated[
    str | None,
    typer.Option(
        metavar="R,R,...",
        help="For the tree and wop patterns, split the input into digits of these sizes, lowest first.",
    ),
]
CircuitBootstrap = Annotated[
    str | None,
    typer.Option(metavar="KIND", help="Use the wop pattern, with the classic or the refined circuit bootstrap."),
]
Batch = Annotated[
    int, typer.Option(metavar="B", help="How many lookups run together. A larger batch usually makes each one cheaper.")
]
_OPTIONS = {
    "precision": Precision,
    "norm": Norm,
    "pattern": Pattern,
    "message_modulus": MessageModulus,
    "tables": Tables,
    "radices": Radices,
    "circuit_bootstrap": CircuitBootstrap,
    "batch": Batch,
}


def _lookup(given: dict[str, Any]) -> dict[str, Any]:
    return given | {"radices": _radices(given.get("radices"))}


def _radices(text: str | None) -> list[int]:
    try:
        return [] if text is None else [int(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"--radices takes whole numbers with commas between, like 16,16,4, not {text!r}") from None


with_lookup = expanding("lookup", _OPTIONS, _lookup, {"precision": ..., "norm": 1, "batch": 1})
"""Gives a command those options in place of its argument `lookup`, which holds them as `lathe.optimize` takes them."""
with_optional_lookup = expanding("lookup", _OPTIONS, _lookup, {"norm": 1, "batch": 1})
