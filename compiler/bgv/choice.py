"""Proposes forms, slot layouts, adders and rings, and keeps the proposal that the optimizer prices lowest."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import inf, prod
from sys import float_info
from typing import NamedTuple

import numpy as np

from lathe.compiler.analysis.ranges import ranges_of
from lathe.compiler.bgv.adders import ADDERS
from lathe.compiler.bgv.effort import STEPS_PER_BLOCK, AbandonedError, Effort, Rival
from lathe.compiler.bgv.estimates import estimate, least_cost, polynomial_allowance, table_allowance
from lathe.compiler.bgv.forms import POLICIES, SMALLEST_RING, Forms, proposed_forms, secret_nodes
from lathe.compiler.bgv.lowering import MAX_ELEMENTS, Converter, Lowered, NeedsRefreshError, check_operations, lower
from lathe.compiler.bgv.placement import Placement, placements
from lathe.compiler.bgv.refresh_choice import USUAL_TOP, RefreshSearch, proposed
from lathe.compiler.bgv.slot_layout import ORDERS, Order, positions, right_factors
from lathe.compiler.bgv.whole import is_polynomial
from lathe.compiler.graph import Graph
from lathe.compiler.graph.inlining import unrolled_size, with_scans_unrolled
from lathe.compiler.options import Options
from lathe.compiler.pins import Pins, Range
from lathe.compiler.program.compiled import CompiledProgram, requirements_of
from lathe.compiler.program.graph import LARGEST_RING
from lathe.compiler.program.needed_keys import specification
from lathe.compiler.program.reuse import Reuse
from lathe.compiler.scalar.scalarize import check_assumptions
from lathe.compiler.storage import changed
from lathe.errors import InputError, NoSolutionError
from lathe.optimizer.bgv.assessment import assess
from lathe.optimizer.bgv.parameters import BgvParameters
from lathe.optimizer.bgv.search import cheapest, cost_floor, obstacle
from lathe.optimizer.goal import Goal
from lathe.progress import Progress

LONGEST_UNROLLED, LONGEST_WITH_TABLES = 2**14, 2**10
"""The most nodes that unrolling scans may make in a bounded search: in general, and against a TFHE program that has
lookups and is not very slow.
"""
REFRESHING_SECONDS, UNROLLING_SECONDS = 20, 600
"""A bounded search tries refreshes if TFHE would run for REFRESHING_SECONDS or more. From UNROLLING_SECONDS, it unrolls
a program with tables as far as any other.
"""
SECONDS_PER_STEP = 0.005
"""About the least that TFHE takes for each scalar step of a deep polynomial."""
WINNERS_EFFORT = 3000
"""A bounded search gets this much more effort once it has a program, since BGV is then likely to be the scheme."""
MOST_PACKED = 2**13
"""The longest array whose bits are packed side by side. Each bit of a longer one fills a ring, so packing gains
nothing.
"""


class _Proposal(NamedTuple):
    forms: Forms
    order: Order
    adder: str


class _Candidate(NamedTuple):
    """A lowering in one ring, with a bound on its cost."""

    floor: float
    ring_size: int
    placements: list[Placement]


def cheapest_bgv(
    graph: Graph,
    goal: Goal,
    options: Options,
    progress: Progress | None = None,
    rival: Rival | None = None,
    converter: Converter | None = None,
) -> CompiledProgram | None:
    """Returns the cheapest program, unverified. If there is none, it raises the error of the likeliest proposal.

    With a `rival` the effort is bounded, and None means that nothing cheaper was found before it ran out.
    """
    longest = LONGEST_WITH_TABLES if rival and 0 < rival.seconds < UNROLLING_SECONDS else LONGEST_UNROLLED
    if rival and unrolled_size(graph) > longest:
        return None
    graph = with_scans_unrolled(graph)
    check_graph(graph)
    return _Search(graph, goal, options, rival, converter).run(progress)


def check_graph(graph: Graph) -> None:
    """Refuses an unrolled graph that no proposal could serve."""
    if not any(declared.secret for declared in graph.inputs.values()):
        raise NoSolutionError(f"{graph.name} has no secret input, so BGV has nothing to compute on")
    if (size := max(map(prod, graph.shapes.values()))) > MAX_ELEMENTS:
        raise NoSolutionError(f"{graph.name} has an array of {size:,} elements, and BGV's limit is {MAX_ELEMENTS:,}")
    check_operations(graph)


def largest_ring(forms: Forms) -> int:
    """Counts the most slots that the plaintext prime allows."""
    return min(LARGEST_RING, (forms.modulus - 1 & 1 - forms.modulus) // 2) if forms.modulus else LARGEST_RING


def program_of(
    graph: Graph, goal: Goal, placement: Placement, parameters: BgvParameters, reuse: Reuse | None = None
) -> CompiledProgram:
    built = placement.graph(parameters.plaintext_primes, reuse)
    return CompiledProgram(
        name=graph.name,
        inputs=graph.inputs,
        returns=graph.returns,
        requirements=requirements_of(goal),
        graph=built,
        ring_parameters=parameters,
        keys=specification(built, ring=parameters),
        adder=placement.lowered.adder,
    )


def _orders(graph: Graph) -> list[Order]:
    """Lists the orders that lay out some input differently."""
    shapes = {declared.shape for declared in graph.inputs.values() if declared.secret}
    found: list[Order] = []
    for order in ORDERS[1:]:
        same = (all(np.array_equal(positions(each, order), positions(each, seen)) for each in shapes) for seen in found)
        if not any(same):
            found.append(order)
    return ["by-columns", *found] if right_factors(graph) else found


def _with_ranges(lowered: Lowered, ranges: Mapping[str, Range]) -> Lowered:
    """Gives outputs their declared ranges, which the plaintext primes must then hold."""
    outputs = dict(lowered.outputs)
    for name, (low, high) in ranges.items():
        port, blocks = outputs[name]
        if lowered.modulus and not port.bits and high - low >= lowered.modulus:
            raise NoSolutionError(f"output {name} is declared wider than {lowered.modulus}, the modulus of the program")
        outputs[name] = port if port.bits else changed(port, low=low, high=high), blocks
    return replace(lowered, outputs=outputs)


class _Search:
    def __init__(
        self, graph: Graph, goal: Goal, options: Options, rival: Rival | None, converter: Converter | None
    ) -> None:
        self._converter = converter
        self._graph, self._goal, self._options, self._ranges = graph, goal, options, ranges_of(graph)
        self._unlimited = replace(goal, max_key_bytes=None, max_ciphertext_bytes=None)
        self._rival, self._effort, names = rival, Effort(), secret_nodes(graph)
        self._has_tables = not all(is_polynomial(graph.nodes[name], self._ranges) for name in names)
        if rival and self._has_tables and not options.layout:
            self._effort = Effort(table_allowance(rival.seconds))
        elif rival:
            self._effort = Effort(polynomial_allowance(graph, self._ranges, names, options.layout == "bits"))
        self._best: tuple[Placement, BgvParameters] | None = None
        self._cost = min(rival.cost if rival else inf, float_info.max)
        self._pins = options.pins or Pins()
        self._old = self._pins.old.ring if self._pins.old else None
        self._too_deep: list[NoSolutionError] = []
        self._tried: list[list[_Candidate] | NoSolutionError] = []

    def run(self, progress: Progress | None) -> CompiledProgram | None:
        graph, policies = self._graph, ("all-bits",) if self._options.layout == "bits" else POLICIES
        pinned = {name for name, port in self._pins.inputs.items() if port.bits}
        forms = [replace(each, in_bits=each.in_bits | pinned) for each in proposed_forms(graph, self._ranges, policies)]
        refreshes = bool(self._old and self._old.refresh)
        if hopeful := list(filter(self._is_hopeful, forms)):
            check_assumptions(graph)
        with suppress(AbandonedError):
            self._try_levelled([] if refreshes else hopeful, progress)
        problem = None
        if not self._best and (refreshes or self._may_refresh()):
            if not hopeful:
                check_assumptions(graph)
            problem = self._try_refreshes(forms)
        if self._best or self._rival:
            return program_of(graph, self._goal, *self._best) if self._best else None
        if refreshes:
            raise NoSolutionError(
                f"no BGV parameters for {graph.name}: {problem or 'it needs none of the old refreshes'}"
            )
        error = self._obstacle() if hopeful else self._too_deep[0]
        raise NoSolutionError(f"{error}\nA refresh (BGV bootstrap) does not help: {problem}.") if problem else error

    def _proposals(self, forms: Sequence[Forms]) -> list[_Proposal]:
        orders = _orders(self._graph)
        return [_Proposal(each, order, adder) for each in forms for adder in self._adders(each) for order in orders]

    def _try_levelled(self, forms: Sequence[Forms], progress: Progress | None) -> None:
        proposals, needless = self._proposals(forms) if forms else [], set[tuple[int, Order, bool]]()
        for number, each in enumerate(proposals):
            if progress:
                progress(number, len(proposals))
            layout = id(each.forms), each.order, ADDERS[each.adder].packed
            if layout not in needless and self._is_hopeful(each.forms) and not self._descend(each):
                needless.add(layout)

    def _may_refresh(self) -> bool:
        """Whether some proposal was deeper than a refresh is, and TFHE is slow enough for one to win."""
        if self._old or self._converter or self._options.unproven_variant or self._rival_seconds < REFRESHING_SECONDS:
            return False
        lowered = (tried[0].placements[0].lowered for tried in self._tried if isinstance(tried, list) and tried)
        refused = self._too_deep or any(isinstance(tried, NeedsRefreshError) for tried in self._tried)
        return bool(refused) or any(max(each.blocks.depths) > USUAL_TOP for each in lowered)

    @property
    def _rival_seconds(self) -> float:
        if not self._rival:
            return inf
        return self._rival.seconds or SECONDS_PER_STEP * self._graph.work(secret_nodes(self._graph))

    def _try_refreshes(self, forms: Sequence[Forms]) -> str | None:
        """Lowers the proposals with no limit on depth, and prices the best of them with refreshes. Returns the reason
        if none works, and otherwise None.
        """
        effort = Effort(table_allowance(self._rival_seconds) if self._rival else inf)
        lowering, proposals, needless = Effort(effort.left / 2), [], set[tuple[int, Order, bool]]()
        forms = [each for each in forms if estimate(self._graph, self._ranges, each).effort <= lowering.left]
        refusals = list[NoSolutionError]()
        with suppress(AbandonedError):
            for each in self._proposals(forms):
                if (layout := (id(each.forms), each.order, ADDERS[each.adder].packed)) not in needless:
                    size = self._old.slots if self._old else largest_ring(each.forms)
                    try:
                        proposals.append(proposed(partial(self._lowered, each, lowering), size))
                        needless.update([layout] * (not proposals[-1].circuits[0].lowered.adder))
                    except NoSolutionError as error:
                        refusals.append(error)
        if refusals and not (proposals or self._rival):
            raise refusals[0]
        lowering.left, search = inf, RefreshSearch(self._goal, self._options.public_key, self._cost, effort, self._old)
        with suppress(AbandonedError):
            search.run(proposals)
        if search.best:
            [placement], parameters = search.best
            fault = self._old and self._pins.fault(placement.graph(parameters.plaintext_primes))
            self._best = None if fault else (placement, parameters)
            return fault or None
        return None if self._rival else search.obstacle()

    def _lowered(self, proposal: _Proposal, effort: Effort, size: int) -> list[Lowered]:
        forms, order, adder = proposal
        lowered = lower(self._graph, self._ranges, forms, size, order, adder, effort, levelled=False)
        return [_with_ranges(lowered, self._pins.ranges)]

    def _is_hopeful(self, forms: Forms) -> bool:
        """Whether the estimates leave those forms a chance to fit, to win, and to be lowered with the effort left."""
        if not self._has_tables or self._options.layout or self._options.unproven_variant:
            return True
        depth, effort, too_deep = estimate(self._graph, self._ranges, forms)
        if too_deep:
            problem = f"this is too deep for BGV\nThe whole program takes about {depth} products in a row."
            self._too_deep.append(NoSolutionError(str(self._graph.error(self._graph.source(too_deep), problem))))
            return False
        if not (self._rival or self._best):
            return True
        return effort <= self._effort.left and least_cost(depth, self._unlimited) <= self._cost

    def _adders(self, forms: Forms) -> list[str]:
        """Lists the adders to try. Each also says whether a number's bits lie side by side."""
        if self._options.adder:
            return [self._options.adder]
        longest = max((each.size for name, each in self._graph.inputs.items() if name in forms.in_bits), default=inf)
        return [name for name, adder in ADDERS.items() if not adder.packed or longest <= MOST_PACKED]

    def _descend(self, proposal: _Proposal) -> bool:
        """Prices a proposal in the rings that may suit it. Returns whether another adder could change the result."""
        found: list[_Candidate] = []
        self._tried.append(found)
        priced = 0
        try:
            for candidate in self._candidates(proposal):
                found.append(candidate)
                if len(found) > 1 and candidate.floor > found[-2].floor:
                    self._price(found[priced:])
                    priced = len(found)
                    if candidate.floor > self._cost:
                        break
        except NoSolutionError as error:
            self._tried.append(error)
        finally:
            self._price(found[priced:])
        return found[0].placements[0].lowered.adder is not None if found else bool(proposal.forms.in_bits)

    def _candidates(self, proposal: _Proposal) -> Iterator[_Candidate]:
        """Yields a proposal's candidates from the largest ring, which takes the fewest steps to lower, down to the
        smallest that may fit.

        A lowering serves every ring in which its blocks fit one row. The largest ring is seldom the cheapest, so once
        it is lowered, effort stops the smaller ones only in a program with tables.
        """
        (forms, order, adder), options, made = proposal, self._options, list[Placement]()
        size = min(largest_ring(forms), self._converter.largest_ring if self._converter else LARGEST_RING)
        size, smallest = (self._old.ring_size,) * 2 if self._old else (size, SMALLEST_RING)
        while size >= smallest:
            floor = self._floor(made, size)
            if made and floor == inf:
                return
            if not made or self._converter or max(map(len, made[0].lowered.blocks.zeros)) > size // 2:
                effort = Effort() if made and not self._has_tables else self._effort
                lowered = lower(self._graph, self._ranges, forms, size, order, adder, effort, self._converter)
                lowered = _with_ranges(lowered, self._pins.ranges)
                made = placements(lowered, size, options.unproven_variant or "standard", options.public_key)
                self._effort.left -= sum(len(each.states) for each in made) / STEPS_PER_BLOCK
                floor = self._floor(made, size)
            yield _Candidate(floor, size, made)
            # Once every input fills the ring, half the ring takes twice the operations, and saves little.
            if floor > 2 * self._cost and all(prod(port.shape) >= size for port in made[0].lowered.inputs.values()):
                return
            size //= 2

    def _floor(self, made: Sequence[Placement], ring_size: int) -> float:
        floors = (cost_floor(each.computation._replace(ring_size=ring_size), self._unlimited) for each in made)
        return min(floors, default=inf)

    def _price(self, candidates: Sequence[_Candidate]) -> None:
        """Searches for parameters, the likeliest ring first, so that its cost rules out the others."""
        for floor, size, made in sorted(candidates, key=lambda candidate: candidate.floor):
            for placement in [each.in_ring(size) for each in made if floor <= self._cost]:
                self._effort.left -= len(placement.states) / STEPS_PER_BLOCK
                if self._old:
                    self._price_on(self._old, placement)
                elif found := cheapest(placement.computation, self._goal, self._cost):
                    self._effort.left += 0 if self._best else WINNERS_EFFORT
                    self._best, self._cost = (placement, found), assess(found, placement.computation, self._goal).cost

    def _price_on(self, old: BgvParameters, placement: Placement) -> None:
        """Prices a placement on an older program's parameters, if it fits them and has that program's ports."""
        built, goal = placement.graph(old.plaintext_primes), self._goal
        try:
            figures = assess(old, built.computation, goal)
            if not (fault := self._pins.fault(built)) and not figures.log2_p_fail <= goal.log2_p_fail:
                fault = (
                    f"with the old modulus, its noise is too large for a failure probability of 2^{goal.log2_p_fail:g}"
                )
        except InputError as error:
            fault = str(error)
        if fault:
            self._tried.insert(0, NoSolutionError(f"no BGV parameters for {self._graph.name}: {fault}"))
        elif figures.cost < self._cost:
            self._best, self._cost = (placement, old), figures.cost

    def _obstacle(self) -> NoSolutionError:
        """Explains why nothing was found: by the nearest miss of a limit on sizes, or else by the first proposal."""
        for tried in self._tried if self._goal != self._unlimited and not self._old else ():
            for _, size, made in reversed(tried) if isinstance(tried, list) else ():
                if (failure := obstacle(made[0].in_ring(size).computation, self._goal)).step is None:
                    return NoSolutionError(f"no BGV parameters for {self._graph.name}: {failure}")
        if isinstance(first := next(filter(None, self._tried)), NoSolutionError):
            return first
        placement = first[0].placements[0]
        failure = obstacle(placement.computation, self._goal)
        source = placement.labels[failure.step or 0]
        return NoSolutionError(str(self._graph.error(source, f"this is too deep for BGV\n{failure}")))
