"""Finds which lookups of a graph dominate which others (Bergerat, Theorem 1)."""

import numpy as np

from lathe.optimizer.graphs.graph import Arrays
from lathe.optimizer.point import Indices
from lathe.optimizer.search.pareto import undominated


def dominators(graph: Arrays) -> Indices:
    """For each lookup, the place of one on the Pareto front that dominates it, or its own if it is on the front.

    One dominates another if it has at least its precision, its norm on other lookups, and its norm on all sources: a
    fresh ciphertext is quieter than any result. Of equal lookups, the first is on the front. Each other loses to the
    narrowest that dominates it.
    """
    loads = np.column_stack([graph.precisions, graph.heard, graph.heard + graph.fresh])
    kinds, first, kind_of = np.unique(loads, axis=0, return_index=True, return_inverse=True)
    winners = np.empty(len(kinds), np.intp)
    for kind in undominated(kinds):  # The widest come first, and later ones overwrite them.
        winners[(kinds <= kinds[kind]).all(axis=1)] = first[kind]
    return winners[kind_of.ravel()]
