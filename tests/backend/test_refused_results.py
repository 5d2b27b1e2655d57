"""Results that decryption refuses: those of another program, and damaged ones."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from support.bgv_toys import toy_bgv_program
from support.commands import lathe_command
from support.packed import steps_of

import lathe
from lathe.compiler.identity import identity_of
from lathe.compiler.storage import changed

FORMATS = Path(__file__).parents[1] / "formats"
SMALL = {"a": lathe.Int(0, 7), "b": lathe.Int(0, 7)}


@lathe.function(**SMALL)
def larger(a, b):
    return np.maximum(a, b)


@lathe.function(**SMALL)
def smaller(a, b):
    return np.minimum(a, b)


def stored(name):
    with warnings.catch_warnings(action="ignore"):
        return lathe.load(FORMATS / "version-1" / name / "program")


def with_fields(results, **fields):
    held = {name: changed(each, **fields) for name, each in results._bundle.encrypted.items()}
    return lathe.Ciphertexts(changed(results._bundle, encrypted=held))


def outcome(program, keys, results):
    try:
        return program.decrypt(keys, results)
    except lathe.InputError:
        return None


def test_a_result_decrypts_only_with_a_program_of_its_own_source(tmp_path):
    program = lathe.compile(larger, pattern="ks-pbs")
    other, keys = lathe.compile(smaller, parameters=program), program.keygen()
    whole = program.evaluate(keys.evaluation, program.encrypt(keys, a=2, b=5))
    for result in whole, whole["out"], program.compress(keys.evaluation, whole):
        with pytest.raises(lathe.InputError, match="a result of larger, and this is smaller"):
            other.decrypt(keys, result)
    for name, each in {"larger": program, "smaller": other, "result": whole, "keys": keys}.items():
        each.save(tmp_path / name)
    refusal = lathe_command("decrypt", tmp_path / "smaller", tmp_path / "result", "--key-path", tmp_path / "keys")
    assert refusal.status and "a result of larger" in refusal.err
    moved = lathe.function(**SMALL)(lambda a, b: np.maximum(a, b))
    repriced = lathe.compile(tmp_path / "larger", profile=FORMATS / "json-1" / "profile.json")
    for same in lathe.load(tmp_path / "larger"), repriced, lathe.compile(moved, parameters=program):
        assert same.decrypt(keys, lathe.load(tmp_path / "result")) == 5


def test_an_identity_has_what_a_loop_computes_and_not_where_it_is_written():
    bodies = (
        lambda x: lathe.scan(lambda most, each: (np.maximum(most, each), most), 0, x),
        lambda x: lathe.scan(lambda top, each: (np.maximum(top, each), top), 0, x),
        lambda x: lathe.scan(lambda most, each: (np.minimum(most, each), most), 0, x),
    )
    first, moved, other = (identity_of(lathe.function(x=lathe.Int(-3, 3, shape=4))(body).graph) for body in bodies)
    assert first == moved != other


def test_a_bgv_result_names_its_program():
    vector = lathe.Int(-9, 9, shape=4)
    bodies = lambda x, y: x + y, lambda x, y: x - y
    adds, subtracts = (lathe.compile(lathe.function(x=vector, y=vector)(body), scheme="bgv") for body in bodies)
    keys = adds.keygen()
    result = adds.evaluate(keys.evaluation, adds.encrypt(keys, x=[1, 2, 3, 4], y=[1] * 4))
    assert adds.decrypt(keys, result).tolist() == [2, 3, 4, 5]
    with pytest.raises(lathe.InputError, match="another program"):
        subtracts.decrypt(keys, result)


def test_a_program_of_version_1_has_an_identity_that_it_keeps(tmp_path):
    stored("classic").save(tmp_path / "again")
    with warnings.catch_warnings(action="ignore"):
        again = lathe.load(tmp_path / "again")
    assert again._compiled.identity == stored("classic")._compiled.identity == "420e7a55d5eef44b820fdbdcf67f0249"
    assert stored("lmp")._compiled.identity != again._compiled.identity


def test_a_damaged_result_of_version_1_is_refused():
    folder = FORMATS / "version-1" / "classic"
    result = next(map(lathe.load(folder / "results").__getitem__, stored("classic")._compiled.graph.outputs))
    ((name, held),) = result._bundle.encrypted.items()
    rows = held.rows.copy()
    rows[0, -1] += np.uint64(2**62 // held.port.encodings[0].modulus)
    with pytest.raises(lathe.InputError, match=f"{name} has more noise"):
        stored("classic").decrypt(lathe.load(folder), with_fields(result, rows=rows))


def test_random_words_pass_for_a_comparison_only_as_often_as_its_noise_allows():
    program = lathe.compile(lathe.function(**SMALL)(lambda a, b: a > b), pattern="ks-pbs")
    keys, random = program.keygen(), np.random.default_rng(0)
    whole = program.evaluate(keys.evaluation, program.encrypt(keys, a=5, b=2))
    compressed = program.compress(keys.evaluation, whole)
    assert program.decrypt(keys, whole) == program.decrypt(keys, compressed) == 1
    rows, form = whole._bundle.encrypted["out"].rows, compressed._bundle.encrypted["out"].compressed

    def words(like):
        return random.integers(0, 2**64, like.shape, np.uint64)

    limits = program._compiled.noise_limits["out"]
    assert 13 < limits.whole / 2 ** program._compiled.output_log2_std["out"] < 16 and limits.whole < 1 / 5
    for limit, damaged in [
        (limits.whole, lambda: with_fields(whole, rows=words(rows))),
        (limits.compressed, lambda: with_fields(compressed, compressed=changed(form, words=words(form.words)))),
    ]:
        passed = np.mean([outcome(program, keys, damaged()) is not None for _ in range(400)])
        assert passed == pytest.approx(min(4 * limit, 1), abs=0.15)


@pytest.mark.parametrize(
    "body", [lambda x: x.sum(), lambda x: x[:5] * 3, lambda x: x * x], ids=["copies", "zeros", "noise"]
)
def test_a_flipped_bit_of_a_bgv_result_is_refused_or_changes_nothing(body):
    source = lathe.function(x=lathe.Int(-90, 90, shape=64))(body)
    program = lathe.Program(toy_bgv_program(steps_of(source), last=2))
    keys, x, random = program.keygen(allow_insecure=True), np.arange(64), np.random.default_rng(0)
    result = program.evaluate(keys.evaluation, program.encrypt(keys, x=x))
    (block,) = result._bundle.encrypted["out"].blocks
    assert np.array_equal(program.decrypt(keys, result)["out"], body(x))
    for _ in range(60):
        words = block.words.copy()
        words[random.integers(len(words))] ^= np.uint64(1 << int(random.integers(64)))
        found = outcome(program, keys, with_fields(result, blocks=(changed(block, words=words),)))
        assert found is None or np.array_equal(found["out"], body(x))
    with pytest.raises(lathe.InputError, match="its modulus or its plaintext factor differs"):
        program.decrypt(keys, with_fields(result, blocks=(changed(block, factor=(block.factor[0] ^ 2,)),)))


def test_spare_slots_refuse_what_the_noise_does_not_show():
    """The result is that of a program which leaves the other slots as they are."""
    x = lathe.Int(0, 90, shape=64)
    masking, whole = (
        lathe.Program(toy_bgv_program(steps_of(lathe.function(x=x)(body)))) for body in (lambda x: x[:5], lambda x: x)
    )
    keys = masking.keygen(allow_insecure=True)
    inputs = masking.encrypt(keys, x=np.arange(64))
    blocks = whole.evaluate(keys.evaluation, inputs)._bundle.encrypted["out"].blocks
    with pytest.raises(lathe.InputError, match="spare slots"):
        masking.decrypt(keys, with_fields(masking.evaluate(keys.evaluation, inputs), blocks=blocks))
