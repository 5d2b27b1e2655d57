"""The command that measures this machine."""

from pathlib import Path
from statistics import median
from typing import Annotated

import typer

from lathe.bars import bar
from lathe.cli.destinations import PROFILE, check_destination, write_file
from lathe.cli.options import Json
from lathe.cli.output import print_json, print_table, warn

TOLERANCE = 0.3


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
    from lathe.backend import calibration, kernel_cases
    from lathe.backend.bgv.calibration import time_steps
    from lathe.datasets.profiles import profile
    from lathe.optimizer.bgv.fitting import fit

    if output is not None:
        check_destination(output, PROFILE)
    cases = kernel_cases.all_cases()
    with bar("Timing the kernels") as advance:
        fitted, timings = calibration.calibrate(cases, rounds, advance)
    with bar("Timing BGV's steps") as advance:
        fitted = fitted.model_copy(update={"bgv": fit(time_steps(rounds, advance))})
    if output is not None:
        write_file(output, PROFILE, fitted.as_text().encode())
    errors = {
        name: [timing.ratio(prices) - 1 for timing in timings]
        for name, prices in (("error", fitted), ("shipped_error", profile("lathe")))
    }
    worst = max(range(len(cases)), key=lambda place: abs(errors["error"][place]))
    if abs(error := errors["error"][worst]) > TOLERANCE:
        warn(
            f"the fit is {error:+.0%} out on {cases[worst].name}; if the machine was busy, try again with more --rounds"
        )
    if as_json:
        rows = [
            {"name": case.name, "fitted": case.fitted, "seconds": timing.seconds, **dict(zip(errors, own, strict=True))}
            for case, timing, *own in zip(cases, timings, *errors.values(), strict=True)
        ]
        print_json({"profile": fitted.model_dump(), "cases": rows})
        return
    summary = [
        (label, f"{median(map(abs, found)):.0%}", f"{max(found, key=abs):+.0%}")
        for label, found in zip(("fitted here", "shipped"), errors.values(), strict=True)
    ]
    print_table(f"Predictions of {len(cases)} kernel times", summary, ("profile", "median error", "worst error"))
    print(
        f"Wrote {output}; use it with --profile {output}" if output else "Nothing was written; -o FILE keeps the fit."
    )
