"""Simulates a whole graph a tile at a time, so that memory follows the tile and not the array.

The outputs ask for their tiles in order, and a tile asks for the tiles that it reads, one after another. A tile is made
once, and dropped when its last reader has it. So a sum of a million lookups never holds more than a few hundred of
them. Inputs are not kept at all: each reader takes the ones that it needs. The runtime does the same on ciphertexts,
and shares no code with this.
"""

from collections import Counter
from collections.abc import Generator, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.graph.arrays import Values
from lathe.compiler.program import operations as ops
from lathe.compiler.program.graph import TILE, FheGraph
from lathe.compiler.program.interpreter import Frame, Rows, Tile, run_some
from lathe.compiler.program.views import HOLE, Positions

MOST_TERMS = 2**22
"""The most terms in the matrix products of one tile."""
SCALE = 64
"""A tile has this many times the lanes of the runtime's, since a phase is one word."""
BUSY = 64
"""Cases run side by side until the kernels get about this many rows at a time."""

Made = dict[int, Rows]
"""The values of a tile that are read outside its region, by position."""


class TileNumber(NamedTuple):
    region: int
    number: int


class Piece(NamedTuple):
    """Some of the ciphertexts of an output."""

    output: str
    positions: Positions
    rows: Rows


def run(graph: FheGraph, inputs: Mapping[str, Rows], public: Values) -> dict[str, Rows]:
    """The phases of each output, from those of each secret input."""
    found: dict[str, Rows] = {}
    for name, positions, rows in pieces(graph, inputs, public):
        if name not in found:
            found[name] = np.empty((graph.outputs[name].port.rows, rows.shape[1]), np.uint64)
        found[name][positions] = rows
    return {name: found[name] for name in graph.outputs}


def pieces(graph: FheGraph, inputs: Mapping[str, Rows], public: Values) -> Iterator[Piece]:
    """The outputs, as each tile of them is made."""
    tiling = Tiling(graph, SCALE)
    for first in range(0, graph.cases, tiling.cases):
        cases = np.arange(first, min(first + tiling.cases, graph.cases))
        state = _Run(tiling, inputs, public, cases)
        for wanted in tiling.results():
            made, tile = state.take(wanted), Tile(tiling.lanes(wanted), cases)
            for name, result in graph.outputs.items():
                if graph.region_of[result.value] == wanted.region:
                    positions = tile.rows(graph.lanes(result.value), graph.batches[result.value].rows)
                    yield Piece(name, positions, made[result.value])


class Tiling:
    """Cuts each region into tiles, and knows which read which."""

    def __init__(self, graph: FheGraph, scale: int) -> None:
        self.graph, regions = graph, range(len(graph.regions))
        self.links = [
            {at: op for at in graph.positions(region) if isinstance(op := graph.operations[at], ops.Link | ops.Carry)}
            for region in regions
        ]
        read = graph.results | {op.source for links in self.links for op in links.values()}
        self.exported = [[at for at in graph.positions(region) if at in read] for region in regions]
        self.sources = {region for region in regions if graph.is_source(region)}
        self.cases = self._side_by_side(scale)
        """How many cases run together."""
        self.sizes = [self._size(region, scale) for region in regions]
        """The number of lanes in a tile of each region."""
        self.readers = self._readers()
        """For each tile that is needed, how often it is asked for."""

    def _side_by_side(self, scale: int) -> int:
        graph = self.graph
        if graph.cases == 1:
            return 1
        slow = [at for at, op in enumerate(graph.operations) if isinstance(op, ops.RingOp)]
        rows = sum(map(graph.total_rows, slow)) / graph.cases
        calls = sum(graph.lanes(at) if graph.regions[graph.region_of[at]].kind == "scan" else 1 for at in slow)
        return min(
            max(int(scale * BUSY * calls / rows) if slow else TILE, 1), scale * max(graph.tile_lanes), graph.cases
        )

    def _size(self, region: int, scale: int) -> int:
        products = [op.taps.count * op.places for op in self.links[region].values() if isinstance(op, ops.Contract)]
        return max(min(scale * self.graph.tile_lanes[region], MOST_TERMS // max(products, default=1)) // self.cases, 1)

    def count(self, region: int) -> int:
        return -(-self.graph.regions[region].lanes // self.sizes[region])

    def lanes(self, tile: TileNumber) -> Positions:
        size = self.sizes[tile.region]
        return np.arange(tile.number * size, min((tile.number + 1) * size, self.graph.regions[tile.region].lanes))

    def results(self) -> Iterator[TileNumber]:
        """The tiles that hold outputs."""
        for region in sorted({self.graph.region_of[value] for value in self.graph.results}):
            yield from (TileNumber(region, number) for number in range(self.count(region)))

    def reads(self, tile: TileNumber) -> Iterator[TileNumber]:
        """Yields the tiles that a tile reads, once for each operation that reads them. Regions that only encode inputs
        have no tiles.
        """
        graph = self.graph
        if graph.regions[tile.region].kind == "scan" and tile.number:
            yield TileNumber(tile.region, tile.number - 1)
        for op in self.links[tile.region].values():
            origin = graph.region_of[op.source]
            if isinstance(op, ops.Carry):
                yield from [TileNumber(origin, 0)] * (not tile.number)
            elif origin not in self.sources:
                lanes = self.lanes(tile)
                elements = op.taps.at(
                    np.unique(lanes // op.weights.shape[2]) if isinstance(op, ops.Contract) else lanes
                )
                numbers = np.unique(elements[elements != HOLE] // (self.elements(op) * self.sizes[origin]))
                yield from (TileNumber(origin, number) for number in numbers.tolist())

    def elements(self, op: ops.Link) -> int:
        """Counts the elements in each lane of a link's source."""
        return self.graph.batches[op.source].rows // op.places

    def _readers(self) -> Counter[TileNumber]:
        readers = Counter(pending := list(self.results()))
        while pending:
            for tile in self.reads(pending.pop()):
                pending += [tile] * (tile not in readers)
                readers[tile] += 1
        return readers


class _Terms(NamedTuple):
    """What the lanes of a tile read through one link, in the order of the elements."""

    elements: Positions
    lanes: Positions
    """The lane that reads each element, counted within the tile."""
    taps: Positions
    weights: NDArray[np.int64] | None


def _terms(op: ops.Link, lanes: Positions) -> _Terms:
    if isinstance(op, ops.Contract):
        lines, columns = np.divmod(lanes, op.weights.shape[2])
        distinct, inverse = np.unique(lines, return_inverse=True)
        elements = op.taps.at(distinct)[inverse]
        weights = np.broadcast_to(op.weights[lines % len(op.weights), :, columns], elements.shape).astype(np.int64)
    else:
        elements, weights = op.taps.at(lanes), None
    order = np.argsort(elements, axis=None, kind="stable")[np.count_nonzero(elements == HOLE) :]
    readers, taps = np.divmod(order, elements.shape[1])
    if weights is None:
        return _Terms(elements.ravel()[order], readers, taps, None)
    return _Terms(elements.ravel()[order], readers, np.zeros_like(taps), weights.ravel()[order])


class _Run:
    """One simulated run of some cases. A tile is made by a generator, which yields each tile that it needs, and is sent
    its values.
    """

    def __init__(self, tiling: Tiling, inputs: Mapping[str, Rows], public: Values, cases: Positions) -> None:
        self._tiling, self._graph, self._inputs = tiling, tiling.graph, inputs
        self._public, self._cases = public, cases
        self._readers, self._made = tiling.readers.copy(), dict[TileNumber, Made]()

    def take(self, wanted: TileNumber) -> Made:
        """Returns a tile's values, and first makes any tiles that it needs. It keeps its own stack, since a chain of
        regions may be far deeper than Python's.
        """
        stack: list[tuple[TileNumber, Generator[TileNumber, Made, Made]]] = []
        while True:
            made: Any = None
            if wanted in self._made:
                self._readers[wanted] -= 1
                made = self._made[wanted] if self._readers[wanted] else self._made.pop(wanted)
                if not stack:
                    return dict(made)
            else:
                stack.append((wanted, self._making(wanted)))
            try:
                wanted = stack[-1][1].send(made)
            except StopIteration as end:
                wanted = stack.pop()[0]
                self._made[wanted] = end.value

    def _making(self, wanted: TileNumber) -> Generator[TileNumber, Made, Made]:
        tiling, (region, number) = self._tiling, wanted
        tile, is_scan = Tile(tiling.lanes(wanted), self._cases), self._graph.regions[region].kind == "scan"
        earlier = (yield TileNumber(region, number - 1)) if is_scan and number else {}
        given, state = {}, {}
        for at, op in tiling.links[region].items():
            if isinstance(op, ops.Link):
                given[at] = yield from self._linked(at, op, tile)
            elif number:
                state[at] = earlier[~at]
            else:
                state[at] = (yield TileNumber(self._graph.region_of[op.source], 0))[op.source]
        if is_scan:
            return self._scanned(region, tile, given, state)
        return self._body(region, tile, given, tiling.exported[region])

    def _body(self, region: int, tile: Tile, given: Made, wanted: list[int]) -> Made:
        graph = self._graph
        operations = {at: graph.operations[at] for at in graph.positions(region) if at not in given}
        return run_some(graph, self._inputs, self._public, operations, given, wanted, tile)

    def _scanned(self, region: int, tile: Tile, given: Made, state: Made) -> Made:
        """Runs the steps of one tile of a scan. It leaves the last state for the next tile, under the complements of
        the carries' positions.
        """
        exported, steps = self._tiling.exported[region], []
        following = {at: op.following for at, op in self._tiling.links[region].items() if isinstance(op, ops.Carry)}
        for step in range(len(tile.lanes)):
            one = Tile(tile.lanes[step : step + 1], tile.cases)
            own = {at: rows.reshape(len(tile.lanes), -1, rows.shape[1])[step] for at, rows in given.items()}
            wanted = [*exported, *following.values()]
            steps.append(self._body(region, one, own | state, wanted))
            state = {at: steps[-1][value] for at, value in following.items()}
        last = {~at: rows for at, rows in state.items()}
        return {at: np.concatenate([step[at] for step in steps]) for at in exported} | last

    def _linked(self, position: int, op: ops.Link, tile: Tile) -> Generator[TileNumber, Made, Rows]:
        """Computes the rows that a link brings into a tile. It reads the tiles of its source in turn, so that only one
        of them has to exist at a time.
        """
        tiling, origin, terms = self._tiling, self._graph.region_of[op.source], _terms(op, tile.lanes)
        lanes, inner = np.divmod(terms.elements, tiling.elements(op))
        is_source, size = origin in tiling.sources, tiling.sizes[origin]
        distinct, ranks = np.unique(lanes, return_inverse=True)
        numbers, offsets = np.divmod(ranks if is_source else lanes, size)
        rows, result = self._graph.batches[position].rows, None
        edges = [*np.flatnonzero(np.diff(numbers, prepend=-1)).tolist(), len(numbers)]
        for part in map(slice, edges, edges[1:]):
            number = int(numbers[part.start])
            if is_source:
                some = Tile(distinct[number * size : (number + 1) * size], tile.cases)
                source = self._body(origin, some, {}, [op.source])[op.source]
            else:
                source = (yield TileNumber(origin, number))[op.source]
            if result is None:
                result = np.zeros((tile.size * rows, source.shape[1]), np.uint64)
            read = self._rows(offsets[part], inner[part], self._graph.batches[op.source].rows, op.places)
            written = self._rows(terms.lanes[part], terms.taps[part], rows, op.places)
            if terms.weights is None:
                result[written] = source[read]
            else:
                weights = terms.weights[part].repeat(len(read) // (part.stop - part.start))
                self._add(result, written, source, read, weights, self._graph.batches[position].kind)
        if result is None:
            return self._linear(_sums(self._graph.batches[position].kind, np.zeros(tile.size * rows + 1)))
        return result

    def _rows(self, lanes: Positions, elements: Positions, rows: int, places: int) -> Positions:
        """Returns the rows of those elements in those lanes of a tile, by element, case and place."""
        cases = len(self._cases)
        firsts = np.add.outer(lanes * cases * rows + elements * places, np.arange(cases) * rows)
        return np.ravel(np.add.outer(firsts, np.arange(places)))

    def _add(
        self, total: Rows, written: Positions, source: Rows, read: Positions, weights: Positions, secret: str
    ) -> None:
        order = np.argsort(written, kind="stable")
        targets, starts = np.unique(written[order], return_index=True)
        sums = _sums(secret, np.append(starts, len(order)), read[order], weights[order])
        total[targets] += self._linear(sums, source)

    def _linear(self, op: ops.Linear, *sources: Rows) -> Rows:
        return op.simulate(Frame(self._graph, {}, self._public), *sources)


def _sums(secret: str, starts: NDArray[Any], columns: Any = (), weights: Any = ()) -> ops.Linear:
    constants = np.zeros(len(starts) - 1, np.uint64)
    return ops.Linear(secret=secret, sources=(), starts=starts, columns=columns, weights=weights, constants=constants)
