"""The best-first branch and bound that both schemes use. Each brings its own nodes, bounds and branching."""

import heapq
from collections.abc import Callable
from itertools import count
from typing import Generic, TypeVar

from lathe.optimizer.point import Floats, Indices

Task = Callable[[Indices], None]
"""Opens some nodes, by their places. It may add their children, or a better solution."""
Best = TypeVar("Best")


class Agenda(Generic[Best]):
    def __init__(self, ceiling: float) -> None:
        self.ceiling = ceiling
        """The cost of the best solution so far, or the caller's limit. Only what costs less is of use."""
        self.best: Best | None = None
        self._batches: list[tuple[float, int, Task, Indices, Floats]] = []
        self._order = count()

    def add(self, bounds: Floats, task: Task, first: int, largest: int, dive: bool = False) -> None:
        """Queues the nodes under the ceiling for `task`, in growing batches, the lowest `bounds` first. Each batch is
        pruned again when its turn comes.

        Until there is a solution to prune with, a `dive` takes its first batch at once. Sorting is stable, so that
        equal costs give the same answer on every processor.
        """
        rows = (bounds < self.ceiling).nonzero()[0]
        rows, size = rows[bounds[rows].argsort(kind="stable")], first
        if dive and rows.size and self.best is None:
            task(rows[:size])
            rows = rows[size:]
        while rows.size:
            heapq.heappush(self._batches, (float(bounds[rows[0]]), next(self._order), task, rows[:size], bounds))
            rows, size = rows[size:], min(4 * size, largest)

    def run(self) -> None:
        while self._batches and self._batches[0][0] < self.ceiling:
            _, _, task, rows, bounds = heapq.heappop(self._batches)
            task(rows[bounds[rows] < self.ceiling])
        self._batches.clear()
