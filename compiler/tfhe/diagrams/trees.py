"""Decision trees with integer leaves. Each split compares a *feature*, which is any secret integer, with a constant."""

from collections.abc import Callable
from functools import cache

from lathe.errors import InputError

MOST_NODES = 2**22
MOST_DEPTH = 200
LEAF = 0
"""The shape of every leaf."""


class Trees:
    """Holds trees by number, in lists that have an entry for each. Trees may share subtrees.

    Two trees have the same *shape* if they differ only in their leaves, and so can share all their CMuxes.
    """

    def __init__(self) -> None:
        self.shapes, self.depths, self.below, self.above = list[int](), list[int](), list[int](), list[int]()
        self.lows, self.highs = list[int](), list[int]()
        """The least and the greatest leaf."""
        self.tests = [(-1, 0)]
        """The feature and the threshold at the root of each shape."""
        self._leaves: dict[int, int] = {}
        self._shapes: dict[tuple[int, int, int, int], int] = {}

    def leaf(self, value: int) -> int:
        if value not in self._leaves:
            self._leaves[value] = self._add(LEAF, 0, -1, -1, value, value)
        return self._leaves[value]

    def split(self, feature: int, threshold: int, below: int, above: int) -> int:
        """Returns the tree that is `below` if the feature is less than the threshold, and `above` if not."""
        shape = self._shapes.setdefault((feature, threshold, self.shapes[below], self.shapes[above]), len(self.tests))
        if shape == len(self.tests):
            self.tests.append((feature, threshold))
        depth = 1 + max(self.depths[below], self.depths[above])
        low, high = min(self.lows[below], self.lows[above]), max(self.highs[below], self.highs[above])
        return self._add(shape, depth, below, above, low, high)

    def grafted(self, tree: int, graft: Callable[[int], int]) -> int:
        """Replaces each leaf by the tree that `graft` gives for its value."""

        @cache
        def copied(node: int) -> int:
            if self.shapes[node] == LEAF:
                return graft(self.lows[node])
            return self.split(*self.tests[self.shapes[node]], copied(self.below[node]), copied(self.above[node]))

        return copied(tree)

    def where(self, condition: int, chosen: int, other: int) -> int:
        if self.depths[condition] != 1:
            return self.grafted(condition, lambda value: chosen if value else other)
        below, above = self.lows[self.below[condition]], self.lows[self.above[condition]]
        return self.split(*self.tests[self.shapes[condition]], chosen if below else other, chosen if above else other)

    def _add(self, shape: int, depth: int, below: int, above: int, low: int, high: int) -> int:
        if depth > MOST_DEPTH or len(self.shapes) >= MOST_NODES:
            raise InputError(f"decision trees may have a depth of {MOST_DEPTH}, and {MOST_NODES:,} nodes in all")
        self.shapes.append(shape)
        self.depths.append(depth)
        self.below.append(below)
        self.above.append(above)
        self.lows.append(low)
        self.highs.append(high)
        return len(self.shapes) - 1
