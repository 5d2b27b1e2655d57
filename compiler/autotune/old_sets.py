"""Divides a program among the several parameter sets of an older one, whose keys are to serve it.

The old parts are runs of classes of lookups, the hardest first. So each way to cut the new classes into such runs is
built, and priced on those sets.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import combinations_with_replacement, product

from lathe.compiler.autotune.classes import classes, first_layer_apart
from lathe.compiler.autotune.finishing import finished
from lathe.compiler.autotune.parameter_partition import fanning_out
from lathe.compiler.autotune.pinning import PinnedCandidates
from lathe.compiler.autotune.recipes import Recipe
from lathe.compiler.autotune.tuning import Tuned, variants
from lathe.compiler.graph.batching import in_batch
from lathe.compiler.network.printing import show
from lathe.compiler.pins import Pins
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.demands import Demands
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.secrets import part_of
from lathe.compiler.tfhe.codegen import Partition, UnfitError, generate_code
from lathe.errors import InputError, NoSolutionError
from lathe.optimizer.assessment import assess_jointly
from lathe.optimizer.goal import Goal
from lathe.optimizer.joint import JointDemand
from lathe.progress import Progress


def cheapest_on_old_sets(candidates: PinnedCandidates, goal: Goal, progress: Progress | None) -> CompiledProgram:
    """Returns the cheapest program on the older program's sets. The caller must still check it against its source."""
    options, best, fault, noisy = candidates.options, None, None, False
    assert options.pins
    for recipe in candidates.recipes():
        if progress:
            progress(candidates.done, candidates.total)
        for built in _divisions(recipe, options.pins):
            if problem := options.pins.fault(built):
                fault = fault or problem
                continue
            noisy = True
            for found in _safe(Demands(built), options.pins, goal, candidates.pattern):
                if best is None or found.cost < best.cost:
                    best = found
                    candidates.keep(float("inf"))
    if best is None:
        if noisy:
            raise NoSolutionError(
                f"with the old parameter sets, its lookups cannot reach a failure probability of 2^{goal.log2_p_fail:g}"
            )
        raise candidates.refusal or InputError(fault or "its lookups cannot all be assigned to the old parameter sets")
    assert candidates.best
    text = show(candidates.graph.name, candidates.best.network) if options.show == "network" else None
    graph = in_batch(candidates.graph, options.batch)
    program = finished(graph.name, (graph.inputs, graph.returns), best.analysis, best.sets, goal)
    return program.model_copy(update={"listing": text})


def _divisions(recipe: Recipe, pins: Pins) -> Iterator[FheGraph]:
    assert pins.old and pins.old_ports
    network, plan = recipe
    pinned = {name: part_of(pins.old_ports.input_secrets[name]) for name in pins.inputs}
    if plan.rotation != "ks-pbs" or network.multiplies or network.sent:
        yield generate_code(network, plan)
        return
    for partition in _partitions(recipe, len(pins.old.parameter_sets)):
        partition = replace(partition, inputs={**partition.inputs, **pinned})
        with suppress(InputError, UnfitError):  # An output may add up what the pinned inputs put under several secrets.
            yield (built := generate_code(network, plan, partition))
            if early := fanning_out(built):
                yield generate_code(network, plan, replace(partition, early=early))


def _partitions(recipe: Recipe, sets: int) -> Iterator[Partition]:
    """Yields the ways to give each class of lookups one of that many sets, in their order."""
    for by_class in filter(None, (classes(*recipe), first_layer_apart(*recipe))):
        count = 1 + max([0, *by_class.groups, *by_class.inputs.values()])
        yield from map(by_class.renumbered, combinations_with_replacement(range(sets), count))


def _safe(analysis: Demands, pins: Pins, goal: Goal, pattern: str | None) -> Iterator[Tuned]:
    """Yields each choice of extensions that meets the goal."""
    assert pins.old
    sets = pins.old.parameter_sets[: len(analysis.graph.parts)]
    choices = []
    for part, p in enumerate(sets):
        own = dict.fromkeys(extend for _, extend in variants(analysis, [part], goal, pattern))
        choices.append([(extend, analysis.demand(p.circuit_bootstrap, extend, part)) for extend in own])
    for choice in product(*choices):
        extends, demands = zip(*choice, strict=True)
        with suppress(InputError):  # A set is too small for a table, or has a key that its part has no use for.
            figures = assess_jointly(sets, JointDemand(demands, analysis.crossings), goal)
            if (figures.log2_p_fail_per_bootstrap if goal.per_bootstrap else figures.log2_p_fail) <= goal.log2_p_fail:
                yield Tuned(analysis.extending(*extends), sets, figures.cost)
