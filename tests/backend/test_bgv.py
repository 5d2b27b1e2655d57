"""BGV on toy parameters: real ciphertexts against the simulator, files, refusals, memory and interruption."""

import os
import signal
import stat
import threading

import numpy as np
import pytest
from support.bare import secret_bytes
from support.bgv_toys import graph_of, random_steps, toy_bgv_program
from support.commands import lathe_command
from support.packed import random_values, steps_of
from support.toys import toy_program

import lathe
from lathe.backend import machine
from lathe.backend.bgv.measurement import Trial
from lathe.backend.evaluation import evaluate
from lathe.backend.runtime import loaded
from lathe.compiler.graph import check_inputs
from lathe.compiler.program.simulator import simulate
from lathe.optimizer.bgv.primes import plaintext_primes
from lathe.optimizer.bgv.steps import Step

SQUARE = [Step("multiply", (0, 1)), Step("relinearize", (2,)), Step("rotate", (3,), 1), Step("switch", (4,), 1)]


def toy(steps=SQUARE, outputs=(5,), size=16, modulus=97, variant="standard", public_key=False, **shape):
    return lathe.Program(toy_bgv_program(graph_of(steps, size, modulus, outputs, variant, public_key), **shape))


def keyed(program):
    return program, program.keygen(allow_insecure=True), random_values(program.inputs)


def listed(outputs):
    return {name: np.asarray(value).tolist() for name, value in outputs.items()}


def simulated(program, values):
    return listed(simulate(program._compiled.graph, check_inputs(program.inputs, values)))


def words(results):
    return [block.words.tobytes() for each in results._bundle.encrypted.values() for block in each.blocks]


@pytest.mark.parametrize("seed", range(18))
def test_every_step_of_a_random_list_decrypts_to_the_simulators_slots(seed):
    variant, size, copies = ("standard", "standard", "standard", "qe", "ss")[seed % 5], 16 << seed % 4, 1 + seed % 3
    steps, outputs = random_steps(seed, size, variant)
    primes = plaintext_primes(size, 2 ** (12 * copies), copies)
    special, digit_primes = [(1, 1), (2, 2), (3, 2), (0, 1)][seed // 2 % 4]
    shape = {"copies": copies, "special": special, "digit_primes": digit_primes, "drops": 5, "last": 7}
    public_key = seed % 2 == 1 and variant != "ss"
    program, keys, values = keyed(toy(steps, outputs, size, int(np.prod(primes)), variant, public_key, **shape))
    assert program._compiled.parameters.plaintext_primes == primes
    results = program.evaluate(keys.evaluation, program.encrypt(keys.public or keys, **values))
    assert listed(program.decrypt(keys, results)) == simulated(program, values)


@lathe.function(
    x=lathe.Int(-(2**40), 2**40, shape=(3, 50)), y=lathe.Int(0, 9, shape=50), w=lathe.Int(-5, 5, secret=False)
)
def wide(x, y, w):
    return {"sums": ((x - y) ** 2).sum(axis=1) * w + 1, "same": y}


def test_a_lowered_program_carries_wide_results_in_several_plaintext_primes():
    program, keys, values = keyed(lathe.Program(toy_bgv_program(steps_of(wide), copies=3, last=5)))
    results = program.evaluate(keys.evaluation, program.encrypt(keys, **values))
    assert listed(program.decrypt(keys, program.compress(keys.evaluation, results))) == listed(wide(**values))
    assert program.decrypt(keys, results["same"]).tolist() == values["y"].tolist()


def test_threads_and_cases_change_no_bit():
    program, keys, values = keyed(toy(size=1024, modulus=12289))
    inputs = program.encrypt(keys, **values)
    runs = [
        *program.evaluate(keys.evaluation, [inputs] * 3, threads=3),
        program.evaluate(keys.evaluation, inputs, threads=1),
    ]
    assert all(words(run) == words(runs[0]) for run in runs)


@pytest.mark.filterwarnings("ignore:.*not as secure")
def test_the_stages_pass_files_and_parties_bring_their_own_inputs(tmp_path):
    program = toy(public_key=True)
    values, at = random_values(program.inputs), tmp_path.joinpath
    program.save(at("program"))
    assert lathe_command("keygen", at("program"), "-o", at("keys")).status == 1
    assert lathe_command("keygen", at("program"), "-o", at("keys"), "--allow-insecure").status == 0
    assert stat.S_IMODE(at("keys", "secret.key").stat().st_mode) == 0o600
    for names, key in ("xw", "secret.key"), ("y", "public.key"):
        given = [f"--input={name}={values[name].tolist()}" for name in names]
        assert (
            lathe_command(
                "encrypt", at("program"), "--key-path", at("keys", key), "-o", at(names), *given, "--allow-insecure"
            ).status
            == 0
        )
    evaluating = "evaluate", at("program"), "--key-path", at("keys", "evaluation.key"), "-o", at("out"), at("xw")
    assert "no ciphertext for input y" in lathe_command(*evaluating).err
    assert lathe_command(*evaluating, at("y"), "--compress").status == 0
    found = lathe_command("decrypt", at("program"), at("out"), "--key-path", at("keys"), "--json").json
    assert found["outputs"] == simulated(program, values)


def test_one_key_set_serves_other_plaintext_primes_and_fewer_rotations():
    _, keys, _ = keyed(toy())
    other = toy([*SQUARE[:2], Step("switch", (3,), 1)], [4], modulus=97 * 193, copies=2)
    values = random_values(other.inputs)
    results = other.evaluate(keys.evaluation, other.encrypt(keys, allow_insecure=True, **values))
    assert listed(other.decrypt(keys, results)) == simulated(other, values)


def test_what_belongs_elsewhere_is_refused_by_name():
    program, keys, values = keyed(toy())
    inputs = program.encrypt(keys, **values)
    results = program.evaluate(keys.evaluation, inputs)
    tfhe = lathe.Program(toy_program(lathe.function(x=lathe.Int(0, 3))(lambda x: x * x).graph, size=64))
    tfhe_keys = tfhe.keygen(allow_insecure=True)
    farther = toy([*SQUARE[:2], Step("rotate", (3,), 2), SQUARE[3]])
    lenient = toy(public_key=True)
    lenient_keys = lenient.keygen(allow_insecure=True)

    def under(keys, ciphertexts):
        return lathe.Ciphertexts(ciphertexts._bundle.model_copy(update={"key_id": keys.secret.id}))

    for cause, attempt in {
        "this program needs BGV keys": lambda: program.encrypt(tfhe_keys, allow_insecure=True, **values),
        "this program needs TFHE keys": lambda: tfhe.encrypt(keys, allow_insecure=True, x=1),
        "at5 is a BGV ciphertext": lambda: tfhe.decrypt(keys, results),
        "x is a TFHE ciphertext": lambda: program.evaluate(keys.evaluation, under(keys, tfhe.encrypt(tfhe_keys, x=1))),
        "wrong keys": lambda: program.decrypt(lenient_keys, results),
        "the rotation key for the distance 2": lambda: farther.evaluate(keys.evaluation, inputs),
        r"other parameters \(digit_primes\)": lambda: toy(digit_primes=1).encrypt(keys, allow_insecure=True, **values),
        "plaintext primes": lambda: toy(modulus=193).evaluate(keys.evaluation, inputs),
        "at5 is a result": lambda: program.evaluate(keys.evaluation, results),
        "the ciphertexts hold x, y": lambda: program.decrypt(keys, inputs),
        "under the public key": lambda: program.evaluate(
            lenient_keys.evaluation, lenient.encrypt(lenient_keys.public, **values)
        ),
        "so its evaluation went wrong": lambda: (narrow := toy(modulus=7)).decrypt(
            keys,
            narrow.evaluate(
                keys.evaluation, narrow.encrypt(keys, allow_insecure=True, **values | {"x": [-5] * 16, "y": [6] * 8})
            ),
        ),
    }.items():
        with pytest.raises(lathe.InputError, match=cause):
            attempt()


def test_one_ciphertext_cannot_be_two_inputs():
    product = lathe.function(x=lathe.Int(0, 3, shape=4), y=lathe.Int(0, 3, shape=4))(lambda x, y: x * y)
    program, keys, values = keyed(lathe.Program(toy_bgv_program(steps_of(product))))
    x = program.encrypt(keys, **values)["x"]
    with pytest.raises(lathe.InputError, match="x and y are one ciphertext"):
        program.evaluate(keys.evaluation, x=x, y=x)


@pytest.mark.parametrize("variant", ["ss", "qe"])
def test_a_variant_is_never_secure(variant):
    with pytest.raises(lathe.NoSolutionError, match="unproven assumption"):
        toy(SQUARE[:1], [2], 2**15, 65537, variant).keygen()


def test_fresh_noise_and_secrets_have_their_distributions():
    program, keys, _ = keyed(toy([], [0], 4096, 65537))
    compiled = program._compiled
    counts = np.bincount(secret_bytes(keys, "ring").view(np.int8) + 1)
    assert np.abs(counts - 4096 / 3).max() < 200
    rounded = np.sqrt(3.2**2 + 2 / 12)
    assert Trial(compiled.parameters, compiled.graph.computation).noise()[0].log2_rms == pytest.approx(
        np.log2(65537 * rounded), abs=0.12
    )


def test_dead_ciphertexts_are_freed_and_not_counted():
    def chain(length):
        return toy([Step("combine", (at,), 0, (3,)) for at in range(1, length)], [length])._compiled

    # Several threads may each work a little ahead, however long the program is.
    for threads, short in (1, 5), (2, 100):
        assert loaded(chain(10 * short)).working_bytes(threads) == loaded(chain(short)).working_bytes(threads)


def test_memory_is_checked_before_it_is_taken(monkeypatch):
    program, keys, values = keyed(toy(size=4096, modulus=65537))
    inputs = program.encrypt(keys, **values)
    monkeypatch.setattr(machine, "free_memory", lambda: 2**20)
    for attempt in lambda: keyed(program), lambda: program.evaluate(keys.evaluation, inputs):
        with pytest.raises(lathe.InputError, match="of memory"):
            attempt()


def test_ctrl_c_stops_a_run():
    """Uninterrupted, it would take a minute or more."""
    program, keys, values = keyed(toy([Step("rotate", (at,), 1) for at in range(1, 3000)], [3000], 8192, 65537, last=8))
    inputs, done = program.encrypt(keys, **values), []

    def interrupt(steps, _):
        done.append(steps)
        if len(done) == 1:
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()

    with pytest.raises(KeyboardInterrupt):
        evaluate(program._compiled, keys.evaluation, inputs, 1, interrupt)
    assert done[-1] < 1500
