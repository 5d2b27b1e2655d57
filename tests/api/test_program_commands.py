"""The commands that compile, run and measure."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support.commands import lathe_command
from support.sampling import assert_mean

from lathe.optimizer.atomic_patterns import PATTERNS

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
SCORE, INPUTS = EXAMPLES / "score.py", ("--input", "x=[1,0,7,3]", "--input", "bias=2")
TOY = {
    "pattern": "ks-pbs",
    "precision": 2,
    "norm": 1,
    "parameters": {
        **{"lwe_dimension": 16, "glwe_dimension": 1, "polynomial_size": 2048, "pbs_base_log": 15, "pbs_level": 2},
        **{"ks_base_log": 4, "ks_level": 6, "lwe_log2_std": -28, "glwe_log2_std": -50, "modulus_switch": "centered"},
    },
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("toy.json").write_text(json.dumps(TOY))


def test_run_encrypts_evaluates_and_reports():
    found = lathe_command("run", SCORE, *INPUTS, "--json").json
    assert found["outputs"] == {"out": 6}
    assert list(found["seconds"]) == ["compile", "keygen", "encrypt", "evaluate", "decrypt"]
    text = lathe_command("run", SCORE, *INPUTS, "--simulate").out
    assert text.endswith("out = 6\n")
    assert "failure probability" in text


def test_the_stages_exchange_files_and_check_derives_the_same_figures():
    goal = "--p-fail", "2**-40"
    compiled = lathe_command("compile", SCORE, "-o", "score.lathe", *goal, "--json").json
    assert {"blind_rotations", "evaluation_key_bytes", "predicted_seconds"} <= set(compiled)
    checked = lathe_command("check", "score.lathe", *goal, "--json").json
    assert checked["ok"]
    assert (checked["security_bits"], checked["log2_p_fail"]) == (compiled["security_bits"], compiled["log2_p_fail"])
    assert lathe_command("keygen", "score.lathe", *goal, "-o", "keys").status == 0
    assert lathe_command("encrypt", "score.lathe", "--key-path", "keys", *INPUTS, *goal, "-o", "in.ct").status == 0
    Path("keys/secret.key").rename("secret.key")
    assert lathe_command("evaluate", "score.lathe", "in.ct", "--key-path", "keys", "-o", "out.ct").status == 0
    assert lathe_command("decrypt", "score.lathe", "out.ct", "--key-path", "secret.key").out == "out = 6\n"
    assert lathe_command("run", "score.lathe", *INPUTS, "--simulate", "--json").json["outputs"] == {"out": 6}
    refusals = {
        "secret keys, not evaluation": ("evaluate", "score.lathe", "in.ct", "--key-path", "secret.key", "-o", "x"),
        "evaluation keys, not secret keys": ("decrypt", "score.lathe", "out.ct", "--key-path", "keys/evaluation.key"),
        "holds ciphertexts, not a program": ("run", "in.ct"),
        "never overwrites keys": ("keygen", "score.lathe", "-o", "keys"),
        "which Lathe never overwrites": ("compile", SCORE, "-o", "secret.key"),
        "secret.key holds secret keys": ("export", "tfhe-rs-2-2", "-o", "secret.key"),
        "this command reads it": ("evaluate", "score.lathe", "in.ct", "--key-path", "keys", "-o", "in.ct"),
        "already compiled, so --pattern cannot": ("run", "score.lathe", *INPUTS, "--pattern", "wop"),
        "as in --input bias=": ("run", "score.lathe", "bias=2"),
        "Possible options: --key-path": ("decrypt", "score.lathe", "out.ct", "--keys", "keys"),
        "takes a compiled program, not its source": ("keygen", SCORE, "-o", "other"),
    }
    for message, arguments in refusals.items():
        outcome = lathe_command(*arguments)
        assert (outcome.status, message in outcome.err) == (2, True), outcome.err


def test_a_compiled_program_runs_under_the_goals_that_it_meets_and_no_others():
    goal = "--security", "100", "--p-fail", "2^-40", "--max-key-size", "1GB", "--cost-model", "operations"
    assert lathe_command("compile", SCORE, "-o", "score.lathe", *goal).status == 0
    run = "run", "score.lathe", *INPUTS, "--simulate"
    assert lathe_command(*run, *goal, "--json").json["outputs"] == {"out": 6}
    for flag, value in {"--security": "128", "--p-fail": "2^-128", "--max-key-size": "1MB"}.items():
        outcome = lathe_command(*run, flag, value)
        assert (outcome.status, f"does not meet the given {flag};" in outcome.err) == (1, True)


def test_a_traced_graph_runs_like_its_source():
    assert lathe_command("trace", SCORE, "-o", "graph.json").status == 0
    assert lathe_command("run", "graph.json", *INPUTS, "--simulate", "--json").json["outputs"] == {"out": 6}
    assert "it is a plain graph" in lathe_command("check", "graph.json").err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_inputs_come_from_a_file_as_people_save_it(encoding):
    Path("inputs.json").write_bytes('{\r\n "x": [1, 0, 7, 3]\r\n}\r\n'.encode(encoding))
    arguments = "--inputs", "inputs.json", "--input", "bias=-0x2", "--simulate", "--json"
    assert lathe_command("run", SCORE, *arguments).json["outputs"] == {"out": 4}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--input", "x=[1,0,8,3]", "--input", "bias=2"), "input x[2] is 8, outside its range 0..7"),
        (("--input", "x=1", "--input", "bias=2"), "must be an array of shape (4,)"),
        (("--input", "x=[1,0,7,3]", "--input", "bias=1.5"), "must be an integer"),
        (("--input", "x=[1,0,7,3]"), "no value for input bias"),
        ((*INPUTS, "--input", "bias=1"), "bias is given twice"),
        ((*INPUTS, "--input", "y=1"), "unknown input 'y'"),
        (("--input", "x"), "NAME=VALUE"),
        (("--input", "x=[1,", "0,", "7,", "3]"), "in quotes"),
        (("--input", "inputs.json"), "give --inputs inputs.json"),
        (("--inputs", "bias=2"), "write --input bias=2"),
        (("--inputs", "absent.json"), "cannot read absent.json"),
        (("--inputs", SCORE), "does not say which of the inputs"),
    ],
)
def test_bad_inputs_are_refused_before_compiling(arguments, message, monkeypatch):
    monkeypatch.delattr("lathe.compiler.autotune.compile_graph")
    outcome = lathe_command("run", SCORE, *arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


@pytest.mark.slow
def test_an_impossible_target_has_status_1_and_the_line():
    outcome = lathe_command("compile", SCORE, "--max-key-size", "1MB")
    assert outcome.status == 1
    assert "score.py:10" in outcome.err
    assert "over --max-key-size 1 MB" in outcome.err


def test_run_makes_no_keys_for_an_insecure_set_unless_told_to():
    refused = lathe_command("run", SCORE, *INPUTS, "--parameters", "toy.json")
    assert refused.status == 1
    assert "--allow-insecure" in refused.err
    allowed = lathe_command("run", SCORE, *INPUTS, "--parameters", "toy.json", "--allow-insecure", "--json").json
    assert (allowed["outputs"], allowed["security_bits"]) == ({"out": 6}, 0)


def test_bench_and_noise_run_a_sets_lookup():
    timed = lathe_command("bench", "toy.json", "--batch", "3", "--threads", "1", "--json").json
    assert timed["correct"]
    assert timed["ms_per_lookup"] > 0

    def excess_bits(pattern):
        noise = lathe_command("noise", "toy.json", "--samples", "600", "--pattern", pattern, "--json").json
        return noise["measured_log2_std"] - noise["predicted_log2_std"]

    assert_mean(lambda: [excess_bits("ks-pbs"), excess_bits("pbs-ks")], -0.5, 0.5)
    assert "needs circuit_bootstrap" in lathe_command("noise", "toy.json", "--pattern", "wop").err


@pytest.mark.parametrize("pattern", PATTERNS)
def test_bench_and_noise_run_what_optimize_finds_for_every_pattern(pattern, monkeypatch):
    monkeypatch.setattr("lathe.backend.measurement.LEAST_SECONDS", 0)
    goal = ("--security", "80", "--p-fail", "2^-40")
    assert lathe_command("optimize", "--precision", "2", "--pattern", pattern, *goal, "-o", "set.json").status == 0
    timed = lathe_command("bench", "set.json", "--threads", "1", "--json").json
    assert (timed["pattern"], timed["correct"]) == (pattern, True)
    noise = lathe_command("noise", "set.json", "--samples", "4", "--key-sets", "1", "--threads", "1", "--json").json
    assert (noise["pattern"], noise["wrong_results"]) == (pattern, 0)
    assert noise["measured_log2_std"] < noise["predicted_log2_std"] + 3


def write_toy(**parameters):
    Path("toy.json").write_text(json.dumps(TOY | {"parameters": TOY["parameters"] | parameters}))


def test_noise_counts_wrong_results_apart_from_the_noise_of_the_right_ones():
    write_toy(lwe_log2_std=-13.8)

    def wrong_results_and_excess_bits():
        outcome = lathe_command("noise", "toy.json", "--samples", "600", "--json")
        wrong = outcome.json["wrong_results"]
        assert not wrong or f"{wrong} of 600 results were wrong" in outcome.err
        return wrong, outcome.json["measured_log2_std"] - outcome.json["predicted_log2_std"]

    assert_mean(wrong_results_and_excess_bits, [0, -0.5], [200, 0.5])


def test_digits_that_no_kernel_takes_are_bad_input():
    write_toy(pbs_base_log=40, pbs_level=1)
    outcome = lathe_command("bench", "toy.json")
    assert (outcome.status, "digits of 40 bits" in outcome.err) == (2, True)


def test_help_imports_nothing_heavy():
    script = "import sys; from lathe.cli import main; main(['--help']); print({'numpy', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("set()\n")


def test_a_stored_program_is_run_without_importing_the_compiler():
    assert lathe_command("compile", SCORE, "-o", "score.lathe").status == 0
    script = """import sys, lathe
program = lathe.load("score.lathe")
keys = program.keygen()
print(program.decrypt(keys, program.evaluate(keys.evaluation, program.encrypt(keys, x=[1, 0, 7, 3], bias=2))))
print({"ortools", "lathe.compiler.frontends", "lathe.optimizer.search"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "6\nset()\n"


def test_the_report_says_how_wide_values_are_held(tmp_path):
    source = tmp_path / "wide.py"
    source.write_text(
        "import lathe\nN = lathe.Int(0, 255)\nf = lathe.function(x=N, y=N)(lambda x, y: (x * y % 105, x < y))\n"
    )
    command = "compile", str(source), "--representation", "crt", "--digit-bits", "2", "--max-keys", "1"
    assert lathe_command(*command, "--json").json["output_layouts"]["out0"]["moduli"] == [3, 5, 7]
    text = " ".join(lathe_command(*command).out.split())
    assert "input x and 1 more 4 digits of up to 4 values output out0 residues modulo 3, 5, 7" in text
