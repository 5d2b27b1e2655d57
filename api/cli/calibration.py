"""The command that measures this machine."""

from pathlib import Path
from typing import Annotated

import typer

from lathe.cli.options import Json
from lathe.cli.output import print_answer
from lathe.destinations import PROFILE, check_destination


def register(app: typer.Typer) -> None:
    app.command()(calibrate)


def calibrate(
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write the profile to this file.")
    ] = None,
    rounds: Annotated[
        int,
        typer.Option(
            min=1, max=100, metavar="R", help="How many times to measure each kernel. Use more on a busy machine."
        ),
    ] = 2,
    as_json: Json = False,
) -> None:
    """Measure this machine's speed, for better predictions.

    It times Lathe's kernels for about a minute, and fits a profile to the times. Reports then predict the time on
    this machine more closely. Give the profile to other commands as --profile, so that they also choose parameters for
    this machine.

    \b
    Example:
      lathe calibrate -o profile.json
    """
    from lathe import calibrating

    if output is not None:
        check_destination(output, PROFILE)
    found = calibrating.calibrate(rounds=rounds)
    if output is not None:
        found.save(output)
    print_answer(found, as_json)
    if not as_json:
        kept = f"Wrote {output}; use it with --profile {output}"
        print(kept if output else "To choose parameters by this profile, save it with -o FILE.")
