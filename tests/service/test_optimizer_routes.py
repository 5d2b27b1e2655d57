"""The optimizer and the compiler over HTTP give what Python and the command line give."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest
from prometheus_client.parser import text_string_to_metric_families
from support.commands import lathe_command
from support.servers import problem, schemathesis

import lathe
from lathe.optimization import optimize
from lathe.service.openapi import GRAPH, LOOKUPS, PARAMETER_SET

PATH = "/v1/optimize"


@pytest.mark.parametrize(
    "asked",
    [
        {"precision": 4, "norm": 5},
        {"precision": 3.0, "norm": 2.5, "max_key_size": 2e8},
        {"precision": 8, "pattern": "wop", "radices": [16, 16], "p_fail": "2^-40", "max_key_size": "1GB"},
        {"precision": 2, "p_fail": 1e-12, "bounds": {"ks_level": [5, None], "pbs_level": 2, "glwe_dimension": "..2"}},
        {"precision": 2, "keys": "block-binary", "bounds": {"block_length": 3}},
    ],
)
def test_the_answer_is_that_of_the_python_function(http, asked):
    assert http.post(PATH, json=asked).json() == optimize(**asked).model_dump(mode="json")


def test_a_graph_takes_its_settings_from_the_query_or_the_body(http):
    goal = {"target": "tfhe-rs", "max_keys": 2, "p_fail": "2^-40"}
    expected = lathe.optimize(graph=LOOKUPS, **goal).model_dump(mode="json")
    for body, query in ((LOOKUPS, goal), (LOOKUPS | goal, {}), ({"graph": LOOKUPS, **goal}, {})):
        assert http.post(f"{PATH}/graph", json=body, params=query).json() == expected
    for body, blamed in (
        ({"lookups": {"a": {"precision": 2, "reads": {"a": 1}}}}, "cycle"),
        (LOOKUPS | {"max_keys": 0}, "max_keys"),
        (LOOKUPS | {"security": "high"}, "security"),
        (LOOKUPS | {"profile": "profile.json"}, "profile"),
        ({"graph": "lookups.json"}, "must have lookups"),
    ):
        answer = http.post(f"{PATH}/graph", json=body)
        assert answer.status_code == 422 and blamed in answer.text


def test_one_key_is_rated(http):
    key = {"dimension": 2048, "modulus": 2**54 - 33, "deviation": 3.19, "secret": "ternary"}
    answer = http.post("/v1/check?security=120", json=key).json()
    assert answer["ok"] and answer == lathe.check(**key, security=120).model_dump(mode="json")
    assert "secret: this field is required" in http.post("/v1/check", json={"dimension": 1024, "modulus": 12289}).text


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("precision", 25),
        ("precision", "4"),
        ("precision", True),
        ("norm", float("nan")),
        ("norm", 0),
        ("pattern", "fast"),
        ("radices", [2**20, 2**20]),
        ("radices", ["4", "4"]),
        ("radices", "44"),
        ("norm", 10**400),
        ("max_key_size", 10**400),
        ("security", 12),
        ("p_fail", "often"),
        ("p_fail", {}),
        ("cost_model", ["time"]),
        ("max_key_size", -1),
        ("bounds", {"n": 3}),
        ("bounds", {"ks_level": 1.5}),
        ("colour", "red"),
        ("profile", "profile.json"),
    ],
)
def test_an_invalid_field_is_named(http, field, value):
    found = problem(http.post(PATH, content=json.dumps({"precision": 4, field: value})), 422)
    assert [error["field"] for error in found["errors"]] == [field]
    assert found["detail"] == f"{field}: {found['errors'][0]['detail']}"
    assert not found["errors"][0]["detail"].startswith(field)


@pytest.mark.parametrize(
    ("body", "status", "kind", "detail"),
    [
        ("{}", 422, "/problems/invalid-request", "precision: this field is required"),
        ("[4]", 422, "/problems/invalid-request", "object"),
        ('{"precision": 2, "message_modulus": 9}', 422, "/problems/invalid-request", "does not fit"),
        ('{"precision": 4, "max_key_size": "1MB"}', 422, "/problems/no-solution", "the smallest keys for it take"),
        ('{"precision": ', 422, "/problems/invalid-request", "body: it is not valid JSON at line 1, column 15"),
        ('{"precision": 4, "precision": 5}', 422, "/problems/invalid-request", "body: precision is given twice"),
        (b"\xff", 422, "/problems/invalid-request", "body: it is not valid JSON"),
        pytest.param("[" * 16000, 422, "/problems/invalid-request", "body: ", id="nested"),
        pytest.param(" " * 20_000, 413, "/problems/limit", "16384 bytes", id="long"),
    ],
)
def test_other_bad_requests_are_problems_too(http, body, status, kind, detail):
    found = problem(http.post(PATH, content=body), status)
    assert found["type"] == kind
    assert detail in found["detail"]


def test_requests_at_once_each_get_their_own_answer(http):
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda bits: http.post(PATH, json={"precision": bits}).json(), range(5, 11)))
    assert answers == [optimize(bits).model_dump(mode="json") for bits in range(5, 11)]


def test_wrong_paths_and_methods_are_problems(http):
    assert problem(http.get("/v2"), 404)["title"] == "Not Found"
    assert problem(http.get(PATH), 405)["title"] == "Method Not Allowed"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_check_and_export_read_a_file_as_the_commands_do(http, tmp_path, encoding):
    (file := tmp_path / "set.json").write_text(json.dumps(PARAMETER_SET, indent=1), encoding, newline="\r\n")
    checked = http.post("/v1/check?p_fail=2^-64", content=file.read_bytes()).json()
    assert checked == lathe_command("check", file, "--p-fail", "2^-64", "--json").json
    exported = http.post("/v1/export?name=mine", content=file.read_bytes()).json()
    assert exported["rust"] == lathe_command("export", file, "--name", "mine").out
    assert exported["fields"] == lathe_command("export", file, "--json").json


def test_check_takes_a_netlist_and_a_published_name_as_the_command_does(http, tmp_path):
    (file := tmp_path / "design.bench").write_text("INPUT(a)\nOUTPUT(q)\nq = DFF(d)\nd = NOR(a, q)\n")
    expected = lathe_command("check", file, "--cycles", 3, "--lut-size", 2, "--json").json
    assert lathe.check(file, cycles=3, lut_size=2).model_dump(mode="json") == expected
    assert http.post("/v1/check?format=bench&cycles=3&lut_size=2", content=file.read_bytes()).json() == expected
    assert (
        "how long to run with cycles"
        in problem(http.post("/v1/check?filename=a.bench", content=file.read_bytes()), 422)["detail"]
    )
    assert http.post("/v1/check", content="tfhe-rs-2-2").json() == lathe_command("check", "tfhe-rs-2-2", "--json").json


def test_advice_names_fields(http):
    found = problem(http.post(PATH, json={"precision": 10, "pattern": "ks-pbs"}), 422)
    assert re.search(r"; p_fail=2\^-\d+ would work; precision=9 would work; pattern=[a-z]", found["detail"])


def test_a_set_that_falls_short_is_judged_but_not_exported(http):
    rust = http.post("/v1/export", json=PARAMETER_SET).json()["rust"]
    assert http.post("/v1/check?constant=LATHE_PARAM_MESSAGE_2_CARRY_2", content=rust).json()["ok"]
    assert not http.post("/v1/check?security=200", content=rust).json()["ok"]
    assert problem(http.post("/v1/export?security=200", content=rust), 422)["type"] == "/problems/no-solution"


def test_curves_are_those_of_the_command(http):
    query = "?precision=2..3&norm=1,4&pattern=ks-pbs&pattern=wop"
    options = "--precision", "2..3", "--norm", "1,4", "--pattern", "ks-pbs,wop"
    assert http.get(f"/v1/curves{query}").json() == lathe_command("curve", *options, "--json").json
    svg, png = http.get(f"/v1/curves.svg{query}"), http.get(f"/v1/curves.png{query}")
    assert {"ks-pbs", "wop", "norm 4"} <= set(ElementTree.fromstring(svg.content).itertext())
    assert (png.headers["content-type"], png.content[:4]) == ("image/png", b"\x89PNG")


def test_compile_gives_the_program_that_the_command_does(http, tmp_path):
    (graph := tmp_path / "relu.json").write_text(json.dumps(GRAPH), "utf-8-sig")
    asked = {"p_fail": "2^-40", "bounds": '{"ks_level": [3, null]}', "store": True}
    report = http.post("/v1/compile", params=asked, content=graph.read_bytes()).json()
    stored = http.get(f"/v1/programs/{report.pop('program')}").content
    options = "--p-fail", "2^-40", "--bound", "ks_level=3..", "-o", tmp_path / "relu"
    assert report == lathe_command("compile", graph, *options, "--json").json
    assert stored == (tmp_path / "relu").read_bytes()
    checked = http.post("/v1/check", content=stored).json()
    assert (checked["ok"], checked["goal"]["log2_p_fail"]) == (False, -128)
    assert http.post("/v1/check?" + checked["warnings"][0].partition("give ")[2], content=stored).json()["ok"]


def test_compile_takes_a_real_graph_and_a_tolerance(http):
    graph = {
        "format": "lathe-graph",
        "version": 1,
        "inputs": {"x": {"real": True, "low": -1.5, "high": 1, "shape": [3]}},
    }
    body = json.dumps(graph | {"nodes": {"y": {"real": True, "op": "sum", "args": ["x"]}}, "outputs": {"out": "y"}})
    assert 0.002 < http.post("/v1/compile?tolerance=0.01&scheme=tfhe", content=body).json()["error_bound"] <= 0.01
    for query, advice in (("", "Give tolerance=0.01"), ("?tolerance=0", "must be a positive number")):
        refusal = http.post(f"/v1/compile{query}", content=body)
        assert refusal.status_code == 422
        assert advice in refusal.text


def test_a_likely_mistake_in_a_request_is_told_what_to_do(http, tmp_path):
    (graph := tmp_path / "relu.json").write_text(json.dumps(GRAPH))
    lathe.compile(graph).save(tmp_path / "relu")
    for path, request, advice in (
        ("/v1/compile", {"content": ".model m\n.inputs a\n.outputs a\n.end"}, "A netlist needs its format"),
        ("/v1/compile", {"content": "// top\nmodule m; endmodule".encode("utf-16")}, "A netlist needs its format"),
        ("/v1/compile", {"content": (tmp_path / "relu").read_bytes()}, "already compiled goes to /v1/programs"),
        ("/v1/compile", {"content": f"// mine\n{graph.read_text()}"}, "JSON has no comments"),
        ("/v1/compile", {"files": {"file": graph.read_bytes()}}, "body: the form has a field 'file'"),
        ("/v1/programs", {"files": {"file": (tmp_path / "relu").read_bytes()}}, "body: it is a form"),
        ("/v1/compile?digit-bits=2", {"json": GRAPH}, "did you mean digit_bits?"),
        (PATH, {"json": {"precision": 4, "p-fail": 1e-9}}, "p-fail: there is no such field; did you mean p_fail?"),
    ):
        assert advice in problem(http.post(path, **request), 422)["detail"]


def test_python_is_never_run_and_no_file_of_the_server_is_read(http, tmp_path):
    (graph := tmp_path / "graph.json").write_text(json.dumps(GRAPH))
    (chosen := tmp_path / "set.json").write_text(json.dumps(PARAMETER_SET))
    for path in ("/v1/compile", "/v1/check", "/v1/export"):
        for body in (f"open({str(tmp_path / 'ran')!r}, 'w')", str(graph), str(chosen)):
            found = problem(http.post(path, content=body), 422)
            assert found["errors"][0]["field"] == "body"
            assert "scratch" not in found["detail"]
    (script := tmp_path / "x.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    for name in ("x.py", "x.py:f", str(script), str(graph)):
        for line in ("compile?filename", "check?filename", "check?constant", "export?constant", "export?name"):
            problem(http.post(f"/v1/{line}={name}", content=script.read_bytes()), 422)
    assert not (tmp_path / "ran").exists()
    for name, value in (("parameters", str(chosen)), ("parameters", json.dumps(str(chosen))), ("profile", str(chosen))):
        assert problem(http.post("/v1/compile", params={name: value}, json=GRAPH), 422)["errors"][0]["field"] == name


@pytest.mark.parametrize(
    ("request_line", "field"),
    [
        ("GET /v1/curves?precision=1..99", "precision"),
        ("GET /v1/curves?norm=1,x", "norm"),
        ("GET /v1/curves?security=100&security=128", "security"),
        ("GET /v1/curves.png?bounds={", "bounds"),
        ("POST /v1/check?constant=../x", "constant"),
        ("POST /v1/export?name=%2B", "name"),
        ("POST /v1/compile?digit_bits=9", "digit_bits"),
        ("POST /v1/compile?format=vhdl", "format"),
        ("POST /v1/check?lut_size=3", "lut_size"),
        ("POST /v1/export?message_bits=9", "message_bits"),
        ("GET /v1/curves?sweep_p_fail=2", "sweep_p_fail"),
        ("POST /v1/compile?colour=red", "colour"),
        ("POST /v1/jobs?keys=0", "program"),
    ],
)
def test_an_invalid_field_of_a_query_is_named(http, request_line, field):
    found = problem(http.request(*request_line.split(), json=PARAMETER_SET), 422)
    assert [error["field"] for error in found["errors"]] == [field]


@pytest.mark.parametrize(
    ("changes", "detail"),
    [
        ({"nodes": {"positive": {"op": "frobnicate", "args": ["x"]}}}, "positive"),
        ({"inputs": {"x": {"low": 0, "high": 1, "shape": [2**20, 2**20]}}}, "limit"),
        ({"outputs": {"\ud800": "y"}}, "half of a character"),
    ],
)
def test_a_bad_graph_is_refused_with_its_cause(http, changes, detail):
    assert detail in problem(http.post("/v1/compile", content=json.dumps(GRAPH | changes)), 422)["detail"]


def test_deep_nesting_is_refused(http):
    for path in ("/v1/compile", "/v1/check"):
        assert problem(http.post(path, content="[" * 10**6), 422)["errors"][0]["field"] == "body"


def test_every_example_of_the_description_works(http):
    sent = 0
    for path, operations in http.get("/openapi.json").json()["paths"].items():
        content = operations.get("post", {}).get("requestBody", {}).get("content", {}).get("application/json", {})
        for example in filter(
            None, [content.get("example"), *(e["value"] for e in content.get("examples", {}).values())]
        ):
            assert http.post(path, json=example).status_code == 200
            sent += 1
    assert sent == 8


def test_schemathesis_finds_no_fault(server, tmp_path):
    outcome = schemathesis(server, tmp_path, 3, "--seed=1", "--phases=fuzzing")
    assert outcome.returncode == 0, outcome.stdout


def test_the_docs_load_only_from_the_service(http):
    docs = http.get("/docs")
    assets = re.findall(r'(?:src|href)="([^"]*)"', docs.text)
    assert [http.get(each).status_code for each in assets if each.startswith("/docs/")] == [200] * len(assets) != []
    assert docs.headers["content-security-policy"].startswith("default-src 'self';")


def test_health_and_metrics(http):
    def readings():
        families = text_string_to_metric_families(http.get("/metrics").text)
        return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}

    assert http.get("/v1/health").json()["status"] == "ok"
    http.post(PATH, json={"precision": 3})
    before = readings()
    http.post(PATH, json={"precision": 3})
    http.get("/v1/jobs/unheard-of")
    grown = {key for key, value in readings().items() if value == before.get(key, 0) + 1}
    assert ("lathe_optimize_cache_total", "hit") in grown
    assert ("lathe_requests_total", "POST", PATH, "200") in grown
    assert ("lathe_requests_total", "GET", "/v1/jobs/{id}", "404") in grown
