"""The parameter sets of one lookup, as people read them."""

from collections.abc import Iterator, Sequence

from lathe.display import Caution, Section, Table
from lathe.optimizer.lookup import ParameterSet
from lathe.optimizer.method import CLASSIC, METHOD_BOUNDS
from lathe.optimizer.quantities import (
    format_bytes,
    format_cost,
    format_count,
    format_probability,
    format_rating,
    format_seconds,
    time_here,
)
from lathe.optimizer.tables.parameters import noise_table, parameter_table


def set_tables(found: ParameterSet, batch: int) -> Iterator[Section]:
    """Describes a set whose lookups run `batch` at a time."""
    failure, each = (format_probability(p or 0) for p in (found.log2_p_fail, found.log2_p_fail_per_bootstrap))
    timing = " on one thread" + (f", in batches of {batch}" if batch > 1 else "")
    if found.predicted_seconds is None:  # It was read from a file, and has no figures.
        yield from parameter_table(
            found.parameters, f"A parameter set for {found.precision} bits at norm {found.norm:g}: {_method(found)}"
        )
        return
    rows = [("pattern", _method(found)), ("predicted time", format_seconds(found.predicted_seconds or 0) + timing)]
    rows += time_here(found.predicted_seconds_here)
    if found.cost_model == "operations":
        rows.append(("operations", format_cost(found.cost or 0, "operations")))
    rows += [
        ("security", format_rating(found.security_bits)),
        (
            "failure probability",
            f"{failure} per lookup" + (f", and at most {each} per bootstrap" if each != failure else ""),
        ),
        ("evaluation keys", f"{format_bytes(found.evaluation_key_bytes or 0)} in memory"),
        ("ciphertext size", format_bytes(found.ciphertext_bytes or 0)),
    ]
    size = f"{found.message_modulus} messages" if found.message_modulus else f"{found.precision} bit"
    size += "s" * (found.precision > 1 and not found.message_modulus)
    tables = f", {found.tables} tables" if found.tables > 1 else ""
    target = f", for {found.target}" if found.target != "lathe" else ""
    yield Table(f"A lookup of {size} at norm {found.norm:g}{tables}{target}", rows)
    yield from parameter_table(found.parameters)
    yield from noise_table(found.noise_shares or {}, found.binding)
    yield from map(Caution, found.warnings)


def front_table(sets: Sequence[ParameterSet], cost_model: str) -> Table:
    rows = [
        (
            format_cost(each.cost or 0, cost_model),
            format_bytes(each.evaluation_key_bytes or 0, up=True),
            _method(each),
            each.parameters.lwe_dimension,
            each.parameters.glwe_dimension,
            each.parameters.polynomial_size,
            *(_decomposition(each, name) for name in ("pbs", "ks")),
        )
        for each in sets
    ]
    header = (cost_model, "key size", "pattern", "n", "k", "N", "bootstrap", "key switch")
    title = f"Pareto front for a lookup of {sets[0].precision} bits at norm {sets[0].norm:g}"
    return Table(title, rows, header)


def _method(found: ParameterSet) -> str:
    parts = [found.pattern]
    if len(radices := found.radices) > 1:
        sizes = radices[0] if len(set(radices)) == 1 else "/".join(map(str, radices))
        parts.append(f"{len(radices)} digits of {sizes} values")
    if found.parameters.circuit_bootstrap:
        parts.append(f"{found.parameters.circuit_bootstrap} circuit bootstrap")
    if found.extension > 1:
        parts.append(f"extension {found.extension}")
    if found.digits:
        parts.append(f"series of order {found.digits[-1][1]}")
    if found.companion:
        parts.append(f"companion {found.companion}")
    for name in METHOD_BOUNDS:
        if (value := getattr(found.parameters, name)) != getattr(CLASSIC, name):
            parts.append(f"{name.replace('_', ' ')} {value}")
    return ", ".join(parts)


def _decomposition(found: ParameterSet, name: str) -> str:
    gadget = found.parameters.gadget(name)
    return f"base 2^{gadget.base_log}, {format_count(gadget.level, 'level')}" if gadget.level else "-"
