"""A graph as flat lists of operations that read each other's elements directly, with no moves in between.

An element's address is its operation's number, shifted left by `POSITION_BITS`, plus its position in C order.
Operation 0 holds all the constants.
"""

from collections.abc import Hashable, Sequence
from functools import cached_property
from math import prod
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from lathe.compiler.graph import Graph, Node
from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.limits import Shape
from lathe.compiler.graph.shapes import MOVES, move, view_positions

POSITION_BITS = 36
POSITION_MASK = 2**POSITION_BITS - 1
MOST_LISTED = 2**14
"""A larger constant or view stays an operation, so that its elements are never listed."""

Operand = int | Values
"""The addresses of an argument's elements: only the first if they are consecutive, and otherwise a flat array."""

_settings = itemgetter(*(field for field in Node.model_fields if field != "args"))


class Kind(NamedTuple):
    """What operations must share to be carried out together. They may differ in what they read."""

    node: Node | None
    """The node of one such operation, or None for an input and for the constants."""
    shapes: tuple[Shape, ...]
    """The shapes of the arguments."""
    shape: Shape
    secret: bool


class Dataflow:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.kinds = [Kind(None, (), (), False)]
        self.kind, self.names = [0], [""]
        self.operands: list[Sequence[Operand]] = [()]
        self.reads: list[Sequence[int]] = [()]
        """For each operation, the operations that hold its operands."""
        self.pool: list[int] = []
        self._secret = [False]
        self._kinds: dict[Hashable, int] = {}
        self._pooled: dict[tuple[int, ...], int] = {}
        self.outputs = self._read()
        self.order = list(range(len(graph.inputs) + 1, len(self.kind)))
        """The operations to carry out, each after those it reads."""
        self.uses: list[int] = []
        self.prune()

    def _read(self) -> dict[str, Operand]:
        graph, shapes = self.graph, self.graph.shapes
        found: dict[str, Operand] = {}
        for name, declared in graph.inputs.items():
            self.kinds.append(Kind(None, (), declared.shape, declared.secret))
            found[name] = self._append(len(self.kinds) - 1, (), (), name)
        for name in shapes:
            if (node := graph.nodes.get(name)) is None:
                continue
            operands = [found[each] if isinstance(each, str) else self.constant((each,)) for each in node.args]
            given, shape = tuple([shapes.get(each, ()) for each in node.args]), shapes[name]  # type: ignore[arg-type]
            if node.value is not None and node.value.values.size <= MOST_LISTED:
                found[name] = self.constant(tuple(node.value.values.ravel().tolist()))
            elif node.op in MOVES and (node.op in ("gather", "reshape") or prod(shape) <= MOST_LISTED * len(given)):
                found[name] = _moved(node, operands, given, shape)
            else:
                found[name] = self.add(node, operands, given, shape, name)
        return {output: found[name] for output, name in graph.outputs.items()}

    def constant(self, values: tuple[int, ...]) -> int:
        if (address := self._pooled.get(values)) is None:
            address = self._pooled[values] = len(self.pool)
            self.pool.extend(values)
        return address

    @cached_property
    def constants(self) -> Values:
        """The pool of constants as an array. Read it only once the pool is complete."""
        return np.array(self.pool, dtype=object)

    def add(self, node: Node, operands: Sequence[Operand], shapes: tuple[Shape, ...], shape: Shape, name: str) -> int:
        """Adds an operation, and gives the address of its result. `name` is its node in the graph, if it has one."""
        reads: list[int] = []
        secrets: list[bool] = []
        for operand in operands:
            if isinstance(operand, int):
                reads.append(operand >> POSITION_BITS)
                secrets.append(self._secret[reads[-1]])
            else:
                reads += (holders := owners(operand))
                secrets.append(any(self._secret[each] for each in holders))
        key = name if node.op in ("scan", "result") else (_settings(vars(node)), shapes, *secrets)
        if (kind := self._kinds.get(key)) is None:
            kind = self._kinds[key] = len(self.kinds)
            self.kinds.append(Kind(node, shapes, shape, any(secrets)))
        return self._append(kind, operands, reads, name)

    def _append(self, kind: int, operands: Sequence[Operand], reads: Sequence[int], name: str) -> int:
        self.kind.append(kind)
        self.operands.append(operands)
        self.reads.append(reads)
        self.names.append(name)
        self._secret.append(self.kinds[kind].secret)
        return (len(self.kind) - 1) << POSITION_BITS

    def source(self, number: int) -> str:
        node = self.kinds[self.kind[number]].node
        return (node and node.source) or self.graph.source(self.names[number])

    def is_secret(self, addresses: Values) -> bool:
        return any(self._secret[owner] for owner in owners(addresses.ravel()))

    def prune(self) -> None:
        """Drops what no output or assumption needs, and counts the uses of the rest."""
        self.uses = uses = [0] * len(self.kind)
        checked = [kind.node is not None and kind.node.op in ("assume", "scan") for kind in self.kinds]
        for operand in self.outputs.values():
            for owner in owners(operand):
                uses[owner] += 1
        kept = []
        for each in reversed(self.order):
            if uses[each] or checked[self.kind[each]]:
                kept.append(each)
                for read in self.reads[each]:
                    uses[read] += 1
        self.order = kept[::-1]


def owners(operand: Operand) -> list[int]:
    """Returns the operations that hold an operand's elements."""
    if isinstance(operand, int):
        return [operand >> POSITION_BITS]
    return list(set((operand >> POSITION_BITS).tolist()))


def listed(operand: Operand, size: int) -> Values:
    return np.arange(operand, operand + size) if isinstance(operand, int) else operand


def shortened(addresses: Values) -> Operand:
    addresses = addresses.ravel()
    return int(addresses[0]) if addresses.size and (addresses[1:] - addresses[:-1] == 1).all() else addresses


def stacked(operands: Sequence[Operand], size: int) -> tuple[Values, int]:
    """Returns a matrix of addresses with a row for each operand, and how many consecutive elements start at each
    address.
    """
    if all(isinstance(operand, int) for operand in operands):
        return np.array(operands, dtype=np.int64)[:, None], size
    return np.array([listed(operand, size) for operand in operands]), 1


def expanded(starts: Values, run: int) -> Values:
    """Returns the `run` consecutive addresses from each start, as one flat array."""
    return np.add.outer(starts.ravel(), np.arange(run)).ravel()


def _moved(node: Node, operands: Sequence[Operand], shapes: Sequence[Shape], shape: Shape) -> Operand:
    first = operands[0]
    if node.op == "reshape":
        return first
    if len(operands) == 1 and (node.indices is not None or node.strides is not None):
        if not shape:
            position = int(node.offset or 0 if node.indices is None else node.indices.values)
            return first + position if isinstance(first, int) else int(first[position])
        if node.indices is not None:
            positions = node.indices.values.astype(np.int64)
        else:
            positions = view_positions(node.offset or 0, shape, node.strides or ())
        return shortened(first + positions if isinstance(first, int) else first[positions])
    if not any(shapes):
        return shortened(np.asarray(move(node, [np.array(operands)])))
    arrays = [listed(operand, prod(each)).reshape(each) for operand, each in zip(operands, shapes, strict=True)]
    return shortened(np.asarray(move(node, arrays)))
