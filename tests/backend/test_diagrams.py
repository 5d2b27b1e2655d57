"""CMux diagrams under encryption: their results, their noise, and what is refused of a stored one."""

import numpy as np
import pytest
from support.forests import random_tree, toy_forest
from support.sampling import assert_mean
from support.toys import bits

import lathe
from lathe import Int
from lathe.backend.measurement import mean_square, sample_errors
from lathe.backend.runtime import loaded
from lathe.compiler.program import operations as ops
from lathe.compiler.report import predicted_variances
from lathe.compiler.storage import changed
from lathe.optimizer.demand import SOURCES
from lathe.program import Program


def forest(width):
    random = np.random.default_rng(0)
    trees = [random_tree(random, 3, 4, -3, 20, lambda: random.integers(-2, 3, width)) for _ in range(4)]
    return lathe.function(x=Int(-3, 20, 4))(lambda x: sum(tree(x) for tree in trees))


@pytest.mark.parametrize(("form", "width"), [(None, 2), ("glwe", 1), ("ggsw", 40), ("packed-ggsw", 3)])
def test_results_on_any_number_of_threads(form, width):
    function = forest(width)
    program = Program(toy_forest(function, form, size=64))
    keys = program.keygen(allow_insecure=True)
    for x in np.random.default_rng(1).integers(-3, 21, (5, 4)):
        inputs = program.encrypt(keys, x=x)
        one, three = (program.evaluate(keys.evaluation, inputs, threads=threads) for threads in (1, 3))
        assert np.array_equal(program.decrypt(keys, one), function.__wrapped__(x))
        assert bits(one) == bits(three)


@pytest.mark.parametrize("form", [None, "ggsw", "packed-ggsw"])
def test_each_case_of_a_batch_reads_its_own_bits(form):
    function, x = forest(2), np.random.default_rng(2).integers(-3, 21, (70, 4))
    program = Program(toy_forest(function, form, cases=len(x), size=64))
    keys, expected = program.keygen(allow_insecure=True), list(map(function.__wrapped__, x))
    assert np.array_equal(
        program.decrypt(keys, program.evaluate(keys.evaluation, program.encrypt(keys, x=x))), expected
    )
    assert np.array_equal(program.simulate(x=x), expected)


def chain(x, order):
    """At the greatest input, its path has a CMux on a bit that is 1 for each bit of each feature."""
    value = 1
    for feature in order:
        value = np.where(x[feature] == 15, value, 0)
    return value


@lathe.function(x=Int(0, 15, 6))
def shared(x):
    """The trees start on the same features with the same leaves. With no filler, they would share most noise."""
    orders = [(0, 1, 2, *last) for last in ((3, 4), (4, 3), (3, 5), (5, 3), (4, 5), (5, 4))]
    return sum(chain(x, order) for order in orders)


NOISES = {
    "fresh bits": ("ggsw", {"glwe_log2_std": -34, "cbs_base_log": 12, "cbs_level": 2}),
    "the CMux's rounding": ("ggsw", {"cbs_base_log": 14, "cbs_level": 1}),
    "packed bits": ("packed-ggsw", {"glwe_log2_std": -44, "pack_base_log": 8, "pack_level": 5}),
    "the trace's rounding": ("packed-ggsw", {"pack_base_log": 12, "pack_level": 3}),
    "circuit bootstraps": (None, {"glwe_log2_std": -48, "pack_base_log": 9, "pack_level": 4, "lwe_dimension": 16}),
}


@pytest.mark.parametrize("case", NOISES)
def test_measured_variance_of_trees_that_share_their_selectors(case):
    form, changes = NOISES[case]
    program = toy_forest(shared, form, cases=8, size=128, **{"lwe_dimension": 128} | changes)
    assert program.demands.output_noise["out"][0, SOURCES.index("cmux")] == pytest.approx(6 * 20, rel=0.01)
    predicted = predicted_variances(program, None)[0]
    assert_mean(lambda: mean_square(sample_errors(program, 12, 1, 1).outputs) / predicted, 0.55, 1.45)


def test_a_selector_that_a_path_reuses_counts_toward_the_tail():
    def spread(order):
        function = lathe.function(x=Int(0, 15, 6))(lambda x: chain(x, order))
        return toy_forest(function, "ggsw").joint_demand.parts[0].selector_bits

    assert (spread([0, 1, 2, 3, 4, 5]), spread([0, 1, 0, 2, 0, 3])) == (24, 8)


def damaged(op):
    nodes = {column: op.nodes.copy() for column in range(3)}
    nodes[0][0, 0], nodes[1][0, 1], nodes[2][0, 2] = 10**6, len(op.leaves), len(op.leaves) - 1
    yield from (({"nodes": each}, "index is out of range") for each in nodes.values())
    yield {"nodes": op.nodes[:, :2].copy()}, "a selector and two choices"
    yield {"ends": op.ends[::-1].copy()}, "out of order"
    yield {"widths": op.widths * 17}, "1 to 32 values"
    yield {"labels": op.labels[1:]}, "differ in length"


def test_python_and_rust_refuse_damaged_diagrams():
    program = toy_forest(forest(2), "ggsw", size=64)
    [op] = [each for each in program.graph.operations if isinstance(each, ops.CmuxDiagrams)]
    for fields, message in damaged(op):
        operations = tuple(op.model_copy(update=fields) if each is op else each for each in program.graph.operations)
        with pytest.raises(ValueError, match=message):
            changed(program.graph, operations=operations)
        with pytest.raises(lathe.InputError, match=message):
            loaded(program.model_copy(update={"graph": program.graph.model_copy(update={"operations": operations})}))
