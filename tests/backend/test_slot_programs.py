"""Programs whose lookups share rings of slots, run encrypted on a toy ring and held to NumPy."""

from functools import cache

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.bare import phases_of
from support.commands import lathe_command
from support.sampling import assert_mean
from support.toys import bits, toy_slots

import lathe
from lathe import Int
from lathe.backend.evaluation import evaluate, keys_for, run_bytes
from lathe.backend.measurement import Errors, mean_square, measure_errors
from lathe.compiler.program.noise import variances
from lathe.compiler.program.slot_noise import output_margins
from lathe.compiler.storage import changed

pytestmark = pytest.mark.filterwarnings("ignore:.*not as secure")
RANDOM = np.random.default_rng(0)
WEIGHTS, KERNEL = RANDOM.integers(-40, 41, (60, 600)), RANDOM.integers(-2, 3, (3, 3, 2))
TABLE = RANDOM.permutation(200)


def compiled(source, rotates=False, **options):
    return lathe.compile(source, parameters=toy_slots(rotates), pattern="slots", **options)


@cache
def toy_keys():
    """One key set serves every program on the toy ring that has no rotation."""
    return compiled(lathe.function(x=Int(0, 3))(lambda x: x * x % 3)).keygen(allow_insecure=True)


def drawn(program):
    """The first and the last elements are the ends of the range."""
    chance, values = np.random.default_rng(1), {}
    for name, each in program._compiled.inputs.items():
        values[name] = chance.integers(each.low, each.high + 1, each.shape)
        values[name].flat[0], values[name].flat[-1] = each.low, each.high
    return values


def run(program, values, keys=None):
    keys = keys or toy_keys()
    return program.decrypt(
        keys, program.evaluate(keys.evaluation, program.encrypt(keys, allow_insecure=True, **values))
    )


def test_tables_on_one_value_share_the_bootstraps_of_rings_that_it_does_not_fill():
    first, second = lathe.table(TABLE), lathe.table(TABLE[::-1] % 7)
    program = compiled(lathe.function(x=Int(0, 199, shape=2300))(lambda x: (first[x], second[x])))
    report, x = program.report, drawn(program)["x"]
    assert (report.patterns, report.blind_rotations, report.slot_lookups, report.ring_bootstraps) == (
        ["slots"],
        0,
        2300,
        3,
    )
    assert np.array_equal(run(program, {"x": x}), (TABLE[x], TABLE[::-1][x] % 7))


STEPS = {
    "sign": lambda s: s > 37,
    "equal": lambda s: (s >> 2) == 5,
    "shift": lambda s: s >> 9,
    "clip": lambda s: np.clip(s >> 7, 0, 15),
    "scaled clip": lambda s: np.clip(s * 11 >> 10, -4, 3),
    "clip in a narrow window": lambda s: np.clip(s >> 1, 0, 12),
}


@pytest.mark.parametrize("name", STEPS)
def test_steps_of_a_wide_sum_are_exact(name):
    step, edges = STEPS[name], np.arange(-300, 300)
    source = lathe.function(x=Int(0, 15, shape=60), y=Int(-300, 299, shape=600))(lambda x, y: step(x @ WEIGHTS + y))
    program = compiled(source)
    assert not program.report.blind_rotations
    assert np.array_equal(run(program, {"x": np.zeros(60, int), "y": edges}), step(edges))
    values = drawn(program)
    assert np.array_equal(run(program, values), step(values["x"] @ WEIGHTS + values["y"]))


def test_rows_with_their_own_scales_share_a_ring():
    scales = np.array([3, 5, 7, 9, 11, 13])
    source = lathe.function(x=Int(-2000, 2000, shape=6))(lambda x: np.clip(x * scales >> 8, 0, 7))
    program = compiled(source, batch=100)
    x = drawn(program)["x"]
    assert len(program._compiled.graph.slots) == 1
    assert np.array_equal(run(program, {"x": x}), np.clip(x * scales >> 8, 0, 7))


def network(x):
    hidden = np.clip(np.tensordot(sliding_window_view(x, (3, 3)), KERNEL, 2) >> 3, 0, 7)
    pooled = hidden.reshape(19, 2, 19, 2, 2).max(axis=(1, 3))
    return (pooled.reshape(38, 19) @ np.sign(WEIGHTS[:19, :3])) > 4


def test_layers_gather_their_rings_across_cases_whatever_the_threads():
    program = compiled(lathe.function(x=Int(0, 15, shape=(40, 40)))(network), batch=2)
    x, keys, told = drawn(program)["x"], toy_keys(), []
    [inputs] = program.encrypt(keys, allow_insecure=True, x=x)
    assert len(program._compiled.graph.regions) > 3
    assert not program.report.blind_rotations
    one = evaluate(program._compiled, keys.evaluation, inputs, 1, lambda *each: told.append(each))
    assert np.array_equal(program.decrypt(keys, one), list(map(network, x)))
    assert bits(evaluate(program._compiled, keys.evaluation, inputs, 2)) == bits(one)
    assert told[-1][0] == told[-1][1]


def test_a_ring_holds_its_lookups_packed():
    def needed(rows):
        source = lathe.function(x=Int(0, 15, shape=(rows, 4)))(lambda x: (x * x % 13).max(axis=1).sum())
        return run_bytes(compiled(source)._compiled)

    assert needed(200_000) < 1.2 * needed(20_000)


def test_rotations_and_public_values_go_between_rings():
    def plain(x, p):
        return (x * x % 5 * p + x) % 3

    @lathe.function(x=Int(0, 7, shape=(300, 30)), p=Int(0, 2, shape=(300, 30), secret=False))
    def source(x, p):
        last, states = lathe.scan(lambda state, each: ((state + each) % 3, state), 0, plain(x, p).sum(axis=1) % 2)
        return last, states > 1

    program = compiled(source, rotates=True)
    values = drawn(program)
    states = np.cumsum([0, *plain(**values).sum(axis=1) % 2]) % 3
    last, found = run(program, values, program.keygen(allow_insecure=True))
    assert program.report.blind_rotations
    assert last == states[-1]
    assert np.array_equal(found, states[:-1] > 1)


@pytest.mark.parametrize("options", [{"public_key": True}, {"send": {"x": "glwe"}}])
def test_inputs_may_come_in_the_ring(options):
    program, x = compiled(lathe.function(x=Int(0, 15, shape=40))(lambda x: x * x % 7), **options), np.arange(40) % 16
    keys = program.keygen(allow_insecure=True)
    inputs = program.encrypt(keys.public or keys, allow_insecure=True, x=x)
    assert np.array_equal(program.decrypt(keys, program.evaluate(keys.evaluation, inputs)), x * x % 7)


def test_a_successor_takes_the_ring_of_the_old_program():
    declare, x = lathe.function(x=Int(0, 15, shape=40)), np.arange(40) % 16
    old = compiled(declare(lambda x: x * x % 7))
    new = lathe.compile(declare(lambda x: x * x * x % 5), compatible_with=old)
    assert np.array_equal(run(new, {"x": x}), x**3 % 5)


def test_the_errors_of_a_sum_of_results_are_under_the_model():
    weights = np.abs(WEIGHTS[:24, :200]) // 10
    program = compiled(lathe.function(x=Int(0, 15, shape=(5, 24)))(lambda x: (x * x % 11) @ weights))._compiled

    def measured():
        errors = Errors()
        measure_errors(program, keys_for(program, 1), {"x": np.arange(120).reshape(5, 24) % 16}, 1, errors)
        assert abs(errors.outputs[0]).max() <= program.noise_limits["out"].whole
        return mean_square(errors.outputs)

    assert_mean(measured, 0, 4.0 ** program.output_log2_std["out"])


def test_half_of_the_margin_is_left_to_a_flood():
    program = compiled(lathe.function(x=Int(0, 7, shape=9))(lambda x: (x * x % 5, x + 1)))._compiled
    (looked_up, first), (linear, second) = program.graph.outputs.items()
    assert output_margins(program.graph, looked_up) == [1 / (4 * first.port.encodings[0].modulus)]
    assert output_margins(program.graph, linear) == [1 / (2 * second.port.encodings[0].modulus)]


def test_the_noise_of_a_sign_is_the_same_at_its_threshold_and_far_from_it():
    program, keys = compiled(lathe.function(x=Int(0, 255, shape=(2, 500)))(lambda x: x > 127)), toy_keys()
    x = np.repeat([[128], [192]], 500, axis=1)
    results = program.evaluate(keys.evaluation, program.encrypt(keys, allow_insecure=True, x=x))
    result = results._bundle.encrypted["out"]
    errors = phases_of(result.rows, keys) - result.port.phases(np.ones_like(x))
    margins = errors.view(np.int64).reshape(x.shape) / 2.0**63 * result.port.encodings[0].modulus
    assert margins.std(axis=1) == pytest.approx([12**-0.5] * 2, rel=0.13) and abs(margins).max() < 0.51
    assert program.decrypt(keys, results).all()


def test_biases_add_up_by_the_sizes_of_their_weights():
    weights = np.tile([[3, -1], [-4, 1]], (4500, 1))
    graph = compiled(lathe.function(x=Int(0, 7, shape=9000))(lambda x: (x > 2) @ weights))._compiled.graph
    *_, variance, bias = variances(graph)[graph.outputs["out"].value][0]
    assert (variance, bias) == pytest.approx((4500 * 25, 4500 * 7))


def test_check_derives_the_failure_of_every_slot_again(tmp_path):
    def failure(margin):
        [(at, op)] = program.graph.slots.items()
        operations = (*program.graph.operations[:at], changed(op, margin=margin), *program.graph.operations[at + 1 :])
        changed(program, graph=changed(program.graph, operations=operations)).save(path := tmp_path / f"{margin}")
        return lathe.check(path).log2_p_fail

    program = compiled(lathe.function(x=Int(0, 15, shape=500))(lambda x: x * x % 11))._compiled
    assert failure(next(iter(program.graph.slots.values())).margin) < -128
    assert failure(4) > -1  # Fresh noise passes this margin.
    assert failure(2**59) > -1  # An input so far off has no right result.


def test_keys_of_another_ring_are_refused(tmp_path):
    program = compiled(lathe.function(x=Int(0, 3, shape=300))(lambda x: x * x % 3))
    ring = toy_slots().slots
    other = changed(toy_slots(), slots=changed(ring, overflow=ring.overflow + 1))
    other_keys = lathe.compile(lathe.function(x=Int(0, 3))(lambda x: x * x % 3), parameters=other).keygen(
        allow_insecure=True
    )
    with pytest.raises(lathe.InputError, match="different keys for the pattern slots"):
        program.encrypt(other_keys, allow_insecure=True, x=np.zeros(300, int))
    program.client.save(tmp_path / "client")
    assert "the key of the slots is not rated" in "\n".join(lathe.check(tmp_path / "client").reasons)
    assert lathe_command("keygen", tmp_path / "client", "-o", tmp_path / "keys").status


def test_bench_and_noise_run_a_set_in_slots(tmp_path):
    lookup = {"pattern": "slots", "precision": 4, "norm": 1, "digits": [(4, 1)], "margin": 2**-16, "batch": 1024}
    (path := tmp_path / "set.json").write_text(lathe.ParameterSet(**lookup, parameters=toy_slots()).model_dump_json())
    timed = lathe_command("bench", path, "--json").json
    assert (timed["batch"], timed["correct"]) == (1024, True)

    def excess_bits():
        noise = lathe_command("noise", path, "--key-sets", 1, "--json").json
        assert not noise["wrong_results"]
        return noise["measured_log2_std"] - noise["predicted_log2_std"]

    assert_mean(excess_bits, high=0)
