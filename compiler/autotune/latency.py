"""How much of several threads a graph leaves idle."""

from collections import Counter
from dataclasses import replace
from math import ceil, floor, log2

from lathe.compiler.program import operations as ops
from lathe.compiler.program.graph import FheGraph
from lathe.optimizer.goal import Goal


def slowdown(graph: FheGraph, threads: int) -> float:
    """Returns a graph's time on that many threads, divided by the time if its work were shared evenly. Bootstraps at
    the same depth run side by side.
    """
    depths: list[int] = []
    widths: Counter[tuple[int, int]] = Counter()
    for position, (op, batch) in enumerate(zip(graph.operations, graph.batches, strict=True)):
        depths.append(max((depths[source] for source in op.reads), default=0))
        if isinstance(op, ops.Rotation | ops.CircuitBootstrap):
            depths[-1] += 1
            steps = graph.lanes(position) if graph.regions[graph.region_of[position]].kind == "scan" else 1
            rows = len(op.rows) if isinstance(op, ops.Rotation) else batch.rows // op.results
            widths[depths[-1], steps] += rows * graph.times(position) // steps
    taken = sum(steps * threads * ceil(width / threads) for (_, steps), width in widths.items())
    return taken / sum(steps * width for (_, steps), width in widths.items()) if widths else 1.0


def busy(goal: Goal, idle: float) -> Goal:
    """Returns the goal for a graph whose `slowdown` is `idle`. That is rounded down to a power of √2, so that many
    graphs share the search's cached tables.
    """
    return replace(goal, idle=2 ** (floor(2 * log2(idle)) / 2))
