"""Rewritings that save blind rotations or passes over the key, each checked on every value or on seeded ones."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from support.networks import lookups, run_network
from support.toys import toy_program

import lathe
from lathe import Int
from lathe.compiler.autotune import candidates
from lathe.compiler.autotune.choice import compile_graph
from lathe.compiler.graph import check_inputs
from lathe.compiler.network import Strategy
from lathe.compiler.program import operations as ops
from lathe.compiler.program.simulator import simulate
from lathe.compiler.tfhe.clearing.shortcuts import with_half_digits, without_last_refreshes
from lathe.compiler.tfhe.codegen import Plan, generate_code
from lathe.compiler.tfhe.integers import Representation, lower_in
from lathe.compiler.tfhe.lowering import lower
from lathe.compiler.tfhe.lowering.products import with_products
from lathe.errors import LatheError
from lathe.optimizer.goal import Goal

THREE = lathe.table([5, -2, 4])


def assert_right(function, network, cases, plan=Plan()):  # noqa: B008
    built = generate_code(network, plan)
    for at, case in enumerate(cases):
        expected = function.__wrapped__(**case)
        assert np.array_equal(run_network(network, case)["out"], expected)
        assert at % 7 or np.array_equal(simulate(built, check_inputs(function.graph.inputs, case))["out"], expected)


def every_case(function):
    inputs = function.graph.inputs
    for values in product(*(range(each.low, each.high + 1) for each in inputs.values())):
        yield dict(zip(inputs, values, strict=True))


@pytest.mark.parametrize(
    ("body", "left"),
    [
        (lambda a, b, c, d: (a ^ b) + 3 * (b & c) - (a | c), 0),
        (lambda a, b, c, d: THREE[a - b + 1] * 2 + d, 0),
        (lambda a, b, c, d: np.stack([a & b, (a & b) + c + d > 2]), 1),
        (lambda a, b, c, d: d * a - 2 * d * d, 0),
    ],
)
def test_quadratic_lookups_on_inputs_become_products(body, left):
    function = lathe.function(a=Int(0, 1), b=Int(0, 1), c=Int(0, 1), d=Int(-2, 3))(body)
    network = with_products(lower(function.graph, Strategy()))
    assert len(lookups(network)) == left
    assert_right(function, network, every_case(function))


def test_a_quadratic_lookup_compiles_beside_a_table_that_a_tree_could_read():
    table, bit = lathe.table(np.random.default_rng(0).integers(0, 8, (8, 8))), Int(0, 1)
    function = lathe.function(a=bit, b=bit, x=Int(0, 7), y=Int(0, 7))(lambda a, b, x, y: (a & b) + table[x, y])
    cases = list(every_case(function))
    assert lathe.compile(function, scheme="tfhe").simulate(cases) == [function(**case) for case in cases]


def test_a_table_of_a_higher_degree_stays_a_lookup():
    assert with_products(lower(lathe.function(a=Int(0, 3))(lambda a: a > 1).graph, Strategy())) is None


@pytest.mark.parametrize(
    ("body", "shortcut"),
    [
        (lambda s: s >> 4, without_last_refreshes),
        (lambda s: 7 - 3 * ((s + 5) // 15), without_last_refreshes),
        (lambda s: np.clip(s >> 4, 0, 5), with_half_digits),
        (lambda s: np.clip((9 - s) >> 3, -2, 3) ** 2, with_half_digits),
    ],
)
def test_a_shortcut_saves_one_rotation_of_a_cleared_sum(body, shortcut):
    function = lathe.function(s=Int(-101, 130))(body)
    usual = lower(function.graph, Strategy(clearing_radix=15))
    shorter = shortcut(usual)
    assert len(lookups(shorter)) == len(lookups(usual)) - 1
    assert_right(function, shorter, every_case(function))


def test_a_faulty_shortcut_is_caught_in_a_program_that_is_not_simulated_whole(monkeypatch):
    def faulty(network):
        shorter = without_last_refreshes(network)
        return shorter and replace(shorter, tables=[table[::-1] for table in shorter.tables])

    monkeypatch.setattr(candidates, "without_last_refreshes", faulty)
    function = lathe.function(s=Int(-101, 130, shape=(20_000,)))(lambda s: s >> 4)
    with pytest.raises(LatheError, match="wrongly"):
        compile_graph(function.graph, Goal(max_keys=1), "ks-pbs")


def test_a_quotient_that_another_lookup_reads_keeps_its_refresh():
    function = lathe.function(s=Int(0, 240), t=Int(0, 3))(lambda s, t: (s >> 4) * t)
    assert without_last_refreshes(lower(function.graph, Strategy(clearing_radix=15))) is None


def test_a_comparison_of_six_bits_with_a_constant_is_one_narrow_rotation():
    function = lathe.function(x=Int(0, 63))(lambda x: x > np.arange(63))
    network = lower_in(function.graph, Representation(base=2, signs=True))
    assert_right(function, network, every_case(function), plan := Plan(uniform=True))
    (rotation,) = (op for op in generate_code(network, plan).operations if isinstance(op, ops.Rotation))
    assert rotation.boxes == 13
    assert len(rotation.rows) <= 63


@pytest.mark.parametrize(("base", "capacity"), [(2, 16), (4, 4), (16, 16), (32, 32)])
def test_a_tree_of_signs_compares_wide_numbers(base, capacity):
    wide, chance = Int(-(2**20), 2**22), np.random.default_rng(base)
    function = lathe.function(x=wide, y=wide)(lambda x, y: np.stack([x < y, x <= y, x > 1_234_567, y + 1 < x]))
    network = lower_in(function.graph, Representation(base=base, capacity=capacity, whole=base, signs=True))
    starts = [*chance.integers(0, 2**21, 2).tolist(), 1_234_567]
    steps = [0, *(sign << bits for sign in (1, -1) for bits in range(21))]
    assert_right(function, network, ({"x": x + step, "y": x} for x in starts for step in steps))


@pytest.mark.parametrize(("rows", "columns", "rotations"), [(16, 16, 4), (6, 12, 4), (3, 32, 4)])
def test_a_paired_circuit_bootstrap_reads_two_bits(rows, columns, rotations):
    table = lathe.table(np.random.default_rng(0).integers(0, 99, (rows, columns)))
    function = lathe.function(x=Int(0, rows - 1), y=Int(0, columns - 1))(lambda x, y: table[x, y])
    compiled = toy_program(function.graph, Strategy(4, 4, index_radix=4), Plan(paired=True))
    program, cases = lathe.Program(compiled), list(every_case(function))
    assert program.report.blind_rotations == rotations
    assert program.simulate(cases) == [function(**case) for case in cases]
    keys, some = program.keygen(allow_insecure=True), cases[::7]
    results = program.evaluate(keys.evaluation, program.encrypt(keys, some))
    assert program.decrypt(keys, results) == [function(**case) for case in some]


def test_a_first_layer_of_lookups_gets_a_set_with_no_key_switch():
    function = lathe.function(x=Int(0, 2**16 - 1), y=Int(0, 2**16 - 1))(lambda x, y: x < y)
    program = lathe.compile(function, scheme="tfhe", p_fail="2^-40")
    later, first = sorted(program.report.parameter_sets, key=lambda each: each.blind_rotations)
    assert first.blind_rotations >= 3 * later.blind_rotations
    assert first.parameters.lwe_dimension < 0.8 * later.parameters.lwe_dimension
    assert [program.simulate(x=x, y=40_000) for x in (39_999, 40_000)] == [1, 0]
