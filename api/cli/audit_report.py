"""An audit as people read it."""

from typing import TYPE_CHECKING

from lathe.cli.output import print_table
from lathe.cli.parameter_reports import print_noise_shares, print_parameters
from lathe.optimizer.assessment import Alternative
from lathe.optimizer.audit import Audit
from lathe.optimizer.key_audit import KeyAudit
from lathe.optimizer.lookup import Lookup, ParameterSet
from lathe.optimizer.quantities import format_bytes, format_probability, format_rating, format_seconds, format_security

if TYPE_CHECKING:
    from lathe.clients import ClientAudit


def print_audit(source: str, found: "Audit | ClientAudit | KeyAudit") -> None:
    if isinstance(found, Audit):
        _print_figures(source, found)
    elif isinstance(found, KeyAudit):
        _print_key(source, found)
    else:
        stated = f"{format_probability(found.stated_log2_p_fail)}, stated and not verified"
        failure, keys = f"{stated} (goal 2^{found.goal.log2_p_fail:g})", format_bytes(found.evaluation_key_bytes)
        print_table(source, [("security", _security(found)), ("failure", failure), ("evaluation keys", keys)])
        _print_sets(found)
    print()
    for warning in found.warnings:
        print(f"warning: {warning}")
    for reason in found.reasons:
        print(f"FAILED: {reason}")
    if found.ok:
        settled = isinstance(found, Audit) and len(found.parameter_sets) == 1 and not found.cheaper
        print("OK, and the search found nothing cheaper by 1% or more for the same goals" if settled else "OK")


def _security(found: "Audit | ClientAudit") -> str:
    security = "UNPROVEN" if found.security_bits is None else format_rating(found.security_bits)
    return f"{security} (goal {found.goal.security:g})"


def _print_key(source: str, found: KeyAudit) -> None:
    key, rating = found.key, format_rating(found.security_bits)
    bounded = "≥ " * bool(found.live and found.security_bits and found.live.attacked_dimension < key.dimension)
    rows = [
        ("key", f"n = {key.dimension}, q = 2^{key.log2_modulus:.6g}, σ = {key.deviation:g}, {key.secret} secret"),
        (
            "security",
            f"{bounded}{rating} (goal {found.security:g}), from the {'estimator' if found.live else 'tables'}",
        ),
    ]
    for attack, cost in found.live.attacks.items() if found.live else ():
        rows.append((attack, cost if isinstance(cost, str) else format_security(cost)))
    if found.largest_log2_modulus:
        rows.append(("largest modulus", f"2^{format_security(found.largest_log2_modulus)}, for the goal"))
    rows += [("assumed", each) for each in found.security_assumptions]
    print_table(source, rows + [("note", note) for note in found.notes])


def _print_figures(source: str, found: Audit) -> None:
    goal, failure, counted = found.goal, found.log2_p_fail, "a run"
    if found.scheme != "bgv" and goal.per_bootstrap:
        failure, counted = found.log2_p_fail_per_bootstrap, "a bootstrap"
    elif found.lookup:
        counted = "a lookup"
    rows = [
        *([("lookup", _lookup(found.lookup))] if found.lookup else []),
        ("target", goal.target),
        ("security", _security(found)),
        ("failure", f"{format_probability(failure)} {counted} (goal 2^{goal.log2_p_fail:g})"),
        ("predicted time", format_seconds(found.predicted_seconds)),
        ("evaluation keys", format_bytes(found.evaluation_key_bytes)),
        *(("note", note) for note in found.notes),
    ]
    print_table(source, rows)
    _print_sets(found)
    print_noise_shares(found.noise_shares, found.binding)
    if other := found.replacement or found.cheaper:
        _print_offer(found, other)


def _print_sets(found: "Audit | ClientAudit") -> None:
    sets = found.parameter_sets
    for number, parameters in enumerate(sets):
        print_parameters(parameters, f"Parameter set {number}" if len(sets) > 1 else "Parameters")
    if found.keys:
        _print_keys(found)


def _lookup(lookup: Lookup) -> str:
    options = lookup.model_dump(include=set(Lookup.model_fields) - {"pattern", "precision", "norm"})
    parts = [lookup.pattern, f"{lookup.precision} bit{'s' * (lookup.precision > 1)}", f"norm {lookup.norm:g}"]
    return ", ".join(parts + [f"{name.replace('_', ' ')} {value}" for name, value in options.items()])


def _print_keys(found: "Audit | ClientAudit") -> None:
    ratings = {
        name: "not rated" if key.unrated else format_security(key.security_bits) for name, key in found.keys.items()
    }
    if found.live is None:
        print_table("Bits of security, from the tables", ratings.items())
        return
    rows = []
    for name, live in found.live.items():
        bounded = "≥ " * (live.attacked_dimension < found.keys[name].dimension)
        costs = (cost if isinstance(cost, str) else format_security(cost) for cost in live.attacks.values())
        rows.append((name, bounded + ratings[name], *costs, format_security(live.table_bits)))
    attacks = next(iter(found.live.values())).attacks
    print_table("Bits of security, from the estimator", rows, ("", "rating", *attacks, "tables"))


def _print_offer(found: Audit, other: ParameterSet | Alternative) -> None:
    rows = [
        *([("lookup", _lookup(other))] if isinstance(other, ParameterSet) else []),
        ("security", f"{format_security(other.security_bits or 0)} bits"),
        ("failure", format_probability(other.log2_p_fail or 0)),
        ("predicted time", format_seconds(other.predicted_seconds or 0)),
        ("evaluation keys", format_bytes(other.evaluation_key_bytes or 0)),
    ]
    change = f" ({found.goal.cost_model} {(other.cost or 0) / found.cost - 1:+.0%})" if found.cost else ""
    print()
    print_table(f"{'A cheaper set' if found.ok else 'A set'} that meets the goals{change}", rows)
    print_parameters(other.parameters, "Its parameters")
