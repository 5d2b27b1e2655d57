"""The command that sets cost against precision."""

from dataclasses import asdict
from typing import Annotated

import typer

from lathe import destinations
from lathe.bars import bar
from lathe.cli import options, output
from lathe.cli.lookups import Batch, Tables
from lathe.settings import LookupSettings


def register(app: typer.Typer) -> None:
    app.command()(curve)


@options.with_goal
def curve(
    *,
    precision: Annotated[
        str, typer.Option(metavar="LOW..HIGH", help="The precisions in bits, as a range or a list with commas.")
    ] = "1..24",
    norm: Annotated[
        list[str] | None,
        typer.Option(metavar="V,V,...", help="The 2-norms to plot, each in its own panel.  [default: 1,16,256,4096]"),
    ] = None,
    pattern: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME,NAME,...", help="The patterns to compare.  [default: all that apply]"),
    ] = None,
    sweep: Annotated[
        list[str] | None,
        typer.Option(
            "--sweep-p-fail",
            metavar="P,P,...",
            help="Draw a curve for each of these failure probabilities, by default at norm 16.",
        ),
    ] = None,
    batches: Annotated[
        list[str] | None,
        typer.Option(
            "--sweep-batch",
            metavar="B,B,...",
            help="Plot the cost against these batch sizes instead, by default at 4 and 8 bits.",
        ),
    ] = None,
    tables: Tables = None,
    batch: Batch = 1,
    settings: LookupSettings,
    file: options.Chart = None,
    threads: options.OneThread = None,
    as_json: options.Json = False,
) -> None:
    """Plot the cost of a lookup against its precision.

    There is one curve for each pattern, and one panel for each norm. Without -o, the curves are printed as tables.

    \b
    Example:
      lathe curve --precision 1..12 --norm 16 -o curves.png
    """
    from lathe import curves

    kind = destinations.chart_format(file, destinations.CURVES)
    with bar("Optimizing") as report:
        found = curves.curve(
            precision,
            _items(norm),
            pattern=_items(pattern),
            sweep_p_fail=_items(sweep),
            sweep_batch=_items(batches),
            tables=tables,
            batch=batch,
            progress=report,
            **settings,
        )
    if file is not None and kind == "csv":
        destinations.write_csv(file, destinations.CURVES, [asdict(point) for point in found])
    elif file is not None:
        from lathe.plots import picture

        destinations.write_file(file, destinations.PICTURE, picture(found, kind))
    if as_json:
        output.print_json([asdict(point) for point in found])
    elif file is None:
        output.print_answer(found)
    else:
        print(f"Wrote {len(found)} points to {file}")


def _items(texts: list[str] | None) -> list[str]:
    """An option may be repeated, or hold a list."""
    return list(dict.fromkeys(item.strip() for text in texts or () for item in text.split(",")))
