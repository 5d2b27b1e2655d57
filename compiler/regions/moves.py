"""Follows a chain of moves back to the arrays that it reads, as views of them."""

from collections.abc import Container, Iterator
from math import prod

import numpy as np

from lathe.compiler.analysis.secrecy import Secrets
from lathe.compiler.graph import Graph, Node
from lathe.compiler.graph.shapes import contiguous_strides
from lathe.compiler.program.views import HOLE, Strided, View, listed, strided
from lathe.compiler.regions.model import Part

MOST_LISTED = 2**20
"""Up to this size, views of one array are joined by listing their positions, and long chains are shortened so."""
FEW_LISTED = 2**10
"""Up to this size, listing also finds the views of several arrays that read nothing."""
LONGEST_CHAIN = 12


class Moves:
    def __init__(self, graph: Graph, secrets: Secrets) -> None:
        self._graph, self._secrets = graph, secrets
        self._found: dict[str, tuple[Part, ...]] = {}
        self.sizes: dict[str, int] = {name: prod(shape) for name, shape in graph.shapes.items()}

    def parts(self, name: str) -> tuple[Part, ...]:
        """Returns the views that add up to a secret node. One that was not added as a move is a view of itself."""
        return self._found.get(name) or (Part(name, View(size=self.sizes[name])),)

    def alias(self, name: str, part: Part) -> None:
        self._found[name] = (part,)

    def add(self, name: str, node: Node) -> None:
        """Notes a move. Its public arguments are zeros, so they become holes."""
        views = zip(node.args, self._views(node, self.sizes[name]), strict=True)
        parts = [
            Part(source, outer.of(inner))
            for argument, outer in views
            if isinstance(argument, str) and self._secrets.has(argument)
            for source, inner in self.parts(argument)
        ]
        self._found[name] = self.simplified(parts)

    def simplified(self, parts: list[Part]) -> tuple[Part, ...]:
        """Leaves one short view of each array that is really read, if the views are small enough to list."""
        size, distinct = parts[0].view.size, len({source for source, _ in parts}) == len(parts)
        is_short = max(len(view.steps) for _, view in parts) <= LONGEST_CHAIN
        if size > MOST_LISTED or (is_short and distinct and (len(parts) == 1 or size > FEW_LISTED)):
            return tuple(parts)
        positions = {source: np.full(size, HOLE) for source, _ in parts}
        for source, view in parts:
            positions[source] = np.maximum(positions[source], view.at(np.arange(size), self.sizes[source]))
        read = [Part(source, listed(each)) for source, each in positions.items() if (each != HOLE).any()]
        return tuple(read or parts[:1])

    def is_whole(self, part: Part, sources: Container[str]) -> bool:
        """Whether a view reads all of one of those arrays, in order."""
        return part.source in sources and not part.view.steps and part.view.size == self.sizes[part.source]

    def _views(self, node: Node, size: int) -> Iterator[View]:
        """Yields the result as a view of each argument."""
        shapes = [self._graph.shapes[each] if isinstance(each, str) else () for each in node.args]
        if node.indices is not None:
            indices, start = node.indices.values.ravel().astype(np.int64), 0
            for count in map(prod, shapes):
                yield listed(np.where((start <= indices) & (indices < start + count), indices - start, HOLE))
                start += count
        elif node.strides is not None:
            yield strided(node.offset or 0, node.shape or (), node.strides)
        elif node.op == "transpose":
            axes, strides = node.axes or range(len(shapes[0]))[::-1], contiguous_strides(shapes[0])
            yield strided(0, tuple(shapes[0][axis] for axis in axes), tuple(strides[axis] for axis in axes))
        elif node.op == "reshape":
            yield View(size=size)
        else:
            yield from _concatenated(shapes, (node.axis or 0) % len(shapes[0]), size)


def _concatenated(shapes: list[tuple[int, ...]], axis: int, size: int) -> Iterator[View]:
    """Yields a concatenation as a view of each argument. The first step puts the joined axis in front, so that the
    positions of the other arguments fall outside the second step, and are holes.
    """
    before, after, start = prod(shapes[0][:axis]), prod(shapes[0][axis + 1 :]), 0
    for length in (shape[axis] for shape in shapes):
        whole = before, size // (before * after), after
        fronted = Strided(offset=-start * before * after, shape=whole, strides=(after, before * after, 1))
        own = Strided(shape=(max(length, 1), before, after), strides=(after, length * after, 1))
        yield View(size=size, steps=(fronted, own))
        start += length
