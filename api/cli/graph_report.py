"""The parameter sets of a graph of lookups, as people read them."""

from collections import defaultdict
from typing import TYPE_CHECKING

from lathe.cli.output import print_table
from lathe.cli.parameter_reports import print_noise_shares, print_parameters
from lathe.optimizer.quantities import format_bytes, format_cost, format_count, format_probability, format_rating

if TYPE_CHECKING:
    from lathe.optimizer.graphs import GraphSolution

MOST_NAMES, MOST_ROWS = 6, 20


def print_graph(found: "GraphSolution") -> None:
    def cost(value: float) -> str:
        return format_cost(value, found.cost_model)

    alone = "" if len(found.sets) == 1 else "; no one set serves it"
    if alone and found.one_set_cost:
        alone = f"; {cost(found.one_set_cost)} on one set"
    failure, each = map(format_probability, (found.log2_p_fail, found.log2_p_fail_per_bootstrap))
    rows = [
        (found.cost_model, cost(found.cost) + " on one thread" * (found.cost_model == "time") + alone),
        ("security", format_rating(found.security_bits)),
        ("failure", f"{failure} a run; at most {each} per bootstrap"),
        ("evaluation keys", f"{format_bytes(found.evaluation_key_bytes)} in memory"),
    ]
    lookups = format_count(sum(each.count for each in found.bootstraps), "lookup")
    print_table(f"{lookups} on {format_count(len(found.sets), 'parameter set')}, for {found.goal.target}", rows)
    for number, chosen in enumerate(found.sets):
        names = [name for name, own in found.assignment.items() if own == number]
        print_parameters(chosen.parameters, f"Set {number}, for {_listed(names)}: {cost(found.set_costs[number])}")
    patterns = [
        (each.set, each.precision, f"{each.count:,}", each.pattern + f" × {each.extension}" * (each.extension > 1))
        for each in found.bootstraps
    ]
    print_table("Bootstraps", patterns, ("set", "bits", "count", "pattern"))
    if found.conversions:
        switches = [(each.source, each.target, f"{each.count:,}", cost(each.cost)) for each in found.conversions]
        print_table("Conversions", switches, ("from set", "to set", "key switches", found.cost_model))
    print_noise_shares(found.noise_shares, found.binding)
    _print_front(found)
    _print_search(found)


def _listed(names: list[str]) -> str:
    return ", ".join(names[:MOST_NAMES]) + f" and {len(names) - MOST_NAMES:,} more" * (len(names) > MOST_NAMES)


def _print_front(found: "GraphSolution") -> None:
    losers, front = defaultdict(list), set(found.front)
    for name, winner in found.dominated.items():
        losers[winner].append(name)
    kinds = [kind for kind in reversed(found.kinds) if kind.name in front]
    rows = [
        (kind.name, kind.precision, f"{kind.norm:.4g}", f"{kind.input_norm:.4g}", kind.set, _listed(losers[kind.name]))
        for kind in kinds[:MOST_ROWS]
    ]
    title = "Pareto front" + f", the widest {MOST_ROWS} of {len(kinds):,}" * (len(kinds) > MOST_ROWS)
    print_table(title, rows, ("lookup", "bits", "norm on lookups", "on inputs", "set", "dominates"))


def _print_search(found: "GraphSolution") -> None:
    search = found.search
    proof = "no other assignment or parameters are cheaper"
    if not search.complete:
        gap = found.cost / search.lower_bound - 1
        proof = f"within {gap:.1%} of the best division of {search.classes} classes of lookups"
    rows = [
        ("divisions", f"{search.divisions - search.divisions_searched:,} of {search.divisions:,} pruned"),
        ("parameters", f"{search.points_tried:,} of {search.points:.2g} tried, and the rest pruned"),
        ("proven", proof),
    ]
    print_table("Branch and bound", rows)
