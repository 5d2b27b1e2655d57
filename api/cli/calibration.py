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
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write the profile here, for --profile.")
    ] = None,
    rounds: Annotated[
        int, typer.Option(min=1, max=100, metavar="R", help="Passes over the kernels; more outlast a busy spell.")
    ] = 2,
    as_json: Json = False,
) -> None:
    """Measure this machine's speed, in about a minute, and fit a profile to it."""
    from lathe import calibrating

    if output is not None:
        check_destination(output, PROFILE)
    found = calibrating.calibrate(rounds=rounds)
    if output is not None:
        found.save(output)
    print_answer(found, as_json)
    if not as_json:
        kept = f"Wrote {output}; use it with --profile {output}"
        print(kept if output else "Nothing was written; -o FILE keeps the fit.")
