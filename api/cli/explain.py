"""The command that shows where a program's time and noise go."""

from pathlib import Path
from typing import Annotated, Any

import typer

from lathe.bars import bar
from lathe.cli.compiling import Sources, with_choices
from lathe.cli.options import Json, with_goal
from lathe.cli.output import print_answer
from lathe.destinations import PICTURE, check_destination, opened_files, write_file
from lathe.errors import InputError
from lathe.settings import ProgramSettings


def register(app: typer.Typer) -> None:
    app.command()(explain)


@with_choices
@with_goal
def explain(
    sources: Sources,
    settings: ProgramSettings,
    choices: dict[str, Any],
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="Also draw the program's graph in a .png or .svg file."),
    ] = None,
    threads: Annotated[
        int, typer.Option(min=1, metavar="N", help="Optimize the program for evaluation on this many threads.")
    ] = 1,
    as_json: Json = False,
) -> None:
    """Show the time and noise of each source line.

    For each line it lists the blind rotations, the predicted time, the failure probability and the largest source of
    noise, with the slowest line first. A source is compiled first, with the options of `lathe compile`.

    \b
    Example:
      lathe explain examples/score.py -o score.svg
    """
    from lathe import explaining

    if output is not None and output.suffix.lower() not in (".png", ".svg"):
        raise InputError(f"cannot write {output}: its name must end in .png or .svg")
    if output is not None:
        check_destination(output, PICTURE, *sources)
    given: dict[str, Any] = {**choices, **settings}
    with opened_files() as opened, bar("Compiling") as advance:
        found = explaining.explain(sources, threads=threads, progress=advance, **given)
    if output is not None:
        from lathe.plots import picture

        check_destination(output, PICTURE, *opened)
        write_file(output, PICTURE, picture(found, output.suffix.lower()[1:]))
    print_answer(found, as_json)
