"""The options that say how a netlist is read and mapped."""

from typing import TYPE_CHECKING, Annotated

import typer

from lathe.cli.options import assignments

if TYPE_CHECKING:
    from lathe.compiler.frontends.circuits import DesignOptions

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
    from lathe.compiler.frontends.circuits import DesignOptions
    from lathe.input_files.numerals import is_numeral, read_number

    texts = assignments("--param", "NAME=VALUE", params)
    values = {
        name: int(read_number(text)) if is_numeral(text) and "'" not in text else text for name, text in texts.items()
    }
    return DesignOptions(top, cycles, values)
