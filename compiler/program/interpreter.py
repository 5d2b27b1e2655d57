"""Runs the operations of one tile on any kernels: the backend's, or the simulator's."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.graph.arrays import Values, ends
from lathe.compiler.program import operations as ops
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.operations.base import Rows as Rows
from lathe.errors import InputError
from lathe.progress import Progress

SMALL_BATCH = 4
"""Rotations with fewer rows than this for each thread leave threads idle, so they run side by side."""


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
    """The secret inputs, as the kernels hold them."""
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


class Kernels(Protocol):
    @property
    def inputs(self) -> Mapping[str, Any]: ...

    @property
    def threads(self) -> int: ...

    @property
    def tile_scale(self) -> int:
        """How many times the usual lanes a tile should have."""

    def run(self, op: ops.Op, frame: Frame, sources: Sequence[Any]) -> Any: ...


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
    kernels: Kernels,
    public: Values,
    operations: Mapping[int, ops.Operation],
    given: Mapping[int, Any],
    wanted: Collection[int],
    progress: Progress | None = None,
    tile: Tile = FIRST_LANE,
) -> dict[int, Any]:
    """Runs operations, by position, on the values `given`. A value is dropped as soon as nothing is left to read it."""
    values, deaths = dict(given), last_reads(operations)

    def step(position: int, op: ops.Op) -> Any:
        if tile.size > 1:
            op = op.tiled(tile.size, [graph.batches[source].rows for source in op.reads])
        try:
            frame = Frame(graph, kernels.inputs, public, tile, position)
            return kernels.run(op, frame, [values[source] for source in op.reads])
        except InputError:
            raise
        except ValueError as error:  # How a kernel refuses sizes that do not suit its keys.
            raise InputError(f"the program has a {op.op} operation that cannot be run: {error}") from error

    done, total = 0, sum(weight(graph, position) for position in operations) if progress else 0
    with ThreadPoolExecutor(kernels.threads) as pool:
        for wave in _waves(operations, kernels.threads, tile.size):
            steps = [operations[position] for position in wave]
            # Alone, a kernel runs on this thread, where it sees Ctrl-C.
            values.update(zip(wave, (pool.map if len(wave) > 1 else map)(step, wave, steps), strict=True))
            for source in {source for operation in steps for source in operation.reads}:
                if deaths[source] <= wave[-1] and source not in wanted:
                    del values[source]
            if progress:
                done += sum(weight(graph, position) for position in wave)
                progress(done, total)
    return {position: values[position] for position in wanted}


def last_reads(operations: Mapping[int, ops.Operation]) -> dict[int, int]:
    """Maps each value that these operations read to the last that does."""
    return {source: position for position, operation in operations.items() for source in operation.reads}


def weight(graph: FheGraph, position: int) -> int:
    """The share of a progress bar that an operation has in one lane."""
    return graph.batches[position].rows * (100 if graph.operations[position].slow else 1)


def _waves(operations: Mapping[int, ops.Operation], threads: int, lanes: int) -> Iterator[list[int]]:
    """Runs of operations that may go at once."""

    def is_small(op: ops.Operation) -> bool:
        return threads > 1 and isinstance(op, ops.Rotation) and len(op.rows) * lanes < SMALL_BATCH * threads

    wave: list[int] = []
    for position, operation in operations.items():
        if wave and not (is_small(operation) and is_small(operations[wave[0]]) and max(operation.reads) < wave[0]):
            yield wave
            wave = []
        wave.append(position)
    if wave:
        yield wave
