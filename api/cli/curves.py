"""The command that sets cost against precision."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import product
from typing import TYPE_CHECKING, Annotated

import typer

from lathe.cli import options, output
from lathe.cli.parameters import Batch, Tables
from lathe.optimizer.errors import InputError, NoSolutionError
from lathe.settings import GoalSettings

if TYPE_CHECKING:
    from lathe.optimizer.curves import CurvePoint
    from lathe.optimizer.goal import Goal

NORMS, SWEEP_NORMS = ["1", "16", "256", "4096"], ["16"]
MOST_VALUES = 9


def register(app: typer.Typer) -> None:
    app.command()(curve)


@options.with_goal(without=("max_keys",))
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
    tables: Tables = None,
    batch: Batch = 1,
    settings: GoalSettings,
    file: options.Chart = None,
    threads: options.OneThread = None,
    as_json: options.Json = False,
) -> None:
    """Plot the cost of a lookup against its precision, for each pattern."""
    from lathe.optimization import goal_from, query_from
    from lathe.optimizer.atomic_patterns import PATTERNS
    from lathe.optimizer.curves import compare
    from lathe.optimizer.quantities import log2_probability
    from lathe.optimizer.query import find

    kind, goal = output.chart_kind(file), goal_from(**settings)
    if sweep and ("p_fail" in settings or "p_fail_per_bootstrap" in settings):
        raise InputError("--sweep-p-fail sets the failure probability; leave out --p-fail and --p-fail-per-bootstrap")
    goals = [replace(goal, log2_p_fail=p) for p in dict.fromkeys(map(log2_probability, _items(sweep)))] or [goal]
    offered = [name for name in goal.target.patterns or PATTERNS if PATTERNS[name].least_tables <= max(tables or 1, 1)]
    patterns = _items(pattern) or offered
    asked = (
        query_from(precision=bits, norm=v, tables=tables, batch=batch)
        for v in _items(norm) or (SWEEP_NORMS if sweep else NORMS)
        for bits in _precisions(precision)
    )
    cases, points = list(product(goals, dict.fromkeys(asked))), []
    with output.progress("Optimizing") as report:
        for done, (each, query) in enumerate(cases):
            points += compare((find(replace(query, pattern=name), each) for name in patterns), each)
            report(done + 1, len(cases))
    if not points:
        raise NoSolutionError("no point of these curves has parameters; `lathe optimize` says why for any one of them")

    if file is not None and kind == "csv":
        output.write_csv(file, [asdict(point) for point in points])
    elif file is not None:
        from lathe import plots

        output.write_file(
            file, plots.render((plots.sweep_figure if sweep else plots.curves_figure)(points, goal), kind)
        )
    if as_json:
        output.print_json([asdict(point) for point in points])
    elif file is None:
        _print_tables(points, patterns, goal)
    else:
        print(f"Wrote {len(points)} points to {file}")


def _items(texts: list[str] | None) -> list[str]:
    """An option may be repeated, or hold a list."""
    items = list(dict.fromkeys(item.strip() for text in texts or () for item in text.split(",")))
    if len(items) > MOST_VALUES:
        raise InputError(f"a curve takes at most {MOST_VALUES} values of one option, not {len(items)}")
    return items


def _precisions(text: str) -> range:
    from lathe.optimizer.lookup import MOST_BITS, refuse_wide_table
    from lathe.optimizer.quantities import bound

    _, low, high = bound("precision", text)
    high = max(low, MOST_BITS) if text.rstrip().endswith("..") else high
    return range(1 if text.lstrip().startswith("..") else low, max(refuse_wide_table(high), 1) + 1)


def _print_tables(points: Sequence["CurvePoint"], patterns: list[str], goal: "Goal") -> None:
    from lathe.optimizer.quantities import format_cost

    panels: dict[tuple[float, float], dict[int, dict[str, str]]] = {}
    for point in points:
        row = panels.setdefault((point.norm, point.target_log2_p_fail), {}).setdefault(point.precision, {})
        row[point.pattern] = format_cost(point.cost, goal.cost_model) + " *" * point.winner
    for (norm, log2_p_fail), rows in panels.items():
        title = f"{goal.cost_model.capitalize()} at norm {norm:g}, failure 2^{log2_p_fail:.4g}; * is the cheapest"
        cells = [(bits, *(row.get(name, "-") for name in patterns)) for bits, row in rows.items()]
        output.print_table(title, cells, ("bits", *patterns))
