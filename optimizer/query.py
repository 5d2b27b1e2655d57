"""The cheapest parameters for one lookup, over every pattern that could serve it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field
from pydantic.dataclasses import dataclass

from lathe.errors import InputError, NoSolutionError, blaming
from lathe.optimizer import slots
from lathe.optimizer.assessment import assess
from lathe.optimizer.atomic_patterns import SLOTS, Pattern, Variant, offered_for, pattern_named
from lathe.optimizer.atomic_patterns.slots import message_bits, span_of, weight_of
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
from lathe.optimizer.search.with_slots import (
    LEAST_SHARED,
    WIDEST_MARGIN,
    around,
    obstacle_to_slots,
    outer_keys,
    require_slots,
)
from lathe.optimizer.slots.lookups import ORDERS
from lathe.optimizer.slots.series import sensitivity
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
    """A request for the parameters of one lookup. The search chooses each field that is None or empty."""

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
        """Returns the candidate patterns: those that the target has, and that accept every option given."""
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
    found = [] if query.pattern == SLOTS.name else [_by_rotations(query, goal)]
    if query.pattern == SLOTS.name or (query.pattern is None and may_share(query, goal)):
        with suppress(NoSolutionError):
            found.append(_in_slots(query, goal))
    return min(filter(None, found), key=lambda each: each.cost or 0, default=None)


def may_share(query: Query, goal: Goal) -> bool:
    """Whether the pattern `slots` is a candidate for the query."""
    shaped = query.radices or query.circuit_bootstrap or goal.target.name != LATHE.name
    return query.batch >= LEAST_SHARED and not shaped and not obstacle_to_slots(goal)


def _in_slots(query: Query, goal: Goal) -> ParameterSet:
    """Finds the cheapest set for the pattern `slots`. For each order of series it tries the margin that suits it."""
    if goal.target.name != LATHE.name:
        raise InputError(f"the target {goal.target.name} has no pattern slots, only {', '.join(offered_for(goal))}")
    if shaped := [option for option in ("radices", "circuit_bootstrap") if getattr(query, option)]:
        raise InputError(f"the pattern slots takes no {setting(shaped[0])}")
    require_slots(goal)
    fields = {name: getattr(query, name) for name in ("precision", "norm", "message_modulus", "batch")}
    lookup = Lookup(pattern=SLOTS.name, tables=query.tables or 1, **fields)
    bits, span, weight = message_bits(lookup), span_of(lookup), weight_of(lookup)
    if bits > slots.WIDEST_DIGIT:
        raise NoSolutionError(f"a table in slots has at most {slots.WIDEST_DIGIT} bits")
    found: list[ParameterSet] = []
    problem = (
        "lookups in slots need a GLWE key of 2,048 coefficients or more, and the bounds and size limits allow none"
    )
    for glwe in outer_keys(goal):
        for order in ORDERS:
            # Its results are its inputs, so at this margin the bias of the series comes to half of that margin.
            off = (2 * sensitivity(bits, order).curvature * weight * span * 2**bits) ** (-1 / order)
            margin = min(off, WIDEST_MARGIN) / 2**bits
            needs = (slots.Need(span, margin * 7 / 8, weight, lookup.norm),) * lookup.tables
            try:
                ring = slots.search([slots.Request(bits, 0, needs, query.batch, margin)], glwe, goal)
            except NoSolutionError as error:
                problem = str(error)
                continue
            digits = tuple((digit.bits, digit.order) for digit in ring.lookups[0].digits)
            fitted = lookup.model_copy(update={"digits": digits, "margin": margin})
            if solution := around(ring.parameters, glwe, [demand := SLOTS.demand(Variant(fitted))], goal):
                found.append(described(fitted, solution.parameters, demand, goal))
        if found:
            return min(found, key=lambda each: each.cost or 0)
    raise NoSolutionError(problem)


def _by_rotations(query: Query, goal: Goal) -> ParameterSet | None:
    variants = query.variants(goal)
    demands = query.demands(variants, goal.target)
    if (solution := cheapest_lookup(demands, goal)) is None:
        return None
    return described(variants[solution.index].lookup, solution.parameters, demands[solution.index], goal)


def optimize(query: Query, goal: Goal) -> ParameterSet:
    """Like `find`, but says what stands in the way when there is nothing."""
    subject = f"no parameters for a lookup of {query.precision} bit{'s' * (query.precision > 1)} at norm {query.norm:g}"
    subject += f" with {query.pattern}" if query.pattern else ""
    if query.pattern == SLOTS.name:
        try:
            return _in_slots(query, goal)
        except NoSolutionError as error:
            raise NoSolutionError(f"{subject}: {error}") from None
    if found := find(query, goal):
        return found
    raise NoSolutionError(f"{subject}: {'; '.join(_advice(query, goal))}")


def _advice(query: Query, goal: Goal) -> Iterator[str]:
    unshaped = replace(goal, bounds=tuple(bound for bound in goal.bounds if bound[0] not in VARIANT_BOUNDS))
    if unshaped != goal and (found := find(query, unshaped)):
        values = zip(VARIANT_BOUNDS, (len(found.blocks), found.extension, found.companion), strict=True)
        yield bounds_advice({name: value for name, value in values if not goal.allows(name, value)})
    elif variants := query.variants(goal):
        yield obstacle(query.demands(variants, goal.target), goal)
    else:
        yield "no form of this lookup has the number of blocks or the extension that the bounds ask for"
    if query.message_modulus is None and not query.radices:
        lower = (find(replace(query, precision=bits), goal) for bits in range(query.precision - 1, 0, -1))
        if narrower := next(filter(None, lower), None):
            yield f"{setting('precision', narrower.precision)} would work"
    if query.pattern and (other := find(replace(query, pattern=None), goal)):
        yield f"{setting('pattern', other.pattern)} would work"


def demand_of(chosen: ParameterSet, batch: int = 1, target: Target = LATHE) -> Demand:
    return pattern_named(chosen.pattern, target).demand(Variant(chosen, chosen.parameters.circuit_bootstrap), batch)


def described(lookup: Lookup, parameters: Parameters, demand: Demand, goal: Goal) -> ParameterSet:
    """Builds the `ParameterSet` of a lookup and its parameters, with their assessed figures."""
    figures = assess(parameters, demand, goal)
    return ParameterSet(
        **{name: getattr(lookup, name) for name in Lookup.model_fields},
        parameters=parameters,
        target=goal.target.name,
        cost_model=goal.cost_model,
        **figures.model_dump(include=set(ParameterSet.model_fields)),
    )
