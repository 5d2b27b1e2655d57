"""Mixed programs on ciphertexts: their results, their files, and the noise of each conversion."""

from fractions import Fraction
from math import log2
from unittest.mock import patch

import numpy as np
import pytest
from support.bare import phases_of
from support.commands import lathe_command
from support.mixed_toys import toy_mixed, toy_stages
from support.sampling import assert_mean

import lathe
from lathe import Int
from lathe.backend.runtime import loaded
from lathe.compiler.program.crossings import scaled
from lathe.compiler.program.noise import conversion_columns
from lathe.compiler.storage import changed
from lathe.errors import InputError, NoSolutionError
from lathe.optimizer import conversions
from lathe.optimizer.demand import SOURCES

pytestmark = pytest.mark.filterwarnings("ignore:.*not as secure")


def drawn(program, seed=0):
    draws = np.random.default_rng(seed)
    return {name: draws.integers(each.low, each.high + 1, each.shape) for name, each in program.inputs.items()}


def run(program, values):
    keys = program.keygen(allow_insecure=True)
    return keys, program.evaluate(keys.evaluation, program.encrypt(keys, **values))


def there_and_back(x, y, z, p):
    """Both schemes read z and p, and each of three stages makes an output."""
    scores = x @ y
    levels = np.clip(z, 0, 2)
    return {"total": ((scores > p) * z).sum() + levels @ z, "scores": scores, "levels": levels}


DECLARED = {"x": Int(-99, 99, (6, 4)), "y": Int(-99, 99, 4), "z": Int(-3, 4, 6), "p": Int(-50, 50, secret=False)}


@pytest.fixture(scope="module")
def program():
    return toy_mixed(lathe.function(**DECLARED)(there_and_back), public_key=True)


@pytest.fixture(scope="module")
def keys(program):
    return program.keygen(allow_insecure=True)


def test_values_cross_both_ways_through_files_and_a_client(program, keys, tmp_path):
    assert [each.to for each in program.report.crossings] == ["lwe", "slots", "slots"]
    program.save(tmp_path / "program")
    program.client.save(tmp_path / "client")
    keys.save(tmp_path / "keys")
    server, client, keys = (lathe.load(tmp_path / name) for name in ("program", "client", "keys"))
    values = drawn(program)
    client.encrypt(keys, x=values["x"], y=values["y"], allow_insecure=True).save(tmp_path / "own")
    other = client.encrypt(keys.public, z=values["z"], p=values["p"], allow_insecure=True)
    results = server.evaluate(keys.evaluation, lathe.load(tmp_path / "own"), other)
    expected = there_and_back(**values)
    for found in (client.decrypt(keys, results), server.decrypt(keys, server.compress(keys.evaluation, results))):
        assert list(found) == list(expected) and all(np.array_equal(found[name], expected[name]) for name in found)
    assert b"~" not in (tmp_path / "client").read_bytes().partition(b'"arrays"')[2].rpartition(b'"stated"')[0]


def test_commands_report_on_every_stage(program, tmp_path):
    program.save(path := tmp_path / "program")
    assert "Crossings" in lathe_command("compile", path, "-o", tmp_path / "again").out
    assert "stage 2, in bgv" in lathe_command("compile", path, "-o", tmp_path / "again", "--show", "program").out
    explained = lathe_command("explain", path, "--json", "-o", tmp_path / "picture.svg").json
    assert sum(line["predicted_seconds"] for line in explained["lines"]) == pytest.approx(
        explained["predicted_seconds"]
    )
    assert explained["blind_rotations"] == program.report.blind_rotations > 0
    assert "spare noise bits" in lathe_command("explain", path).out
    checked = lathe_command("check", path)
    assert checked.status and all(f"key of set {number}" in checked.out for number in range(3))
    with pytest.raises(NoSolutionError, match="no keys were made"):
        program.keygen()


def test_an_input_without_its_copies_is_refused(program, keys):
    inputs = program.encrypt(keys, **drawn(program))
    z = inputs._bundle.encrypted["z"]
    assert len(z.copies) == 1
    inputs._bundle.encrypted["z"] = z.model_copy(update={"copies": ()})
    with pytest.raises(InputError, match="z was made for another program"):
        program.evaluate(keys.evaluation, inputs)


def test_a_crossing_that_does_not_fit_is_refused_by_both_readers(program):
    compiled = program._compiled
    out, back, last = compiled.crossings
    beyond = changed(back.decryption, diagonals=back.decryption.diagonals + 2**20)
    for crossings in (
        (changed(out, target=2), back, last),
        (changed(out, name="scores"), back, last),
        (out, changed(back, decryption=None), last),
        (out, changed(back, decryption=beyond), last),
        (out, back),
    ):
        with pytest.raises(InputError):
            changed(compiled, crossings=crossings)
        with pytest.raises(InputError):
            loaded(compiled.model_copy(update={"crossings": crossings}))


def test_understated_noise_is_not_believed(program):
    compiled = program._compiled
    first, middle, last = compiled.stages
    quiet = changed(middle.graph, converted={name: each / 8 for name, each in middle.graph.converted.items()})
    with pytest.raises(InputError, match="errs more than it states"):
        changed(compiled, stages=(first, changed(middle, graph=quiet), last))
    outputs = {name: changed(each, margin=each.margin and 0.1) for name, each in middle.graph.outputs.items()}
    loose = changed(compiled, stages=(first, changed(middle, graph=changed(middle.graph, outputs=outputs)), last))
    assert lathe.Program(loose).report.log2_p_fail == 0 > -128 > program.report.log2_p_fail


def test_an_overstated_reach_is_not_believed(program):
    compiled = program._compiled
    out, back, last = compiled.crossings
    for reach in (back.decryption.reach + 1, 9999):
        far = changed(compiled, crossings=(out, changed(back, decryption=changed(back.decryption, reach=reach)), last))
        assert lathe.Program(far).report.log2_p_fail == 0 > -128 > program.report.log2_p_fail


def test_the_runtime_refuses_an_understated_error_and_a_missing_margin(program):
    compiled = program._compiled
    first, middle, last = compiled.stages
    quiet = {name: each / 8 for name, each in middle.graph.converted.items()}
    outputs = {name: changed(each, margin=None) for name, each in middle.graph.outputs.items()}
    for change in ({"converted": quiet}, {"outputs": outputs}):
        stages = first, changed(middle, graph=changed(middle.graph, **change)), last
        with pytest.raises(InputError, match="does not match the stages that it joins"):
            loaded(compiled.model_copy(update={"stages": stages}))


@pytest.mark.parametrize(
    ("count", "radix"), [(1, 15), (7, 32), (512, 15), pytest.param(1500, 32, marks=pytest.mark.slow)]
)
def test_values_of_25_bits_are_compared_exactly_at_the_threshold(count, radix):
    """The counts fill a constant, a few slots, a row, and two blocks."""
    function = lathe.function(x=Int(-4096, 4095, count), y=Int(-4096, 4095, count))(lambda x, y: x * y > 16_000_000)
    with toy_stages(radix=radix, pbs_base_log=9, pbs_level=5, lwe_dimension=2, size=256):
        program = lathe.compile(function, scheme="mixed")
    x, y = drawn(program).values()
    x[:3], y[:3] = [4000, 4001, -4096][:count], [4000, 3999 + count % 2, -4096][:count]
    keys, results = run(program, {"x": x, "y": y})
    assert np.array_equal(program.decrypt(keys, results), x * y > 16_000_000)


@pytest.mark.parametrize("count", [1, 1100])
def test_bits_reach_the_slots_of_several_plaintext_primes(count):
    function = lathe.function(w=Int(0, 3, count), x=Int(0, 2**40, count))(lambda w, x: (w > 1) * x * x)
    with toy_stages(size=128, lwe_dimension=2):
        program = lathe.compile(function, scheme="mixed")
    w, x = (values := drawn(program, 3)).values()
    assert len(program._compiled.stages[1].ring.plaintext_primes) > 1 and (w > 1).any()
    assert program.report.crossings[0].log2_p_fail < -128
    assert np.array_equal(program.decrypt(*run(program, values)), (w > 1) * x.astype(object) ** 2)


def converted(function, is_packed=lambda node: node.op == "mul", **changes):
    """Compiles a function whose products TFHE only passes on, so that its results show their noise."""
    with (
        toy_stages(is_packed, **changes),
        patch("lathe.compiler.tfhe.codegen.conversions._unrefreshed", lambda *_: set()),
    ):
        return lathe.compile(function, scheme="mixed")


@pytest.mark.parametrize(("log2_std", "size"), [(-38, 512), (-62, 8192)])
def test_the_noise_of_a_conversion_to_lwe_is_under_its_model(log2_std, size):
    """The switch is loudest under the first key, and the bounded error under the second."""
    function = lathe.function(x=Int(-31, 31, 600), y=Int(-31, 31, 600))(lambda x, y: -(x * y))
    program = converted(function, ring_size=4096, size=size, glwe_log2_std=log2_std)
    (packed, stage), values = program._compiled.stages, drawn(program)
    [(name, arrival)], products = stage.graph.inputs.items(), values["x"] * values["y"]
    wanted, [t] = scaled(arrival), packed.ring.plaintext_primes

    def errors():
        keys, results = run(program, values)
        result = results._bundle.encrypted["out"]
        phases = phases_of(result.rows, keys, stage=1)
        return (phases - result.port.phases(-products)).view(np.int64) / 2**64

    def largest_error():
        largest = abs(errors()).max()
        assert largest <= wanted.error(t, 4096) <= stage.graph.converted[name]
        return largest

    if log2_std == -38:
        off = float(Fraction(wanted.multiple(t), t) - Fraction(wanted.scale, wanted.modulus))
        weight = conversions.switch_weight(4096)
        assert_mean(lambda: np.mean((errors() + off * products) ** 2) / 4**log2_std / weight, 0.75, 1.25)
        assert 0 < log2(conversions.SWITCH_WEIGHT / weight) / 2 < 3
    else:
        assert_mean(largest_error, low=stage.graph.converted[name] / 8)


def test_the_errors_of_converted_values_add_as_deviations():
    function = lathe.function(x=Int(0, 3, 9), y=Int(0, 3, 9))(lambda x, y: (x * y).sum())
    stage = converted(function)._compiled.stages[1]
    [error], [noise] = stage.graph.converted.values(), stage.demands.output_noise["out"]
    assert noise[conversion_columns(stage.graph)] == pytest.approx([(9 * error) ** 2], abs=0)
    with toy_stages(lambda node: node.op == "mul"), pytest.raises(NoSolutionError, match="noise would reveal a value"):
        lathe.compile(function, scheme="mixed")


def test_copies_of_one_value_share_the_noise_of_their_switch():
    """Their blocks have one mask, so only the last row of the key tells their noises apart."""
    source = lathe.function(x=Int(0, 1, 64), y=Int(0, 1, 64))(lambda x, y: np.broadcast_to(x * y, (64, 64)).sum(axis=0))
    program = converted(source, lambda node: node.op != "sum", ring_size=4096, glwe_log2_std=-34)
    stage, zeros = program._compiled.stages[1], np.zeros(64, int)

    def measured():
        keys, results = run(program, {"x": zeros, "y": zeros})
        result = results._bundle.encrypted["out"]
        errors = phases_of(result.rows, keys, stage=1) - result.port.phases(zeros)
        return np.mean((errors.view(np.int64) / 2.0 ** (64 - 34)) ** 2)

    predicted = stage.demands.output_noise["out"][:, SOURCES.index("large_input")].min()
    assert_mean(measured, 64**2 * conversions.switch_weight(4096) / 2, predicted)


def test_the_rounding_of_a_conversion_to_slots_is_under_its_model():
    function = lathe.function(w=Int(0, 3, 1000), one=Int(-500, 500, 1000))(lambda w, one: (w > 1) * one)
    with (
        toy_stages(size=256, lwe_dimension=2),
        patch("lathe.compiler.mixed.decryption.parities", lambda _, block, __: block),
    ):
        program = lathe.compile(function, scheme="mixed")
    w = drawn(program)["w"]

    def ratio():
        doubled = program.decrypt(*run(program, {"w": w, "one": np.ones(1000, int)})).astype(int)
        assert np.array_equal(doubled % 2, w > 1)
        assert abs(doubled).max() <= program._compiled.crossings[0].decryption.reach
        return np.mean((doubled / 2) ** 2) / conversions.rounding_variance(256)

    assert_mean(ratio, 0.8, 1.2)


@pytest.mark.slow
def test_a_program_with_three_stages_is_right_on_real_parameters():
    def weighed(x, y, z):
        return ((x @ y > 100) * z * z).sum()

    program = lathe.compile(
        lathe.function(x=Int(-128, 127, (200, 16)), y=Int(-128, 127, 16), z=Int(-128, 127, 200))(weighed)
    )
    assert [each.to for each in program.report.crossings] == ["lwe", "slots"] and lathe.check(program).ok
    keys, values = program.keygen(), drawn(program)
    assert program.decrypt(keys, program.evaluate(keys.evaluation, program.encrypt(keys, **values))) == weighed(
        **values
    )
