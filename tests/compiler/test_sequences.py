"""Operations on whole rows, held to NumPy's results in plain evaluation, in the network and in compiled programs."""

from itertools import product

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.networks import assert_matches, check_structure, run_network, spans

import lathe
from lathe.compiler.frontends import dump_graph, parse_graph
from lathe.compiler.graph import Graph, Node, evaluate
from lathe.compiler.network import Strategy
from lathe.compiler.scalar import operations
from lathe.compiler.scalar.sequences import exchanges
from lathe.compiler.tfhe.lowering import lower
from lathe.errors import InputError

MODES = ("valid", "same", "full")
KERNEL = np.array([[1, -2], [0, 3]])


def sorts_in_place(x, v, i):
    y = x.copy()
    y[:, 1:].sort()
    return (y,)


BODIES = {
    "sort": lambda x, v, i: (np.sort(v), np.sort(x, 0), np.sort(x, None), np.sort(np.append(i, [1, -9]))),
    "sort in place": sorts_in_place,
    "places": lambda x, v, i: (x.argmax(), np.argmin(x), x.argmax(0), x.argmin(1, keepdims=True), v[:1].argmax()),
    "places of ties": lambda x, v, i: (np.argmax(np.append(x, v) > 0), np.argmin(np.append(0, v))),
    "scans": lambda x, v, i: (x.cumsum(), np.cumsum(x, 0), np.cumprod(i), x.cumprod(0), np.maximum.accumulate(v)),
    "truth": lambda x, v, i: (np.append(x, v).any(), np.all(np.append(x, v) > -3), x.all(0), np.any(x > 1, 1)),
    "nothing": lambda x, v, i: (v[:0].any(), v[:0].all(), np.sort(v[:0]).sum(), v[:0].cumprod().sum()),
    "convolve": lambda x, v, i: tuple(np.convolve(*p, m) for p in ((v, i), (i, v), ([1, -2, 3], v)) for m in MODES),
    "correlate": lambda x, v, i: tuple(np.correlate(*p, m) for p in ((v, i), (i, v), (x[0], v)) for m in MODES),
    "windows": lambda x, v, i: (np.tensordot(sliding_window_view(x, (2, 2)), KERNEL), np.tensordot(i, x, (0, 0))),
    "einsum": lambda x, v, i: (
        np.einsum("ab,a->ba", x, i),
        np.einsum("ba,c", x, i),
        np.einsum("a, ab, c ->", i, x, v[:2], optimize=True),
        np.einsum("hwij,ij->wh", sliding_window_view(x, (2, 2)), KERNEL),
        np.einsum("ab,ab->a", x > 0, x < 2),
    ),
    "indices": lambda x, v, i: (x[:, i[0]], x[..., i], x[i[0], i[1]], x[i, i[::-1]], x[None, 1:, -i], x[[0, 1], i]),
    "indices apart": lambda x, v, i: (np.stack([x, -x])[i, :, i[0]], x[np.array([True, False]), i[1]], v[[i[0], 3]]),
    "take": lambda x, v, i: (np.take(x, i), x.take(i, 1), np.take(v, 5 * i, mode="wrap"), v.take(9 * i, mode="clip")),
    "take along": lambda x, v, i: (np.take_along_axis(x, x.argmax(1, keepdims=True), 1),),
}


def traced(name, public=()):
    ranges = {"x": (-3, 2, (2, 4)), "v": (0, 3, 9), "i": (-1, 1, 2)}
    inputs = {key: lathe.Int(*declared, secret=key not in public) for key, declared in ranges.items()}
    return lathe.function(**inputs)(BODIES[name])


def samples(function, count):
    random = np.random.default_rng(0)
    return [{k: random.integers(d.low, d.high + 1, d.shape) for k, d in function.inputs.items()} for _ in range(count)]


def lists(results):
    return [np.asarray(result).tolist() for result in results]


@pytest.mark.parametrize("public", ["", "i", "xv"])
@pytest.mark.parametrize("name", BODIES)
def test_operations_act_like_numpys(name, public):
    function = traced(name, public)
    graph = parse_graph(dump_graph(function.graph))
    network = lower(graph, Strategy())
    check_structure(network, Strategy())
    for values in samples(function, 8):
        assert lists(function(**values)) == lists(BODIES[name](**values))
        assert_matches(graph, network, values)


@pytest.mark.parametrize("name", ["sort", "places", "scans", "truth", "convolve", "indices"])
def test_compiled_operations_act_like_numpys(name):
    function = traced(name)
    program = lathe.compile(function, pattern="ks-pbs", p_fail="2^-40")
    for values in samples(function, 8):
        assert lists(program.simulate(**values)) == lists(BODIES[name](**values))


@pytest.mark.parametrize("length", range(15))
def test_the_network_sorts_every_row_of_bits_and_so_every_row(length):
    rows = np.array(list(product((0, 1), repeat=length)))
    expected = np.sort(rows)
    for i, j in exchanges(length):
        rows[:, [i, j]] = np.sort(rows[:, [i, j]])
    assert (rows == expected).all()


@pytest.mark.parametrize(
    ("body", "declared", "count", "widest"),
    [
        (np.sort, lathe.Int(0, 15, 16), 63, 31),
        (np.argmax, lathe.Int(0, 7, 256), 680, 15),
        (np.all, lathe.Int(0, 1, 1000), 72, 16),
    ],
)
def test_long_rows_take_few_and_narrow_lookups(body, declared, count, widest):
    found = spans(lower(lathe.function(x=declared)(lambda x: body(x)).graph, Strategy()))
    assert len(found) <= count
    assert max(found) <= (widest,)


def test_rows_of_wide_integers_are_exact():
    function = lathe.function(x=lathe.Int(-(2**99), 2**99, 3))(lambda x: (np.sort(x), x.argmin(), x.cumprod()))
    assert lists(function([2**99, -(2**70), 3])) == [[-(2**70), 3, 2**99], 1, [2**99, -(2**169), -3 * 2**169]]
    with pytest.raises(InputError, match="more than 8192 bits"):
        lathe.function(x=lathe.Int(0, 2**99, 10**5))(lambda x: x.cumprod())([2**99] * 10**5)


def test_a_graph_correlates_in_two_dimensions():
    nodes = {"y": Node(op="correlate", args=("x", "k"))}
    inputs = {"x": lathe.Int(0, 9, (2, 3)), "k": lathe.Int(-2, 3, (2, 2), secret=False)}
    graph, values = Graph(inputs=inputs, nodes=nodes, outputs={"y": "y"}), {"x": [[1, 2, 3], [4, 5, 6]], "k": KERNEL}
    assert evaluate(graph, values)["y"].tolist() == [[12, 14]]
    assert_matches(graph, lower(graph, Strategy()), values)


def test_a_power_too_wide_for_a_table_is_made_of_products(monkeypatch):
    monkeypatch.setattr(operations, "MAX_TABLE_BITS", 2)
    function = lathe.function(x=lathe.Int(-3, 2), n=lathe.Int(1, 4))(lambda x, n: (x**n, x**5, 2**n, x**0))
    network = lower(function.graph, Strategy())
    for x, n in product(range(-3, 3), range(1, 5)):
        assert_matches(function.graph, network, {"x": x, "n": n})


def test_a_modular_power_may_have_a_large_exponent():
    @lathe.function(x=lathe.Int(-9, 99), n=lathe.Int(0, 2**20))
    def powers(x, n):
        return pow(x, 65537, 101), pow(x, n, -13), pow(x, 0, 1)

    for x, n in ((-9, 0), (57, 2**20), (99, 12345)):
        assert powers(x, n) == powers.__wrapped__(x, n)
    fixed = lathe.function(x=lathe.Int(0, 100))(lambda x: pow(x, 65537, 101))
    assert spans(lower(fixed.graph, Strategy())) == [(101,)]


@pytest.mark.parametrize("exponent", [lathe.Int(0, 7), lathe.Int(0, 255), lathe.Int(17, 17)])
def test_a_modular_power_takes_no_more_lookups_than_a_power_and_a_remainder(exponent):
    declare = lathe.function(a=lathe.Int(-3, 200), e=exponent)
    joined, apart = declare(lambda a, e: pow(a, e, 251)), declare(lambda a, e: a**e % 251)
    network = lower(joined.graph, Strategy())
    assert spans(network) == spans(lower(apart.graph, Strategy()))
    for a in (-3, 0, 2, 200):
        assert run_network(network, {"a": a, "e": exponent.high})["out"] == pow(a, exponent.high, 251)
