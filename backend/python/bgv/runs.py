"""Runs a program's operations on packed values, and writes its results."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lathe.backend import _native
from lathe.backend.bgv.ciphertexts import Whole
from lathe.backend.bgv.flooding import flooded
from lathe.backend.bgv.kernels import Kernels, residues_of
from lathe.backend.key_records import Seeded
from lathe.backend.keys import EvaluationKeys, expanded_for, refusal_of
from lathe.compiler.graph.arrays import Values
from lathe.compiler.program import operations as ops
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.interpreter import Frame, Rows, run_some
from lathe.progress import Progress


class PackedKernels(Kernels):
    threads = tile_scale = 1
    """One operation runs at a time, on all the threads of the machine."""

    def __init__(
        self, program: CompiledProgram, keys: EvaluationKeys, inputs: Mapping[str, Any], threads: int | None
    ) -> None:
        super().__init__(program.ring, expanded_for(keys, program.keys, threads, program.ring), threads)
        self._program, self.inputs = program, inputs

    def run(self, op: ops.Op, frame: Frame, sources: Sequence[Any]) -> _native.BgvCiphertext:
        """The frame's public values are residues."""
        graph = frame.graph
        if isinstance(op, ops.SlotInput):
            with refusal_of("an input's ciphertext is not valid"):
                if isinstance(block := self.inputs[op.name][op.block], Seeded):
                    return self.scheme.expand(self.on, bytes.fromhex(block.seed), block.bodies)
                return self.scheme.read(self.on, block.words, len(self._parameters.primes))
        step, state = graph.steps[frame.position], graph.states[op.reads[0]]
        return self.apply(step, state, sources, lambda number: frame.public.take(graph.plaintexts[number], axis=1))

    def outputs(self, public: Values, progress: Progress | None) -> dict[str, Rows]:
        """Runs the program. Each output is one row, with the words of its flooded blocks in turn."""
        graph, p, noises = self._program.graph, self._parameters, self._program.result_noises
        residues: Any = residues_of(public[0], p)
        made = run_some(graph, self, residues, dict(enumerate(graph.operations)), {}, graph.results, progress)
        for position in made:
            made[position] = flooded(self.scheme.write(self.on, made[position]), p, noises[position].flood_variance)
        return {
            name: np.concatenate([np.zeros(0, np.uint64), *map(made.__getitem__, result.steps)])[None]
            for name, result in graph.outputs.items()
        }


def blocks_of(program: CompiledProgram, output: str, row: Rows) -> tuple[Whole, ...]:
    """Cuts the row of an output into its blocks."""
    states = [program.graph.states[step] for step in program.graph.outputs[output].steps]
    parts = np.split(row.ravel(), np.cumsum(list(map(program.ring.ciphertext_words, states)), dtype=np.intp))
    factor = Kernels(program.ring, {}, 1).factor
    return tuple(Whole(words=words, factor=tuple(factor(state))) for words, state in zip(parts, states, strict=False))
