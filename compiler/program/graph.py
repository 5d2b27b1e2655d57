"""The graph itself, and the check that its operations fit together."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, NonNegativeInt, model_validator

from lathe.compiler.graph import Graph
from lathe.compiler.graph.arrays import ends
from lathe.compiler.program import operations as ops
from lathe.compiler.program.compression import Compression
from lathe.compiler.program.port import IN_BITS, Port
from lathe.compiler.program.secrets import Secret, kind_of, named, part_of
from lathe.compiler.program.torus import LARGEST_MODULUS
from lathe.compiler.storage import Entries, Record
from lathe.optimizer.errors import InputError, require
from lathe.optimizer.point import Conversion

MOST_ROWS = 2**28
"""Of one lane of every region."""
MOST_CIPHERTEXTS = 2**48
MOST_LANES = 2**32
TILE = 256
"""About how many rows of one operation go through a kernel together."""
REUSED_SOURCES = ("large_input", "public_input", "bootstrap_key", "bootstrap_rounding", "bootstrap_fft")


class Batch(NamedTuple):
    kind: str
    """The secret of LWE ciphertexts, "plain", or "glwe" or "ggsw" named for their part as secrets are."""
    rows: int
    """In each lane."""


class Region(Record):
    """The operations from `start` to the next region, done once in each lane.

    The lanes of a map are independent. Those of a scan are its steps, and run in order.
    """

    kind: Literal["map", "scan"] = "map"
    start: NonNegativeInt = 0
    lanes: Annotated[int, Field(ge=1, le=MOST_LANES)] = 1


@dataclass
class KeyDomain:
    """What the operations ask of one parameter set."""

    has_small: bool = False
    rotated: Secret | None = None
    """The secret of what its bootstraps read, if it has any."""
    packed_boxes: int = 0
    """The boxes of an encrypted table, or 0 if there is none."""
    selects: bool = False
    """Whether it has GGSW ciphertexts."""
    converts: bool = False
    """Whether any come from circuit bootstraps."""
    traces: bool = False
    """Whether any come packed from the client."""
    multiplies: bool = False
    packing: Literal["packing", "trace", "rgsw"] | None = None
    """How its encrypted tables are made and read."""

    def conversion(self, circuit_bootstrap: Literal["classic", "refined"] | None) -> Conversion | None:
        """A tensor product shares the key of the refined circuit bootstrap, and cannot use the other's.

        All GGSW ciphertexts are taken to have the noise of the noisiest way that any of them is made.
        """
        if self.multiplies:
            return "refined" if self.selects else "tensor"
        if self.selects and not self.converts:
            return "sent-packed" if self.traces else "sent"
        return self.packing or (circuit_bootstrap if self.selects else None)


class Result(Record):
    port: Port
    value: NonNegativeInt
    label: NonNegativeInt
    compression: Compression | None = None


class Reuse(Record):
    """Says that a graph's inputs may be results, of its own or of the graphs that it was compiled with."""

    noise: dict[str, NonNegativeFloat]
    """The weight of each noise source in an input, at most."""
    selects: bool
    """Whether any of those graphs has circuit bootstraps. They all have the same keys."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(set(self.noise) <= set(REUSED_SOURCES), "an input has a kind of noise that cannot be reused")
        require(self.noise.get("large_input", 0) >= 1, "its inputs must admit fresh encryptions")
        return self


class FheGraph(Record):
    inputs: dict[str, Port]
    input_secrets: dict[str, Secret]
    public: Graph
    """What the evaluator computes in the clear. Its outputs, flattened and joined, are the public values of a case.
    Where an operation names public value i, its lane j reads value i + j."""
    public_ranges: dict[NonNegativeInt, tuple[int, int]]
    """Of the public values that operations use."""
    tables: tuple[Entries, ...]
    operations: tuple[ops.Operation, ...]
    regions: tuple[Region, ...] = Field(default=(Region(),), min_length=1)
    cases: Annotated[int, Field(ge=1, le=MOST_LANES)] = 1
    """All the operations are done this many times, on equal shares of every port and of every public array."""
    outputs: dict[str, Result]
    labels: tuple[str, ...]
    reuse: Reuse | None = None
    public_key: bool = False
    """Whether its inputs may have been encrypted under a public key."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        starts = [region.start for region in self.regions]
        ordered = starts == sorted(set(starts)) and not starts[0] and starts[-1] < max(len(self.operations), 1)
        require(ordered, "its regions are out of order")
        sizes = [prod(self.public.shapes[node]) for node in self.public.outputs.values()]
        require(not any(size % self.cases for size in sizes), "its cases do not share the public values equally")
        reach = (index + self.public_lanes.get(index, 1) for index in self.public_ranges)
        require(max(reach, default=0) <= sum(sizes) // self.cases, "a public value is missing")
        whole = self.regions == (Region(),)
        require(whole or not (self.reuse or self.parts[0].multiplies), "it cannot have several lanes")
        require(set(self.input_secrets) == set(self.inputs), "each input needs a secret")
        for name in (name for name, port in self.inputs.items() if port.packing):
            alone = whole and self.cases == 1 and not self.reuse
            require(kind_of(self.input_secrets[name]) == "large" and alone, f"input {name} cannot be packed")
        batches = self.batches
        count = sum(rows for _, rows in batches)
        require(count <= MOST_ROWS, f"its bodies make {count:,} ciphertexts, and the limit is {MOST_ROWS:,}")
        count = sum(map(self.total_rows, range(len(batches))))
        require(count <= MOST_CIPHERTEXTS, f"it makes {count:,} ciphertexts, and the limit is {MOST_CIPHERTEXTS:,}")
        for position, op in enumerate(self.operations):
            if isinstance(op, ops.Carry):
                inside = op.following in self.positions(self.region_of[position])
                require(inside and batches[op.following] == batches[position], "a scan's state changes its type")
        for name, result in self.outputs.items():
            made = result.value < len(batches) and _is_lwe(batches[result.value].kind)
            made = made and self.total_rows(result.value) == result.port.rows
            holds = result.port.decodable
            require(made and holds and result.label < len(self.labels), f"output {name} does not fit its value")
        secrets = {*self.input_secrets.values(), *self.output_secrets.values()} if self.reuse else {"large"}
        require(secrets == {"large"}, "a reusable graph has its ports under its one large key")
        require(
            all(kind_of(secret) == "large" for secret in self.public_secrets), "only a large secret has a public key"
        )
        unheard = self.public_key and self.reuse and self.reuse.noise.get("public_input", 0) < 1
        require(not unheard, "its inputs must admit the noise of a public key")
        for name, secret in self.compressed_secrets.items():
            reached = secret == self.output_secrets[name] or (self.output_secrets[name], secret) in self.switches
            require(
                reached and not (self.reuse and self.outputs[name].compression),
                f"output {name} cannot be compressed so",
            )
        return self

    def positions(self, region: int) -> range:
        """Of a region's operations."""
        later = self.regions[region + 1 : region + 2]
        return range(self.regions[region].start, later[0].start if later else len(self.operations))

    @cached_property
    def region_of(self) -> list[int]:
        """By position."""
        return [number for number in range(len(self.regions)) for _ in self.positions(number)]

    def lanes(self, position: int) -> int:
        """Of an operation's region, in one case."""
        return self.regions[self.region_of[position]].lanes

    def times(self, position: int) -> int:
        """How often a run does an operation."""
        return self.lanes(position) * self.cases

    def total_rows(self, position: int) -> int:
        """The ciphertexts that an operation makes in a run."""
        return self.batches[position].rows * self.times(position)

    def calls(self, position: int) -> float:
        """About how many calls of its kernel an operation takes."""
        if (times := self.times(position)) == 1:
            return 1
        region = self.region_of[position]
        side_by_side = self.cases if self.regions[region].kind == "scan" else times
        return times / min(side_by_side, self.tile_lanes[region])

    @cached_property
    def tile_lanes(self) -> list[int]:
        """For each region, how many lanes fill its kernels without making its widest value too large."""
        widths = ([self.batches[at].rows for at in self.positions(number)] for number in range(len(self.regions)))
        return [min(max(8 * TILE // max([1, *rows]), 1), TILE) for rows in widths]

    def is_source(self, region: int) -> bool:
        """Whether a region only encodes inputs, so that making any of its lanes again costs next to nothing."""
        return all(isinstance(self.operations[at], ops.Input | ops.Linear | ops.Plain) for at in self.positions(region))

    @cached_property
    def public_lanes(self) -> dict[int, int]:
        """For each public value that an operation names, the most lanes that read on from it."""
        found: dict[int, int] = {}
        for position, op in enumerate(self.operations if self.public_ranges else ()):
            found |= {index: max(found.get(index, 1), self.lanes(position)) for index in ops.publics(op)}
        return found

    @property
    def takes_inputs_apart(self) -> bool:
        """Whether some inputs may be encrypted without the others."""
        return self.public_key or self.reuse is not None

    @property
    def public_secrets(self) -> list[Secret]:
        """Those that have a public key."""
        return sorted(set(self.input_secrets.values())) if self.public_key else []

    @property
    def compressed_secrets(self) -> dict[str, Secret]:
        """Of each output, once it is compressed."""
        switched = {name for name, result in self.outputs.items() if result.compression and result.compression.switched}
        return {
            name: named("small", part_of(secret)) if name in switched else secret
            for name, secret in self.output_secrets.items()
        }

    @cached_property
    def output_secrets(self) -> dict[str, Secret]:
        return {name: self.batches[result.value].kind for name, result in self.outputs.items()}

    @cached_property
    def results(self) -> frozenset[int]:
        """The positions of the values that are outputs."""
        return frozenset(result.value for result in self.outputs.values())

    @cached_property
    def switches(self) -> list[tuple[Secret, Secret]]:
        """The origin and the target of each key-switch key."""
        return sorted({(op.origin, op.target) for op in self.operations if isinstance(op, ops.KeySwitch)})

    @cached_property
    def parts(self) -> list[KeyDomain]:
        """A part that has a small secret bootstraps from it."""
        secrets = {*self.input_secrets.values(), *(secret for switch in self.switches for secret in switch)}
        secrets |= {op.secret for op in self.operations if isinstance(op, ops.Linear)}
        keyed = [op for op in self.operations if isinstance(op, ops.RingOp)]
        count = 1 + max([0, *map(part_of, secrets), *(op.part for op in keyed)])
        parts = [KeyDomain(has_small=named("small", number) in secrets) for number in range(count)]
        for op in keyed:
            part = parts[op.part]
            if isinstance(op, ops.Rotation | ops.CircuitBootstrap):
                part.rotated = named("small" if part.has_small else "large", op.part)
            if isinstance(op, ops.Pack):
                part.packed_boxes = max(part.packed_boxes, op.rows.shape[1])
                part.packing = part.packing or ("trace" if op.by_trace else "packing")
            if isinstance(op, ops.RotateRgsw):
                part.packing = "rgsw"
            part.multiplies |= isinstance(op, ops.TensorProduct)
            part.converts |= isinstance(op, ops.CircuitBootstrap)
        parts[0].converts |= bool(self.reuse and self.reuse.selects)
        read = {name for op in self.operations if isinstance(op, ops.InputBits) for name in op.names}
        for number, part in enumerate(parts):
            own = (name for name, secret in self.input_secrets.items() if part_of(secret) == number)
            forms = {self.inputs[name].form for name in own if name in read}
            part.selects, part.traces = part.converts or bool(forms), "packed-ggsw" in forms
        return parts

    @property
    def selects(self) -> bool:
        return any(part.selects for part in self.parts)

    @cached_property
    def batches(self) -> list[Batch]:
        """What each operation makes."""
        batches: list[Batch] = []
        for position, operation in enumerate(self.operations):
            try:
                sources = ops.reads(operation)
                require(max(sources, default=-1) < position, "it reads a later value")
                start = self.regions[self.region_of[position]].start
                if isinstance(operation, ops.Link | ops.Carry):
                    require(operation.source < start, "it must read an earlier region")
                    batches.append(self._linked_batch(position, operation, batches[operation.source]))
                    continue
                require(min(sources, default=start) >= start, "it reads another region")
                batches.append(self._batch(position, operation, [batches[source] for source in sources]))
                require(batches[-1].rows or not isinstance(operation, ops.RingOp), "it has no rows")
            except InputError as error:
                raise InputError(f"operation {position} ({operation.op}): {error}") from None
        return batches

    def selector_spans(self, selectors: NDArray[np.int64]) -> NDArray[np.int64]:
        """How many tables each selector chooses among."""
        spans = np.ones(len(selectors), np.int64)
        for row in (selectors != ops.NO_SELECTOR).nonzero()[0]:
            low, high = self.public_ranges.get(int(selectors[row]), (1, 0))
            require(0 <= high - low < 2**32, "a selector has no range")
            spans[row] = high - low + 1
        return spans

    def _linked_batch(self, position: int, op: ops.Link | ops.Carry, source: Batch) -> Batch:
        require(_is_lwe(source.kind), "a wrong key")
        region = self.regions[self.region_of[position]]
        if isinstance(op, ops.Carry):
            require(region.kind == "scan" and self.lanes(op.source) == 1, "only a scan has a state")
            return source
        elements, rest = divmod(source.rows, op.places)
        require(not rest and op.taps.source_size == elements * self.lanes(op.source), "its taps do not fit its source")
        if isinstance(op, ops.Contract):
            require(op.weights.size and op.weights.shape[1] in (1, op.taps.count), "its weights do not fit its taps")
            require(op.taps.lanes * op.weights.shape[2] == region.lanes, "it does not fit its region")
            return Batch(source.kind, op.places)
        require(op.taps.lanes == region.lanes, "it does not fit its region")
        return Batch(source.kind, op.taps.count * op.places)

    def _batch(self, position: int, op: ops.Operation, sources: list[Batch]) -> Batch:
        if isinstance(op, ops.Input):
            rows, rest = divmod(self._input(op.name, "lwe").rows, self.times(position))
            require(not rest, "its lanes do not share the input equally")
            return Batch(self.input_secrets[op.name], rows)
        if isinstance(op, ops.Unpack):
            _below(op.positions, self._input(op.name, "glwe").rows)
            return Batch(self.input_secrets[op.name], len(op.positions))
        if isinstance(op, ops.InputBits):
            rows = _length(op.inputs, op.positions, op.labels)
            _below(op.inputs, len(op.names))
            _below(op.labels, len(self.labels))
            require(op.names, "it names no input")
            for number, name in enumerate(op.names):
                _below(op.positions[op.inputs == number], self._input(name, *IN_BITS, part=op.part).rows)
            return Batch(named("ggsw", op.part), rows)
        if isinstance(op, ops.Plain):
            require(set(op.values.tolist()) <= set(self.public_ranges) and (op.moduli > 0).all(), "a bad value")
            return Batch("plain", _length(op.values, op.scales, op.moduli))
        if isinstance(op, ops.Linear):
            require(all(source.kind in (op.secret, "plain") for source in sources), "it reads the wrong kind of value")
            require(len(set(op.sources)) == len(sources), "it lists a value twice")
            _below(op.columns, sum(source.rows for source in sources))
            starts = op.starts.tolist()
            covers = starts[:1] + starts[-1:] == [0, _length(op.columns, op.weights)]
            require(covers and starts == sorted(starts), "its rows are out of order")
            return Batch(op.secret, _length(op.constants, op.starts[1:]))
        return self._keyed_batch(op, sources) if isinstance(op, ops.RingOp) else self._rowwise_batch(op, sources[0])

    def _input(self, name: str, *forms: str, part: int | None = None) -> Port:
        require(name in self.inputs, f"there is no input {name!r}")
        require(self.inputs[name].form in forms, f"input {name!r} is sent in another form")
        require(part is None or self.input_secrets[name] == named("large", part), "a wrong key")
        return self.inputs[name]

    def _rowwise_batch(self, op: ops.Unary, source: Batch) -> Batch:
        require(_is_lwe(source.kind), "a wrong key")
        if isinstance(op, ops.KeySwitch):
            require(source.kind == op.origin != op.target and kind_of(op.target) == "small", "a wrong key")
            return Batch(op.target, source.rows)
        if isinstance(op, ops.Scale):
            require(set(op.factors.tolist()) <= set(self.public_ranges), "a factor has no range")
            require(len(op.factors) == source.rows, "each row needs a factor")
        else:
            require(kind_of(source.kind) == "large", "a wrong key")
        return source

    def _keyed_batch(self, op: ops.RingOp, sources: list[Batch]) -> Batch:
        (kind, rows), part, large = sources[0], self.parts[op.part], named("large", op.part)
        taken = {ops.Pack: large, ops.TensorProduct: large, ops.VerticalPacking: named("ggsw", op.part)}
        taken[ops.ReadTable] = taken[ops.VerticalPacking]
        require(kind == taken.get(type(op), part.rotated), "a wrong key")
        match op:
            case ops.Rotation():
                _below(op.rows, rows)
                _below(op.labels, len(self.labels))
                self._check_tables(op, sources)
                return Batch(large, _length(op.rows, op.labels) * op.results)
            case ops.Pack():
                _below(op.rows, rows)
                require(isinstance(self.operations[op.source], ops.Rotation), "it packs what no rotation made")
                alike = op.rows.shape[1] == part.packed_boxes > 0 and op.by_trace == (part.packing != "packing")
                require(alike and not part.selects and not part.multiplies, "it needs another key")
                require(part.packed_boxes.bit_count() == 1, "its boxes are not a power of two")
                return Batch(named("glwe", op.part), len(op.rows))
            case ops.TensorProduct():
                _below(op.rows, rows)
                _below(op.labels, len(self.labels))
                require(ops.can_be_factors(self.operations, op.source), "its factors have an unknown kind of noise")
                require(op.rows.shape[1] == 2, "each product needs two factors")
                require(((op.moduli > 0) & (op.moduli <= LARGEST_MODULUS)).all(), "a modulus is out of range")
                rows = _length(op.rows, op.moduli, op.labels)
            case ops.CircuitBootstrap():
                _below(op.labels, len(self.labels))
                require(len(op.labels) == rows, "each row needs a label")
                return Batch(named("ggsw", op.part), rows)
            case ops.ReadTable():
                _below(op.bits, rows)
                rows, entries = _length(op.bits, op.starts), 2 ** op.bits.shape[1]
                length = self._input(op.name, "glwe", part=op.part).rows
                require(1 < entries <= length and not (op.starts % entries).any(), "it reads no line of its table")
                _below(op.starts, length - entries + 1)
            case ops.VerticalPacking():
                _below(op.bits, rows)
                _below(op.tables, len(self.tables))
                rows = _length(op.bits, op.tables, op.selectors, op.units)
                shapes = [(span, 2 ** op.bits.shape[1]) for span in self.selector_spans(op.selectors)]
                require(shapes == [self.tables[table].shape for table in op.tables], "a table has the wrong size")
        return Batch(large, rows)

    def _check_tables(self, op: ops.Rotation, sources: list[Batch]) -> None:
        if isinstance(op, ops.Rotate | ops.MultiValue):
            tables = op.tables if isinstance(op, ops.Rotate) else op.steps
            require(tables.shape == (*op.offsets.shape, op.boxes) and tables.size, "its tables have the wrong shape")
            _length(op.rows, op.choices, op.selectors)
            _below(op.choices + self.selector_spans(op.selectors) - 1, len(tables))
        else:
            fits = sources[1] == Batch(named("glwe", op.part), len(op.rows) * op.results)
            require(fits and self.parts[op.part].packed_boxes % op.boxes == 0, "its tables do not fit its rows")


def _is_lwe(kind: str) -> bool:
    return kind_of(kind) in ("large", "small")


def _below(indices: NDArray[Any], count: int) -> None:
    require(not indices.size or ends(indices)[1] < count, "an index is out of range")


def _length(*arrays: NDArray[Any]) -> int:
    require(len(set(map(len, arrays))) == 1, "its arrays differ in length")
    return len(arrays[0])
