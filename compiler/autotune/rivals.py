"""Keeps the candidates that lost on one parameter set, but may win with several, or with inputs under the LWE key.

One set favours bootstraps that are all alike, since the widest forces its parameters on the others. So a rival is
ranked by its weight, which supposes that each bootstrap has its own best parameters.
"""

from bisect import insort
from dataclasses import replace
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

from lathe.compiler.autotune.classes import Sorting, classes, first_layer_apart
from lathe.compiler.autotune.lowerings import Lowering
from lathe.compiler.autotune.plans import has_split_layers
from lathe.compiler.autotune.recipes import Recipe, codegen_effort
from lathe.compiler.autotune.refreshing import with_pools_refreshed
from lathe.compiler.autotune.weights import fresh_bootstraps, graph_weight
from lathe.compiler.program.graph import FheGraph
from lathe.optimizer.goal import Goal

RIVAL_EFFORT, SEARCH_EFFORT = 2000, 150
"""The most wires that the rivals may have together, beyond the lightest. Each counts SEARCH_EFFORT more for its
searches.
"""
MOST_ALIKE = 2
"""The most rivals that may have one network, or one weight."""
QUICK_SHARE = 1 / 3
"""A rival with a single layer is seldom divided, so it counts as this share of one in both limits."""
LEAST_SAVING = 0.93
"""Inputs under the LWE key are tried on a rival if they leave less than this share of its weight."""
LAYERED_RIVALS = 3
"""How many rivals are also tried with their first layer of lookups on a set of its own."""
WEIGHT_ERROR = 1.25
"""A weight may be this many times too high."""


class Rival(NamedTuple):
    weight: float
    recipe: Recipe
    lowering: Lowering | None
    """How its network was made, or None if it is a variation on another."""
    has_one_layer: bool
    """Whether its bootstraps read only inputs, so that it needs no key switch if those come under the LWE key."""
    saves_switches: bool
    """Whether so many of its bootstraps read only inputs that inputs under the LWE key are worth trying."""
    effort: float


class Entrant(NamedTuple):
    """A candidate to try on several parameter sets, with the function that sorts its lookups into classes."""

    weight: float
    recipe: Recipe
    sort: Sorting = classes


class Rivals:
    """The lightest candidates so far. `small_inputs` says whether their inputs may come under the LWE key."""

    def __init__(self, small_inputs: bool, goal: Goal) -> None:
        self.small_inputs, self._log2_p_fail, self._kept = small_inputs, goal.log2_p_fail, list[Rival]()
        self.refreshed: Recipe | None = None
        """The best candidate with a few quiet refreshes after its many noisy lookups, which suits several sets."""

    def note(self, recipe: Recipe, graph: FheGraph, lowering: Lowering | None) -> None:
        """Keeps a candidate if it can be divided into parts, and is among the lightest."""
        if recipe.plan.rotation != "ks-pbs" or recipe.plan.slots or graph.parts[0].multiplies:
            return
        fresh = fresh_bootstraps(graph) if self.small_inputs else set()
        weight = graph_weight(graph, fresh, self._log2_p_fail)
        alike = [each for each in self._kept if each.recipe.network is recipe.network]
        equals = [each for each in self._kept if each.weight == weight]
        has_one_layer = len(fresh) == sum(op.adds_depth for op in graph.operations) > 0
        share = QUICK_SHARE if has_one_layer else 1
        if len(equals) * share >= MOST_ALIKE or any(each.recipe.network is recipe.network for each in equals):
            return
        recipe = Recipe(recipe.network, replace(recipe.plan, small_inputs=False))
        saves_switches = weight < LEAST_SAVING * graph_weight(graph, (), self._log2_p_fail)
        rival = Rival(
            weight,
            recipe,
            lowering,
            has_one_layer,
            saves_switches,
            codegen_effort(recipe.network) + share * SEARCH_EFFORT,
        )
        insort(self._kept, rival, key=attrgetter("weight"))
        if len(alike) == MOST_ALIKE:
            del self._kept[max(at for at, each in enumerate(self._kept) if each.recipe.network is recipe.network)]
        del self._kept[1 + sum(total <= RIVAL_EFFORT for total in accumulate(each.effort for each in self._kept[1:])) :]

    def lighter_than(self, weight: float) -> list[Rival]:
        """Returns the rivals that may beat a program of that weight, the lightest first."""
        return [each for each in self._kept if each.weight < WEIGHT_ERROR * weight]

    def entrants(self, best: Recipe, weight: float) -> list[Entrant]:
        """Lists what to try on several sets after the `best` candidate, which has that weight."""
        rivals, found = self.lighter_than(weight), list[Entrant]()
        if self.refreshed:
            found.append(
                Entrant(
                    0, Recipe(self.refreshed.network, replace(self.refreshed.plan, small_inputs=best.plan.small_inputs))
                )
            )
        for number, rival in enumerate(rivals):
            network, plan = rival.recipe
            network = (not number and with_pools_refreshed(network)) or network
            for small in (best.plan.small_inputs, rival.saves_switches or best.plan.small_inputs):
                found.append(Entrant(rival.weight, Recipe(network, replace(plan, small_inputs=small))))
        for rival in [each for each in rivals if each.saves_switches and not each.has_one_layer][:LAYERED_RIVALS]:
            network, plan = rival.recipe
            plan = replace(plan, small_inputs=True, uniform=has_split_layers(network, plan))
            found.append(Entrant(rival.weight, Recipe(network, plan), first_layer_apart))
        distinct = {(id(each.recipe.network), each.recipe.plan, each.sort): each for each in found}
        distinct.pop((id(best.network), best.plan, classes), None)
        return list(distinct.values())
