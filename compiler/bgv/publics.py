"""The values that the evaluator knows: constants, and what it computes from the public inputs.

Each is a negative *cell*: the complement of its array's number, shifted, and its position there.
"""

from collections.abc import Sequence
from contextlib import suppress
from math import prod

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.graph import Array, Graph, Node
from lathe.compiler.graph.arithmetic import ELEMENTWISE
from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.public import PublicBuilder

Cells = NDArray[np.int64]

ZERO, ONE = ~0, ~1
_SHIFT = 32


class Publics:
    """The numbered arrays that public cells point into. Array 0 holds the constants."""

    def __init__(self, graph: Graph) -> None:
        self._public = PublicBuilder(graph)
        self._constants, self._positions = [0, 1], {0: 0, 1: 1}
        self._names, self._sizes = [self._public.new_name()], [0]

    def constant(self, values: Values | int) -> Cells:
        array = np.asarray(values, object if isinstance(values, int) else None)
        with suppress(OverflowError):  # Words sort many times faster than Python's integers.
            array = array.astype(np.int64)
        distinct, inverse = np.unique(array.ravel(), return_inverse=True)
        for value in distinct.tolist():
            if self._positions.setdefault(value, len(self._constants)) == len(self._constants):
                self._constants.append(value)
        return ~np.array([self._positions[value] for value in distinct.tolist()], np.int64)[inverse].reshape(
            array.shape
        )

    def named(self, name: str, shape: tuple[int, ...]) -> Cells:
        """Returns cells for the elements of a public input or node."""
        self._names.append(name)
        self._sizes.append(prod(shape))
        return ~(len(self._names) - 1 << _SHIFT | np.arange(prod(shape)).reshape(shape))

    def blank(self, name: str, shape: tuple[int, ...]) -> Cells:
        """Returns cells for a new array of zeros that are placeholders, and so are never folded as constants."""
        self._public.nodes[name] = Node(op="constant", value=Array(np.zeros(shape, np.int64)))
        return self.named(name, shape)

    def known(self, cells: Cells) -> Values | None:
        """Returns the values of the cells, or None unless all are constants."""
        if (~cells >> _SHIFT).any():
            return None
        if cells.size > len(self._constants):
            return np.asarray(np.array(self._constants, object)[~cells])
        return np.array([self._constants[each] for each in (~cells).ravel().tolist()], object).reshape(cells.shape)

    def apply(self, op: str, *operands: Cells | int) -> Cells:
        """Computes an elementwise operation. An operand that is no array is a cell."""
        arrays = [np.asarray(each) for each in operands]
        shape, known = np.broadcast_shapes(*(each.shape for each in arrays)), list(map(self.known, arrays))
        if all(each is not None for each in known):
            values = ELEMENTWISE[op].apply(*(np.atleast_1d(each) for each in known if each is not None))
            return self.constant(np.asarray(values, object).reshape(shape))
        return self.named(self._public.add(op, *map(self._gathered, arrays)), shape)

    def finished(self, plaintexts: Sequence[Cells]) -> tuple[Graph, list[Cells]]:
        """Returns the graph that computes what the plaintexts read, and their positions among its outputs."""
        used = self._arrays(plaintexts)
        self._public.nodes[self._names[0]] = Node(op="constant", value=Array(np.array(self._constants, object)))
        public = self._public.graph({str(number): self._names[number] for number in used})
        return public, [self._joined(used, each) for each in plaintexts]

    def _gathered(self, cells: Cells) -> str:
        used = self._arrays([cells]) or [0]
        names = tuple(self._names[number] for number in used)
        return self._public.add("gather", *names, indices=Array(self._joined(used, cells)))

    def _arrays(self, cells: Sequence[Cells]) -> list[int]:
        """Lists the arrays that the cells lie in. The constants come last, since they still grow."""
        return sorted({number for each in cells for number in np.unique(~each >> _SHIFT).tolist()}, reverse=True)

    def _joined(self, used: list[int], cells: Cells) -> Cells:
        starts = np.zeros(max(used) + 1, np.int64)
        starts[used] = np.cumsum([0, *(self._sizes[number] for number in used[:-1])])
        return np.asarray(starts[~cells >> _SHIFT] + (~cells & (1 << _SHIFT) - 1))
