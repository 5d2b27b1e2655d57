"""The last check of a program against its source, when the source has assumptions."""

from random import Random
from types import SimpleNamespace

import numpy as np
import pytest

import lathe
from lathe import Int
from lathe.compiler.autotune.sampling import Repair, drawn
from lathe.compiler.autotune.verification import verified
from lathe.compiler.graph import Graph
from lathe.compiler.graph.node import Node

CASES = {
    "few votes": (Int(0, 1, 200), lambda x: x.sum(), 0, 12),
    "an exact sum": (Int(-99, 99, 50), lambda x: x.sum(), 3001, 3001),
    "one-hot rows": (Int(0, 1, (6, 10)), lambda x: x.sum(axis=1), 1, 1),
    "every element": (Int(0, 255, 1000), lambda x: x, 100, 107),
    "near words": (Int(0, 2**64 - 1, 2), lambda x: x[0] - x[1], 5, 6),
    "a product": (Int(-1000, 1000, 2), lambda x: x[0] * x[1], 90, 99),
    "a norm": (Int(-127, 127, 64), lambda x: (x * x).sum(), 1, 400),
    "sorted": (Int(0, 255, 8), lambda x: x[1:] - x[:-1], 0, 255),
    "a long sum": (Int(0, 1, 200_000), lambda x: x.sum(), 0, 12),
}


@pytest.mark.parametrize("name", CASES)
def test_samples_are_moved_until_they_keep_the_assumption(name):
    declared, value, low, high = CASES[name]
    graph, chance = lathe.function(x=declared)(lambda x: lathe.assume(value(x), low, high)).graph, Random(0)
    x = Repair(graph, chance).kept({"x": drawn(declared, chance, False)})["x"]
    assert declared.low <= x.min() and x.max() <= declared.high
    assert low <= np.min(value(x)) and np.max(value(x)) <= high


def test_assumptions_in_a_loop_and_bounds_for_each_element_are_kept_too():
    steps = {"sum": Node(op="add", args=("total", "item")), "next": Node(op="assume", args=("sum",), low=0, high=10)}
    body = Graph(inputs={"total": Int(0, 10), "item": Int(0, 200)}, nodes=steps, outputs={"total": "next"})
    nodes = {
        "loop": Node(op="scan", args=(0, "x"), body="step", carries=1, sliced=1, length=6),
        "pair": Node(op="assume", args=("y",), **Int([5, 900], [6, 901]).ends),
    }
    inputs, chance = {"x": Int(0, [9, 3, 9, 9, 200, 9]), "y": Int(0, 999, 2)}, Random(0)
    graph = Graph(inputs=inputs, bodies={"step": body}, nodes=nodes, outputs={"pair": "pair"})
    found = Repair(graph, chance).kept({name: drawn(each, chance, False) for name, each in graph.inputs.items()})
    assert sum(found["x"]) <= 10 and found["x"][1] <= 3 and found["y"][0] in (5, 6) and found["y"][1] in (900, 901)


def verdict(threshold):
    return lathe.function(votes=Int(0, 1, 200))(lambda votes: lathe.assume(votes.sum(), 0, 12) > threshold)


def test_a_wrong_program_is_caught_though_no_uniform_sample_keeps_its_assumption():
    program = lathe.compile(verdict(6), scheme="tfhe")._compiled
    assert verified(verdict(6).graph, program) is program
    for threshold in (-1, 12):
        with pytest.raises(lathe.LatheError, match="wrongly"):
            verified(verdict(threshold).graph, program)


def test_where_no_input_keeps_the_assumptions_the_other_outputs_are_still_tested(monkeypatch):
    monkeypatch.setattr("lathe.compiler.autotune.sampling.MOST_MOVES", 50)

    def function(step):
        def never(x, y):
            return {"bound": lathe.assume(x * x % 4, 2, 3) + 1, "free": y + step}

        return lathe.function(x=Int(0, 2**40), y=Int(0, 7))(never)

    class Program:
        inputs, graphs = function(1).graph.inputs, [SimpleNamespace(operations=(), total_rows=len)]
        crossings = ()

        def simulate(self, values):
            return {"bound": np.array(0), "free": values["y"] + 1}

    with pytest.warns(UserWarning, match="no test input was found .* its output bound was not tested"):
        verified(function(1).graph, Program())
    with pytest.raises(lathe.LatheError, match="wrongly"):
        verified(function(2).graph, Program())


def test_a_graph_that_is_rolled_wrongly_is_caught(monkeypatch):
    def sum_of(count):
        return lathe.function(x=Int(1, 3, 20000))(lambda x: x[:count].sum())

    monkeypatch.setattr("lathe.compiler.compile.rolled", lambda _: sum_of(19999).graph)
    monkeypatch.setattr("lathe.compiler.compile.is_quick_to_simulate", lambda _: False)
    with pytest.raises(lathe.LatheError, match="wrongly"):
        lathe.compile(sum_of(20000))
