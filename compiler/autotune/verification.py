"""A last check on the compiler itself: the finished program, simulated, against its source."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from random import Random

import numpy as np

from lathe.compiler.autotune.sampling import Repair, Sample, drawn, inputs_behind
from lathe.compiler.graph import Graph, evaluate
from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.model import graph_of, in_order
from lathe.compiler.network import Network
from lathe.compiler.program import operations as ops
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.graph import FheGraph, Region
from lathe.compiler.program.simulator import simulate
from lathe.compiler.tfhe.codegen import Plan, generate_code
from lathe.compiler.tfhe.codegen.plan import Conversions
from lathe.errors import InputError, LatheError

SAMPLES = 4
ROWS_FOR_ALL_SAMPLES = 20_000
"""A larger program gets one sample."""
MOST_PLAIN_STEPS = 2**26
MOST_ROWS, ROWS_IN_A_CALL = 2**21, 200
"""A program of regions is simulated whole up to MOST_ROWS rows. Each operation in each step of a scan counts as
ROWS_IN_A_CALL rows.
"""


def verified(source: Graph, program: CompiledProgram) -> CompiledProgram:
    """Simulates a program on random inputs, and returns it if it agrees with its source. The inputs satisfy the
    source's assumptions, since the program promises nothing on others.
    """
    chance, count = Random(0), samples(program)
    draws = [{name: drawn(each, chance, at % 2 == 1) for name, each in source.inputs.items()} for at in range(count)]
    kept = draws
    if source.assumptions:
        kept = [each for each in map(Repair(source, chance).kept, draws) if each is not None]
    if kept:
        right = all(simulates_to(program.simulate, values, evaluate(source, values)) for values in kept)
    else:
        right = _right_where_nothing_is_assumed(source, program, draws)
    if not right:
        raise _compiled_wrongly(source.name)
    return program


def is_quick_to_simulate(graph: FheGraph) -> bool:
    """Whether a program is small enough to be simulated whole by default. A program of a single lane always is."""
    rows = sum(
        graph.total_rows(at) * (op.taps.count if isinstance(op, ops.Contract) else 1)
        for at, op in enumerate(graph.operations)
    )
    steps = sum(each.lanes * len(graph.positions(at)) for at, each in enumerate(graph.regions) if each.kind == "scan")
    return rows + ROWS_IN_A_CALL * steps <= MOST_ROWS or (graph.regions == (Region(),) and graph.cases == 1)


def verify_bodies(name: str, network: Network, plan: Plan) -> None:
    """Builds the body of each region as a program of its own, and simulates it against the body's graph."""
    chance = Random(0)
    for source, body in network.bodies:
        built, repair = (
            generate_code(body, replace(plan, cases=1, pinned=None, conversions=Conversions())),
            Repair(source, chance, wandering=0),
        )
        for at in range(SAMPLES):
            values = repair.kept({name: drawn(each, chance, at % 2 == 1) for name, each in source.inputs.items()})
            if values is not None and not simulates_to(partial(simulate, built), values, evaluate(source, values)):
                raise _compiled_wrongly(name)


def verify_rewriting(source: Graph, rewritten: Graph) -> None:
    """Evaluates both graphs in the clear on one input, unless that is slow or breaks the source's assumptions."""
    if rewritten is source or source.steps > MOST_PLAIN_STEPS:
        return
    values = {name: drawn(each, Random(name), ends=False) for name, each in source.inputs.items()}
    try:
        expected = evaluate(source, values)
    except InputError:
        return
    if not simulates_to(partial(evaluate, rewritten), values, expected):
        raise _compiled_wrongly(source.name)


def _compiled_wrongly(name: str) -> LatheError:
    return LatheError(f"Lathe compiled {name} wrongly, and has dropped the result; please report this")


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
        problem = f"no test input was found that satisfies the assumptions of {source.name}"
        consequence = f"so its output {untested[0]} was not tested against the source"
        warnings.warn(f"{source.source(source.assumptions[0])}: {problem}, {consequence}", stacklevel=1)
    return True


def samples(program: CompiledProgram) -> int:
    rows = sum(declared.size for declared in program.inputs.values())
    rows += sum(graph.total_rows(at) for graph in program.graphs for at in range(len(graph.operations)))
    rows += ROWS_FOR_ALL_SAMPLES * any(each.decryption for each in program.crossings)
    return SAMPLES if rows <= ROWS_FOR_ALL_SAMPLES else 1


def simulates_to(
    simulation: Callable[[Sample], Sample], values: dict[str, Values], expected: dict[str, Values]
) -> bool:
    try:
        found = simulation(values)
    except InputError:
        return False
    return all(np.array_equal(found[name], array) for name, array in expected.items())
