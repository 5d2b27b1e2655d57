"""Programs on real numbers: their proven errors, their refusals, and floats between integers."""

import json
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from scipy import special
from support.commands import lathe_command
from support.real_programs import check_program, mp

import lathe
from lathe import InputError, Int, Real
from lathe.compiler.frontends import dump_graph, parse_graph
from lathe.compiler.graph import evaluate, present
from lathe.compiler.graph.values import read_inputs
from lathe.compiler.reals import functions, intervals

UNIT, WIDE, VECTOR = Real(0, 1), Real(-2, 3), Real(-1, 1, 5)


def graph_of(body, tolerance=None, **inputs):
    return lathe.function(**inputs, tolerance=tolerance)(body).graph


def run(graph, **values):
    return present(graph.returns, evaluate(graph, read_inputs(graph.declared, values)), graph.output_scalings)


@pytest.mark.parametrize("seed", [*range(20), 542])
def test_no_error_of_a_random_program_passes_its_bound(seed):
    assert check_program(seed, cases=6).failures == []


@pytest.mark.slow
def test_no_error_of_a_thousand_programs_passes_its_bound():
    refusals = []
    for seed in range(1020):
        try:
            assert check_program(seed).failures == []
        except InputError as error:
            refusals.append(str(error))
    assert len(refusals) <= 20
    assert all("its table would have" in each for each in refusals)


def _scaled_bessel(function, sign):
    return lambda x: function(x) * mp.exp(sign * abs(x))


EXACT = {
    **{f"arc{name}": getattr(mp, f"a{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"{kind}{n}": lambda x, f=f, n=n: f(n, x) for kind, f in (("i", mp.besseli), ("k", mp.besselk)) for n in (0, 1)},
    "i0e": _scaled_bessel(lambda x: mp.besseli(0, x), -1),
    "k0e": _scaled_bessel(lambda x: mp.besselk(0, x), 1),
    "k1e": _scaled_bessel(lambda x: mp.besselk(1, x), 1),
    "exp2": lambda x: 2**x,
    "exp10": lambda x: 10**x,
    "log2": lambda x: mp.log(x, 2),
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "sinc": mp.sincpi,
    "expit": mp.sigmoid,
    "log_expit": lambda x: mp.log(mp.sigmoid(x)),
    "logit": lambda x: mp.log(x / (1 - x)),
    "erfcx": lambda x: mp.erfc(x) * mp.exp(x * x),
    "erfcinv": lambda x: mp.erfinv(1 - x),
    "ndtr": mp.ncdf,
    "log_ndtr": lambda x: mp.log1p(-mp.ncdf(-x)),
    "ndtri": lambda x: mp.sqrt(2) * mp.erfinv(2 * x - 1),
    "exprel": lambda x: mp.expm1(x) / x,
    "wrightomega": lambda x: mp.lambertw(mp.exp(x)),
    "exp1": mp.e1,
    "expi": mp.ei,
    "gammaln": mp.loggamma,
    "psi": mp.digamma,
    "spence": lambda x: mp.re(mp.polylog(2, 1 - x)),
    "entr": lambda x: -x * mp.log(x),
    "dawsn": lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x),
    "cosm1": lambda x: mp.cos(x) - 1,
    "sindg": lambda x: mp.sinpi(x / 180),
    "cosdg": lambda x: mp.cospi(x / 180),
}


@pytest.mark.parametrize("name", functions.FUNCTIONS)
def test_a_functions_bounds_hold_its_values(name):
    facts, rng = functions.FUNCTIONS[name], np.random.default_rng(0)
    reach = 400 if name.endswith("dg") else 7
    ends = np.sort(rng.uniform(max(facts.low, -reach), min(facts.high, reach), (2, 300)), axis=0)
    ends[1] = ends[0] + (ends[1] - ends[0]) * rng.random(300) ** 3
    with np.errstate(all="ignore"):
        low, high = functions.enclose(name, tuple(ends), strict=True)
    inside, known = functions.implementation(name)(np.linspace(*ends, 50)), np.isfinite(low)
    assert known.mean() > 0.7
    assert ((low <= inside) & (inside <= high))[:, known].all()
    for point in ends[0, :3]:
        least, most = functions.enclose(name, (point, point), strict=True)
        assert float(least) <= (EXACT.get(name) or getattr(mp, name))(mp.mpf(point)) <= float(most)


@pytest.mark.parametrize("op", ["add", "sub", "mul", "div"])
def test_interval_arithmetic_rounds_outward_and_only_if_it_must(op):
    rng = np.random.default_rng(1)
    a, b = rng.normal(size=(2, 200)) * 10.0 ** rng.integers(-20, 20, (2, 200))
    exact = getattr(Fraction, {"div": "__truediv__"}.get(op, f"__{op}__"))
    for x, y, low, high in zip(a, b, *intervals.ELEMENTWISE[op]((a, a), (b, b)), strict=True):
        assert Fraction(low) <= exact(Fraction(x), Fraction(y)) <= Fraction(high)
    assert intervals.ELEMENTWISE[op]((3.0, 3.0), (0.25, 0.25)) == (exact(Fraction(3), Fraction(1, 4)),) * 2


def stored(x):
    y = np.zeros_like(x)
    y[1:] = x[:-1] * 2
    y[0] = 0.25
    y /= 3
    return y


WEIGHTS = np.random.default_rng(2).normal(size=(5, 3))
CONTINUOUS = {
    "network": (lambda x: special.expit(np.maximum(x @ WEIGHTS + 0.1, 0) @ WEIGHTS[0]), VECTOR),
    "softmax": (lambda x: np.exp(x) / np.exp(x).sum(), VECTOR),
    "stable softmax": (
        lambda x: (e := np.exp(x - x.max(-1, keepdims=True))) / e.sum(-1, keepdims=True),
        Real(-9, 9, (2, 3)),
    ),
    "maximum of other rows": (lambda x: np.exp(x - x.max(-1)).sum(-1), Real(-1, 1, (3, 3))),
    "moments": (
        lambda x: np.stack([x.mean(), x.var(), x.std(ddof=1), np.median(x), np.average(x, weights=range(5))]),
        VECTOR,
    ),
    "norms": (lambda x: np.stack([np.linalg.norm(x), np.linalg.norm(x, 1), np.hypot(x[0], x[1]), x @ x]), VECTOR),
    "distances": (
        lambda x: np.sqrt(np.mean((x - 0.3) ** 2)) + np.sqrt(x.var()) + np.sqrt(x[0] ** 2 + x[1] * x[1]),
        VECTOR,
    ),
    "scipy's softmax": (lambda x: special.softmax(x), VECTOR),
    "products": (lambda x: np.append(np.cumprod(x[:3]), x.prod()), VECTOR),
    "filters": (lambda x: np.convolve(np.diff(x), [0.25, 0.5, 0.25]), VECTOR),
    "einsum": (lambda x: np.einsum("i,ij->j", x, WEIGHTS), VECTOR),
    "stores": (stored, VECTOR),
    "columns": (lambda x: ((x - [50, 5e4]) / [10, 2e4]) @ [0.3, -0.6], Real([18, 0], [99, 2e5])),
    "powers": (lambda x: np.append(x ** np.arange(3), [2**x, (x + 3) ** -1.5, np.polyval([1, -2, 0.5], x)]), WIDE),
    "pieces": (lambda x: np.interp(x, [-1, 0, 2], [1, 3, 2]) + np.logaddexp(x, 0.5), WIDE),
    "huber": (lambda x: np.where(abs(x) < 1, 0.5 * x * x, abs(x) - 0.5), WIDE),
    "edge of a domain": (lambda x: np.sqrt(x - x * x), UNIT),
    "far from zero": (lambda x: (x - 1e6) * 3, Real(1e6, 1e6 + 1)),
    "constant": (lambda x: x * 0 + np.pi, UNIT),
}


@pytest.mark.parametrize("name", CONTINUOUS)
def test_numpy_on_floats_is_followed_within_the_tolerance(name):
    body, declared = CONTINUOUS[name]
    graph, rng = graph_of(body, 0.02, x=declared), np.random.default_rng(3)
    bound, ends = graph.output_scalings["out"].error_bound, (declared.low.values, declared.high.values)
    assert bound <= 0.02
    for x in [*(np.broadcast_to(end, declared.shape) for end in ends), *rng.uniform(*ends, (10, *declared.shape))]:
        assert np.abs(run(graph, x=x) - body(x[()])).max() <= bound + 1e-12


def test_a_chain_of_functions_is_one_short_table_and_rescaling_is_a_shift():
    [table] = graph_of(lambda x: np.log1p(np.exp(np.sin(x)) * x * x) / 4, 0.02, x=UNIT).tables.values()
    assert table.values.values.size <= 32
    graph = graph_of(lambda x: np.tanh(x @ WEIGHTS), 0.05, x=VECTOR)
    assert {node.op for node in graph.nodes.values()} & {"rshift", "floordiv", "mod"} == {"rshift"}
    assert not graph_of(lambda x, y: 0.3 * x + 0.7 * y - 1, 1e-6, x=UNIT, y=UNIT).tables
    assert not graph_of(lambda x: x * x, 1e-6, x=UNIT).tables


def test_a_comparison_differs_only_within_its_band():
    graph = graph_of(lambda x, y: x > y * 0.3, 0.01, x=UNIT, y=UNIT)
    [band] = graph.accuracy.bands
    assert (band.op, band.source.split(":")[0], graph.accuracy.integer_bounds) == ("gt", "test_reals.py", {"out": 1})
    assert 0.002 < band.width <= 0.01
    for y, side in product(np.linspace(0.05, 1, 40), (-1, 1)):
        assert run(graph, x=0.3 * y + side * band.width * 1.0001, y=y) == (side > 0)


@pytest.mark.parametrize("body", [lambda x, y: np.where(x > 0.4, y, 3), lambda x, y: np.where(x > 0.4, np.log(x), 2)])
def test_a_jump_is_bounded_whole_and_meets_the_tolerance_outside_its_band(body):
    graph = graph_of(body, 0.01, x=UNIT, y=UNIT)
    [band], always, usual = graph.accuracy.bands, graph.output_scalings["out"].error_bound, graph.accuracy.outside_bands
    assert usual["out"] <= 0.01 < 2 < always < 3.1
    for x in np.linspace(0.37, 0.43, 301):
        assert abs(run(graph, x=x, y=0) - body(x, 0)) <= (usual["out"] if abs(x - 0.4) > band.width else always)


def test_a_rounded_real_can_index_a_table_and_a_scan_of_integers_stays_a_scan():
    def body(x, bits):
        count, _ = lathe.scan(lambda state, bit: ((state + bit + (x > 0.5)) % 5, None), 0, bits)
        return lathe.table([10, 20, 40, 80])[np.floor(x * 3)] + count

    graph = graph_of(body, 0.01, x=UNIT, bits=Int(0, 1, 4))
    assert len(graph.bodies) == 1
    assert [run(graph, x=x, bits=[1, 0, 1, 1]) for x in (0, 0.4, 0.9)] == [13, 23, 42]


EXACT_TABLES = [
    lambda x, y: np.round(10 * np.sin(x)).astype(int),
    lambda x, y: (x / 3).astype(int),
    lambda x, y: np.rint(x / y),
    lambda x, y: np.ceil(x / -y) + np.floor(x * 0.1 + y * 0.2),
    lambda x, y: np.round(lathe.apply(np.sqrt, x * x + y * y)).astype(np.int64),
    lambda x, y: (x * 0.1 > 0.3) ^ (np.hypot(x, y) <= 5.0),
    lambda x, y: np.floor(4 * np.arctan2(x, y)) + np.sign(x - 0.5) + x // 0.1,
    lambda x, y: (x.astype(np.float32) * 0.7 * 10).astype(int),
    lambda x, y: (np.stack([x * 0.3, y / 7])[::-1] * [2.5, 1.1]).astype(np.int8),
    lambda x, y: np.where(x != 0, y / x, 0.5).astype(int) + np.round(x * 5, -1),
    lambda x, y: np.rint(np.mean(np.stack([x, y])) + 2.0**-y + special.jv(2, x)),
    lambda x, y: np.round(lathe.table([0.5, 1.5, 2.5, 2.6, 7.0])[y]),
]


@pytest.mark.parametrize("body", EXACT_TABLES)
def test_floats_between_integers_give_numpys_result_with_no_tolerance(body):
    graph = graph_of(body, x=Int(-10, 10), y=Int(1, 4))
    assert graph.accuracy is None
    for x, y in product(np.arange(-10, 11), np.arange(1, 5)):
        with np.errstate(all="ignore"):
            assert np.array_equal(run(graph, x=x, y=y), body(x, y)), (x, y)


def test_a_wide_quotient_is_rounded_exactly_and_a_mean_of_integers_needs_no_tolerance():
    def body(x):
        return np.stack([np.rint(x / 6), np.ceil(x / 6), np.floor(x / -6), (x / 6).astype(int)])

    graph = graph_of(body, x=Int(-(2**40), 2**40, 26))
    x = np.concatenate([np.arange(13) - 2**40, 2**40 - np.arange(13)])
    assert not graph.tables
    assert np.array_equal(run(graph, x=x), body(x))
    assert run(graph_of(lambda x: (x.mean(), x.var()), x=Int(0, 9, 4)), x=[1, 2, 3, 9]) == (3.75, 9.6875)


REFUSED = [
    (lambda x, k: 1 / x, "the divisor may be zero"),
    (lambda x, k: np.tanh(k / x), "the divisor may be zero"),
    (lambda x, k: np.sqrt(x), "cannot bound 'sqrt'"),
    (lambda x, k: np.log(x + 2), "cannot bound 'log'"),
    (lambda x, k: np.tan(x), "cannot bound 'tan'"),
    (lambda x, k: np.exp(1000 * x), "cannot bound 'exp'"),
    (lambda x, k: x**0.5, "cannot bound 'pow'"),
    (lambda x, k: special.y0(x + 3), "no proven bounds for y0"),
    (lambda x, k: np.exp(20 * x), "cannot prove an error under 0.01"),
    (lambda x, k: np.exp(5 * x), "its table would have"),
    (lambda x, k: x / 0.0, "division by zero"),
    (lambda x, k: x + np.nan, "nan, which is not finite"),
    (lambda x, k: np.stack([k, k])[x], "cannot be an index"),
    (lambda x, k: lathe.table([1, 2])[x], "Round it first"),
    (lambda x, k: lathe.apply(abs, x), "Round it first"),
    (lambda x, k: lathe.assume(x, 0, 1), "np.clip"),
    (lambda x, k: x >> 1, "not an operation on real values"),
    (lambda x, k: np.log(k).astype(int), "this can be -inf"),
    (lambda x, k: np.array([1.5, x]).astype(np.complex128), "cannot be complex128"),
]


@pytest.mark.parametrize(("body", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_what_has_no_proof_is_refused_at_its_line(body, message):
    with pytest.raises(InputError) as error:
        graph_of(body, 0.01, x=WIDE, k=Int(0, 3))
    first, _, *advice = str(error.value).splitlines()
    assert first.startswith(f"test_reals.py:{body.__code__.co_firstlineno}: ")
    assert message in "".join([first, *advice])


@pytest.mark.parametrize("tolerance", [0, -1, float("nan"), float("inf"), "0.1", True, 10**400])
def test_a_tolerance_is_a_positive_number(tolerance):
    with pytest.raises(InputError, match="must be a positive number"):
        lathe.compile(lathe.function(x=UNIT)(lambda x: x), tolerance=tolerance)


@pytest.mark.parametrize("declaration", [(1, 0), (0, np.inf), (0, "1"), ([0, 0], [1, 1, 1]), (0, 1, 0), (0, 1, 2, 1)])
def test_a_bad_declaration_is_refused(declaration):
    with pytest.raises(InputError):
        Real(*declaration)


def test_a_plain_call_a_simulation_and_an_encrypted_run_agree_exactly():
    @lathe.function(x=Real(-1, 1, 3), shift=Real(0, 1, secret=False), k=Int(0, 1))
    def model(x, shift, k):
        score = x @ [0.5, -0.25, 0.75] + shift
        return special.expit(score) + k, score > 0.2, x.mean()

    values = {"x": [0.31, -0.87, 0.05], "shift": 0.6, "k": 1}
    with pytest.raises(InputError, match=r"no tolerance says how finely\n.*tolerance=0.01"):
        model(**values)
    program = lathe.compile(model, tolerance=0.15)
    keys = program.keygen()
    found = program.decrypt(keys, program.evaluate(keys.evaluation, program.encrypt(keys, **values)))
    assert found == program.simulate(**values) == model(**values) != model(**values, tolerance=0.001)
    assert abs(found[0] - 1 - special.expit(1.01)) <= program.report.error_bounds["out0"] <= 0.15
    assert [band.op for band in program.report.bands] == ["gt"]
    with pytest.raises(InputError, match=r"input x\[2\] is 1.01, outside its range -1.0..1.0"):
        program.encrypt(keys, **values | {"x": [0, 0, 1.01]})


def test_the_commands_take_a_tolerance_and_trace_a_real_graph(tmp_path):
    source, traced = tmp_path / "heat.py", tmp_path / "heat.json"
    source.write_text(
        "import lathe\n@lathe.function(c=lathe.Real(-40, 60, 2))\ndef heat(c):\n    return c.mean() * 1.8 + 32\n"
    )
    assert "--tolerance 0.01" in lathe_command("compile", source).err
    assert lathe_command("trace", source, "-o", traced).status == 0
    answer = lathe_command("run", traced, "--tolerance", "0.001", "--input", "c=[21.37,-3e0]", "--json").json
    assert abs(answer["outputs"]["out"] - 48.533) <= answer["error_bound"] <= 0.001
    lowered = lathe_command("trace", source, "--tolerance", "0.001").out
    assert run(parse_graph(lowered), c=[21.37, -3]) == answer["outputs"]["out"]
    with pytest.raises(InputError, match="already in fixed point"):
        parse_graph(lowered, 0.1)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ({"op": "neg", "args": ["x"]}, 'needs "real": true'),
        ({"real": True, "op": "neg", "args": ["z"]}, "neither an input nor a node"),
        ({"real": True, "op": "neg", "args": ["y"]}, "cycle"),
        ({"real": True, "op": "add", "args": ["x"]}, "takes 2"),
        ({"real": True, "op": "div", "args": ["x", "x"], "other": 1}, "node 'y', field 'other': unknown field"),
        ({"real": True, "op": "where", "args": ["x", 1, 2]}, "cannot be an index or a condition"),
    ],
)
def test_a_real_graph_in_json_is_checked(node, message):
    graph = json.loads(dump_graph(lathe.function(x=UNIT)(lambda x: x).traced()))
    with pytest.raises(InputError, match=message):
        parse_graph(json.dumps(graph | {"nodes": {"y": node}, "outputs": {"out": "y"}}), 0.1)


def test_a_function_of_scipy_is_refused_at_the_users_line_with_a_way_to_write_it():
    declare, x = lathe.function(x=lathe.Real(-1, 1, 3), tolerance=0.1), [0.5, -1, 0.2]
    with pytest.raises(InputError, match=r"^test_reals.py:\d+: scipy.special.logsumexp is not(?s:.*)Write m \+ np.log"):
        declare(lambda x: special.logsumexp(x))(x)
    assert abs(declare(lambda x: (m := x.max()) + np.log(np.exp(x - m).sum()))(x) - special.logsumexp(x)) <= 0.1


def test_a_scalar_can_be_divided_in_place():
    @lathe.function(x=lathe.Real(0, 1, shape=4))
    def mean(x):
        total = x.sum()
        total /= 4
        return total

    assert lathe.compile(mean, tolerance=0.01).simulate(x=[0.5, 0.25, 1, 0.25]) == pytest.approx(0.5, abs=0.01)
