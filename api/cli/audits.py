"""Commands that judge and export parameters."""

from json import dumps
from pathlib import Path
from typing import Annotated, Any

import typer

from lathe.bars import bar
from lathe.cli.designs import LutSize, with_design
from lathe.cli.options import Json, OneThread, with_goal
from lathe.cli.output import print_answer, print_json
from lathe.cli.security import Estimator, Jobs, TimeLimit
from lathe.destinations import EXPORT, check_destination, write_file
from lathe.settings import CheckSettings, SafetySettings

_SETS = "a parameter set as JSON or Rust source, FILE.rs:CONSTANT, a published set's name, or - for standard input"


@with_design
@with_goal
def check(
    *,
    file: Annotated[
        str | None,
        typer.Argument(metavar="FILE", help=f"A compiled program, a client's file, a netlist, a key as JSON, {_SETS}."),
    ] = None,
    dimension: Annotated[
        int | None, typer.Option(metavar="N", help="In place of a file, rate one key of this dimension (k × N).")
    ] = None,
    modulus: Annotated[str | None, typer.Option(metavar="Q", help="That key's modulus: 12289, 2^109.")] = None,
    deviation: Annotated[float | None, typer.Option(metavar="SIGMA", help="Of its noise, in units of 1: 3.19.")] = None,
    secret: Annotated[
        str | None,
        typer.Option(metavar="KIND", help="binary, ternary, block-2 to block-8, gaussian, uniform or sparse."),
    ] = None,
    settings: CheckSettings,
    pattern: Annotated[str | None, typer.Option(metavar="NAME", help="Judge a set with this pattern instead.")] = None,
    design: dict[str, Any],
    lut_size: LutSize = None,
    live: Annotated[bool, typer.Option("--live", help="Rate the keys with the estimator, not the tables.")] = False,
    estimator: Estimator = None,
    jobs: Jobs = 1,
    time_limit: TimeLimit = 300,
    threads: OneThread = None,
    json: Json = False,
) -> None:
    """Judge the security and the failure probability of a parameter set or a program, or rate one LWE key.

    Whatever a file states, it is held to 128 bits and 2^-128, unless --security or --p-fail states a lower goal.
    A netlist is compiled first.
    """
    from lathe import auditing

    given: dict[str, Any] = {"dimension": dimension, "modulus": modulus, "deviation": deviation, "secret": secret}
    given |= {"live": live, "estimator": estimator, "jobs": jobs, "time_limit": time_limit, **design, **settings}
    with bar("Checking") as report:
        found = auditing.check(file, pattern=pattern, lut_size=lut_size, progress=report, **given)
    print_answer(found, json)
    raise typer.Exit(0 if found.ok else 1)


@with_goal
def export(
    file: Annotated[str, typer.Argument(metavar="FILE", help=f"{_SETS[0].upper()}{_SETS[1:]}.")],
    settings: SafetySettings,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write here: JSON to a .json file, else Rust.")
    ] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="The Rust constant's name.")] = None,
    message_bits: Annotated[
        int | None,
        typer.Option(metavar="BITS", help="The bits of the precision that are not carries.  [default: half]"),
    ] = None,
    ks32: Annotated[
        bool, typer.Option("--ks32", help="Switch keys in 32-bit words: half the key, and faster.")
    ] = False,
    json: Annotated[bool, typer.Option("--json", help="Print the struct as serde_json reads it.")] = False,
) -> None:
    """Write a parameter set as a constant for the shortint API of tfhe-rs.

    A set that is insecure, or would fail more often in that library than it states, is refused.
    `lathe optimize --target tfhe-rs` finds sets that are made for it.
    """
    from lathe import exporting

    if output is not None:
        check_destination(output, EXPORT, file)
    exported = exporting.export(file, name=name, message_bits=message_bits, ks32=ks32, **settings)
    rust, fields = exported.rust, exported.fields
    if output is not None:
        text = dumps(fields, indent=2) + "\n" if output.suffix.lower() == ".json" else rust
        write_file(output, EXPORT, text.encode())
    if json:
        print_json(fields)
    elif output is None:
        print(rust, end="")


def register(app: typer.Typer) -> None:
    app.command()(check)
    app.command()(export)
