import json
import re
from pathlib import Path

import pytest

from lathe.compiler.frontends import dump_graph, load_graph, parse_graph
from lathe.compiler.graph import evaluate
from lathe.compiler.graph.node import _SIGNATURES
from lathe.errors import InputError

MANUAL = Path(__file__).parents[2] / "docs" / "reference" / "json-graph.md"

# Files like this one are kept by users, so it must read, and mean the same, in every later version.
VERSION_1 = """{
  "format": "lathe-graph", "version": 1, "name": "kept",
  "outputs": {"total": "shifted", "echo": "x"},
  "nodes": {
    "shifted": {"op": "add", "args": ["total", 1000000000000000000000000], "source": "kept.py:3"},
    "total": {"op": "matmul", "args": ["squares", "weights"]},
    "squares": {"op": "lookup", "args": ["x"], "table": "square", "outside": "clamp"},
    "weights": {"op": "constant", "value": {"shape": [2], "type": "int16", "base64": "LAH//w=="}}
  },
  "tables": {"square": {"start": -1, "values": [1, 0, 1, 4]}},
  "inputs": {"x": {"low": -1, "high": 2, "shape": [2], "secret": true}},
  "returns": "dict",
  "lines": {"kept.py:3": "return total + 10**24"}
}"""


def document(nodes, **fields):
    inputs = {"x": {"low": 0, "high": 3, "shape": [2]}}
    base = {"format": "lathe-graph", "version": 1, "inputs": inputs, "nodes": nodes, "outputs": {"out": "a"}}
    return json.dumps(base | fields)


def node(op, *args, **fields):
    return {"a": {"op": op, "args": args, **fields}}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_version_1_file_reads(tmp_path, encoding):
    (tmp_path / "kept.json").write_text(VERSION_1.replace('"high": 2', '"high": 2.0'), encoding, newline="\r\n")
    graph = load_graph(tmp_path / "kept.json")
    outputs = {name: array.tolist() for name, array in evaluate(graph, {"x": [2, -1]}).items()}
    assert list(outputs.items()) == [("total", 10**24 + 1199), ("echo", [2, -1])]
    assert parse_graph(dump_graph(graph)) == graph


def test_the_manual_has_a_working_example_and_every_operation():
    text = MANUAL.read_text()
    graph = parse_graph(re.search(r"```json\n(.*?)```", text, re.DOTALL)[1])
    assert evaluate(graph, {"x": [1, 0, 7, 3], "bias": 2})["out"] == 6
    assert [op for op in _SIGNATURES if f"`{op}`" not in text] == []


def test_a_long_chain_in_reverse_order_needs_no_recursion():
    nodes = {"a" if i == 5000 else f"n{i}": {"op": "add", "args": [f"n{i - 1}", 1]} for i in range(5000, 0, -1)}
    graph = parse_graph(document(nodes | {"n0": {"op": "sum", "args": ["x"]}}))
    assert evaluate(graph, {"x": [1, 2]})["out"] == 5003


NEG = node("neg", "x")
BAD = {
    "not valid JSON": VERSION_1[:100],
    "nested too deeply": "[" * 100_000,
    "not a graph": '{"x": 3}',
    "version 1, and this one has version 2": document(NEG, version=2, novelty=1),
    "field 'ouputs': unknown field": document(NEG, ouputs={}),
    "a is given twice": document(NEG).replace('"nodes": {', '"nodes": {"a": {},'),
    "node 'a': unknown operation 'xorr'; did you mean 'xor'?": document(node("xorr", "x", "x")),
    "node 'a': 'add' takes 2 in 'args', but has 1": document(node("add", "x")),
    "node 'a': 'neg' has no field 'axes'": document(node("neg", "x", axes=[0])),
    "node 'a': 'lookup' needs the field 'table'": document(node("lookup", "x")),
    "node 'a' reads the table 't'": document(node("lookup", "x", table="t")),
    "node 'a' reads 'y', which is neither": document(node("neg", "y")),
    "output 'out' is 'a', which is neither": document({}),
    "'x' names both an input and a node": document(NEG | {"x": {"op": "neg", "args": [1]}}),
    "cycle: a reads b reads a": document(node("neg", "b") | {"b": {"op": "neg", "args": ["a"]}}),
    "cycle: b reads b": document(NEG | {"b": {"op": "neg", "args": ["b"]}}),
    "node 'a', field 'args.1': an argument must be a name or an integer": document(node("add", "x", 1.5)),
    "node 'a': 'matmul' cannot take shapes (2,) and ()": document(node("matmul", "x", 1)),
    "node 'a': 'reshape' with shape (3,) cannot take shapes (2,)": document(node("reshape", "x", shape=[3])),
    "node 'a': 'sum' with axes (1,) cannot take": document(node("sum", "x", axes=[1])),
    "node 'a': 'indices' must lie in 0..1": document(node("gather", "x", indices=[2])),
    "node 'a', field 'value': the array has rows of different lengths": document(node("constant", value=[[1], 2])),
    "field 'value.type'": document(node("constant", value={"shape": [1], "type": "float64", "base64": ""})),
    "node 'a', field 'value': cannot reshape": document(
        node("constant", value={"shape": [1], "type": "int8", "base64": ""})
    ),
    "table 't': a table's values must be a flat list": document(NEG, tables={"t": {"values": []}}),
    "input 'x': the range 1..0 is empty": document(NEG, inputs={"x": {"low": 1, "high": 0}}),
    "input 'x', field 'high': this field is missing": document(NEG, inputs={"x": {"low": 1}}),
    "input 'x', field 'low': expected an integer": document(NEG, inputs={"x": {"low": "1", "high": 2}}),
    "input 'x', field 'secrte': unknown field": document(NEG, inputs={"x": {"low": 1, "high": 2, "secrte": False}}),
    "over the limit of 268,435,456 elements": document(NEG, inputs={"x": {"low": 0, "high": 1, "shape": [10**9]}}),
    "more than 8192 bits": document(NEG).replace('"high": 3', '"high": ' + "9" * 100_000),
    "scalar steps": document(node("matmul", "x", "x"), inputs={"x": {"low": 0, "high": 1, "shape": [2**14, 2**14]}}),
    "the inputs and outputs have": document(
        NEG, inputs={"x": {"low": 0, "high": 1, "shape": [2**26]}}, outputs=dict.fromkeys("abcdefghijklmnopq", "x")
    ),
    "1.23E+15 may have been rounded": document(NEG).replace('"high": 3', '"high": 1.23E+15'),
    "line 1, column 1: remove the code fence": f"```json\n{VERSION_1}\n```",
    "'returns' is 'single', but there are 2": document(NEG, returns="single", outputs={"a": "a", "b": "x"}),
}


@pytest.mark.parametrize("message", BAD)
def test_a_malformed_graph_gets_one_line(tmp_path, message):
    (tmp_path / "bad.json").write_text(BAD[message])
    with pytest.raises(InputError, match=rf"\Abad\.json: .*{re.escape(message)}.*\Z"):
        load_graph(tmp_path / "bad.json")
