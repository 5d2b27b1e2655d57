"""Wide integers mean what they do in Python, under every representation."""

from itertools import product

import numpy as np
import pytest
from support.networks import lookups, run_network
from support.toys import toy_parameters
from support.wide import representation, wide_program

import lathe
from lathe.compiler.autotune.finishing import finished
from lathe.compiler.autotune.latency import slowdown
from lathe.compiler.autotune.refreshing import refreshed
from lathe.compiler.graph import check_inputs
from lathe.compiler.layout import Layout
from lathe.compiler.network import Strategy
from lathe.compiler.program import operations as ops
from lathe.compiler.program.simulator import simulate
from lathe.compiler.report import report
from lathe.compiler.tfhe.codegen import Plan, generate_code
from lathe.compiler.tfhe.integers import KINDS, Representation, low_bits_dropped, lower_in
from lathe.compiler.tfhe.lowering import lower
from lathe.optimizer.goal import Goal


def unsigned(bits):
    return lathe.Int(0, 2**bits - 1)


def binary(declared, operation):
    return lathe.function(x=declared, y=declared)(operation)


def scalars(outputs):
    return tuple(array.item() for array in outputs.values())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_random_programs_agree_with_python(kind):
    """`run_network` also holds every argument and digit to its proven range."""
    for seed in range(60):
        source = wide_program(f"{kind} {seed}")
        network = lower_in(source.function.graph, representation(seed, kind))
        graph = generate_code(network, Plan())
        for values in source.samples(4):
            assert scalars(run_network(network, values)) == source.reference(values), seed
        assert scalars(simulate(graph, check_inputs(source.inputs, values))) == source.reference(values), seed


@pytest.mark.parametrize("choices", [Representation(), Representation(base=8), Representation(base=2, capacity=8)])
@pytest.mark.parametrize(("x", "y"), [(unsigned(6), unsigned(6)), (lathe.Int(-32, 31), lathe.Int(-5, 40))])
def test_comparisons_of_the_same_values_agree_with_python(choices, x, y):
    function = lathe.function(x=x, y=y)(lambda x, y: (x < y, x == y, np.sign(y - x), x + 3 >= y, x + 3 <= y))
    network = lower_in(function.graph, choices)
    for a, b in product(range(x.low, x.high + 1, 3), range(y.low, y.high + 1, 2)):
        expected = a < b, a == b, (b > a) - (b < a), a + 3 >= b, a + 3 <= b
        assert scalars(run_network(network, {"x": a, "y": b})) == expected


def test_a_three_way_comparison_takes_one_lookup_for_each_digit():
    sign = binary(unsigned(32), lambda x, y: np.sign(x - y))
    assert len(lookups(lower_in(sign.graph, Representation(base=8)))) == 11


@pytest.mark.parametrize("kind", KINDS)
def test_random_programs_agree_encrypted(kind):
    ran = 0
    for seed in range(8):
        source = wide_program(f"encrypted {kind} {seed}", widths=(3, 6, 9), most_steps=2)
        graph = generate_code(lower_in(source.function.graph, Representation(kind)), Plan())
        compiled = finished("wide", (source.inputs, "tuple"), graph, toy_parameters(graph, size=4096), Goal())
        if report(compiled).log2_p_fail < -40:
            program, [values] = lathe.Program(compiled), source.samples(1)
            keys, ran = program.keygen(allow_insecure=True), ran + 1
            results = program.evaluate(keys.evaluation, program.encrypt(keys, **values))
            assert program.decrypt(keys, results) == source.reference(values), seed
    assert ran >= 6


@pytest.mark.parametrize("choices", [Representation(base=2, capacity=4, whole=2), Representation(prefix=True, whole=4)])
def test_division_is_right_on_every_pair_with_zero_and_both_signs(choices):
    function = lathe.function(x=lathe.Int(-13, 18), y=lathe.Int(-6, 9))(lambda x, y: divmod(x, y))
    network = lower_in(function.graph, choices)
    for x, y in product(range(-13, 19), range(-6, 10)):
        assert scalars(run_network(network, {"x": x, "y": y})) == (divmod(x, y) if y else (0, x))


@pytest.mark.parametrize("base", [2, 4, 8])
def test_a_shift_by_a_wide_count_takes_one_choice_for_all_of_its_high_digits(base):
    def shifter(count):
        function = lathe.function(x=lathe.Int(-(2**16), 2**16 - 1), y=count)(lambda x, y: x >> y)
        return lower_in(function.graph, Representation(base=base))

    network = shifter(unsigned(64))
    for x, y in product((-(2**16), -12345, -1, 0, 2**16 - 1), (*range(19), 32, 63, 64, 2**40, 2**64 - 1)):
        assert scalars(run_network(network, {"x": x, "y": y})) == (x >> y,)
    assert len(lookups(network)) < 2 * len(lookups(shifter(unsigned(6))))


@pytest.mark.parametrize(
    ("bases", "exponents", "modulus"),
    [((0, 255), (0, 255), 256), ((-50, 40), (3, 30), -35), ((-2000, 2000), (0, 40), 101), ((0, 2**20), (21, 21), 1055)],
)
def test_a_wide_power_is_not_made_only_to_be_reduced(bases, exponents, modulus):
    function = lathe.function(x=lathe.Int(*bases), y=lathe.Int(*exponents))(lambda x, y: x**y % modulus)
    network = lower_in(function.graph, Representation())
    assert len(lookups(network)) < 1500
    for x, y in product((*bases, 0, 3, 37), (*exponents, sum(exponents) // 2)):
        assert scalars(run_network(network, {"x": x, "y": y})) == (pow(x, y, modulus),)


def test_any_modulus_is_reduced_on_every_value():
    function = lathe.function(x=lathe.Int(-3000, 9000))(lambda x: (x % 1055, x // 1055))
    for base in (4, 32):
        network = lower_in(function.graph, Representation(base=base, capacity=4 * base, whole=base))
        for x in range(-3000, 9001, 7):
            assert scalars(run_network(network, {"x": x})) == (x % 1055, x // 1055)


def test_operations_reach_256_bits():
    signed = lathe.Int(-(2**255), 2**255 - 1)
    function = binary(signed, lambda x, y: (x + y, x < y, np.minimum(x, y), x ^ y, x >> 77, x * y % 2**64))
    network = lower_in(function.graph, Representation())
    for x, y in [(-(2**255), 2**255 - 1), (3**160, -(5**109)), (-1, -1)]:
        assert scalars(run_network(network, {"x": x, "y": y})) == function(x, y)


@pytest.mark.parametrize(
    ("operation", "count"),
    [
        (lambda x, y: (x + y) % 2**32, 16),  # A carry for each digit, and the top digit.
        (lambda x, y: x < y, 8),  # Two digits at a time.
        (lambda x, y: x == y, 9),
        (lambda x, y: np.maximum(x, y), 8 + 16),  # No carry after the choice.
        (lambda x, y: x >> 6, 0),
        (lambda x, y: (x & 0xFF00) + (y & 0xFF), 0),
    ],
)
def test_only_carries_that_can_happen_are_cleaned(operation, count):
    assert len(lookups(lower_in(binary(unsigned(32), operation).graph, Representation()))) == count


def test_a_product_that_wraps_is_not_made_in_full():
    whole, low = (binary(unsigned(32), f) for f in (lambda x, y: x * y, lambda x, y: x * y % 2**32))
    sizes = [len(lookups(lower_in(function.graph, Representation()))) for function in (whole, low)]
    assert sizes[1] < 0.55 * sizes[0]


def test_native_residues_add_for_free_and_multiply_by_two_lookups_of_their_own_size():
    modulus = 7 * 9 * 11 * 13
    residue = lathe.Int(0, modulus - 1)
    total = lower_in(binary(residue, lambda x, y: (x + 5 * y) % modulus).graph, Representation("native-crt"))
    assert lookups(total) == []
    assert total.outputs["out"].layout.moduli == (7, 9, 11, 13)
    times = binary(residue, lambda x, y: x * y % modulus)
    graph = generate_code(lower_in(times.graph, Representation("native-crt")), Plan())
    assert sorted((op.boxes, len(op.rows)) for op in graph.operations if isinstance(op, ops.Rotate)) == [
        (size, 2) for size in (7, 9, 11, 13)
    ]


@pytest.mark.parametrize("secret", [True, False])
@pytest.mark.slow
def test_digits_that_many_native_residues_share_leave_room_for_noise(secret):
    declared = {"x": unsigned(8), "y": lathe.Int(0, 3, secret=secret)}
    function = lathe.function(**declared)(lambda x, y: (x * y + (x < 77) * 2**50, x < 9))
    program = lathe.compile(function, representation="native-crt")
    assert program.simulate(x=76, y=3) == (228 + 2**50, 0)


@pytest.mark.parametrize(
    ("operation", "rotations"),
    [
        (lambda x, y: (x + y) >> 5, 3),
        (lambda x, y: np.clip((x - 3 * y + 5) >> 4, -7, 7), 3),
        (lambda x, y: x + y > 77, 3),
        (lambda x, y: (x + 2 * y) // 6 * 5 % 11, 2),
        (lambda x, y: (14 * x + y + 1000) >> 7, 5),
    ],
)
@pytest.mark.slow
def test_low_bits_that_a_lookup_ignores_are_extracted(operation, rotations):
    function = binary(lathe.Int(-100, 155), operation)
    network = low_bits_dropped(lower(function.graph, Strategy(4096, 4096)))
    graph = generate_code(network, Plan())
    assert len(lookups(network)) == rotations
    for x, y in [
        *np.random.default_rng(0).integers(-100, 156, (300, 2)).tolist(),
        [-100, 155],
        [155, -100],
        [155, 155],
    ]:
        values = check_inputs(function.graph.inputs, {"x": x, "y": y})
        assert scalars(run_network(network, values)) == scalars(simulate(graph, values)) == (function(x, y),)


def test_a_hybrid_holds_each_residue_in_digits():
    modulus = 2**5 * 3**5 * 5**4 * 7**4
    function = binary(lathe.Int(0, modulus - 1), lambda x, y: (x * y + x) % modulus)
    network = lower_in(function.graph, Representation("hybrid"))
    assert sorted(network.layouts["x"].moduli) == [2**5, 3**5, 5**4, 7**4]
    assert max(network.layouts["x"].radices) == 7
    assert scalars(run_network(network, {"x": modulus - 2, "y": 123456789})) == (function(modulus - 2, 123456789),)


def test_a_crt_layout_splits_and_joins_every_value():
    layout = Layout(kind="crt", offset=-100, radices=(4, 2, 3, 3, 5), moduli=(8, 9, 5))
    assert [layout.join(layout.split(value)) for value in range(-100, 260)] == list(range(-100, 260))
    with pytest.raises(ValueError, match="coprime"):
        Layout(kind="crt", offset=0, radices=(4, 6), moduli=(4, 6))


def test_many_threads_choose_prefix_carries_and_one_thread_ripples():
    add = binary(unsigned(64), lambda x, y: (x + y) % 2**64)
    one, many = (lathe.compile(add, threads=threads, scheme="tfhe") for threads in (1, 64))
    assert one.report.blind_rotations < many.report.blind_rotations

    def steps(program):
        return program.report.blind_rotations * slowdown(program._compiled.graph, 64) / 64

    assert steps(many) < steps(one) / 2
    assert many.simulate(x=2**64 - 1, y=5) == 4


@pytest.mark.parametrize("kind", KINDS)
def test_a_representation_and_a_digit_size_can_be_forced(kind):
    program = lathe.compile(binary(lathe.Int(-500, 500), lambda x, y: x * y), representation=kind, digit_bits=3)
    layout = program._compiled.graph.inputs["x"].layout
    assert layout.kind == ("radix" if kind == "radix" else "crt")
    assert kind != "radix" or layout.radices[0] == 8
    assert program.simulate(x=-500, y=499) == -249500


def test_bad_options_and_hopeless_widths_are_refused():
    square = lathe.function(x=unsigned(32))(lambda x: x * x)
    for options, message in [
        ({"representation": "binary"}, "representation: must be one of single, radix"),
        ({"digit_bits": 0}, "digit_bits: must be an integer from 1 to 6"),
        ({"representation": "single"}, "too wide for a lookup"),
    ]:
        with pytest.raises(lathe.InputError, match=message):
            lathe.compile(square, **options)
    huge = lathe.function(x=unsigned(4000), y=unsigned(4000))(lambda x, y: x * y)
    with pytest.raises(lathe.InputError, match="products and quotients are too wide"):
        lathe.compile(huge, digit_bits=2)


def test_a_long_column_takes_a_lookup_for_each_three_terms():
    total = lathe.function(x=lathe.Int(0, 3, shape=3000))(lambda x: x.sum())
    network, values = lower_in(total.graph, Representation()), np.random.default_rng(0).integers(0, 4, 3000)
    assert len(lookups(network)) < 3000 / 2
    assert scalars(run_network(network, {"x": values})) == (values.sum(),)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_sum_of_products_leaves_its_residues_only_once(kind):
    def network(length):
        vector = lathe.Int(-128, 127, shape=length)
        function = binary(vector, lambda x, y: np.maximum(x @ y - x[0], 0) >> 8)
        return function, lower_in(function.graph, Representation(kind))

    (_, one), (function, eight) = network(1), network(8)
    assert len(lookups(eight)) < 5 * len(lookups(one))
    for x, y in [*np.random.default_rng(0).integers(-128, 128, (10, 2, 8)), np.full((2, 8), -128)]:
        assert scalars(run_network(eight, {"x": x, "y": y})) == (function(x, y),)


def test_refreshes_keep_the_meaning_of_extracted_bits():
    function = lathe.function(x=lathe.Int(0, 3, shape=40))(lambda x: (x * x % 4 * 2 + x // 3).sum() >> 4)
    network = refreshed(low_bits_dropped(lower(function.graph, Strategy(4, 4096))), 64)
    assert any(lookup.arguments[0].divisor > 1 for lookup in lookups(network))
    for x in np.random.default_rng(0).integers(0, 4, (20, 40)):
        assert scalars(run_network(network, {"x": x})) == (function(x),)


def test_each_part_of_a_program_takes_the_representation_that_suits_it():
    @lathe.function(x=unsigned(32), y=unsigned(32), a=unsigned(6), b=unsigned(6))
    def parts(x, y, a, b):
        return x * y, a * b > 999

    mixed, *pure = (
        lower_in(parts.graph, choices)
        for choices in (Representation("native-crt", by_cost=True), Representation("native-crt"), Representation())
    )
    assert (mixed.layouts["x"].kind, mixed.layouts["a"].kind) == ("crt", "radix")
    assert len(lookups(mixed)) < min(len(lookups(network)) for network in pure)
    values = {"x": 2**32 - 1, "y": 3**20, "a": 63, "b": 16}
    assert scalars(run_network(mixed, values)) == parts(**values)
