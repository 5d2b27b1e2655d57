"""The options that describe one lookup, which `optimize` and `front` share."""

from typing import Annotated, Any

import typer

from lathe.cli.options import Pattern, expanding
from lathe.errors import InputError

Precision = Annotated[int | None, typer.Option(metavar="BITS", help="Message bits, without the padding bit: 1 to 24.")]
Norm = Annotated[float, typer.Option(metavar="V", help="2-norm of the weights of the dot product before the lookup.")]
MessageModulus = Annotated[
    int | None, typer.Option(metavar="M", help="The number of messages, if it is under 2^precision. It may be odd.")
]
Tables = Annotated[int | None, typer.Option(metavar="T", help="Tables read on the same input.  [default: 1]")]
Radices = Annotated[
    str | None, typer.Option(metavar="R,R,...", help="The size of each block, the lowest first (tree, wop).")
]
CircuitBootstrap = Annotated[str | None, typer.Option(metavar="KIND", help="Force wop, with classic or refined.")]
Batch = Annotated[int, typer.Option(metavar="B", help="Lookups that share each pass over a key, or a ring of slots.")]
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
