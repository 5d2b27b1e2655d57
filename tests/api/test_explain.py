import json
from xml.etree import ElementTree

import numpy as np
import pytest
from support.commands import lathe_command

import lathe
from lathe.building import read_source
from lathe.compiler.autotune import compile_graph
from lathe.compiler.explanation import explain, outline
from lathe.compiler.explanation.stages import MOST_LINES, MOST_PORTS
from lathe.compiler.frontends import parse_graph
from lathe.optimizer.goal import Goal
from lathe.program import Program

SOURCE = """import lathe
@lathe.function(x=lathe.Int(0, 15, 6), p=lathe.Int(0, 3, secret=False))
def f(x, p):
    small = x * x % 3  # $a_$ <b>& [red] 数
    parity = small.sum() % 2
    return {"$": parity + p, "small": small}
"""
GOAL = Goal(log2_p_fail=-40)


@pytest.fixture
def source(tmp_path):
    (tmp_path / "f.py").write_text(SOURCE, encoding="utf-8")
    return tmp_path / "f.py"


def test_each_line_gets_its_own_rotations(source, tmp_path):
    options = "--pattern", "ks-pbs", "--p-fail", "2^-40"
    lines = lathe_command("explain", source, *options, "--json").json["lines"]
    assert [(line["source"], line["blind_rotations"]) for line in lines] == [
        ("f.py:4", 6),
        ("f.py:5", 1),
        ("f.py:6", 0),
    ]
    assert lines[0]["time_share"] > 0.7
    assert lines[1]["text"] == "parity = small.sum() % 2"
    assert "$a_$ <b>& [red]" in lathe_command("explain", source, *options).out
    lathe_command("compile", source, *options, "-o", tmp_path / "stored")
    assert lathe_command("explain", tmp_path / "stored", "--json").json["lines"] == [x | {"text": None} for x in lines]


@pytest.mark.parametrize("pattern", [None, "pbs-ks", "lmp", "multi-value", "tree", "wop"])
def test_the_lines_and_the_stages_add_up_to_the_report(pattern):
    @lathe.function(x=lathe.Int(0, 7, 3), p=lathe.Int(1, 2, secret=False))
    def function(x, p):
        product = x[0] * x[1] % 5
        return np.maximum(product * p, x[2]), x[2] > 3, x[2] % 3

    program = compile_graph(function.graph, GOAL, pattern)
    report, found, stages = Program(program).report, explain(program, {}), outline(program).stages
    assert found.blind_rotations == sum(stage.blind_rotations for stage in stages) == report.blind_rotations
    assert found.predicted_seconds == pytest.approx(report.predicted_seconds)
    assert sum(stage.seconds for stage in stages) == pytest.approx(report.predicted_seconds)
    assert found.log2_p_fail == pytest.approx(report.log2_p_fail, abs=0.01)


def test_flows_pass_through_sums_and_key_switches(source):
    found = outline(compile_graph(read_source(source), GOAL, "ks-pbs"))
    flows = {(found.stages[a].names[0], found.stages[b].names[0]): count for (a, b), count in found.flows.items()}
    assert flows == {("x", "f.py:4"): 6, ("f.py:4", "f.py:5"): 6, ("f.py:4", "small"): 6, ("f.py:5", "$"): 1}


def test_the_picture_keeps_the_source_as_text(source, tmp_path):
    for name in ("f.svg", "f.PNG"):
        status, _, errors = lathe_command("explain", source, "--p-fail", "2^-40", "-o", tmp_path / name)
        assert (status, errors) == (0, "")
    assert SOURCE.splitlines()[3].strip() in ElementTree.parse(tmp_path / "f.svg").getroot().itertext()
    assert (tmp_path / "f.PNG").read_bytes().startswith(b"\x89PNG")
    assert "must end in .png or .svg" in lathe_command("explain", source, "-o", tmp_path / "f.csv").err


def test_a_large_program_is_merged(tmp_path):
    names = [f"x{number}" for number in range(50)]
    fields = {
        "inputs": {name: {"low": -3, "high": 3} for name in names},
        "nodes": {name.upper(): {"op": "abs", "args": [name]} for name in names},
        "outputs": {name: name.upper() for name in names},
    }
    (tmp_path / "f.json").write_text(text := json.dumps({"format": "lathe-graph", "version": 1, **fields}))
    stages = outline(compile_graph(parse_graph(text), GOAL, "ks-pbs")).stages
    assert len(stages) == 2 * MOST_PORTS + MOST_LINES + 1
    assert sum(len(stage.names) for stage in stages) == 3 * len(names)
    outcome = lathe_command("explain", tmp_path / "f.json", "--pattern", "ks-pbs", "-o", tmp_path / "f.svg")
    assert "and 10 more" in outcome.out
    assert "26 other lines" in (tmp_path / "f.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("body", ["x + 1", "p", "7"])
def test_a_program_without_lookups_is_explained(tmp_path, body):
    (tmp_path / "f.py").write_text("\n".join([*SOURCE.splitlines()[:3], f"    return {body}"]))
    found = lathe_command("explain", tmp_path / "f.py", "-o", tmp_path / "f.svg", "--json").json
    assert [line["blind_rotations"] for line in found["lines"]] == [0]
