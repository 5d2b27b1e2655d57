"""Refreshes in toy rings with no security: their noise, their failures, where they go, and reusable programs."""

from itertools import combinations
from math import erfc, exp, sqrt
from random import Random

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support.bgv_toys import only_ring, toy_plan
from support.commands import lathe_command
from support.packed import simulated
from support.programs import programs, quick
from support.refresh_trial import RefreshTrial
from support.sampling import assert_mean

import lathe
from lathe.backend.runtime import loaded
from lathe.compiler.analysis.ranges import ranges_of
from lathe.compiler.bgv.effort import Effort
from lathe.compiler.bgv.forms import proposed_forms
from lathe.compiler.bgv.lowering import Refreshing, lower
from lathe.compiler.bgv.placement import Timing, placed
from lathe.compiler.bgv.refreshing import Circuit
from lathe.compiler.options import CHOICES
from lathe.compiler.program.needed_keys import specification
from lathe.compiler.storage import changed
from lathe.optimizer.bgv import search
from lathe.optimizer.bgv.assessment import assess, node_noise
from lathe.optimizer.bgv.outline import outline_of
from lathe.optimizer.bgv.parameters import BgvParameters
from lathe.optimizer.bgv.primes import distinct_primes
from lathe.optimizer.bgv.refresh import Refresh
from lathe.optimizer.bgv.refresh_points import Gate, Levels, fewest_points, greedy_points
from lathe.optimizer.bgv.steps import Computation, Step
from lathe.optimizer.goal import Goal

pytestmark = pytest.mark.filterwarnings("ignore:.*not as secure", "ignore:.*keys will be made only")


@pytest.fixture
def toy_rings():
    with only_ring(toy_plan()):
        yield


def one_refresh(plan, primes):
    """A product at the level of a refresh and, as step 5, the refresh of that. The same follows again."""
    steps = [Step("input"), Step("switch", (0,), plan.top), Step("multiply", (1, 1)), Step("relinearize", (2,))]
    steps += [Step("switch", (3,), plan.top + 1), Step("refresh", (4,))]
    steps += [
        Step("multiply", (5, 5)),
        Step("relinearize", (6,)),
        Step("switch", (7,), plan.top + 1),
        Step("refresh", (8,)),
    ]
    return Computation(plan.ring_size, steps, [9], 2, plaintext_primes=primes, refresh=plan)


def assert_just_under_the_model(parameters, computation, level=None):
    """Checks the noise of the refresh's nodes, or of those at one level. No coefficient may pass its bound.

    At some nodes the model gives the mean square exactly, and one trial in a toy ring strays from it by 0.3 bit.
    """
    log2_stds, bounds = node_noise(parameters, computation, -40)
    nodes, plan = outline_of(computation).nodes, computation.refresh

    def trial():
        found = RefreshTrial(parameters, computation).refresh_noise(5)
        assert len(found) == len(plan.down) + 1 + plan.top
        assert all(noise.log2_max <= bounds[node] for node, noise in found.items())
        chosen = [node for node in found if level in (None, nodes[node].state.level)]
        return [4 ** (found[node].log2_rms - log2_stds[node]) for node in chosen]

    assert_mean(trial, 4**-3, 4**0.3, first=2)


@pytest.mark.parametrize(
    ("plan", "primes"),
    [
        (toy_plan(512, 256, 64, (3, 4), (3, 2), 4, 20), (7681,)),
        (toy_plan(256, 256, 256, (7,), (4, 3), 2, 40), (7681, 12289)),
    ],
)
def test_the_noise_at_each_level_of_a_refresh_is_just_under_the_model(monkeypatch, plan, primes):
    monkeypatch.setattr(search, "secure_bits", lambda *_: 2000)
    parameters = search.cheapest(computation := one_refresh(plan, primes), Goal(log2_p_fail=-40))
    assert_just_under_the_model(parameters, computation)


def test_so_is_the_noise_of_each_product_and_stage_before_it_is_switched():
    plan = toy_plan(256, 128, 32, (3, 3), (2, 2), 4, 15)
    computation = one_refresh(plan, (7681,))
    count = len(outline_of(computation).levels)
    for kept in (level for level in range(count - 1) if level != plan.top):
        # This level keeps its primes, so the next shows the noise of its products. The others drop plenty.
        drops = [0 if level == kept else 3 if level <= plan.top else 1 for level in range(count - 1)]
        levels = [3 + sum(drops[level:]) for level in range(count)]
        primes = distinct_primes(256, [48] * (levels[0] + 9), [plan.subring_prime])
        parameters = BgvParameters(
            **{"ring_size": 256, "plaintext_primes": (7681,), "noise_std": 4, "refresh": plan, "levels": levels},
            **{"primes": primes[9:], "special_primes": primes[:9], "digit_primes": 8},
        )
        assert_just_under_the_model(parameters, computation, kept + 1)


def squarings(depth, modulus=12289, size=64):
    @lathe.function(x=lathe.Int(0, modulus - 1, shape=size))
    def power(x):
        for _ in range(depth):
            x = (x * x + 3) % modulus
        return x

    return power


def run(program, keys, **values):
    return program.decrypt(
        keys, program.evaluate(keys.evaluation, program.encrypt(keys, allow_insecure=True, **values))
    )


def test_a_deep_program_runs_from_its_files_and_check_derives_its_figures_again(toy_rings, tmp_path):
    function, at = squarings(40), tmp_path.joinpath
    program, x = lathe.compile(function, scheme="bgv"), np.random.default_rng(0).integers(0, 12289, 64)
    assert program.report.refreshes == 7
    assert program.report.log2_p_fail <= -128
    assert program.report.evaluation_key_bytes == program._compiled.keys.expanded_bytes
    program.save(at("program"))
    program.client.save(at("client"))
    keying = "--key-path", at("keys")
    assert lathe_command("keygen", at("client"), "-o", at("keys"), "--allow-insecure").status == 0
    inputs = f"--input=x={x.tolist()}", "--allow-insecure"
    assert lathe_command("encrypt", at("client"), *keying, "-o", at("in"), *inputs).status == 0
    assert lathe_command("evaluate", at("program"), at("in"), *keying, "-o", at("out")).status == 0
    found = lathe_command("decrypt", at("program"), at("out"), *keying, "--json").json
    assert found["outputs"]["out"] == function(x).tolist()
    checked = lathe_command("check", at("program"))
    assert checked.status == 1
    assert "subring key" in checked.out
    assert lathe_command("explain", at("program")).status == 0


def test_a_bound_that_is_too_small_fails_no_more_often_than_predicted(monkeypatch):
    """Each error is near a rounded Gaussian. One that passes the bound spoils the whole ciphertext."""
    plan = toy_plan(32, 32, 32, (4,), (4,), bound=2)
    computation = one_refresh(plan, (193,))
    with monkeypatch.context() as patch:
        patch.setattr(search, "secure_bits", lambda *_: 2000)
        patch.setattr(Refresh, "slack", lambda *_: np.array(0.01))
        parameters = search.cheapest(computation, Goal(log2_p_fail=-30))
    assert assess(parameters, computation, Goal()).log2_p_fail == 0
    deviation = plan.error_std(193, 4)
    score = (plan.bound + 0.5) / deviation
    most = 32 * min(2 * exp(-(score**2) / 2), 2.5 * erfc(score / sqrt(2)))
    assert_mean(lambda: RefreshTrial(parameters, computation).refresh_fails(5), 0, most, first=100)


def assert_same_limits(program):
    """The runtime has its own copy of the noise model."""
    computation = program.graph.computation
    _, bounds = node_noise(program.ring, computation, program.requirements.log2_p_fail)
    node_of = outline_of(computation).node_of
    for name, result in program.graph.outputs.items():
        limits, hold = zip(*loaded(program).noise_limits(name), strict=True)
        assert limits == pytest.approx([max(bounds[node_of[step]], 0) for step in result.steps], abs=1e-9)
        assert all(hold)


def test_the_failure_probability_follows_the_bound_that_a_file_has(toy_rings):
    strong = lathe.compile(squarings(14), scheme="bgv")._compiled
    plan = changed(strong.graph.refresh, bound=8)
    graph, ring = changed(strong.graph, refresh=plan), changed(strong.ring, refresh=plan)
    weak = changed(strong, graph=graph, ring_parameters=ring, keys=specification(graph, ring=ring))
    assert lathe.Program(strong).report.log2_p_fail <= -128 < lathe.Program(weak).report.log2_p_fail
    assert [loaded(each).noise_limits("out")[0][1] for each in (strong, weak)] == [True, False]
    assert_same_limits(strong)
    with pytest.raises(ValueError, match="another plan for a refresh"):
        changed(strong, graph=graph)


def feasible(gates, levels, points):
    depths = []
    for sources, cost in gates:
        read = [levels.top if source in points else depths[source] for source in sources]
        depths.append(max(read, default=levels.start) + cost)
    return max(depths) <= levels.last


def test_the_placement_has_as_few_refreshes_as_an_exhaustive_search_finds():
    beaten = 0
    for seed in range(40):
        random, gates = Random(seed), [Gate((), 0), Gate((), 0)]
        while len(gates) < 13:
            recent = range(max(len(gates) - 4, 0), len(gates))
            gates.append(Gate(tuple(random.choices(recent, k=random.randint(1, 2))), int(random.random() < 0.8)))
        levels, free = Levels(random.choice([0, 1]), 1, random.choice([2, 3, 4])), {12, 7} if seed % 3 == 0 else set()
        candidates = (set(chosen) for count in range(14) for chosen in combinations(set(range(2, 13)) - free, count))
        frees = [set(), {7}] if free else [set()]
        least = next(len(each) for each in candidates if any(feasible(gates, levels, each | more) for more in frees))
        points = fewest_points(gates, levels, greedy := greedy_points(gates, levels), free)
        assert feasible(gates, levels, points)
        assert len(points - free) == least
        beaten += len(greedy - free) > least
    assert beaten > 3


@quick(40)
@given(
    programs(max_steps=3), st.sampled_from(["polynomials", "all-bits"]), st.sampled_from(CHOICES["adder"]), st.data()
)
def test_random_programs_keep_their_values_wherever_they_are_refreshed(program, policy, adder, data):
    """Each output has a wider peer, to whose slots it moves."""
    graph, plan = program.function.graph, toy_plan()
    ranges, packs = ranges_of(graph), data.draw(st.booleans())
    [forms] = proposed_forms(graph, ranges, (policy,))
    ends = {name: (ranges.hull(node), graph.shapes[node]) for name, node in graph.outputs.items()}
    peers = [(name, lathe.Int(low - 3, high + 40, shape)) for name, ((low, high), shape) in ends.items()]
    try:
        circuit = Circuit(lower(graph, ranges, forms, 64, "padded", adder, Effort(), levelled=False, peers=peers))
    except lathe.NoSolutionError:
        assume(False)
    last = plan.top + 2 * packs + data.draw(st.integers(1, 2))
    lowered = circuit.refreshed(Refreshing(plan, last), circuit.points(64, plan.top, last, packs))
    built = placed(lowered, 64, "standard", False, Timing(shares=data.draw(st.booleans()))).graph(
        (2**31 - 1, 2**59 - 55)
    )
    assert max(state.level for state in built.states) == last
    for values in program.samples(1):
        assert simulated(built, program.inputs, values) == program.reference(values)


def test_short_vectors_share_a_refresh(toy_rings):
    declared = {name: lathe.Int(0, 12288, shape=size) for name, size in zip("abcde", (8, 8, 4, 1, 3), strict=True)}

    @lathe.function(**declared)
    def powers(a, b, c, d, e):
        values = {"a": a, "b": b, "c": c, "d": d, "e": e}
        for _ in range(13):
            values = {name: (each * each + 1) % 12289 for name, each in values.items()}
        return values

    program, random = lathe.compile(powers, scheme="bgv"), np.random.default_rng(1)
    values = {name: random.integers(0, 12289, each.shape) for name, each in declared.items()}
    assert program.report.refreshes == 1
    assert_same_limits(program._compiled)
    found = run(program, program.keygen(allow_insecure=True), **values)
    assert all(np.array_equal(found[name], wanted) for name, wanted in powers(**values).items())


@pytest.mark.parametrize("adder", [adder for adder in CHOICES["adder"] if adder.endswith("ripple")])
def test_a_ripple_adder_of_32_bits_is_refreshed(toy_rings, adder):
    word = lathe.Int(0, 2**32 - 1, shape=2)
    function = lathe.function(x=word, y=word)(lambda x, y: (x + y) % 2**32)
    program = lathe.compile(function, layout="bits", adder=adder, public_key=True)
    assert program.report.refreshes
    keys, x, y = program.keygen(allow_insecure=True), [2**32 - 1, 3141592653], [1, 2718281828]
    assert run(program, keys, x=x, y=y).tolist() == [0, (x[1] + y[1]) % 2**32]


STATE = lathe.Int(0, 12288, shape=(3, 5))


@lathe.function(state=STATE, other=STATE, salt=lathe.Int(0, 9, secret=False))
def stir(state, other, salt):
    return {"state": (state[::-1] * other + salt) % 12289, "total": state.sum() % 12289}


@lathe.function(state=STATE)
def square(state):
    return (np.roll(state, 1, axis=1) ** 2) % 12289


def test_reusable_results_are_inputs_of_each_function_without_end(toy_rings):
    stirring, squaring = lathe.compile([stir, square], scheme="bgv", reusable=True)
    keys, plain = squaring.keygen(allow_insecure=True), np.arange(15).reshape(3, 5) * 800
    state = squaring.encrypt(keys, allow_insecure=True, state=plain)
    for salt in range(4):
        result = stirring.evaluate(keys.evaluation, state=state, other=state, salt=salt)
        wanted = stir(plain, plain, salt)
        assert stirring.decrypt(keys, result)["total"] == wanted["total"]
        state, plain = squaring.evaluate(keys.evaluation, state=result["state"]), square(wanted["state"])
    assert np.array_equal(squaring.decrypt(keys, state), plain)
    assert_same_limits(stirring._compiled)
    assert stirring.report.refreshes == squaring.report.refreshes == 1
    with pytest.raises(lathe.InputError, match="more noise than this program admits"):
        squaring.evaluate(keys.evaluation, state=result["total"])
    with pytest.raises(lathe.InputError, match="cannot be moved"):
        squaring.rekey(keys, keys)


def test_a_reusable_program_on_bits_widens_its_results(toy_rings):
    @lathe.function(x=lathe.Int(-8, 7, shape=4))
    def step(x):
        return np.where(x < 0, -x - 1, x >> 1) - 3

    program, plain = lathe.compile(step, scheme="bgv", layout="bits", reusable=True), np.array([-8, -1, 0, 7])
    keys = program.keygen(allow_insecure=True)
    state = program.encrypt(keys, allow_insecure=True, x=plain)
    for _ in range(3):
        state, plain = program.evaluate(keys.evaluation, state), step(plain)
        assert np.array_equal(program.decrypt(keys, state), plain)


def test_a_later_function_takes_the_keys_and_results_of_a_reusable_one(toy_rings):
    old = lathe.compile(square, scheme="bgv", reusable=True)
    new = lathe.compile(lathe.function(state=STATE)(lambda state: (3 * state + 1) % 12289), compatible_with=old)
    keys, plain = old.keygen(allow_insecure=True), np.arange(15).reshape(3, 5)
    state = old.evaluate(keys.evaluation, old.encrypt(keys, allow_insecure=True, state=plain))
    state = old.evaluate(keys.evaluation, state=new.evaluate(keys.evaluation, state=state))
    assert np.array_equal(old.decrypt(keys, state), square((3 * square(plain) + 1) % 12289))
    with pytest.raises(lathe.LatheError, match="cannot be compatible with square"):
        lathe.compile(stir, compatible_with=old)


def test_a_deep_program_has_a_successor_on_its_keys(toy_rings):
    old = lathe.compile(squarings(20), scheme="bgv")
    new = lathe.compile(squarings(16), compatible_with=old)
    assert new.report.parameters == old.report.parameters
    assert new.report.refreshes == old.report.refreshes - 1


@pytest.mark.slow
def test_secure_parameters_leave_eight_levels_and_keep_to_a_limit_on_keys():
    report = lathe.compile(squarings(100, 65537, 32768), max_key_size="2GB").report
    plan = report.parameters.refresh
    assert (report.scheme, plan.slots) == ("bgv", 32768)
    assert len(report.parameters.levels) - 1 - len(plan.down) - plan.top >= 8
    assert report.evaluation_key_bytes <= 2e9
    assert min(report.security_bits, -report.log2_p_fail) >= 128
    assert set(report.parameters.problems()) == {"ring key", "subring key"}


def test_what_no_refresh_serves_is_refused_with_the_cause():
    with pytest.raises(lathe.NoSolutionError, match="does not help: its plaintext prime, 2013265921, is too large"):
        lathe.compile(squarings(40, 2013265921), scheme="bgv")
    with pytest.raises(lathe.NoSolutionError, match=r"does not help: the smallest keys .* over max_key_size"):
        lathe.compile(squarings(40), scheme="bgv", max_key_size="50MB")
