"""Joins a graph and its parameters into a program."""

from collections.abc import Sequence
from math import log2, sqrt

from lathe.compiler.autotune.compression import with_compression
from lathe.compiler.graph import Int, Returns
from lathe.compiler.program.compiled import CompiledProgram, NoiseLimits, requirements_of
from lathe.compiler.program.demands import Demands, compression_noise
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.needed_keys import specification
from lathe.compiler.program.secrets import part_of
from lathe.compiler.program.slot_noise import FLOOD, is_flooded
from lathe.optimizer.goal import Goal
from lathe.optimizer.noise_models.failure import PRODUCT_TAILS, refusal_score
from lathe.optimizer.parameters import Parameters


def finished(
    name: str,
    signature: tuple[dict[str, Int], Returns],
    built: FheGraph | Demands,
    parameters: Parameters | Sequence[Parameters],
    goal: Goal,
) -> CompiledProgram:
    """Builds the finished program: its keys, its compressed outputs and its noise limits.

    `parameters` is the set of each part, or of the only one. Passing `Demands` as `built` saves analysing the noise
    again.
    """
    analysis = built if isinstance(built, Demands) else Demands(built)
    graph = analysis.graph
    sets = (parameters,) if isinstance(parameters, Parameters) else tuple(parameters)
    switched = {part_of(target) for _, target in graph.switches}
    # This is what a set states that has an LWE key, but no key switch to it.
    unused = {"ks_base_log": 1, "ks_level": 1, "ks_degree": 1}
    sets = tuple(
        each.model_copy(update=unused) if each.ks_level and part not in switched else each
        for part, each in enumerate(sets)
    )
    keys = specification(graph, *sets)
    demands = with_compression(analysis, sets, keys, goal)
    joint = demands.joint([each.circuit_bootstrap for each in sets])
    sources, biases = joint.variances(sets, goal), joint.biases(sets, goal)
    worst = {
        output: (noise @ sources + (noise @ biases) ** 2).max(initial=0)
        for output, noise in demands.output_noise.items()
    }
    program = CompiledProgram(
        name=name,
        inputs=signature[0],
        returns=signature[1],
        graph=demands.graph,
        parameter_sets=sets,
        keys=keys,
        requirements=requirements_of(goal),
        output_log2_std={output: log2(variance) / 2 if variance else None for output, variance in worst.items()},
        noise_limits=_noise_limits(demands, sets, goal),
    )
    vars(program)["demands"] = demands  # Fills its cache.
    return program


def _noise_limits(demands: Demands, sets: Sequence[Parameters], goal: Goal) -> dict[str, NoiseLimits]:
    graph, joint = demands.graph, demands.joint([each.circuit_bootstrap for each in sets])
    sources = joint.variances(sets, goal, for_tails=True) * PRODUCT_TAILS[joint.sources]
    score, limits = refusal_score(goal.log2_p_fail, sum(each.port.rows for each in graph.outputs.values())), {}
    for name, result in graph.outputs.items():
        whole, form = (demands.output_noise[name] @ sources).max(initial=0), result.compression
        bias = float((demands.output_noise[name] @ joint.biases(sets, goal)).max(initial=0))
        if is_flooded(graph, name):
            bias += FLOOD / (2 * min(encoding.modulus for encoding in result.port.encodings))
        compressed = bias + score * sqrt(whole + compression_noise(graph, name, form) @ sources) if form else None
        limits[name] = NoiseLimits(whole=bias + score * sqrt(whole), compressed=compressed)
    return limits
