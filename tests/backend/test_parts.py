"""Programs with several parameter sets, on real ciphertexts and toy parameters."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support.programs import as_lists, plans, programs, quick, strategies
from support.sampling import assert_mean
from support.toys import toy_program_in_parts

import lathe
from lathe.backend.client import decrypt, encrypt
from lathe.backend.evaluation import evaluate, keys_for
from lathe.backend.measurement import Errors, mean_square, measure_errors, random_inputs
from lathe.compiler.network import Strategy
from lathe.compiler.program import operations as ops
from lathe.compiler.report import predicted_variances, report
from lathe.compiler.tfhe.codegen import Partition, Plan, UnfitError, builder
from lathe.compiler.tfhe.codegen.groups import grouped
from lathe.compiler.tfhe.lowering import lower

SHAPES = [
    {"size": 1024, "lwe_dimension": 16, "ks_degree": 16, "ks_base_log": 5, "ks_level": 7},
    {"size": 512, "glwe_dimension": 3, "lwe_dimension": 9, "ks_base_log": 11, "ks_level": 3},
    {"size": 512, "lwe_dimension": 14, "modulus_switch": "plain"},
]


def scattered(graph, strategy, plan, seed):
    """Each lookup and each input goes to any of three parts."""
    network, random = lower(graph, strategy), np.random.default_rng(seed)
    if network.sent:
        raise UnfitError(graph.name, "a program with a packed input has one part")
    count = len(grouped(network, plan))
    parts = np.unique(random.integers(3, size=count), return_inverse=True)[1].tolist()
    inputs = {name: int(random.choice(parts or [0])) for name in network.layouts}
    early = frozenset(part for part in set(parts) if random.random() < 0.3)
    plan = replace(plan, small_inputs=random.random() < 0.4)
    return toy_program_in_parts(graph, network, plan, Partition(parts, inputs, early), *SHAPES)


def assert_right(program, values, expected):
    keys = keys_for(program, 1)
    results = evaluate(program, keys.evaluation, encrypt(program, keys.secret, values), 1)
    assert as_lists(decrypt(program, keys.secret, results)) == expected


@quick(70)
@given(programs(), strategies(), plans().filter(lambda plan: plan.blocks), st.integers(0, 99))
def test_random_programs_in_random_parts_decrypt_to_their_plain_results(source, strategy, plan, seed):
    try:
        program = scattered(source.graph, strategy, plan, seed)
    except (UnfitError, lathe.InputError):
        assume(False)
    found = report(program)
    assume(found.log2_p_fail < -40 and program.keys.evaluation)
    assert found.evaluation_key_bytes == program.keys.expanded_bytes
    (values,) = source.samples(1)
    assert_right(program, values, source.reference(values))


@pytest.mark.parametrize("seed", range(4))
def test_public_factors_multiply_sums_of_several_parts(seed, monkeypatch):
    @lathe.function(x=lathe.Int(0, 3, shape=6), w=lathe.Int(-1, 1, shape=(3, 2), secret=False))
    def layer(x, w):
        return abs((x[:3] // 2 + x[3:] % 2 + w[:, 0]) @ w + w[0, 1])

    monkeypatch.setattr(builder, "MOST_PENDING", 2048 if seed % 2 else 2)
    values = {"x": [3, 2, 1, 1, 3, 0], "w": [[1, -1], [1, 0], [-1, -1]]}
    assert_right(scattered(layer.graph, Strategy(4, 64), Plan(), seed), values, {"out": layer(**values).tolist()})


F, G = lathe.table([0, 1, 1, 0, 1, 0, 0, 1]), lathe.table([1, 0, 0, 0, 1, 1, 0, 1])
COUNT = 48


@lathe.function(x=lathe.Int(0, 7, shape=COUNT), y=lathe.Int(0, 7, shape=COUNT))
def two_layers(x, y):
    first, second = F[x], G[y]
    return F[first + 2 * second + 4 * np.roll(first, 1)] + first


@pytest.mark.parametrize("early", [frozenset(), frozenset({0})], ids=["from-large", "from-small"])
@pytest.mark.parametrize("loud", [{"ks_base_log": 4, "ks_level": 4}, {"lwe_log2_std": -24}], ids=["dropped", "key"])
def test_the_noise_of_crossings_is_what_the_analysis_says(early, loud):
    """A wide key crosses to a narrow one, and back for the output. Key switches make most of the noise."""
    network = lower(two_layers.graph, Strategy(8, 8))
    parts = [
        int(group.depth > 0 or network.wires[group.arguments[0].terms[0][0]].name == "y")
        for group in grouped(network, Plan())
    ]
    wide = {"size": 256, "glwe_dimension": 4, "lwe_dimension": 96 if early else 12, **loud}
    changes = (
        wide,
        {"size": 256, "lwe_dimension": 24, "ks_base_log": 11 - 2 * len(early), "ks_level": 1, "lwe_log2_std": -30},
    )
    program = toy_program_in_parts(two_layers.graph, network, Plan(), Partition(parts, {"y": 1}, early), *changes)
    assert len(program.joint_demand.crossings) == 2
    assert report(program).log2_p_fail < -20
    last = [op for op in program.graph.operations if isinstance(op, ops.Rotation)][-1]
    predicted, random = np.array(predicted_variances(program, last)), np.random.default_rng(0)

    def ratios():
        errors = Errors()
        measure_errors(program, keys_for(program, 1), random_inputs(program, random), 1, errors, last)
        return [mean_square(errors.outputs), mean_square(errors.roundings)] / predicted

    assert_mean(ratios, 2**-0.5, 2**0.5, first=6)
