"""`lathe.optimize`, and the commands optimize, front and curve."""

import csv
import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from lathe import optimization
from lathe.cli import main
from lathe.errors import InputError
from lathe.goals import goal_from
from lathe.optimization import optimize
from lathe.optimizer.assessment import assess
from lathe.optimizer.atomic_patterns import PATTERNS
from lathe.optimizer.lookup import ParameterSet
from lathe.optimizer.query import demand_of


@pytest.fixture
def lathe(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LATHE_TRACEBACK", raising=False)

    def run(line: str) -> tuple[int, str, str]:
        return (main(line.split()), *capsys.readouterr())

    return run


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_written_set_reads_back_and_states_its_true_figures(lathe, tmp_path, pattern):
    status, out, err = lathe(f"optimize --precision 4 --norm 5 --pattern {pattern} -o set.json --json")
    assert (status, err) == (0, "")
    assert json.loads(out) == json.loads((tmp_path / "set.json").read_text())
    chosen = ParameterSet.model_validate_json(out)
    assert chosen == optimize(4, 5, pattern=pattern)
    figures = assess(chosen.parameters, demand_of(chosen), goal_from())
    assert (chosen.pattern, chosen.log2_p_fail, chosen.cost) == (pattern, figures.log2_p_fail, figures.cost)
    assert chosen.log2_p_fail <= -128 <= -256 + chosen.security_bits


@pytest.mark.parametrize("tables", [1, 3])
def test_without_a_pattern_the_cheapest_wins(tables):
    each = [
        optimize(4, 3, pattern=name, tables=tables).cost for name in PATTERNS if PATTERNS[name].least_tables <= tables
    ]
    assert optimize(4, 3, tables=tables).cost == min(each)


def test_options_reach_the_search(lathe):
    def found(options: str) -> dict:
        return json.loads(lathe(f"optimize --precision 8 --cost-model operations --json {options}")[1])

    assert found("--pattern wop --bound blocks=3")["parameters"]["radices"] == [8, 8, 4]
    assert found("--pattern tree --radices 4,13,5")["parameters"]["radices"] == [4, 13, 5]
    assert found("--radices 256")["pattern"] == "wop"
    assert found("--circuit-bootstrap classic")["parameters"]["circuit_bootstrap"] == "classic"
    assert found("--pattern ks-pbs --message-modulus 129")["cost"] < found("--pattern ks-pbs")["cost"]
    assert found("--security 192")["security_bits"] >= 192
    assert -41 < found("--p-fail 2**-40 --bound ks_degree=1")["log2_p_fail"] <= -40
    loose = found("--pattern wop --p-fail-per-bootstrap 1e-12")
    assert loose["log2_p_fail_per_bootstrap"] <= np.log2(1e-12) < loose["log2_p_fail"]
    pinned = found("--bound ks_level=9 --bound lwe_dimension=1200..")["parameters"]
    assert pinned["ks_level"] == 9 and 1200 <= pinned["lwe_dimension"] < 1264
    assert found("--bound ks_degree=16")["parameters"]["ks_degree"] == 16
    assert found("--max-ciphertext-size 20kB")["ciphertext_bytes"] <= 20_000
    assert found("--target tfhe-rs")["parameters"]["noise"] == "tuniform"
    assert optimize(4, batch=64).cost <= optimize(4).cost


def test_the_report_names_the_choice_and_where_the_noise_goes(lathe):
    status, out, _ = lathe("optimize --precision 12 --pattern wop --bound blocks=4 --cost-model operations")
    assert status == 0
    assert all(
        text in out for text in ("wop, 4 digits of 8 values", "circuit bootstrap", "operations", "Noise variance")
    )


def test_a_set_under_the_papers_security_line_comes_with_a_warning(lathe):
    status, out, err = lathe("optimize --precision 4 --target paper --json")
    assert status == 0
    assert f"{int(10 * json.loads(out)['security_bits']) / 10} bits" in err


def test_numpy_numbers_are_accepted():
    assert optimize(np.int64(4), np.float32(5), security=np.int64(128), p_fail=np.float64(2**-128)) == optimize(4, 5)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"precision": 4.5}, "precision"),
        ({"precision": None}, "precision"),
        ({"precision": 10**400}, "the limit is 24 bits"),
        ({"radices": 4}, "radices"),
        ({"security": "high"}, "security"),
        ({"security": 10**400}, "security"),
        ({"p_fail": [1]}, "not a probability"),
        ({"p_fail": 2**-2000}, "failure probability"),
        ({"max_key_size": 10**400}, "not a size"),
        ({"bounds": ["ks_level=3"]}, "bounds: must map"),
        ({"bounds": {"ks_level": (1, 2, 3)}}, "not a bound"),
        ({"target": {}}, "target"),
    ],
)
def test_bad_arguments_raise_input_errors(arguments, expected):
    with pytest.raises(InputError, match=expected):
        optimize(**{"precision": 4} | arguments)


BAD_OPTIONS = {
    "--precision 25": "a table of 25 bits would take 105 MB",
    "--precision 0": "precision",
    "--precision four": "--precision",
    "--norm nan": "norm",
    "--norm -1": "norm",
    "--norm 1e300": "norm",
    "--pattern [bold]x": "unknown pattern '[bold]x'",
    "--pattern wop --target tfhe-rs": "has no pattern wop",
    "--pattern ks-pbs --radices 4,4": "takes no --radices",
    "--pattern lmp --circuit-bootstrap classic": "takes no --circuit-bootstrap",
    "--pattern tree --radices 16": "two digits or more",
    "--circuit-bootstrap fast": "--circuit-bootstrap: ",
    "--radices 2,2": "hold fewer",
    "--radices 4096,4096,4096": "a table of 36 bits",
    "--radices 4;4": "--radices",
    "--message-modulus 17": "does not fit",
    "--tables 0": "tables",
    "--batch 0": "batch",
    "--security nan": "security",
    "--security 500": "security",
    "--p-fail 1": "below 1",
    "--p-fail 0": "failure probability",
    "--p-fail nan": "probability",
    "--p-fail -0.5": "probability",
    "--p-fail 2^-40 --p-fail-per-bootstrap 2^-40": "not both",
    "--cost-model money": "--cost-model: must be one of",
    "--max-key-size big": "not a size",
    "--max-key-size -5": "not a size",
    "--bound ks_level": "NAME=VALUE",
    "--bound ks_degree=32 --target tfhe-rs": "only the plain key switch",
    "--bound ks_degree=32 --keys block-binary": "not rated as module keys",
    "--bound levels=3": "ks_level",
    "--bound ks_level=5..3": "empty range",
    "--bound ks_level=3 --bound ks_level=4": "twice",
    "--colour": "--colour",
    "-o missing/set.csv": "cannot write missing/set.csv",
}
BAD_LINES = {
    **{
        f"{command} --precision 4 {bad}": text for command in ("optimize", "front") for bad, text in BAD_OPTIONS.items()
    },
    "optimize": "--precision",
    "optimize --precision 4 -o .": "cannot write",
    "front --precision 4 --cost-model key-size": "cannot be key-size",
    "curve -o curves.gif": ".png, .svg or .csv",
    "curve -o missing/curves.png": "missing is not a folder",
    "curve --precision 1..30": "a table of 30 bits",
    "curve --precision 0..3": "precision",
    "curve --precision 9..3": "empty range",
    "curve --norm 1,x": "norm",
    "curve --norm 1,2,3,4,5,6,7,8,9,10": "at most",
    "curve --pattern wop,nope": "unknown pattern",
    "curve --sweep-p-fail 2": "failure probability",
    "curve --sweep-p-fail 2^-9 --p-fail 2^-9": "leave out",
    "serve --port 70000": "--port",
    "nonsense": "No such command",
}


@pytest.mark.parametrize("line", BAD_LINES)
def test_bad_input_gets_one_message_and_status_2(lathe, line):
    status, out, err = lathe(line)
    assert (status, out) == (2, "")
    assert BAD_LINES[line] in err
    assert "unexpected" not in err
    assert len(err.splitlines()) <= 2


@pytest.mark.parametrize("command", ["optimize", "front", "curve"])
def test_no_solution_is_status_1_and_still_one_json_value(lathe, command):
    status, out, err = lathe(f"{command} --precision 20 --pattern ks-pbs --json")
    assert status == 1
    assert json.loads(out) == {"error": err.strip()}


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (KeyboardInterrupt(), 130, ""),
        (MemoryError(), 2, "out of memory"),
        (PermissionError(13, "Permission denied", "set.json"), 2, "set.json: Permission denied"),
        (ZeroDivisionError("oops"), 2, "unexpected ZeroDivisionError: oops"),
    ],
)
def test_no_error_ends_in_a_traceback(lathe, monkeypatch, error, status, message):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(optimization, "optimize", fail)
    found, _, err = lathe("optimize --precision 4")
    assert (found, err.strip().partition("\n")[0]) == (status, message)


def test_help_loads_no_heavy_library():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "lathe", "--help"], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "optimize" in done.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "scipy", "pydantic", "matplotlib", "fastapi"}


def test_a_curve_holds_the_optimum_of_each_pattern_and_marks_the_winner(lathe, tmp_path):
    status, out, _ = lathe("curve --precision 9..10 --norm 1,3 --pattern ks-pbs --pattern tree,wop -o c.csv --json")
    points = json.loads(out)
    assert status == 0
    assert len(points) == 2 * (3 + 2)  # ks-pbs stops at 9 bits.
    for point in points:
        assert point["cost"] == optimize(point["precision"], point["norm"], pattern=point["pattern"]).cost
        rivals = [
            other["cost"]
            for other in points
            if (other["precision"], other["norm"]) == (point["precision"], point["norm"])
        ]
        assert point["winner"] == (point["cost"] == min(rivals))
    rows = list(csv.DictReader((tmp_path / "c.csv").read_text().splitlines()))
    assert rows == [{name: str(value) for name, value in point.items()} for point in points]


def test_every_pattern_can_be_named_in_one_curve_and_is_in_the_help(lathe):
    points = json.loads(lathe(f"curve --precision 2 --norm 1 --pattern {','.join(PATTERNS)} --json")[1])
    assert [point["pattern"] for point in points] == list(PATTERNS)
    assert set(PATTERNS) <= set(re.findall(r"[\w-]+", re.sub(r"-\s+", "-", lathe("optimize --help")[1])))


def test_a_sweep_costs_more_for_rarer_failures(lathe):
    points = json.loads(lathe("curve --precision 6 --pattern ks-pbs --sweep-p-fail 2^-14,2^-50,2^-200 --json")[1])
    assert [point["target_log2_p_fail"] for point in points] == [-14, -50, -200]
    assert points[0]["cost"] < points[1]["cost"] < points[2]["cost"]


def test_a_curve_with_no_file_is_a_table(lathe):
    lines = lathe("curve --precision ..2 --norm 5 --cost-model key-size")[1].splitlines()
    assert lines[1].split() == ["bits", *(name for name in PATTERNS if PATTERNS[name].least_tables == 1)]
    assert [(line.split()[0], line.count("*")) for line in lines[2:]] == [("1", 1), ("2", 1)]


@pytest.mark.parametrize(
    ("line", "labels"),
    [
        ("curve --precision 1..3 --norm 1,7,9 --pattern ks-pbs,wop", {"norm 1", "norm 7", "ks-pbs", "wop", "cheapest"}),
        ("curve --precision 3 --norm 1,1e18 --pattern lmp --cost-model operations", {"lmp", "operations"}),
        ("curve --precision 2..3 --pattern lmp,tree --sweep-p-fail 2^-14,2^-50", {"lmp, norm 16", "tree, norm 16"}),
        ("front --precision 3 --pattern ks-pbs", {"ks-pbs", "evaluation keys", "time on one thread"}),
    ],
)
def test_pictures_are_labelled(lathe, tmp_path, line, labels):
    assert lathe(f"{line} -o picture.svg")[0] == 0
    assert labels <= {element.text for element in ElementTree.parse(tmp_path / "picture.svg").iter()}


def test_a_front_is_a_table_a_list_and_a_file(lathe, tmp_path):
    line = "front --precision 3 --pattern ks-pbs"
    sets = json.loads(lathe(f"{line} -o front.PNG --json")[1])
    assert (tmp_path / "front.PNG").read_bytes().startswith(b"\x89PNG")
    assert len(lathe(f"{line} -o front.csv")[1].splitlines()) == 2 + len(sets)
    rows = csv.DictReader((tmp_path / "front.csv").read_text().splitlines())
    assert [int(row["lwe_dimension"]) for row in rows] == [each["parameters"]["lwe_dimension"] for each in sets]
