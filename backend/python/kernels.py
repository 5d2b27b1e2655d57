"""The interpreter's operations, on the Rust kernels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lathe.backend import _native
from lathe.backend.keys import EvaluationKeys, Seeded, expanded_for
from lathe.backend.machine import machine, thread_count
from lathe.compiler.fhe import operations as ops
from lathe.compiler.fhe.interpreter import Rows
from lathe.compiler.program import CompiledProgram


class NativeKernels:
    def __init__(
        self, program: CompiledProgram, keys: EvaluationKeys, inputs: Mapping[str, Seeded], threads: int | None
    ) -> None:
        self.threads, self.width = thread_count(threads), program.keys.secrets[program.graph.secret].dimension + 1
        self._machine, self._keys = machine(threads), expanded_for(keys, program.keys, threads)
        self._inputs, self._parameters = inputs, program.parameters
        self._centered, self._large = self._parameters.modulus_switch == "centered", self._parameters.dimension + 1

    def input(self, name: str) -> Rows:
        seeded = self._inputs[name]
        words = _native.expand(self._machine, bytes.fromhex(seeded.seed), seeded.bodies, self.width - 1)
        return words.reshape(-1, self.width)

    def linear(self, sources: Sequence[Rows], op: ops.Linear) -> Rows:
        entries = op.starts, op.columns, op.weights.view(np.uint64)
        return _native.linear_map(self._machine, sources, self.width - 1, entries, op.constants).reshape(-1, self.width)

    def key_switch(self, inputs: Rows) -> Rows:
        words = _native.key_switch(self._machine, self._keys["key_switch"], inputs)
        return words.reshape(-1, self._parameters.lwe_dimension + 1)

    def rounding(self, op: ops.Rotation) -> "_native.Rounding":
        rounding = op.rounding
        return rounding.boxes, self._centered, rounding.extension, rounding.companion, rounding.stride

    def rotate(self, inputs: Rows, op: ops.Rotation, tables: NDArray[Any], choices: NDArray[np.uint32]) -> Rows:
        given = (tables, op.unit) if isinstance(op, ops.MultiValue) else tables
        key, rounding = self._keys["bootstrap"], self.rounding(op)
        words = _native.bootstrap(self._machine, key, (inputs, op.rows), rounding, given, choices)
        return words.reshape(-1, self._large)

    def pack(self, inputs: Rows, rows: NDArray[np.uint32]) -> Rows:
        return _native.pack(self._machine, self._keys["packing"], inputs, rows.ravel()).reshape(len(rows), -1)

    def circuit_bootstrap(self, inputs: Rows) -> _native.Selectors:
        p, keys = self._parameters, self._keys
        conversion, gadget = keys.get("functional") or keys["trace"], (p.cbs_base_log, p.cbs_level)
        return _native.circuit_bootstrap(self._machine, keys["bootstrap"], conversion, inputs, self._centered, gadget)

    def vertical_packing(self, ggsws: Any, op: ops.VerticalPacking, tables: list[NDArray[np.uint16]]) -> Rows:
        words = _native.vertical_packing(self._machine, ggsws, op.bits.tolist(), tables, op.units.tolist())
        return words.reshape(-1, self._large)
