"""Proposes rings, layouts and adders, and keeps the one that the optimizer prices lowest."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from math import inf, prod

import numpy as np

from lathe.compiler.analysis.ranges import ranges_of
from lathe.compiler.bgv.adders import ADDERS
from lathe.compiler.bgv.effort import AbandonedError, Effort, allowance
from lathe.compiler.bgv.lowering import MAX_ELEMENTS, Lowered, check_operations, lower
from lathe.compiler.bgv.placement import placements
from lathe.compiler.bgv.slot_layout import ORDERS, Order, positions
from lathe.compiler.graph import Graph
from lathe.compiler.graph.assumptions import assumed_part
from lathe.compiler.graph.inlining import unrolled_size, with_scans_unrolled
from lathe.compiler.options import Options
from lathe.compiler.pins import Pins, Range
from lathe.compiler.program.compiled import CompiledProgram, requirements_of
from lathe.compiler.program.graph import LARGEST_RING, FheGraph
from lathe.compiler.program.key_specification import specification
from lathe.compiler.program.operations import PackedOp
from lathe.compiler.scalar.scalarize import check_assumptions
from lathe.compiler.storage import changed
from lathe.errors import InputError, NoSolutionError
from lathe.optimizer.bgv.assessment import assess
from lathe.optimizer.bgv.parameters import BgvParameters
from lathe.optimizer.bgv.search import Infeasible, cheapest, cost_floor
from lathe.optimizer.goal import Goal
from lathe.progress import Progress

SMALLEST_RING = 2**10
LONGEST_UNROLLED = 2**14
"""BGV unrolls scans. A bounded search gives up if that makes more nodes than this."""


def cheapest_bgv(
    graph: Graph, goal: Goal, options: Options, progress: Progress | None = None, bounded: bool = False
) -> CompiledProgram | None:
    """Returns the cheapest program, unverified. If there is none, it raises the error of the likeliest proposal.

    A `bounded` search returns the best that an `allowance` of effort finds, or None if that runs out first.
    """
    if bounded and unrolled_size(graph) > LONGEST_UNROLLED:
        return None
    check_assumptions(graph := with_scans_unrolled(graph))
    if not any(declared.secret for declared in graph.inputs.values()):
        raise NoSolutionError(f"{graph.name} has no secret input, so BGV has nothing to compute on")
    if (size := max(map(prod, graph.shapes.values()))) > MAX_ELEMENTS:
        raise NoSolutionError(f"{graph.name} has an array of {size:,} elements, and BGV's limit is {MAX_ELEMENTS:,}")
    check_operations(graph)
    effort = allowance(graph, options.layout == "bits") if bounded else Effort()
    if effort.left < 1:
        return None
    effort.spend(1)
    search, adders = _Search(graph, goal, options, effort), [options.adder] if options.adder else list(ADDERS)
    proposals = list(product(adders if options.layout == "bits" else [None], _orders(graph)))
    for number, (adder, order) in enumerate(proposals):
        if progress:
            progress(number, len(proposals))
        try:
            search.descend(order, adder)
        except AbandonedError:
            if search.best is None:
                return None
            break
    if search.best is None:
        raise search.errors[0]
    built, parameters, adder = search.best
    return CompiledProgram(
        name=graph.name,
        inputs=graph.inputs,
        returns=graph.returns,
        requirements=requirements_of(goal),
        assumptions=assumed_part(graph),
        graph=built,
        ring_parameters=parameters,
        keys=specification(built, ring=parameters),
        adder=adder,
    )


def _orders(graph: Graph) -> list[Order]:
    """Lists the orders that lay out some input differently."""
    shapes = {declared.shape for declared in graph.inputs.values() if declared.secret}
    found: list[Order] = []
    for order in ORDERS:
        same = (all(np.array_equal(positions(each, order), positions(each, seen)) for each in shapes) for seen in found)
        if not any(same):
            found.append(order)
    return found


def _with_ranges(built: FheGraph, ranges: Mapping[str, Range]) -> FheGraph:
    """Gives outputs their declared ranges, which the plaintext primes must then hold."""
    if not ranges:
        return built
    ports = {
        name: changed(built.outputs[name].port, low=low, high=high)
        for name, (low, high) in ranges.items()
        if not built.outputs[name].port.bits
    }
    outputs = {name: changed(built.outputs[name], port=port) for name, port in ports.items()}
    return changed(built, outputs=built.outputs | outputs)


class _Search:
    def __init__(self, graph: Graph, goal: Goal, options: Options, effort: Effort) -> None:
        self._effort = effort
        self._graph, self._goal, self._options, self._ranges = graph, goal, options, ranges_of(graph)
        self._unlimited = replace(goal, max_key_bytes=None, max_ciphertext_bytes=None)
        self.best: tuple[FheGraph, BgvParameters, str | None] | None = None
        self._pins = options.pins or Pins()
        self._old = self._pins.old.ring if self._pins.old else None
        self.cost = inf
        self.errors: list[NoSolutionError] = []

    def descend(self, order: Order, adder: str | None) -> None:
        """Tries rings from the largest, which takes the fewest steps to lower, until they are too small or dearer."""
        options, floors = self._options, list[float]()
        try:
            for lowered, size in self._lowerings(order, adder):
                built = placements(lowered, size, options.unproven_variant or "standard", options.public_key)
                built = [_with_ranges(each, self._pins.ranges) for each in built]
                floors.append(min(cost_floor(each.computation, self._unlimited) for each in built))
                self._effort.left -= sum(len(each.steps) for each in built) / 2
                if self.best and (floors[-1] == inf or (len(floors) > 1 and floors[-1] > max(floors[-2], self.cost))):
                    return
                failures = [(each, failure) for each in built if (failure := self._offer(each, lowered.adder))]
                if len(failures) == len(built):
                    if failures[0][1].step is not None:
                        raise self._too_deep(*failures[0])
                    # A limit on sizes binds, which a smaller ring may meet. The last to say so is the nearest.
                    self.errors[:0] = [NoSolutionError(f"no BGV parameters for {self._graph.name}: {failures[0][1]}")]
        except NoSolutionError as error:
            self.errors.append(error)

    def _lowerings(self, order: Order, adder: str | None) -> Iterator[tuple[Lowered, int]]:
        """A lowering serves every ring in which its blocks fit one row. Once there is one, effort stops no smaller
        ring, since the largest is seldom the cheapest."""
        size, lowered = self._old.ring_size if self._old else LARGEST_RING, None
        while size >= (self._old.ring_size if self._old else SMALLEST_RING):
            if lowered is None or max(map(len, lowered.blocks.zeros)) > size // 2:
                lowered = lower(self._graph, self._ranges, size, order, adder, None if lowered else self._effort)
            yield lowered, size
            size //= 2

    def _offer(self, built: FheGraph, adder: str | None) -> Infeasible | None:
        computation, goal = built.computation, self._goal
        if self._old:
            return self._offer_on(self._old, built, adder)
        try:
            if found := cheapest(computation, goal, self.cost):
                self.best, self.cost = (built, found, adder), assess(found, computation, goal).cost
        except Infeasible as error:
            return error
        return None

    def _offer_on(self, old: BgvParameters, built: FheGraph, adder: str | None) -> Infeasible | None:
        """Prices a graph on an older program's parameters, if it fits them and has that program's ports."""
        try:
            figures = assess(old, built.computation, self._goal)
        except InputError as error:
            return Infeasible(str(error))
        if fault := self._pins.fault(built):
            return Infeasible(fault)
        if not figures.log2_p_fail <= self._goal.log2_p_fail:
            return Infeasible(f"its noise is too large for the old modulus to reach 2^{self._goal.log2_p_fail:g}")
        if figures.cost < self.cost:
            self.best, self.cost = (built, old, adder), figures.cost
        return None

    def _too_deep(self, built: FheGraph, error: Infeasible) -> NoSolutionError:
        op = built.operations[error.step or 0]
        assert isinstance(op, PackedOp)
        source = built.labels[op.label]
        return NoSolutionError(str(self._graph.error(source, f"this is too deep for BGV\n{error}")))
