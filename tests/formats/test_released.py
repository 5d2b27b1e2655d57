"""Files of every format version still open, evaluate and decrypt. Their keys are toys, and no secret."""

import json
import re
from collections import defaultdict
from itertools import product
from pathlib import Path
from shutil import copy, copytree
from typing import get_args

import numpy as np
import pytest
from pydantic import BaseModel
from scipy import special
from support.commands import lathe_command
from support.samples import ANSWERS, CASES, FOLDERS, VALUES
from support.servers import serving

import lathe
from lathe.backend.ciphertexts import Bundle, Compressed
from lathe.backend.key_records import StoredEvaluation, StoredPublic, StoredSecrets
from lathe.backend.rekeying import StoredRekeying
from lathe.compiler import storage
from lathe.compiler.frontends.json_graph import parse_graph
from lathe.compiler.graph import evaluate, present
from lathe.compiler.graph.node import _SIGNATURES
from lathe.compiler.layout import Layout
from lathe.compiler.program.client import ClientProgram
from lathe.compiler.program.compiled import CompiledProgram
from lathe.compiler.program.crossings import Crossing
from lathe.compiler.program.graph import Region
from lathe.compiler.program.key_specification import EvaluationKeySpecification, KeyName, RingKeys
from lathe.compiler.program.operations import CLASSES
from lathe.compiler.program.port import Port
from lathe.compiler.reals.graph import _SHAPED_LIKE
from lathe.datasets.profiles import Profile
from lathe.optimizer.graphs.graph import LookupGraph
from lathe.optimizer.security.table import read_table
from lathe.service.database import MIGRATIONS

HERE = Path(__file__).parent
TEXTS, NEWER_TEXTS, SECOND = HERE / "json-1", HERE / "json-2", HERE / "version-2"
MODELS = {
    "program": CompiledProgram,
    "client": ClientProgram,
    "secret keys": StoredSecrets,
    "evaluation keys": StoredEvaluation,
    "public keys": StoredPublic,
    "rekeying keys": StoredRekeying,
    "ciphertexts": Bundle,
}


def opened(folder):
    with pytest.warns(UserWarning, match="not as secure"):
        return lathe.load(folder / "program")


def assert_answers(program, found):
    answers = ANSWERS[program._compiled.name]
    if isinstance(answers, dict):
        found = {name: np.asarray(found[name]).tolist() for name in answers}
    assert found == answers


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_stored_programs_keys_and_ciphertexts_work_together(folder):
    program, keys = opened(folder), lathe.load(folder)
    clients = [program, *map(lathe.load, folder.glob("client"))]
    values = {name: VALUES[name] for name in program.inputs}
    new_inputs = [client.encrypt(keys.public or keys, allow_insecure=True, **values) for client in clients]
    evaluated = program.evaluate(keys.evaluation, [lathe.load(folder / "inputs"), *new_inputs])
    for client, results in product(clients, (lathe.load(folder / "results"), *evaluated)):
        assert_answers(program, client.decrypt(keys, results))


def test_a_refreshed_result_is_an_input_again():
    program, keys = opened(folder := SECOND / "bgv-refresh"), lathe.load(folder)
    found = program.decrypt(keys, program.evaluate(keys.evaluation, lathe.load(folder / "results")))
    assert found["w"].tolist() == [(((w**2 + 3) ** 2 + 3) ** 2 + 3) % 193 for w in reversed(ANSWERS["deep"]["w"])]


def test_stored_rekeying_keys_move_a_stored_result():
    program, keys = opened(folder := SECOND / "stored"), lathe.load(folder)
    rekeying, old = lathe.load(folder / "rekeying.key"), lathe.load(folder / "old-results")
    assert (rekeying.old_id, rekeying.id) == (old._bundle.key_id, keys.secret.id)
    for moved in lathe.load(folder / "moved"), lathe.load(folder / "client").move(rekeying, old):
        assert moved._bundle.encrypted["y"].compressed.packed
        assert program.decrypt(keys, moved) == {"y": 1}
        assert program.decrypt(keys, program.evaluate(keys.evaluation, moved)) == {"y": 0}


@pytest.mark.filterwarnings("ignore:.*not as secure")
def test_a_stored_folder_of_runs_gives_each_case_and_misses_a_lost_file(tmp_path):
    program, keys = opened(folder := SECOND / "batch"), lathe.load(folder)
    runs = [lathe.load(folder / name) for name in ("1.ct", "2.ct")]
    found = program.decrypt(keys, program.evaluate(keys.evaluation, runs))
    assert [each["scaled"].tolist() for each in found] == [[z * case["y"] for z in case["z"]] for case in CASES]
    (tmp_path / "runs").mkdir()
    copy(folder / "1.ct", tmp_path / "runs")
    outcome = lathe_command(
        "evaluate", folder / "program", tmp_path / "runs", "--key-path", folder, "-o", tmp_path / "out"
    )
    assert "case 2 is missing" in " ".join(outcome.err.split())


def within(value):
    """Yields every record that a value holds, at any depth."""
    if isinstance(value, BaseModel):
        yield value
        value = [getattr(value, field) for field in type(value).model_fields]
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from within(each)


@pytest.fixture(scope="module")
def records():
    """The records in all the samples, by their class."""
    found = defaultdict(list)
    for path in HERE.glob("version-*/*/*"):
        for record in within(storage.load(path, kind := storage.kind_of(path), MODELS[kind])):
            found[type(record)].append(record)
    return found


def kinds_of(model, field):
    return set(get_args(model.model_fields[field].annotation))


def subclasses(base):
    return {each for child in base.__subclasses__() for each in (child, *subclasses(child))}


def test_the_current_version_has_a_sample_of_every_kind_of_file():
    kinds = {storage.kind_of(path) for path in HERE.glob(f"version-{storage.VERSION}/*/*")}
    assert kinds == set(get_args(storage.Kind))


def test_the_samples_hold_every_operation_and_every_other_record(records):
    leaves = {each for each in subclasses(storage.Record) if not each.__subclasses__()}
    own = {each for each in leaves if each.__module__.startswith("lathe.")} - {storage._Header}
    stored = {each for each in own if ".cluster." not in each.__module__}  # Workers' messages are never stored.
    assert not {*CLASSES.values(), *stored} - records.keys()


def test_the_samples_hold_every_kind_of_key_port_region_and_crossing(records):
    for model, field in [
        (EvaluationKeySpecification, "kind"),
        (RingKeys, "variant"),
        (Layout, "kind"),
        (Region, "kind"),
    ]:
        assert {getattr(each, field) for each in records[model]} == kinds_of(model, field)
    ring_keys = {key.kind for each in records[RingKeys] for key in each.evaluation}
    assert ring_keys | {"public"} == set(get_args(KeyName.__annotations__["kind"]))
    assert any(each.specification.ring for each in records[MODELS["public keys"]])
    assert any(each.degree > 1 for each in records[EvaluationKeySpecification])
    assert any(each.kind == "map" and each.lanes > 1 for each in records[Region])
    assert any(len(each.parameter_sets) > 1 and each.joint_demand.crossings for each in records[CompiledProgram])
    assert {bool(each.decryption) for each in records[Crossing]} == {False, True}
    assert {bool(each.bits) for each in records[Port]} == {False, True}


def test_the_samples_hold_every_form_of_a_compressed_result(records):
    forms = {(each.switched, each.packed) for each in records[Compressed]}
    assert forms == {(False, False), (True, False), (False, True)}


def test_no_sample_holds_an_absolute_path():
    for path in HERE.glob("*-[0-9]*/**/*"):
        if path.is_file():
            assert not re.search(rb'"(/|[A-Z]:\\\\)\w+(/|\\\\)\w+[\w./\\:-]*"', path.read_bytes()), path


def test_every_operation_of_a_stored_graph_keeps_its_meaning():
    graph = parse_graph((TEXTS / "operations.json").read_text("utf-8"))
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


def test_the_stored_graphs_hold_every_operation():
    def operations(*paths):
        return {node["op"] for path in paths for node in json.loads(path.read_bytes())["nodes"].values()}

    assert operations(TEXTS / "operations.json", NEWER_TEXTS / "scans.json") == set(_SIGNATURES)
    assert operations(NEWER_TEXTS / "reals.json") == set(_SHAPED_LIKE)


def test_a_stored_scan_and_the_ranges_of_elements_keep_their_meaning():
    graph = parse_graph((NEWER_TEXTS / "scans.json").read_bytes())
    found = {name: each.tolist() for name, each in evaluate(graph, {"x": [3, 4, 5]}).items()}
    assert found == {"last": 5, "backwards": [6, 2, 1], "large": [0, 1, 1], "assumed": [3, 4, 5]}
    for x in [4, 4, 5], [3, 6, 5]:  # The first is outside the declared range, and the second outside the assumed one.
        with pytest.raises(lathe.InputError):
            evaluate(graph, {"x": x})


def on_reals(name, **values):
    """Evaluates a stored graph on the integers that stand for those values, and returns what its outputs stand for."""
    graph = parse_graph((NEWER_TEXTS / name).read_bytes())
    for port, scaling in graph.input_scalings.items():
        values[port] = scaling.quantize(np.array(values[port])).astype(int)
    return present(graph.returns, evaluate(graph, values), graph.output_scalings)


def test_every_operation_on_reals_of_a_stored_graph_keeps_its_meaning():
    v, w, c = np.array([[1.3, -0.7, 0.2], [0.4, 1.7, 0.9], [0.5, -2, 1.25]])
    binary = ("add", "sub", "mul", "lt", "le", "gt", "ge", "eq", "ne")
    unary = ("abs", "sum", "argmin", "argmax", "sort", "cumsum", "floor", "ceil", "rint", "trunc")
    expected = {
        **{name: getattr(v, f"__{name}__")(w) for name in binary},
        **{name: getattr(np, name)(v) for name in unary},
        **{"neg": -v, "smallest": -0.7, "largest": 1.3, "cummin": [1.3, -0.7, -0.7], "cummax": [1.3] * 3},
        **{"min": [0.4, -0.7, 0.2], "max": [1.3, 1.7, 0.9], "div": v / c, "matmul": v @ c, "correlate": [v @ c]},
        **{"var": v.var(ddof=1), "std": v.std(ddof=1), "norm": np.sqrt(v @ v / 2), "index": -0.7, "choose": -0.7},
        **{"constant": c, "pow": v**2, "where": v, "float": 1, "lookup": 0.7, "gather": [0.2, 0.5]},
        **{"reshape": v[:, None], "transpose": v[None], "concatenate": [*v, *w], "view": [0.2, 1.3]},
        "arccosh": np.arccosh(1.8),
    }
    for name, found in on_reals("reals.json", v=v, w=w, small=0.6, big=1.8, i=1).items():
        wanted = expected[name] if name in expected else (getattr(np, name, None) or getattr(special, name))(0.6)
        assert np.shape(found) == np.shape(wanted) and np.allclose(found, wanted, rtol=0, atol=0.05), name


def test_stored_graphs_with_scaled_ports_keep_their_meaning():
    assert on_reals("fixed-point.json", r=0.75) == ANSWERS["real"]
    for features, label in ([2.5, -1.25], "first"), ([-1, 3], "second"):
        assert on_reals("model.json", X=np.array(features))["label"] == label


def test_the_newer_fields_of_the_json_formats_open():
    profile = json.loads((path := NEWER_TEXTS / "profile-ring-switch.json").read_bytes())
    found = lathe.check(NEWER_TEXTS / "set-ring-switch.json", security=100, p_fail="2^-100")
    assert (found.ok, found.lookup.precision, found.parameters.ks_degree) == (True, 3, 32)
    assert Profile.model_validate_json(path.read_bytes()).switch_ring == profile["switch_ring"]
    found = lathe.check(NEWER_TEXTS / "set-slots.json", security=100, p_fail="2^-100")
    assert (found.ok, found.lookup.pattern, found.lookup.precision) == (True, "slots", 4)
    points = read_table(NEWER_TEXTS / "security-long-blocks.json").points
    assert [(point.lwe.secret, point.lwe.dimension) for point in points] == [("block-7", 630), ("block-8", 630)]


def test_a_stored_graph_of_lookups_and_its_sets_open():
    graph = LookupGraph.model_validate_json((NEWER_TEXTS / "lookups.json").read_bytes())
    assert (graph.lookups["bits"].count, graph.lookups["score"].reads) == (5000, {"bits": 8, "input": 1.5})
    sets = [lathe.check(f"{NEWER_TEXTS / 'sets.json'}:{number}", security=100, p_fail="2^-100") for number in (0, 1)]
    assert [(each.ok, each.lookup.precision) for each in sets] == [(True, 1), (True, 6)]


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


@pytest.mark.parametrize("version", range(1, len(MIGRATIONS) + 1))
def test_a_stored_data_folder_keeps_its_results_and_serves_new_jobs(version, tmp_path):
    """From version 2 on, the job is a guest's."""
    sample = {1: HERE / "version-1" / "pbs-ks", 2: SECOND / "reals"}[version]
    program, keys, data = opened(sample), lathe.load(sample), copytree(HERE / f"service-{version}", tmp_path / "data")
    token, options = (
        ("", ()) if version == 1 else ((data / "guest-token").read_text("utf-8"), ("--tokens", data / "tokens"))
    )
    with serving("--data", data, *options) as server, lathe.Server(server.url, token) as client:
        [old] = server.http.get("/v1/jobs", headers={"Authorization": f"Bearer {token}"} if token else {}).json()
        new = client.submit(old["program"], old["keys"], lathe.load(sample / "inputs"))
        for job in old["id"], new:
            assert_answers(program, program.decrypt(keys, client.result(job)))
