"""The cheapest parameters for one lookup, over every pattern that could serve it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field
from pydantic.dataclasses import dataclass

from lathe.errors import InputError, NoSolutionError, blaming
from lathe.optimizer.assessment import assess
from lathe.optimizer.atomic_patterns import Pattern, Variant, offered_for, pattern_named
from lathe.optimizer.demand import Demand
from lathe.optimizer.floors import cheapest_lookup
from lathe.optimizer.goal import VARIANT_BOUNDS, Goal
from lathe.optimizer.lookup import (
    Lookup,
    MessageModulus,
    Norm,
    ParameterSet,
    Precision,
    Radices,
    Tables,
    refuse_wide_table,
)
from lathe.optimizer.parameters import Parameters
from lathe.optimizer.search import obstacle
from lathe.optimizer.search.obstacles import bounds_advice
from lathe.optimizer.targets import LATHE, Target
from lathe.spelling import setting


def _one_table(radices: tuple[int, ...]) -> tuple[int, ...]:
    refuse_wide_table(sum((radix - 1).bit_length() for radix in radices))
    return radices


PatternName = Annotated[str, AfterValidator(lambda name: pattern_named(name).name)]
TableRadices = Annotated[Radices, AfterValidator(_one_table)]
Batch = Annotated[int, Field(ge=1, le=2**32)]


@dataclass(frozen=True, config=ConfigDict(allow_inf_nan=False))
class Query:
    """A lookup, with what is None or empty left to the search."""

    precision: Precision
    norm: Norm = 1
    pattern: str | None = None
    message_modulus: MessageModulus | None = None
    tables: Tables | None = None
    radices: TableRadices = ()
    circuit_bootstrap: Literal["classic", "refined"] | None = None
    batch: Batch = 1
    """How many lookups run together, which decides what a pass over a key costs each."""

    def variants(self, goal: Goal) -> list[Variant]:
        found: list[Variant] = []
        for pattern in self._patterns(goal):
            lookup = Lookup(
                pattern=pattern.name,
                precision=self.precision,
                norm=self.norm,
                message_modulus=self.message_modulus,
                tables=self.tables or pattern.least_tables,
                radices=self.radices,
            )
            found += pattern.variants(lookup)
        return [variant for variant in found if self._admits(variant, goal)]

    def demands(self, variants: Sequence[Variant], target: Target = LATHE) -> list[Demand]:
        return [pattern_named(variant.lookup.pattern, target).demand(variant, self.batch) for variant in variants]

    def _patterns(self, goal: Goal) -> list[Pattern]:
        """Those that the target has, and that take every option given."""
        offered = offered_for(goal)
        if self.pattern is not None and self.pattern not in offered:
            with blaming("pattern"):
                pattern_named(self.pattern, goal.target)
            subject = f"the target {goal.target.name}" + ", with this cost model," * (goal.cost_model == "custom")
            raise InputError(f"{subject} has no pattern {self.pattern}, only {', '.join(offered)}")
        patterns = [each for name, each in offered.items() if self.pattern in (None, name)]
        for option in ("radices", "circuit_bootstrap"):
            if getattr(self, option) and not (patterns := [each for each in patterns if option in each.options]):
                subject = f"pattern {self.pattern}" if self.pattern else f"target {goal.target.name}"
                raise InputError(f"the {subject} takes no {setting(option)}")
        if self.pattern is None:
            patterns = [each for each in patterns if each.competes and each.least_tables <= (self.tables or 1)]
            patterns = [each for each in patterns if not 0 < len(self.radices) < each.least_blocks]
        return patterns

    def _admits(self, variant: Variant, goal: Goal) -> bool:
        lookup = variant.lookup
        values = (len(lookup.blocks), lookup.extension, lookup.companion)
        kind = self.circuit_bootstrap in (None, variant.circuit_bootstrap)
        return kind and all(goal.allows(name, value) for name, value in zip(VARIANT_BOUNDS, values, strict=True))


def find(query: Query, goal: Goal) -> ParameterSet | None:
    variants = query.variants(goal)
    demands = query.demands(variants, goal.target)
    if (solution := cheapest_lookup(demands, goal)) is None:
        return None
    return described(variants[solution.index].lookup, solution.parameters, demands[solution.index], goal)


def optimize(query: Query, goal: Goal) -> ParameterSet:
    """Like `find`, but says what stands in the way when there is nothing."""
    if found := find(query, goal):
        return found
    subject = f"no parameters for a lookup of {query.precision} bit{'s' * (query.precision > 1)} at norm {query.norm:g}"
    subject += f" with {query.pattern}" if query.pattern else ""
    raise NoSolutionError(f"{subject}: {'; '.join(_advice(query, goal))}")


def _advice(query: Query, goal: Goal) -> Iterator[str]:
    unshaped = replace(goal, bounds=tuple(bound for bound in goal.bounds if bound[0] not in VARIANT_BOUNDS))
    if unshaped != goal and (found := find(query, unshaped)):
        values = zip(VARIANT_BOUNDS, (len(found.blocks), found.extension, found.companion), strict=True)
        yield bounds_advice({name: value for name, value in values if not goal.allows(name, value)})
    elif variants := query.variants(goal):
        yield obstacle(query.demands(variants, goal.target), goal)
    else:
        yield "it cannot be split into such blocks, or extended so"
    if query.message_modulus is None and not query.radices:
        lower = (find(replace(query, precision=bits), goal) for bits in range(query.precision - 1, 0, -1))
        if narrower := next(filter(None, lower), None):
            yield f"{setting('precision', narrower.precision)} would work"
    if query.pattern and (other := find(replace(query, pattern=None), goal)):
        yield f"{setting('pattern', other.pattern)} would work"


def demand_of(chosen: ParameterSet, batch: int = 1, target: Target = LATHE) -> Demand:
    return pattern_named(chosen.pattern, target).demand(Variant(chosen, chosen.parameters.circuit_bootstrap), batch)


def described(lookup: Lookup, parameters: Parameters, demand: Demand, goal: Goal) -> ParameterSet:
    """The parameter set, with the figures that the plain formulas give it."""
    figures = assess(parameters, demand, goal)
    return ParameterSet(
        **{name: getattr(lookup, name) for name in Lookup.model_fields},
        parameters=parameters,
        target=goal.target.name,
        cost_model=goal.cost_model,
        **figures.model_dump(include=set(ParameterSet.model_fields)),
    )
