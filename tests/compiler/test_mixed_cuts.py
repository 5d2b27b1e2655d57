"""Where a graph is divided between the schemes, and that its stages together compute what it does."""

from itertools import combinations
from random import Random

import numpy as np
import pytest
from support.mixed_toys import cut_with, is_arithmetic, toy_mixed

import lathe
from lathe import Int
from lathe.compiler.analysis.ranges import ranges_of
from lathe.compiler.graph import evaluate
from lathe.compiler.mixed import cuts
from lathe.compiler.mixed.stages import stages_of
from lathe.errors import InputError, NoSolutionError

STEPS = (
    lambda a, b: a * b,
    lambda a, b: a + b,
    lambda a, b: a - 2 * b[::-1],
    lambda a, b: a @ b + a,
    lambda a, b: (a > b).astype(int),
    lambda a, b: (a < 3).astype(int),
    lambda a, b: np.clip(a, -2, 1),
)


def random_program(seed, length):
    """Returns a function in NumPy, its traced form, and inputs. Every product follows a clip, so values stay narrow."""
    chance = Random(seed)
    plan = [(chance.randrange(len(STEPS)), chance.random(), chance.random()) for _ in range(length)]

    def plain(x, y, p):
        values = [x, y + p, x * y, (x > y).astype(int)]
        for step, *picks in plan:
            a, b = (values[int(pick**0.5 * len(values))] for pick in picks)
            values.append(STEPS[step](*((np.clip(a, -2, 1), y) if step in (0, 3) else (a, b))))
        return tuple(np.clip(each, -1, 1) if at % 2 else each * x for at, each in enumerate(values[-3:]))

    declared = {"x": Int(-3, 4, shape=5), "y": Int(0, 3, shape=5), "p": Int(-1, 1, secret=False)}
    draws = np.random.default_rng(seed)
    values = {name: draws.integers(each.low, each.high + 1, each.shape) for name, each in declared.items()}
    return plain, lathe.function(**declared)(plain), values


def test_the_stages_of_any_cut_compute_what_the_graph_does():
    counts = set()
    for seed in range(60):
        (plain, function, values), chance = random_program(seed, 8), Random(seed)
        graph, ranges = function.graph, ranges_of(function.graph)
        cut = cut_with(graph, lambda node: chance.random() < 0.5)  # noqa: B023  (it is called at once)
        if not cut.packed or any(len(set(ranges.hull(name))) == 1 for name in graph.order if ranges.is_secret(name)):
            continue
        (stages, passages), known = stages_of(graph, ranges, cut), dict(values)
        for stage in stages:
            known |= evaluate(stage.graph, {name: known[name] for name in stage.graph.inputs})
        assert all(np.array_equal(known[name], each) for name, each in zip(graph.outputs, plain(**values), strict=True))
        assert all(stages[each.source].is_packed != stages[each.target].is_packed for each in passages)
        counts.add(len(stages))
    assert {3, 4, 5, 6} <= counts


CONSTANT = (5, 6, 9)
"""These seeds give a value that cannot vary, such as `a > a`. The compiler proposes no cut across such a value, and one
that a test forces is refused.
"""


@pytest.mark.slow
@pytest.mark.parametrize("seed", CONSTANT)
def test_a_cut_across_a_constant_is_refused_with_its_line(seed):
    with pytest.raises(NoSolutionError, match=r"test_mixed_cuts.py:\d+: .* can vary"):
        toy_mixed(random_program(seed, 3)[1], lambda node: is_arithmetic(node) or node.op == "view")


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 14) if seed not in CONSTANT)]
)
def test_random_programs_simulate_as_numpy_computes_them(seed):
    plain, function, values = random_program(seed, 3)
    program = toy_mixed(function, lambda node: is_arithmetic(node) or node.op == "view")
    assert program.report.crossings
    assert all(map(np.array_equal, program.simulate(**values), plain(**values)))


def test_the_first_cut_is_the_cheapest_of_all():
    @lathe.function(x=Int(-128, 127, shape=(300, 8)), y=Int(-128, 127, shape=8), z=Int(0, 255, shape=300))
    def weighed(x, y, z):
        near = x @ y > 100
        return (near * z * z).sum() > 5000, z[0] * y[0]

    graph, ranges = weighed.graph, ranges_of(weighed.graph)
    first = cuts.proposed_cuts(graph, ranges)[0]
    names = [name for name in graph.order if ranges.is_secret(name) and name not in first.free]
    prices = {name: cuts._prices(graph, ranges, name, set(graph.inputs)) for name in names}
    readers = {name: [other for other in names if name in graph.nodes[other].names] for name in names}
    every = (frozenset(each) for count in range(len(names) + 1) for each in combinations(names, count))
    assert first.seconds == pytest.approx(
        min(cuts._priced(prices, readers, each, first.free).seconds for each in every)
    )
    assert [stage.is_packed for stage in stages_of(graph, ranges, first)[0]] == [True, False, True, False]


def test_a_comparison_of_a_secret_inner_product_is_mixed_unasked():
    x, y = np.random.default_rng(0).integers(-128, 128, (2, 24))
    program = lathe.compile(lathe.function(x=Int(-128, 127, 24), y=Int(-128, 127, 24))(lambda x, y: x @ y > 1000))
    report = program.report
    assert (report.scheme, report.products, [each.to for each in report.crossings]) == ("mixed", 1, ["lwe"])
    assert report.blind_rotations < 10 and report.security_bits >= 128 and report.log2_p_fail <= -128
    assert report.log2_p_fail == pytest.approx(np.logaddexp2.reduce([s.log2_p_fail for s in report.parameter_sets]))
    assert report.predicted_seconds > sum(each.predicted_seconds for each in report.parameter_sets)
    assert (program.simulate(x=x, y=y), program.simulate(x=x, y=x)) == (x @ y > 1000, 1)
    assert lathe.check(program).ok and lathe.check(program.client).scheme == "mixed"


def test_what_cannot_be_mixed_is_refused():
    square = lathe.function(x=Int(0, 9))(lambda x: x + 1)
    with pytest.raises(NoSolutionError, match="gains from both BGV and TFHE"):
        lathe.compile(square, scheme="mixed")
    with pytest.raises(InputError, match="never"):
        lathe.compile(lathe.function(x=Int(0, 9))(lambda x: lathe.assume(x * x, 90, 99) > 95), scheme="mixed")
