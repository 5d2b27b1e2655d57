"""Ranges on arrays, against NumPy on random programs."""

import itertools
import random

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import lathe
from lathe import Int
from lathe.compiler.analysis.ranges import ranges_of
from lathe.compiler.graph import Graph, Node, evaluate
from lathe.compiler.scalar.scalarize import scalarize

COMPARISONS = [np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal]
BINARY = [np.add, np.subtract, np.multiply, np.minimum, np.maximum, np.bitwise_and, np.bitwise_or, np.bitwise_xor]


def random_step(chance, values):
    """One more array of shape (4, 6), the same for traced values and for NumPy's."""
    a, b, c, d = (chance.choice(values) for _ in range(4))
    numbers = np.random.default_rng(chance.getrandbits(32))
    compare, other, k = chance.choice(COMPARISONS), chance.choice(COMPARISONS), chance.randint(-4, 9)
    weights = numbers.integers(-3, 4, (6, 6))
    steps = [
        lambda: chance.choice(BINARY)(a, b),
        lambda: chance.choice(BINARY)(a, weights[0]),
        lambda: chance.choice(BINARY)(weights[:4, :1], a),
        lambda: a // (k or 5) + b % (k or 3) + (abs(c) >> 1) + (~d << 2),
        lambda: a // np.arange(1, 7) - b % np.arange(2, 8),
        lambda: compare(a, b) * 1 + compare(c, weights[1]),
        lambda: np.where(compare(a, b), a - b, 2 * b - a),
        lambda: np.where(compare(a + c, k) & ~other(a, b), a + c, b - a),
        lambda: np.where(compare(2 * a, k) | other(b, weights[2]), a * a, (b - a) // 2 + a),
        lambda: np.where(a, a - 1, a + b),
        lambda: a @ weights,
        lambda: weights[:4, :4].T @ a,
        lambda: (a[:, :4] @ b) + (weights[0] @ c.T)[:, None] + a[0] @ b[1],
        lambda: (a.reshape(2, 2, 6) @ weights.reshape(2, 6, 3)).reshape(4, 3).repeat(2, axis=1),
        lambda: a.T.reshape(4, 6) + b[::-1, ::-1] + np.roll(c, k),
        lambda: np.concatenate([a[1:], b[:1]]) + a.reshape(2, 12)[1, 3:9],
        lambda: sliding_window_view(np.pad(a, 1), (3, 3)).reshape(4, 6, 9) @ weights.ravel()[:9],
        lambda: np.convolve(a.ravel(), weights[0, :3], "same").reshape(4, 6),
        lambda: a.sum(axis=0) + b.max(axis=1, keepdims=True) - c.min() + d.argmax(axis=0) + (a > k).all(axis=0),
        lambda: np.sort(a, axis=k % 2) + b.cumsum(axis=k % 2) + np.minimum.accumulate(c, axis=1),
        lambda: (a % 4 - 2).cumprod(axis=0) + (b % 3 - 1).prod(axis=0),
        lambda: lathe.table(weights.ravel())[(a % 5).astype(int) + np.arange(6) * 6],
        lambda: a[b[0, 0] % 3 + 1] + c,
        lambda: a * 2**61 + b,
    ]
    return chance.choice(steps)()


def random_program(seed):
    def body(x, y):
        chance, values = random.Random(seed), [x, y]
        for _ in range(4):
            step = random_step(chance, values)
            values.append(np.frompyfunc(int, 1, 1)(step) if type(step) is np.ndarray else step)
        return tuple(values[2:])

    numbers = np.random.default_rng(seed)
    lows = numbers.integers(-5, 5, [(6,), (4, 1), (4, 6)][seed % 3])
    return lathe.function(x=Int(lows, lows + numbers.integers(0, 6, 6), (4, 6)), y=Int(-2, 5, (4, 6)))(body)


@pytest.mark.parametrize("seed", range(80))
def test_every_value_lies_in_its_bounds(seed):
    function, numbers = random_program(seed), np.random.default_rng(seed)
    graph = function.graph
    ranges, scalars = ranges_of(graph), scalarize(graph)
    for trial in range(8):
        values = {}
        for name, declared in graph.inputs.items():
            low, high = declared.bounds
            ends = np.where(numbers.integers(0, 2, (4, 6)), low, high)
            values[name] = (numbers.integers(low, high + 1, (4, 6)) if trial % 2 else ends).astype(object)
        found = evaluate(graph, values)
        for (output, name), expected in zip(graph.outputs.items(), function.__wrapped__(**values), strict=True):
            assert np.array_equal(found[output], expected)
            assert np.all((ranges[name].low <= expected) & (expected <= ranges[name].high))
            assert all(
                each.low <= v <= each.high for each, v in zip(scalars.elements(name), expected.flat, strict=True)
            )


def test_the_bounds_of_a_view_are_those_of_its_elements():
    chance, numbers = random.Random(0), np.random.default_rng(0)
    for _ in range(300):
        lows = numbers.integers(0, 99, [chance.choice((1, length)) for length in (4, 3, 5)])
        shape, strides = (3, 2, 2), [chance.choice((0, 1, -1, 2, 5, -5, 15, 16, -15)) for _ in range(3)]
        positions = np.tensordot(strides, np.indices(shape), 1)
        if np.ptp(positions) < 60:
            offset = chance.randint(-positions.min(), 59 - positions.max())
            view = Node(op="view", args=("x",), offset=offset, shape=shape, strides=strides)
            graph = Graph(inputs={"x": Int(lows, 99, (4, 3, 5))}, nodes={"v": view}, outputs={"v": "v"})
            expected = np.broadcast_to(lows, (4, 3, 5)).ravel()[positions + offset]
            assert np.array_equal(np.broadcast_to(ranges_of(graph)["v"].low, shape), expected)


def bounds_of(body, **inputs):
    graph = lathe.function(**inputs)(body).graph
    return ranges_of(graph)[graph.outputs["out"]]


def test_constant_weights_give_each_column_its_exact_range_and_rows_share_it():
    weights = np.array([[1, -2, 3], [0, 5, -1]])
    corners = np.array(list(itertools.product((-1, 6), repeat=3))) @ weights.T
    low, high = bounds_of(lambda x: x @ weights.T, x=Int(-1, 6, (10**6, 3)))
    assert (low.tolist(), high.tolist()) == ([corners.min(0).tolist()], [corners.max(0).tolist()])


def test_a_lookup_spans_only_the_entries_that_it_reaches():
    table = lathe.table([9, 1, 4, 2, 50, 60])
    low, high = bounds_of(lambda x: table[x], x=Int([1, 3], [3, 5]))
    assert (low.tolist(), high.tolist()) == ([1, 2], [4, 60])


@pytest.mark.parametrize("shape", [(), (5,), (10**7,)])
def test_apply_and_tables_see_how_values_depend_on_each_other(shape):
    seen, table = [], lathe.table(range(4))

    def body(x):
        return lathe.apply(lambda v: seen.append(v) or v, x - x // 4 * 4) + table[x - (x & 12)]

    assert bounds_of(body, x=Int(0, 15, shape)) == (0, 6)
    assert seen == [0, 1, 2, 3]


GUARDED = [
    lambda a, b: np.where(a >= b, a - b, a),
    lambda a, b: np.where(a < b, b - a, a - b),
    lambda a, b: np.where(~(a < b), (a - b) // 2, 0),
    lambda a, b: np.where((a >= b) & (a + b <= 40), a + b, a),
    lambda a, b: np.where((a < b) | (a + b > 40), 0, a + b),
    lambda a, b: np.where(np.logical_not(a + b > 40), b + a, 3),
    lambda a, b: np.where(1 - (a * b > 100), a * b, 0),
    lambda a, b: np.where(a != 0, a - 1, 0),
    lambda a, b: np.where(a, a - 1, 0),
    lambda a, b: np.where(a == 40, 0, a + 1),
    lambda a, b: np.where(2 * a < 11, a * a, 0),
]


@pytest.mark.parametrize("body", GUARDED)
def test_a_guard_narrows_what_it_guards(body):
    truth = body(*np.indices((41, 41)))
    graph = lathe.function(a=Int(0, 40), b=Int(0, 40))(body).graph
    [scalar] = scalarize(graph).elements(name := graph.outputs["out"])
    assert (scalar.low, scalar.high) == ranges_of(graph).hull(name) == (truth.min(), truth.max())


def test_a_guarded_transfer_is_reusable():
    money = Int(0, 2**16 - 1)

    @lathe.function(sender=money, receiver=money, amount=money)
    def transfer(sender, receiver, amount):
        ok = (sender >= amount) & (receiver + amount <= money.high)
        return {"sender": np.where(ok, sender - amount, sender), "receiver": np.where(ok, receiver + amount, receiver)}

    program = lathe.compile(transfer, reusable=True)
    assert {(each.port.low, each.port.high) for each in program._compiled.graph.outputs.values()} == {(0, money.high)}
    assert program.simulate(sender=9, receiver=65530, amount=5) == {"sender": 4, "receiver": 65535}
    assert program.simulate(sender=9, receiver=65530, amount=6) == {"sender": 9, "receiver": 65530}
    assert program.simulate(sender=4, receiver=0, amount=5) == {"sender": 4, "receiver": 0}
