"""Everyday NumPy, traced and held to the same code on NumPy's arrays and on Python's integers."""

import itertools
import math

import numpy as np
import pytest
from support.networks import assert_matches

import lathe
from lathe.compiler.graph import evaluate, present
from lathe.compiler.network import Strategy
from lathe.compiler.tfhe.lowering import lower
from lathe.errors import InputError

INPUTS = {
    "x": lathe.Int(-4, 7, 5),
    "m": lathe.Int(0, 3, (3, 4)),
    "i": lathe.Int(-3, 2),
    "j": lathe.Int(0, 2),
    "p": lathe.Int(0, 2, secret=False),
    "k": lathe.Int(0, 2, 4),
}
SHARED = np.zeros(3, int)


def program(text):
    """A function of the inputs, whose statements are separated by semicolons or lines."""
    namespace = dict(globals())
    exec(f"def body({', '.join(INPUTS)}):\n    " + text.replace("\n", "\n    "), namespace)
    return namespace["body"]


def sample(seed):
    random = np.random.default_rng(seed)
    return {name: random.integers(each.low, each.high + 1, each.shape)[()] for name, each in INPUTS.items()}


WRITES = """
x[i] = j; x[p] = 7; x[j] += i; x[i] -= 2; x[p] *= 3; x[i], x[j] = x[j], x[i]; return x
m[i] = k; m[j, p] += 1; m[:, j] = 9; m[i, 1:3] += 2; m[..., i] -= x[:3]; m[j][i] = 5; m[p][0] = -1; return m
x[k] = m[0]; return x
x[k] += m[0]; x[k] += 1; m[k, k[::-1]] = x[1:]; m[[0, 0, 2], k[:3]] = [4, 5, 6]; return x, m
row = m[i]; m[j] = 0; row += 1; column = m[:, j]; m[0] = 7; column[1:] *= 2; return row, column, m
np.add.at(x, k, m[1]); np.maximum.at(m, (k, j), 2); np.subtract.at(x, [0, 0], i); np.negative.at(x, k); return x, m
np.put(x, k, [8, 9]); m.put(i * 5, j, mode='wrap'); np.put_along_axis(m, k[None], 7, 0); return x, m
np.copyto(x, i, where=x > 1); np.putmask(m, m > 1, x); k.fill(j); np.add(x, 1, out=x, where=x < 0); return x, m, k
w = x[j : j + 2]; x[j + 1 : j + 3] += 1; m[j : j + 1, p : p + 2] = 8; return w, x, m, x[j : j + 3 : 2]
x[:j] = 0; x[i:] += 2; m[:, i:j] = 5; m[1, p:] *= 2; return x, m, x[i:].sum(), m[:j].sum(), x[i::2].sum()
y = x * 2; part = y[:i]; y += 1; part += 5; x[:i] = y[:i]; return x, y, part.max(initial=-9)
m[i, k > 0] = 6; m[:, k > 1] += 1; m[j, k == 0] = m[j, k == 0] * 2; return m, m[:, k > 0].sum()
y = (x > 0); y[i] = j; z = x.astype(np.uint8); z[k] += 200; z[k] += 200; return y, z
y = x / 2; y[i] = j / 4; return y * 4
"""
FILLS = """
out = np.zeros(3); out[0] = i; out[1:] = x[:2]; out += j; return out
out = np.empty((2, 2), np.uint8); out[0] = x[:2] + 4; out[1, :] = [j, p]; return out - 1
counts = np.zeros(3, int); counts[j] += 1; np.add.at(counts, k, 2); return counts
seen = np.zeros(5, bool); seen[0] = i > 0; seen[j + 1] = True; seen |= x > 5; return ~seen
steps = np.zeros(3, int); steps[1] = 2; out = np.full(steps[1] + 1, 7); out[steps[1]] = i; return out
a = np.zeros(3).astype(int); a[j] = i; b = -np.ones(3, int); b += k[1:]; return a, b
rows = [np.ones(2, int) for _ in range(2)]; rows[1][0] = i; return rows
grid = np.arange(6).reshape(2, 3); flat = grid.ravel(); flat[j] = i; return grid, np.array([4, 1, 6])[j]
out = np.zeros(5); out[x > 0] = 1; out[0] = i / 2; again = np.eye(2, dtype=int); again.fill(j); return out, again
def step(s, v):|    a = np.zeros(3, int); a[v] = 1; return s + a, None|return lathe.scan(step, 0 * k[1:], k)[0]
"""
FUNCTIONS = """
return np.add.reduce([i, j]), np.maximum.reduce([i, j, 1]), np.logical_and.reduce([i > 0, j > 0]), np.ptp([i, j])
return np.gcd.reduce([i * 2, j * 4]), np.bitwise_xor.accumulate([i, j, p]), np.lcm.reduce(m, 1), np.gcd.reduce(x[:1])
return np.subtract.reduce(m, initial=i), np.bitwise_and.reduce(x[:0]), np.add.reduceat(x, [0, 3, 1]), np.sum(a=x)
return x.sum(where=x > 0, initial=2), m.max(0, where=k > 0, initial=-1), np.all(x, where=x > 2), m.prod(1, np.int8)
return np.sum(x * 50, dtype=np.uint8), np.cumsum(x, dtype=bool), np.multiply(x, 40, dtype=np.int8), x.mean(dtype=int)
return np.round(x * 5, -1), round(i * 250, -2), round(j), math.floor(i / 2), math.ceil(i / 2), x.item(2), np.fix(x)
return np.median(x), np.median(k), np.median(m, 0), np.median(m, axis=1, keepdims=True), np.median([i, j])
return np.einsum('ii', m[:, :3]), np.einsum('...j,j', m, k), np.einsum('i,j,ij', x[:3], k, m), np.einsum(m, [1, 0])
return np.einsum('ij,ij->i', m, m[:1]), np.einsum('i...,...->...', m, k), np.einsum('iij,j->i', m[None, :1], k)
np.einsum('ii->i', m[:, 1:])[:] = i; return m, np.einsum('i,i', x, x, dtype=np.int8, casting='unsafe')
return np.inner(m, k), np.inner(m, m), np.vdot(m, m), np.kron(m, [1, -1]), np.linalg.matrix_power(m[:, :3], 3)
return np.select([x < 0, x > 3], [-x, 1], i), np.choose(k, [m, 5, j]), np.array_equal(k, k[::-1]), np.array_equal(k, x)
return np.isin(x, [1, 2.5, -3]), np.isin(x, k, invert=True), np.isin(x * 2**40, np.arange(-3, 40, 2) * 2**40)
return np.digitize(x, [-1, 0.5, 4]), np.digitize(x, [4, 4, 0], True), np.digitize(x, [-np.inf, 2, np.inf])
return np.searchsorted(np.sort(x), k), np.searchsorted(k.cumsum(), x, 'right'), np.searchsorted(np.arange(20), x)
return np.searchsorted(np.arange(-9, 9) * 3000, x * 1000, 'right'), np.searchsorted(x, j, sorter=x.argsort())
return np.bincount(k, minlength=4), np.bincount(k, m[0], 3), np.bincount([0, 2], [i, j])
return *np.histogram(x, 4, (-2, 6)), np.histogram(m, [0, 1, 3], weights=m)[0], np.histogram(x, [0, 0, 7])[0]
return np.argsort(m, 0, stable=True), x[np.argsort(-x)], np.lexsort([k, m[0]]), np.argsort(np.tile(x, 4), kind='stable')
return np.partition(x, 2)[2], x[np.argpartition(x, -2)[-2]], np.fmod(x, 3), np.fmin(x, i), np.bitwise_count(x)
return np.gcd(x, i * 2), np.lcm(m, [2, 3, 4, 6]), math.gcd(i, 6, j), math.lcm(i, 4), math.isqrt(j * 9)
return lathe.apply(math.comb, m + 3, k), lathe.apply(lambda a, b, c: a * b - c, i, [[5], [900]], x)
"""


@pytest.mark.parametrize("text", [line for group in (WRITES, FILLS, FUNCTIONS) for line in group.strip().split("\n")])
def test_it_gives_what_numpy_gives(text):
    body = program(text.replace("|    ", "\n    ").replace("|return", "\nreturn"))
    graph = lathe.function(**INPUTS)(body).graph
    for seed in range(12):
        expected = body(**sample(seed))
        found = present("tuple", evaluate(graph, sample(seed)), graph.output_scalings)
        for ours, theirs in zip(found, expected if isinstance(expected, tuple) else [expected], strict=True):
            assert np.array_equal(ours, theirs)


@pytest.mark.parametrize(
    "text",
    [
        "x[i] = j; x[p] += 1; x[:j] = 0; return x",
        "return x[np.argsort(x)[-1]], np.bincount(k, minlength=3), np.digitize(x, [0, 3]), np.gcd(i, j)",
    ],
)
def test_the_network_computes_it(text):
    graph = lathe.function(**INPUTS)(program(text)).graph
    assert_matches(graph, lower(graph, Strategy()), sample(0))


def test_ties_and_partitions_are_those_of_unbounded_integers():
    def body(x):
        return np.argsort(x), np.partition(x, 3), np.argpartition(x, 3)

    x = np.random.default_rng(0).integers(0, 4, 16)
    assert np.array_equal(lathe.function(x=lathe.Int(0, 3, 16))(body)(x), body(x.astype(object)))


def wide_values(low, high):
    """Both ends, numbers near powers of two and squares, and multiples of small primes."""
    random = np.random.default_rng(0)
    near = (base**power + step for base in (2, 3, 6) for power in range(0, 70, 2) for step in (-1, 0))
    spread = (low + int.from_bytes(random.bytes(12)) % (high - low) for _ in range(40))
    return [each for each in (low, high, -12, *near, *spread) if low <= each <= high]


@pytest.mark.parametrize(
    ("function", "low", "high"),
    [(int.bit_length, -(2**70), 2**65), (int.bit_count, -(2**33), 2**64), (math.isqrt, 0, 2**65 + 9)],
)
def test_functions_of_one_wide_integer(function, low, high):
    values = wide_values(low, high)
    traced = lathe.function(x=lathe.Int(low, high, len(values)))(lambda x: lathe.apply(function, x))
    assert traced(values).tolist() == list(map(function, values))


def test_methods_of_wide_scalars():
    def body(x):
        return x.bit_length(), x.bit_count(), math.isqrt(x), math.gcd(x, 360), round(x, -3), pow(3, x, 1009)

    traced = lathe.function(x=lathe.Int(0, 2**66))(body)
    for x in (0, 2**65 + 268, 123456789012345678500):
        assert traced(x % 2**66) == body(x % 2**66)


@pytest.mark.parametrize(("first", "second"), [((-(2**20), 2**20), (0, 2**18)), ((0, 2**30), (1, 900))])
def test_divisors_of_wide_integers(first, second):
    a, b = np.array(list(itertools.product(wide_values(*first), wide_values(*second)))).T
    declared = {"a": lathe.Int(*first, len(a)), "b": lathe.Int(*second, len(a))}
    found = lathe.function(**declared)(lambda a, b: (np.gcd(a, b), np.lcm(a, b)))(a, b)
    assert np.array_equal(found, (np.gcd(a, b), np.lcm(a, b)))


@pytest.mark.parametrize(
    ("high", "unit", "exponent", "modulus"),
    [
        (249, lambda x: x + 1, -1, 251),
        (249, lambda x: x + 1, -3, -251),
        (2**20, lambda x: 2 * x + 1, -1, 256),
        (2**61 - 3, lambda x: x + 1, -1, 2**61 - 1),
        (2**64, lambda x: 2 * x + 1, -1, 2**64),
        (2**30, lambda x: 30 * x + 7, -1, 2**9 * 3**7 * 5),
    ],
)
def test_modular_inverses(high, unit, exponent, modulus):
    values = wide_values(0, high)
    traced = lathe.function(x=lathe.Int(0, high, len(values)))(lambda x: pow(unit(x), exponent, modulus))
    assert traced(values).tolist() == [pow(unit(each), exponent, modulus) for each in values]


def test_a_search_in_an_input_assumes_that_it_is_sorted():
    search = lathe.function(a=lathe.Int(0, 9, 3), v=lathe.Int(0, 9))(lambda a, v: np.searchsorted(a, v))
    assert search([1, 4, 8], 5) == 2
    with pytest.raises(InputError, match="assumption is broken"):
        search([4, 1, 8], 5)


def test_an_increment_reads_nothing_at_its_index():
    graph = lathe.function(**INPUTS)(program("x[j] += 1; m[i] -= 2; m[j, p] += i; return x, m")).graph
    assert not {"index", "choose"} & {node.op for node in graph.nodes.values()}


def test_a_function_that_fills_an_array_must_repeat_itself():
    counter = itertools.count()

    def body(x):
        out = np.zeros(2, int)
        out[0] = x + next(counter)
        return out

    with pytest.raises(InputError, match="the two traces differ"):
        lathe.function(x=lathe.Int(0, 3))(body)(1)


def test_tracing_leaves_no_wrapper_behind():
    before = np.zeros, math.gcd, pow, np.add.reduce
    lathe.function(x=lathe.Int(0, 3))(lambda x: x + 1)(1)
    assert (np.zeros, math.gcd, pow, np.add.reduce) == before


REFUSED = {
    "x[j + 3] = 0": "outside the array.*spans 3..5.*np.clip",
    "SHARED[0] = i": "inside the function, by np.zeros",
    "np.add.at(SHARED, k, 1)": "inside the function, by np.zeros",
    "a = np.random.default_rng(0).integers(0, 5, 3); a[0] = i": r"np.array\(values\)",
    "a = SHARED.copy(); [0 for _ in range(np.arange(3).sum())]; a[0] = i": r"np.array\(values\)",
    "a = [0, 1, 2]; a[j] = 1": r"np.array\(values\)",
    "len(x[:j])": "mask or slice",
    "x[j::-1]": "constant step above 0",
    "m[k[:3] > 0, k > 0] = 1": "Join masks",
    "x[x > 0].max()": "needs initial=",
    "np.maximum([i, j], 1)": r"np.array\(\[a, b\]\)",
    "np.sqrt([j, p])": r"np.array\(\[a, b\]\)",
    "np.uint8(j)": r"x.astype\(np.uint8\)",
    "int(j)": r"x.astype\(int\)",
    "range(j)": "length of a loop",
    "np.zeros(j)": "a shape cannot depend",
    "math.exp(j)": "Use np.exp",
    "math.factorial(j)": r"lathe.apply\(math.factorial",
    "math.isqrt(i)": "can be -3",
    "math.gcd(x, 2)": r"np.gcd\(a, b\)",
    "x.bit_length()": "has no .bit_length",
    "pow(j, -1, 7)": r"multiple of 7.*pow\(x, 5, 7\)",
    "np.argsort(np.tile(x, 4))": 'kind="stable"',
    "np.partition(x, j)": r"np.sort\(x\)\[k\]",
    "np.bincount(k)": "minlength=3",
    "np.bincount(x, minlength=8)": "no negative",
    "np.histogram(x, 3)": "constant range",
    "np.searchsorted([3, 1, 2], i)": "not in order",
    "np.isin(x, {1, 2})": r"list\(values\)",
    "np.select([x], [1])": "must be Booleans",
    "np.choose(i, [1, 2, 3])": "outside the 3 choices",
    "np.unique(x)": "np.bincount",
    "np.nonzero(x)": "Keep a mask",
    "x < k": r"np.less cannot take shapes \(5,\) and \(4,\)",
    "list(i)": "'traced scalar' object is not iterable",
    "x.astype(int, rule=1)": r"TypeError: astype\(\)",
    "np.dot(x, x, out=x)": "does not take out=",
    "lathe.apply(divmod, i, j)": "fails at -3, 0",
}


@pytest.mark.parametrize("text", REFUSED)
def test_a_refusal_names_its_line_and_what_to_write(text):
    with pytest.raises(InputError, match=rf"(?s)^<string>:2: .*{REFUSED[text]}") as error:
        _ = lathe.function(**INPUTS)(program(f"{text}; return x")).graph
    assert "Trace" not in str(error.value)
