"""`lathe check` of one LWE key, and of sets that Lathe judges but does not choose."""

import json
import math

import pytest
from support.commands import lathe_command

import lathe
from lathe.errors import InputError

SEAL = {"dimension": 4096, "modulus": "2^109", "deviation": 3.19, "secret": "ternary"}
MULTI_BIT = """
pub const GROUP_3: MultiBitPBSParameters = MultiBitPBSParameters {
    lwe_dimension: LweDimension(918), glwe_dimension: GlweDimension(1), polynomial_size: PolynomialSize(2048),
    lwe_noise_distribution: DynamicDistribution::new_t_uniform(45),
    glwe_noise_distribution: DynamicDistribution::new_t_uniform(17),
    pbs_base_log: DecompositionBaseLog(15), pbs_level: DecompositionLevelCount(2),
    ks_base_log: DecompositionBaseLog(3), ks_level: DecompositionLevelCount(6),
    message_modulus: MessageModulus(4), carry_modulus: CarryModulus(4), max_noise_level: MaxNoiseLevel::new(5),
    log2_p_fail: -128.235, ciphertext_modulus: CiphertextModulus::new_native(),
    encryption_key_choice: EncryptionKeyChoice::Big,
    grouping_factor: LweBskGroupingFactor(3), deterministic_execution: false,
};"""
BOOLEAN = """
pub const GATES: BooleanParameters = BooleanParameters {
    lwe_dimension: LweDimension(739), glwe_dimension: GlweDimension(3), polynomial_size: PolynomialSize(512),
    lwe_noise_distribution: DynamicDistribution::new_gaussian_from_std_dev(StandardDev(1.8304520733507305e-05)),
    glwe_noise_distribution: DynamicDistribution::new_gaussian_from_std_dev(StandardDev(9.315272083503367e-10)),
    pbs_base_log: DecompositionBaseLog(10), pbs_level: DecompositionLevelCount(2),
    ks_base_log: DecompositionBaseLog(3), ks_level: DecompositionLevelCount(4),
    encryption_key_choice: EncryptionKeyChoice::Big,
};"""


def flags(key):
    return [part for name, value in key.items() for part in (f"--{name}", value)]


def test_flags_a_file_and_python_give_one_rating(tmp_path):
    (file := tmp_path / "key.json").write_text(json.dumps(SEAL | {"modulus": 2**109}))
    found = lathe.check(**SEAL, security=120)
    assert found.ok
    for source in (flags(SEAL), [file]):
        assert lathe_command("check", *source, "--security", 120, "--json").json == found.model_dump(mode="json")
    status, out, _ = lathe_command("check", file)
    assert status == 1
    assert "has 124.2 bits of security, under 128" in out
    assert lathe.check(**SEAL | {"modulus": f"2^{lathe.check(**SEAL).largest_log2_modulus:.6f}"}, security=127.999).ok


@pytest.mark.parametrize(
    ("dimension", "modulus", "secret", "estimated"),
    [
        (733, 16384, "ternary", 173.43),
        (871, "2^16.98", "block-7", 104.52),
        (1353, "2^24.17", "binary", 177.85),
        (44829, "2^1106.61", "ternary", 138.21),
    ],
)
def test_a_rating_is_just_under_the_estimators(dimension, modulus, secret, estimated):
    bits = lathe.check(dimension=dimension, modulus=modulus, deviation=3.19, secret=secret).security_bits
    assert estimated - 2 < bits < estimated


def test_a_wide_secret_takes_the_rating_of_a_ternary_one():
    found = lathe.check(**SEAL | {"secret": "gaussian"})
    assert found.security_bits == lathe.check(**SEAL).security_bits
    assert "rated as a ternary one" in found.notes[0]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"deviation": 3.1}, "3.1, is below 3.19"),
        ({"deviation": 2**-15}, "below 3.19"),
        ({"dimension": 256, "modulus": 3329}, "below 450"),
        ({"dimension": 2**18, "modulus": "2^5000"}, "below the security tables"),
        ({"modulus": "2^100000"}, "beyond the security tables"),
        ({"dimension": 1024}, "weaker than anything"),
        ({"secret": "sparse"}, "hybrids"),
        ({"secret": "block-9"}, "blocks of 8"),
    ],
)
def test_what_cannot_be_rated_says_so_and_why(change, reason):
    found = lathe.check(**SEAL | change)
    assert (found.ok, found.security_bits) == (False, None)
    assert reason in found.unrated
    status, out, _ = lathe_command("check", *flags(SEAL | change))
    assert status == 1
    assert "not rated (goal 128)" in out
    assert "0.0 bits" not in out


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"modulus": 64}, r"is written 2\^64"),
        ({"modulus": "large"}, "modulus: it must be a positive whole number"),
        ({"modulus": -5}, "modulus: it must be a positive whole number"),
        ({"modulus": 4096.5}, "modulus: it must be a positive whole number"),
        ({"deviation": math.nan}, "deviation"),
        ({"deviation": 2.0**110}, "less than the modulus"),
        ({"dimension": 0}, "dimension"),
        ({"secret": "trinary"}, "secret: it must be binary, ternary"),
        ({"secret": None}, "to rate a key, also give secret"),
        ({"p_fail": "2^-40"}, "p_fail: this does not apply to a single key"),
        ({"source": "tfhe-rs-2-2"}, "cannot be combined with a file to check"),
    ],
)
def test_a_bad_key_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        lathe.check(**SEAL | change)


def saved(tmp_path, **parameters):
    own = {"lwe_dimension": 1120, "glwe_dimension": 1, "polynomial_size": 2048, "pbs_base_log": 22, "pbs_level": 1}
    own |= {"ks_base_log": 4, "ks_level": 5, "lwe_log2_std": -22.5, "glwe_log2_std": -46.0}
    record = {"pattern": "ks-pbs", "precision": 4, "norm": 1, "parameters": own | parameters}
    (file := tmp_path / "set.json").write_text(json.dumps(record))
    return file


def test_blocks_of_seven_are_judged_and_not_run(tmp_path):
    file = saved(tmp_path, key_distribution="block-binary", block_length=7)
    # The meet in the middle of Lee et al. bounds it: 0.28 (n / 7) log2(8), less the margin.
    assert 128 <= lathe.check(file).keys["LWE key"].security_bits <= 0.28 * 160 * 3 - 1
    status, _, err = lathe_command("bench", file)
    assert status == 2
    assert "can only be checked" in err


def test_a_set_is_rated_from_a_deviation_of_3_19(tmp_path):
    assert lathe.check(saved(tmp_path, polynomial_size=4096, glwe_log2_std=-62.33)).ok
    assert "not rated (goal 128)" in lathe_command("check", saved(tmp_path, glwe_log2_std=-63)).out


@pytest.mark.parametrize(("source", "published"), [(MULTI_BIT, -128.235), (BOOLEAN, -64.017)], ids=["multi", "gates"])
def test_multi_bit_and_boolean_sets_fail_as_their_crate_says(tmp_path, source, published):
    (file := tmp_path / "set.rs").write_text(source)
    found = lathe.check(file, p_fail=2.0 ** math.ceil(published))
    assert found.ok
    assert found.log2_p_fail == pytest.approx(published, abs=0.005)
