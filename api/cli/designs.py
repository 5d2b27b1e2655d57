"""The options that say how a netlist is read and mapped."""

from typing import Annotated, Any

import typer

from lathe.cli.options import assignments, expanding


def _repeated(text: str, metavar: str, *flags: str) -> Any:
    return Annotated[list[str] | None, typer.Option(*flags, metavar=metavar, help=f"{text} Repeatable.")]


LutSize = Annotated[
    int | None,
    typer.Option(
        "--lut-size",
        metavar="BITS",
        help="Limit each LUT of the circuit to this many input bits.  [default: the cheapest]",
    ),
]
DESIGN_OPTIONS = {
    "top": Annotated[str | None, typer.Option(metavar="MODULE", help="The top module, if the design has several.")],
    "params": _repeated("Set a parameter of the top module, as in WIDTH=8.", "NAME=VALUE", "--param"),
    "cycles": Annotated[
        int | None, typer.Option(metavar="N", help="Run a circuit with registers for this many clock cycles.")
    ],
    "files": _repeated("Add a Verilog file to the design, or a .f list of files.", "FILE", "--file"),
    "include_dirs": _repeated("Search this folder for the files that Verilog includes.", "DIR", "-I", "--include-dir"),
    "defines": _repeated("Define a Verilog macro. Without a value, it is 1.", "NAME[=VALUE]", "-D", "--define"),
}


def design_settings(given: dict[str, Any]) -> dict[str, Any]:
    """Puts the options that were given as Python takes them."""
    from lathe.input_files.numerals import is_numeral, read_number

    texts = assignments("--param", "NAME=VALUE", given.get("params"))
    values = {
        name: int(read_number(text)) if is_numeral(text) and "'" not in text else text for name, text in texts.items()
    }
    return given | {"params": values} if values else given


with_design = expanding("design", DESIGN_OPTIONS, design_settings)
"""Gives a command those options in place of its argument `design`."""
