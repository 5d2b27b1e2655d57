import numpy as np
import pytest
from pydantic import BaseModel

from lathe.compiler.graph import Array, Graph, Int, Node, Table, check_inputs, evaluate, present
from lathe.errors import InputError

INPUTS = {"x": Int(0, 7, shape=(2, 2)), "big": Int(-(2**100), 2**100, secret=False)}
GOOD = {"x": [[0, 1], [2, 7]], "big": -(2**100)}


def run(op, *arguments, **fields):
    nodes = {f"a{i}": Node(op="constant", value=Array(argument)) for i, argument in enumerate(arguments)}
    nodes["result"] = Node(op=op, args=tuple(nodes), **fields)
    tables = {"t": Table(start=-1, values=Array([5, 2**70, 7]))}
    return evaluate(Graph(inputs={}, nodes=nodes, tables=tables, outputs={"out": "result"}), {})["out"].tolist()


def test_a_declaration_takes_numpy_integers_and_a_bare_length():
    assert Int(np.int8(-1), np.uint64(2**63), 3) == Int(-1, 2**63, shape=[3])
    assert type(Int(np.int8(-1), 1).low) is int


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((3, 2), "3..2 is empty"),
        ((0, 2.5), "takes integers"),
        ((0, 1, (2, 0)), "1 or more"),
        ((0, 1, (2**15, 2**14)), "over the limit"),
        ((0, 2**9000), "8192 bits"),
        ((0, 1, (), "no"), "True or False"),
    ],
)
def test_bad_declarations(arguments, message):
    with pytest.raises(InputError, match=message):
        Int(*arguments)


def test_a_graph_can_be_a_field_of_another_model():
    class Holder(BaseModel):
        graph: Graph
        declared: Int

    table = Table(values=Array(np.arange(5000) - 200))
    nodes = {"y": Node(op="lookup", args=("x",), table="t"), "z": Node(op="add", args=("y", 2**90))}
    holder = Holder(
        graph=Graph(inputs=INPUTS, tables={"t": table}, nodes=nodes, outputs={"z": "z"}), declared=Int(0, 1)
    )
    stored = Holder.model_validate_json(holder.model_dump_json())
    assert stored == holder
    assert evaluate(stored.graph, GOOD)["z"][1, 1] == 2**90 - 193


@pytest.mark.parametrize(
    "x", [[[0, 1], [1, 1]], np.array([[0, 1], [1, 1]], dtype=np.uint64), [(False, True), [1.0, np.int8(1)]]]
)
def test_inputs_become_python_integers(x):
    checked = check_inputs(INPUTS, GOOD | {"x": x})
    assert checked["x"].tolist() == [[0, 1], [1, 1]]
    assert {type(item) for array in checked.values() for item in array.flat} == {int}
    assert checked["big"].shape == ()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"x": GOOD["x"]}, "no value for input big"),
        (GOOD | {"y": 1}, "unknown input 'y': the inputs are x, big"),
        (GOOD | {"x": 3}, "input x must be an array of shape (2, 2), but is a single integer"),
        (GOOD | {"big": [3]}, "input big must be a single integer, but is an array of shape (1,)"),
        (GOOD | {"x": [[0, 1], [2]]}, "input x has rows of different lengths"),
        (GOOD | {"x": [[0, 1], [8, 0]]}, "input x[1, 0] is 8, outside its range 0..7"),
        (GOOD | {"x": [[0, 1.5], [1, 0]]}, "input x[0, 1] is 1.5, which is not an integer"),
        (GOOD | {"x": [[0, "1"], [1, 0]]}, "input x[0, 1] is '1', which is not an integer"),
        (GOOD | {"big": float("nan")}, "input big is nan, which is not an integer"),
        (GOOD | {"big": None}, "input big is None, which is not an integer"),
        (GOOD | {"big": 1e17}, "input big is 1e+17, which is a float too large to be exact"),
        (GOOD | {"big": np.float32(2**25)}, "input big is 33554432.0, which is a float too large to be exact"),
    ],
)
def test_bad_inputs(values, message):
    with pytest.raises(InputError) as error:
        check_inputs(INPUTS, values)
    assert str(error.value) == message


def test_outputs_are_presented_as_the_source_returned_them():
    scalar, small, large = (np.array(value, dtype=object) for value in (2**80, [1, -2], [1, 2**63]))
    assert present("single", {"out": scalar}) == 2**80
    assert [array.dtype for array in present("tuple", {"out0": small, "out1": large})] == [np.int64, object]
    assert present("dict", {"a": scalar}) == {"a": 2**80}


@pytest.mark.parametrize(
    ("op", "arguments", "fields", "expected"),
    [
        ("mul", [2**62, 2**62], {}, 2**124),
        ("max", [2**70, -1], {}, 2**70),
        ("where", [[0, -3], 2**64, -1], {}, [-1, 2**64]),
        ("floordiv", [[-7, 7, 7], [2, -2, 0]], {}, [-4, -4, 0]),
        ("mod", [[-7, 7, 7], [2, -2, 0]], {}, [1, -1, 7]),
        ("rshift", [-5, 2**40], {}, -1),
        ("lookup", [[0, -1]], {"table": "t"}, [2**70, 5]),
        ("lookup", [[-9, 2**80]], {"table": "t", "outside": "clamp"}, [5, 7]),
        ("index", [[[1, 2], [3, 4]], [-1, 0]], {}, [[3, 4], [1, 2]]),
        ("gather", [[1, 2], 9], {"indices": [[2, 0]]}, [[9, 1]]),
        ("reshape", [[1, 2]], {"shape": (2, 1)}, [[1], [2]]),
        ("transpose", [[[1, 2]]], {}, [[1], [2]]),
        ("concatenate", [[[1]], [[2]]], {"axis": -1}, [[1, 2]]),
        ("sum", [[[1, 2], [3, 4]]], {"axes": (0,)}, [4, 6]),
        ("product", [[2**40, 2**40, -1]], {}, -(2**80)),
        ("smallest", [[[1, 2], [3, 0]]], {"axes": (-1,)}, [1, 0]),
        ("matmul", [[2**40, 1], [2**40, 1]], {}, 2**80 + 1),
    ],
)
def test_operations_are_exact(op, arguments, fields, expected):
    assert run(op, *arguments, **fields) == expected


@pytest.mark.parametrize(
    ("op", "arguments", "fields", "message"),
    [
        ("lookup", [2], {"table": "t"}, "the index is 2, outside -1..1"),
        ("index", [[1, 2], -3], {}, "the index is -3, outside -2..1"),
        ("lshift", [1, -1], {}, "shift count can be -1"),
        ("pow", [2, -1], {}, "exponent can be -1"),
        ("pow", [3, 10**12], {}, "8192 bits"),
        ("lshift", [3, 10**12], {}, "8192 bits"),
        ("mul", [2**5000, 2**5000], {}, "8192 bits"),
        ("product", [[2**5000] * 5000], {}, "8192 bits"),
    ],
)
def test_undefined_and_oversized_results_name_their_node(op, arguments, fields, message):
    with pytest.raises(InputError, match=f"node 'result': .*{message}"):
        run(op, *arguments, **fields)
