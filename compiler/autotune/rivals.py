"""Keeps the candidates that lost on one parameter set, but may win with several, or with inputs under the LWE key.

One set favours bootstraps that are all alike, since the widest forces its parameters on the others. So a rival is
ranked by its weight, which supposes that each bootstrap has its own best parameters.
"""

from bisect import insort
from dataclasses import replace
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

from lathe.compiler.autotune.lowerings import Lowering
from lathe.compiler.autotune.recipes import Recipe, codegen_effort
from lathe.compiler.autotune.weights import fresh_bootstraps, graph_weight
from lathe.compiler.program.graph import FheGraph

RIVAL_EFFORT, SEARCH_EFFORT = 2000, 150
"""The most wires that the rivals may have together, beyond the lightest. Each counts SEARCH_EFFORT more for its
searches.
"""
MOST_ALIKE = 2
"""The most rivals that may have one network, or one weight."""
WEIGHT_ERROR = 1.25
"""A weight may be this many times too high."""


class Rival(NamedTuple):
    weight: float
    recipe: Recipe
    lowering: Lowering | None
    """How its network was made, or None if it is a variation on another."""
    has_one_layer: bool
    """Whether its bootstraps read only inputs, so that it needs no key switch if those come under the LWE key."""
    effort: int


class Rivals:
    """The lightest candidates so far. `small_inputs` says whether their inputs may come under the LWE key."""

    def __init__(self, small_inputs: bool) -> None:
        self._small_inputs, self._kept = small_inputs, list[Rival]()

    def note(self, recipe: Recipe, graph: FheGraph, lowering: Lowering | None) -> None:
        """Keeps a candidate if it can be divided into parts, and is among the lightest."""
        if recipe.plan.rotation != "ks-pbs" or recipe.plan.slots or graph.parts[0].multiplies:
            return
        fresh = fresh_bootstraps(graph) if self._small_inputs else set()
        weight = graph_weight(graph, fresh)
        alike = [each for each in self._kept if each.recipe.network is recipe.network]
        equals = [each for each in self._kept if each.weight == weight]
        if len(equals) == MOST_ALIKE or any(each.recipe.network is recipe.network for each in equals):
            return
        has_one_layer = len(fresh) == sum(op.adds_depth for op in graph.operations) > 0
        recipe = Recipe(recipe.network, replace(recipe.plan, small_inputs=False))
        rival = Rival(weight, recipe, lowering, has_one_layer, codegen_effort(recipe.network) + SEARCH_EFFORT)
        insort(self._kept, rival, key=attrgetter("weight"))
        if len(alike) == MOST_ALIKE:
            del self._kept[max(at for at, each in enumerate(self._kept) if each.recipe.network is recipe.network)]
        del self._kept[1 + sum(total <= RIVAL_EFFORT for total in accumulate(each.effort for each in self._kept[1:])) :]

    def lighter_than(self, weight: float) -> list[Rival]:
        """Returns the rivals that may beat a program of that weight, the lightest first."""
        return [each for each in self._kept if each.weight < WEIGHT_ERROR * weight]
