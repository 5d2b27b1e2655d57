"""The options that say how a netlist is read and mapped."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lathe.cli.output import progress
from lathe.optimizer.errors import InputError
from lathe.settings import GoalSettings

if TYPE_CHECKING:
    from lathe.compiler.circuits import DesignOptions
    from lathe.compiler.program import AnyProgram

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


def compiled_netlist(
    file: str, design: "DesignOptions", lut_size: int | None, pattern: str | None, settings: GoalSettings
) -> "AnyProgram | None":
    """None if the file is anything else."""
    from lathe.compiler.circuits.reading import is_netlist

    if not is_netlist(Path(file)):
        design.refuse(*["lut_size"] * bool(lut_size))
        return None
    from lathe.building import build, read_source
    from lathe.compiler.options import Options

    circuit = read_source(file, design)
    with progress("Compiling") as advance:
        return build(circuit, pattern, None, settings, advance, Options(lut_size=lut_size))


def _parameter(text: str) -> tuple[str, int | str]:
    from lathe.compiler.numerals import is_numeral, read_integer

    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(f"--param takes NAME=VALUE, not {text!r}")
    return name, read_integer(value) if is_numeral(value) and "'" not in value else value
