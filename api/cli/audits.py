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

_SETS = (
    "A parameter set: a JSON file, Rust source (FILE.rs or FILE.rs:CONSTANT), the name of a published set such as "
    "tfhe-rs-2-2, or - for standard input."
)


@with_design
@with_goal
def check(
    *,
    file: Annotated[
        str | None,
        typer.Argument(
            metavar="[FILE]",
            help=f"{_SETS} It may also be a compiled program, a client file, a circuit, or one key as JSON.",
        ),
    ] = None,
    dimension: Annotated[
        int | None, typer.Option(metavar="N", help="The key's dimension: n for LWE, or k × N for a ring.")
    ] = None,
    modulus: Annotated[
        str | None, typer.Option(metavar="Q", help="The ciphertext modulus, such as 12289 or 2^109.")
    ] = None,
    deviation: Annotated[
        float | None,
        typer.Option(
            metavar="SIGMA", help="The noise's standard deviation, such as 3.19 (not divided by the modulus)."
        ),
    ] = None,
    secret: Annotated[
        str | None,
        typer.Option(
            metavar="KIND",
            help="The secret's distribution: binary, ternary, block-2 to block-8, gaussian, uniform or sparse.",
        ),
    ] = None,
    settings: CheckSettings,
    pattern: Annotated[
        str | None, typer.Option(metavar="NAME", help="Check the set with this pattern instead of its own.")
    ] = None,
    design: dict[str, Any],
    lut_size: LutSize = None,
    live: Annotated[
        bool,
        typer.Option("--live", help="Run the lattice estimator, instead of reading Lathe's tables of its results."),
    ] = False,
    estimator: Estimator = None,
    jobs: Jobs = 1,
    time_limit: TimeLimit = 300,
    threads: OneThread = None,
    json: Json = False,
) -> None:
    """Check the security and failure probability of parameters.

    It takes a parameter set from Lathe or tfhe-rs, a compiled program, or one LWE key of any library. It computes both
    figures itself, and does not trust those that a file states. The goal is 128 bits and 2^-128, unless you give
    --security or --p-fail. The exit status is 1 if the goal is missed.

    \b
    Examples:
      lathe check score.lathe
      lathe check tfhe-rs-2-2
      lathe check --dimension 8192 --modulus 2^200 \\
          --deviation 3.19 --secret ternary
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
    file: Annotated[str, typer.Argument(metavar="FILE", help=_SETS)],
    settings: SafetySettings,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write to this file: JSON if it ends in .json, and otherwise Rust.  [default: standard output]",
        ),
    ] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="The name of the Rust constant.")] = None,
    message_bits: Annotated[
        int | None,
        typer.Option(
            metavar="BITS",
            help="How many bits of the precision are message bits. The rest are carry bits.  [default: half]",
        ),
    ] = None,
    ks32: Annotated[
        bool,
        typer.Option(
            "--ks32", help="Use the 32-bit key switch of tfhe-rs, which is faster and halves the key-switching key."
        ),
    ] = False,
    json: Annotated[bool, typer.Option("--json", help="Print the struct as JSON that serde_json can read.")] = False,
) -> None:
    """Write a parameter set as Rust source for tfhe-rs.

    The result is a constant for the shortint API. A set is refused if it is insecure, or if it would fail more often in
    tfhe-rs than it states.

    \b
    Example:
      lathe optimize --target tfhe-rs --precision 4 --norm 5 -o set.json
      lathe export set.json --name FOUR_BITS -o four_bits.rs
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
