"""Ports that take and give floats and labels, in every way that values reach a program."""

import json
import shutil
import subprocess
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from support.commands import lathe_command

import lathe
from lathe.compiler.frontends import dump_graph
from lathe.compiler.graph import Graph, Int, Node, Scaling

SCALES, OFFSETS = [0.1, 0.25, 3.0], [-0.3, 0.0, 10.0]
GRAPH = Graph(
    name="scaled",
    inputs={"x": Int(0, 7, 3), "p": Int(-4, 4, secret=False)},
    nodes={"moved": Node(op="add", args=("x", "p")), "bit": Node(op="gt", args=("p", 0))},
    outputs={"y": "moved", "label": "bit"},
    input_scalings={"x": Scaling(scale=SCALES, offset=OFFSETS), "p": Scaling(scale=0.5, low=-2, high=2)},
    output_scalings={
        "y": Scaling(scale=0.1, offset=[1, 2, 3], error_bound=0.5),
        "label": Scaling(labels=("no", "y,s")),
    },
)
X, P = [0.01, 0.375, 17.5], 0.75  # Two of them are ties, which go to the even integer.


def expected(x=X, p=P):
    steps = [round(Fraction((value - offset) / scale)) for value, scale, offset in zip(x, SCALES, OFFSETS, strict=True)]
    shift = round(Fraction(p) * 2)
    y = [(min(max(step, 0), 7) + shift) * 0.1 + offset for step, offset in zip(steps, [1, 2, 3], strict=True)]
    return {"y": y, "label": "y,s" if shift > 0 else "no"}


def listed(outputs):
    return {name: np.asarray(each).tolist() for name, each in outputs.items()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scaled")
    (folder / "graph.json").write_text(dump_graph(GRAPH))
    for name, batch in (("one", 1), ("many", 4)):
        program = lathe.compile(folder / "graph.json", batch=batch, scheme="tfhe")
        program.save(folder / f"{name}.lathe")
        program.client.save(folder / f"{name}.client")
    return folder


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_a_client_takes_and_gives_floats_and_labels():
    program, client = lathe.load("one.lathe"), lathe.load("one.client")
    keys = client.keygen()
    results = program.evaluate(keys.evaluation, client.encrypt(keys, x=X, p=P))
    assert listed(client.decrypt(keys, results)) == listed(program.simulate(x=X, p=P)) == expected()
    assert (program.report.error_bound, program.report.error_bounds) == (0.5, {"y": 0.5})


def test_saturation_is_told_each_time_and_once_for_many_cases():
    program, far = lathe.load("many.lathe"), [1e300, -5, 12]
    for _ in range(2):
        with pytest.warns(lathe.SaturationWarning, match="input x saturates in 2 of 5 cases") as told:
            found = program.simulate(x=np.array([X, far, X, X, far]), p=P)
        assert len(told) == 1
    assert list(map(listed, found[:2])) == [expected(), expected([100, -5, 12])]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"p": 2.01}, r"input p is 2.01, outside its range -2.0..2.0"),
        ({"x": [0, np.nan, 0]}, r"input x\[1\] is nan, which is not finite"),
        ({"p": -np.inf}, "not finite"),
        ({"p": 10**400}, "too large for a float"),
        ({"p": "1"}, "not a real number"),
        ({"p": 1j}, "not a real number"),
        ({"p": [[1.0]]}, "must be a single number"),
        ({"x": [0, [1], 0]}, "rows of different lengths"),
    ],
)
def test_bad_values_are_refused(values, message):
    with pytest.raises(lathe.InputError, match=message):
        lathe.load("one.lathe").simulate(**{"x": X, "p": P} | values)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '{"x": [1e-2, "0.375", 17.5], "p": 0.75}'),
        ("a.csv", "x[0],x[1],x[2],p\n.01,0.375,17.500,7.5E-01\n"),
        ("b.csv", "x;0,01;0,375;17,5\np;0,75\n"),
    ],
)
def test_files_give_floats(name, text):
    Path(name).write_text(text)
    assert lathe_command("run", "one.lathe", "--simulate", "--inputs", name, "--json").json["outputs"] == expected()


@pytest.mark.parametrize(
    ("scalings", "message"),
    [
        ({"input_scalings": {"z": {}}}, "not an input"),
        ({"input_scalings": {"x": {"scale": [1, 2]}}}, "does not broadcast"),
        ({"input_scalings": {"x": {"scale": 0}}}, "must be positive"),
        ({"input_scalings": {"x": {"labels": ["a"]}}}, "cannot have 'labels'"),
        ({"output_scalings": {"label": {"labels": ["a"]}}}, "spans 0..1, and has 1 labels"),
    ],
)
def test_a_scaling_must_fit_its_port(scalings, message):
    Path("bad.json").write_text(json.dumps(GRAPH.model_dump() | scalings))
    with pytest.raises(lathe.InputError, match=message):
        lathe.compile("bad.json", scheme="tfhe")


def test_scales_are_part_of_what_a_successor_keeps():
    Path("next.json").write_text(json.dumps(GRAPH.model_dump() | {"input_scalings": {"x": {"scale": 0.2}}}))
    with pytest.raises(lathe.NoSolutionError, match="input x has another scale"):
        lathe.compile("next.json", compatible_with="one.client")
    with pytest.raises(lathe.InputError, match="must take and return integers"):
        lathe.compile("graph.json", reusable=True)


def lathe_run(*arguments):
    return subprocess.run(["lathe-run", *arguments], capture_output=True, text=True, timeout=100, check=False)


@pytest.mark.skipif(not shutil.which("lathe-run"), reason="run `cargo install --path backend/cli`")
def test_lathe_run_rounds_as_python_does_beside_every_tie():
    ties = np.array(OFFSETS) + np.array(SCALES) * np.arange(-1.5, 9)[:, None]
    np.save("x.npy", cases := np.concatenate([ties, np.nextafter(ties, -np.inf), np.nextafter(ties, np.inf)]))
    assert lathe_run("keygen", "many.client", "-o", "keys").returncode == 0
    encrypt = "encrypt", "many.client", "--key-path", "keys", "--inputs", "x.npy", "--input"
    assert "input x saturates in" in lathe_run(*encrypt, "p=0.75", "-o", "in").stderr
    assert lathe_run("evaluate", "many.lathe", "in", "--key-path", "keys", "-o", "out").returncode == 0
    decrypt = "decrypt", "many.client", "out", "--key-path", "keys"
    assert json.loads(lathe_run(*decrypt, "--json").stdout)["outputs"] == list(map(expected, cases))
    assert lathe_run(*decrypt).stdout == lathe_command(*decrypt).out
    for value, message in (("nan", "must be a number"), ("2.5", "2.5, outside its range -2.0..2.0")):
        assert message in lathe_run(*encrypt, f"p={value}", "-o", "refused").stderr
