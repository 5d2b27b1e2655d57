"""Divides a graph of one lane and one case into tasks.

An operation's level is the number of bootstraps on the longest path to it. A level with few bootstraps is narrow, and
consecutive narrow levels are one task. In a wide level each batch is a task, and a long rotation several.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import ceil

from lathe.compiler.components import components
from lathe.compiler.program import operations as ops
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.secrets import kind_of

LEAST_SHARE = 8
"""The fewest bootstraps in a share. Fewer do not repay a message to a worker."""
SHARES_FOR_EACH_THREAD = 16
"""The shares that a level is cut into for each thread, so that threads of unequal speed still finish it together."""


@dataclass(frozen=True)
class Task:
    positions: tuple[int, ...]
    gives: tuple[int, ...]
    """The values that other tasks read, or that are outputs."""
    rows: tuple[int, int] | None = None
    """Set if it does only these rows of its one operation."""

    def share(self, graph: FheGraph) -> float:
        """The part of its operations' work that it does."""
        return (self.rows[1] - self.rows[0]) / _bootstraps(graph, self.positions[0]) if self.rows else 1

    def reads(self, graph: FheGraph) -> set[int]:
        sources = {source for position in self.positions for source in graph.operations[position].reads}
        return sources - set(self.positions)


def is_local(op: ops.Operation) -> bool:
    """Whether each worker makes the value for itself, from the inputs, which are far smaller."""
    return not op.reads and not isinstance(op, ops.InputBits)


def divide(graph: FheGraph, threads: int) -> list[Task]:
    """Makes the tasks for that many threads. Each comes after those it reads, and a rotation's shares come in order."""
    readers: dict[int, set[int]] = defaultdict(set)
    for position, op in enumerate(graph.operations):
        for source in op.reads:
            readers[source].add(position)
    levels, work = _levels(graph), Counter[int]()
    for position, level in enumerate(levels):
        work[level] += _bootstraps(graph, position)
    narrow = {level for level, count in work.items() if threads == 1 or count < 2 * LEAST_SHARE}
    for position in filter(lambda position: _stays(graph, position), readers):
        if (last := max(levels[reader] for reader in readers[position])) > levels[position]:
            narrow.update(range(levels[position], last + 1))

    def shares(position: int) -> list[tuple[int, int]]:
        """Splits a rotation into ranges of rows. It returns none for an operation that stays whole."""
        op, level = graph.operations[position], levels[position]
        if level in narrow or not isinstance(op, ops.Rotate | ops.MultiValue):
            return []
        count = len(op.rows) // max(LEAST_SHARE, ceil(work[level] / (SHARES_FOR_EACH_THREAD * threads)))
        edges = [len(op.rows) * share // count for share in range(count + 1)] if count > 1 else []
        return list(pairwise(edges))

    def together() -> Iterator[tuple[int, int]]:
        """Pairs of operations that share a task. No path between the two leaves it."""
        previous = None
        for position in sorted(placed, key=levels.__getitem__):
            if levels[position] in narrow:
                if previous is not None:
                    yield previous, position
                previous = position
                continue
            previous, others = None, readers[position]
            feeds_one = len(others) == 1 and all(levels[it] == levels[position] and not shares(it) for it in others)
            if feeds_one or _stays(graph, position):
                yield from ((position, reader) for reader in others)

    placed = [at for at, op in enumerate(graph.operations) if not is_local(op) or at in graph.results]
    tasks = []
    for group in _groups(placed, together()):
        members = set(group)
        gives = tuple(at for at in group if at in graph.results or not readers[at] <= members)
        tasks += [Task(group, gives, rows) for rows in shares(group[0])] or [Task(group, gives)]
    return sorted(tasks, key=lambda task: max((levels[position], position) for position in task.positions))


def _stays(graph: FheGraph, position: int) -> bool:
    """Whether a value must stay on the worker that made it. GGSW ciphertexts are held as one machine's kernels read
    them, and do not travel.
    """
    return kind_of(graph.batches[position].kind) == "ggsw" and not is_local(graph.operations[position])


def _bootstraps(graph: FheGraph, position: int) -> int:
    op = graph.operations[position]
    if isinstance(op, ops.Rotation):
        return len(op.rows)
    return graph.batches[position].rows if op.slow else 0


def _levels(graph: FheGraph) -> list[int]:
    levels, after = list[int](), list[int]()
    for position, op in enumerate(graph.operations):
        levels.append(max((after[source] for source in op.reads), default=0))
        after.append(levels[-1] + (op.slow and not _stays(graph, position)))
    return levels


def _groups(positions: list[int], pairs: Iterator[tuple[int, int]]) -> list[tuple[int, ...]]:
    labels, groups = components(max(positions, default=0) + 1, list(pairs)), defaultdict(list)
    for position in positions:
        groups[labels[position]].append(position)
    return [tuple(members) for members in groups.values()]
