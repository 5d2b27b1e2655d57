"""One use of each dependency. tests/lowest runs this file with the lowest version of each."""

import os
from pathlib import Path

import pytest
from support.clusters import Cluster
from support.commands import lathe_command
from support.designs import needs_yosys
from support.servers import serving

import lathe
from lathe.cli import app
from lathe.compiler.graph import evaluate
from lathe.compiler.rolling import rolled
from lathe.optimizer.search.set_cover import Limits, Offer, allot

pytestmark = pytest.mark.skipif("LATHE_LOWEST" not in os.environ, reason="tests/lowest runs it")

EXAMPLES = Path(__file__).parents[1] / "examples"
SCORE, INPUTS = EXAMPLES / "score.py", ("--input", "x=[1,0,7,3]", "--input", "bias=2")
COMMANDS = [each.name or each.callback.__name__ for each in app.registered_commands]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("program") / "score.lathe"
    assert lathe_command("compile", SCORE, "-o", path).status == 0
    return path


@pytest.mark.parametrize("command", ["", *COMMANDS, "security", "security table"])
def test_help(command):
    outcome = lathe_command(*command.split(), "--help")
    assert (outcome.status, outcome.out.startswith("Usage: lathe")) == (0, True)


def test_a_usage_error_is_explained():
    outcome = lathe_command("run", "--threads", "many")
    assert (outcome.status, "--threads" in outcome.err) == (2, True)


def test_the_stages(program, tmp_path):
    keys, inputs, results = (tmp_path / name for name in ("keys", "inputs", "results"))
    assert lathe_command("check", program).status == 0
    assert lathe_command("keygen", program, "-o", keys).status == 0
    assert lathe_command("encrypt", program, "--key-path", keys, *INPUTS, "-o", inputs).status == 0
    assert lathe_command("evaluate", program, inputs, "--key-path", keys, "-o", results).status == 0
    assert lathe_command("decrypt", program, results, "--key-path", keys).out == "out = 6\n"


def test_bgv():
    program = lathe.compile(lathe.function(x=lathe.Int(0, 7, shape=8))(lambda x: (x * x).sum()), scheme="bgv")
    keys = program.keygen()
    assert program.decrypt(keys, program.evaluate(keys.evaluation, program.encrypt(keys, x=list(range(8))))) == 140


def test_the_solver():
    offers = [Offer(frozenset(classes), cost, 0.25, 1) for classes, cost in (({0}, 2), ({1}, 3), ({0, 1}, 6))]
    assert allot(offers, 2, Limits(cost=10, sets=2)).chosen == (0, 1)


def test_rolling_a_loop():
    graph = rolled(lathe.function(x=lathe.Int(0, 49, 50))(lambda x: sum(each * each for each in x)).graph, 16)
    assert (len(graph.nodes), evaluate(graph, {"x": list(range(50))})["out"]) == (2, 49 * 50 * 99 // 6)


@needs_yosys
def test_verilog(tmp_path):
    (design := tmp_path / "add.v").write_text(
        "module add(input [2:0] a, b, output [3:0] y); assign y = a + b; endmodule"
    )
    assert lathe.compile(design).simulate(a=5, b=6) == {"y": 11}


@pytest.mark.parametrize("command", [("curve", "--precision", "2..3", "--norm", 1), ("explain", SCORE)])
def test_a_plot(command, tmp_path):
    assert lathe_command(*command, "-o", tmp_path / "plot.png").status == 0
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_the_service(program):
    with serving() as server:
        for path in ("/", "/docs", "/openapi.json", "/metrics"):
            assert server.http.get(path).status_code == 200, path
        assert server.http.post("/v1/optimize", json={"precision": 3}).json()["precision"] == 3
        assert server.http.post("/v1/optimize", json={"precision": "many"}).status_code == 422
        assert server.http.post("/v1/check?security=128", content=program.read_bytes()).json()["ok"]
        assert lathe_command("run", program, *INPUTS, "--server", server.url, "--json").json["outputs"] == {"out": 6}


def test_dask(program, tmp_path):
    with Cluster(tmp_path, workers=1) as cluster:
        found = lathe_command("run", program, *INPUTS, "--scheduler", cluster.address, "--json").json
    assert found["outputs"] == {"out": 6}
