"""`lathe check` and `lathe export`."""

import json

import pytest

from lathe.cli import main
from lathe.datasets.published import published_sets
from lathe.optimization import optimize
from lathe.optimizer.security import Lwe, security_bits

DEFAULT = published_sets()["tfhe-rs-2-2"].parameter_set


@pytest.fixture
def lathe(capsys):
    """Runs a command, and returns its status and what it printed: a JSON value if it was asked for one."""

    def run(*arguments):
        status = main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in arguments else out + err

    return run


@pytest.fixture
def saved(tmp_path):
    def save(record, **parameters):
        record = record if isinstance(record, dict) else record.model_dump(mode="json")
        path = tmp_path / f"set{len(list(tmp_path.iterdir()))}.json"
        path.write_text(json.dumps(record | {"parameters": record["parameters"] | parameters}))
        return path

    return save


def test_a_sound_set_passes_with_its_figures(lathe, saved):
    status, report = lathe("check", saved(DEFAULT), "--json")
    assert (status, report["ok"], report["reasons"], report["warnings"]) == (0, True, [], [])
    assert report["log2_p_fail"] == pytest.approx(-129.58, abs=0.01)
    assert report["keys"]["LWE key"]["security_bits"] == security_bits(Lwe(918, -19.7925))
    assert report["security_bits"] == min(key["security_bits"] for key in report["keys"].values())
    assert report["noise_shares"]["modulus_switch"] == pytest.approx(0.81, abs=0.01)
    assert sum(report["noise_shares"].values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("parameters", "reason"),
    [
        ({"lwe_dimension": 700}, "the LWE key has 10"),
        ({"lwe_dimension": 300}, "the LWE key is not rated"),
        ({"glwe_log2_std": -58, "noise": "gaussian"}, "the GLWE key has 1"),
        ({"modulus_switch": "plain"}, "the failure probability is 2^-72.75"),
        ({"ks_level": 1}, "comes from key switch"),
    ],
)
def test_an_unsound_set_fails_whatever_it_states(lathe, saved, parameters, reason):
    path = saved(DEFAULT | {"security_bits": 134, "log2_p_fail": -129.58}, **parameters)
    status, text = lathe("check", path)
    assert status == 1
    assert reason in text.partition("FAILED")[2]
    assert "warning: the set states" in text
    assert lathe("export", path)[0] == 1


def test_an_inconsistent_set_is_bad_input(lathe, saved):
    status, text = lathe("check", saved(DEFAULT, polynomial_size=3000))
    assert status == 2
    assert "power of two" in text


def test_zeros_state_nothing(lathe, saved):
    path = saved(DEFAULT | {"security_bits": 0, "log2_p_fail": 0}, modulus_switch="plain")
    status, report = lathe("check", path, "--json")
    assert (status, report["goal"]["log2_p_fail"]) == (1, -128)


def test_a_set_cannot_raise_the_failure_probability_allowed_it(lathe, saved):
    path = saved(optimize(4, 5, p_fail="2^-40"))
    status, report = lathe("check", path, "--json")
    assert (status, report["goal"]["log2_p_fail"]) == (1, -128)
    advice, stated = report["warnings"][0].rsplit(" ", 1)
    assert advice.endswith("give --p-fail") and -64 < int(stated.removeprefix("2^")) <= -40
    assert lathe("check", path, "--p-fail", stated)[0] == 0
    status, report = lathe("check", path, "--p-fail", "2^-40", "--json")
    assert (status, report["cheaper"], report["warnings"]) == (0, None, [])


def test_a_set_cannot_choose_a_kinder_noise_model(lathe):
    goal = "--security", 80, "--p-fail", "2^-20"  # It has 2^-22.9 in the paper's model, and 2^-13.0 in Lathe's.
    status, text = lathe("check", "bergerat-8", *goal)
    assert (status, "give --target paper" in text) == (1, True)
    assert lathe("check", "bergerat-8", *goal, "--target", "paper")[0] == 0


def test_a_set_cannot_lower_the_security_asked_of_it(lathe, saved):
    path = saved(optimize(4, 5, security=100))
    status, text = lathe("check", path)
    assert status == 1
    assert "--security 100" in text
    assert lathe("check", path, "--security", 100)[0] == 0


def test_a_stronger_set_is_not_offered_a_weaker_one(lathe, saved):
    path = saved(optimize(3, 2, security=192, p_fail="2^-200"))
    assert lathe("check", path, "--json")[1]["cheaper"] is None
    assert 128 <= lathe("check", path, "--security", 128, "--json")[1]["cheaper"]["security_bits"] < 140


def test_size_limits_are_part_of_the_goal(lathe):
    status, text = lathe("check", "tfhe-rs-2-2", "--max-key-size", "100MB", "--max-ciphertext-size", "10kB")
    assert status == 1
    assert "the evaluation keys take 121 MB, over 100 MB" in text
    assert "a ciphertext takes 16.4 kB, over 10 kB" in text


def test_the_target_decides_the_noise_constants(lathe):
    own, paper = (lathe("check", "tfhe-rs-2-2", *flags, "--json")[1] for flags in ([], ["--target", "paper"]))
    assert (own["goal"]["target"], paper["goal"]["target"]) == ("tfhe-rs", "paper")
    assert own["noise_shares"]["bootstrap_fft"] != paper["noise_shares"]["bootstrap_fft"]


@pytest.mark.parametrize(
    ("name", "status", "offer"),
    [("tfhe-rs-1-1", 0, "cheaper"), ("bergerat-5", 1, "replacement"), ("bergerat-12", 1, "replacement")],
)
def test_what_is_offered_passes_the_same_check(lathe, saved, name, status, offer):
    found, report = lathe("check", name, "--json")
    assert found == status
    status, again = lathe("check", saved(report[offer]), "--p-fail", f"2^{report['goal']['log2_p_fail']}", "--json")
    assert status == 0
    assert offer != "cheaper" or again["cost"] < report["cost"]


def test_a_program_is_judged_from_its_operations(lathe, tmp_path):
    source, program = tmp_path / "square.py", tmp_path / "square.lathe"
    source.write_text("import lathe\nsquare = lathe.function(x=lathe.Int(0, 7, shape=(8,)))(lambda x: x * x % 8)")
    goal = "--p-fail", "2^-40", "--security", 100
    compiled = lathe("compile", source, "-o", program, "--scheme", "tfhe", *goal, "--json")[1]
    status, report = lathe("check", program, *goal, "--json")
    assert (status, report["cheaper"], report["warnings"]) == (0, None, [])
    assert report["log2_p_fail"] == pytest.approx(compiled["log2_p_fail"])
    assert report["log2_p_fail"] > report["log2_p_fail_per_bootstrap"] + 2

    status, report = lathe("check", program, "--security", 128, "--p-fail", "2^-20", "--json")
    assert status == 1
    assert report["replacement"]["security_bits"] >= 128
    assert "is a compiled program" in lathe("export", program)[1]
    assert "lathe compile" in lathe("check", source)[1]


@pytest.mark.parametrize("flags", [[], ["--ks32"]])
@pytest.mark.parametrize("noise", ["tuniform", "gaussian"])
@pytest.mark.parametrize("suffix", [".rs", ".json"])
def test_an_export_reads_back_as_the_same_set(lathe, saved, tmp_path, flags, noise, suffix):
    chosen, path = optimize(5, 7, p_fail="2^-64", target="tfhe-rs"), tmp_path / f"exported{suffix}"
    assert lathe("export", saved(chosen, noise=noise), "-o", path, *flags) == (0, "")
    status, report = lathe("check", path, "--p-fail", "2^-64", "--json")
    assert (status, report["lookup"]) == (0, {"pattern": "ks-pbs", "precision": 5, "norm": 7})
    assert report["log2_p_fail"] == pytest.approx(chosen.log2_p_fail, abs=0.01)
    assert report["security_bits"] == pytest.approx(chosen.security_bits, abs=0.01)
    assert report["parameters"].get("lwe_log2_modulus", 64) == (32 if flags else 64)
    assert report["parameters"].get("noise", "gaussian") == noise


def test_the_constant_is_complete(lathe):
    status, text = lathe("export", "tfhe-rs-2-2", "--name", "4-bit set", "--message-bits", 3)
    assert status == 0
    for line in (
        "pub const PARAM_4_BIT_SET: ClassicPBSParameters = ClassicPBSParameters {",
        "    lwe_noise_distribution: DynamicDistribution::new_t_uniform(45),",
        "    glwe_noise_distribution: DynamicDistribution::new_t_uniform(17),",
        "    message_modulus: MessageModulus(8),",
        "    carry_modulus: CarryModulus(2),",
        "    log2_p_fail: -129.581,",
    ):
        assert line in text.splitlines()


def test_an_export_states_only_what_it_has_been_judged_for(lathe, saved):
    fields = lathe("export", saved(DEFAULT | {"norm": 5.9, "message_modulus": 11}), "--json")[1]
    assert (fields["max_noise_level"], fields["message_modulus"] * fields["carry_modulus"]) == (5, 16)
    assert fields["log2_p_fail"] == -129.581


def test_a_set_that_misses_its_claim_in_tfhe_rs_is_not_exported(lathe, saved, tmp_path):
    path, output = saved(DEFAULT | {"log2_p_fail": -140}), tmp_path / "out.rs"
    status, text = lathe("export", path, "-o", output)
    assert (status, output.exists()) == (1, False)
    assert "2^-129.58, over 2^-140" in text
    assert lathe("export", path, "--p-fail", "2^-128")[0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bergerat-9"], "no pattern wop"),
        (["tfhe-rs-boolean"], "modulo 2^64 only"),
        (["tfhe-rs-2-2", "--name", "*/"], "cannot name a Rust constant"),
        (["tfhe-rs-2-2", "--message-bits", 5], "--message-bits: must be an integer from 1 to 4"),
    ],
)
def test_what_tfhe_rs_cannot_take_is_refused(lathe, arguments, message):
    status, text = lathe("export", *arguments)
    assert status == 2
    assert message in text


def test_a_set_is_judged_with_the_pattern_that_is_forced(lathe, saved):
    _, stated = lathe("check", saved(DEFAULT | {"pattern": "pbs-ks"}), "--json")
    status, forced = lathe("check", saved(DEFAULT), "--pattern", "pbs-ks", "--threads", 1, "--json")
    assert (status, forced["lookup"]["pattern"]) == (1, "pbs-ks")
    assert forced["log2_p_fail"] == stated["log2_p_fail"] > -40


@pytest.mark.parametrize(
    "lookup",
    [
        {"precision": 6, "pattern": "extended"},
        {"precision": 8, "pattern": "tree"},
        {"precision": 12, "pattern": "wop"},
        {"precision": 3, "pattern": "many-lut", "message_modulus": 5},
    ],
    ids=lambda lookup: lookup["pattern"],
)
def test_the_first_four_fields_of_a_set_say_everything(lathe, saved, lookup):
    found = optimize(**lookup, norm=5)
    record = found.model_dump(mode="json")
    status, report = lathe("check", saved({name: record[name] for name in list(record)[:4]}), "--json")
    assert list(record)[:4] == ["pattern", "precision", "norm", "parameters"]
    assert (status, report["log2_p_fail"], report["cost"]) == (0, found.log2_p_fail, found.cost)


def test_a_detail_of_the_lookup_cannot_be_given_in_both_places(lathe, saved):
    status, text = lathe("check", saved(DEFAULT | {"tables": 2}, tables=3))
    assert (status, "tables is given twice" in text) == (2, True)
