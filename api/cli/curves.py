"""The command that sets cost against precision."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from lathe.bars import bar
from lathe.cli import destinations, options, output
from lathe.cli.lookups import Batch, Tables
from lathe.settings import LookupSettings

if TYPE_CHECKING:
    from lathe.optimizer.curves import CurvePoint
    from lathe.optimizer.goal import Goal


def register(app: typer.Typer) -> None:
    app.command()(curve)


@options.with_goal
def curve(
    *,
    precision: Annotated[str, typer.Option(metavar="LOW..HIGH", help="The range of message bits.")] = "1..24",
    norm: Annotated[
        list[str] | None, typer.Option(metavar="V,V,...", help="A panel for each.  [default: 1,16,256,4096]")
    ] = None,
    pattern: Annotated[
        list[str] | None, typer.Option(metavar="NAME,NAME,...", help="A line for each.  [default: all that apply]")
    ] = None,
    sweep: Annotated[
        list[str] | None,
        typer.Option("--sweep-p-fail", metavar="P,P,...", help="A line for each failure probability, at norm 16."),
    ] = None,
    batches: Annotated[
        list[str] | None,
        typer.Option("--sweep-batch", metavar="B,B,...", help="Plot cost against these, by default at 4 and 8 bits."),
    ] = None,
    tables: Tables = None,
    batch: Batch = 1,
    settings: LookupSettings,
    file: options.Chart = None,
    threads: options.OneThread = None,
    as_json: options.Json = False,
) -> None:
    """Plot the cost of a lookup against its precision or its batch, for each pattern."""
    from lathe import curves

    kind = destinations.chart_format(file, destinations.CURVES)
    with bar("Optimizing") as report:
        lists = _items(norm), _items(pattern), _items(sweep)
        found = curves.trace(precision, *lists, tables, batch, sweep_batch=_items(batches), progress=report, **settings)
    if file is not None and kind == "csv":
        destinations.write_csv(file, destinations.CURVES, [asdict(point) for point in found.points])
    elif file is not None:
        destinations.write_file(file, destinations.PICTURE, found.picture(kind))
    if as_json:
        output.print_json([asdict(point) for point in found.points])
    elif file is None:
        _print_tables(found.points, found.patterns, found.goal, found.by_batch)
    else:
        print(f"Wrote {len(found.points)} points to {file}")


def _items(texts: list[str] | None) -> list[str]:
    """An option may be repeated, or hold a list."""
    return list(dict.fromkeys(item.strip() for text in texts or () for item in text.split(",")))


def _print_tables(points: Sequence["CurvePoint"], patterns: Sequence[str], goal: "Goal", by_batch: bool) -> None:
    from lathe.optimizer.quantities import failure_exponent, format_cost

    panels: dict[tuple[str, float, float], dict[int, dict[str, str]]] = {}
    for point in points:
        bits, place = (f" for {point.precision} bits", point.batch) if by_batch else ("", point.precision)
        row = panels.setdefault((bits, point.norm, point.target_log2_p_fail), {}).setdefault(place, {})
        row[point.pattern] = format_cost(point.cost, goal.cost_model) + " *" * point.winner
    for (bits, norm, log2_p_fail), rows in panels.items():
        exponent = failure_exponent(log2_p_fail)
        title = f"{goal.cost_model.capitalize()}{bits} at norm {norm:g}, failure 2^{exponent:g}; * is the cheapest"
        cells = [(place, *(row.get(name, "-") for name in patterns)) for place, row in rows.items()]
        output.print_table(title, cells, ("batch" if by_batch else "bits", *patterns))
