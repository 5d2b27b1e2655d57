"""Files of every released format version still open, evaluate and decrypt. Their keys are toys, and no secret."""

import json
from pathlib import Path
from shutil import copytree
from typing import get_args

import numpy as np
import pytest
from support.commands import lathe_command
from support.samples import ANSWERS, FOLDERS, VALUES
from support.servers import serving

import lathe
from lathe.compiler.frontends.json_graph import parse_graph
from lathe.compiler.graph import evaluate
from lathe.compiler.graph.node import _SIGNATURES
from lathe.compiler.layout import Layout
from lathe.optimizer.bgv.steps import Variant
from lathe.optimizer.security.table import read_table

HERE = Path(__file__).parent
TEXTS = HERE / "json-1"


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_stored_programs_keys_and_ciphertexts_work_together(folder):
    with pytest.warns(UserWarning, match="not as secure"):
        program = lathe.load(folder / "program")
    keys = lathe.load(folder)
    stored_inputs = lathe.load(folder / "inputs")
    new_inputs = program.encrypt(
        keys.public or keys, allow_insecure=True, **{name: VALUES[name] for name in program.inputs}
    )
    evaluated = [program.evaluate(keys.evaluation, inputs) for inputs in (stored_inputs, new_inputs)]
    for results in (lathe.load(folder / "results"), *evaluated):
        found = program.decrypt(keys, results)
        answers = ANSWERS[program._compiled.name]
        if isinstance(answers, dict):
            found = {name: np.asarray(found[name]).tolist() for name in answers}
        assert found == answers


def test_the_samples_hold_every_operation_and_every_kind_of_key():
    with pytest.warns(UserWarning, match="not as secure"):
        programs = [lathe.load(folder / "program")._compiled for folder in FOLDERS]
    assert {program.graph.variant for program in programs} == set(get_args(Variant))
    assert len({op.op for program in programs for op in program.graph.operations}) == 26  # All of version 1.
    assert len({key.kind for program in programs for key in program.keys.evaluation}) == 5
    assert any(len(program.parameter_sets) > 1 and program.joint_demand.crossings for program in programs)
    ports = [output.port for program in programs for output in program.graph.outputs.values()]
    assert {port.layout.kind for port in ports} == set(get_args(Layout.model_fields["kind"].annotation))
    assert {bool(port.bits) for program in programs for port in program.graph.inputs.values()} == {False, True}


def test_the_samples_hold_every_form_of_a_compressed_result():
    results = [each for folder in FOLDERS for each in lathe.load(folder / "results")._bundle.encrypted.values()]
    forms = {(form.switched, form.packed) for each in results if (form := getattr(each, "compressed", None))}
    assert forms == {(False, False), (True, False), (False, True)}


def test_every_operation_of_a_stored_graph_keeps_its_meaning():
    graph = parse_graph((TEXTS / "operations.json").read_text("utf-8"))
    assert {node.op for node in graph.nodes.values()} == set(_SIGNATURES) - {"view", "scan", "result"}
    v, w, i, m = np.array([5, -7, 2]), np.array([3, -2, 2]), 2, np.array([[1, 2, 0], [4, -5, 6]])
    binary = ("add", "sub", "mul", "floordiv", "mod", "and", "or", "xor", "lt", "le", "gt", "ge", "eq", "ne")
    reducing = {"product": np.prod, "smallest": np.min, "largest": np.max}
    reducing |= {name: getattr(np, name) for name in ("sum", "any", "all", "argmin", "argmax")}
    expected = {
        **{name: getattr(v, f"__{name}__")() for name in ("neg", "abs", "invert")},
        **{name: getattr(v, f"__{name}__")(w) for name in binary},
        **{name: getattr(v, f"__{name}__")(i) for name in ("pow", "lshift", "rshift")},
        **{name: reduce(m, axis=1) for name, reduce in reducing.items()},
        **{name: getattr(np, name)(v) for name in ("sort", "cumsum", "cumprod")},
        **{"cummin": [5, -7, -7], "cummax": [5, 5, 5], "min": [3, -7, 2], "max": [5, -2, 2], "where": v},
        **{"constant": m, "packed": [300, -1], "lookup": 4, "clamped": [4, 1, 4], "assume": 2, "index": 2},
        **{"choose": [1, -5, 0], "matmul": m @ v, "correlate": [1507, -2102], "gather": [0, 2, 5]},
        **{"reshape": m.reshape(3, 2), "transpose": m.T, "concatenate": [*v, *w]},
    }
    found = evaluate(graph, {"v": v, "w": w, "i": i})
    assert {name: found[name].tolist() for name in found} == {k: np.asarray(x).tolist() for k, x in expected.items()}


def test_the_stored_json_formats_open():
    graph, table = TEXTS / "graph.json", read_table(TEXTS / "security.json")
    program = lathe.compile(graph, profile=graph.with_name("profile.json"))
    assert program.simulate(x=[1, 0, 7, 3], bias=2) == 6
    assert program._compiled.requirements.profile.bgv.transform == 2.21e-10
    found = lathe.check(graph.with_name("set.json"), security=100, p_fail="2^-100")
    assert (found.ok, found.lookup.pattern, found.lookup.precision) == (True, "wop", 12)
    assert (table.points[2].lwe.dimension, table.points[2].bits) == (4883, 127.563)
    secrets = {point.lwe.secret for point in read_table(TEXTS / "security-secrets.json").points}
    assert secrets == {"binary", "ternary", *(f"block-{length}" for length in range(2, 7))}


@pytest.mark.parametrize("name", ["set-tfhe-rs.json", "export.rs", "export-ks32.json"])
def test_a_stored_set_for_tfhe_rs_and_its_exports_are_the_same_lookup(name):
    stated = json.loads((TEXTS / "set-tfhe-rs.json").read_text("utf-8"))
    found = lathe.check(TEXTS / name, security=100, p_fail="2^-40")
    assert (found.ok, found.lookup.pattern, found.lookup.precision, found.lookup.norm) == (True, "ks-pbs", 4, 5)
    assert found.keys["LWE key"].dimension == stated["parameters"]["lwe_dimension"]
    assert found.log2_p_fail == pytest.approx(stated["log2_p_fail"], abs=0.1)


@pytest.mark.parametrize("command", ["curve", "front"])
def test_tables_keep_the_columns_of_the_stored_ones(command, tmp_path):
    assert lathe_command(command, "--precision", 1, "--pattern", "ks-free", "-o", tmp_path / "new.csv").status == 0
    paths = TEXTS / f"{command}.csv", tmp_path / "new.csv"
    old, new = (path.read_text("utf-8").splitlines()[0].split(",") for path in paths)
    assert set(old) <= set(new)


@pytest.mark.parametrize("folder", sorted(HERE.glob("service-*")), ids=lambda folder: folder.name)
def test_a_stored_data_folder_keeps_its_results_and_serves_new_jobs(folder, tmp_path):
    sample = HERE / "version-1" / "pbs-ks"
    with pytest.warns(UserWarning, match="not as secure"):
        program, keys = lathe.load(sample / "program"), lathe.load(sample)
    with serving("--data", copytree(folder, tmp_path / "data")) as server, lathe.Server(server.url, "") as client:
        [old] = server.http.get("/v1/jobs").json()
        new = client.submit(old["program"], old["keys"], lathe.load(sample / "inputs"))
        for job in old["id"], new:
            found = program.decrypt(keys, client.result(job))
            assert {name: np.asarray(found[name]).tolist() for name in ANSWERS["single"]} == ANSWERS["single"]
