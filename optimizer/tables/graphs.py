"""The parameter sets of a graph of lookups, as people read them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from lathe.display import Caution, Section, Table
from lathe.optimizer.quantities import (
    format_bytes,
    format_cost,
    format_count,
    format_probability,
    format_rating,
    time_here,
)
from lathe.optimizer.tables.parameters import noise_table, parameter_table

if TYPE_CHECKING:
    from lathe.optimizer.graphs import GraphSolution

MOST_NAMES, MOST_ROWS = 6, 20


def graph_tables(found: "GraphSolution") -> Iterator[Section]:
    def cost(value: float) -> str:
        return format_cost(value, found.cost_model)

    alone = "" if len(found.sets) == 1 else "; no single parameter set would work"
    if alone and found.one_set_cost:
        alone = f"; {cost(found.one_set_cost)} with a single parameter set"
    failure, each = map(format_probability, (found.log2_p_fail, found.log2_p_fail_per_bootstrap))
    rows = [
        (found.cost_model, cost(found.cost) + " on one thread" * (found.cost_model == "time") + alone),
        *time_here(found.predicted_seconds_here),
        ("security", format_rating(found.security_bits)),
        ("failure probability", f"{failure} for a whole run, and at most {each} per bootstrap"),
        ("evaluation keys", f"{format_bytes(found.evaluation_key_bytes)} in memory"),
    ]
    lookups = format_count(sum(each.count for each in found.bootstraps), "lookup")
    yield Table(f"{lookups} on {format_count(len(found.sets), 'parameter set')}, for {found.goal.target}", rows)
    for number, chosen in enumerate(found.sets):
        names = [name for name, own in found.assignment.items() if own == number]
        yield from parameter_table(
            chosen.parameters, f"Parameter set {number}, for {_listed(names)}: {cost(found.set_costs[number])}"
        )
    patterns = [
        (each.set, each.precision, f"{each.count:,}", each.pattern + f" × {each.extension}" * (each.extension > 1))
        for each in found.bootstraps
    ]
    yield Table("Bootstraps", patterns, ("set", "bits", "count", "pattern"))
    if found.conversions:
        switches = [(each.source, each.target, f"{each.count:,}", cost(each.cost)) for each in found.conversions]
        yield Table(
            "Key switches between parameter sets", switches, ("from set", "to set", "key switches", found.cost_model)
        )
    yield from noise_table(found.noise_shares, found.binding)
    yield from _front(found)
    yield from _search(found)
    yield from map(Caution, found.warnings)


def _listed(names: list[str]) -> str:
    return ", ".join(names[:MOST_NAMES]) + f" and {len(names) - MOST_NAMES:,} more" * (len(names) > MOST_NAMES)


def _front(found: "GraphSolution") -> Iterator[Section]:
    losers, front = defaultdict(list), set(found.front)
    for name, winner in found.dominated.items():
        losers[winner].append(name)
    kinds = [kind for kind in reversed(found.kinds) if kind.name in front]
    rows = [
        (kind.name, kind.precision, f"{kind.norm:.4g}", f"{kind.input_norm:.4g}", kind.set, _listed(losers[kind.name]))
        for kind in kinds[:MOST_ROWS]
    ]
    title = "Pareto front of the lookups that are hardest to serve" + f", the widest {MOST_ROWS} of {len(kinds):,}" * (
        len(kinds) > MOST_ROWS
    )
    yield Table(title, rows, ("lookup", "bits", "norm on lookups", "norm on inputs", "set", "dominates"))


def _search(found: "GraphSolution") -> Iterator[Section]:
    search = found.search
    proof = "no other assignment of lookups to sets, and no other parameters, would be cheaper"
    if not search.complete:
        gap = found.cost / search.lower_bound - 1
        proof = f"within {gap:.1%} of the best way to assign the {search.classes} classes of lookups to sets"
    rows = [
        ("assignments", f"{search.divisions - search.divisions_searched:,} of {search.divisions:,} pruned"),
        ("parameters", f"{search.points_tried:,} of {search.points:.2g} tried, and the rest pruned"),
        ("proven", proof),
    ]
    yield Table("Search by branch and bound", rows)
