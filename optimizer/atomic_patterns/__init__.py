"""The atomic patterns, by name. Where costs are equal, the earlier one wins."""

from functools import lru_cache

from lathe.errors import InputError
from lathe.optimizer.atomic_patterns.classic import KsFree, KsPbs, PbsKs
from lathe.optimizer.atomic_patterns.extended import Extended
from lathe.optimizer.atomic_patterns.full_domain import FullDomainChain, FullDomainPubMux, FullDomainTensor
from lathe.optimizer.atomic_patterns.lmp import Lmp
from lathe.optimizer.atomic_patterns.pattern import Pattern, Variant
from lathe.optimizer.atomic_patterns.shared import ManyLut, MultiValue, MultiValueExtract
from lathe.optimizer.atomic_patterns.slots import Slots
from lathe.optimizer.atomic_patterns.tensor import Tensor
from lathe.optimizer.atomic_patterns.tree import Rgsw, Tree, TreeTrace
from lathe.optimizer.atomic_patterns.wop import Wop
from lathe.optimizer.cost_models.model import CostModel, prices_all
from lathe.optimizer.goal import Goal
from lathe.optimizer.lookup import Lookup
from lathe.optimizer.targets import LATHE, Target

PATTERNS: dict[str, Pattern] = {
    pattern.name: pattern
    for pattern in (
        *(KsPbs(), PbsKs(), KsFree(), Extended(), ManyLut(), MultiValue(), MultiValueExtract(), Lmp()),
        *(FullDomainChain(), FullDomainPubMux(), FullDomainTensor(), Tensor(), Tree(), TreeTrace(), Rgsw(), Wop()),
    )
}
"""The patterns in which each lookup has its own blind rotations. One search serves them all."""
SLOTS = Slots()

TREES = {name: pattern.conversion for name, pattern in PATTERNS.items() if isinstance(pattern, Tree)}
"""How each tree of bootstraps makes its encrypted tables and reads them."""


def pattern_names() -> list[str]:
    return [*PATTERNS, SLOTS.name]


def pattern_named(name: str, target: Target = LATHE) -> Pattern:
    """Returns the pattern of that name, among Lathe's and the target's own."""
    known = PATTERNS | {pattern.name: pattern for pattern in (SLOTS, *target.own_patterns)}
    if name not in known:
        raise InputError(f"unknown pattern {name!r}; the patterns are {', '.join(known)}")
    return known[name]


def offered_for(goal: Goal) -> dict[str, Pattern]:
    """The patterns that the goal's target can run, less those that its cost model has no prices for."""
    names = PATTERNS if goal.target.patterns is None else goal.target.patterns
    patterns = [*(PATTERNS[name] for name in names), *goal.target.own_patterns]
    return {each.name: each for each in patterns if not goal.own_costs or _is_priced(each, goal.own_costs)}


@lru_cache(maxsize=64)
def _is_priced(pattern: Pattern, costs: CostModel) -> bool:
    lookup = Lookup(pattern=pattern.name, precision=4, norm=1, tables=pattern.least_tables)
    return all(prices_all(costs, pattern.demand(variant)) for variant in pattern.variants(lookup))


__all__ = ["PATTERNS", "SLOTS", "TREES", "Pattern", "Variant", "offered_for", "pattern_named", "pattern_names"]
