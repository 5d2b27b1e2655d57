"""The options that say how a netlist is read and mapped."""

from typing import TYPE_CHECKING, Annotated

import typer

from lathe.optimizer.errors import InputError

if TYPE_CHECKING:
    from lathe.compiler.circuits import DesignOptions

Top = Annotated[str | None, typer.Option("--top", metavar="MODULE", help="A netlist's top module, if it has several.")]
Params = Annotated[
    list[str] | None,
    typer.Option("--param", metavar="NAME=VALUE", help="Set a parameter of the top module: WIDTH=8. Repeatable."),
]
Cycles = Annotated[int | None, typer.Option("--cycles", metavar="N", help="Run a netlist for this many clock cycles.")]
LutSize = Annotated[
    int | None,
    typer.Option("--lut-size", metavar="BITS", help="Limit what a netlist's lookups read.  [default: the cheapest]"),
]


def design_options(top: str | None, params: list[str] | None, cycles: int | None) -> "DesignOptions":
    from lathe.compiler.circuits import DesignOptions
    from lathe.compiler.strict_json import without_repeats

    return DesignOptions(top, cycles, without_repeats(map(_parameter, params or ())))


def _parameter(text: str) -> tuple[str, int | str]:
    from lathe.compiler.numerals import is_numeral, read_integer

    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(f"--param takes NAME=VALUE, not {text!r}")
    return name, read_integer(value) if is_numeral(value) and "'" not in value else value
