"""Files of every released format version still open, evaluate and decrypt. Their keys are toys, and no secret."""

from pathlib import Path
from shutil import copytree
from typing import get_args

import numpy as np
import pytest
from support.servers import serving

import lathe
from lathe.compiler.bgv.program import BgvProgram
from lathe.optimizer.bgv.steps import Kind, Variant
from lathe.optimizer.security.table import read_table

HERE = Path(__file__).parent
FOLDERS = sorted(HERE.glob("version-*/*"))
ANSWERS = {
    "again": {"x": [3, -1], "y": 1},
    "blocks": {"product": 2, "scaled": [-4, 1], "tables": -5, "odd": 0},
    "packed": {"product": [-52, -6], "total": 0},
    "single": {0: [1, -1], 1: 3, 2: 1},
    "table": {0: 3, 1: -1},
}


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_stored_programs_keys_and_ciphertexts_work_together(folder):
    with pytest.warns(UserWarning, match="not as secure"):
        program = lathe.load(folder / "program")
    keys = lathe.load(folder)
    stored_inputs, new_inputs = (
        lathe.load(folder / "inputs"),
        program.encrypt(keys.public or keys, x=[3, -2], y=2, p=-1),
    )
    evaluated = [program.evaluate(keys.evaluation, inputs) for inputs in (stored_inputs, new_inputs)]
    for results in (lathe.load(folder / "results"), *evaluated):
        found = program.decrypt(keys, results)
        answers = ANSWERS[program._compiled.name]
        assert {name: np.asarray(found[name]).tolist() for name in answers} == answers


def test_the_samples_hold_every_operation_and_every_kind_of_key():
    with pytest.warns(UserWarning, match="not as secure"):
        programs = [lathe.load(folder / "program")._compiled for folder in FOLDERS]
    packed = [program for program in programs if isinstance(program, BgvProgram)]
    assert {step.kind for program in packed for step in program.graph.steps} == set(get_args(Kind))
    assert {program.graph.variant for program in packed} == set(get_args(Variant))
    programs = [program for program in programs if not isinstance(program, BgvProgram)]
    assert len({op.op for program in programs for op in program.graph.operations}) == 17
    assert len({key.kind for program in programs for key in program.keys.evaluation}) == 5
    assert any(len(program.parameter_sets) > 1 and program.joint_demand.crossings for program in programs)


def test_the_stored_json_formats_open():
    graph, table = HERE / "json-1" / "graph.json", read_table(HERE / "json-1" / "security.json")
    program = lathe.compile(graph, profile=graph.with_name("profile.json"))
    assert program.simulate(x=[1, 0, 7, 3], bias=2) == 6
    assert program._compiled.requirements.profile.bgv.transform == 2.21e-10
    found = lathe.check(graph.with_name("set.json"), security=100, p_fail="2^-100")
    assert (found.ok, found.lookup.pattern, found.lookup.precision) == (True, "wop", 12)
    assert (table.points[2].lwe.dimension, table.points[2].bits) == (4883, 127.563)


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
