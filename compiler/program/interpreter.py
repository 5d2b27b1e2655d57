"""Simulates the operations of one tile."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.graph.arrays import Values, ends
from lathe.compiler.program import operations as ops
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.operations.base import Rows as Rows
from lathe.errors import InputError


class Tile(NamedTuple):
    """Some lanes of a region, each in some cases. A value holds its rows by lane, and then by case."""

    lanes: NDArray[np.int64]
    cases: NDArray[np.int64]

    @property
    def size(self) -> int:
        return len(self.lanes) * len(self.cases)

    def rows(self, lanes: int, rows: int) -> NDArray[np.int64]:
        """Where its rows lie in a port, if the region has that many lanes of that many rows."""
        return np.ravel(np.add.outer(np.add.outer(self.lanes, self.cases * lanes) * rows, np.arange(rows)))


FIRST_LANE = Tile(np.zeros(1, np.int64), np.zeros(1, np.int64))


class Frame(NamedTuple):
    """What an operation may read while it runs on a tile, besides its sources."""

    graph: FheGraph
    inputs: Mapping[str, Any]
    """The secret inputs, as phases or as slots."""
    public: Values
    tile: Tile = FIRST_LANE
    position: int = 0

    @property
    def port_rows(self) -> NDArray[np.int64]:
        """Where the operation's rows lie in a port."""
        return self.tile.rows(self.graph.lanes(self.position), self.graph.batches[self.position].rows)

    def publics(self, indices: NDArray[np.integer[Any]]) -> NDArray[np.object_]:
        """Returns the public values that each lane of the tile reads."""
        columns = np.add.outer(self.tile.lanes, indices.astype(np.int64))[:, None]
        return self.public[self.tile.cases[:, None], columns].ravel().astype(object)

    def selected(self, selectors: NDArray[np.int64]) -> NDArray[np.uint32]:
        """Returns the table that each selector chooses, in each lane."""
        chosen, used = np.zeros((self.tile.size, len(selectors)), np.uint32), selectors != ops.NO_SELECTOR
        if used.any():
            lows = np.array([self.graph.public_ranges[index][0] for index in selectors[used].tolist()], object)
            chosen[:, used] = self.publics(selectors[used]).reshape(len(chosen), -1) - lows
        return chosen.ravel()


def public_values(graph: FheGraph, public_inputs: Mapping[str, object]) -> Values:
    """Evaluates the public graph, and returns a row of its values for each case."""
    public = graph.public_values(public_inputs).reshape(graph.cases, -1)
    for index, (low, high) in graph.public_ranges.items():
        for value in ends(public[:, index : index + graph.public_lanes.get(index, 1)]):
            if not low <= value <= high:
                raise InputError(f"a public value is {value}, and the program was compiled for {low}..{high}")
    return public


def run_some(
    graph: FheGraph,
    inputs: Mapping[str, Any],
    public: Values,
    operations: Mapping[int, ops.Operation],
    given: Mapping[int, Any],
    wanted: Collection[int],
    tile: Tile = FIRST_LANE,
) -> dict[int, Any]:
    """Simulates operations, by position, on the values `given`. A value is dropped after its last reader."""
    values = dict(given)
    last_reads = {source: position for position, op in operations.items() for source in op.reads}
    for position, op in operations.items():
        tiled = op.tiled(tile.size, [graph.batches[source].rows for source in op.reads]) if tile.size > 1 else op
        frame = Frame(graph, inputs, public, tile, position)
        values[position] = tiled.simulate(frame, *(values[source] for source in op.reads))
        for source in set(op.reads):
            if last_reads[source] == position and source not in wanted:
                del values[source]
    return {position: values[position] for position in wanted}


def weight(graph: FheGraph, position: int) -> int:
    """The share of a progress bar that an operation has in one lane."""
    return graph.batches[position].rows * (100 if graph.operations[position].slow else 1)
