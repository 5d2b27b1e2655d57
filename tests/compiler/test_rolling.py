"""Rolled graphs give what NumPy gives for the undecorated function, and do not grow with the trip count."""

from random import Random

import numpy as np
import pytest

import lathe
from lathe import Int
from lathe.compiler.graph import evaluate
from lathe.compiler.rolling import rolled

TABLE = lathe.table(np.random.default_rng(0).integers(0, 8, (8, 8)))
WEIGHTS = np.random.default_rng(1).integers(-9, 10, (400, 4))


def python_sum(x, m):
    return sum(x) + m[0, 0]


def weighted_sum(x, m):
    total = 5
    for i, value in enumerate(x):
        total += int(WEIGHTS[i, 0]) * value
        total -= m[i, 1] // 2
    return total


def weighted_rows(x, m):
    return sum(int(WEIGHTS[i, 0]) * row for i, row in enumerate(m))


def matrix_by_loops(x, m):
    return np.stack([sum(int(WEIGHTS[i, j % 4]) * j * x[i] for i in range(len(x))) for j in range(9)])


def largest(x, m):
    best = 0
    for i in range(len(x)):
        best = np.maximum(best, x[i] * m[i, 2] - i)
    return best


def all_differ(x, m):
    ok = x[0] < 9
    for i in range(len(x)):
        ok &= x[i] + 7 != m[i, 0]
    return ok


def comprehension(x, m):
    return np.stack([(x[i] + i) % 3 * (m[i, 1] % 5 + 1) for i in range(len(x))])


def filled(x, m):
    out = np.zeros_like(m).T.copy()
    for i in range(4):
        for j in range(len(x)):
            out[i, j] = m[j, i] + 1
    return out


def rows(x, m):
    return np.stack([np.sort(row * WEIGHTS[i])[::-1] @ WEIGHTS[:4] + row[x[i] % 4] for i, row in enumerate(m)])


def machine(x, m):
    state = 0
    for symbol in x:
        state = TABLE[state, symbol]
    return state


def collected(x, m):
    a, b, seen = 1, 2, []
    for i, symbol in enumerate(x):
        a, b = b, (a * m[0, 0] + b + symbol * symbol + i) % 11
        seen.append(lathe.apply(lambda v: v * v, b))
    return np.stack(seen), a


def counter(x, m):
    run = best = 0
    for value in x:
        run = np.where(value > 1, run + 1, 0)
        best = np.maximum(best, run)
    return best


def array_state(x, m):
    state = m[0]
    for row in m:
        state = (np.roll(state, 1) * 3 + row) % 8
    return state


def lanes(x, m):
    states = []
    for lane in range(9):
        state = x[lane]
        for symbol in x:
            state = TABLE[state, (symbol + lane) % 8]
        states.append(state)
    return np.stack(states)


def checksum(x, m):
    crc = 255
    for value in x:
        crc = crc ^ value
        for _ in range(3):
            crc = (crc >> 1) ^ (0x8C * (crc & 1))
    return crc


def parity(x, m):
    word = 0
    for value in x:
        word ^= value
    return word


def edit_distance(x, m):
    above = list(range(len(x) + 1))
    for i in range(len(x)):
        row = [i + 1]
        for j in range(len(x)):
            row.append(np.minimum(np.minimum(above[j + 1], row[j]) + 1, above[j] + (x[i] != m[j, 0])))
        above = row
    return above[-1]


WITHOUT_STATE = [
    python_sum,
    weighted_sum,
    weighted_rows,
    matrix_by_loops,
    largest,
    all_differ,
    comprehension,
    filled,
    rows,
]
WITH_STATE = [machine, collected, counter, array_state, lanes, checksum]


def traced(function, count):
    return lathe.function(x=Int(0, 7, shape=(count,)), m=Int(0, 7, shape=(count, 4)))(function).graph


def checked(function, count):
    """The rolled graph, once it has been held to NumPy."""
    graph, chance = rolled(traced(function, count), threshold=0), np.random.default_rng(count)
    for _ in range(2):
        x, m = chance.integers(0, 8, count).astype(object), chance.integers(0, 8, (count, 4)).astype(object)
        found, expected = evaluate(graph, {"x": x, "m": m}), function(x.copy(), m.copy())
        for ours, theirs in zip(found.values(), expected if isinstance(expected, tuple) else [expected], strict=True):
            assert np.array_equal(ours, theirs)
    return graph


def every_node(graph):
    return [*graph.nodes.values(), *(node for body in graph.bodies.values() for node in every_node(body))]


@pytest.mark.parametrize("function", WITHOUT_STATE + WITH_STATE)
@pytest.mark.slow
def test_the_graph_does_not_grow_with_the_trip_count(function):
    short, long = checked(function, 72), checked(function, 144)
    assert len(every_node(long)) == len(every_node(short)) < 100
    assert bool(long.bodies) == (function in WITH_STATE)


def test_constant_weights_become_one_matrix_product():
    assert [node.op for node in every_node(checked(matrix_by_loops, 20))].count("matmul") == 1


def test_a_chain_without_a_reduction_becomes_a_tree():
    assert len(checked(parity, 256).nodes) <= 3 * 8 + 2


@pytest.mark.slow
def test_a_wavefront_takes_nodes_for_each_diagonal():
    assert len(checked(edit_distance, 48).nodes) < len(traced(edit_distance, 48).nodes) / 5


def test_an_inner_loop_knows_every_constant_of_a_row():
    """If it took the first column for all, it would assume too narrow a range of its state."""
    masks = np.column_stack([np.ones(40, int), np.random.default_rng(2).integers(0, 8, (40, 23))])

    def nested(x, m):
        state = x[0]
        for row in masks:
            masked, inner = np.minimum(row, state + 2), 0
            for each in masked:
                inner = np.maximum(inner - 1, each)
            state = (inner + x[1]) % 7
        return state

    assert any(body.bodies for body in checked(nested, 8).bodies.values())


def test_a_small_graph_is_kept():
    graph = traced(python_sum, 50)
    assert rolled(graph) is graph


@pytest.mark.parametrize("carried", [False, True])
def test_assumptions_are_still_checked_at_their_line(carried):
    def promising(x, m):
        state = 0
        for value in x:
            state = lathe.assume(value + (state if carried else 0), 0, 6) // 2
        return state

    graph, x = rolled(traced(promising, 60), threshold=0), np.ones(60, int)
    assert len(graph.nodes) < 40
    evaluate(graph, {"x": x, "m": np.zeros((60, 4), int)})
    x[30] = 7
    with pytest.raises(lathe.InputError, match=r"(?s)test_rolling.py:\d+: this assumption is broken.*lathe.assume"):
        evaluate(graph, {"x": x, "m": np.zeros((60, 4), int)})


def random_loop(seed):
    """A loop over a few variables, which reads inputs, constants, its own earlier results and rows."""
    chance = Random(seed)

    def expression(depth):
        if not depth or chance.random() < 0.15:
            leaves = ["a", "b", "c", "x[i]", "x[-1 - i]", "x[i * i % n]", "x[3]", "m[i, 2]", "i", "i % 3", "5"]
            return f"({chance.choice([*leaves, 'out[i - 1]', 'out[i // 2]', 'v[1]', 'v[i % 4]', 'm[i].sum()'])})"
        forms = ["{} + {}", "{} - {}", "{} * {} % 7", "{} ^ {}", "np.minimum({}, {})", "np.where({} > 3, {}, 1 + x[0])"]
        return "(" + chance.choice(forms).format(expression(depth - 1), expression(depth - 1)) + ")"

    def statement():
        name = chance.choice("abc")
        forms = [f"{name} = {{}} % 8", f"{name} = TABLE[{name} % 8, {{}} % 8]", "out[i] = {} % 8", "total += 3 * {}"]
        forms += ["v = (v[::-1] + m[i] * {}) % 5", "best = np.maximum(best, {})", "a, b = b, {} % 4", "bits |= {}"]
        forms += [f"for j in range(9): {name} = ({name} + j * {{}}) % 6", f"if i % 2: {name} = {{}} % 3"]
        return chance.choice(forms).format(expression(chance.randrange(3)))

    lines = ["n, a, b, c, v, out = len(x), 1, x[0], 0, m[0], x.copy()", "total = best = bits = 0", "for i in range(n):"]
    lines += ["    " + statement() for _ in range(chance.randint(1, 5))]
    scope = {"np": np, "TABLE": TABLE, "__name__": "generated"}
    exec("\n    ".join(["def loop(x, m):", *lines, "return a, b, c, v, out, total, best, bits"]), scope)
    return scope["loop"]


@pytest.mark.parametrize("seed", range(30))
def test_random_loops(seed):
    checked(random_loop(seed), 40 + seed % 7)
