"""A batched graph gives, for each case, what the graph gives for that case alone."""

from itertools import combinations

import numpy as np
import pytest

from lathe import InputError, Int
from lathe.compiler.graph import Graph, evaluate
from lathe.compiler.graph.arithmetic import ALONG_AXIS, REDUCTIONS
from lathe.compiler.graph.batching import batched

BODY = Graph(
    inputs={"carry": Int(0, 0, (2,)), "x": Int(0, 0, (2,)), "fixed": Int(0, 0)},
    nodes={"product": {"op": "mul", "args": ["carry", "x"]}, "next": {"op": "add", "args": ["product", "fixed"]}},
    outputs={"next": "next", "product": "product", "fixed": "fixed"},
)
VECTORS_AND_MATRICES = [(3,), (3, 3), (2, 3, 3)]
CASES = [
    ("where", [(), (2, 1), (3,)], {}),
    ("lookup", [(2,)], {"table": "t"}),
    ("assume", [(2,)], {"low": -2, "high": 1}),
    *((op, [(2, 3)], axes) for op in sorted(REDUCTIONS) for axes in ({}, {"axes": [-2]})),
    ("sum", [()], {}),
    *((op, [(2, 3)], axis) for op in sorted(ALONG_AXIS) for axis in ({}, {"axis": 0})),
    *(("matmul", [a, b], {}) for a in VECTORS_AND_MATRICES for b in VECTORS_AND_MATRICES),
    ("correlate", [(4, 3), (2, 2)], {}),
    *(("index", [array, index], {}) for array in [(2,), (3, 2)] for index in [(), (4, 1)]),
    *(("choose", [(2, 4, 3), index], {}) for index in [(), (4, 1)]),
    *(("gather", [(2, 2), ()], {"indices": indices}) for indices in (4, [[0, 2], [1, 3]], [4, 0, 1])),
    ("reshape", [(2, 3)], {"shape": [6]}),
    ("view", [(2, 3)], {"offset": 2, "shape": [3, 2], "strides": [-1, 3]}),
    *(("transpose", [(2, 3, 4)], axes) for axes in ({}, {"axes": [-1, 0, 1]})),
    *(("concatenate", [(2, 3), (2, 3)], axis) for axis in ({}, {"axis": -1})),
    ("scan", [(2,), (4, 2), ()], {"body": "b", "carries": 1, "sliced": 1, "length": 4}),
]


def one_node(op, shapes, fields):
    inputs = {f"x{at}": Int(-2, 1, shape) for at, shape in enumerate(shapes)}
    results = {f"y{at}": {"op": "result", "args": ["y"], "index": at} for at in range(3 * (op == "scan"))}
    return Graph(
        inputs=inputs,
        tables={"t": {"start": -2, "values": [5, 3, 8, 1]}},
        bodies={"b": BODY},
        nodes={"y": {"op": op, "args": list(inputs), **fields}, **results},
        outputs={name: name for name in results or ["y"]},
    )


@pytest.mark.parametrize(("op", "shapes", "fields"), CASES)
def test_each_operation_with_each_choice_of_batched_inputs(op, shapes, fields):
    graph, chance = one_node(op, shapes, fields), np.random.default_rng(0)
    for names in (names for count in range(len(shapes) + 1) for names in combinations(graph.inputs, count)):
        wide = batched(graph, 5, names)
        values = {name: chance.integers(-2, 2, declared.shape) for name, declared in wide.inputs.items()}
        cases = [{name: value[at] if name in names else value for name, value in values.items()} for at in range(5)]
        for output, found in evaluate(wide, values).items():
            assert found.tolist() == [evaluate(graph, case)[output].tolist() for case in cases]


def test_regular_reads_list_no_positions():
    graph = batched(one_node("gather", [(2, 2), ()], {"indices": [[0, 2], [1, 3]]}), 100_000)
    assert len(graph.model_dump_json()) < 2000


def test_an_assumption_is_checked_in_every_case():
    with pytest.raises(InputError, match=r"element \[2\] is 1"):
        evaluate(batched(one_node("assume", [()], {"low": -2, "high": 0}), 3), {"x0": [0, 0, 1]})


@pytest.mark.parametrize(("size", "names", "message"), [(0, None, "1 case or more"), (2, ["z"], "unknown input 'z'")])
def test_bad_requests_are_refused(size, names, message):
    with pytest.raises(InputError, match=message):
        batched(one_node("neg", [()], {}), size, names)
