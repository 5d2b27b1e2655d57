"""Inputs that others encrypt under the public key."""

from pathlib import Path

import numpy as np
import pytest
from support.commands import lathe_command
from support.sampling import assert_mean
from support.toys import toy_program

import lathe
from lathe.backend.evaluation import keys_for
from lathe.backend.measurement import Errors, mean_square, measure_errors
from lathe.compiler.program.demands import Demands
from lathe.compiler.report import predicted_variances
from lathe.compiler.tfhe.codegen import Plan
from lathe.optimizer.demand import SOURCES

PUBLIC = Plan(public_key=True)
QUICK = {"security": 80, "p_fail": "2^-40"}


@lathe.function(x=lathe.Int(-4, 3, shape=70), y=lathe.Int(0, 3), p=lathe.Int(0, 2, secret=False))
def shared(x, y, p):
    return {"sum": x[0] - x[69] + y + p, "tables": abs(x[62:66]) + y * y}


def toy(function=shared, plan=PUBLIC, **changes):
    return lathe.Program(toy_program(function.graph, plan=plan, **{"size": 64} | changes))


@pytest.mark.parametrize("plan", [PUBLIC, Plan("pbs-ks", public_key=True)], ids=["ks-pbs", "pbs-ks"])
def test_parties_each_encrypt_their_share_under_either_key(plan):
    program, x = toy(plan=plan, size=256, glwe_dimension=2), np.arange(70) % 8 - 4
    keys = program.keygen(allow_insecure=True)
    shares = program.encrypt(keys.public, x=x), program.encrypt(keys, y=3), program.encrypt(keys.public, p=2)
    found, expected = program.decrypt(keys, program.evaluate(keys.evaluation, *shares)), shared(x, 3, 2)
    assert (found["sum"], found["tables"].tolist()) == (expected["sum"], expected["tables"].tolist())


@pytest.mark.parametrize(
    ("function", "least"), [(lambda x: x, 0.4), (lambda x: x[:16].sum(), 0.15)], ids=["each", "sum"]
)
def test_measured_noise_is_within_the_model(function, least):
    """A sum of 16 has over 1/16 of the bound, which independent noises would have: they share the key's."""
    source = lathe.function(x=lathe.Int(0, 3, shape=100))(function)
    program = toy_program(source.graph, plan=PUBLIC, size=64, glwe_log2_std=-40)
    predicted = predicted_variances(program, None)[0]

    def ratio():
        errors = Errors()
        measure_errors(program, keys_for(program, 1), {"x": np.zeros(100, object)}, 1, errors)
        return mean_square(errors.outputs) / predicted

    assert_mean(ratio, least, 0.6, first=200)


def test_noise_under_one_public_key_adds_as_deviations():
    source = lathe.function(x=lathe.Int(0, 3, shape=2), y=lathe.Int(0, 3))(lambda x, y: x[0] - 2 * x[1] + y)
    (weights,) = Demands(toy_program(source.graph, plan=PUBLIC).graph).output_noise["out"]
    assert weights[SOURCES.index("public_input")] == weights.sum() == (1 + 2 + 1) ** 2


def test_the_optimizer_pays_for_the_noise_and_the_ephemeral_secret_is_rated():
    source = lathe.function(x=lathe.Int(0, 255, shape=50))(lambda x: x.sum())
    plain, public = (lathe.compile(source, public_key=flag).report for flag in (False, True))
    assert public.parameters.glwe_log2_std < plain.parameters.glwe_log2_std
    assert public.log2_p_fail <= -128 and public.security_bits >= 128


def test_a_reusable_program_takes_public_inputs_and_its_own_results():
    source = lathe.function(n=lathe.Int(0, 15), by=lathe.Int(0, 15))(lambda n, by: (n + by) % 16)
    program = lathe.compile(source, reusable=True, public_key=True, **QUICK)
    keys = program.keygen()
    total = program.evaluate(keys.evaluation, program.encrypt(keys.public, n=9, by=4))
    assert program.decrypt(keys, program.evaluate(keys.evaluation, program.encrypt(keys.public, by=7), n=total)) == 4


def test_what_does_not_fit_is_refused():
    pair = lathe.function(x=lathe.Int(0, 3), y=lathe.Int(0, 3), p=lathe.Int(0, 1, secret=False))(
        lambda x, y, p: x + y + p
    )
    program, private = toy(pair), toy(pair, Plan())
    keys = program.keygen(allow_insecure=True)
    x, y = program.encrypt(keys.public, x=1, p=0), program.encrypt(keys.public, y=2)
    strange = program.encrypt(program.keygen(allow_insecure=True).public, y=2)
    refusals = {
        "compile it with public_key=True": lambda: private.encrypt(keys.public, x=1, y=2, p=0),
        "with public_key=True": lambda: private.encrypt(private.keygen(allow_insecure=True).public, x=1, y=2, p=0),
        "input x is under the public key": lambda: private.evaluate(keys.evaluation, x, y),
        "no ciphertext for input y; give": lambda: program.evaluate(keys.evaluation, x),
        "y is in two of the ciphertexts": lambda: program.evaluate(keys.evaluation, x, y, y),
        "different values for the public input p": lambda: program.evaluate(
            keys.evaluation, x, program.encrypt(keys, y=2, p=1)
        ),
        "inputs x and y are one ciphertext": lambda: program.evaluate(keys.evaluation, x, y=x),
        "wrong keys": lambda: program.evaluate(keys.evaluation, x, strange),
        "made for another program": lambda: toy(pair, size=128).encrypt(keys.public, x=1),
        "needs the secret keys, not PublicKeys": lambda: program.decrypt(keys.public, x),
        "input x is 4, outside": lambda: program.encrypt(keys.public, x=4),
        "no value for inputs": lambda: program.encrypt(keys.public),
    }
    for message, call in refusals.items():
        with pytest.raises(lathe.InputError, match=message):
            call()


def test_a_party_is_held_to_the_assumptions_on_its_own_inputs():
    declared = {"x": lathe.Int(0, 1, shape=9), "y": lathe.Int(0, 1)}
    source = lathe.function(**declared)(lambda x, y: lathe.assume(lathe.assume(x.sum(), 0, 3) + y, 0, 3))
    program = lathe.compile(source, public_key=True, **QUICK)
    public = program.keygen().public
    assert "y" in program.encrypt(public, y=1)
    with pytest.raises(lathe.InputError, match="assum"):
        program.encrypt(public, x=[1] * 9)


def test_three_parties_exchange_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bid.py").write_text(
        "import lathe\nbid = lathe.function(a=lathe.Int(0, 7), b=lathe.Int(0, 7))(lambda a, b: a > b)\n"
    )
    Path("bids.csv").write_text("b\n2\n6\n")
    goal = "--security 80 --p-fail 2^-40"
    steps = [
        f"compile bid.py --public-key {goal} -o bid",
        f"check bid {goal}",
        f"keygen bid {goal} -o keys",
        f"encrypt bid {goal} --key-path keys/public.key --input a=5 -o a.ct",
        f"encrypt bid {goal} --key-path keys/public.key --inputs bids.csv -o b",
        "evaluate bid a.ct b --key-path keys/evaluation.key --compress -o results",
    ]
    for step in steps:
        outcome = lathe_command(*step.split())
        assert outcome.status == 0, outcome.err
    assert lathe_command("decrypt", "bid", "results", "--key-path", "keys", "--json").json["outputs"] == [
        {"out": 1},
        {"out": 0},
    ]
    refused = lathe_command(*f"encrypt bid {goal} --key-path keys --input a=5 -o keys/public.key".split())
    assert (refused.status, "never overwrites" in refused.err) == (2, True)
