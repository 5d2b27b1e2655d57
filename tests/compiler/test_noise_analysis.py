"""The weight of each noise source in a program's outputs, against what can be worked out by hand."""

import numpy as np
import pytest

import lathe
from lathe.compiler.network import Strategy
from lathe.compiler.program.demands import Demands, extended
from lathe.compiler.tfhe.codegen import Plan, generate_code
from lathe.compiler.tfhe.lowering import lower
from lathe.optimizer.demand import SOURCES
from lathe.optimizer.operators import Rounding

DIGIT = lathe.Int(0, 7)
F, G = lathe.table([0, 3, 1, 2, 2, 0, 3, 1]), lathe.table([1, 0, 3, 3, 0, 2, 1, 2])


def demands(function, **inputs):
    return Demands(generate_code(lower(lathe.function(**inputs)(function).graph, Strategy(4, 16)), Plan()))


def weight(source, function, **inputs):
    return demands(function, **inputs).output_noise["out"][:, SOURCES.index(source)].max()


def test_independent_noises_add_as_variances_and_one_noise_as_deviations():
    assert weight("large_input", lambda x: x[0] + 3 * x[1], x=lathe.Int(0, 7, shape=2)) == 1 + 9
    assert weight("large_input", lambda x: x[0] + x[0] + x[0] + x[1], x=lathe.Int(0, 7, shape=2)) == 9 + 1
    assert weight("large_input", lambda x: (x[0] + x[1]) - x[1], x=lathe.Int(0, 7, shape=2)) == 1


def test_an_input_that_a_stored_graph_reads_twice_is_one_noise():
    graph = generate_code(lower(lathe.function(x=DIGIT, y=DIGIT)(lambda x, y: x + y).graph, Strategy(4, 16)), Plan())
    operations = [op.model_copy(update={"name": "x"}) if op.op == "input" else op for op in graph.operations]
    twice = graph.model_copy(update={"operations": tuple(operations)})
    assert Demands(twice).output_noise["out"][0, SOURCES.index("large_input")] == 4


def test_bootstraps_of_different_ciphertexts_are_independent():
    assert weight("bootstrap_key", lambda x, y: F[x] + G[y], x=DIGIT, y=DIGIT) == 2


def test_bootstraps_of_one_mask_are_taken_to_be_correlated():
    """The two arguments differ only by a public value, which is added to the body."""
    shifts = lathe.Int(0, 1, shape=2, secret=False)
    found = weight("bootstrap_key", lambda x, p: F[x + p[0]] + F[x + p[1]], x=lathe.Int(0, 6), p=shifts)
    assert found == 4


def test_a_public_factor_counts_at_its_worst_and_never_cancels():
    factor = lathe.Int(-5, 3, secret=False)
    found = weight(
        "large_input", lambda x, p, q: p * x[0] - q * x[0] + x[1], x=lathe.Int(0, 99, shape=2), p=factor, q=factor
    )
    assert found == (5 + 5) ** 2 + 1


def test_rows_that_public_weights_could_make_equal_are_correlated():
    table = lathe.table(np.random.default_rng(0).integers(0, 4, 15))
    weights = lathe.Int(-1, 1, shape=(7, 3), secret=False)
    found = weight("bootstrap_key", lambda x, w: table[x @ w + 7].sum(), x=lathe.Int(0, 1, shape=7), w=weights)
    assert found == 3**2


def test_every_rotation_and_every_output_is_counted():
    demand = demands(lambda x: F[x], x=lathe.Int(0, 7, shape=50)).demand(None)
    assert sorted(check.count for check in demand.checks) == [50, 50]
    assert demand.work["rotation"] == demand.work["key_switch"] == 50


def test_many_different_variances_are_rounded_up_to_a_few():
    factors = np.arange(1, 400)
    analysis = demands(lambda x, y: x * factors + y, x=lathe.Int(0, 1, shape=399), y=lathe.Int(0, 999))
    checks, source = analysis.demand(None).checks, SOURCES.index("large_input")
    assert len(checks) <= 24
    bounds = np.sort(np.repeat([check.noise[source] for check in checks], [check.count for check in checks]))
    exact = factors**2 + 1.0
    assert (bounds >= exact * (1 - 1e-9)).all()
    assert bounds == pytest.approx(exact, abs=exact.max() / 16)
    assert bounds.max() == pytest.approx(exact.max())


def test_vertical_packings_are_correlated_only_where_they_may_start_alike():
    table, bits = lathe.table(np.random.default_rng(0).integers(0, 4, (64, 16))), 10

    def selector_weight(shape):
        inputs = {"a": lathe.Int(0, 63, shape=shape), "b": lathe.Int(0, 15, shape=5)}
        network = lower(lathe.function(**inputs)(lambda a, b: table[a, b].sum()).graph, Strategy(8, 8, 8, 8))
        return Demands(generate_code(network, Plan(widest=0))).output_noise["out"][0, SOURCES.index("selector")]

    assert selector_weight(()) == pytest.approx(bits * 5**2)
    assert selector_weight(5) == pytest.approx(bits * 5)


def test_tensor_products_are_correlated_through_the_factors_that_they_share():
    def traces(function):
        graph = lathe.function(x=lathe.Int(0, 3, shape=3))(function).graph
        built = generate_code(lower(graph, Strategy(tensor=True)), Plan())
        modulus = built.outputs["out"].port.encodings[0].modulus
        return Demands(built).output_noise["out"][0, SOURCES.index("tensor")] / (modulus**2 + 1)

    assert traces(lambda x: x[0] * x[1]) == pytest.approx(1 + 1, rel=1e-3)
    assert traces(lambda x: x[0] * x[0]) == pytest.approx(2**2, rel=1e-3)
    assert traces(lambda x: x[0] * x[1] + x[0] * x[2]) == pytest.approx(2**2 + 1 + 1, rel=1e-3)


def test_extending_an_analysis_gives_that_of_the_extended_graph():
    def extend(plain):
        return Rounding(plain.boxes, 4, 1)

    plain = demands(lambda x, y: F[G[x] + G[y]] * (x > 5), x=DIGIT, y=DIGIT)
    found, fresh = (each.demand(None) for each in (plain.extending(extend), Demands(extended(plain.graph, extend))))
    assert found.extends and not plain.demand(None).extends
    assert (found.work, found.least_size) == (fresh.work, fresh.least_size)
    for ours, theirs in zip(found.checks, fresh.checks, strict=True):
        assert (ours.margin, ours.slack, ours.count, *ours.noise) == (
            theirs.margin,
            theirs.slack,
            theirs.count,
            *theirs.noise,
        )
