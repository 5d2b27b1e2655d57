"""Writes groups of operations as array nodes, and remembers where each element went."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby, pairwise
from math import prod

import numpy as np

from lathe.compiler.graph import Array
from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.batching import Batch, Value
from lathe.compiler.graph.building import Argument, Builder
from lathe.compiler.graph.limits import MAX_DIMENSIONS, Shape
from lathe.compiler.graph.shapes import contiguous_strides
from lathe.compiler.graph.strides import nested_strides
from lathe.compiler.rolling.dataflow import MOST_LISTED, POSITION_BITS, POSITION_MASK, Dataflow, Operand, expanded
from lathe.compiler.rolling.schedule import Level, shortest_period

FEWEST_MEMBERS = 8
"""The fewest operations of one kind that become one array node. Fewer stay apart, where they can fuse with their
neighbours.
"""
_MOST_ROLES = 16
_MOST_PIECES = 8
_IDENTITIES = {"add": 0, "mul": 1, "or": 0, "xor": 0}


class Placement:
    """Records where each operation's result lies in the new graph.

    A *place* is like an address, but in a value of the new graph. The constants keep their addresses.
    """

    def __init__(self, flow: Dataflow) -> None:
        self.flow = flow
        self._values: list[Argument] = [0]
        self._first = np.zeros(len(flow.kind), np.int64)
        self._roles = list(flow.kind)
        self._role_count = len(flow.kinds)

    def register(self, value: Argument) -> int:
        """Numbers a value of the new graph, and returns the place of its first element."""
        self._values.append(value)
        return (len(self._values) - 1) << POSITION_BITS

    def value(self, number: int) -> Argument:
        return self._values[number]

    def put(self, members: Sequence[int] | Values, value: Argument, stride: int) -> None:
        """Records that the results of those operations lie in `value`, `stride` elements apart."""
        self._first[members] = self.register(value) + stride * np.arange(len(members))

    def places(self, addresses: Operand) -> Values:
        return np.asarray(self._first[addresses >> POSITION_BITS] + (addresses & POSITION_MASK))

    def groups(self, level: Level) -> Iterator[list[int]]:
        """Splits a level into the groups that each become one node."""
        for _, alike in groupby(level, self.flow.kind.__getitem__):
            members = list(alike)
            for group in self._by_role(members) if len(members) >= FEWEST_MEMBERS else ([each] for each in members):
                for each in group:
                    self._roles[each] = self._role_count
                self._role_count += 1
                yield group

    def _by_role(self, members: list[int]) -> list[list[int]]:
        """Splits operations of one kind by what they read. One line may use an operation twice, as in `x[i] % 3 + y[i]
        % 5`, and what they read then alternates.
        """
        columns = []
        for operands in zip(*(self.flow.operands[each] for each in members), strict=True):
            firsts = [each if isinstance(each, int) else int(each.max(initial=0)) for each in operands]
            column = [self._roles[each >> POSITION_BITS] or ~each for each in firsts]
            period = shortest_period(column[: 4 * _MOST_ROLES])
            if 1 < period <= min(_MOST_ROLES, len(members) // FEWEST_MEMBERS) and column[period:] == column[:-period]:
                columns.append(column)
        groups = defaultdict(list)
        for each, *roles in zip(members, *columns, strict=True):
            groups[tuple(roles)].append(each)
        return list(groups.values())


class Writer:
    """Adds nodes to one graph: the whole program, or the body of a scan."""

    def __init__(self, placement: Placement, builder: Builder) -> None:
        self.placement, self.builder, self.flow = placement, builder, placement.flow
        self._collected: dict[Hashable, Argument] = {}

    def write(self, members: list[int], arguments: Sequence[tuple[Values, int]]) -> Value:
        """Writes a group as one node. Each argument is a matrix of places with a row for each member, as `stacked`
        gives.
        """
        node, shapes, shape, _ = self.flow.kinds[self.flow.kind[members[0]]]
        assert node is not None
        self.builder.source = self.flow.source(members[0])
        values = [
            Value(self.collect(places[0], run, each), False)
            if len(places) == 1 or (places == places[0]).all()
            else Value(self.collect(places, run, (len(members), *each)), True)
            for (places, run), each in zip(arguments, shapes, strict=True)
        ]
        needed = [value for value in values if value.argument != _IDENTITIES.get(node.op)]
        if len(needed) == 1 < len(values):
            result = needed[0]
        else:
            result = Batch(self.builder, len(members)).apply(node, values, shape)
        self.placement.put(members, result.argument, prod(shape) * result.varies)
        return result

    def collect(self, places: Values, run: int, shape: Shape) -> Argument:
        """Returns a value of that shape, made of `run` consecutive elements from each place."""
        key = places.tobytes(), run, shape
        if key not in self._collected:
            self._collected[key] = self.builder.reshape(self._joined(places.ravel(), run, shape), shape)
        return self._collected[key]

    def _joined(self, places: Values, run: int, shape: Shape) -> Argument:
        numbers = places >> POSITION_BITS
        if not numbers.any():
            values = self.flow.constants[expanded(places, run)].reshape(shape)
            return self.builder.add("constant", value=Array(values)) if shape else int(values.item())
        cuts = [0, *(np.flatnonzero(numbers[1:] != numbers[:-1]) + 1).tolist(), len(places)]
        if len(cuts) == 2 and (loops := nested_strides(places)) and len(loops[0]) < MAX_DIMENSIONS:
            lengths, strides = (loops[0], loops[1]) if run == 1 else ((*loops[0], run), (*loops[1], 1))
            if strides == contiguous_strides(lengths):
                lengths, strides = shape, contiguous_strides(shape)
            value = self.placement.value(int(numbers[0]))
            return self.builder.view(value, int(places[0]) & POSITION_MASK, lengths, strides)
        pieces, size = len(cuts) - 1, len(places) * run
        if 1 < pieces <= max(min(_MOST_PIECES, size // _MOST_PIECES), size // MOST_LISTED):
            parts = [self.collect(places[start:stop], run, ((stop - start) * run,)) for start, stop in pairwise(cuts)]
            return self.builder.add("concatenate", *parts)
        return self._gathered(expanded(places, run), shape)

    def _gathered(self, places: Values, shape: Shape) -> Argument:
        numbers, which = np.unique(places >> POSITION_BITS, return_inverse=True)
        values, positions = [self.placement.value(number) for number in numbers.tolist()], places & POSITION_MASK
        if numbers[0] == 0:
            used, positions[which == 0] = np.unique(positions[which == 0], return_inverse=True)
            values[0] = self.collect(used, 1, used.shape)
        starts = np.cumsum([0, *(prod(self.builder.shape(value)) for value in values)])
        return self.builder.add("gather", *values, indices=Array((starts[which] + positions).reshape(shape)))
