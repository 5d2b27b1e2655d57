"""Every ciphertext of a program, in one numbering: what it reads, what it costs, and which line it works for."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.program import operations as ops
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.fingerprints import first_rows
from lathe.compiler.schemes import scheme_of

Indices = NDArray[np.intp]
NOBODY = -1


class Rows:
    """Numbers every ciphertext of a program. The rows of one lane of each operation come first. After them, each output
    has rows that read its values.
    """

    def __init__(self, program: CompiledProgram) -> None:
        self.graph = graph = program.graph
        self.assessment = scheme_of(program).assess(program, program.goal, by_line=True)
        self.first = first_rows(graph)
        none, count = np.zeros(0, np.intp), int(self.first[-1])
        edges, self.outputs = [(none, none), *self._reads()], dict[str, Indices]()
        for name, result in graph.outputs.items():
            read = np.concatenate([none, *map(self.of, result.values)])
            self.outputs[name], count = count + np.arange(len(read)), count + len(read)
            edges.append((self.outputs[name], read))
        self.readers, self.read = map(np.concatenate, zip(*edges, strict=True))
        self.labels = np.full(count, NOBODY)
        """The place in the source of each row, unless it only serves its readers."""
        self.rotations, self.seconds, self.ciphertexts = np.zeros(count), np.zeros(count), np.zeros(count, np.int64)
        """The blind rotations, time and ciphertexts of each row, summed over all its lanes."""
        for position, (op, seconds) in enumerate(zip(graph.operations, self.assessment.operation_seconds, strict=True)):
            rows, times = self.of(position), graph.times(position)
            self.ciphertexts[rows] = times
            self.seconds[rows] = seconds / max(len(rows), 1)
            self.rotations[rows] = times * op.blind_rotations(program.parameter_sets) / max(len(rows), 1)
            if (labels := op.row_labels(graph)) is not None:
                self.labels[rows] = labels
        for name, result in graph.outputs.items():
            self.ciphertexts[self.outputs[name]] = graph.times(result.value)

    def count(self, kind: type[ops.Op], rows: Indices) -> int | None:
        """Counts the packed operations of one kind among some rows, or returns None if no value is packed."""
        operations = self.graph.operations
        return (
            sum(isinstance(operations[row], kind) for row in rows[rows < len(operations)])
            if self.graph.ring_size
            else None
        )

    def of(self, value: int) -> Indices:
        return np.arange(self.first[value], self.first[value + 1])

    def inherited(self, owners: Indices) -> Indices:
        """Gives each row without an owner that of a reader, so that a sum is charged to the lookup that it feeds."""
        owners = owners.copy()
        while (known := (owners[self.read] == NOBODY) & (owners[self.readers] != NOBODY)).any():
            owners[self.read[known]] = owners[self.readers[known]]
        return owners

    def _reads(self) -> Iterator[tuple[Indices, Indices]]:
        for position, op in enumerate(self.graph.operations):
            for source, readers, read in op.row_reads(self.graph, np.arange(self.graph.batches[position].rows)):
                yield self.first[position] + readers, self.first[source] + read
