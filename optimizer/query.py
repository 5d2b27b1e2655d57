"""The cheapest parameters for one lookup, over every pattern that could serve it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from lathe.optimizer.assessment import assess
from lathe.optimizer.atomic_patterns import PATTERNS, Variant, pattern_named
from lathe.optimizer.demand import Demand
from lathe.optimizer.errors import InputError, NoSolutionError
from lathe.optimizer.goal import Goal
from lathe.optimizer.lookup import Lookup, ParameterSet
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.search import cheapest, obstacle

VARIANT_BOUNDS = ("blocks", "extension", "companion")
"""What users may bound besides the searched parameters."""


@dataclass(frozen=True)
class Query:
    precision: int
    norm: float = 1
    pattern: str | None = None
    message_modulus: int | None = None
    tables: int | None = None
    radices: tuple[int, ...] = ()
    circuit_bootstrap: str | None = None
    batch: int = 1
    """How many lookups run together, which decides what a pass over a key costs each."""

    def variants(self, goal: Goal) -> list[Variant]:
        offered = goal.target.patterns or tuple(PATTERNS)
        if self.pattern is not None and pattern_named(self.pattern).name not in offered:
            raise InputError(f"the target {goal.target.name} has no pattern {self.pattern}, only {', '.join(offered)}")
        found: dict[Variant, None] = {}
        for pattern in map(pattern_named, [self.pattern] if self.pattern else offered):
            tables = self.tables or (pattern.least_tables if self.pattern else 1)
            if not self.pattern and (tables < pattern.least_tables or (self.radices and "radices" not in pattern.options)):
                continue
            lookup = Lookup(
                pattern=pattern.name,
                precision=self.precision,
                norm=self.norm,
                message_modulus=self.message_modulus,
                tables=tables,
                radices=self.radices,
            )
            for variant in pattern.variants(lookup):
                found[replace(variant, lookup=lookup) if self.radices else variant] = None
        return [variant for variant in found if self._admits(variant, goal)]

    def _admits(self, variant: Variant, goal: Goal) -> bool:
        lookup = variant.lookup
        if lookup.pattern == "tree" and len(lookup.radices) < 2 and not self.pattern:
            return False
        values = (len(lookup.blocks), lookup.extension, lookup.companion)
        kind = self.circuit_bootstrap is None or variant.circuit_bootstrap in (None, self.circuit_bootstrap)
        return kind and all(goal.allows(name, value) for name, value in zip(VARIANT_BOUNDS, values, strict=True))

    def demands(self, variants: Sequence[Variant]) -> list[Demand]:
        return [PATTERNS[variant.lookup.pattern].demand(variant, self.batch) for variant in variants]


def find(query: Query, goal: Goal) -> ParameterSet | None:
    variants = query.variants(goal)
    demands = query.demands(variants)
    if (solution := cheapest(demands, goal)) is None:
        return None
    return described(variants[solution.index].lookup, solution.parameters, demands[solution.index], goal)


def optimize(query: Query, goal: Goal) -> ParameterSet:
    """Like `find`, but says what stands in the way when there is nothing."""
    if found := find(query, goal):
        return found
    subject = f"no parameters for a lookup of {query.precision} bits at norm {query.norm:g}"
    subject += f" with {query.pattern}" if query.pattern else ""
    if not (variants := query.variants(goal)):
        raise NoSolutionError(f"{subject}: it cannot be split into blocks or extended within the bounds given")
    advice = [obstacle(query.demands(variants), goal)]
    lower = (find(replace(query, precision=bits, message_modulus=None, radices=()), goal) for bits in range(query.precision - 1, 0, -1))
    if narrower := next(filter(None, lower), None):
        advice.append(f"--precision {narrower.precision} would work")
    if query.pattern and (other := find(replace(query, pattern=None), goal)):
        advice.append(f"--pattern {other.pattern} would work")
    raise NoSolutionError(f"{subject}: {'; '.join(advice)}")


def demand_of(chosen: ParameterSet, batch: int = 1) -> Demand:
    return pattern_named(chosen.pattern).demand(Variant(chosen, chosen.parameters.circuit_bootstrap), batch)


def described(lookup: Lookup, parameters: Parameters, demand: Demand, goal: Goal) -> ParameterSet:
    figures = assess(parameters, demand, goal)
    return ParameterSet(
        **{name: getattr(lookup, name) for name in Lookup.model_fields},
        parameters=parameters,
        target=goal.target.name,
        cost_model=goal.cost_model,
        **figures.model_dump(include=set(ParameterSet.model_fields)),
    )
