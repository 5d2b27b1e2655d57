"""The graph itself, and the check that its operations fit together."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeFloat, NonNegativeInt, model_validator

from lathe.compiler.fhe import operations as ops
from lathe.compiler.fhe.compression import Compression
from lathe.compiler.fhe.port import IN_BITS, Port
from lathe.compiler.fhe.secrets import Secret, kind_of, named, part_of
from lathe.compiler.fhe.torus import LARGEST_MODULUS
from lathe.compiler.graph import Graph
from lathe.compiler.graph.arrays import ends
from lathe.compiler.storage import Entries, Record
from lathe.optimizer.errors import InputError, require
from lathe.optimizer.point import Conversion

MOST_ROWS = 2**28
REUSED_SOURCES = ("large_input", "public_input", "bootstrap_key", "bootstrap_rounding", "bootstrap_fft")


class Batch(NamedTuple):
    kind: str
    """The secret of LWE ciphertexts, "plain", or "glwe" or "ggsw" named for their part as secrets are."""
    rows: int


@dataclass
class Part:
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
    """What the evaluator computes in the clear. Its outputs, flattened and joined, are the public values."""
    public_ranges: dict[NonNegativeInt, tuple[int, int]]
    """Of the public values that operations use."""
    tables: tuple[Entries, ...]
    operations: tuple[ops.Operation, ...]
    outputs: dict[str, Result]
    labels: tuple[str, ...]
    reuse: Reuse | None = None
    public_key: bool = False
    """Whether its inputs may have been encrypted under a public key."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        size = sum(int(np.prod(self.public.shapes[node])) for node in self.public.outputs.values())
        require(all(index < size for index in self.public_ranges), "a public value is missing")
        require(set(self.input_secrets) == set(self.inputs), "each input needs a secret")
        for name in (name for name, port in self.inputs.items() if port.packing):
            require(kind_of(self.input_secrets[name]) == "large" and not self.reuse, f"input {name} cannot be packed")
        batches = self.batches
        count = sum(rows for _, rows in batches) + sum(port.rows for port in self.inputs.values())
        require(count <= MOST_ROWS, f"it makes {count:,} ciphertexts, and the limit is {MOST_ROWS:,}")
        for name, result in self.outputs.items():
            made = [(_is_lwe(kind), rows) for kind, rows in batches[result.value :][:1]] == [(True, result.port.rows)]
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
    def parts(self) -> list[Part]:
        """A part that has a small secret bootstraps from it."""
        secrets = {*self.input_secrets.values(), *(secret for switch in self.switches for secret in switch)}
        secrets |= {op.secret for op in self.operations if isinstance(op, ops.Linear)}
        keyed = [op for op in self.operations if isinstance(op, ops.Keyed)]
        count = 1 + max([0, *map(part_of, secrets), *(op.part for op in keyed)])
        parts = [Part(has_small=named("small", number) in secrets) for number in range(count)]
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
                batches.append(self._batch(operation, [batches[source] for source in sources]))
                require(batches[-1].rows or not isinstance(operation, ops.Keyed), "it has no rows")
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

    def _batch(self, op: ops.Operation, sources: list[Batch]) -> Batch:
        if isinstance(op, ops.Input):
            rows = self._input(op.name, "lwe").rows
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
        return self._keyed_batch(op, sources) if isinstance(op, ops.Keyed) else self._rowwise_batch(op, sources[0])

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

    def _keyed_batch(self, op: ops.Keyed, sources: list[Batch]) -> Batch:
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
