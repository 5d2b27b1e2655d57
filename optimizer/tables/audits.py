"""An audit as people read it."""

from collections.abc import Iterator, Mapping, Sequence

from lathe.display import Section, Table
from lathe.optimizer.assessment import Alternative
from lathe.optimizer.audit import Audit
from lathe.optimizer.key_audit import KeyAudit
from lathe.optimizer.lookup import Lookup, ParameterSet
from lathe.optimizer.quantities import format_bytes, format_probability, format_rating, format_seconds, format_security
from lathe.optimizer.tables.parameters import noise_table, parameter_table
from lathe.optimizer.verdict import AnyParameters, KeyRating, LiveRating, PassMark, Verdict


def verdict_lines(found: Verdict | KeyAudit, passed: str = "OK") -> Iterator[Section]:
    yield ""
    yield from (f"warning: {warning}" for warning in found.warnings)
    yield from (f"FAILED: {reason}" for reason in found.reasons)
    if found.ok:
        yield passed


def security_cell(bits: float | None, goal: PassMark) -> str:
    return f"{'UNPROVEN' if bits is None else format_rating(bits)} (goal {goal.security:g})"


def key_tables(found: KeyAudit) -> Iterator[Section]:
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
        rows.append(("largest modulus", f"2^{format_security(found.largest_log2_modulus)} would still meet the goal"))
    rows += [("assumption", each) for each in found.security_assumptions]
    yield Table(found.subject, rows + [("note", note) for note in found.notes])
    yield from verdict_lines(found)


def audit_tables(found: Audit) -> Iterator[Section]:
    goal, failure, counted = found.goal, found.log2_p_fail, "for a whole run"
    if found.scheme != "bgv" and goal.per_bootstrap:
        failure, counted = found.log2_p_fail_per_bootstrap, "per bootstrap"
    elif found.lookup:
        counted = "per lookup"
    rows = [
        *([("lookup", _lookup(found.lookup))] if found.lookup else []),
        ("target", goal.target),
        ("security", security_cell(found.security_bits, goal)),
        ("failure probability", f"{format_probability(failure)} {counted} (goal 2^{goal.log2_p_fail:g})"),
        ("predicted time", format_seconds(found.predicted_seconds)),
        ("evaluation keys", format_bytes(found.evaluation_key_bytes)),
        *(("note", note) for note in found.notes),
    ]
    yield Table(found.subject, rows)
    yield from set_tables(found.parameter_sets, found.keys, found.live)
    yield from noise_table(found.noise_shares, found.binding)
    if other := found.replacement or found.cheaper:
        yield from _offer(found, other)
    settled = len(found.parameter_sets) == 1 and not found.cheaper
    yield from verdict_lines(
        found, "OK" + ", and the search found no parameters that meet the same goal for at least 1% less" * settled
    )


def set_tables(
    sets: Sequence[AnyParameters], keys: Mapping[str, KeyRating], live: Mapping[str, LiveRating] | None
) -> Iterator[Section]:
    for number, parameters in enumerate(sets):
        yield from parameter_table(parameters, f"Parameter set {number}" if len(sets) > 1 else "Parameters")
    if keys:
        yield from _ratings(keys, live)


def _lookup(lookup: Lookup) -> str:
    options = lookup.model_dump(include=set(Lookup.model_fields) - {"pattern", "precision", "norm"})
    parts = [lookup.pattern, f"{lookup.precision} bit{'s' * (lookup.precision > 1)}", f"norm {lookup.norm:g}"]
    return ", ".join(parts + [f"{name.replace('_', ' ')} {value}" for name, value in options.items()])


def _ratings(keys: Mapping[str, KeyRating], estimates: Mapping[str, LiveRating] | None) -> Iterator[Section]:
    ratings = {name: "not rated" if key.unrated else format_security(key.security_bits) for name, key in keys.items()}
    if estimates is None:
        yield Table("Bits of security, from Lathe's tables of lattice estimates", ratings.items())
        return
    rows = []
    for name, live in estimates.items():
        bounded = "≥ " * (live.attacked_dimension < keys[name].dimension)
        costs = (cost if isinstance(cost, str) else format_security(cost) for cost in live.attacks.values())
        rows.append((name, bounded + ratings[name], *costs, format_security(live.table_bits)))
    attacks = next(iter(estimates.values())).attacks
    yield Table("Bits of security, from the lattice estimator", rows, ("", "rating", *attacks, "tables"))


def _offer(found: Audit, other: ParameterSet | Alternative) -> Iterator[Section]:
    rows = [
        *([("lookup", _lookup(other))] if isinstance(other, ParameterSet) else []),
        ("security", f"{format_security(other.security_bits or 0)} bits"),
        ("failure probability", format_probability(other.log2_p_fail or 0)),
        ("predicted time", format_seconds(other.predicted_seconds or 0)),
        ("evaluation keys", format_bytes(other.evaluation_key_bytes or 0)),
    ]
    change = f" ({found.goal.cost_model} {(other.cost or 0) / found.cost - 1:+.0%})" if found.cost else ""
    yield ""
    yield Table(f"A {'cheaper ' * found.ok}parameter set that meets the goal{change}", rows)
    yield from parameter_table(other.parameters, "Its parameters")
