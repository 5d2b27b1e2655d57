"""Programs that are lowered by regions, against NumPy and against their own expansion."""

from random import Random

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.arrays import random_program, sample
from support.expansion import expanded
from support.sampling import assert_mean
from support.toys import toy_parameters

import lathe
from lathe import Int
from lathe.backend.measurement import mean_square, sample_errors
from lathe.compiler.autotune.arrays import ByRegions, region_lowerings
from lathe.compiler.autotune.finishing import finished
from lathe.compiler.autotune.sampling import Repair, drawn
from lathe.compiler.autotune.sizes import goes_by_regions, size_of
from lathe.compiler.graph import evaluate
from lathe.compiler.options import Options
from lathe.compiler.program.noise import variances
from lathe.compiler.program.simulator import simulate
from lathe.compiler.program.views import HOLE, Listed, listed
from lathe.compiler.regions import Sums, regions_of
from lathe.compiler.report import predicted_variances
from lathe.compiler.tfhe.codegen import Plan, generate_code
from lathe.optimizer.goal import Goal

PLANS = [
    Plan(),
    Plan(sharing="multi-value", widest_shared=32),
    Plan(sharing="many-lut", widest_shared=64),
    Plan("pbs-ks"),
]
BOX = np.array([12, 5, 6, 11, 9, 0, 10, 13, 3, 14, 15, 8, 4, 7, 1, 2])


def built(function, inputs, chance=None):
    graph = lathe.function(**inputs)(function).graph
    ways = [each for each in region_lowerings(graph, size_of(graph), None, Options()) if isinstance(each, ByRegions)]
    way, plan = (chance.choice(ways), chance.choice(PLANS[: 3 if graph.bodies else 4])) if chance else (ways[0], Plan())
    return generate_code(way.network(graph), plan)


def looseness(graph):
    """For each value that has noise, the least and the greatest ratio of its bound to the noise of any lane."""
    whole, places = expanded(graph)
    exact = variances(whole)
    for bound, own in zip(variances(graph), places, strict=True):
        loudest = np.concatenate([exact[each] for each in own]).reshape(-1, *bound.shape).max(axis=0)
        if loudest.any():
            ratios = bound[loudest > 0] / loudest[loudest > 0]
            yield ratios.min(), ratios.max()


@pytest.mark.parametrize("seed", range(40))
def test_a_random_array_program_equals_numpy_and_bounds_the_noise_of_its_expansion(seed):
    function, inputs = random_program(seed)
    graph, values = built(function, inputs, Random(seed)), sample(inputs, seed)
    for found, wanted in zip(simulate(graph, values).values(), function(**values), strict=True):
        assert np.array_equal(found, wanted)
    assert all(least >= 1 - 1e-9 for least, _ in looseness(graph))


X, M, P = Int(0, 7, 100), Int(-3, 4, (10, 40)), Int(1, 3, 100, secret=False)
W = np.arange(120).reshape(40, 3) % 7 - 3
SPECIAL = {
    "public output": (lambda x, p: (p * 2, x + 1, 5, np.ones(50, int)), {"x": X, "p": P}),
    "empty": (lambda x: (x[:0].sum() + x, np.concatenate([x[:0], x])), {"x": X}),
    "same twice": (lambda x: (x, x, x * x, x * x), {"x": X}),
    "unused": (lambda x, y: x > 3, {"x": X, "y": X}),
    "constant range": (lambda x, y: x * y + y, {"x": X, "y": Int(3, 3, 100)}),
    "huge weights": (lambda m: m @ (W.astype(object) * 2**70 + 1), {"m": M}),
    "zero weights": (lambda m: m @ (W * 0) + m[:, :3], {"m": M}),
    "int8 min": (lambda m: m @ np.full((40, 2), -128) > 5, {"m": M}),
    "public matrix": (lambda m, w: (m @ w) % 7, {"m": M, "w": Int(-2, 2, (40, 3), secret=False)}),
    "public left": (lambda m, w: (w @ m) // 3, {"m": M, "w": Int(-2, 2, (3, 10), secret=False)}),
    "array bounds": (lambda t: t[:, 0] * t[:, 1] + t[:, 2] // 100, {"t": Int([0, -2, 1000], [3, 2, 5000], (60, 3))}),
    "array bounds 2": (lambda t: (t % 3, t.T[1] > 0), {"t": Int([0, -2, 1000], [3, 2, 5000], (60, 3))}),
    "bounds by row": (
        lambda t: lathe.table(np.arange(9) ** 2)[t - np.arange(50)],
        {"t": Int(np.arange(50), np.arange(50) + 8)},
    ),
    "assume": (lambda x: lathe.table([3, 1, 4, 1])[lathe.assume(x, 0, 3)], {"x": X}),
    "guard": (lambda x, y: lathe.table(np.arange(8) * 3 % 5)[np.where(x >= y, x - y, x)], {"x": X, "y": X}),
    "secret index": (lambda x, i: (x[:8] + 1)[i], {"x": X, "i": X}),
    "public index": (lambda x, p: (x * x)[:5][p], {"x": X, "p": P}),
    "public array": (lambda x, p: p[:8][x], {"x": X, "p": P}),
    "rows of table": (lambda x: lathe.table(np.arange(24).reshape(8, 3) % 5)[x], {"x": X}),
    "take along": (lambda m, i: np.take_along_axis(m[:4], i[None], axis=0), {"m": M, "i": Int(0, 3, 40)}),
    "prod": (lambda x: (x % 2 * 2 - 1).prod(), {"x": X}),
    "cumprod": (lambda x: np.cumprod(x % 2 * 2 - 1), {"x": X}),
    "long argmax": (lambda x: x.argmax(), {"x": Int(0, 7, 600)}),
    "long sort": (lambda x: np.sort(x), {"x": Int(-1, 2, 300)}),
    "long cumsum": (lambda x: x.cumsum(), {"x": Int(-1, 1, 1100)}),
    "stack scalars": (lambda x: np.stack([x[i] * x[i + 1] % 3 for i in range(45)]) + x[:45], {"x": X}),
    "wide": (lambda a, b: np.maximum(a, b).sum() - a[3], {"a": Int(-(2**63), 2**63 - 1, 40), "b": Int(0, 2**70, 40)}),
    "shift": (lambda x, y: x << (y - x + 7) // 4, {"x": X, "y": X}),
    "scan counter": (lambda x: lathe.scan(lambda s, v: (s + v, s), 0, x), {"x": X}),
    "scan passthrough": (lambda x: lathe.scan(lambda s, v: ((v, s[0]), s[1]), (1, 2), x), {"x": X}),
    "scan no state": (lambda x: lathe.scan(lambda s, v: (s, v * v), None, x)[1], {"x": X}),
    "scan no xs": (lambda x: lathe.scan(lambda s, v: ((s * 3 + 1) % 8, s), x[:3], None, length=50), {"x": X}),
    "scan public": (lambda x, p: lathe.scan(lambda s, v: ((s + v) % 4, s), 0, p)[1] * x, {"x": X, "p": P}),
    "scan to public": (lambda x, p: lathe.scan(lambda s, v: (v, s * 2), x[0], p), {"x": X, "p": P}),
    "scan reverse": (lambda x: lathe.scan(lambda s, v: (np.maximum(s, v), s), 0, x, reverse=True), {"x": X}),
    "scan nested": (
        lambda m: lathe.scan(lambda s, r: (lathe.scan(lambda t, v: ((t + v) % 5, None), s, r[:4])[0], s), 0, m),
        {"m": M},
    ),
    "scan invariant": (
        lambda m, x: lathe.scan(
            lambda s, r: ((s + r[:3] * x[:3] + np.array([1, 2, 3])) % 4, r[0]), np.zeros(3, int), m
        ),
        {"m": M, "x": X},
    ),
    "scan one step": (lambda x: lathe.scan(lambda s, v: ((s + v) % 4, s), x[5], x[:1]), {"x": X}),
    "two scans": (
        lambda x: lathe.scan(lambda s, v: ((s + v) % 3, s), *lathe.scan(lambda s, v: ((s * v + 1) % 4, s), 0, x)),
        {"x": X},
    ),
    "scan bool": (lambda x: lathe.scan(lambda s, v: (s ^ (v > 3), ~s), x[0] > 2, x), {"x": X}),
    "scan wide": (lambda x: lathe.scan(lambda s, v: ((s * 31 + v) % 2**20, None), 7, x)[0], {"x": X}),
    "scan big step": (
        lambda x: lathe.scan(lambda s, v: ((s + np.roll(s, 1)) % 4, None), x, None, length=3)[0],
        {"x": Int(0, 3, 2100)},
    ),
    "scan swap": (lambda x: lathe.scan(lambda s, v: ((s[1], s[0]), None), (x[0], x[1]), x)[0], {"x": X}),
}


@pytest.mark.parametrize("name", SPECIAL)
def test_a_special_form_equals_its_graph_whole_and_in_digits(name):
    function, inputs = SPECIAL[name]
    graph, chance = lathe.function(**inputs)(function).graph, Random(0)
    values = Repair(graph, chance).kept({each: drawn(inputs[each], chance, False) for each in inputs})
    for options in (Options(digit_bits=2), Options())[: 1 if name in ("wide", "huge weights") else 2]:
        network = region_lowerings(graph, size_of(graph), None, options)[0].network(graph)
        np.testing.assert_equal(simulate(generate_code(network, Plan()), values), evaluate(graph, values))


def _moved(chance, array):
    widths = [(chance.choice([0, 1, 3]), chance.choice([0, 2])) for _ in array.shape]
    shifts = [chance.choice([0, 1, -1, length // 2, chance.randrange(length)]) for length in array.shape]
    return {
        "rolled": np.roll(array, shifts, range(array.ndim)),
        "padded": np.pad(array, widths, constant_values=HOLE),
        "wrapped": np.pad(array[::-1], widths, "wrap"),
        "rolled and padded": np.pad(np.roll(array.T, 1, 0), widths, constant_values=HOLE),
        "stacked": np.stack([np.full_like(array, HOLE), array], axis=chance.randrange(array.ndim + 1)),
        "reflected": np.pad(array, 2, "reflect"),
    }


@pytest.mark.parametrize("shape", [(2000,), (40, 50), (3, 20, 24), (30, 25, 2)], ids=str)
def test_a_shift_or_a_padding_is_stored_as_a_formula(shape):
    array, chance = np.arange(np.prod(shape)).reshape(shape), Random(0)
    for name, positions in (each for _ in range(25) for each in _moved(chance, array).items()):
        view = listed(positions)
        assert np.array_equal(view.at(np.arange(view.size), array.size), positions.ravel()), name
        assert name == "reflected" or not any(isinstance(step, Listed) for step in view.steps), name


def _twice(x):
    return np.concatenate([x, x])


FILTER = np.arange(40) % 5 - 2
CORRELATED = {
    "equal filters": lambda x: ((x @ np.stack([FILTER] * 40, axis=1)) % 3).sum(),
    "opposite filters": lambda x: ((x @ np.stack([FILTER, -FILTER] * 20, axis=1)) % 3).sum(),
    "a broadcast": lambda x: (np.broadcast_to(x[0], 50) % 3).sum(),
    "a copy": lambda x: (_twice(x) % 3).sum(),
    "padding": lambda x: (sliding_window_view(np.pad(x[:1], 45), 3).sum(axis=1) % 3).sum(),
    "bodies that differ in a constant": lambda x: ((x[0] + np.arange(60) % 2) % 3).sum(),
}


@pytest.mark.parametrize("name", CORRELATED)
def test_lanes_with_equal_masks_add_their_deviations(name):
    assert all(least >= 1 - 1e-9 for least, _ in looseness(built(CORRELATED[name], {"x": Int(0, 3, 40)})))


def test_independent_lanes_add_their_variances():
    weights = np.random.default_rng(0).integers(1, 4, (40, 50))
    graph = built(lambda x: ((x % 3) @ weights % 3).sum(), {"x": Int(0, 7, 40)})
    assert max(most for _, most in looseness(graph)) < 1.01


def test_equal_layers_share_one_body():
    def layers(x):
        for _ in range(12):
            x = lathe.table(BOX)[x + np.roll(x, 1)] // 2
        return x

    graph = lathe.function(x=Int(0, 7, 5000))(layers).graph
    network = region_lowerings(graph, size_of(graph), None, Options())[0].network(graph)
    assert len(regions_of(graph, Sums()).dag) == 12 and len(network.bodies) <= 3


def test_a_table_on_ten_million_values_is_as_small_as_one_on_ten_thousand(tmp_path):
    sizes = []
    for count in (10**4, 10**7):
        program = lathe.compile(lathe.function(x=Int(0, 15, count))(lambda x: lathe.table(BOX)[x]), pattern="ks-pbs")
        program.save(path := tmp_path / f"{count}.lathe")
        sizes.append(path.stat().st_size)
        assert lathe.load(path).report.blind_rotations == count
    assert sizes[1] < 1.1 * sizes[0] < 10_000


def test_the_failure_probability_counts_every_lane():
    report = lathe.compile(lathe.function(x=Int(0, 15, 2**25))(lambda x: lathe.table(BOX)[x]), pattern="ks-pbs").report
    assert report.log2_p_fail_per_bootstrap + 25 - 1e-6 <= report.log2_p_fail <= -128


def machine(symbols):
    return lathe.scan(lambda state, symbol: (lathe.table(BOX // 2)[2 * state + symbol], None), 0, symbols)[0]


def test_a_scan_of_a_million_steps_stays_rolled(tmp_path):
    program = lathe.compile(lathe.function(symbols=Int(0, 1, 10**6))(machine))
    program.save(path := tmp_path / "machine.lathe")
    assert program.report.blind_rotations == 10**6 and path.stat().st_size < 10_000


def test_a_python_loop_becomes_a_scan(monkeypatch):
    monkeypatch.setattr("lathe.compiler.autotune.sizes.FEW_WIRES", 1000)

    def last_state(symbols):
        state = 0
        for symbol in symbols:
            state = lathe.table(BOX // 2)[2 * state + symbol]
        return state

    program = lathe.compile(lathe.function(symbols=Int(0, 1, 2500))(last_state))
    symbols = np.random.default_rng(0).integers(0, 2, 2500)
    assert "scan" in [region.kind for region in program._compiled.graph.regions]
    assert program._compiled.assumptions is None
    assert program.simulate(symbols=symbols) == last_state(symbols)


@pytest.mark.parametrize("options", [{"pattern": "tensor"}, {"reusable": True}, {"send": {"x": "glwe"}}], ids=str)
def test_what_must_be_expanded_is_refused_first_if_it_is_too_large(options):
    with pytest.raises(lathe.InputError, match=f"too large to compile with {next(iter(options))}"):
        lathe.compile(lathe.function(x=Int(0, 3, 10**7))(lambda x: x * x[::-1]), **options)


def _automaton(cells, steps):
    def step(state, _):
        return lathe.table(BOX)[state + state[::-1]] // 2, None

    return lathe.function(x=Int(0, 7, cells))(lambda x: lathe.scan(step, x, None, length=steps)[0])


def test_a_short_scan_keeps_the_arrays_of_its_step():
    assert goes_by_regions(size_of(_automaton(10**7, 3).graph), None, Options())


def test_a_long_scan_of_a_huge_step_is_refused_first():
    with pytest.raises(lathe.InputError, match="a step of a long scan is expanded"):
        lathe.compile(_automaton(10**7, 1000), scheme="tfhe")


def test_a_result_of_a_contraction_is_named_by_its_line():
    graph = built(lambda x: (x % 3).sum(), {"x": X})
    assert all(label.startswith("test_regions.py:") for label in graph.labels)


def test_a_secret_table_of_too_many_digits_is_refused():
    function = lathe.function(table=Int(0, 2**600, 2**22), i=Int(0, 2**22 - 1))(lambda table, i: table[i])
    with pytest.raises(lathe.LatheError, match="digits, and the limit is 134,217,728"):
        lathe.compile(function)


def test_a_way_for_each_region_beats_one_way_for_all(monkeypatch):
    inputs = {"x": Int(0, 255, 20000), "a": Int(0, 2**16 - 1, 9000), "b": Int(0, 2**16 - 1, 9000)}
    function = lathe.function(**inputs)(lambda x, a, b: (x % 3 + (x > 200), (a + b) % 2**16))
    monkeypatch.setattr("lathe.compiler.autotune.choice.LEAST_SECONDS_FOR_SLOTS", float("inf"))
    mixed = lathe.compile(function, scheme="tfhe").report.predicted_seconds
    monkeypatch.setattr("lathe.compiler.autotune.mixing.Estimates.lightest", lambda _: None)
    assert mixed < 0.98 * lathe.compile(function, scheme="tfhe").report.predicted_seconds


def network_like_lenet(x):
    random = np.random.default_rng(5)
    windows = sliding_window_view(x, (3, 3), axis=(0, 1))
    x = np.clip(np.tensordot(windows, random.integers(-1, 2, (1, 3, 3, 2)), 3) >> 1, 0, 3)
    x = x.reshape(3, 2, 3, 2, 2).max(axis=(1, 3)).ravel()
    return np.clip(x @ random.integers(-1, 2, (18, 6)) >> 2, 0, 3) @ random.integers(-2, 3, (6, 3))


def running_total(x, step):
    return lathe.scan(lambda total, each: ((total + each * step) % 100, total > 50), 7, x)


ENCRYPTED = {
    "a small LeNet": (network_like_lenet, {"x": Int(0, 3, (8, 8, 1))}, {}),
    "a scan in digits": (running_total, {"x": Int(0, 9, 6), "step": Int(1, 3, secret=False)}, {"digit_bits": 2}),
    "a wide sum": (lambda x: x @ np.full((40, 2), 37) > 2000, {"x": Int(0, 3, 40)}, {"digit_bits": 2}),
}


@pytest.mark.parametrize("name", ENCRYPTED)
def test_regions_run_encrypted(name, monkeypatch, tmp_path):
    monkeypatch.setattr("lathe.compiler.autotune.arrays.goes_by_regions", lambda *_: True)
    function, inputs, options = ENCRYPTED[name]
    traced = lathe.function(**inputs)(function)
    lathe.compile(traced, scheme="tfhe", p_fail="2^-40", **options).save(tmp_path / "program.lathe")
    program, values = lathe.load(tmp_path / "program.lathe", p_fail="2^-40"), sample(inputs, 1)
    keys = program.keygen()
    results = program.evaluate(keys.evaluation, program.encrypt(keys, **values))
    assert len(program._compiled.graph.regions) > 1
    for each in (results, program.compress(keys.evaluation, results)):
        np.testing.assert_equal(program.decrypt(keys, each), traced(**values))


@pytest.mark.parametrize("distinct", [True, False], ids=["independent", "equal"])
def test_the_measured_noise_of_sums_across_lanes_is_near_the_model(distinct):
    """Each result adds up 36 bootstraps, whose masks either all differ or are all the same."""

    def sums(x):
        return lathe.table([1, 0, 2, 1])[x if distinct else np.broadcast_to(x[:, :1], x.shape)].sum(axis=1)

    inputs = {"x": Int(0, 3, (24, 36))}
    graph = built(sums, inputs)
    parameters = toy_parameters(graph, 256, pbs_base_log=12, pbs_level=3, glwe_log2_std=-42)
    program = finished("sums", (inputs, lathe.function(**inputs)(sums).graph.returns), graph, parameters, Goal())
    predicted = predicted_variances(program, None)[0]
    assert len(graph.regions) > 1
    assert_mean(lambda: mean_square(sample_errors(program, 4, 1, 1).outputs) / predicted, 0.53, 1.42)


@pytest.mark.parametrize("scheme", ["tfhe", "bgv"])
def test_a_batch_runs_many_cases_with_their_own_public_inputs(scheme):
    function = lathe.function(x=Int(0, 3, 2), k=Int(1, 3, secret=False))(lambda x, k: x[0] * x[1] * k + x)
    program, random = lathe.compile(function, batch=5, scheme=scheme), np.random.default_rng(0)
    x, k, keys = random.integers(0, 4, (5, 2)), random.integers(1, 4, 5), program.keygen()
    found = program.decrypt(keys, program.evaluate(keys.evaluation, program.encrypt(keys, x=x, k=k)))
    assert np.array_equal(found, (x[:, 0] * x[:, 1] * k)[:, None] + x)


def test_each_case_of_a_batch_has_its_own_public_values_in_every_region():
    inputs = {"x": Int(0, 3, 40), "p": Int(1, 3, 40, secret=False)}

    def function(x, p):
        scaled = np.roll(x * p % 4, 1)
        return lathe.scan(lambda s, v: ((s + v[0] + v[1]) % 3, s), 0, (scaled, p))[1] + (scaled * p).sum()

    traced = lathe.function(**inputs)(function)
    network = region_lowerings(traced.graph, size_of(traced.graph), None, Options())[0].network(traced.graph)
    cases = [sample(inputs, seed) for seed in range(3)]
    values = {name: np.stack([case[name] for case in cases]) for name in inputs}
    [found] = simulate(generate_code(network, Plan(cases=3)), values).values()
    assert np.array_equal(found, [traced(**case) for case in cases])


@pytest.mark.parametrize(
    ("stage", "words"),
    [
        ("graph", ["input symbols: secret int[20000] 0..1", "scan", "lookup"]),
        ("network", ["scan 20000 {", "lut t0<16>", "next state of link"]),
        ("program", ["scan 20000 {", "carry", "rotate"]),
    ],
)
def test_each_representation_is_printed(stage, words, capsys):
    lathe.compile(lathe.function(symbols=Int(0, 1, 20000))(machine), show=stage)
    text = capsys.readouterr().out
    assert text.startswith(f"{stage} machine") and all(word in text for word in words)
