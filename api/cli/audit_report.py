"""An audit as people read it."""

from lathe.cli.output import print_noise_shares, print_parameters, print_table
from lathe.optimizer.audit import Alternative, Audit
from lathe.optimizer.lookup import Lookup, ParameterSet
from lathe.optimizer.quantities import format_bytes, format_probability, format_seconds


def print_audit(source: str, found: Audit) -> None:
    goal = found.goal
    failure = found.log2_p_fail_per_bootstrap if goal.per_bootstrap else found.log2_p_fail
    counted = "a bootstrap" if goal.per_bootstrap else "a lookup" if found.lookup else "a run"
    rows = [
        *([("lookup", _lookup(found.lookup))] if found.lookup else []),
        ("target", goal.target),
        ("security", f"{found.security_bits:.1f} bits (goal {goal.security:g})"),
        ("failure", f"{format_probability(failure)} {counted} (goal 2^{goal.log2_p_fail:g})"),
        ("predicted time", format_seconds(found.predicted_seconds)),
        ("evaluation keys", format_bytes(found.evaluation_key_bytes)),
        *(("note", note) for note in found.notes),
    ]
    print_table(source, rows)
    for number, parameters in enumerate(found.parameter_sets):
        print_parameters(parameters, f"Parameter set {number}" if len(found.parameter_sets) > 1 else "Parameters")
    _print_keys(found)
    print_noise_shares(found.noise_shares, found.binding)
    if other := found.replacement or found.cheaper:
        _print_offer(found, other)
    print()
    for warning in found.warnings:
        print(f"warning: {warning}")
    for reason in found.reasons:
        print(f"FAILED: {reason}")
    if found.ok:
        searched = len(found.parameter_sets) == 1
        print(
            "OK"
            if found.cheaper or not searched
            else "OK, and the search found nothing cheaper by 1% or more for the same goals"
        )


def _lookup(lookup: Lookup) -> str:
    options = lookup.model_dump(include=set(Lookup.model_fields) - {"pattern", "precision", "norm"})
    parts = [lookup.pattern, f"{lookup.precision} bit{'s' * (lookup.precision > 1)}", f"norm {lookup.norm:g}"]
    return ", ".join(parts + [f"{name.replace('_', ' ')} {value}" for name, value in options.items()])


def _print_keys(found: Audit) -> None:
    ratings = {name: "unrated" if key.unrated else f"{key.security_bits:.1f}" for name, key in found.keys.items()}
    if found.live is None:
        print_table("Bits of security, from the tables", ratings.items())
        return
    rows = []
    for name, live in found.live.items():
        bounded = "≥ " * (live.attacked_dimension < found.keys[name].dimension)
        costs = (cost if isinstance(cost, str) else f"{cost:.1f}" for cost in live.attacks.values())
        rows.append((name, bounded + ratings[name], *costs, f"{live.table_bits:.1f}"))
    attacks = next(iter(found.live.values())).attacks
    print_table("Bits of security, from the estimator", rows, ("", "rating", *attacks, "tables"))


def _print_offer(found: Audit, other: ParameterSet | Alternative) -> None:
    rows = [
        *([("lookup", _lookup(other))] if isinstance(other, ParameterSet) else []),
        ("security", f"{other.security_bits:.1f} bits"),
        ("failure", format_probability(other.log2_p_fail or 0)),
        ("predicted time", format_seconds(other.predicted_seconds or 0)),
        ("evaluation keys", format_bytes(other.evaluation_key_bytes or 0)),
    ]
    change = f" ({found.goal.cost_model} {(other.cost or 0) / found.cost - 1:+.0%})" if found.cost else ""
    print()
    print_table(f"{'A cheaper set' if found.ok else 'A set'} that meets the goals{change}", rows)
    print_parameters(other.parameters, "Its parameters")
