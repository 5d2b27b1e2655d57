"""Finds lookups on the same leaves that are only ever added together, so that f(x) + 3 g(x) can be one table."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from math import gcd

from lathe.compiler.linear import LinearCombination, Terms
from lathe.compiler.scalar.nodes import Cut


def mergeable(cuts: Mapping[int, Cut], uses: Iterable[LinearCombination]) -> list[Terms]:
    """Finds sums of nodes from `cuts` such that each of `uses` holds a whole multiple of the sum, or none of it."""
    by_leaves: dict[Hashable, list[int]] = defaultdict(list)
    for index, cut in cuts.items():
        by_leaves[cut.leaves].append(index)
    columns: dict[int, list[tuple[int, int]]] = {i: [] for group in by_leaves.values() if len(group) > 1 for i in group}
    for row, value in enumerate(uses):
        for index, weight in value.terms:
            if index in columns:
                columns[index].append((row, weight))
    sums: dict[Hashable, list[tuple[int, int]]] = defaultdict(list)
    for index, column in sorted(columns.items()):
        unit = gcd(*(weight for _, weight in column)) * (1 if column[0][1] > 0 else -1)
        sums[cuts[index].leaves, tuple((row, weight // unit) for row, weight in column)].append((index, unit))
    return [tuple(terms) for terms in sums.values() if len(terms) > 1]
