"""A last check on the compiler itself: the finished program, simulated, against its source."""

from random import Random
from typing import TypeVar

import numpy as np

from lathe.compiler.graph import Graph, Int, evaluate
from lathe.compiler.graph.arrays import Values
from lathe.compiler.program import CompiledProgram
from lathe.compiler.stored_program import StoredProgram
from lathe.optimizer.errors import InputError, LatheError

SAMPLES = 4
ROWS_FOR_ALL_SAMPLES = 20_000
"""A larger program gets one sample."""
MOST_DRAWS = 2**14

P = TypeVar("P", bound=StoredProgram)


def verified(source: Graph, program: P) -> P:
    chance = Random(0)
    for sample in range(samples(program)):
        values = {name: _sample(each, chance, ends=sample % 2 == 1) for name, each in source.inputs.items()}
        try:
            expected = evaluate(source, values)
        except InputError:  # The sample breaks an assumption.
            continue
        if not simulates_to(program, values, expected):
            raise LatheError(f"Lathe compiled {source.name} wrongly, and has dropped the result; please report this")
    return program


def _sample(declared: Int, chance: Random, ends: bool) -> Values:
    """A long array takes its elements from a short one."""
    low, high, count = declared.low, declared.high, min(declared.size, MOST_DRAWS)
    drawn = np.array([chance.choice((low, high)) if ends else chance.randint(low, high) for _ in range(count)], object)
    if count < declared.size:
        drawn = drawn[np.random.default_rng(chance.getrandbits(32)).integers(count, size=declared.size)]
    return np.asarray(np.clip(drawn.reshape(declared.shape), *declared.bounds), object)


def samples(program: StoredProgram) -> int:
    if isinstance(program, CompiledProgram):
        rows = sum(rows for _, rows in program.graph.batches)
    else:
        rows = sum(declared.size for declared in program.inputs.values())
    return SAMPLES if rows <= ROWS_FOR_ALL_SAMPLES else 1


def simulates_to(program: StoredProgram, values: dict[str, Values], expected: dict[str, Values]) -> bool:
    try:
        found = program.simulate(values)
    except InputError:
        return False
    return all(np.array_equal(found[name], array) for name, array in expected.items())
