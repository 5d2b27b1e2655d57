"""Commands that choose parameters."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lathe import destinations
from lathe.bars import bar
from lathe.cli import options, output
from lathe.cli.lookups import with_lookup, with_optional_lookup
from lathe.settings import LookupSettings, OptimizeSettings

if TYPE_CHECKING:
    from lathe.optimizer.graphs import GraphSolution
    from lathe.optimizer.lookup import ParameterSet


def register(app: typer.Typer) -> None:
    for command in (optimize, front):
        app.command()(command)


@with_optional_lookup
@options.with_goal
def optimize(
    *,
    lookup: dict[str, Any],
    graph: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Optimize the graph of lookups in this JSON file, instead of one lookup."),
    ] = None,
    settings: OptimizeSettings,
    file: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE",
            help="Write the parameters to this JSON file. With --graph, a .png or .svg file gets a picture instead.",
        ),
    ] = None,
    threads: options.OneThread = None,
    as_json: options.Json = False,
) -> None:
    """Find the cheapest TFHE parameters for a lookup.

    A lookup applies a LUT to an encrypted value, which may be a weighted sum of the results of earlier lookups. Give
    the bits of that value as --precision, and the 2-norm of the weights as --norm. With --graph, it finds parameter
    sets for all the lookups of an application instead.

    \b
    Examples:
      lathe optimize --precision 4 --norm 5 -o set.json
      lathe optimize --precision 4 --norm 5 --target tfhe-rs --p-fail 2^-64
    """
    from lathe import optimization
    from lathe.optimizer.tables.sets import set_tables

    given: dict[str, Any] = {**lookup, **settings}
    if graph is not None:
        _optimize_graph(graph, given, file, as_json)
        return
    if file is not None:
        destinations.check_destination(file, destinations.PARAMETER_SET, settings.get("profile"))
    found: ParameterSet = optimization.optimize(**given)
    if file is not None:
        destinations.write_file(file, destinations.PARAMETER_SET, _stored(found))
    output.print_answer(found, as_json, set_tables(found, lookup["batch"]))


def _optimize_graph(graph: str, given: dict[str, Any], file: Path | None, as_json: bool) -> None:
    from lathe import optimization

    picture = file.suffix.lower()[1:] if file and file.suffix.lower() in (".png", ".svg") else None
    kind = destinations.PICTURE if picture else destinations.GRAPH_SETS
    if file is not None:
        destinations.check_destination(file, kind, graph, given.get("profile"))
    with bar("Searching"):
        found = optimization.optimize(graph=graph, **given)
    if file is not None and picture:
        from lathe import plots

        destinations.write_file(file, kind, plots.picture(found, picture))
    elif file is not None:
        destinations.write_file(file, kind, _stored(found))
    output.print_answer(found, as_json)


def _stored(found: "ParameterSet | GraphSolution") -> bytes:
    """A file is the same on every machine."""
    return found.model_dump_json(indent=2, exclude={"predicted_seconds_here"}).encode() + b"\n"


@with_lookup
@options.with_goal
def front(
    *,
    lookup: dict[str, Any],
    settings: LookupSettings,
    file: options.Chart = None,
    threads: options.OneThread = None,
    as_json: options.Json = False,
) -> None:
    """List the trade-offs between time and key size.

    It prints the Pareto front for one lookup: every parameter set that no other beats in both time and key size, with
    the fastest first. The lookup is described as for `lathe optimize`.

    \b
    Example:
      lathe front --precision 8 --norm 17 -o front.png
    """
    from lathe import fronts

    kind = destinations.chart_format(file, destinations.FRONT)
    given: dict[str, Any] = {**lookup, **settings}
    sets = fronts.front(**given)
    if file is not None and kind == "csv":
        destinations.write_csv(file, destinations.FRONT, [_flat(each) for each in sets])
    elif file is not None:
        from lathe import plots

        destinations.write_file(file, destinations.PICTURE, plots.picture(sets, kind))
    if as_json:
        output.print_json([each.model_dump(mode="json") for each in sets])
        return
    output.print_answer(sets)


def _flat(found: "ParameterSet") -> dict[str, Any]:
    """Every field, even at its default, so that all rows have the same columns."""
    fields = {
        name: value
        for name, value in found
        if name not in ("parameters", "noise_shares", "binding", "security_assumptions", "warnings")
    }
    lists = {"radices": " ".join(map(str, found.radices)), "digits": " ".join(f"{b}:{o}" for b, o in found.digits)}
    return fields | lists | dict(found.parameters) | {"slots": found.parameters.slots and found.parameters.slots.slots}
