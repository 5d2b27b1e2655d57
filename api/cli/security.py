"""Commands that make the security tables."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from lathe.bars import bar
from lathe.cli.options import Json
from lathe.cli.output import print_json, print_table, warn

Estimator = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="A checkout of malb/lattice-estimator.  [default: an importable `estimator`]"),
]
Jobs = Annotated[int, typer.Option(min=1, max=256, metavar="N", help="Estimator processes to run at once.")]
TimeLimit = Annotated[float, typer.Option(metavar="SECONDS", help="The longest that one attack's estimate may take.")]


def table(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The table to write, or to resume.")],
    large_moduli: Annotated[
        bool, typer.Option("--large-moduli", help="Make the second table: ternary keys and the moduli of BGV.")
    ] = False,
    estimator: Estimator = None,
    jobs: Jobs = 1,
    time_limit: TimeLimit = 300,
    json: Json = False,
) -> None:
    """Make the security tables afresh with the lattice estimator.

    It takes about half an hour of CPU time. The same command resumes a run that was stopped, and tries again where
    an attack ran out of time.
    """
    from lathe.optimizer.security import TABLE_VARIABLE
    from lathe.optimizer.security.generate import generate_tables

    with bar("Estimating") as advance:

        def report(done: int, total: int) -> None:
            advance(done, total)
            if not sys.stderr.isatty():
                print(f"{done} of {total} points", file=sys.stderr)

        made = generate_tables(output, estimator, jobs, time_limit, report, large_moduli=large_moduli)
    unfinished = sum(not point.finished for point in made.points)
    if unfinished:
        warn(f"{unfinished} points lack an attack's figure and lower the ratings; run again with a longer --time-limit")
    if json:
        print_json({"output": str(output), "points": len(made.points), "unfinished": unfinished, **vars(made.stamp)})
    else:
        first = f"${TABLE_VARIABLE}{os.pathsep}" * large_moduli
        rows = [("points", len(made.points)), ("to use it", f"export {TABLE_VARIABLE}={first}{output.resolve()}")]
        print_table(f"Wrote {output}", rows)


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Renew the security tables.", rich_markup_mode=None)
    group.command()(table)
    app.add_typer(group, name="security")
