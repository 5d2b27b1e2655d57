import math
import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.networks import assert_matches

import lathe
from lathe.compiler.frontends import dump_graph, parse_graph
from lathe.compiler.network import Strategy
from lathe.compiler.scalar.scalarize import scalarize
from lathe.compiler.tfhe.lowering import lower
from lathe.errors import InputError

X = np.array([[3, -4, 0], [1, 2, -2]])
V = np.array([2, 0, 1])


def writes_through_views(x, v):
    y = x.copy()
    row, before = y[0], y[0, 0]
    y[0][1] = v[2]
    y[:, 0] += 2
    row *= 2
    y.T[2] = [5, 6]
    y[[1]][0] = 99  # A list as index makes a copy.
    return np.concatenate([y.ravel(), row, [before], x[0]])


def accumulates_in_place(x, v):
    total, first = np.zeros_like(v), v[0]
    alias, kept = total, first
    for row in x:
        total += row
        first += row[0]
    return np.append(alias, [first, kept])


LIKE_NUMPY = [
    writes_through_views,
    accumulates_in_place,
    lambda x, v: (x @ v, v @ x.T, x @ x.T, v @ v, np.dot(x, V), np.stack([x, -x]) @ X.T, np.outer(v, v), x.dot(2)),
    lambda x, v: (x[1], x[:, ::-2], x[..., None], x[[1, 0], [0, 2]], x[X > 0], x[-1, -1], x[v[2] % 2, 1:], v[v]),
    lambda x, v: (x.reshape(3, 2), x.reshape((-1,), order="F"), x.T, x.flatten(), x[None].squeeze(), x.swapaxes(0, 1)),
    lambda x, v: (np.pad(x, 1), np.pad(v, (2, 0), constant_values=7), np.pad(x, 1, "edge"), np.pad(v, 2, mode="wrap")),
    lambda x, v: (
        np.vstack([x, v, V]),
        np.hstack((v, 5)),
        np.stack([v, V], axis=1),
        np.concatenate(x),
        *np.split(v, 3),
    ),
    lambda x, v: (np.roll(x, 1, 1), np.flip(x), np.tile(v, 2), v.repeat(2), sliding_window_view(v, 2), np.rot90(x)),
    lambda x, v: (np.triu(x), np.diag(v), np.trace(x), np.diff(x), np.ones_like(x), np.take(v, [2, 0])),
    lambda x, v: (x.sum(), x.sum(0), np.sum(x, axis=(0, 1), keepdims=True), x.max(1), np.min(x), v.prod(), sum(x)),
    lambda x, v: (np.maximum.reduce(x), np.any(x > 2, axis=1), x.all(0), np.count_nonzero(x), np.add.outer(v, v)),
    lambda x, v: (x // 3, x % -3, 7 // (v + 1), *divmod(x, 2), x << v, x >> v, 2**v, x**3, -x, +x, abs(x), ~x),
    lambda x, v: (x & v, x | 5, 6 ^ x, np.int64(2) < x, x == X, np.sign(x), np.square(x), np.clip(x, -1, v), x.clip(0)),
    lambda x, v: (
        np.logical_and(x, v),
        np.logical_or(x > 0, v),
        np.logical_xor(x, 1),
        np.logical_not(x),
        x.astype(bool),
    ),
    lambda x, v: (np.where(x, v, -1), np.where(X > 0, x, v), np.minimum(V, x), (x > 0).astype(int) - 1, x * np.ones(3)),
    lambda x, v: (
        np.array([v[0], 4, v[1]]) * 2,
        [[v[0], 1], [2, x[0, 0]]],
        np.sum([v[0], v[2]]),
        np.array([v, v]),
        v.tolist(),
    ),
    lambda x, v: (np.concatenate([v[:0], v]), v[:0].sum(), x.size + x.ndim + len(x) + np.shape(x)[1]),
]


@pytest.mark.parametrize("body", LIKE_NUMPY)
def test_traced_arrays_act_like_numpy_arrays(body):
    function = lathe.function(x=lathe.Int(-4, 3, (2, 3)), v=lathe.Int(0, 2, 3))(body)
    found, expected = function(X, V), body(X.copy(), V.copy())
    if not isinstance(expected, tuple):
        found, expected = [found], [expected]
    assert [np.asarray(item).tolist() for item in found] == [np.asarray(item).tolist() for item in expected]
    assert_matches(function.graph, lower(function.graph, Strategy()), {"x": X, "v": V})


def test_integers_never_wrap_and_comparisons_add_up():
    function = lathe.function(x=lathe.Int(0, 2**64))(lambda x: (x * x + 2**200, (x > 1) + (x > 2), pow(x, 3, 7)))
    assert function(2**64) == (2**128 + 2**200, 2, pow(2**64, 3, 7))


def test_inputs_follow_the_parameters_and_may_have_any_name():
    @lathe.function(table=lathe.Int(0, 9), self=lathe.Int(0, 9), keys=lathe.Int(0, 9), misplaced=lathe.Int(0, 9))
    def mix(self, /, keys, table, scale=10, *, misplaced):
        return {"b": self * scale + keys, "a": table - misplaced}

    assert list(mix(1, 2, misplaced=1, table=3).items()) == [("b", 12), ("a", 2)]
    assert mix(self=1, keys=2, table=3, misplaced=1)["b"] == 12


def test_a_function_is_inlined_in_another():
    double = lathe.function(x=lathe.Int(0, 3))(lambda x: 2 * x)
    assert lathe.function(y=lathe.Int(0, 3))(lambda y: double(y) + double(3))(2) == 10


def test_nodes_know_their_line_and_dead_ones_are_dropped():
    @lathe.function(x=lathe.Int(0, 3))
    def function(x):
        _ = x * x
        return np.sum(x + 1)

    sources = {node.source for node in function.graph.nodes.values()}
    assert sources == {f"test_tracing.py:{function.__wrapped__.__code__.co_firstlineno + 3}"}
    assert list(function.graph.lines.values()) == ["return np.sum(x + 1)"]


def test_tables_index_like_lists_and_arrays():
    flat, square = lathe.table([5, 6, 2**70]), lathe.table(X)
    function = lathe.function(i=lathe.Int(-3, 2), j=lathe.Int(0, 1))(lambda i, j: (flat[i], square[j, i], square[j][i]))
    for i in range(-3, 3):
        assert function(i, 1) == (flat[i], X[1, i], X[1, i])
    assert (flat[-1], len(flat), square[1].tolist()) == (2**70, 3, [1, 2, -2])


@pytest.mark.parametrize(
    ("argument", "points"),
    [
        (lambda x, y: x - x + y, range(4)),
        (lambda x, y: x * x, range(17)),
        (lambda x, y: x * x - x, range(21)),
        (lambda x, y: np.maximum(x, y), range(4)),
        (lambda x, y: (x * 2**40 * y) % 5, range(5)),
    ],
)
def test_apply_is_tabulated_over_the_proven_range(argument, points):
    seen = []

    def root(value):
        seen.append(value)
        return math.isqrt(value)

    function = lathe.function(x=lathe.Int(-4, 3), y=lathe.Int(0, 3))(lambda x, y: lathe.apply(root, argument(x, y)))
    assert function(-4, 2) == math.isqrt(argument(-4, 2))
    assert seen == list(points)


def test_apply_works_on_plain_values():
    assert lathe.apply(math.isqrt, 17) == 4
    assert lathe.apply(lambda v: v > 0, X).tolist() == (X > 0).tolist()


def add_into_numpy(x, w):
    total = V
    total += x
    return total


def assign_at_secret(x, w):
    x[x[0]] = 0


REFUSED = {
    "cannot branch": lambda x, w: 1 if x[0] > 0 else 2,
    "np.minimum, np.maximum and np.sort for min": lambda x, w: max(x[0], x[1]),
    "and sorted": lambda x, w: sorted(x),
    "a traced value has no .byteswap": lambda x, w: x.byteswap(),
    "division by zero": lambda x, w: x % np.array([1, 0, 1]),
    "no tolerance says how finely": lambda x, w: np.sin(x),
    "np.unique is not supported": lambda x, w: np.unique(x),
    r"Use lathe.table\(values\)": lambda x, w: V[x[0]],
    "index constants with lathe.table": lambda x, w: V.take(x),
    "used as a Python number": lambda x, w: [1, 2][x[0]],
    "lathe.apply.math.factorial": lambda x, w: math.factorial(w),
    "cannot be a key": lambda x, w: {0: 1}[x[0]],
    "traced mask": lambda x, w: x[x > 0],
    "takes two vectors": lambda x, w: np.convolve(x[None], x),
    "'valid', 'same' or 'full', not 'wrap'": lambda x, w: np.correlate(x, x, "wrap"),
    "cannot sum axes": lambda x, w: np.tensordot(x, [1, 2], 1),
    "cannot read shapes": lambda x, w: np.einsum("i,i", x, [1, 2]),
    "never appeared in an input": lambda x, w: np.einsum("i,i->j", x, x),
    "axis 1 is out of bounds": lambda x, w: np.sort(x, 1),
    "np.argmax cannot take shapes": lambda x, w: x[:0].argmax(),
    "too many indices": lambda x, w: x[w, w],
    "exponent can be -4": lambda x, w: lathe.apply(abs, w**x),
    "can fall outside the array": assign_at_secret,
    "a = a \\+ x": add_into_numpy,
    "cannot be complex128": lambda x, w: x.astype(complex),
    r"cannot take shapes \(3,\) and \(2,\)": lambda x, w: x + np.arange(2),
    "IndexError: index 3 is out of bounds": lambda x, w: x[3],
    "It spans -4..3, and the table has 3 entries": lambda x, w: lathe.table([1, 2, 3])[x],
    "fails at 0: ZeroDivisionError": lambda x, w: lathe.apply(lambda v: 12 // v, x),
    "gives None at -1, not a finite number": lambda x, w: lathe.apply({}.get, np.maximum(x, -1)),
    "reads a traced value": lambda x, w: lathe.apply(lambda v: v + w, x),
    r"25-bit index and 16,777,217 entries \(134 MB\)": lambda x, w: lathe.apply(abs, w),
    "40-bit index": lambda x, w: lathe.table(range(2**40))[w],
    "shift count can be -4": lambda x, w: lathe.apply(abs, 1 << x),
    "returns nothing": lambda x, w: None,
    "output out1 is not a number": lambda x, w: (x, "text"),
    "output out has no elements": lambda x, w: x[:0],
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_traced_is_refused_at_its_line(message):
    function = lathe.function(x=lathe.Int(-4, 3, 3), w=lathe.Int(0, 2**24))(REFUSED[message])
    with pytest.raises(InputError) as error:
        _ = function.graph
    place, quoted, *advice = str(error.value).splitlines()
    assert re.search(message, "\n".join([place, *advice]))
    assert place.startswith("test_tracing.py:")
    assert place.count("test_tracing.py") == 1
    assert quoted.startswith("    ")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: lathe.function(lambda x: x), "takes each input by name"),
        (lambda: lathe.function(x=int), "must be declared with lathe.Int"),
        (lambda: lathe.function(x=lathe.Int(0, 1))(lambda x, y: x), "missing a required argument: 'y'"),
        (lambda: lathe.function(x=lathe.Int(0, 1), z=lathe.Int(0, 1))(lambda x: x), "unexpected keyword argument 'z'"),
        (lambda: lathe.function(x=lathe.Int(0, 1))(lambda x: x)(0, 1), "too many values"),
        (lambda: lathe.function(x=lathe.Int(0, 1))(lambda x: x)(0, x=1), "two values for input x"),
        (lambda: lathe.function(x=lathe.Int(0, 1))(lambda x: x)(2), "outside its range"),
    ],
)
def test_wrong_declarations_and_calls(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()


@pytest.mark.parametrize("looks_aside", [False, True])
def test_what_tracing_has_unrolled_does_not_change_the_network(looks_aside):
    @lathe.function(x=lathe.Int(0, 3, 3), p=lathe.Int(0, 3, secret=False))
    def function(x, p):
        early = x[2] * x[1]
        if looks_aside:
            lathe.apply(abs, x[1] * x[0])
        return early + lathe.apply(math.isqrt, lathe.apply(math.isqrt, p * p + p) + abs(x - 1))

    graph = function.graph
    resumed, fresh = scalarize(graph), scalarize(parse_graph(dump_graph(graph)))
    assert resumed.elements(graph.outputs["out"]) == fresh.elements(graph.outputs["out"])
    assert len(resumed.expressions.nodes) == len(fresh.expressions.nodes)
