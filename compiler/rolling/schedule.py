"""Sorts operations into levels of independent ones, and finds the levels that repeat."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import networkx as nx

from lathe.compiler.rolling.dataflow import Dataflow

Level = list[int]
"""Operations that do not depend on each other, by kind and then in the order in which they were written."""

FEWEST_STEPS = 8
_NEAR = 4
"""Levels are equal only if they agree in what they read from this many levels before."""


class Run(NamedTuple):
    """The levels from `start` to before `stop`, which repeat with that period."""

    start: int
    stop: int
    period: int


def recurrences(flow: Dataflow) -> Iterator[list[Level]]:
    """Yields the levels of each set of kinds that feed each other, after those of the sets that it reads.

    Depth is counted only within the set. So what a loop computes before or from its state takes one level in all.
    """
    kind, reads = flow.kind, flow.reads
    feeds: nx.DiGraph[int] = nx.DiGraph()
    feeds.add_nodes_from(sorted({kind[each] for each in flow.order}))
    feeds.add_edges_from(sorted({(kind[read], kind[each]) for each in flow.order for read in reads[each]}))
    components = nx.condensation(feeds)
    component = [components.graph["mapping"].get(each) for each in kind]
    depth = [0] * len(kind)
    levels: dict[int, list[Level]] = defaultdict(list)
    for each in flow.order:
        own, deepest = component[each], 0
        for read in reads[each]:
            if component[read] == own and depth[read] >= deepest:
                deepest = depth[read] + 1
        depth[each] = deepest
        if deepest == len(levels[own]):
            levels[own].append([each])
        else:
            levels[own][deepest].append(each)
    for own in nx.topological_sort(components):
        for level in levels[own]:
            level.sort(key=kind.__getitem__)
        yield levels[own]


def runs(flow: Dataflow, levels: Sequence[Level]) -> list[Run]:
    """Finds the runs of repeating levels, disjoint and in order.

    Long ones are sought first, in windows of half the levels, then a quarter, and so on.
    """
    symbols = _symbols(flow, levels) if len(levels) >= FEWEST_STEPS else []
    found, free = [], [True] * len(symbols)
    width = len(symbols) // 2
    while width >= FEWEST_STEPS // 2:
        for start in range(width // 2, len(symbols) - width + 1, width):
            stop = start + width
            if not all(free[start:stop]) or (period := shortest_period(symbols[start:stop])) > width // 2:
                continue
            while start and free[start - 1] and symbols[start - 1] == symbols[start - 1 + period]:
                start -= 1
            while stop < len(symbols) and free[stop] and symbols[stop] == symbols[stop - period]:
                stop += 1
            if stop - start >= FEWEST_STEPS * period:
                found.append(Run(start, stop, period))
                free[start:stop] = [False] * (stop - start)
        width //= 2
    return sorted(found)


def _symbols(flow: Dataflow, levels: Sequence[Level]) -> list[int]:
    """Returns a number for each level, which equal levels share."""
    depth = {each: number for number, level in enumerate(levels) for each in level}
    known: dict[Hashable, int] = {}
    symbols = []
    for number, level in enumerate(levels):
        key = []
        for each in level:
            key.append(flow.kind[each])
            for read in flow.reads[each]:
                if (back := depth.get(read, -_NEAR - 1) - number) >= -_NEAR:
                    key.append(back)
        symbols.append(known.setdefault(tuple(key), len(known)))
    return symbols


def shortest_period(items: Sequence[int]) -> int:
    """The least shift that leaves the sequence equal to itself, by Knuth, Morris and Pratt's prefix function.

    >>> shortest_period([1, 2, 3, 1, 2, 3, 1]), shortest_period([1, 2])
    (3, 2)
    """
    borders, length = [0], 0
    for item in items[1:]:
        while length and item != items[length]:
            length = borders[length - 1]
        length += item == items[length]
        borders.append(length)
    return len(items) - length
