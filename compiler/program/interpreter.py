"""Runs the operations of one tile on any kernels: the backend's, or the simulator's."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.graph import evaluate
from lathe.compiler.graph.arrays import Values, ends
from lathe.compiler.program import operations as ops
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.torus import word
from lathe.optimizer.errors import InputError

Rows = NDArray[np.uint64]
"""LWE ciphertexts, one a row, each its mask and then its body. Plain values have no mask."""
Progress = Callable[[int, int], None]
"""Told how much is done, and of how much."""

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


class Kernels(Protocol):
    @property
    def threads(self) -> int: ...

    @property
    def tile_scale(self) -> int:
        """How many times the usual lanes a tile should have."""

    def input(self, name: str, rows: NDArray[np.int64]) -> Rows: ...

    def unpack(self, op: ops.Unpack) -> Rows: ...

    def input_bits(self, op: ops.InputBits) -> Any: ...

    def read_table(self, ggsws: Any, op: ops.ReadTable) -> Rows: ...

    def linear(self, sources: Sequence[Rows], op: ops.Linear) -> Rows: ...

    def key_switch(self, inputs: Rows, op: ops.KeySwitch) -> Rows: ...

    def rotate(self, inputs: Rows, op: ops.Rotation, tables: NDArray[Any], choices: NDArray[np.uint32]) -> Rows: ...

    def pack(self, inputs: Rows, op: ops.Pack) -> Rows: ...

    def tensor_product(self, inputs: Rows, op: ops.TensorProduct) -> Rows: ...

    def circuit_bootstrap(self, inputs: Rows, op: ops.CircuitBootstrap) -> Any: ...

    def vertical_packing(self, ggsws: Any, op: ops.VerticalPacking, tables: list[NDArray[np.uint16]]) -> Rows: ...


def public_values(graph: FheGraph, public_inputs: Mapping[str, object]) -> Values:
    """A row for each case."""
    arrays = [array.reshape(graph.cases, -1) for array in evaluate(graph.public, public_inputs).values() if array.size]
    public = np.concatenate([np.zeros((graph.cases, 0), np.int64), *arrays], axis=1)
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
    state, deaths = _State(graph, kernels, public, tile), last_reads(operations)
    state.values.update(given)
    done, total = 0, sum(weight(graph, position) for position in operations) if progress else 0
    with ThreadPoolExecutor(kernels.threads) as pool:
        for wave in _waves(operations, kernels.threads, tile.size):
            steps = [operations[position] for position in wave]
            # Alone, a kernel runs on this thread, where it sees Ctrl-C.
            state.values.update(zip(wave, (pool.map if len(wave) > 1 else map)(state.step, wave, steps), strict=True))
            for source in {source for operation in steps for source in ops.reads(operation)}:
                if deaths[source] <= wave[-1] and source not in wanted:
                    del state.values[source]
            if progress:
                done += sum(weight(graph, position) for position in wave)
                progress(done, total)
    return {position: state.values[position] for position in wanted}


def last_reads(operations: Mapping[int, ops.Operation]) -> dict[int, int]:
    """For each value that these operations read, the last that does."""
    return {source: position for position, operation in operations.items() for source in ops.reads(operation)}


def is_slow(op: ops.Operation) -> bool:
    return isinstance(op, ops.RingOp) and not isinstance(op, ops.Pack)


def weight(graph: FheGraph, position: int) -> int:
    """The share of a progress bar that an operation has in one lane."""
    return graph.batches[position].rows * (100 if is_slow(graph.operations[position]) else 1)


def _waves(operations: Mapping[int, ops.Operation], threads: int, lanes: int) -> Iterator[list[int]]:
    """Runs of operations that may go at once."""

    def is_small(op: ops.Operation) -> bool:
        return threads > 1 and isinstance(op, ops.Rotation) and len(op.rows) * lanes < SMALL_BATCH * threads

    wave: list[int] = []
    for position, operation in operations.items():
        if wave and not (is_small(operation) and is_small(operations[wave[0]]) and max(ops.reads(operation)) < wave[0]):
            yield wave
            wave = []
        wave.append(position)
    if wave:
        yield wave


class _State:
    def __init__(self, graph: FheGraph, kernels: Kernels, public: Values, tile: Tile) -> None:
        self.graph, self.kernels, self.public, self.tile = graph, kernels, public, tile
        self.values: dict[int, Any] = {}

    def step(self, position: int, op: ops.Operation) -> Any:
        graph = self.graph
        if isinstance(op, ops.Input):
            return self.kernels.input(op.name, self.tile.rows(graph.lanes(position), graph.batches[position].rows))
        if self.tile.size > 1:
            op = ops.tiled(op, self.tile.size, [graph.batches[source].rows for source in ops.reads(op)])
        try:
            return self._step(op)
        except ValueError as error:  # How a kernel refuses sizes that do not suit its keys.
            raise InputError(f"the program has a {op.op} operation that cannot be run: {error}") from error

    def _step(self, op: ops.Operation) -> Any:
        kernels, sources = self.kernels, [self.values[source] for source in ops.reads(op)]
        match op:
            case ops.Unpack():
                return kernels.unpack(op)
            case ops.InputBits():
                return kernels.input_bits(op)
            case ops.ReadTable():
                return kernels.read_table(sources[0], op)
            case ops.Plain():
                words = word(self._public(op.values) * op.scales.astype(object), op.moduli.astype(object))
                return np.array(words, dtype=np.uint64)[:, None]
            case ops.Linear():
                return kernels.linear(sources, op)
            case ops.Scale():
                return sources[0] * (self._public(op.factors) % 2**64).astype(np.uint64)[:, None]
            case ops.Halve():
                return sources[0] >> np.uint64(1)
            case ops.KeySwitch():
                return kernels.key_switch(sources[0], op)
            case ops.Rotate() | ops.MultiValue():
                choices = op.choices + self._selected(op.selectors)
                rows = kernels.rotate(sources[0], op, op.tables if isinstance(op, ops.Rotate) else op.steps, choices)
                rows[:, -1] += op.offsets[choices].ravel()
                return rows
            case ops.Pack():
                return kernels.pack(sources[0], op)
            case ops.TensorProduct():
                return kernels.tensor_product(sources[0], op)
            case ops.RotateEncrypted() | ops.RotateRgsw():
                return kernels.rotate(sources[0], op, sources[1], np.arange(len(op.rows), dtype=np.uint32))
            case ops.CircuitBootstrap():
                return kernels.circuit_bootstrap(sources[0], op)
            case ops.VerticalPacking():
                lines = zip(op.tables, self._selected(op.selectors), strict=True)
                return kernels.vertical_packing(
                    sources[0], op, [self.graph.tables[table][line] for table, line in lines]
                )

    def _public(self, indices: NDArray[np.integer[Any]]) -> NDArray[np.object_]:
        """Those that each lane of the tile reads."""
        columns = np.add.outer(self.tile.lanes, indices.astype(np.int64))[:, None]
        return self.public[self.tile.cases[:, None], columns].ravel().astype(object)

    def _selected(self, selectors: NDArray[np.int64]) -> NDArray[np.uint32]:
        """The table that each selector chooses, in each lane."""
        chosen, used = np.zeros((self.tile.size, len(selectors)), np.uint32), selectors != ops.NO_SELECTOR
        if used.any():
            lows = np.array([self.graph.public_ranges[index][0] for index in selectors[used].tolist()], object)
            chosen[:, used] = self._public(selectors[used]).reshape(len(chosen), -1) - lows
        return chosen.ravel()
