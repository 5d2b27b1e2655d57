"""Netlists through the commands and the Python interface."""

import json
from pathlib import Path

import pytest
from support.commands import lathe_command
from support.designs import design, needs_yosys, plain
from support.toys import toy_program

import lathe
from lathe.building import build
from lathe.compiler.frontends import load_graph
from lathe.compiler.frontends.circuits.bit_ports import with_ports_of
from lathe.compiler.graph import evaluate

ACCUMULATOR = Path(__file__).resolve().parents[2] / "examples" / "accumulator.v"
WIDTH = 520


@pytest.fixture
def blif(tmp_path):
    """Reverses a wide port, and has one gate and one constant."""
    lines = [".inputs 1GAT(0) threads", ".outputs a=b zero", ".names 1GAT(0) threads v[0] a=b", "111 1", ".names zero"]
    lines += [f".inputs v[{i}]\n.outputs w[{i}]\n.conn v[{i}] w[{WIDTH - 1 - i}]" for i in range(WIDTH)]
    (path := tmp_path / "wide.blif").write_text("\n".join(lines))
    return path


def test_any_name_and_any_width_pass_through_files(blif, tmp_path):
    values, expected = {"1GAT(0)": 1, "threads": 1, "v": 3}, {"a=b": 1, "zero": 0, "w": 3 << WIDTH - 2}
    (inputs := tmp_path / "inputs.json").write_text(json.dumps(values))
    assert lathe_command("compile", blif, "-o", tmp_path / "p", "--lut-size", 3, "--json").json["blind_rotations"] == 1
    assert lathe.load(tmp_path / "p").simulate(**values) == expected
    given = ["--input", "1GAT(0)=1", "--input", "threads=1", "--input", "v=0x3"]
    assert lathe_command("run", tmp_path / "p", *given, "--threads", 1, "--json").json["outputs"] == expected
    assert lathe_command("trace", blif, "-o", tmp_path / "g.json").status == 0
    graph = load_graph(tmp_path / "g.json")
    assert plain(evaluate(graph, values)) == expected
    assert lathe_command("run", blif, "--inputs", inputs, "--simulate", "--json").json["outputs"] == expected


def test_check_and_explain_take_a_netlist(tmp_path):
    (path := tmp_path / "and.bench").write_text("INPUT(a)\nOUTPUT(q)\nq = DFF(d)\nd = NOR(a, q)\n")
    assert lathe_command("check", path, "--cycles", 3, "--json").json["ok"]
    lines = lathe_command("explain", path, "--cycles", 3, "--json").json["lines"]
    assert [(line["source"], line["text"]) for line in lines if line["blind_rotations"]] == [
        ("and.bench:4", "d = NOR(a, q)")
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compile", ACCUMULATOR.with_name("score.py"), "--top", "m"], "--top: it applies only to a netlist"),
        (["compile", ACCUMULATOR.with_name("score.py"), "--lut-size", 3], "--lut-size: it applies only to a netlist"),
        (["check", ACCUMULATOR.with_name("glider.json"), "--cycles", 3], "--cycles: it applies only to a netlist"),
        (["trace", ACCUMULATOR, "--param", "WIDTH"], "--param takes NAME=VALUE"),
        (["trace", ACCUMULATOR, "--param", "WIDTH=wide"], "--param: WIDTH takes an integer"),
    ],
)
def test_options_that_do_not_apply_are_refused(arguments, message):
    outcome = lathe_command(*arguments)
    assert outcome.status == 2 and message in outcome.err


@needs_yosys
def test_the_example_runs_for_its_cycles_in_gates_and_in_words(tmp_path):
    circuit = design(ACCUMULATOR, ACCUMULATOR.read_bytes(), cycles=3, params={"WIDTH": 4})
    build(circuit, None, None, {}).save(tmp_path / "p")
    gates, words = lathe.load(tmp_path / "p"), lathe.Program(with_ports_of(circuit, toy_program(circuit.words)))
    for program in (gates, words):
        assert [port.layout.radices for port in program._compiled.graph.inputs.values()] == [(2,), (2, 2, 2, 2)]
        assert program.simulate(clear=0, sample=[5, 6, -8])["total"].tolist() == [5, 7, -1]
        assert program.simulate(clear=[0, 1, 0], sample=-5)["total"].tolist() == [-5, -8, -5]
    keys = words.keygen(allow_insecure=True, threads=1)
    results = words.evaluate(keys.evaluation, words.encrypt(keys, clear=0, sample=[-3, 1, 7]), threads=1)
    assert words.decrypt(keys, results)["total"].tolist() == [-3, -2, 5]
