"""Every ciphertext of a program, in one numbering: what it reads, what it costs, and which line it works for."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.program import operations as ops
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.demands import other_work
from lathe.compiler.program.fingerprints import first_rows
from lathe.optimizer.demand import Work
from lathe.optimizer.joint import JointDemand

Indices = NDArray[np.intp]
NOBODY = -1


class Rows:
    def __init__(self, program: CompiledProgram) -> None:
        self.graph, self.first = program.graph, first_rows(program.graph)
        none, count = np.zeros(0, np.intp), self.first[-1]
        self.readers, self.read = (np.concatenate(ends) for ends in zip((none, none), *self._reads(), strict=True))
        self.labels = np.full(count, NOBODY)
        """Only the results of lookups have one."""
        self.rotations, self.seconds, self.ciphertexts = np.zeros(count), np.zeros(count), np.zeros(count, np.int64)
        """Of all the lanes of a row."""
        for position, (op, seconds) in enumerate(zip(self.graph.operations, _seconds(program), strict=True)):
            rows, times = self.of(position), self.graph.times(position)
            self.ciphertexts[rows] = times
            self.seconds[rows] = seconds / max(len(rows), 1)
            self.rotations[rows] = times * op.blind_rotations(program.parameter_sets) / max(len(rows), 1)
            if (labels := op.row_labels(self.graph)) is not None:
                self.labels[rows] = labels

    def of(self, value: int) -> Indices:
        return np.arange(self.first[value], self.first[value + 1])

    def inherited(self, owners: Indices) -> Indices:
        """A row without an owner takes that of a reader, so a sum is charged to the lookup that it feeds."""
        owners = owners.copy()
        while (known := (owners[self.read] == NOBODY) & (owners[self.readers] != NOBODY)).any():
            owners[self.read[known]] = owners[self.readers[known]]
        return owners

    def _reads(self) -> Iterator[tuple[Indices, Indices]]:
        for position, op in enumerate(self.graph.operations):
            for source, readers, read in op.row_reads(self.graph, np.arange(self.graph.batches[position].rows)):
                yield self.first[position] + readers, self.first[source] + read


def _seconds(program: CompiledProgram) -> Iterator[float]:
    """Of each operation. Time is linear in work, so a price is what one more unit of it would add to the program's."""
    joint, goal = program.joint_demand, replace(program.goal, cost_model="time")

    def total(demand: JointDemand) -> float:
        return sum(demand.costs(goal.costs, program.parameter_sets, goal))

    @cache
    def price(payer: object, unit: str | int) -> float:
        def more(work: Work, owner: object) -> Work:
            extra = Work({unit: 1}) if isinstance(unit, str) else Work(selections={unit: 1})
            return Work.total([work, extra]) if owner == payer else work

        parts = tuple(replace(part, work=more(part.work, number)) for number, part in enumerate(joint.parts))
        return total(JointDemand(parts, {key: more(work, key) for key, work in joint.crossings.items()})) - total(joint)

    graph = program.graph
    for position, (op, (payer, work)) in enumerate(zip(graph.operations, other_work(graph), strict=True)):
        if isinstance(op, ops.Rotation) and not op.priced_apart:
            times = graph.times(position)
            work = Work.total([work, op.rounding.work(len(op.rows) * times, graph.calls(position), op.repeats * times)])
        yield sum(count * price(payer, unit) for unit, count in (*work.operations.items(), *work.selections.items()))
