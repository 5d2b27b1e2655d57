"""Nested choices among constants become CMux diagrams. NumPy on the same function is the oracle."""

import numpy as np
import pytest
from support.commands import lathe_command
from support.forests import random_tree

import lathe
from lathe import Int
from lathe.compiler.autotune.forests import diagram_lowerings, has_large_trees
from lathe.compiler.network import Choice
from lathe.compiler.options import Options
from lathe.compiler.program.simulator import simulate
from lathe.compiler.tfhe.codegen import Plan, UnfitError, generate_code
from lathe.compiler.tfhe.diagrams import forest_in
from lathe.errors import InputError


def small(x, y=0):
    return np.where(x[0] < 5, np.where(x[1] >= 9, 3, -2), np.where(x[2] + y == 7, 1, 6))


SQUARES = lathe.table(np.arange(7) ** 2)
FUNCTIONS = {
    "inputs": lambda x, p: small(x),
    "an input that is also added": lambda x, p: small(x) + x[0],
    "computed features": lambda x, p: small(np.stack([x[0] - x[1], 4 * x[2], x[0] * x[2] % 11])),
    "a public term": lambda x, p: small(x, p) * p,
    "wide features": lambda x, p: small(x * 10**9 - 7 * 10**9 + x[::-1]) + np.where(x[0] * 10**9 > 10**10, small(x), 0),
    "wide leaves": lambda x, p: np.where(x[0] > 3, np.where(x[1] < 8, 10**20, -5), 7**20),
    "connectives": lambda x, p: np.where((x[0] < 5) & ~(x[1] > 3) | (x[2] >= 9), np.where(x[1], 1, 2), 3),
    "other conditions": lambda x, p: np.where(x[0] < x[1], np.where(x[2] % 3, 1, 2), 3),
    "steps of one feature": lambda x, p: np.where(x < 2, 5, np.where(x == 9, 0, np.where(x <= 11, 2, 4))),
    "arithmetic on leaves": lambda x, p: (abs(small(x)) * np.array([1, -3]) // 2, small(x) > 2),
    "a table on a tree": lambda x, p: SQUARES[np.maximum(small(x) + small(x[::-1]) - 6, 0)],
    "trees on trees": lambda x, p: small(np.stack([small(x) + small(x[::-1]), x[1], x[0]])),
    "thresholds out of range": lambda x, p: np.where(x < [-9, 6, 99], np.where(x[0] < 4, 1, 2), 3).cumsum(),
    "an assumption": lambda x, p: small(lathe.assume(x, -2, 13)),
    "a scan": lambda x, p: lathe.scan(lambda s, v: ((s + v) % 4, s), small(x) % 4, x)[0],
}


def networks(graph, send):
    for lowering in diagram_lowerings(graph, None, Options(send=send)).lowerings:
        try:
            yield lowering.network(graph)
        except InputError:
            continue


@pytest.mark.parametrize(
    "send", [None, pytest.param({"x": "packed-ggsw"}, marks=pytest.mark.slow)], ids=["lwe", "bits"]
)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_lowering_gives_what_numpy_does(name, send):
    function = lathe.function(x=Int(-2, 13, 3), p=Int(0, 2, secret=False))(FUNCTIONS[name])
    random, built = np.random.default_rng(0), 0
    for network in networks(function.graph, send):
        assert any(isinstance(wire, Choice) for wire in network.wires)
        try:
            graph, built = generate_code(network, Plan()), built + 1
        except UnfitError:
            continue
        for _ in range(6):
            values = {"x": random.integers(-2, 14, 3).astype(object), "p": int(random.integers(3))}
            expected = function(**values)
            found = list(simulate(graph, values).values())
            assert all(map(np.array_equal, found, expected if isinstance(expected, tuple) else [expected]))
    assert built


def nodes(function):
    network = next(networks(function.graph, {"x": "ggsw"}))
    return sum(len(each.nodes) for each in {wire.diagram for wire in network.wires if isinstance(wire, Choice)})


def test_a_comparison_reads_only_the_bits_that_its_threshold_needs():
    def tree(threshold):
        return lathe.function(x=Int(0, 255, 2))(lambda x: np.where(x[0] < 128, np.where(x[1] < threshold, 1, 2), 0))

    assert [nodes(tree(threshold)) for threshold in (128, 96, 97)] == [2, 4, 9]


def test_trees_of_one_shape_share_their_cmuxes():
    one = lathe.function(x=Int(-2, 13, 3))(lambda x: small(x))
    several = lathe.function(x=Int(-2, 13, 3))(lambda x: ((tree := small(x)) * np.arange(1, 6), 1 - tree))
    assert nodes(several) == nodes(one)


@pytest.mark.parametrize(
    "body",
    [
        lambda x: (x < 3).sum(),
        lambda x: np.where(x < 3, x, 0),
        lambda x: np.where(x[0] < 3, np.where(x[1] < 2, x[2], 0), 1),
    ],
)
def test_other_choices_are_no_trees(body):
    assert forest_in(lathe.function(x=Int(0, 7, 3))(body).graph) is None


@pytest.mark.slow
def test_a_forest_of_many_nodes_is_not_rolled_out_of_sight():
    random = np.random.default_rng(0)
    trees = [random_tree(random, 6, 8, 0, 15, lambda: int(random.integers(4))) for _ in range(25)]
    graph = lathe.function(x=Int(0, 15, 8))(lambda x: sum(tree(x) for tree in trees)).graph
    assert len(graph.nodes) > 4096 and has_large_trees(graph)


SOURCE = """import numpy as np, lathe
random = np.random.default_rng(0)
def tree(x, depth):
    if not depth:
        return random.integers(0, 4)
    return np.where(x[random.integers(4)] < random.integers(64), tree(x, depth - 1), tree(x, depth - 1))
@lathe.function(x=lathe.Int(0, 63, 4))
def forest(x):
    return sum(tree(x, 4) for _ in range(8))
"""


def test_the_commands_take_diagrams_with_no_flag(tmp_path):
    source, program = tmp_path / "forest.py", tmp_path / "forest.lathe"
    source.write_text(SOURCE)
    report = lathe_command("compile", source, "-o", program, "--json").json
    assert report["circuit_bootstraps"] == report["blind_rotations"] <= 24 and report["diagram_nodes"] > 200
    assert lathe_command("check", program, "--json").json["log2_p_fail"] == report["log2_p_fail"] <= -128
    lines = lathe_command("explain", program, "--json").json["lines"]
    assert lines[0]["source"] == "forest.py:6" and sum(each["time_share"] for each in lines) == pytest.approx(1)
    assert lathe_command("explain", program, "-o", tmp_path / "forest.svg").status == 0
    assert " in decision diagrams" in lathe_command("compile", program).out
