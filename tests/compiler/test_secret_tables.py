"""Secret inputs at secret indices, and the forms that inputs are sent in, against NumPy's own indexing."""

import numpy as np
import pytest
from support.networks import assert_matches

import lathe
from lathe import Int
from lathe.compiler.autotune.lowerings import lowerings
from lathe.compiler.graph import check_inputs
from lathe.compiler.network import Read, Strategy
from lathe.compiler.options import Options
from lathe.compiler.program.demands import Demands
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.program.simulator import simulate
from lathe.compiler.tfhe.codegen import Plan, generate_code
from lathe.compiler.tfhe.integers import Representation, lower_in
from lathe.compiler.tfhe.lowering import lower
from lathe.compiler.tfhe.lowering.ggsw_inputs import sent_as
from lathe.compiler.tfhe.lowering.to_network import scalarized
from lathe.optimizer.demand import SOURCES

SQUARES = lathe.table(np.arange(300) ** 2 % 251)
LONG, GRID, INDEX = Int(0, 200, 1500), Int(-5, 9, (40, 50)), Int(0, 1499)
SHORT_ROWS, ROW, COLUMN = Int(0, 3, (1100, 3)), Int(0, 39), Int(0, 49)


def plain(values, index):
    return SQUARES[index] if values is None else values[index]


CASES = {
    "one entry": (lambda t, x: t[x], LONG, INDEX),
    "many indices": (lambda t, x: t[x], LONG, Int(0, 1499, (2, 3))),
    "columns": (lambda t, x: t[x], SHORT_ROWS, Int(0, 1099, 2)),
    "one column": (lambda t, x: t[x, 1] - t[:, 2][x], SHORT_ROWS, Int(0, 1099)),
    "along the last axis": (lambda t, x: t.T[:, x], SHORT_ROWS, Int(0, 1099, 2)),
    "two indices": (lambda t, x, y: t[x, y], GRID, ROW, COLUMN),
    "one after the other": (lambda t, x, y: t[x][y] + t[3][y] + t[x][-1], GRID, ROW, COLUMN),
    "the diagonal": (lambda t, x: t[x, x], GRID, ROW),
    "a flat index": (lambda t, x, y: t.ravel()[50 * x + y], GRID, ROW, COLUMN),
    "a range that starts late": (lambda t, x: t[x], LONG, Int(300, 1400)),
    "backwards": (lambda t, x: t[::-1][x] + t[1499 - x], LONG, INDEX),
    "in steps": (lambda t, x: t[2 * x + 1] - t[::2][x], LONG, Int(0, 700)),
    "from the end": (lambda t, x: t[x], LONG, Int(-1500, 1499)),
    "a sum": (lambda t, x, y: t[x + y], LONG, Int(0, 700), Int(0, 700)),
    "a computed index": (lambda t, x, y: t[x * y], LONG, Int(0, 35), Int(0, 40)),
    "an index with a public part": (lambda t, x, y: t[x + 32 * y], LONG, Int(0, 31), Int(0, 40, secret=False)),
    "a public offset": (lambda t, x, y: t[x + y], LONG, Int(0, 1400), Int(0, 40, secret=False)),
    "a chain": (lambda t, x: t[t[t[x]] + 1], LONG, INDEX),
    "into a lookup": (lambda t, x: (plain(None, t[x]), t[x] > 100), LONG, INDEX),
    "beside a clear table": (lambda t, x: t[x] + plain(None, x), LONG, Int(0, 299)),
    "beside its elements": (lambda t, x: t[x] - t[0] + t[7], LONG, INDEX),
    "a product": (lambda t, x, y: t[x] * y, LONG, INDEX, Int(0, 200)),
    "wide entries": (lambda t, x: t[x], Int(-(2**70), 2**70, 1100), Int(0, 1099)),
    "some constant indices": (lambda t, x: t[np.stack([x, 0 * x + 5])], LONG, INDEX),
    "each row at its own index": (lambda t, x: np.take_along_axis(t, x[:, None], 1), GRID, Int(0, 49, 40)),
    "uneven": (lambda t, x: t[[5, 1, 9, 2]][x], LONG, Int(0, 3)),
    "computed": (lambda t, x: (t[:6] + 1)[x], LONG, Int(0, 5)),
}
LOWERINGS = {
    "whole": lambda graph: lower(graph, Strategy()),
    "blocks": lambda graph: lower(graph, Strategy(16, 16, index_radix=16)),
    "digits": lambda graph: lower_in(graph, Representation()),
    "residues": lambda graph: lower_in(graph, Representation("crt")),
}


def traced(body, *inputs):
    return lathe.function(**dict(zip("txy", inputs, strict=False)))(body)


def samples(function, count=3):
    random = np.random.default_rng(0)
    for sample in range(count):
        values = {}
        for name, each in function.inputs.items():
            shares = random.integers(0, 2**32, each.shape).astype(object)
            values[name] = each.low + (shares if sample or name == "t" else shares * 0 + 2**32 - 1) * each.span // 2**32
        yield {k: np.array(v, np.int64 if function.inputs[k].span < 2**62 else object) for k, v in values.items()}


def assert_simulates(function, network, body):
    built = generate_code(network, Plan())
    for values in samples(function):
        assert_matches(function.graph, network, values)
        expected = body(**values)
        found = simulate(built, check_inputs(function.inputs, values)).values()
        assert [each.tolist() for each in found] == [
            np.array(each).tolist() for each in (expected if isinstance(expected, tuple) else [expected])
        ]
    return built


@pytest.mark.parametrize("lowering", LOWERINGS)
@pytest.mark.parametrize("case", CASES)
def test_reads_give_what_numpy_does(case, lowering):
    function = traced(*CASES[case])
    network = LOWERINGS[lowering](function.graph)
    assert any(isinstance(wire, Read) for wire in network.wires) == (case not in ("uneven", "computed"))
    assert_simulates(function, network, CASES[case][0])


@pytest.mark.parametrize("lowering", ["whole", "digits"])
@pytest.mark.parametrize("case", CASES)
def test_so_do_those_with_an_index_in_ggsw_bits(case, lowering):
    function = traced(*CASES[case])
    send = {"x": "ggsw" if lowering == "whole" else "packed-ggsw"}
    assert_simulates(function, sent_as(LOWERINGS[lowering](function.graph), send), CASES[case][0])


@pytest.mark.parametrize("form", ["glwe", "ggsw", "packed-ggsw"])
@pytest.mark.parametrize("lowering", ["whole", "digits"])
def test_any_input_can_be_sent_in_any_form(form, lowering):
    def body(t, x, y):
        return plain(None, t[0] + 3), t[1] * x, t.sum() - x * y, t, np.maximum(x, y) // 3

    function = traced(body, Int(-3, 200, 3), Int(0, 5), Int(0, 3, secret=False))
    assert_simulates(function, sent_as(LOWERINGS[lowering](function.graph), {"t": form, "x": form}), body)


def count(graph, op):
    return sum(rows for each, (_, rows) in zip(graph.operations, graph.batches, strict=True) if each.op == op)


def test_tables_and_columns_share_the_circuit_bootstraps_of_their_index():
    function = traced(lambda t, x, y: (t[x], y[x], plain(None, x)), Int(0, 3, (300, 3)), Int(0, 299), Int(0, 3, 300))
    built = generate_code(lower(function.graph, Strategy()), Plan())
    assert (count(built, "circuit_bootstrap"), count(built, "read_table")) == (9, 4)


def test_indices_share_one_copy_of_a_table_even_if_their_ranges_differ():
    function = traced(lambda t, x, y: (t[x], t[y], t[0]), Int(0, 3, 2048), Int(0, 2047, 5), Int(0, 99))
    assert generate_code(lower(function.graph, Strategy()), Plan()).inputs["t"].rows == 2048


@pytest.mark.parametrize(
    ("body", "shape", "index"),
    [
        (lambda t, x: t[x], 2**22, Int(0, 2**22 - 1, 3)),
        (lambda t, x: t[1, x], (2, 2**21), Int(0, 2**21 - 1, 3)),
        (lambda t, x: t[1:, 8:][x[:3], -1 - x[3:]], (2049, 2056), Int(0, 2047, 6)),
    ],
)
def test_the_largest_tables_stay_arrays(body, shape, index):
    function = traced(body, Int(0, 15, shape), index)
    assert len(scalarized(function.graph)[0].nodes) < 20
    values = {"t": np.random.default_rng(0).integers(0, 16, shape), "x": np.arange(index.size) * 409 + 1}
    built = generate_code(lower(function.graph, Strategy()), Plan())
    assert simulate(built, values)["out"].tolist() == body(**values).tolist()


def test_a_chain_of_reads_needs_no_deep_recursion():
    def walk(t, x):
        for _ in range(600):
            x = t[x]
        return x

    function = traced(walk, Int(0, 3, 4), Int(0, 3))
    assert_matches(function.graph, lower(function.graph, Strategy()), {"t": [1, 2, 0, 3], "x": 1})


def test_reads_of_one_table_are_taken_to_be_correlated():
    function = traced(lambda t, x: t[x].sum(), Int(0, 1, 16), Int(0, 15, 5))
    noise = Demands(generate_code(lower(function.graph, Strategy()), Plan())).output_noise["out"]
    assert noise[0, SOURCES.index("cmux")] == pytest.approx(5**2 * 4)


def test_a_short_table_is_read_by_comparisons_where_that_is_cheaper_or_forced():
    short, long = (traced(lambda t, x: t[x], Int(0, 1, length), Int(0, length - 1)) for length in (2, 300))
    assert not lathe.compile(short, max_keys=1).report.packed_inputs
    assert lathe.compile(long, max_keys=1).report.packed_inputs["t"].table_reads == 1
    forced = lowerings(long.graph, "ks-pbs", Options())[0].network(long.graph)
    assert not any(isinstance(wire, Read) for wire in forced.wires)


@pytest.mark.parametrize(
    ("body", "table", "index", "options", "message"),
    [
        (lambda t, x: t[x], Int(0, 1, 2**22 + 1), Int(0, 2**22), {}, "too large.*\n.*\n.*4,194,305 entries"),
        (lambda t, x: t[x], LONG, Int(0, 1500), {}, "can fall outside"),
        (lambda t, x: (t + 1)[x], LONG, INDEX, {}, "compute after you index"),
        (lambda t, x: (t + 1)[x], Int(0, 1, 2**22), Int(0, 2**22 - 1), {}, "compute after you index"),
        (lambda t, x: t[x], LONG, INDEX, {"reusable": True}, "a reusable program cannot read"),
        (lambda t, x: t[x], LONG, INDEX, {"pattern": "ks-free"}, "this pattern excludes"),
        (lambda t, x: t[x], LONG, INDEX, {"send": {"t": "ggsw"}}, "cannot be sent as GGSW bits"),
        (lambda t, x: t[x], LONG, INDEX, {"send": {"y": "ggsw"}}, "the secret inputs are t, x"),
        (lambda t, x: t[x], LONG, INDEX, {"send": {"x": "rgsw"}}, "glwe, ggsw, packed-ggsw, not 'rgsw'"),
        (lambda t, x: t[x], LONG, INDEX, {"send": "ggsw"}, "must give forms by input"),
        (lambda t, x: t[x], LONG, INDEX, {"send": {"x": "ggsw"}, "reusable": True}, "send: a reusable program"),
    ],
)
def test_refusals(body, table, index, options, message):
    with pytest.raises((lathe.InputError, lathe.NoSolutionError), match=message):
        lathe.compile(traced(body, table, index), **options)


@pytest.mark.parametrize(
    ("op", "change", "message"),
    [
        ("read_table", {"starts": np.array([2048], np.uint32)}, "out of range"),
        ("read_table", {"starts": np.array([1], np.uint32)}, "outside its secret table"),
        ("read_table", {"name": "x"}, "another form"),
        ("input_bits", {"positions": np.full(11, 11, np.uint32)}, "out of range"),
        ("input_bits", {"names": ("t",)}, "another form|wrong"),
        ("unpack", {"positions": np.array([1], np.uint32)}, "out of range"),
    ],
)
def test_a_stored_graph_is_checked(op, change, message):
    function = traced(lambda t, x, y: t[x] + y, Int(0, 3, 1500), INDEX, Int(0, 3))
    built = generate_code(sent_as(lower(function.graph, Strategy()), {"x": "ggsw", "y": "glwe"}), Plan())
    operations = tuple(each.model_copy(update=change) if each.op == op else each for each in built.operations)
    with pytest.raises(ValueError, match=message):
        FheGraph(**{name: getattr(built, name) for name in FheGraph.model_fields} | {"operations": operations})
