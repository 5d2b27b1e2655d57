"""The HTTP service, in process and on a port of its own."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from inspect import signature

import httpx
import pytest
from fastapi.testclient import TestClient

from lathe import service
from lathe.cli import main
from lathe.optimization import goal_from, optimize
from lathe.settings import GoalSettings

PATH = "/v1/optimize"


@pytest.fixture(scope="module")
def client():
    return TestClient(service.create_app(), raise_server_exceptions=False)


def problem(response, status: int) -> dict:
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    assert response.json()["status"] == status
    return response.json()


@pytest.mark.parametrize(
    "asked",
    [
        {"precision": 4, "norm": 5},
        {"precision": 8, "pattern": "wop", "radices": [16, 16], "p_fail": "2^-40", "max_key_size": "1GB"},
        {"precision": 2, "p_fail": 1e-12, "bounds": {"ks_level": [5, None], "pbs_level": 2, "glwe_dimension": "..2"}},
    ],
)
def test_the_answer_is_that_of_the_python_function(client, asked):
    assert client.post(PATH, json=asked).json() == optimize(**asked).model_dump(mode="json")


def test_every_way_in_has_the_same_names_and_defaults():
    arguments = signature(optimize).parameters | signature(goal_from).parameters
    assert set(service.OptimizeRequest.model_fields) == set(arguments) - {"settings", "profile", "max_keys"}
    assert set(GoalSettings.__annotations__) == set(signature(goal_from).parameters)
    for name, field in service.OptimizeRequest.model_fields.items():
        assert field.is_required() or field.default == arguments[name].default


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
        ("security", 12),
        ("p_fail", "often"),
        ("p_fail", {}),
        ("cost_model", ["time"]),
        ("max_key_size", -1),
        ("bounds", {"n": 3}),
        ("bounds", {"ks_level": 1.5}),
        ("colour", "red"),
    ],
)
def test_an_invalid_field_is_named(client, field, value):
    found = problem(client.post(PATH, content=json.dumps({"precision": 4, field: value})), 422)
    assert [error["field"] for error in found["errors"]] == [field]
    assert found["detail"].startswith(f"{field}: ")


@pytest.mark.parametrize(
    ("body", "status", "kind", "detail"),
    [
        ("{}", 422, "/problems/invalid-request", "precision: this field is required"),
        ("[4]", 422, "/problems/invalid-request", "object"),
        ('{"precision": 2, "message_modulus": 9}', 422, "/problems/invalid-request", "does not fit"),
        ('{"precision": 4, "max_key_size": "1MB"}', 422, "/problems/no-solution", "the smallest keys for it take"),
        ('{"precision": ', 400, "about:blank", "Invalid JSON"),
        (b"\xff", 400, "about:blank", "Invalid JSON"),
        pytest.param("[" * 9000, 400, "about:blank", "Invalid JSON", id="nested"),
        pytest.param(" " * 20_000, 413, "about:blank", "16384 bytes", id="long"),
    ],
)
def test_other_bad_requests_are_problems_too(client, body, status, kind, detail):
    found = problem(client.post(PATH, content=body), status)
    assert found["type"] == kind
    assert detail in found["detail"]


def test_wrong_paths_methods_and_faults_are_problems(client, monkeypatch):
    assert problem(client.get("/v2"), 404)["title"] == "Not Found"
    assert problem(client.get(PATH), 405)["title"] == "Method Not Allowed"
    monkeypatch.setattr(service, "optimize", lambda **_: 1 / 0)
    assert "division" not in problem(client.post(PATH, json={"precision": 4}), 500)["detail"]


def test_the_schema_describes_the_request_and_the_answer(client):
    schema = client.get("/openapi.json").json()
    assert schema["paths"][PATH]["post"]["requestBody"]["content"]["application/json"]["schema"]["required"] == [
        "precision"
    ]
    assert "parameters" in schema["components"]["schemas"]["ParameterSet"]["properties"]


def test_the_command_serves_on_loopback_until_interrupted(capsys):
    command = [sys.executable, "-m", "lathe", "serve", "--port", "0"]

    def interruptible() -> None:  # A shell's background jobs inherit an ignored SIGINT.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=interruptible
    ) as server:
        try:
            url = server.stdout.readline().split()[2].rstrip(";")
            assert url.startswith("http://127.0.0.1:")
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as http, ThreadPoolExecutor(4) as pool:
                answers = list(pool.map(lambda bits: http.post(PATH, json={"precision": bits}).json(), range(5, 13)))
            assert answers == [optimize(bits).model_dump(mode="json") for bits in range(5, 13)]
            assert main(["serve", "--port", url.rpartition(":")[2]]) == 2
            assert "already in use" in capsys.readouterr().err
            server.send_signal(signal.SIGINT)
            assert (server.communicate(timeout=30)[1].strip(), server.returncode) == ("", 130)
        finally:
            server.kill()
