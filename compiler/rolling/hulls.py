"""Proven ranges of the elements of a dataflow. Only scans and chains of bitwise operations need them."""

from collections.abc import Hashable
from math import prod

from lathe.compiler.analysis.ranges import Ranges, ranges_of
from lathe.compiler.graph import Graph, Int
from lathe.compiler.graph.arrays import Values
from lathe.compiler.rolling.dataflow import POSITION_BITS, Dataflow, expanded, listed, owners


class Hulls:
    def __init__(self, flow: Dataflow) -> None:
        self.flow, self._ranges = flow, Ranges(flow.graph)
        self._added: dict[Hashable, tuple[int, int]] = {}

    def of(self, addresses: Values, run: int = 1) -> tuple[int, int]:
        """Returns a range that holds the `run` consecutive elements from each address."""
        hulls = [self._of_operation(owner) for owner in owners(addresses.ravel()) if owner]
        pooled = expanded(addresses[addresses >> POSITION_BITS == 0], run)
        if constants := [self.flow.pool[each] for each in pooled.tolist()]:
            hulls.append((min(constants), max(constants)))
        return min((low for low, _ in hulls), default=0), max((high for _, high in hulls), default=0)

    def are_bits(self, addresses: Values) -> bool:
        low, high = self.of(addresses)
        return low >= 0 and high <= 1

    def _of_operation(self, number: int) -> tuple[int, int]:
        """Returns the range of an operation. One that is not in the graph is analysed as a graph of its own."""
        flow = self.flow
        if name := flow.names[number]:
            return self._ranges.hull(name)
        node, shapes, _, _ = flow.kinds[flow.kind[number]]
        assert node is not None
        given = [self.of(listed(each, prod(shape))) for each, shape in zip(flow.operands[number], shapes, strict=True)]
        if (key := (flow.kind[number], *given)) not in self._added:
            inputs = {f"x{at}": Int(*given[at], shape) for at, shape in enumerate(shapes)}
            nodes = {"y": node.model_copy(update={"args": tuple(inputs)})}
            self._added[key] = ranges_of(Graph(inputs=inputs, nodes=nodes, outputs={"y": "y"})).hull("y")
        return self._added[key]
