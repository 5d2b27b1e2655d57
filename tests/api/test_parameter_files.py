"""Reading parameter sets as people save and paste them."""

import io
import json
import re
from pathlib import Path

import pytest

from lathe.datasets.published import published_sets
from lathe.errors import InputError
from lathe.optimizer.assessment import assess
from lathe.optimizer.goal import Goal
from lathe.optimizer.lookup import ParameterSet
from lathe.optimizer.query import demand_of
from lathe.optimizer.targets import TFHE_RS
from lathe.optimizer.tfhe_rs import constant_names
from lathe.parameter_files import load_claim, load_parameter_set

RUST = """\
pub const FOUR_BITS: ClassicPBSParameters = ClassicPBSParameters {
    lwe_dimension: LweDimension(918),
    glwe_dimension: GlweDimension(1),
    polynomial_size: PolynomialSize(2048),
    lwe_noise_distribution: DynamicDistribution::new_t_uniform(45),
    glwe_noise_distribution: DynamicDistribution::new_t_uniform(17),
    pbs_base_log: DecompositionBaseLog(23),
    pbs_level: DecompositionLevelCount(1),
    ks_base_log: DecompositionBaseLog(4),
    ks_level: DecompositionLevelCount(4),
    message_modulus: MessageModulus(4),
    carry_modulus: CarryModulus(4),
    max_noise_level: MaxNoiseLevel::new(5),
    log2_p_fail: -129.581,
    ciphertext_modulus: CiphertextModulus::new_native(),
    encryption_key_choice: EncryptionKeyChoice::Big,
    modulus_switch_noise_reduction_params: ModulusSwitchType::CenteredMeanNoiseReduction,
};
"""
CENTERED = "ModulusSwitchType::CenteredMeanNoiseReduction"
DRIFT = """ModulusSwitchNoiseReductionParams {
    modulus_switch_zeros_count: LweCiphertextCount(1449),
    ms_bound: NoiseEstimationMeasureBound(288230376151711744f64),
    ms_r_sigma_factor: RSigmaFactor(13.18f64),
    ms_input_variance: Variance(2.6E-7f64),
},"""
BARE = {name: value for name, value in published_sets()["tfhe-rs-2-2"].parameter_set.items() if name != "target"}
CRATE = next(Path.home().glob(".cargo/registry/src/*/tfhe-1.8.2/src/shortint/parameters"), None)


@pytest.fixture
def load(tmp_path):
    def load_content(content, suffix=""):
        path = tmp_path / "set"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_parameter_set(f"{path}{suffix}")

    return load_content


def changed(**parameters):
    return json.dumps(BARE | {"parameters": BARE["parameters"] | parameters})


def test_rust_source_means_what_the_published_set_does(load):
    read, published = load(RUST), load_parameter_set("tfhe-rs-2-2")
    assert (read.pattern, read.precision, read.norm, read.target) == ("ks-pbs", 4, 5, "tfhe-rs")
    assert read.parameters.model_dump() == pytest.approx(published.parameters.model_dump(), abs=1e-4)
    assert read.log2_p_fail == published.log2_p_fail == -129.581


def test_json_needs_only_four_fields(load):
    read = load(json.dumps(BARE))
    assert (read.target, read.log2_p_fail, read.parameters.lwe_dimension) == ("lathe", None, 918)


@pytest.mark.parametrize("text", [RUST, json.dumps(BARE, indent=2)], ids=["rust", "json"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_files_saved_on_windows(load, text, encoding):
    assert load(text.replace("\n", "\r\n").encode(encoding)) == load(text)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            "pub const",
            "use tfhe::shortint::parameters::{a, b};\n/// See {this}; ok\n#[allow(dead_code)]\npub(crate) const",
        ),
        ("pub const FOUR_BITS: ClassicPBSParameters = ", "let chosen = "),
        ("pub const FOUR_BITS: ClassicPBSParameters = ", "```rust\n"),
        ("= ClassicPBSParameters", "=\n    tfhe::shortint::ClassicPBSParameters"),
        ("LweDimension(918),", "tfhe::core_crypto::prelude::LweDimension(918usize), // was: LweDimension(800),"),
        ("LweDimension(918)", "LweDimension(\n        /* 800; */ 918,\n    )"),
        ("(2048)", "(2_048)"),
        ("(2048)", "(1 << 11)"),
        ("-129.581", "-129.581_f64"),
        ("new_native()", "try_new_power_of_2(64).unwrap()"),
        ("    max_noise_level: MaxNoiseLevel::new(5),\n", ""),
        (f"{CENTERED},\n}};", f"{CENTERED}}}"),
        (CENTERED, f"ModulusSwitchType::DriftTechniqueNoiseReduction({DRIFT})"),
        (CENTERED, f"Some({DRIFT})"),
        ("\n", " "),
        ("\n", " // a note\r"),
    ],
)
def test_other_spellings_of_one_set(load, old, new):
    assert old in RUST
    assert load(RUST.replace(old, new)) == load(RUST)


@pytest.mark.parametrize(
    ("old", "new", "field", "value"),
    [
        (CENTERED, "ModulusSwitchType::Standard", "modulus_switch", "plain"),
        (CENTERED, "None", "modulus_switch", "plain"),
        (CENTERED, f"Some({DRIFT.replace('13.18', '5.0')})", "modulus_switch", "plain"),
        (f"modulus_switch_noise_reduction_params: {CENTERED},", "", "modulus_switch", "plain"),
        ("new_t_uniform(45)", "new_gaussian_from_std_dev(StandardDev(\n9.5367431640625e-07,\n))", "lwe_log2_std", -20),
        (
            "noise_distribution: DynamicDistribution::new_t_uniform(17)",
            "modular_std_dev: StandardDev(0.25)",
            "noise",
            "gaussian",
        ),
        ("::Big", "::Small", "pattern", "pbs-ks"),
        ("CarryModulus(4)", "CarryModulus(3)", "message_modulus", 12),
    ],
)
def test_choices_are_read(load, old, new, field, value):
    read = load(RUST.replace(old, new)).model_dump(exclude_defaults=False)
    assert ({"noise": "gaussian"} | read | read["parameters"])[field] == value


def test_a_32_bit_key_switch_has_its_noise_in_32_bits(load):
    text = RUST.replace("Classic", "KeySwitch32").replace("(45)", "(13)")
    text = re.sub(
        "encryption_key_choice.*", "post_keyswitch_ciphertext_modulus: CiphertextModulus32::new_native(),", text
    )
    read = load(text).parameters
    assert (read.lwe_log2_modulus, read.lwe_log2_std) == (32, pytest.approx(-19.7925, abs=1e-4))


def test_one_of_several_constants_is_chosen_by_name(load):
    both = RUST + RUST.replace("FOUR_BITS", "OTHER").replace("918", "950")
    assert load(both, ":OTHER").parameters.lwe_dimension == 950
    with pytest.raises(InputError, match=r"2 parameter sets; add :NAME .* FOUR_BITS, OTHER"):
        load(both)
    with pytest.raises(InputError, match="no sets named THIRD"):
        load(both, ":THIRD")


def test_standard_input(monkeypatch, load):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(RUST.encode())))
    assert load_parameter_set("-") == load(RUST)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        (bytes(range(256)), "neither JSON nor Rust"),
        ("[]", "a list"),
        ("// mine\n" + json.dumps(BARE), "not valid JSON.*line 1"),
        ('{"pattern": ', "not valid JSON.*line 1"),
        ('{"precision": 4, "precision": 5}', "precision is given twice"),
        (json.dumps(BARE | {"pattern": "magic"}), "unknown pattern 'magic'"),
        (json.dumps(BARE | {"target": "gpu"}), "unknown target 'gpu'"),
        (json.dumps(BARE | {"precision": 12}), "the tables need 4096"),
        (changed(polynomial_size=2000), "power of two"),
        (changed(pbs_level=3), "69 bits"),
        (changed(lwe_dimension=-1), "lwe_dimension"),
        (changed(lwe_log2_std=float("nan")), "lwe_log2_std"),
        (changed(lwe_log2_std=-19.5), "no TUniform noise"),
        (changed(ks_level=0, ks_base_log=0), "needs ks_base_log"),
        (changed(lwe_dimensions=900), "lwe_dimensions"),
        (RUST[:300], "ends before its closing brace"),
        (RUST.replace("918", "SIZE"), "cannot read lwe_dimension from `SIZE`"),
        (RUST.replace("918", "900 + 18"), "cannot read lwe_dimension"),
        (RUST.replace("918", "9 18"), "cannot read lwe_dimension"),
        (RUST.replace("ks_level", "pbs_level"), "two fields named pbs_level"),
        (RUST.replace("    ks_level: DecompositionLevelCount(4),\n", ""), "ks_level"),
        (RUST.replace("};", "..OTHER };"), "takes fields from OTHER"),
        (RUST.replace("(45)", "(70)"), r"bound of 2\^70"),
        (RUST.replace("new_native()", "new(1 << 40)"), "only the native moduli"),
        (RUST.replace("Classic", "MultiBit"), "multi-bit"),
        ("pub const A: ClassicPBSParameters =\n    crate::v1_4::B;", "another name to B"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_is_refused_with_its_reason(load, content, message):
    with pytest.raises(InputError, match=f"set: .*{message}"):
        load(content)


def test_names_and_paths_that_lead_nowhere(tmp_path):
    with pytest.raises(InputError, match=r"no such file.*did you mean bergerat-5\?"):
        load_parameter_set("bergerat5")
    with pytest.raises(InputError, match="cannot read"):
        load_parameter_set(str(tmp_path))


def test_published_sets_go_by_the_name_of_their_constant_too():
    assert load_claim("V1_8_PARAM_MESSAGE_2_CARRY_2_KS_PBS_TUNIFORM_2M128") == load_claim("tfhe-rs-2-2")


def failure_in_tfhe_rs(chosen):
    return assess(chosen.parameters, demand_of(chosen), Goal(target=TFHE_RS)).log2_p_fail


@pytest.mark.parametrize("name", [name for name in published_sets() if name.startswith("tfhe-rs")])
def test_the_model_reproduces_the_failure_probabilities_of_tfhe_rs(name):
    chosen = load_parameter_set(name)
    assert failure_in_tfhe_rs(chosen) == pytest.approx(published_sets()[name].claimed_log2_p_fail, abs=0.005)


@pytest.mark.skipif(CRATE is None, reason="the source of the tfhe crate is not in Cargo's cache")
@pytest.mark.parametrize("version", ["v1_1", "v1_4"])
def test_the_source_of_the_crate(version):
    files = sorted((CRATE / version / "classic").glob("*/p_fail_2_minus_128/*ks*.rs"))
    sets = [load_parameter_set(f"{file}:{name}") for file in files for name in constant_names(file.read_text())]
    assert len(sets) > 40
    assert all(failure_in_tfhe_rs(chosen) == pytest.approx(chosen.log2_p_fail, abs=0.3) for chosen in sets)


def test_a_set_built_in_python_cannot_have_a_deviation_that_no_tuniform_noise_has():
    record = load_parameter_set("tfhe-rs-2-2").model_dump()
    record["parameters"]["lwe_log2_std"] = -19.5
    with pytest.raises(ValueError, match=r"no TUniform noise has log2_std -19\.5"):
        ParameterSet(**record)


ALIASES = """
pub const SMALL: ClassicPBSParameters = older::OLD_SMALL;
pub const LARGE: ClassicPBSParameters = older::OLD_LARGE;
pub const LARGEST: ClassicPBSParameters = LARGE;
pub const NEAR: ClassicPBSParameters = FOUR_BITS;
pub const FAR: ClassicPBSParameters = older::FOUR_BITS;
"""


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        (ALIASES, ":LARGE", "another name to OLD_LARGE;"),
        (ALIASES, ":LARGEST", "another name to OLD_LARGE;"),
        (ALIASES + RUST, ":LARGE", "another name to OLD_LARGE;"),
        (ALIASES + RUST, ":FAR", "another name to older::FOUR_BITS;"),
        (ALIASES, ":MEDIUM", "it has no MEDIUM"),
        (ALIASES, "", "SMALL for older::OLD_SMALL, LARGE for older::OLD_LARGE"),
    ],
    ids=range(6),
)
def test_the_alias_that_was_asked_for_is_named(tmp_path, source, name, message):
    (path := tmp_path / "aliases.rs").write_text(source)
    with pytest.raises(InputError, match=message):
        load_parameter_set(f"{path}{name}")


def test_an_alias_of_a_set_in_the_same_file_is_that_set(tmp_path):
    (path := tmp_path / "aliases.rs").write_text(ALIASES + RUST)
    assert load_parameter_set(f"{path}:NEAR").parameters.lwe_dimension == 918
