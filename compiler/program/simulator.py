"""Runs a graph without cryptography: each ciphertext is its phase alone, with no mask and no noise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.graph.arrays import Values
from lathe.compiler.program import operations as ops
from lathe.compiler.program.executor import run
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.interpreter import Rows, public_values
from lathe.compiler.program.torus import decode, encode


def simulate(graph: FheGraph, values: Mapping[str, Values]) -> dict[str, Values]:
    """`values` holds every input, already checked."""
    phases = {name: port.phases(values[name]) for name, port in graph.inputs.items()}
    results = run(graph, Simulator(phases), public_values(graph, {name: values[name] for name in graph.public.inputs}))
    return {name: graph.outputs[name].port.values(name, rows[:, 0]) for name, rows in results.items()}


@dataclass(frozen=True)
class Simulator:
    phases: Mapping[str, NDArray[np.uint64]]
    threads: int = 1
    tile_scale: int = 64

    def input(self, name: str, rows: NDArray[np.int64]) -> Rows:
        return self.phases[name][rows, None]

    def unpack(self, op: ops.Unpack) -> Rows:
        return self.phases[op.name][op.positions, None]

    def input_bits(self, op: ops.InputBits) -> NDArray[np.intp]:
        pairs = zip(op.inputs, op.positions, strict=True)
        return np.array([self.phases[op.names[number]][at] >> np.uint64(63) for number, at in pairs], dtype=np.intp)

    def read_table(self, ggsws: Any, op: ops.ReadTable) -> Rows:
        return self.phases[op.name][op.starts + _spelled(ggsws[op.bits]), None]

    def linear(self, sources: Sequence[Rows], op: ops.Linear) -> Rows:
        terms = np.concatenate(sources, axis=None).take(op.columns) if sources else np.zeros(0, np.uint64)
        return (row_sums(terms * op.weights.view(np.uint64), op.starts) + op.constants)[:, None]

    def key_switch(self, inputs: Rows, op: ops.KeySwitch) -> Rows:
        return inputs

    def rotate(self, inputs: Rows, op: ops.Rotation, tables: NDArray[Any], choices: NDArray[np.uint32]) -> Rows:
        if isinstance(op, ops.MultiValue):
            tables = doubled_entries(tables).view(np.uint64) * np.uint64(op.unit)
        elif isinstance(op, ops.RotateEncrypted | ops.RotateRgsw):
            tables = tables[:, :: tables.shape[1] // op.boxes].reshape(-1, op.results, op.boxes)
        halves, boxes = np.divmod(decode(inputs[op.rows, 0], 2 * op.boxes).astype(np.intp), op.boxes)
        entries = tables[choices, :, boxes]
        return np.where(halves[:, None], -entries, entries).reshape(-1, 1)

    def pack(self, inputs: Rows, op: ops.Pack) -> Rows:
        return np.asarray(inputs[op.rows, 0])

    def tensor_product(self, inputs: Rows, op: ops.TensorProduct) -> Rows:
        moduli = op.moduli.astype(object)
        first, second = (decode(inputs[rows, 0], moduli) for rows in op.rows.T)
        return encode(first, second, moduli)[:, None]

    def circuit_bootstrap(self, inputs: Rows, op: ops.CircuitBootstrap) -> NDArray[np.intp]:
        return decode(inputs[:, 0], 2).astype(np.intp)

    def vertical_packing(self, ggsws: Any, op: ops.VerticalPacking, tables: list[NDArray[np.uint16]]) -> Rows:
        indices = _spelled(ggsws[op.bits])
        entries = np.array([table[index] for table, index in zip(tables, indices, strict=True)], dtype=np.uint64)
        return (entries * op.units)[:, None]


def _spelled(bits: NDArray[np.intp]) -> NDArray[np.intp]:
    return np.asarray(bits @ (1 << np.arange(bits.shape[1])))


def row_sums(terms: NDArray[np.uint64], starts: NDArray[np.uint32]) -> NDArray[np.uint64]:
    """Modulo 2^64."""
    totals = np.zeros((len(terms) + 1, *terms.shape[1:]), np.uint64)
    np.add.accumulate(terms, out=totals[1:])
    before = totals.take(starts, axis=0)
    return np.asarray(before[1:] - before[:-1])


def doubled_entries(steps: NDArray[Any]) -> NDArray[Any]:
    """What the steps of multi-value tables add up to: each wave is -1 before its box, and 1 from there on."""
    return np.asarray(2 * np.cumsum(steps, axis=-1) - steps.sum(axis=-1, keepdims=True))
