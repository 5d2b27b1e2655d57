"""The Python interface, at full security."""

import pickle
import stat

import numpy as np
import pytest
from support.toys import toy_program
from support.workloads import workloads

import lathe


@lathe.function(x=lathe.Int(0, 7, shape=(4,)), bias=lathe.Int(-3, 3, secret=False))
def score(x, bias):
    return np.maximum(x @ [1, -2, 1, 1] + bias, 0) >> 1


def run(program, keys, /, **values):
    return program.decrypt(keys, program.evaluate(keys.evaluation, program.encrypt(keys, **values)))


def test_the_documented_example():
    program = lathe.compile(score, security=128, p_fail=2**-128)
    assert run(program, program.keygen(), x=[1, 0, 7, 3], bias=2) == 6
    assert program.simulate(x=[1, 0, 7, 3], bias=2) == 6
    assert program.report.security_bits >= 128
    assert program.report.log2_p_fail <= -128


@pytest.mark.parametrize("name", ["life", "hamming64", "tree", "levenshtein", "lut6", "lut12", "mul8"])
@pytest.mark.slow
def test_workloads_decrypt_to_their_plain_results(name):
    function, random = workloads()[name], np.random.default_rng(1)
    program = lathe.compile(function)
    values = {key: random.integers(each.low, each.high + 1, each.shape) for key, each in program.inputs.items()}
    assert np.array_equal(run(program, program.keygen(), **values), function(**values))


def toy(function, **changes):
    return lathe.Program(toy_program(function.graph, **changes))


def test_every_stage_can_go_through_a_file(tmp_path):
    program = toy(score)
    keys = program.keygen(allow_insecure=True)
    program.save(tmp_path / "program")
    keys.save(tmp_path / "keys")
    program.encrypt(keys.secret, x=[7, 0, 7, 7], bias=-1).save(tmp_path / "inputs")
    with pytest.warns(UserWarning, match="not as secure as it was compiled to be"):
        stored = lathe.load(tmp_path / "program")
    with pytest.raises(lathe.InputError, match="inputs must hold Program, not Ciphertexts"):
        lathe.load(tmp_path / "inputs", lathe.Program)
    evaluation = lathe.load(tmp_path / "keys" / "evaluation.key", lathe.EvaluationKeys)
    stored.evaluate(evaluation, lathe.load(tmp_path / "inputs")).save(tmp_path / "results")
    assert stored.decrypt(lathe.load(tmp_path / "keys"), lathe.load(tmp_path / "results")) == 10
    assert stat.S_IMODE((tmp_path / "keys" / "secret.key").stat().st_mode) == 0o600
    overhead = (tmp_path / "keys" / "evaluation.key").stat().st_size - program.report.stored_key_bytes
    assert 0 < overhead < 2000


def test_keys_are_never_overwritten_shown_or_pickled(tmp_path):
    program = toy(score)
    keys = program.keygen(allow_insecure=True)
    keys.save(tmp_path)
    for save in (program.save, keys.secret.save, program.encrypt(keys, x=[0] * 4, bias=0).save):
        for name in ("secret.key", "evaluation.key"):
            with pytest.raises(lathe.InputError, match="never overwrites"):
                save(tmp_path / name)
    with pytest.raises(lathe.InputError, match="never overwrites"):
        program.keygen(allow_insecure=True).save(tmp_path)
    assert lathe.load(tmp_path).secret.id == keys.secret.id
    assert repr(keys) == f"Keys(secret=<SecretKeys {keys.secret.id}>, evaluation=<EvaluationKeys {keys.secret.id}>)"
    with pytest.raises(TypeError):
        pickle.dumps(keys.secret)


def test_insecure_parameters_get_no_keys_unless_asked():
    with pytest.raises(lathe.LatheError, match=r"no keys were made.*allow_insecure=True"):
        toy(score).keygen()


def test_inputs_may_be_named_like_arguments_and_results_keep_their_form():
    function = lathe.function(keys=lathe.Int(0, 3, shape=2), self=lathe.Int(-2, 2))(
        lambda keys, self: {"square": self * self, "both": keys + self, "constant": 2**80}
    )
    program = toy(function)
    found = run(program, program.keygen(allow_insecure=True), keys=[1, 3], self=-2)
    assert (found["square"], found["both"].tolist(), found["constant"]) == (4, [-1, 1], 2**80)


def test_one_key_set_and_one_ciphertext_serve_any_program_that_admits_them():
    def program(high, function):
        return toy(lathe.function(x=lathe.Int(0, high))(lambda x: lathe.apply(function, x)))

    first, second = program(7, lambda v: v * v), program(7, lambda v: v**3)
    keys = first.keygen(allow_insecure=True)
    inputs = first.encrypt(keys, x=6)
    assert second.decrypt(keys, second.evaluate(keys.evaluation, inputs)) == 6**3
    with pytest.raises(lathe.InputError, match=r"another program: its range 0\.\.7 is not within 0\.\.5"):
        program(5, lambda v: 5**v % 13).evaluate(keys.evaluation, inputs)
    with pytest.raises(lathe.InputError, match="another program: it is encoded in steps"):
        program(7, lambda v: v // 4).evaluate(keys.evaluation, inputs)
    with pytest.raises(lathe.InputError, match="another program: it has digits"):
        program(15, lambda v: 5**v % 13).evaluate(keys.evaluation, inputs)


def test_mismatches_are_errors_and_never_garbage():
    program, other = toy(score), toy(score, lwe_dimension=14)
    keys, strange = program.keygen(allow_insecure=True), program.keygen(allow_insecure=True)
    inputs = program.encrypt(keys, x=[1, 2, 3, 4], bias=0)
    results = program.evaluate(keys.evaluation, inputs)
    refusals = {
        "wrong keys": lambda: program.evaluate(strange.evaluation, inputs),
        "wrong keys: the ciphertexts": lambda: program.decrypt(strange, results),
        "made for another program": lambda: other.encrypt(keys, x=[0] * 4, bias=0),
        "needs a small secret": lambda: other.evaluate(keys.evaluation, inputs),
        "out is a result, with more noise": lambda: program.evaluate(keys.evaluation, results),
        "hold x, but the program's encrypted outputs are out": lambda: program.decrypt(keys, inputs),
        "needs the secret keys, not EvaluationKeys": lambda: program.decrypt(keys.evaluation, results),
        "such as keys.evaluation, not Keys": lambda: program.evaluate(keys, inputs),
        r"input x\[2\] is 8, outside": lambda: program.encrypt(keys, x=[0, 0, 8, 0], bias=0),
        "no value for input bias": lambda: program.encrypt(keys, x=[0] * 4),
        "threads: must be": lambda: program.evaluate(keys.evaluation, inputs, threads=0),
        "decorated with": lambda: lathe.compile(lambda x: x),
    }
    for message, call in refusals.items():
        with pytest.raises(lathe.InputError, match=message):
            call()


def test_a_result_is_not_taken_for_a_fresh_input():
    program = toy(lathe.function(x=lathe.Int(0, 7))(lambda x: {"x": 7 - x}))
    keys = program.keygen(allow_insecure=True)
    with pytest.raises(lathe.InputError, match="more noise than this program admits"):
        program.evaluate(keys.evaluation, program.evaluate(keys.evaluation, program.encrypt(keys, x=1)))


def test_encrypt_refuses_inputs_that_break_an_assumption():
    function = lathe.function(x=lathe.Int(0, 1, shape=9))(lambda x: lathe.assume(x.sum(), 0, 3) ** 2)
    program = lathe.compile(function, security=80, p_fail="2^-20")
    with pytest.raises(lathe.InputError, match="assum"):
        program.encrypt(program.keygen(), x=[1] * 9)
