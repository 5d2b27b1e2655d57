"""The terms of one column that wait to be added up."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from heapq import heappop, heappush

from lathe.compiler.linear import LinearCombination


class BitHeap:
    """Holds terms that start at 0, keyed by their highest value. Of equal ones, the shallowest is taken first."""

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
        """Returns the key of the shallowest term that is at most `room`. Of equally shallow ones, the widest wins."""
        fitting = (high for high in self._heaps if high <= room)
        return min(fitting, key=lambda high: (self._heaps[high][0][0], -high), default=None)

    def take(self, high: int) -> LinearCombination:
        term = heappop(self._heaps[high])[2]
        if not self._heaps[high]:
            del self._heaps[high]
        self.total -= high
        return term
