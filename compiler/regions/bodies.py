"""Builds the body of one region, node by node."""

from math import prod
from typing import Literal

from lathe.compiler.analysis.bounds import Range, as_arrays, holds, hull, is_uniform, settled
from lathe.compiler.analysis.ranges import Ranges
from lathe.compiler.graph import Graph, Int
from lathe.compiler.graph.building import Argument, Builder
from lathe.compiler.graph.limits import Shape
from lathe.compiler.regions.model import Operand, Region


def in_any_lane(bounds: Range, shape: Shape, share: Shape) -> Range:
    """Returns bounds on a lane's share of an array. They differ by element only if the share is the last axes."""
    lane_axes = len(shape) - len(share)
    if is_uniform(bounds) or lane_axes < 0 or shape[lane_axes:] != share:
        return hull(bounds)
    (low, high), axes = as_arrays(bounds, len(shape)), tuple(range(lane_axes))
    return settled(low.min(axis=axes), high.max(axis=axes))


class Body:
    def __init__(self, graph: Graph, kind: Literal["map", "scan"], lanes: int, level: int, source: str) -> None:
        """`graph` has the tables that the nodes read. A region reads only those of a lower `level`."""
        self.kind, self.lanes, self.level, self._source = kind, lanes, level, source
        self.builder = Builder(graph, {})
        self.values: dict[str, Argument] = {}
        """A lane's share of each array that the region makes."""
        self._ranges, self._inputs = Ranges(self.builder), dict[tuple[Operand, Shape], str]()
        self._exported: dict[str, None] = {}

    def read(self, operand: Operand, declared: Int) -> str:
        """Returns the input that stands for an operand."""
        if (key := (operand, declared.shape)) not in self._inputs:
            self._inputs[key] = self.builder.declare(declared)
        return self._inputs[key]

    def narrowed(self, value: Argument, bounds: Range) -> Argument:
        """Tells the body of a range that the whole program proves, unless it can prove that itself."""
        if holds(bounds, self._ranges.of(value)) or not prod(self.builder.shape(value)):
            return value
        return self.builder.add("assume", value, **Int(*bounds, self.builder.shape(value)).ends)

    def export(self, array: str) -> None:
        """Makes one of its arrays readable by other regions."""
        self._exported[array] = None

    def region(self) -> Region:
        results = {f"y{number}": array for number, array in enumerate(self._exported)}
        body = self.builder.finish({output: self.values[array] for output, array in results.items()})
        operands = {name: operand for (operand, _), name in self._inputs.items()}
        return Region(self.kind, self.lanes, body, operands, results, self._source)
