"""The terms of one column that wait to be added up."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from heapq import heappop, heappush

from lathe.compiler.linear import LinearCombination


class BitHeap:
    """Terms that start at 0, by their highest value, and among equals by how early they are ready."""

    def __init__(self, depth: Callable[[LinearCombination], int]) -> None:
        self._depth, self._added, self.total = depth, 0, 0
        self._heaps: dict[int, list[tuple[int, int, LinearCombination]]] = defaultdict(list)

    def __iter__(self) -> Iterator[LinearCombination]:
        return (term for heap in self._heaps.values() for _, _, term in heap)

    def add(self, term: LinearCombination) -> None:
        self._added, self.total = self._added + 1, self.total + term.high
        heappush(self._heaps[term.high], (self._depth(term), self._added, term))

    @property
    def widest(self) -> int:
        return max(self._heaps)

    def earliest(self, room: int) -> int | None:
        """The highest value of the earliest term that fits in the room, the widest among equals."""
        fitting = (high for high in self._heaps if high <= room)
        return min(fitting, key=lambda high: (self._heaps[high][0][0], -high), default=None)

    def take(self, high: int) -> LinearCombination:
        term = heappop(self._heaps[high])[2]
        if not self._heaps[high]:
            del self._heaps[high]
        self.total -= high
        return term
