"""Sorts the lookups of a graph into classes. The lookups of one class always share a parameter set."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product
from math import comb
from typing import Self

import numpy as np

from lathe.optimizer.graphs.graph import Arrays
from lathe.optimizer.point import Indices

FREE_LOOKUPS = 5
"""A graph of no more lookups is divided among sets in every way."""
MOST_CLASSES = 7


@dataclass(frozen=True)
class Classes:
    of_lookup: Indices
    count: int
    free: bool
    """Whether each lookup is a class, and any may share a set. If not, only neighbouring classes do (Bergerat §5.6)."""

    @classmethod
    def of(cls, graph: Arrays) -> Self:
        """Sorts a graph's lookups by precision and then by norm, and cuts that list into classes. It cuts first where
        the precision changes, from the highest, and then where the norm rises most.
        """
        if (count := len(graph.names)) <= FREE_LOOKUPS:
            return cls(np.arange(count), count, free=True)
        loads = np.column_stack([graph.precisions, np.log2(graph.heard + 1).round(6)])
        kinds, kind_of = np.unique(loads, axis=0, return_inverse=True)
        widens, leaps = np.diff(kinds, axis=0).T
        cuts = np.sort(np.lexsort((kinds[1:, 0], np.where(widens > 0, np.inf, leaps)))[::-1][: MOST_CLASSES - 1])
        return cls(np.searchsorted(cuts, kind_of.ravel()), len(cuts) + 1, free=False)

    def parts(self, most_sets: int) -> Iterator[frozenset[int]]:
        """Yields each group of classes that may share a parameter set when there are several sets, the smallest
        first.
        """
        for size in range(1, self.count):
            if self.free:
                yield from map(frozenset, combinations(range(self.count), size))
            else:
                starts = range(self.count - size + 1) if most_sets > 2 else (0, self.count - size)
                yield from (frozenset(range(start, start + size)) for start in starts)

    def divisions(self, most_sets: int) -> int:
        """Counts the ways to divide the classes among at most `most_sets` parameter sets."""
        if not self.free:
            return sum(comb(self.count - 1, cuts) for cuts in range(most_sets))
        return len({tuple(map(sets.index, sets)) for sets in product(range(most_sets), repeat=self.count)})
