"""Commands that choose parameters."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lathe.cli import options, output
from lathe.optimizer.errors import InputError
from lathe.settings import GoalSettings

if TYPE_CHECKING:
    from lathe.optimizer.lookup import ParameterSet

Precision = Annotated[int, typer.Option(metavar="BITS", help="Message bits, without the padding bit: 1 to 24.")]
Norm = Annotated[float, typer.Option(metavar="V", help="2-norm of the weights of the dot product before the lookup.")]
MessageModulus = Annotated[
    int | None, typer.Option(metavar="M", help="The number of messages, if it is under 2^precision. It may be odd.")
]
Tables = Annotated[int | None, typer.Option(metavar="T", help="Tables read on the same input.  [default: 1]")]
Blocks = Annotated[int | None, typer.Option(min=1, metavar="B", help="Split the input into B blocks (tree, wop).")]
Radices = Annotated[
    str | None, typer.Option(metavar="R,R,...", help="The size of each block, the lowest first (tree, wop).")
]
CircuitBootstrap = Annotated[str | None, typer.Option(metavar="KIND", help="Force wop, with classic or refined.")]
Batch = Annotated[int, typer.Option(metavar="B", help="Lookups that run together and share each pass over a key.")]


def register(app: typer.Typer) -> None:
    for command in (optimize, front):
        app.command()(command)


@options.with_goal(without=("max_keys",))
def optimize(
    *,
    precision: Precision,
    norm: Norm = 1,
    pattern: options.Pattern = None,
    message_modulus: MessageModulus = None,
    tables: Tables = None,
    blocks: Blocks = None,
    radices: Radices = None,
    circuit_bootstrap: CircuitBootstrap = None,
    batch: Batch = 1,
    settings: GoalSettings,
    file: Annotated[Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write the set, as JSON.")] = None,
    threads: options.OneThread = None,
    as_json: options.Json = False,
) -> None:
    """Find the cheapest parameters for one lookup."""
    from lathe import optimization

    found = optimization.optimize(
        precision,
        norm,
        pattern=pattern,
        message_modulus=message_modulus,
        tables=tables,
        radices=_radices(radices),
        circuit_bootstrap=circuit_bootstrap,
        batch=batch,
        **_with_blocks(settings, blocks),
    )
    if file is not None:
        output.write_file(file, found.model_dump_json(indent=2).encode() + b"\n")
    _warn_if_weak(found, settings)
    if as_json:
        output.print_json(found)
        return
    _print_figures(found, batch)
    output.print_parameters(found.parameters)
    output.print_noise_shares(found.noise_shares or {}, found.binding)


@options.with_goal(without=("max_keys",))
def front(
    *,
    precision: Precision,
    norm: Norm = 1,
    pattern: options.Pattern = None,
    message_modulus: MessageModulus = None,
    tables: Tables = None,
    blocks: Blocks = None,
    radices: Radices = None,
    circuit_bootstrap: CircuitBootstrap = None,
    batch: Batch = 1,
    settings: GoalSettings,
    file: options.Chart = None,
    threads: options.OneThread = None,
    as_json: options.Json = False,
) -> None:
    """List the Pareto front of time against key size for one lookup."""
    from lathe.optimization import goal_from, query_from
    from lathe.optimizer import curves
    from lathe.optimizer.quantities import format_bytes, format_cost

    kind, goal = output.chart_kind(file), goal_from(**_with_blocks(settings, blocks))
    query = query_from(
        precision=precision,
        norm=norm,
        pattern=pattern,
        message_modulus=message_modulus,
        tables=tables,
        radices=_radices(radices),
        circuit_bootstrap=circuit_bootstrap,
        batch=batch,
    )
    with output.progress("Tracing the front"):
        sets = curves.front(query, goal)
    if file is not None and kind == "csv":
        output.write_csv(file, [_flat(each) for each in sets])
    elif file is not None:
        from lathe import plots

        output.write_file(file, plots.render(plots.front_figure(sets, goal), kind))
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
    output.print_table(f"Front for {precision} bits at norm {norm:g}; digits are levels × bits", rows, header)


def _radices(text: str | None) -> list[int]:
    try:
        return [] if text is None else [int(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"--radices takes whole numbers with commas between, like 16,16,4, not {text!r}") from None


def _with_blocks(settings: GoalSettings, blocks: int | None) -> GoalSettings:
    if blocks is None:
        return settings
    bounds = settings.get("bounds") or {}
    if "blocks" in bounds:
        raise InputError("give --blocks or --bound blocks=..., but not both")
    return {**settings, "bounds": {**bounds, "blocks": blocks}}


def _warn_if_weak(found: "ParameterSet", settings: GoalSettings) -> None:
    """A target may have its own line of security."""
    if (bits := found.security_bits or 0) < settings.get("security", 128):
        output.warn(f"the target {found.target} is for comparison only: today's tables give this set {bits:.1f} bits")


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
        if name not in ("parameters", "noise_shares", "binding", "security_assumptions")
    }
    return fields | {"radices": " ".join(map(str, found.radices))} | dict(found.parameters)


def _print_figures(found: "ParameterSet", batch: int) -> None:
    from lathe.optimizer.quantities import format_bytes, format_cost, format_probability, format_seconds

    failure, each = (format_probability(p or 0) for p in (found.log2_p_fail, found.log2_p_fail_per_bootstrap))
    timing = " on one thread" + (f", in batches of {batch}" if batch > 1 else "")
    rows = [("pattern", _method(found)), ("time", format_seconds(found.predicted_seconds or 0) + timing)]
    if found.cost_model == "operations":
        rows.append(("operations", format_cost(found.cost or 0, "operations")))
    rows += [
        ("security", f"{found.security_bits:.1f} bits"),
        ("failure", failure + (f"; at most {each} per bootstrap" if each != failure else "")),
        ("evaluation keys", f"{format_bytes(found.evaluation_key_bytes or 0)} in memory"),
        ("ciphertext", format_bytes(found.ciphertext_bytes or 0)),
    ]
    size = f"{found.message_modulus} messages" if found.message_modulus else f"{found.precision} bit"
    size += "s" * (found.precision > 1 and not found.message_modulus)
    tables = f", {found.tables} tables" if found.tables > 1 else ""
    target = f", for {found.target}" if found.target != "lathe" else ""
    output.print_table(f"A lookup of {size} at norm {found.norm:g}{tables}{target}", rows)
