"""Scans and strided views in the JSON graph."""

import json

import numpy as np
import pytest

import lathe
from lathe.compiler.frontends import dump_graph, parse_graph
from lathe.compiler.graph import Graph, Int, Node, evaluate
from lathe.compiler.graph.assumptions import assumed_part, list_assumptions
from lathe.compiler.graph.inlining import with_scans_unrolled
from lathe.errors import InputError

ROWS = np.array([[1, 2], [3, 0], [2, 2]])


def running(body_nodes=None, **scan):
    """A running sum of k times each row. Its body declares ranges that are false."""
    body = {
        "inputs": {"s": {"low": 0, "high": 0}, "row": {"low": 0, "high": 0, "shape": [2]}, "k": {"low": 0, "high": 0}},
        "nodes": {
            "scaled": {"op": "mul", "args": ["row", "k"]},
            "total": {"op": "sum", "args": ["scaled"]},
            "next": {"op": "add", "args": ["s", "total"]},
            **(body_nodes or {}),
        },
        "outputs": {"s": "next", "before": "s", "scaled": "scaled"},
    }
    loop = {"op": "scan", "body": "step", "args": [1, "x", 2], "carries": 1, "sliced": 1, "length": 3} | scan
    results = {f"r{i}": {"op": "result", "args": ["loop"], "index": i} for i in range(3)}
    return {
        "format": "lathe-graph",
        "version": 1,
        "inputs": {"x": {"low": 0, "high": 3, "shape": [3, 2]}},
        "bodies": {"step": body},
        "nodes": {"loop": loop, **results},
        "outputs": {name: name for name in results},
    }


def listed(outputs):
    return [np.asarray(value).tolist() for value in outputs.values()]


EXPECTED = [21, [1, 7, 13], (2 * ROWS).tolist()]


def test_a_scan_evaluates_unrolls_and_survives_json():
    graph = parse_graph(json.dumps(running()))
    flat = with_scans_unrolled(graph)
    assert parse_graph(dump_graph(graph)) == graph
    assert not flat.bodies
    assert with_scans_unrolled(graph, names=()) is graph
    assert listed(evaluate(graph, {"x": ROWS})) == listed(evaluate(flat, {"x": ROWS})) == EXPECTED


@pytest.mark.parametrize("scheme", ["tfhe", "bgv"])
def test_a_scan_compiles_without_believing_its_body(tmp_path, scheme):
    (path := tmp_path / "graph.json").write_text(json.dumps(running()))
    assert listed(lathe.compile(path, scheme=scheme).simulate(x=ROWS)) == EXPECTED


def test_an_assumption_in_a_body_is_kept_and_checked():
    graph = parse_graph(json.dumps(running({"small": {"op": "assume", "args": ["s"], "low": 0, "high": 12}})))
    assert [(each.low, each.high) for each in list_assumptions(graph)] == [(0, 12)]
    for checked in (assumed_part(graph), with_scans_unrolled(graph)):
        with pytest.raises(InputError, match="the value is 13"):
            evaluate(checked, {"x": ROWS})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"body": "other"}, "not in 'bodies'"),
        ({"length": 4}, r"its body needs \(4, 2\)"),
        ({"args": [1, "x"]}, "cannot run a body with 3 inputs"),
        ({"args": [1, "x", "loop"]}, "only a 'result' node"),
        ({"length": 0}, "greater than or equal to 1"),
    ],
)
def test_a_malformed_scan_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        parse_graph(json.dumps(running(**change)))


def viewing(**fields):
    nodes = {"t": Node(op="transpose", args=("x",)), "v": Node(op="view", args=("t",), **fields)}
    return Graph(inputs={"x": Int(0, 3, (3, 2))}, nodes=nodes, outputs={"v": "v"})


def test_a_view_reads_the_flattened_argument():
    flat = ROWS.T.ravel()
    for rows in (1, 4):
        found = evaluate(viewing(offset=5, shape=(rows, 3), strides=(0, -2)), {"x": ROWS})["v"]
        assert found.tolist() == [flat[5::-2].tolist()] * rows
    with pytest.raises(ValueError, match=r"must read within 0\.\.5, but spans -1\.\.5"):
        viewing(offset=5, shape=(4,), strides=(-2,))
