"""A last check on the compiler itself: the finished program, simulated, against its source."""

from random import Random

import numpy as np

from lathe.compiler.fhe.simulator import simulate
from lathe.compiler.graph import Graph, evaluate
from lathe.compiler.graph.arrays import Values
from lathe.compiler.program import CompiledProgram
from lathe.optimizer.errors import InputError, LatheError

SAMPLES = 4
ROWS_FOR_ALL_SAMPLES = 20_000
"""A larger program gets one sample."""


def verified(source: Graph, program: CompiledProgram) -> CompiledProgram:
    chance = Random(0)
    for sample in range(samples(program)):
        pick = chance.randint if sample % 2 == 0 else lambda low, high: chance.choice((low, high))
        values = {
            name: np.array([pick(each.low, each.high) for _ in range(each.size)], dtype=object).reshape(each.shape)
            for name, each in source.inputs.items()
        }
        try:
            expected = evaluate(source, values)
        except InputError:  # The sample breaks an assumption.
            continue
        if not simulates_to(program, values, expected):
            raise LatheError(f"Lathe compiled {source.name} wrongly, and has dropped the result; please report this")
    return program


def samples(program: CompiledProgram) -> int:
    return SAMPLES if sum(rows for _, rows in program.graph.batches) <= ROWS_FOR_ALL_SAMPLES else 1


def simulates_to(program: CompiledProgram, values: dict[str, Values], expected: dict[str, Values]) -> bool:
    try:
        found = simulate(program.graph, values)
    except InputError:
        return False
    return all(np.array_equal(found[name], array) for name, array in expected.items())
