"""The graph itself, and the check that its operations fit together."""

from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeInt, model_validator

from lathe.compiler.fhe import operations as ops
from lathe.compiler.fhe.port import Port
from lathe.compiler.graph import Graph
from lathe.compiler.storage import Entries, Record
from lathe.optimizer.errors import InputError

Secret = Literal["large", "small"]
"""The GLWE key, read as an LWE key, or the LWE key that a key switch leads to."""


class Batch(NamedTuple):
    kind: Literal["large", "small", "glwe", "ggsw"]
    rows: int


class Result(Record):
    port: Port
    value: NonNegativeInt
    label: NonNegativeInt


class FheGraph(Record):
    secret: Secret
    """The key of the inputs and the outputs."""
    inputs: dict[str, Port]
    public: Graph
    """What the evaluator computes in the clear. Its outputs, flattened and joined, are the public values."""
    public_ranges: dict[NonNegativeInt, tuple[int, int]]
    """Of the public values that operations use."""
    tables: tuple[Entries, ...]
    operations: tuple[ops.Operation, ...]
    outputs: dict[str, Result]
    labels: tuple[str, ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        size = sum(int(np.prod(self.public.shapes[node])) for node in self.public.outputs.values())
        _require(all(index < size for index in self.public_ranges), "a public value is missing")
        batches = self.batches
        for name, result in self.outputs.items():
            made = batches[result.value : result.value + 1] == [Batch(self.secret, result.port.rows)]
            holds = result.port.decodable
            _require(made and holds and result.label < len(self.labels), f"output {name} does not fit its value")
        return self

    @cached_property
    def switches(self) -> bool:
        return any(isinstance(operation, ops.KeySwitch) for operation in self.operations)

    @cached_property
    def packed_boxes(self) -> int:
        """The boxes of an encrypted table, or 0 if there is none."""
        return max((op.rows.shape[1] for op in self.operations if isinstance(op, ops.Pack)), default=0)

    @cached_property
    def selects(self) -> bool:
        return any(isinstance(operation, ops.CircuitBootstrap) for operation in self.operations)

    @cached_property
    def batches(self) -> list[Batch]:
        """What each operation makes."""
        batches: list[Batch] = []
        for position, operation in enumerate(self.operations):
            try:
                _require(all(source < position for source in ops.reads(operation)), "it reads a later value")
                batches.append(self._batch(operation, [batches[source] for source in ops.reads(operation)]))
            except InputError as error:
                raise InputError(f"operation {position} ({operation.op}): {error}") from None
        return batches

    def selector_spans(self, selectors: NDArray[np.int64]) -> NDArray[np.int64]:
        """How many tables each selector chooses among."""
        spans = np.ones_like(selectors)
        for row in np.flatnonzero(selectors != ops.NO_SELECTOR):
            low, high = self.public_ranges.get(int(selectors[row]), (1, 0))
            _require(0 <= high - low < 2**32, "a selector has no range")
            spans[row] = high - low + 1
        return spans

    def _batch(self, op: ops.Operation, sources: list[Batch]) -> Batch:
        if isinstance(op, ops.Input):
            _require(op.name in self.inputs, f"there is no input {op.name!r}")
            return Batch(self.secret, self.inputs[op.name].rows)
        if isinstance(op, ops.Plain):
            _require(set(op.values.tolist()) <= set(self.public_ranges) and (op.moduli > 0).all(), "a bad value")
            return Batch(self.secret, _length(op.values, op.scales, op.moduli))
        if isinstance(op, ops.Linear):
            _require(all(source.kind == self.secret for source in sources), "it reads the wrong kind of value")
            _below(op.columns, sum(source.rows for source in sources))
            ends = [*op.starts[:1], *op.starts[-1:]] == [0, _length(op.columns, op.weights)]
            _require(ends and (op.starts[:-1] <= op.starts[1:]).all(), "its rows are out of order")
            return Batch(self.secret, _length(op.constants, op.starts[1:]))
        return self._unary_batch(op, sources)

    def _unary_batch(self, op: ops.Unary, sources: list[Batch]) -> Batch:
        kind, rows = sources[0]
        rotated = "small" if self.switches else "large"
        taken = {ops.Scale: self.secret, ops.VerticalPacking: "ggsw", ops.CircuitBootstrap: rotated}
        _require(kind == taken.get(type(op), rotated if isinstance(op, ops.Rotation) else "large"), "a wrong key")
        match op:
            case ops.Scale():
                _require(set(op.factors.tolist()) <= set(self.public_ranges), "a factor has no range")
                _require(len(op.factors) == rows, "each row needs a factor")
            case ops.KeySwitch():
                return Batch("small", rows)
            case ops.Rotation():
                _below(op.rows, rows)
                _below(op.labels, len(self.labels))
                self._check_tables(op, sources)
                return Batch("large", _length(op.rows, op.labels) * op.results)
            case ops.Pack():
                _below(op.rows, rows)
                _require(isinstance(self.operations[op.source], ops.Rotation), "it packs what no rotation made")
                _require(op.rows.shape[1] == self.packed_boxes > 0 and not self.selects, "it needs another key")
                return Batch("glwe", len(op.rows))
            case ops.CircuitBootstrap():
                _below(op.labels, len(self.labels))
                _require(len(op.labels) == rows, "each row needs a label")
                return Batch("ggsw", rows)
            case ops.VerticalPacking():
                _below(op.bits, rows)
                _below(op.tables, len(self.tables))
                count = _length(op.bits, op.tables, op.selectors, op.units)
                shapes = [(span, 2 ** op.bits.shape[1]) for span in self.selector_spans(op.selectors)]
                _require(shapes == [self.tables[table].shape for table in op.tables], "a table has the wrong size")
                return Batch("large", count)
        return sources[0]

    def _check_tables(self, op: ops.Rotation, sources: list[Batch]) -> None:
        if isinstance(op, ops.Rotate | ops.MultiValue):
            tables = op.tables if isinstance(op, ops.Rotate) else op.steps
            _require(tables.shape == (*op.offsets.shape, op.boxes) and tables.size, "its tables have the wrong shape")
            _length(op.rows, op.choices, op.selectors)
            _below(op.choices + self.selector_spans(op.selectors) - 1, len(tables))
        else:
            fits = sources[1] == Batch("glwe", len(op.rows)) and self.packed_boxes % op.boxes == 0
            _require(fits, "its tables do not fit its rows")


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise InputError(problem)


def _below(indices: NDArray[Any], count: int) -> None:
    _require(not indices.size or indices.max() < count, "an index is out of range")


def _length(*arrays: NDArray[Any]) -> int:
    _require(len({len(array) for array in arrays}) == 1, "its arrays differ in length")
    return len(arrays[0])
