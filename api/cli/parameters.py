"""Commands that choose parameters."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lathe.bars import bar
from lathe.cli import destinations, options, output
from lathe.cli.lookups import with_lookup, with_optional_lookup
from lathe.cli.parameter_reports import print_noise_shares, print_parameters
from lathe.settings import LookupSettings, OptimizeSettings

if TYPE_CHECKING:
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
        str | None, typer.Option(metavar="FILE", help="A graph of lookups as JSON, in place of --precision.")
    ] = None,
    settings: OptimizeSettings,
    file: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="Write the answer as JSON, or draw a graph's: .png, .svg."),
    ] = None,
    threads: options.OneThread = None,
    as_json: options.Json = False,
) -> None:
    """Find the cheapest parameters for one lookup, or for a graph of lookups."""
    from lathe import optimization

    given: dict[str, Any] = {**lookup, **settings}
    if graph is not None:
        _optimize_graph(graph, given, file, as_json)
        return
    if file is not None:
        destinations.check_destination(file, destinations.PARAMETER_SET, settings.get("profile"))
    found: ParameterSet = optimization.optimize(**given)
    if file is not None:
        destinations.write_file(file, destinations.PARAMETER_SET, found.model_dump_json(indent=2).encode() + b"\n")
    for warning in found.warnings:
        output.warn(warning)
    if as_json:
        output.print_json(found)
        return
    _print_figures(found, lookup["batch"])
    print_parameters(found.parameters)
    print_noise_shares(found.noise_shares or {}, found.binding)


def _optimize_graph(graph: str, given: dict[str, Any], file: Path | None, as_json: bool) -> None:
    from lathe import optimization
    from lathe.cli.graph_report import print_graph

    picture = file.suffix.lower()[1:] if file and file.suffix.lower() in (".png", ".svg") else None
    kind = destinations.PICTURE if picture else destinations.GRAPH_SETS
    if file is not None:
        destinations.check_destination(file, kind, graph, given.get("profile"))
    with bar("Searching"):
        found = optimization.optimize(graph=graph, **given)
    if file is not None and picture:
        from lathe import plots

        destinations.write_file(file, kind, plots.render(plots.graph_figure(found), picture))
    elif file is not None:
        destinations.write_file(file, kind, found.model_dump_json(indent=2).encode() + b"\n")
    for warning in found.warnings:
        output.warn(warning)
    (output.print_json if as_json else print_graph)(found)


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
    """List the Pareto front of time against key size for one lookup."""
    from lathe.goals import goal_from
    from lathe.optimization import query_from
    from lathe.optimizer import curves
    from lathe.optimizer.quantities import format_bytes, format_cost

    kind = destinations.chart_format(file, destinations.FRONT)
    goal, query = goal_from(**settings), query_from(**lookup)
    with bar("Tracing the front"):
        sets = curves.front(query, goal)
    if file is not None and kind == "csv":
        destinations.write_csv(file, destinations.FRONT, [_flat(each) for each in sets])
    elif file is not None:
        from lathe import plots

        destinations.write_file(file, destinations.PICTURE, plots.render(plots.front_figure(sets, goal), kind))
    if as_json:
        output.print_json([each.model_dump(mode="json") for each in sets])
        return
    rows = [
        (
            format_cost(each.cost or 0, goal.cost_model),
            format_bytes(each.evaluation_key_bytes or 0, up=True),
            _method(each),
            each.parameters.lwe_dimension,
            each.parameters.glwe_dimension,
            each.parameters.polynomial_size,
            *(_digits(each, name) for name in ("pbs", "ks")),
        )
        for each in sets
    ]
    header = (goal.cost_model, "keys", "pattern", "n", "k", "N", "bootstrap", "key switch")
    title = f"Front for {query.precision} bits at norm {query.norm:g}; digits are levels × bits"
    output.print_table(title, rows, header)


def _method(found: "ParameterSet") -> str:
    from lathe.optimizer.method import CLASSIC, METHOD_BOUNDS

    parts = [found.pattern]
    if len(radices := found.radices) > 1:
        sizes = radices[0] if len(set(radices)) == 1 else "/".join(map(str, radices))
        parts.append(f"{len(radices)} blocks of {sizes}")
    if found.parameters.circuit_bootstrap:
        parts.append(found.parameters.circuit_bootstrap)
    if found.extension > 1:
        parts.append(f"extension {found.extension}")
    if found.digits:
        parts.append(f"order {found.digits[-1][1]}")
    if found.companion:
        parts.append(f"companion {found.companion}")
    for name in METHOD_BOUNDS:
        if (value := getattr(found.parameters, name)) != getattr(CLASSIC, name):
            parts.append(f"{name.replace('_', ' ')} {value}")
    return ", ".join(parts)


def _digits(found: "ParameterSet", name: str) -> str:
    gadget = found.parameters.gadget(name)
    return f"{gadget.level} × {gadget.base_log}" if gadget.level else "-"


def _flat(found: "ParameterSet") -> dict[str, Any]:
    """Every field, even at its default, so that all rows have the same columns."""
    fields = {
        name: value
        for name, value in found
        if name not in ("parameters", "noise_shares", "binding", "security_assumptions", "warnings")
    }
    lists = {"radices": " ".join(map(str, found.radices)), "digits": " ".join(f"{b}:{o}" for b, o in found.digits)}
    return fields | lists | dict(found.parameters) | {"slots": found.parameters.slots and found.parameters.slots.slots}


def _print_figures(found: "ParameterSet", batch: int) -> None:
    from lathe.optimizer.quantities import (
        format_bytes,
        format_cost,
        format_probability,
        format_rating,
        format_seconds,
    )

    failure, each = (format_probability(p or 0) for p in (found.log2_p_fail, found.log2_p_fail_per_bootstrap))
    timing = " on one thread" + (f", in batches of {batch}" if batch > 1 else "")
    rows = [("pattern", _method(found)), ("time", format_seconds(found.predicted_seconds or 0) + timing)]
    if found.cost_model == "operations":
        rows.append(("operations", format_cost(found.cost or 0, "operations")))
    rows += [
        ("security", format_rating(found.security_bits)),
        ("failure", failure + (f"; at most {each} per bootstrap" if each != failure else "")),
        ("evaluation keys", f"{format_bytes(found.evaluation_key_bytes or 0)} in memory"),
        ("ciphertext", format_bytes(found.ciphertext_bytes or 0)),
    ]
    size = f"{found.message_modulus} messages" if found.message_modulus else f"{found.precision} bit"
    size += "s" * (found.precision > 1 and not found.message_modulus)
    tables = f", {found.tables} tables" if found.tables > 1 else ""
    target = f", for {found.target}" if found.target != "lathe" else ""
    output.print_table(f"A lookup of {size} at norm {found.norm:g}{tables}{target}", rows)
