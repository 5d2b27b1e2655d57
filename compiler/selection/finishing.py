"""Joins a graph and its parameters into a program."""

from collections.abc import Sequence
from math import log2

from lathe.compiler.fhe.demands import Demands
from lathe.compiler.fhe.graph import FheGraph
from lathe.compiler.fhe.secrets import part_of
from lathe.compiler.graph import Int, Returns
from lathe.compiler.key_specification import specification
from lathe.compiler.program import CompiledProgram
from lathe.compiler.selection.compression import with_compression
from lathe.compiler.stored_program import requirements_of
from lathe.optimizer.goal import Goal
from lathe.optimizer.parameters import Parameters


def finished(
    name: str,
    signature: tuple[dict[str, Int], Returns],
    built: FheGraph | Demands,
    parameters: Parameters | Sequence[Parameters],
    goal: Goal,
) -> CompiledProgram:
    """`parameters` is the set of each part, or of the only one. `Demands` spare a second analysis of noise."""
    analysis = built if isinstance(built, Demands) else Demands(built)
    graph = analysis.graph
    sets = (parameters,) if isinstance(parameters, Parameters) else tuple(parameters)
    switched = {part_of(target) for _, target in graph.switches}
    unused = {"ks_base_log": 1, "ks_level": 1}  # What a set states that has an LWE key, but no key switch to it.
    sets = tuple(
        each.model_copy(update=unused) if each.ks_level and part not in switched else each
        for part, each in enumerate(sets)
    )
    keys = specification(graph, *sets)
    demands = with_compression(analysis, sets, keys, goal)
    sources = demands.joint([each.circuit_bootstrap for each in sets]).variances(sets, goal)
    worst = {output: (noise @ sources).max(initial=0) for output, noise in demands.output_noise.items()}
    program = CompiledProgram(
        name=name,
        inputs=signature[0],
        returns=signature[1],
        graph=demands.graph,
        parameter_sets=sets,
        keys=keys,
        requirements=requirements_of(goal),
        output_log2_std={output: log2(variance) / 2 if variance else None for output, variance in worst.items()},
    )
    vars(program)["demands"] = demands  # Fills its cache.
    return program
