"""Commands that make the security tables."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from lathe.bars import bar
from lathe.cli.help import Command
from lathe.cli.options import Json
from lathe.cli.output import print_json, print_table

Estimator = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        help="A folder with a clone of malb/lattice-estimator.  [default: the installed package `estimator`]",
    ),
]
Jobs = Annotated[int, typer.Option(min=1, max=256, metavar="N", help="How many estimator processes run at once.")]
TimeLimit = Annotated[float, typer.Option(metavar="SECONDS", help="The time limit for estimating one attack.")]


def table(
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Write the table to this file, or resume the one that it holds."
        ),
    ],
    large_moduli: Annotated[
        bool, typer.Option("--large-moduli", help="Build the table for ternary keys and BGV's large moduli instead.")
    ] = False,
    estimator: Estimator = None,
    jobs: Jobs = 1,
    time_limit: TimeLimit = 300,
    json: Json = False,
) -> None:
    """Rebuild the security tables with the lattice estimator.

    Lathe rates keys from tables of the estimator's results. Rebuild them when attacks improve. It takes about half an
    hour of CPU time. Running the same command again resumes a stopped run, and retries the attacks that timed out.

    \b
    Example:
      lathe security table --estimator lattice-estimator -o security.json
    """
    from lathe.optimizer.security import TABLE_VARIABLE
    from lathe.security_tables import security_table

    with bar("Estimating") as advance:

        def report(done: float, total: float) -> None:
            advance(done, total)
            if not sys.stderr.isatty():
                print(f"{done} of {total} points", file=sys.stderr)

        made = security_table(
            output, large_moduli=large_moduli, estimator=estimator, jobs=jobs, time_limit=time_limit, progress=report
        )
    unfinished = sum(not point.finished for point in made.points)
    if json:
        print_json({"output": str(output), "points": len(made.points), "unfinished": unfinished, **vars(made.stamp)})
    else:
        first = f"${TABLE_VARIABLE}{os.pathsep}" * large_moduli
        rows = [("points", len(made.points)), ("to use it", f"export {TABLE_VARIABLE}={first}{output.resolve()}")]
        print_table(f"Wrote {output}", rows)


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Rebuild the tables from which keys are rated.", rich_markup_mode=None)
    group.command(cls=Command)(table)
    app.add_typer(group, name="security")
