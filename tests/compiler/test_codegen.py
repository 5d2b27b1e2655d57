"""The FHE graph, simulated, means what the source means, under every plan."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support.programs import as_lists, plans, programs, quick, strategies

import lathe
from lathe.building import build
from lathe.compiler.graph import check_inputs, evaluate
from lathe.compiler.network import Strategy
from lathe.compiler.program import operations as ops
from lathe.compiler.program.simulator import simulate
from lathe.compiler.tfhe.codegen import Plan, UnfitError, generate_code
from lathe.compiler.tfhe.codegen.tables import short_lengths
from lathe.compiler.tfhe.lowering import lower


def built(function, strategy=Strategy(), plan=Plan()):  # noqa: B008  (both are frozen)
    return generate_code(lower(function.graph, strategy), plan)


def of_kind(graph, kind):
    return [op for op in graph.operations if isinstance(op, kind)]


def assert_simulates(function, graph, **values):
    found = simulate(graph, check_inputs(function.graph.inputs, values))
    assert as_lists(found) == as_lists(evaluate(function.graph, values))


@quick(400)
@given(programs(), strategies(), plans())
def test_random_programs_simulate_to_their_plain_results(program, strategy, plan):
    try:
        graph = generate_code(lower(program.graph, strategy), plan)
    except UnfitError:
        assume(False)
    for values in program.samples(6):
        assert as_lists(simulate(graph, check_inputs(program.inputs, values))) == program.reference(values)


@quick(60)
@given(programs(max_span=256, max_steps=4, max_value_span=2**9))
@pytest.mark.slow
def test_random_programs_on_bytes_compile_and_simulate(program):
    compiled = lathe.Program(build(program.graph, None, None, {}))
    assert compiled.report.log2_p_fail <= -128
    assert compiled.report.security_bits >= 128
    for values in program.samples(4):
        assert [each.tolist() for each in compiled.simulate(**values)] == list(program.reference(values).values())


@quick(200)
@given(st.lists(st.integers(0, 2), min_size=2, max_size=9))
def test_short_lengths_are_those_that_brute_force_finds(table):
    span = len(table)
    expected = {n for n in range(1, span) if len({a + b for a, b in zip(table, table[n:], strict=False)}) == 1}
    assert short_lengths(np.array(table)) == expected


def test_a_comparison_takes_half_the_boxes():
    less = lathe.function(x=lathe.Int(0, 15), y=lathe.Int(0, 15))(lambda x, y: x < y)
    graph = built(less)
    assert [op.boxes for op in of_kind(graph, ops.Rotate)] == [16]
    for x in range(16):
        for y in range(16):
            assert_simulates(less, graph, x=x, y=y)


def test_tables_on_one_argument_share_a_key_switch_and_may_share_a_rotation():
    both = lathe.function(x=lathe.Int(0, 7))(lambda x: (x * x % 5, x * x % 3))
    rotations = {}
    for sharing in (None, "many-lut"):
        graph = built(both, plan=Plan(sharing=sharing))
        assert [graph.batches[graph.operations.index(op)].rows for op in of_kind(graph, ops.KeySwitch)[:1]] == [1]
        rotations[sharing] = sum(len(op.rows) for op in of_kind(graph, ops.Rotation))
    assert rotations == {None: 2, "many-lut": 1}


def test_lookups_that_are_ready_together_are_batched_up_to_a_limit():
    squares = lathe.function(x=lathe.Int(0, 3, shape=600))(lambda x: x * x)
    graph = built(squares)
    assert [len(op.rows) for op in of_kind(graph, ops.Rotate)] == [256, 256, 88]
    assert_simulates(squares, graph, x=np.arange(600) % 4)


def test_many_products_by_public_values_are_made_a_part_at_a_time():
    layer = lathe.function(x=lathe.Int(0, 3, shape=70), w=lathe.Int(-1, 1, shape=(70, 70), secret=False))(
        lambda x, w: x @ w
    )
    graph, random = built(layer), np.random.default_rng(0)
    assert max(len(op.factors) for op in of_kind(graph, ops.Scale)) <= 2048
    assert_simulates(layer, graph, x=random.integers(0, 4, 70), w=random.integers(-1, 2, (70, 70)))


def test_a_wide_sum_has_a_power_of_two_modulus_and_a_wider_one_is_refused():
    def scaled(bits):
        return lathe.function(x=lathe.Int(0, 4), y=lathe.Int(0, 4))(lambda x, y: (x * x % 3 << bits) + x + y * y)

    graph = built(scaled(30))
    modulus = graph.outputs["out"].port.encodings[0].modulus
    assert modulus & (modulus - 1) == 0
    assert_simulates(scaled(30), graph, x=4, y=3)
    with pytest.raises(UnfitError, match="too wide for one ciphertext"):
        built(lathe.function(x=lathe.Int(0, 2**40), y=lathe.Int(0, 2**70))(lambda x, y: x + y))
