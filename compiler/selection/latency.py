"""How much of several threads a graph leaves idle."""

from collections import Counter
from dataclasses import replace
from math import ceil, floor, log2

from lathe.compiler.fhe import operations as ops
from lathe.compiler.fhe.graph import FheGraph
from lathe.optimizer.goal import Goal


def slowdown(graph: FheGraph, threads: int) -> float:
    """Its time on that many threads, over its work shared evenly. Bootstraps at one depth run side by side."""
    depths: list[int] = []
    widths: Counter[int] = Counter()
    for op, batch in zip(graph.operations, graph.batches, strict=True):
        depths.append(max((depths[source] for source in ops.reads(op)), default=0))
        if isinstance(op, ops.Rotation | ops.CircuitBootstrap):
            depths[-1] += 1
            widths[depths[-1]] += len(op.rows) if isinstance(op, ops.Rotation) else batch.rows
    return sum(threads * ceil(width / threads) for width in widths.values()) / widths.total() if widths else 1.0


def busy(goal: Goal, idle: float) -> Goal:
    """The goal of a graph with that `slowdown`. It is rounded down, so that few values share the search's tables."""
    return replace(goal, idle=2 ** (floor(2 * log2(idle)) / 2))
