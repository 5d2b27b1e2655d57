"""The elements of a traced array, which its views share.

Each element has an address. A view's *layout* is a NumPy view of the array of all addresses, so NumPy itself decides
which functions alias, which copy, in what order they lay elements out, and which results are read-only.
"""

from collections.abc import Callable
from functools import cached_property, partial
from math import prod
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from lathe.compiler.frontends.python.dtypes import REAL, Kind
from lathe.compiler.frontends.python.recording import Recording
from lathe.compiler.graph import Array
from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.limits import MAX_ADDRESSED, Shape, check_shape
from lathe.compiler.reals.graph import is_real
from lathe.errors import InputError

Order = tuple[int, ...] | None
"""The axes of an array from the slowest in memory to the fastest, or None for C order."""

NO_BYTES = np.dtype([])
"""Elements of this type give the shape of a move before any memory is spent."""


def order_of(array: Any) -> Order:
    if array.flags.c_contiguous:
        return None
    return tuple(sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis])))


def numbered(shape: Shape) -> Values:
    """The position of each element, in C order."""
    return np.arange(check_addressed(prod(shape))).reshape(shape)


def check_addressed(size: int) -> int:
    if size > MAX_ADDRESSED:
        raise InputError(f"an array of {size:,} elements is sliced or moved here, and the limit is {MAX_ADDRESSED:,}")
    return size


class Anchor(NamedTuple):
    """Ties elements to the memory in which NumPy would keep them, at a place that depends on the inputs."""

    memory: "Memory"
    read: Callable[[], str]
    """Gives a node that holds their present values."""
    write: Callable[[str], None]


class Memory:
    """The elements that an array and its views share.

    It starts as one node. A write only notes where its elements now are, so its time depends only on its own size.
    """

    def __init__(self, recording: Recording, name: str, kind: Kind, order: Order, anchor: Anchor | None = None) -> None:
        self.recording, self.order = recording, order
        self.kind = REAL if is_real(recording, name) and not kind.is_real else kind
        self.shape: Shape = recording.shapes[name]
        self.version = self._writes = 0
        self._anchor, self._anchor_writes = anchor, anchor.memory._writes if anchor else 0
        self._scope = recording.scope
        self._nodes = [name]
        self._sources: tuple[Values, Values] | None = None
        """For each address, which of the nodes holds it, and where. None if the first does, in C order."""

    @cached_property
    def layout(self) -> Values:
        """The address of each element of the array that owns this memory."""
        if self.order is None:
            return numbered(self.shape)
        return numbered(tuple(self.shape[axis] for axis in self.order)).transpose(np.argsort(self.order))

    @cached_property
    def exports(self) -> WeakValueDictionary[int, Values]:
        """The NumPy arrays of objects that should alias it, and cannot follow a write."""
        return WeakValueDictionary()

    def whole(self) -> str:
        """Returns the node that holds the present value of the array that owns this memory."""
        if len(self._nodes) > 1:
            self._nodes, self._sources = [self._gather(self.layout)], None
        return self._nodes[0]

    def read(self, addresses: Any) -> str:
        """A node that holds the present values at those addresses."""
        self.refresh()
        check_shape(addresses.shape)
        if len(self._nodes) == 1 and addresses.ndim and np.may_share_memory(addresses, self.layout):
            return self._view(addresses)
        if len(self._nodes) > 1 or self.order is not None:
            return self._gather(addresses)
        return self._add(self._nodes, addresses)

    def _view(self, addresses: Values) -> str:
        add, name = partial(self.recording.add, kind=self.kind.in_graph), self._nodes[0]
        name = name if self.order is None else add("transpose", [name], axes=self.order)
        strides = tuple(stride // addresses.itemsize for stride in addresses.strides)
        return add("view", [name], offset=int(addresses.flat[0]), shape=addresses.shape, strides=strides)

    def write(self, addresses: Any, name: str, positions: Any) -> None:
        """Puts the elements at those positions of a node at those addresses."""
        self._begin_write()
        nodes, places = self._located()
        nodes[addresses], places[addresses] = len(self._nodes), positions
        self._nodes.append(name)
        self.version += 1
        self._end_write()

    def overwrite(self, name: str) -> None:
        self._begin_write()
        self.restate(name)
        self._end_write()

    def restate(self, name: str) -> None:
        """Replaces the contents by a node of the owner's shape."""
        self._nodes, self._sources = [name], None
        self.version += 1

    def refresh(self) -> None:
        """Reads its elements again if the memory of its anchor has changed."""
        if (anchor := self._anchor) is not None:
            anchor.memory.refresh()
            if anchor.memory._writes != self._anchor_writes:
                self.restate(name := anchor.read())
                self.kind = REAL if is_real(self.recording, name) and not self.kind.is_real else self.kind
                self._writes, self._anchor_writes = self._writes + 1, anchor.memory._writes

    def _end_write(self) -> None:
        if (anchor := self._anchor) is not None:
            anchor.write(self.whole())
            self._anchor_writes = anchor.memory._writes

    def _begin_write(self) -> None:
        self.refresh()
        self._writes += 1
        if self._scope is not self.recording.scope:
            raise InputError("a step of a scan can write only to its state\nCarry this array in the state, or copy it.")
        if vars(self).get("exports"):
            raise InputError("cannot write to an array that NumPy has converted to objects\nConvert a copy of it.")

    def _located(self) -> tuple[Values, Values]:
        if self._sources is None:
            places = numbered(self.shape).transpose(self.order or range(len(self.shape))).ravel()
            self._sources = np.zeros_like(places), places
        return self._sources

    def _gather(self, addresses: Any) -> str:
        nodes, places = (each[addresses] for each in self._located())
        if not addresses.ndim:
            return self._add([self._nodes[nodes]], places)
        used, inverse = np.unique(nodes, return_inverse=True)
        names = [self._nodes[index] for index in used.tolist()] or self._nodes[:1]
        starts = np.cumsum([0, *(prod(self.recording.shapes[name]) for name in names)])
        return self._add(names, starts[inverse].reshape(places.shape) + places)

    def _add(self, names: list[str], positions: Any) -> str:
        if not positions.ndim and not self.recording.shapes[names[0]]:
            return names[0]
        return self.recording.add("gather", names, indices=Array(positions), kind=self.kind.in_graph)
