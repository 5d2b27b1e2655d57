"""Secret tables and the forms of inputs, under encryption: their results, their noise and their files."""

import json

import numpy as np
import pytest
from support.commands import lathe_command
from support.sampling import assert_mean
from support.toys import toy_program

import lathe
from lathe import Int
from lathe.backend.measurement import mean_square, sample_errors
from lathe.compiler.report import predicted_variances
from lathe.compiler.tfhe.codegen import Plan
from lathe.optimizer.demand import SOURCES
from lathe.program import Program

FORMS = [None, "glwe", "ggsw", "packed-ggsw"]
CLEAR = lathe.table(np.arange(5000) % 7)


def toy(function, send, **changes):
    return toy_program(function.graph, send={name: form for name, form in send.items() if form}, **changes)


@lathe.function(t=Int(-3, 12, 5000), rows=Int(0, 3, (5, 3)), x=Int(0, 4999, 20), y=Int(0, 4))
def reads(t, rows, x, y):
    """A tree that threads share, more indices than a pass takes, and lines that share a polynomial."""
    return t[x], rows[y], CLEAR[x[0]], rows[1, 1] + y


@pytest.mark.parametrize("form", FORMS)
def test_results_on_any_number_of_threads(form):
    program, random = Program(toy(reads, {"x": form, "y": form}, size=64)), np.random.default_rng(0)
    values = {name: random.integers(each.low, each.high + 1, each.shape) for name, each in reads.inputs.items()}
    values["x"][:2] = 4999, 0
    keys = program.keygen(allow_insecure=True)
    inputs = program.encrypt(keys, **values)
    one, three = (program.evaluate(keys.evaluation, inputs, threads=threads) for threads in (1, 3))
    assert all(map(np.array_equal, program.decrypt(keys, one), reads.__wrapped__(**values)))
    assert np.array_equal(one._bundle.encrypted["out0"].rows, three._bundle.encrypted["out0"].rows)


def test_all_forms_in_one_program():
    @lathe.function(t=Int(0, 3, (8, 8, 8)), x=Int(0, 7), y=Int(0, 7), z=Int(0, 7))
    def mixed(t, x, y, z):
        return t[x, y, 2], t[x, y, z] > 1

    program = Program(toy(mixed, {"x": "ggsw", "y": "packed-ggsw"}))
    values = {"t": np.random.default_rng(0).integers(0, 4, (8, 8, 8)), "x": 5, "y": 3, "z": 6}
    keys = program.keygen(allow_insecure=True)
    results = program.evaluate(keys.evaluation, program.encrypt(keys, **values))
    assert program.decrypt(keys, results) == mixed.__wrapped__(**values)


NOISES = {
    "fresh bits": ("ggsw", {"glwe_log2_std": -34, "cbs_base_log": 12, "cbs_level": 2}),
    "the CMux's rounding": ("ggsw", {"cbs_base_log": 14, "cbs_level": 1}),
    "packed bits": ("packed-ggsw", {"glwe_log2_std": -44, "pack_base_log": 8, "pack_level": 5}),
    "the trace's rounding": ("packed-ggsw", {"pack_base_log": 12, "pack_level": 3}),
    "circuit bootstraps": ("glwe", {"glwe_log2_std": -48, "pack_base_log": 9, "pack_level": 4, "lwe_dimension": 32}),
}


@pytest.mark.parametrize("case", NOISES)
def test_measured_variance_is_near_the_models(case):
    """Each index has a table of its own, and is all ones, where the noise is greatest."""
    function = lathe.function(t=Int(0, 3, (12, 512)), x=Int(0, 511, (12, 1)))(lambda t, x: np.take_along_axis(t, x, 1))
    form, changes = NOISES[case]
    program = toy(function, {"x": form}, size=128, **{"lwe_dimension": 128} | changes)
    predicted = predicted_variances(program, None)[0]
    assert_mean(lambda: mean_square(sample_errors(program, 15, 1, 1).outputs) / predicted, 0.6, 1.45)


@pytest.mark.parametrize("high_bits", [1, 9])
def test_a_smooth_table_is_no_noisier_than_the_model(high_bits):
    """Its polynomials differ by a constant, at every level of the tree. So each product's error lies at the lowest
    frequencies, where the key's mean multiplies it. A step of 3/8 has 9/16 of the energy of the worst."""
    steps = np.array([3 * high.bit_count() for high in range(2**high_bits)])
    table = lathe.table((steps[:, None] + np.random.default_rng(0).integers(0, 8, 2048)).ravel() % 8)
    function = lathe.function(x=Int(0, 2048 * 2**high_bits - 1, 4))(lambda x: table[x])
    program = toy(function, {"x": "ggsw"}, size=2048, cbs_base_log=26, cbs_level=1)
    predicted = predicted_variances(program, None)[0]
    assert_mean(lambda: mean_square(sample_errors(program, 15, 1, 1).outputs) / predicted, 0.002, 9 / 16)


def test_a_table_under_the_public_key_is_read_and_its_noise_counted():
    function = lathe.function(t=Int(0, 3, 100), x=Int(0, 99))(lambda t, x: t[x])
    compiled = toy(function, {"x": "ggsw"}, plan=Plan(public_key=True), size=64)
    weights = compiled.demands.output_noise["out"][0]
    assert (weights[SOURCES.index("public_input")], weights[SOURCES.index("large_input")]) == (1, 0)
    program = Program(compiled)
    keys, table = program.keygen(allow_insecure=True), np.arange(100) * 3 % 4
    results = program.evaluate(keys.evaluation, program.encrypt(keys.public, t=table), program.encrypt(keys, x=99))
    assert program.decrypt(keys, results) == table[99]
    with pytest.raises(lathe.InputError, match="only the secret key"):
        program.encrypt(keys.public, x=99)


def test_a_ciphertext_in_another_form_is_refused():
    function = lathe.function(t=Int(0, 3, 64), x=Int(0, 63))(lambda t, x: t[x])
    backwards = lathe.function(t=Int(0, 3, 64), x=Int(0, 63))(lambda t, x: t[::-1][x])
    program = Program(toy(function, {"x": "packed-ggsw"}))
    keys = program.keygen(allow_insecure=True)
    inputs = program.encrypt(keys, t=np.arange(64) % 4, x=7)
    others = {
        "sent as packed-ggsw, not ggsw": toy(function, {"x": "ggsw"}),
        "bits have a different decomposition": toy(function, {"x": "packed-ggsw"}, cbs_base_log=7),
        "reads them in another order": toy(backwards, {"x": "packed-ggsw"}),
    }
    for message, other in others.items():
        with pytest.raises(lathe.InputError, match=message):
            Program(other).evaluate(keys.evaluation, inputs)


def test_the_commands_know_secret_tables(tmp_path):
    source, program, table = tmp_path / "look.py", tmp_path / "look.lathe", np.arange(3000) * 7 % 256
    source.write_text(
        "import lathe\n@lathe.function(t=lathe.Int(0, 255, 3000), x=lathe.Int(0, 2999))\n"
        "def look(t, x):\n    return t[x]\n"
    )
    (tmp_path / "inputs.json").write_text(json.dumps({"t": table.tolist(), "x": 2222}))
    report = lathe_command("compile", source, "--send", "x=ggsw", "-o", program, "--json").json
    assert (report["blind_rotations"], report["evaluation_key_bytes"]) == (0, 0)
    assert {name: each["form"] for name, each in report["packed_inputs"].items()} == {"t": "glwe", "x": "ggsw"}
    assert lathe_command("check", program, "--json").json["log2_p_fail"] == report["log2_p_fail"] <= -128
    lines = lathe_command("explain", program, "--json").json["lines"]
    assert (lines[0]["source"], lines[0]["time_share"]) == ("look.py:4", pytest.approx(1))
    assert lathe_command("explain", program, "-o", tmp_path / "look.svg").status == 0
    run = lathe_command("run", program, "--inputs", tmp_path / "inputs.json", "--json").json
    assert run["outputs"] == {"out": table[2222]}
    assert " read at a secret index" in lathe_command("compile", program).out
    for wrong in (["x"], ["x=ggsw", "--send", "x=glwe"], ["x=bits"]):
        assert lathe_command("compile", source, "--send", *wrong).status == 2
