"""Small whole programs: each is lowered, checked against plain evaluation, and held to the lookups it should take."""

import operator

import numpy as np
import pytest
from support.networks import assert_matches, check_structure, lookups, spans

import lathe
from lathe.compiler.graph import Array, Graph, Node, Table
from lathe.compiler.network import InputDigit, Public, Scaled, Strategy
from lathe.compiler.tfhe.lowering import lower
from lathe.errors import InputError

BIT, U2, U4, U8, U12 = (lathe.Int(0, 2**bits - 1) for bits in (1, 2, 4, 8, 12))
I4, I8 = lathe.Int(-8, 7), lathe.Int(-128, 127)
P4 = lathe.Int(0, 15, secret=False)
DEFAULT = Strategy()


def build(body, *declarations, strategy=DEFAULT, samples=24):
    inputs = dict(zip(body.__code__.co_varnames, declarations, strict=False))
    graph = lathe.function(**inputs)(body).graph
    network = lower(graph, strategy)
    check_structure(network, strategy)
    random = np.random.default_rng(0)
    for _ in range(samples):
        points = {name: [d.low, d.high, *random.integers(d.low, d.high + 1, 3)] for name, d in inputs.items()}
        assert_matches(graph, network, {name: random.choice(points[name], inputs[name].shape) for name in inputs})
    return network


def scramble(x, modulus=16):
    return lathe.apply(lambda v: (v**3 + 5 * v // 3) % modulus, x)


SPANS = {
    "a linear program": (lambda x, y: 3 * x - y + 2, [U4, I4], []),
    "an affine table": (lambda x: lathe.table(range(9, 9 + 3 * 4096, 3))[x] - 3 * x, [U12], []),
    "a comparison that the range decides": (lambda x, y: np.where(x < 16, np.minimum(y, 20), x * y), [U4, U4], []),
    "a chain that undoes itself": (lambda x: (x ^ 5) ^ 5, [U4], []),
    "pieces that add up to the whole": (lambda x: (x >> 2) * 4 + x % 4, [U4], []),
    "unpacking what was packed": (lambda x, y: ((256 * x + y) >> 8, (256 * x + y) & 255), [U8, U8], []),
    "a choice between constants": (lambda c: np.where(c, 7, -2), [BIT], []),
    "tables equal up to sign and offset": (lambda x: (x > 3, x <= 3, np.where(x < 4, 9, 2)), [U4], [16]),
    "a product in both orders": (lambda x, y: (x * y, y * (2 * x)), [U2, U2], [16]),
    "and, as a product": (lambda x, y: (x & y, x * y), [BIT, BIT], [3]),
    "min and max together": (lambda x, y: (np.minimum(x, y), np.maximum(y, x)), [U4, U4], [31]),
    "a strided argument": (lambda x: scramble(100 * x + 7), [U4], [16]),
    "a chain": (lambda x: scramble(abs(scramble(x) - 7)) > 3, [U4], [16]),
    "a function of one sum": (lambda x, y: (abs(x - y) * (x > y) + (x - y) ** 2) % 5, [U2, U2], [7]),
    "a sum of tables on one value": (lambda x, y: scramble(x) + 2 * (x > 5) + y, [U4, U4], [16]),
    "parity": (lambda a, b, c, d: a ^ b ^ c ^ d, [BIT] * 4, [5]),
    "majority": (lambda a, b, c: (a & b) | (a & c) | (b & c), [BIT] * 3, [4]),
    "a shared narrow result": (lambda x: tuple(scramble(x, 4) == k for k in range(3)), [U8], [4, 4, 4, 256]),
    "two narrow results of wide values": (lambda x, y: (x > 3) & (y > 3), [U4, U4], [3, 16, 16]),
    "a small product": (lambda x, y: x * y, [U2, U2], [16]),
    "a larger product": (lambda x, y: x * y, [I4, I4], [31, 31]),
    "a bit times a value": (lambda c, x: c * x, [BIT, U4], [32]),
    "a bitwise operation in halves": (lambda x, y: x ^ y, [I4, I4], [16] * 4),
    "a mask of one bit": (lambda x, c: x & c, [lathe.Int(0, 63), BIT], [3, 64]),
    "public arithmetic": (lambda x, p, q: x * (p * q % 7) + p // (q + 1), [U4, P4, P4], []),
    "a public condition": (lambda x, y, p: np.where(p > 3, x, y), [U4, U4, P4], []),
    "a public threshold": (lambda x, p: x > p, [U4, P4], [16]),
    "a public divisor": (lambda x, p: x // p, [U4, P4], [16]),
    "a public factor inside a lookup": (lambda x, p: x * p % 7, [U4, P4], [16]),
    "two public values": (lambda x, p, q: (x ^ p) > q, [U4, P4, P4], [16]),
}


@pytest.mark.parametrize("name", SPANS)
def test_lookups_needed(name):
    body, declarations, expected = SPANS[name]
    assert spans(build(body, *declarations)) == [(span,) for span in expected]


def test_a_larger_capacity_packs_more():
    assert spans(build(lambda x, y: x * y, I4, I4, strategy=Strategy(capacity=256))) == [(256,)]


def test_lookups_on_multiples_of_one_form_have_one_argument():
    first, second = lookups(build(lambda x, y: (x - y > 3, 2 * (y - x) + 1 < 9), U4, U4))
    assert first.arguments == second.arguments


def test_ranges_survive_min_max_and_where():
    network = build(lambda x, y, c: (np.minimum(x, y), np.maximum(x, y), np.where(c, x, y)), U4, I8, BIT)
    assert [(output.low, output.high) for output in network.outputs.values()] == [(-128, 15), (0, 127), (-128, 127)]


def test_public_work_stays_in_the_clear():
    weights = lathe.Int(-2, 2, shape=(3, 3), secret=False)
    network = build(lambda x, w: (x @ (w @ w), abs(w).max(), -41), lathe.Int(0, 1, 3), weights)
    assert {type(wire) for wire in network.wires} == {InputDigit, Public, Scaled}
    assert sorted(node.op for node in network.public.nodes.values()) == ["abs", "largest", "matmul"]
    assert network.outputs["out2"].digits[0][0].terms == ()


def test_public_elements_of_a_mixed_array_take_no_lookup():
    assert spans(build(lambda x, p: scramble(np.stack([x, p]) * np.stack([1, p])), U4, P4)) == [(16,)]


@pytest.mark.parametrize(("radix", "digits"), [(2, (2,) * 10), (8, (8, 8, 8, 2)), (256, (256, 4))])
def test_a_wide_input_is_encrypted_in_the_digits_of_its_lookup(radix, digits):
    network = build(lambda x: scramble(x, 1000), lathe.Int(-500, 499), strategy=Strategy(index_radix=radix))
    assert (network.layouts["x"].offset, network.layouts["x"].radices) == (-500, digits)
    assert spans(network) == [digits] * 3
    places = [network.wires[form.terms[0][0]].place for form in lookups(network)[0].arguments]
    assert places == list(range(len(digits)))
    assert network.outputs["out"].layout.radices == (16, 16, 4)


def test_a_result_that_indexes_a_wide_lookup_is_made_of_its_digits():
    network = build(lambda x, y, z: (x % y) // z, U8, U8, U8, strategy=Strategy(index_radix=16))
    assert spans(network) == [(16,) * 4] * 4


def test_wide_lookups_on_the_same_values_fuse():
    network = build(lambda x, y: scramble(256 * (x % y) + x // y), U8, U8, strategy=Strategy(index_radix=16))
    assert spans(network) == [(16,) * 4]


def test_a_packed_index_is_read_by_its_parts_and_a_sum_is_not():
    strategy = Strategy(index_radix=16)
    assert spans(build(lambda x, y: scramble(256 * x + y), U4, U8, strategy=strategy)) == [(16, 16, 16)]
    network = build(lambda x, y: scramble(x + y), U8, U8, strategy=strategy)
    assert (spans(network), network.layouts["x"].radices) == ([(511,)], (256,))


def test_wide_outputs_come_back_in_digits_where_they_can():
    network = build(lambda x, y, z: (x, y * y + y, y + 2 * z), lathe.Int(-(2**40), 2**40), U8, U8)
    radices = [output.layout.radices for output in network.outputs.values()]
    assert radices == [(16,) * 10 + (3,), (16,) * 4, (766,)]
    assert network.layouts["x"].radices == radices[0]


def test_terms_of_a_sum_can_stay_whole():
    network = build(lambda x, y: x * y, U8, U8, strategy=Strategy(capacity=256, widest=512, split_terms=False))
    assert spans(network) == [(511,), (511,)]


def test_results_may_outgrow_a_machine_word():
    assert len(build(lambda x: 3**x - 2**70, lathe.Int(0, 50)).outputs["out"].layout.radices) == 20


BINARY = ("add", "sub", "mul", "floordiv", "mod", "and_", "or_", "xor", "lt", "ge", "eq")


@pytest.mark.parametrize("strategy", [DEFAULT, Strategy(4, 4, 4, 4), Strategy(256, 1024, 256)], ids=str)
@pytest.mark.parametrize("operation", [*(getattr(operator, name) for name in BINARY), np.minimum, np.maximum])
def test_every_operation_compiles_on_eight_bits(operation, strategy):
    for second in (I8, U8, lathe.Int(-128, 127, secret=False)):
        assert build(lambda x, y: operation(x, y), I8, second, strategy=strategy).outputs["out"].shape == ()


def test_shifts_and_powers_compile_on_eight_bits():
    network = build(lambda x, y, s: (x >> y, x << s, x**3, np.where(y, x, s)), I8, U8, lathe.Int(0, 7))
    assert network.outputs["out1"].low == -128 << 7


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x, w: w % 1000, r"too wide.*\n.*w % 1000.*\n  Its argument spans 0..1073741824 \(31 bits\)"),
        (lambda x, w: x // w, r"Its arguments span -8..7 \(4 bits\) and 0..1073741824"),
        (lambda x, w: w >> x, "shift count can be -8"),
        (lambda x, w: 2**x, "exponent can be -8"),
        (lambda x, w: 2**w, "8192 bits"),
        (lambda x, w: np.stack([x, w])[x], r"outside -2..1\n.*\n  It spans -8..7"),
    ],
)
def test_what_cannot_be_lowered_is_refused_at_its_line(body, message):
    with pytest.raises(InputError, match=rf"(?s)\Atest_lowering.py:\d+: .*{message}"):
        build(body, I4, lathe.Int(0, 2**30))


def test_a_written_lookup_must_stay_in_its_table_unless_it_clamps():
    def graph(outside):
        nodes = {"y": Node(op="lookup", args=("x",), table="t", outside=outside)}
        tables = {"t": Table(start=-2, values=Array([0, 1, 2, 3]))}
        return Graph(inputs={"x": I4}, tables=tables, nodes=nodes, outputs={"out": "y"})

    with pytest.raises(InputError, match=r"node 'y': the index can fall outside -2..1\n  It spans -8..7"):
        lower(graph(None), DEFAULT)
    for x in range(-8, 8):
        assert_matches(graph("clamp"), lower(graph("clamp"), DEFAULT), {"x": x})


def test_long_chains_need_no_recursion():
    def chain(x, y):
        for step in range(501):
            x, y = (x * 5 + step) % 2048, (y + 1) % 3
        return x, y

    assert len(lookups(build(chain, lathe.Int(0, 2047), U2, samples=2))) == 4
