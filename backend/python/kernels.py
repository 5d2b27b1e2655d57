"""Runs each operation on the Rust kernels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lathe.backend import _native
from lathe.backend.glwe_inputs import native_packed
from lathe.backend.key_records import Seeded
from lathe.backend.keys import EvaluationKeys, expanded_for
from lathe.backend.machine import machine, thread_count
from lathe.backend.public_keys import Coefficients
from lathe.compiler.program import operations as ops
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.interpreter import Frame, Rows
from lathe.compiler.program.key_specification import KeyKind, SecretSpecification
from lathe.compiler.program.secrets import named

Encrypted = Seeded | Coefficients | Rows
"""The forms of an input."""


def expanded(held: Encrypted, secret: SecretSpecification, rows: NDArray[np.int64], on: _native.Machine) -> Rows:
    """Returns some rows of an input as whole LWE ciphertexts."""
    if isinstance(held, Coefficients):
        return held.extracted(secret, on, rows)
    if not isinstance(held, Seeded):
        return held[rows]
    words = _native.expand_rows(on, bytes.fromhex(held.seed), held.bodies, secret.dimension, rows.astype(np.uint32))
    return words.reshape(-1, secret.dimension + 1)


class NativeKernels:
    def __init__(
        self, program: CompiledProgram, keys: EvaluationKeys, inputs: Mapping[str, Encrypted], threads: int | None
    ) -> None:
        self.threads, self._machine = thread_count(threads), machine(threads, program.keys.reproducible)
        self._keys, self.inputs = expanded_for(keys, program.keys, threads), inputs
        self._graph, self._sets, self._secrets = program.graph, program.parameter_sets, program.keys.secrets
        self._program, self.tile_scale = program, 1
        self._dimensions = {name: secret.dimension for name, secret in program.keys.secrets.items()}

    def run(self, op: ops.Op, frame: Frame, sources: Sequence[Any]) -> Any:
        """Calls the method that has the operation's name."""
        return getattr(self, op.op)(op, frame, *sources)

    def plain(self, op: ops.Op, frame: Frame, *sources: Rows) -> Any:
        """Does to each word of a ciphertext what the simulator does to a bare phase."""
        return op.simulate(frame, *sources)

    scale = halve = plain

    def input(self, op: ops.Input, frame: Frame) -> Rows:
        """Expands only the rows of this tile."""
        secret = self._secrets[self._graph.input_secrets[op.name]]
        return expanded(self.inputs[op.name], secret, frame.port_rows, self._machine)

    def unpack(self, op: ops.Unpack, frame: Frame) -> Rows:
        words = _native.extract_packed(self._machine, self._packed(op.name), op.positions)
        return words.reshape(-1, self._program.set_of(op.name).dimension + 1)

    def input_bits(self, op: ops.InputBits, frame: Frame) -> _native.GgswBatch:
        p, large = self._sets[op.part], named("large", op.part)
        keys = [self._keys["trace", large, large] if traced else None for traced in op.traced(self._graph)]
        inputs = list(zip(map(self._packed, op.names), keys, strict=True))
        bits = list(zip(op.inputs.tolist(), op.positions.tolist(), strict=True))
        ring, gadget = (p.glwe_dimension, p.polynomial_size), (p.cbs_base_log, p.cbs_level)
        return _native.input_bits(self._machine, inputs, bits, ring, gadget)

    def read_table(self, op: ops.ReadTable, frame: Frame, ggsws: Any) -> Rows:
        words = _native.read_table(self._machine, ggsws, op.bits.tolist(), self._packed(op.name), op.starts)
        return words.reshape(-1, self._sets[op.part].dimension + 1)

    def _packed(self, name: str) -> "_native.Packed":
        return native_packed(self._program, name, self.inputs[name])

    def linear(self, op: ops.Linear, frame: Frame, *sources: Rows) -> Rows:
        entries, dimension = (op.starts, op.columns, op.weights.view(np.uint64)), self._dimensions[op.secret]
        masked = [rows if rows.shape[1] > 1 else np.pad(rows, ((0, 0), (dimension, 0))) for rows in sources]
        return _native.linear_map(self._machine, masked, dimension, entries, op.constants).reshape(-1, dimension + 1)

    def key_switch(self, op: ops.KeySwitch, frame: Frame, inputs: Rows) -> Rows:
        words = _native.key_switch(self._machine, self._keys["key_switch", op.origin, op.target], inputs)
        return words.reshape(-1, self._dimensions[op.target] + 1)

    def rounding(self, op: ops.Rotation) -> "_native.Rounding":
        rounding, centered = op.rounding, self._sets[op.part].modulus_switch == "centered"
        return rounding.boxes, centered, rounding.extension, rounding.companion, rounding.stride

    def rotate(self, op: ops.Rotate, frame: Frame, inputs: Rows) -> Rows:
        return self._on_clear_tables(op, frame, inputs, op.tables)

    def multi_value(self, op: ops.MultiValue, frame: Frame, inputs: Rows) -> Rows:
        return self._on_clear_tables(op, frame, inputs, (op.steps, op.unit, op.extract))

    def _on_clear_tables(self, op: ops.ClearRotation, frame: Frame, inputs: Rows, tables: Any) -> Rows:
        rows = self._bootstrap(op, inputs, tables, choices := op.chosen(frame))
        rows[:, -1] += op.offsets[choices].ravel()
        return rows

    def rotate_encrypted(self, op: ops.RotateEncrypted, frame: Frame, inputs: Rows, tables: Rows) -> Rows:
        return self._bootstrap(op, inputs, tables, np.arange(len(op.rows), dtype=np.uint32))

    def _bootstrap(self, op: ops.Rotation, inputs: Rows, tables: Any, choices: NDArray[np.uint32]) -> Rows:
        key = self._ring_key("bootstrap", op)
        words = _native.bootstrap(self._machine, key, (inputs, op.rows), self.rounding(op), tables, choices)
        return words.reshape(-1, self._sets[op.part].dimension + 1)

    def rotate_rgsw(self, op: ops.RotateRgsw, frame: Frame, inputs: Rows, tables: Rows) -> Rows:
        p, key = self._sets[op.part], self._ring_key("bootstrap", op)
        gadget = p.cbs_base_log, p.cbs_level
        words = _native.rgsw_bootstrap(self._machine, key, (inputs, op.rows), self.rounding(op), gadget, tables)
        return words.reshape(-1, p.dimension + 1)

    def pack(self, op: ops.Pack, frame: Frame, inputs: Rows) -> Rows:
        if op.by_trace:
            words = _native.pack_by_traces(self._machine, self._ring_key("trace", op), inputs, op.rows, True)
        else:
            words = _native.pack(self._machine, self._ring_key("packing", op), inputs, op.rows.ravel())
        return words.reshape(len(op.rows), -1)

    def tensor_product(self, op: ops.TensorProduct, frame: Frame, inputs: Rows) -> Rows:
        words = _native.tensor_products(self._machine, self._ring_key("trace", op), inputs, op.rows, op.moduli)
        return words.reshape(-1, self._sets[op.part].dimension + 1)

    def circuit_bootstrap(self, op: ops.CircuitBootstrap, frame: Frame, inputs: Rows) -> _native.GgswBatch:
        p, key = self._sets[op.part], self._ring_key("bootstrap", op)
        conversion = self._ring_key("functional" if p.circuit_bootstrap == "classic" else "trace", op)
        centered, gadget = p.modulus_switch == "centered", (p.cbs_base_log, p.cbs_level)
        return _native.circuit_bootstrap(self._machine, key, conversion, inputs, centered, gadget)

    def vertical_packing(self, op: ops.VerticalPacking, frame: Frame, ggsws: Any) -> Rows:
        words = _native.vertical_packing(self._machine, ggsws, op.bits.tolist(), op.lines(frame), op.units.tolist())
        return words.reshape(-1, self._sets[op.part].dimension + 1)

    def _ring_key(self, kind: KeyKind, op: ops.RingOp) -> _native.Key:
        large, rotated = named("large", op.part), self._graph.parts[op.part].rotated
        key: _native.Key = self._keys[kind, rotated if rotated and kind == "bootstrap" else large, large]
        return key
