"""The command that shows where a program's time and noise go."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lathe.bars import bar
from lathe.cli.compiling import Choices, Source, with_choices
from lathe.cli.destinations import PICTURE, check_destination, opened_files, write_file
from lathe.cli.options import Json, with_goal
from lathe.cli.output import print_json, print_table
from lathe.errors import InputError
from lathe.optimizer.quantities import format_probability, format_seconds
from lathe.settings import ProgramSettings

if TYPE_CHECKING:
    from lathe.compiler.explanation import Explanation, Line

MOST_LINES, LONGEST_TEXT = 40, 60


def register(app: typer.Typer) -> None:
    app.command()(explain)


@with_choices
@with_goal
def explain(
    source: Source,
    settings: ProgramSettings,
    choices: Choices,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Draw the graph in a .png or .svg file.")
    ] = None,
    threads: Annotated[int, typer.Option(min=1, metavar="N", help="Compile it to be fastest on this many.")] = 1,
    as_json: Json = False,
) -> None:
    """Show a program's time and noise by source line, and draw its graph."""
    from lathe.compiler import explanation
    from lathe.compiler.program.compiled import CompiledProgram

    if output is not None and output.suffix.lower() not in (".png", ".svg"):
        raise InputError(f"cannot write {output}: its name must end in .png or .svg")
    with opened_files() as opened:
        read = choices.read(source)
    if output is not None:
        check_destination(output, PICTURE, *opened)
    with bar("Compiling") as advance:
        [program] = choices.build([read], settings, threads, advance)
    found = explanation.explain(program, {} if isinstance(read, CompiledProgram) else read.lines)
    if output is not None:
        from lathe.drawing import program_figure
        from lathe.plots import render

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # One for each such character of the source.
            picture = render(program_figure(found, explanation.outline(program)), output.suffix.lower()[1:])
        write_file(output, PICTURE, picture)
    (print_json if as_json else _print_explanation)(found)


def _print_explanation(found: "Explanation") -> None:
    totals = f"{found.work}, {format_seconds(found.predicted_seconds)} on one thread"
    title = f"Program {found.name}: {totals}, failure probability {format_probability(found.log2_p_fail)}"
    header = ["line", "rotations", "time", "share", "failure", "loudest noise"]
    if found.scheme == "bgv":
        header = ["line", "products", "rotations", "time", "share", "spare bits"]
    if found.scheme == "mixed":
        header = ["line", "blind rotations", "products", "time", "share", "failure", "spare bits"]
    header += ["text"] * any(line.text for line in found.lines)
    print_table(title, [_cells(line, found.scheme)[: len(header)] for line in found.lines[:MOST_LINES]], header)
    if rest := found.lines[MOST_LINES:]:
        print(f"  and {len(rest):,} more, with {sum(line.time_share for line in rest):.1%} of the time; --json has all")
    if found.forced_by:
        print(f"The parameters are forced by {found.forced_by}, whose noise comes nearest to what they allow.")


def _cells(line: "Line", scheme: str) -> list[str]:
    noise, text = line.noise_source, line.text or ""
    time = [format_seconds(line.predicted_seconds), f"{line.time_share:.1%}"]
    spare = "-" if line.spare_bits is None else f"{line.spare_bits:.1f}"
    failure = format_probability(line.log2_p_fail) if noise else "-"
    if scheme == "mixed":
        figures = [f"{line.blind_rotations:,}", f"{line.products:,}", *time, failure, spare]
    elif scheme == "bgv":
        figures = [f"{line.products:,}", f"{line.rotations:,}", *time, spare]
    else:
        loudest = f"{noise.replace('_', ' ')}, {line.noise_shares[noise]:.0%}" if noise else "-"
        figures = [f"{line.blind_rotations:,}", *time, failure, loudest]
    return [line.source, *figures, text if len(text) <= LONGEST_TEXT else text[: LONGEST_TEXT - 3] + "..."]
