"""Traced code gives what NumPy gives, or is refused: masks, dtypes, aliases, caught refusals and captured values."""

import contextlib
import io
import json
import pickle
import tracemalloc

import numpy as np
import pytest
from numpy import asarray
from support.networks import assert_matches

import lathe
from lathe.compiler.frontends import dump_graph, parse_graph
from lathe.compiler.network import Strategy
from lathe.compiler.tfhe.lowering import lower
from lathe.errors import InputError

X = [1, 2, 7, 3]
declare = lathe.function(x=lathe.Int(0, 7, 4))


def program(text):
    """A function of `x` whose statements are separated by semicolons or lines."""
    namespace = dict(globals())
    exec("def body(x):\n    " + text.replace("\n", "\n    "), namespace)
    return namespace["body"]


RIGHT = {
    "return x[(x > 1) * (x < 6)].sum()": 5,
    "seen = np.zeros_like(x, dtype=bool); seen |= x > 3; return np.where(~seen, x, 0)": [1, 2, 0, 3],
    "m = x > 3; m[0] = False; return (~m).sum()": 3,
    "return np.diff(x > 3).sum()": 2,
    "m = np.zeros_like(x, dtype=bool); m[:] = x; return m.sum()": 4,
    "y = np.asarray(x); y[0] = 5; return x": [5, 2, 7, 3],
    "y = asarray(x); x[0] = y.dtype == np.int64; y[1] = 0; return x + y": [2, 0, 14, 6],
    "y = np.clip(x, None, None); y += 1; return x": X,
    "return (x.reshape(2, 2).T * 2).ravel('K')": [2, 4, 14, 6],
    "return x // 2 if np.issubdtype(x.dtype, np.integer) else x": [0, 1, 3, 1],
    "y = np.zeros_like(x, dtype=np.uint8); y += 200; y += 100; return y + x": [45, 46, 51, 47],
    "y = x.copy(); y.shape = (2, 2); return y.sum(axis=0)": [8, 5],
    "return np.diff([x[1] > 1, x[0] > 1]) + np.max([x[0], x[2]]) + (np.cumsum([x[0]]).dtype == np.int64)": [9],
    "y = np.full(2, x[0]); y[0] = x[1] > 0; return ~y": [-2, -2],
    "return np.array([[1, 2], [3, 4]]) @ [x[0], x[1]]": [5, 11],
    "return np.concatenate([x.astype(np.uint8), 1], None) - 2": [255, 0, 5, 1, 255],
    "return (x * 30).astype(np.int8)": [30, 60, -46, 90],
    "return (x > 1) @ np.array([9, 9, 9, 9], np.int8)": 27,
    "x[~(x > 2)] = 0; return x": [0, 0, 7, 3],
    "m = x > 2; x[m] += 10; x[m] = x[m] * 2; return x": [1, 2, 34, 26],
    "y = x.reshape(2, 2); y[:, x[:2] > 1] = 0; return x": [1, 0, 7, 0],
    "m = x > 1; m += x > 2; return m": [0, 1, 1, 1],
    "m = x > 1; m[:] = m + (x > 2); return ~m": [1, 0, 0, 0],
    "return (x > 1) @ (x > 2)": 1,
    "return np.array([x[0] > 1, x[1] > 1]).any() + np.sum([x[2] > 1, x[3] > 1])": 3,
    "return x * isinstance(x, np.ndarray) + np.isscalar(x[0]) + hasattr(x[0], '__iter__')": [2, 3, 8, 4],
    "try:\n    return x[4]\nexcept IndexError:\n    return x[0]": 1,
    "y = x[1, ...]; y += 3; z = x[2]; z += 1; return x": [1, 5, 7, 3],
}


@pytest.mark.parametrize("text", RIGHT)
def test_it_gives_what_numpy_gives(text):
    function = declare(body := program(text))
    assert np.array_equal(body(np.array(X)), RIGHT[text])
    assert np.array_equal(function(X), RIGHT[text])
    graph = parse_graph(dump_graph(function.graph))
    assert_matches(graph, lower(graph, Strategy()), {"x": np.array(X)})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("c = (x > 1) + (x > 2); c += x > 3; return c", [0, 1, 3, 2]),
        ("return lathe.table([5, 6, 7])[(x[2] > 1) + (x[2] > 2)]", 7),
        ("return lathe.apply(lambda v: v > 2, x) & (x < 7)", [0, 0, 0, 1]),
        ("return (np.zeros(4) + x) * 2**60", [each * 2**60 for each in X]),
    ],
)
def test_the_stated_differences(text, expected):
    assert np.array_equal(declare(program(text))(X), expected)


REFUSED = {
    "len(str(x[0] * 40))": "cannot be converted to text",
    "len(f'{x[0]:d}')": "cannot be converted to text",
    "len('%r' % [x])": "cannot be converted to text",
    "print(x, file=io.StringIO())": "cannot be converted to text",
    "print(len(str(x)))": "cannot be converted to text",
    "int(x[0])": "must give a plain number",
    "float(x[0])": "must give a plain number",
    "round(x[0] / 3, 1)": "digits only for an integer",
    "3 in x": "cannot branch",
    "hash(x[0])": "cannot be a key",
    "pickle.dumps(x)": "cannot be pickled",
    "hasattr(x, 'byteswap')": "has no .byteswap",
    "x.flags": "has no .flags",
    "x.dtype = np.int32": "cannot set .dtype",
    "x.reshape(2, 2).T.shape = 4": "without a copy",
    "x.sum(out=x[0, ...])": "does not take out=",
    "np.add(x, 1, order='F')": "np.add does not take order=",
    "np.add(x, 1, dtype=np.uint8)": "Cannot cast",
    "np.concatenate([x, x], dtype=bool)": "does not cast int64 to bool",
    "np.stack([x, x], 0, np.zeros((2, 4), int))": "does not take these arguments",
    "x.astype(np.uint8, casting='safe')": "'safe' does not cast",
    "np.add(x[0], 1, out=x[1])": "cannot store",
    "np.atleast_1d(x, 3)": "does not take these arguments",
    "x + np.ma.array(X, mask=[1, 0, 0, 0])": "MaskedArray does not behave like a plain NumPy array",
    "np.stack([x, x]) * [np.ma.array(X)]": "MaskedArray does not behave like a plain NumPy array",
    "x * np.eye(4, dtype=int).view(np.matrix)": "matrix does not behave like a plain NumPy array",
    "(x > 1) * np.uint8(200) + 100": "uint8, where it can overflow",
    "np.broadcast_to(x, (2, 4))[0, 0] = 1": "read-only",
    "np.broadcast_to(x, (2, 4))[x[0] % 2][0] = 1": "read-only",
    "m = x > 1; m += 1": "cannot store int64 in an array of bool",
    "~((x > 1) + (x > 2))": "ambiguous",
    "x[(x > 1) + (x > 2)]": "ambiguous",
    "((x > 1) + (x > 2)) & (x > 0)": "ambiguous",
    "np.diff((x > 1) + (x > 2))": "ambiguous",
    "c = (x > 1) + (x > 2); c[0] = 5": "ambiguous",
    "x[lathe.apply(lambda v: v > 2, x)]": "ambiguous",
    "(x * 1.0).dtype": "a float or an object",
    "lathe.table(X)[x > 2]": "as a mask",
    "lathe.table([x[0], 1])": "must be constants",
    "len(x[x > 2])": "traced mask",
    "x[x > 2].max()": "traced mask",
    "x[x[0] > 2] + x[x[1] > 2]": "two masks",
    "np.invert([x[0] > 1, True])": "inside a list",
    "~(x.tolist()[0] > 1)": "ambiguous",
    "np.split(np.arange(4), x[0])": "only the first argument",
    "[1, 2] * x[0]": "repeats the list",
    "np.tile(x, 10**8)": "over the limit",
}


@pytest.mark.parametrize("text", REFUSED)
@pytest.mark.parametrize("form", ["{}\nreturn x", "try:\n    {}\nexcept:\n    pass\nreturn x"])
def test_a_refusal_names_its_line_even_if_it_is_caught(text, form):
    with pytest.raises(InputError, match=rf"^<string>:{2 + form.count('try')}: .*{REFUSED[text]}"):
        declare(program(form.format(text)))(X)
    assert np.asarray is asarray


@pytest.mark.parametrize(
    "text",
    [
        "np.tile(x, 5 * 10**7)",
        "np.repeat(x, 5 * 10**7)",
        "np.pad(x, 10**8)",
        "np.diag(np.tile(x, 4000))",
        "np.tril(np.tile(x, 4000))",
        "np.tile(x, (2, 4000)).take([0] * 16000, axis=0)",
        "np.tile(x, (2, 4000))[[0] * 16000]",
    ],
)
def test_too_large_a_move_is_refused_before_its_memory_is_spent(text):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="is sliced or moved here, and the limit is 67,108,864"):
            declare(program(f"return {text}"))(X)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def test_printing_shows_the_shape_unless_the_program_can_read_it(capsys):
    @declare
    def shows(x):
        print(x, [x[0]], f"and {x[:2]}")
        return x

    @declare
    def reads(x):
        with contextlib.redirect_stdout(io.StringIO()) as text:
            print(x)
        return len(text.getvalue())

    assert shows(X).tolist() == X
    shown = "<traced value of shape (4,)> [<traced value of shape ()>] and <traced value of shape (2,)>\n"
    assert capsys.readouterr().out == shown
    with pytest.raises(InputError, match="cannot be converted to text"):
        reads(X)


def test_numpy_cannot_shuffle_traced_rows():
    with pytest.raises(InputError, match="shuffling"):
        declare(program("np.random.default_rng(3).shuffle(x.reshape(2, 2)); return x"))(X)


def test_a_value_cannot_outlive_its_trace():
    kept = []
    function = declare(lambda x: kept.append(x) or kept[0] + 1)
    assert function(X).tolist() == [2, 3, 8, 4]
    with pytest.raises(InputError, match="an earlier call"):
        function(X)
    with pytest.raises(InputError, match="cannot be pickled"):
        pickle.dumps(kept[0])


def test_captured_values_are_seen_as_they_are_now():
    threshold, weights, entries, rows = 2, np.array([1, 1]), [0] * 8, np.zeros((8, 1), int)
    tables = lathe.table(entries), lathe.table(rows)
    inner = lathe.function(x=lathe.Int(0, 7))(lambda x: x > threshold)
    outer = lathe.function(x=lathe.Int(0, 7))(lambda x: (inner(x), (x * weights).sum(), tables[0][x], tables[1][x, 0]))
    before = lathe.compile(outer, p_fail="2^-40")
    assert outer(4) == (1, 8, 0, 0)
    threshold, weights[0], entries[4], rows[4] = 5, 2, 3, 1
    assert outer(4) == lathe.compile(outer, p_fail="2^-40").simulate(x=4) == (0, 12, 3, 1)
    assert before.simulate(x=4) == (1, 8, 0, 0)


def test_a_constant_is_read_where_it_is_used():
    text = "w = np.ones(4, int); y = x * w; w[0] = 9; return y + x * w"
    assert declare(program(text))(X).tolist() == [10, 4, 14, 6]


def test_filling_an_array_by_elements_stores_indices_in_proportion():
    text = (
        "out = np.zeros_like(x)\nfor i, j in np.ndindex(20, 20):\n    out[i, j] = x[j, i] + out[i, j - 1]\nreturn out"
    )
    function, x = lathe.function(x=lathe.Int(0, 7, (20, 20)))(program(text)), np.arange(400).reshape(20, 20) % 8
    assert np.array_equal(function(x), x.T.cumsum(1))
    assert sum(node.indices.values.size for node in function.graph.nodes.values() if node.indices) <= 4 * x.size


def test_the_graph_marks_booleans_and_checks_the_marks():
    graph = json.loads(dump_graph(declare(lambda x: ~(x > 3)[::-1] * x).graph))
    assert [node.get("kind") for node in graph["nodes"].values()] == ["boolean"] * 3 + [None]
    graph["nodes"][graph["outputs"]["out"]]["kind"] = "boolean"
    with pytest.raises(InputError, match="marked as a Boolean, but 'mul' need not give one"):
        parse_graph(json.dumps(graph))
