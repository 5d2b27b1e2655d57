"""The interpreter's operations, on the Rust kernels."""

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
from lathe.compiler.program.interpreter import Rows
from lathe.compiler.program.key_specification import KeyKind
from lathe.compiler.program.secrets import named

Encrypted = Seeded | Coefficients | Rows
"""The forms of an input."""


class NativeKernels:
    def __init__(
        self, program: CompiledProgram, keys: EvaluationKeys, inputs: Mapping[str, Encrypted], threads: int | None
    ) -> None:
        self.threads, self._machine = thread_count(threads), machine(threads, program.keys.reproducible)
        self._keys, self._inputs = expanded_for(keys, program.keys, threads), inputs
        self._graph, self._sets, self._secrets = program.graph, program.parameter_sets, program.keys.secrets
        self._program, self._expanded, self.tile_scale = program, dict[str, Rows](), 1
        self._dimensions = {name: secret.dimension for name, secret in program.keys.secrets.items()}

    def input(self, name: str, rows: NDArray[np.int64]) -> Rows:
        if np.array_equal(rows, np.arange(self._graph.inputs[name].rows)):
            return self._whole(name)
        if name not in self._expanded:
            self._expanded[name] = self._whole(name)
        return self._expanded[name][rows]

    def _whole(self, name: str) -> Rows:
        seeded, dimension = self._inputs[name], self._dimensions[self._graph.input_secrets[name]]
        if isinstance(seeded, Coefficients):
            return seeded.extracted(self._secrets[self._graph.input_secrets[name]], self._machine)
        if not isinstance(seeded, Seeded):
            return seeded
        words = _native.expand(self._machine, bytes.fromhex(seeded.seed), seeded.bodies, dimension)
        return words.reshape(-1, dimension + 1)

    def unpack(self, op: ops.Unpack) -> Rows:
        words = _native.extract_packed(self._machine, self._packed(op.name), op.positions)
        return words.reshape(-1, self._program.set_of(op.name).dimension + 1)

    def input_bits(self, op: ops.InputBits) -> _native.GgswBatch:
        p, large = self._sets[op.part], named("large", op.part)
        traces = [self._graph.inputs[name].form == "packed-ggsw" for name in op.names]
        keys = [self._keys["trace", large, large] if traced else None for traced in traces]
        inputs = list(zip(map(self._packed, op.names), keys, strict=True))
        bits = list(zip(op.inputs.tolist(), op.positions.tolist(), strict=True))
        ring, gadget = (p.glwe_dimension, p.polynomial_size), (p.cbs_base_log, p.cbs_level)
        return _native.input_bits(self._machine, inputs, bits, ring, gadget)

    def read_table(self, ggsws: Any, op: ops.ReadTable) -> Rows:
        words = _native.read_table(self._machine, ggsws, op.bits.tolist(), self._packed(op.name), op.starts)
        return words.reshape(-1, self._sets[op.part].dimension + 1)

    def _packed(self, name: str) -> "_native.Packed":
        return native_packed(self._program, name, self._inputs[name])

    def linear(self, sources: Sequence[Rows], op: ops.Linear) -> Rows:
        entries, dimension = (op.starts, op.columns, op.weights.view(np.uint64)), self._dimensions[op.secret]
        masked = [rows if rows.shape[1] > 1 else np.pad(rows, ((0, 0), (dimension, 0))) for rows in sources]
        return _native.linear_map(self._machine, masked, dimension, entries, op.constants).reshape(-1, dimension + 1)

    def key_switch(self, inputs: Rows, op: ops.KeySwitch) -> Rows:
        words = _native.key_switch(self._machine, self._keys["key_switch", op.origin, op.target], inputs)
        return words.reshape(-1, self._dimensions[op.target] + 1)

    def rounding(self, op: ops.Rotation) -> "_native.Rounding":
        rounding, centered = op.rounding, self._sets[op.part].modulus_switch == "centered"
        return rounding.boxes, centered, rounding.extension, rounding.companion, rounding.stride

    def rotate(self, inputs: Rows, op: ops.Rotation, tables: NDArray[Any], choices: NDArray[np.uint32]) -> Rows:
        given = (tables, op.unit, op.extract) if isinstance(op, ops.MultiValue) else tables
        key, rounding = self._ring_key("bootstrap", op), self.rounding(op)
        if isinstance(op, ops.RotateRgsw):
            gadget = self._sets[op.part].cbs_base_log, self._sets[op.part].cbs_level
            words = _native.rgsw_bootstrap(self._machine, key, (inputs, op.rows), rounding, gadget, tables)
        else:
            words = _native.bootstrap(self._machine, key, (inputs, op.rows), rounding, given, choices)
        return words.reshape(-1, self._sets[op.part].dimension + 1)

    def pack(self, inputs: Rows, op: ops.Pack) -> Rows:
        if op.by_trace:
            words = _native.pack_by_traces(self._machine, self._ring_key("trace", op), inputs, op.rows, True)
        else:
            words = _native.pack(self._machine, self._ring_key("packing", op), inputs, op.rows.ravel())
        return words.reshape(len(op.rows), -1)

    def tensor_product(self, inputs: Rows, op: ops.TensorProduct) -> Rows:
        words = _native.tensor_products(self._machine, self._ring_key("trace", op), inputs, op.rows, op.moduli)
        return words.reshape(-1, self._sets[op.part].dimension + 1)

    def circuit_bootstrap(self, inputs: Rows, op: ops.CircuitBootstrap) -> _native.GgswBatch:
        p, key = self._sets[op.part], self._ring_key("bootstrap", op)
        conversion = self._ring_key("functional" if p.circuit_bootstrap == "classic" else "trace", op)
        centered, gadget = p.modulus_switch == "centered", (p.cbs_base_log, p.cbs_level)
        return _native.circuit_bootstrap(self._machine, key, conversion, inputs, centered, gadget)

    def vertical_packing(self, ggsws: Any, op: ops.VerticalPacking, tables: list[NDArray[np.uint16]]) -> Rows:
        words = _native.vertical_packing(self._machine, ggsws, op.bits.tolist(), tables, op.units.tolist())
        return words.reshape(-1, self._sets[op.part].dimension + 1)

    def _ring_key(self, kind: KeyKind, op: ops.RingOp) -> _native.Key:
        large, rotated = named("large", op.part), self._graph.parts[op.part].rotated
        return self._keys[kind, rotated if rotated and kind == "bootstrap" else large, large]
