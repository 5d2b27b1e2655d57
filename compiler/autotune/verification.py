"""A last check on the compiler itself: the finished program, simulated, against its source."""

import warnings
from contextlib import suppress
from random import Random

import numpy as np

from lathe.compiler.autotune.sampling import Repair, Sample, drawn, inputs_behind
from lathe.compiler.graph import Graph, evaluate
from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.model import graph_of, in_order
from lathe.compiler.program.compiled import CompiledProgram
from lathe.optimizer.errors import InputError, LatheError

SAMPLES = 4
ROWS_FOR_ALL_SAMPLES = 20_000
"""A larger program gets one sample."""


def verified(source: Graph, program: CompiledProgram) -> CompiledProgram:
    """Each sample keeps the assumptions, since the program promises nothing on one that does not."""
    chance, count = Random(0), samples(program)
    draws = [{name: drawn(each, chance, at % 2 == 1) for name, each in source.inputs.items()} for at in range(count)]
    kept = draws
    if source.assumptions:
        kept = [each for each in map(Repair(source, chance).kept, draws) if each is not None]
    if kept:
        right = all(simulates_to(program, values, evaluate(source, values)) for values in kept)
    else:
        right = _right_where_nothing_is_assumed(source, program, draws)
    if not right:
        raise LatheError(f"Lathe compiled {source.name} wrongly, and has dropped the result; please report this")
    return program


def _right_where_nothing_is_assumed(source: Graph, program: CompiledProgram, draws: list[Sample]) -> bool:
    """Tests the outputs that share no input with an assumption, and warns of the others."""
    bound = set(inputs_behind(source, source.assumptions))
    free = {output: name for output, name in source.outputs.items() if bound.isdisjoint(inputs_behind(source, [name]))}
    nodes = {name: source.nodes[name] for name in in_order(source.nodes, free.values())}
    rest, tested = graph_of(source, nodes, source.inputs, free), False
    for values in draws if free else ():
        with suppress(InputError):  # Another output may hold no value at all.
            found = program.simulate(values)
            if not all(np.array_equal(found[name], array) for name, array in evaluate(rest, values).items()):
                return False
            tested = True
    if untested := [name for name in source.outputs if not (tested and name in free)]:
        problem = f"no input was found that keeps the assumptions of {source.name}"
        consequence = f"so its output {untested[0]} was not tested against the source"
        warnings.warn(f"{source.source(source.assumptions[0])}: {problem}, {consequence}", stacklevel=1)
    return True


def samples(program: CompiledProgram) -> int:
    if not program.graph.ring_size:
        rows = sum(batch.rows for batch in program.graph.batches)
    else:
        rows = sum(declared.size for declared in program.inputs.values())
    return SAMPLES if rows <= ROWS_FOR_ALL_SAMPLES else 1


def simulates_to(program: CompiledProgram, values: dict[str, Values], expected: dict[str, Values]) -> bool:
    try:
        found = program.simulate(values)
    except InputError:
        return False
    return all(np.array_equal(found[name], array) for name, array in expected.items())
