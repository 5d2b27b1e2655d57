"""Compiling: the choice of pattern and parameters, and what is said when there is none."""

import re

import numpy as np
import pytest
from support.workloads import workloads

import lathe
from lathe.compiler.program.port import Encoding
from lathe.optimizer.atomic_patterns import PATTERNS, TREES


def lookup(bits, shape=()):
    table = lathe.table(np.random.default_rng(bits).permutation(2**bits))
    return lathe.function(x=lathe.Int(0, 2**bits - 1, shape=shape))(lambda x: table[x])


@lathe.function(x=lathe.Int(0, 15))
def twice(x):
    return x * x % 13, x * x % 16 ^ x >> 3


@pytest.mark.parametrize("pattern", [name for name in PATTERNS if name != "tensor"])
@pytest.mark.slow
def test_a_forced_pattern_is_used_and_is_never_cheaper_than_the_free_choice(pattern):
    program = lathe.compile(twice, pattern=pattern, p_fail="2^-40")
    report = program.report
    assert pattern in report.patterns
    assert report.log2_p_fail <= -40
    assert [program.simulate(x=x) for x in range(16)] == [twice(x) for x in range(16)]
    assert report.evaluation_key_bytes == program._compiled.keys.expanded_bytes
    if pattern not in (*TREES, "wop"):  # Those force narrower digits than the free choice tries.
        assert lathe.compile(twice, p_fail="2^-40").report.predicted_seconds <= report.predicted_seconds * 1.001


@pytest.mark.parametrize(
    "function",
    [lambda x, y: x @ y, lambda x, y: ((x - y) ** 2).sum(), lambda x, y: (x + 3) * (x + 5) - y * (2 - y)],
    ids=["a dot product", "a squared distance", "quadratics"],
)
def test_narrow_products_of_inputs_need_no_bootstrap(function):
    source = lathe.function(x=lathe.Int(0, 3, shape=4), y=lathe.Int(-1, 2, shape=4))(function)
    program, x, y = lathe.compile(source, scheme="tfhe"), np.array([3, 0, 2, 1]), np.array([-1, 2, 2, 0])
    assert (program.report.patterns, program.report.blind_rotations) == (["tensor"], 0)
    assert program.report.predicted_seconds < lathe.compile(source, pattern="ks-pbs").report.predicted_seconds / 2
    keys = program.keygen()
    results = program.evaluate(keys.evaluation, program.encrypt(keys, x=x, y=y))
    assert np.array_equal(program.decrypt(keys, results), function(x, y))


def test_the_smallest_keys_of_a_narrow_lookup_are_no_larger_than_a_full_domain_bootstraps():
    free, forced = (lathe.compile(lookup(2), cost_model="key-size", pattern=name) for name in (None, "fdfb-pubmux"))
    assert free.report.evaluation_key_bytes <= forced.report.evaluation_key_bytes


def test_a_product_of_products_takes_a_lookup():
    triple = lathe.function(x=lathe.Int(0, 3, shape=3))(lambda x: x[0] * x[1] * x[2])
    program = lathe.compile(triple, pattern="tensor", p_fail="2^-40")
    assert program.report.blind_rotations > 0
    assert program.simulate(x=[3, 2, 3]) == 18


def test_the_failure_target_covers_the_whole_run():
    one, many = (lathe.compile(lookup(4, count), pattern="ks-pbs").report for count in (1, 1024))
    assert -160 < one.log2_p_fail <= -128  # The key switch rounds n up to a multiple of its degree.
    assert many.log2_p_fail <= -128
    assert many.log2_p_fail_per_bootstrap <= -138
    each = lathe.compile(lookup(4, 1024), pattern="ks-pbs", p_fail_per_bootstrap="2^-128").report
    assert each.log2_p_fail_per_bootstrap <= -128 < each.log2_p_fail


def test_the_same_source_gives_the_same_file(tmp_path):
    for name in "ab":
        lathe.compile(lookup(9)).save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_a_program_without_lookups_needs_no_evaluation_keys():
    report = lathe.compile(lathe.function(x=lathe.Int(-99, 99, shape=5))(lambda x: x.sum() * 3)).report
    assert (report.blind_rotations, report.evaluation_key_bytes, report.patterns) == (0, 0, [])


def test_a_wide_lookup_takes_its_input_and_gives_its_result_in_blocks():
    graph = lathe.compile(lookup(14))._compiled.graph
    assert len(graph.inputs["x"].layout.radices) > 1
    assert len(graph.outputs["out"].port.layout.radices) > 1


def test_a_key_limit_that_binds_is_named_with_the_line_and_a_size_that_works():
    with pytest.raises(lathe.NoSolutionError, match=r"test_autotune.py:\d+: no parameters") as refusal:
        lathe.compile(lookup(6), max_key_size="2MB", scheme="tfhe")
    size = re.search(r'take (.*), over max_key_size="2 MB"', str(refusal.value))[1]
    assert lathe.compile(lookup(6), max_key_size=size, scheme="tfhe").report.evaluation_key_bytes < 200e6


def test_a_pattern_that_cannot_reach_the_precision_says_so():
    with pytest.raises(lathe.NoSolutionError, match="noise is too large"):
        lathe.compile(lookup(13), pattern="ks-pbs")
    with pytest.raises(lathe.NoSolutionError, match="17 bits is too wide for one blind rotation"):
        lathe.compile(lookup(17), pattern="ks-pbs")


def test_given_parameters_are_kept_and_held_to_the_failure_target():
    chosen = lathe.optimize(3, 1, pattern="ks-pbs", p_fail="2^-60")
    assert lathe.compile(lookup(3), parameters=chosen, p_fail="2^-50").report.parameters == chosen.parameters
    with pytest.raises(lathe.NoSolutionError, match="At best") as refusal:
        lathe.compile(lookup(3), parameters=chosen, pattern="ks-pbs", p_fail="2^-400")
    advice = re.search(r"probability (2\^-\d+)", str(refusal.value))[1]
    assert lathe.compile(lookup(3), parameters=chosen, pattern="ks-pbs", p_fail=advice).report.log2_p_fail < -50


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pattern": "fast"}, "unknown pattern 'fast'"),
        ({"target": "tfhe-rs"}, "target: there is no such setting"),
        ({"p_fail": 0}, "failure probability"),
        ({"security": 20}, "security: must be from 80"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(lathe.InputError, match=message):
        lathe.compile(twice, **settings)


def test_the_pitfalls_simulate_to_their_answers():
    pitfalls = workloads("pitfalls.py")
    for name, inputs, answer in pitfalls["CASES"]:
        assert lathe.compile(pitfalls[name]).simulate(**inputs) == answer, name


def test_a_program_that_the_compiler_got_wrong_is_not_returned(monkeypatch):
    monkeypatch.setattr("lathe.compiler.tfhe.codegen.builder.word", lambda numerator, denominator: 0)
    with pytest.raises(lathe.LatheError, match=r"compiled .* wrongly"):
        lathe.compile(lathe.function(x=lathe.Int(0, 7), y=lathe.Int(0, 7))(lambda x, y: (x - y) ** 2 % 5))


@pytest.mark.parametrize("representation", ["radix", "native-crt"])
def test_a_tree_can_be_forced_beside_a_representation(representation):
    product = lathe.function(x=lathe.Int(-40, 40), y=lathe.Int(0, 30))(lambda x, y: x * y)
    program = lathe.compile(product, pattern="tree", representation=representation, max_keys=1, p_fail="2^-40")
    assert program.simulate(x=-37, y=29) == -37 * 29
    assert program.report.blind_rotations < 1000


def test_a_program_with_no_key_switch_does_not_lend_its_parameters():
    first = lathe.compile(lookup(3), scheme="tfhe")
    assert first.report.key_switches == 0
    with pytest.raises(lathe.InputError, match='compile it with pattern="ks-pbs"'):
        lathe.compile(lookup(2), parameters=first)
    first = lathe.compile(lookup(3), pattern="ks-pbs")
    assert lathe.compile(lookup(2), parameters=first).report.parameters == first.report.parameters


@pytest.mark.slow
def test_a_candidate_whose_scales_outgrow_a_word_is_passed_over():
    @lathe.function(x=lathe.Int(0, 2**40 - 1), y=lathe.Int(1, 3))
    def outer(x, y):
        both = np.stack([x, y])
        return np.outer(both, both), both

    x = 2**40 - 3
    for options in ({}, {"representation": "native-crt"}):
        products, both = lathe.compile(outer, **options).simulate(x=x, y=3)
        assert products.tolist() == [[x * x, 3 * x], [3 * x, 9]] and both.tolist() == [x, 3]


def test_a_function_is_split_as_finely_as_the_parameters_given_need(tmp_path):
    lender = lathe.function(x=lathe.Int(0, 7))(lambda x: x * x % 7)
    lathe.compile(lender, pattern="ks-pbs").save(file := tmp_path / "lender.lathe")
    larger = lathe.function(x=lathe.Int(0, 15), y=lathe.Int(0, 15))(lambda x, y: np.maximum(x, y))
    program = lathe.compile(larger, parameters=file)
    assert program.report.log2_p_fail <= -128
    assert all(program.simulate(x=x, y=y) == max(x, y) for x in range(16) for y in range(16))
    with pytest.raises(lathe.NoSolutionError, match="Leave out parameters, or any choice") as refusal:
        lathe.compile(larger, parameters=file, digit_bits=2)
    assert "would work" not in str(refusal.value)


def test_a_limit_that_a_model_checks_is_one_plain_sentence():
    many = lathe.function(x=lathe.Int(0, 1, shape=2**24))(lambda x: (x,) * 64)
    with pytest.raises(lathe.InputError, match=r"^test_autotune.py:\d+: the inputs and outputs have 1,090,519,040 "):
        lathe.compile(many)
    with pytest.raises(lathe.InputError, match=r"^Encoding.modulus: Input should be less than or equal to \d+$"):
        Encoding(scale=1, modulus=2**62)


def test_what_effort_leaves_out_of_an_expanded_program_is_priced_by_regions(monkeypatch):
    monkeypatch.setattr("lathe.compiler.autotune.candidates.EFFORT", 2500)
    declare = lathe.function(x=lathe.Int(0, 63, 60), y=lathe.Int(0, 31, 60))
    function = declare(lambda x, y: x // (y % 7 + 2))
    found = lathe.compile(function, scheme="tfhe", max_keys=1).report
    monkeypatch.setattr("lathe.compiler.autotune.candidates.second_chances", lambda *_: [])
    expanded = lathe.compile(function, scheme="tfhe", max_keys=1).report
    assert len(found.search.left_out) < len(expanded.search.left_out)
    assert found.predicted_seconds < expanded.predicted_seconds


def test_a_narrow_table_goes_to_bgv_where_that_is_cheaper():
    function = lathe.function(x=lathe.Int(0, 4, 5))(lambda x: lathe.table([3, 0, 2, 1, 3])[x])
    costs = {scheme: lathe.compile(function, scheme=scheme).report.predicted_seconds for scheme in ("tfhe", "bgv")}
    assert lathe.compile(function).report.predicted_seconds == costs["bgv"] < costs["tfhe"]


@pytest.mark.parametrize(("reduction", "scale", "offset"), [(np.max, 21, 0), (np.min, -3, 5), (np.prod, 1, 0)])
def test_a_reduction_of_two_valued_elements_counts_them(reduction, scale, offset):
    function = lathe.function(x=lathe.Int(0, 1, shape=30))(lambda x: reduction(x * scale + offset))
    program = lathe.compile(function, scheme="tfhe")
    assert program.report.blind_rotations <= 4
    for x in (np.zeros(30, int), np.ones(30, int), np.arange(30) == 29, np.arange(30) != 3):
        assert program.simulate(x=x.astype(int)) == reduction(x * scale + offset)


BOX = lathe.table(np.random.default_rng(135).permutation(16))


@pytest.mark.parametrize(
    ("source", "x", "y", "forced"),
    [
        (lambda x, y: x * 21 == y, lathe.Int(0, 255), lathe.Int(0, 15), {"representation": "single"}),
        (lambda x, y: np.where(x > 1, y, 1) * 7, lathe.Int(0, 255), lathe.Int(-2, 1), {"digit_bits": 3}),
        (
            lambda x, y: BOX[(np.where(x > 1, 22, 1) + y) % 16],
            lathe.Int(0, 63, 8),
            lathe.Int(-1, 0, 8),
            {"digit_bits": 4},
        ),
        (lambda x, y: x // 6 % (y % 7 + 2), lathe.Int(0, 7), lathe.Int(0, 255), {"digit_bits": 1}),
        (lambda x, y: x + 16 == y, lathe.Int(0, 15, 8), lathe.Int(0, 63, 8), {"scheme": "bgv", "layout": "bits"}),
    ],
    ids=["inputs under the LWE key", "other digits", "several sets", "a product of bits", "BGV in bits"],
)
def test_the_default_finds_what_wins_only_after_a_variation(source, x, y, forced):
    function = lathe.function(x=x, y=y)(source)
    default, other = (lathe.compile(function, **each).report.predicted_seconds for each in ({}, forced))
    assert default <= 1.1 * other
