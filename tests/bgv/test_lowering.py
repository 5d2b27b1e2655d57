import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.packed import count, levels, random_values, simulated, steps_of
from support.programs import as_lists, programs, quick

import lathe
from lathe import Int
from lathe.compiler.bgv.adders import ADDERS
from lathe.compiler.graph import evaluate

POLYNOMIAL = ("add", "sub", "mul", "neg", "invert", "square", "pack", "roll", "splice", "sum", "dot")
ON_BITS = (*POLYNOMIAL, "and_", "or_", "xor", "lt", "le", "gt", "ge", "eq", "ne", "abs", "half", "low_bits")
ON_BITS += ("minimum", "maximum", "where", "max")
RINGS, ORDERS = st.sampled_from([4, 8, 32, 256]), ("padded", "longest-first", "dense")
WEIGHTS = np.arange(-7, 8).reshape(5, 3)


def agrees(function, seeds=2, **choices):
    graph = steps_of(function, **choices)
    for seed in range(seeds):
        values = random_values(function.graph.inputs, seed)
        assert simulated(graph, function.graph.inputs, values) == as_lists(evaluate(function.graph, values))
    return graph


@quick(100)
@given(programs(max_length=11, max_value_span=2**4000, operations=POLYNOMIAL), RINGS, st.booleans(), st.data())
def test_random_polynomials(program, ring_size, settles, data):
    variant = data.draw(st.sampled_from(["standard", "ss", "qe"]))
    graph = steps_of(program.function, ring_size, variant=variant, settles=settles)
    for values in program.samples(2):
        assert simulated(graph, program.inputs, values) == program.reference(values)


@quick(60)
@given(programs(max_steps=2, max_value_span=2**99, operations=ON_BITS), RINGS, st.sampled_from(list(ADDERS)))
def test_random_programs_on_bits(program, ring_size, adder):
    graph = steps_of(program.function, ring_size, adder=adder)
    for values in program.samples(2):
        assert simulated(graph, program.inputs, values) == program.reference(values)


MATRIX, ROW, COLUMN, FLAGS = Int(-3, 4, (6, 5)), Int(0, 9, 5), Int(-5, -1, (6, 1)), Int(0, 1, (6, 5))
ARRAY_PROGRAMS = {
    "broadcast": lambda m, r, c, f, p: m * r + c * p - r * c,
    "sums": lambda m, r, c, f, p: (m.sum(0), m.sum(1), (m * m).sum(), m - m.sum(1, keepdims=True)),
    "matmul": lambda m, r, c, f, p: (m @ WEIGHTS, m @ r, p @ m.T, m.T @ m, WEIGHTS.T @ r, r @ p),
    "stacked": lambda m, r, c, f, p: m.reshape(2, 3, 5) @ m.reshape(2, 5, 3),
    "moves": lambda m, r, c, f, p: (m[::-1, 1:] * m[:, :-1], np.pad(r, 2) * np.concatenate([p, r[:4]]), m.T),
    "mixed": lambda m, r, c, f, p: np.concatenate([p, r]) * np.concatenate([p + 1, [0, 1, 2, 0, 7]]) - 3,
    "scans": lambda m, r, c, f, p: (np.cumsum(m, 1), np.cumprod(r), np.prod(m, 0), np.cumsum(m)),
    "convolutions": lambda m, r, c, f, p: (
        np.convolve(r, [1, -2, 3]),
        np.convolve(m[0], r),
        np.convolve(r, p, "valid"),
    ),
    "powers": lambda m, r, c, f, p: (r**5 - 2**90 * r, r**0, r << p, r % 16),
    "flags": lambda m, r, c, f, p: (f ^ f[::-1], f | f[0], f.any(0), f.all(), f[0] < f[1], f.max(1), f >= p),
    "choices": lambda m, r, c, f, p: (np.where(f, m, r), np.where(p > 1, r, 7), lathe.table([9, -4])[f], (f + 6) // 7),
    "public": lambda m, r, c, f, p: (p * p, np.sort(p) * r, 5, r - r, m[:0].sum(), np.zeros(3, int)),
}


@pytest.mark.parametrize("name", ARRAY_PROGRAMS)
def test_array_programs_in_every_order_and_ring(name):
    function = lathe.function(m=MATRIX, r=ROW, c=COLUMN, f=FLAGS, p=Int(0, 3, 5, secret=False))(ARRAY_PROGRAMS[name])
    for ring_size, order in itertools.product([4, 16, 64, 1024], ORDERS):
        agrees(function, seeds=1, ring_size=ring_size, order=order)


@pytest.mark.parametrize("adder", ADDERS)
@pytest.mark.parametrize("low", [0, -16])
def test_each_adder_on_every_pair(adder, low):
    both = Int(low, low + 31, 1024)
    function = lathe.function(x=both, y=both)(lambda x, y: (x + y, x - y, x < y))
    x, y = np.indices((32, 32)).reshape(2, -1) + low
    found = simulated(steps_of(function, 2048, adder=adder), function.graph.inputs, {"x": x, "y": y})
    assert found == {"out0": (x + y).tolist(), "out1": (x - y).tolist(), "out2": (x < y).tolist()}


@pytest.mark.parametrize("ends", [(0, 0), (0, 1), (-1, 0), (-1, -1), (0, 5), (-4, 3), (2, 9), (-9, -2)])
def test_every_operation_on_bits_on_every_value(ends):
    def body(x, y, n, p):
        by_constants = [each for c in (1, 2, 4, 32) for each in (x % c, x // c, x >> c - 1, x << c - 1, x * (1 - c))]
        shifts = [each for count in (n, p, np.resize([0, 2, 5], x.shape)) for each in (x << count, x >> count)]
        pairs = x * y, x & y, x | y, x ^ y, x == y, x >= y, np.minimum(x, y), np.where(x, y, n)
        return *by_constants, *shifts, *pairs, abs(x), -x, ~x, x**0, x**3

    cases = np.array(list(itertools.product(range(ends[0], ends[1] + 1), range(-2, 3), range(3), (0, 3)))).T
    size, values = cases.shape[1], dict(zip("xynp", cases, strict=True))
    inputs = {"x": Int(*ends, size), "y": Int(-2, 2, size), "n": Int(0, 2, size), "p": Int(0, 3, size, secret=False)}
    function = lathe.function(**inputs)(body)
    found = simulated(steps_of(function, 1024, adder="kogge-stone"), inputs, values)
    assert found == as_lists(evaluate(function.graph, values))


@pytest.mark.parametrize(
    ("adder", "depth", "products", "rotations"),
    [
        ("packed-kogge-stone", 8, 11, 10),
        ("kogge-stone", 7, 281, 0),
        ("packed-lookahead", 16, 17, 16),
        ("ripple", 32, 93, 0),
        ("packed-ripple", 34, 33, 32),
    ],
)
def test_what_32_bit_additions_take(adder, depth, products, rotations):
    word = Int(0, 2**32 - 1, 8)
    graph = agrees(lathe.function(x=word, y=word)(lambda x, y: (x + y) % 2**32), ring_size=256, adder=adder)
    assert (levels(graph), count(graph, "multiply"), count(graph, "rotate")) == (depth, products, rotations)


@pytest.mark.parametrize("length", [256, 200, 1000])
def test_a_sum_of_products_takes_one_relinearization_and_no_mask(length):
    vector = Int(0, 63, length)
    graph = agrees(lathe.function(x=vector, y=vector)(lambda x, y: np.sum((x - y) ** 2)), ring_size=256)
    assert [count(graph, kind) for kind in ("relinearize", "rotate", "multiply_plain", "switch")] == [1, 8, 0, 0]


def test_products_are_balanced():
    def chained(x):
        total = x[0]
        for row in x[1:]:
            total = total * row
        return total

    assert levels(agrees(lathe.function(x=Int(0, 3, (16, 64)))(chained))) == 4
    assert levels(agrees(lathe.function(x=Int(0, 3, 64))(lambda x: x**15))) == 4


def test_long_columns_need_no_rotation_for_row_sums():
    function = lathe.function(x=Int(0, 7, (64, 5)))(lambda x: x @ [1, -2, 3, 4, 5])
    assert {step.kind for step in agrees(function, order="longest-first").steps} == {"input", "combine"}


def test_a_matrix_product_takes_a_mask_for_each_column_of_a_transposed_factor():
    square = Int(0, 15, (16, 16))
    graph = agrees(lathe.function(x=square, y=square)(lambda x, y: x @ y), ring_size=4096, order="by-columns")
    assert count(graph, "multiply") == 1 and count(graph, "multiply_plain") <= 16 + 1


def test_a_shuffle_takes_few_rotation_keys():
    order = np.random.default_rng(0).permutation(256)
    graph = agrees(lathe.function(x=Int(0, 7, 256))(lambda x: x * x[order]), ring_size=256)
    assert len({step.operand for step in graph.steps if step.kind == "rotate"}) <= 2 * 8
