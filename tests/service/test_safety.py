"""Who may ask, what each token sees, and the limits."""

import json
import logging
import re
import signal
import socket
from dataclasses import fields
from http.client import HTTPResponse
from pathlib import Path
from threading import Thread
from urllib.parse import urlsplit

import httpx
import pytest
from support.commands import lathe_command
from support.servers import eventually, problem, serving

import lathe
from lathe.service.limits import Limits

ALICE, BOB, CAROL = (name * 16 for name in "abc")
LIMITS = "storage=40MB", "upload_size=50MB", "source_size=1MB", "waiting_jobs=2", "silence_seconds=4"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    (folder / "tokens").write_text(
        f"# As Notepad saves it\n{ALICE}  # Alice\n\n {BOB}\n{CAROL}", "utf-8-sig", newline="\r\n"
    )
    with serving("--tokens", folder / "tokens", "--data", folder, *(f"--limit={each}" for each in LIMITS)) as running:
        running.folder = folder
        yield running
        assert running.log == ""


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def half_sent(server, token, path, length):
    """A connection that has announced a body, and sent none of it."""
    connection = socket.create_connection(("127.0.0.1", urlsplit(server.url).port), timeout=30)
    head = (
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\nContent-Length: {length}\r\n\r\n"
    )
    connection.sendall(head.encode())
    return connection


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9"}, 200),
        ({"Host": "[::1]:9", "Origin": "http://[::1]:9", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "localhost.example:80"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Origin": "https://site.example"}, 403),
        ({"Origin": "http://127.0.0.1:9"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_without_tokens_other_sites_and_names_are_refused(http, headers, status):
    assert http.post("/v1/optimize", json={"precision": 2}, headers=headers).status_code == status
    assert http.get("/v1/jobs", headers=headers).status_code == status


def test_python_starts_the_same_service(tmp_path):
    def ask_and_stop(url):
        try:
            answers.append(httpx.get(f"{url}/v1/jobs", trust_env=False, timeout=60).json())
        finally:
            signal.raise_signal(signal.SIGTERM)

    def announce(url, folder):
        Thread(target=ask_and_stop, args=[url]).start()

    answers, handler = [], signal.getsignal(signal.SIGTERM)
    log = logging.FileHandler(tmp_path / "own.log", "w")
    with pytest.raises(SystemExit):
        lathe.serve(port=0, data=str(tmp_path), limits={"workers": 1}, threads=1, announce=announce)
    assert answers == [[]] and (tmp_path / "lathe.sqlite3").exists() and signal.getsignal(signal.SIGTERM) == handler
    log.emit(logging.makeLogRecord({"msg": "the caller's log is still open"}))
    log.close()
    assert "still open" in (tmp_path / "own.log").read_text()
    with pytest.raises(lathe.InputError, match="limits: there is no limit 'speed'"):
        lathe.serve(port=0, limits={"speed": 1})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--host", "0.0.0.0"], "needs --tokens"),
        (["--limit", "speed=1"], "the names are request_size"),
        (["--limit", "workers=0"], "whole number"),
        (["--limit", "storage=lots"], "not a size"),
        (["--tokens", "absent"], "cannot read the tokens"),
        (["--tokens", "short"], "line 2: a token is 16 or more"),
        (["--tokens", "empty"], "holds no token"),
        (["--data", "short"], "cannot use the data folder"),
    ],
)
def test_an_unsafe_or_mistaken_start_is_refused(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("short").write_text(f"{ALICE}\nhunter2\n")
    Path("empty").write_text("# None yet\n")
    outcome = lathe_command("serve", "--port", "0", *options)
    assert outcome.status == 2 and message in outcome.err and "hunter2" not in outcome.err


def test_a_port_that_is_taken_is_named(server):
    assert "already in use" in lathe_command("serve", "--port", urlsplit(server.url).port).err


def test_every_route_but_health_needs_a_token(guarded):
    paths = guarded.http.get("/openapi.json").json()["paths"]
    for path, method in ((each, method) for each in paths.keys() - {"/v1/health"} for method in paths[each]):
        for headers in ({}, bearer(ALICE[:-1]), {"Authorization": f"Basic {ALICE}"}):
            answer = guarded.http.request(method, path, headers=headers)
            assert (answer.status_code, answer.headers["www-authenticate"]) == (401, "Bearer")
    assert [guarded.http.get(path).status_code for path in ("/v1/health", "/docs")] == [200, 200]
    assert guarded.http.get("/v1/jobs", headers=bearer(BOB) | {"Host": "lathe.example"}).status_code == 200
    with lathe.Server(guarded.url, "") as client, pytest.raises(lathe.InputError, match="LATHE_TOKEN"):
        client.job("0" * 32)


def test_one_token_sees_nothing_of_another(guarded, work, monkeypatch):
    monkeypatch.setenv("LATHE_TOKEN", f"{ALICE}\r\n")
    with (
        lathe.Server(guarded.url) as alice,
        httpx.Client(base_url=guarded.url, headers=bearer(BOB), trust_env=False) as bob,
    ):
        job = alice.submit(*work)
        alice.result(job)
        assert [bob.get(f"/v1/{kind}").json() for kind in ("programs", "keys", "jobs")] == [[], [], []]
        for line, id in (
            *((f"{method} /v1/programs/{{}}", job.program) for method in ("GET", "HEAD", "DELETE")),
            *((f"{method} /v1/keys/{{}}", job.keys) for method in ("GET", "HEAD", "DELETE")),
            *((line, job.id) for line in ("GET /v1/jobs/{}", "GET /v1/jobs/{}/result", "GET /v1/jobs?before={}")),
            *((line, job.id) for line in ("POST /v1/jobs/{}/cancel", "DELETE /v1/jobs/{}")),
        ):
            hers, nobodys = (bob.request(*line.format(each).split()) for each in (id, "0" * len(id)))
            assert (hers.status_code, hers.content) == (404, nobodys.content)
        problem(
            bob.post("/v1/jobs", params={"program": job.program, "keys": job.keys}, content=work.file("inputs")), 422
        )
        assert bob.post("/v1/keys", content=work.file("evaluation.key")).json()["id"] == job.keys
        assert bob.delete(f"/v1/keys/{job.keys}").status_code == 204
        assert not re.search(f"{job.id}|{job.keys}|{ALICE}", bob.get("/metrics").text)
        assert work.is_answered_by(alice.evaluate(*work))
    assert not any(ALICE.encode() in file.read_bytes() for file in guarded.folder.glob("lathe.sqlite3*"))


@pytest.mark.parametrize(
    ("path", "length", "status", "limit"),
    [
        ("/v1/optimize", 10**5, 413, "request_size"),
        ("/v1/compile", 10**7, 413, "source_size"),
        ("/v1/keys", 10**18, 413, "upload_size"),
        ("/v1/programs", 45 * 10**6, 413, "storage"),
        ("/v1/keys", 100, 408, "silence_seconds"),
    ],
)
def test_a_body_past_a_limit_is_refused_before_it_comes(guarded, path, length, status, limit):
    with half_sent(guarded, BOB, path, length) as connection, HTTPResponse(connection) as answer:
        answer.begin()
        assert (answer.status, json.load(answer)["limit"]) == (status, limit)


def test_a_body_in_chunks_is_held_to_the_same_limits(guarded):
    for path, blocks, limit in (("/v1/compile", 2, "source_size"), ("/v1/keys", 45, "storage")):
        answer = guarded.http.post(path, content=iter([bytes(10**6)] * blocks), headers=bearer(BOB))
        assert problem(answer, 413)["limit"] == limit
    with half_sent(guarded, BOB, "/v1/keys", 100):
        assert eventually(lambda: list(guarded.folder.glob("*/*.scratch")))
    assert eventually(lambda: not list(guarded.folder.glob("*/*.scratch")))


def test_a_full_queue_is_refused_for_that_token_alone(guarded, work, long_work):
    with lathe.Server(guarded.url, CAROL) as carol, lathe.Server(guarded.url, ALICE) as alice:
        jobs = [carol.submit(*long_work) for _ in range(2)]
        ids = {"program": jobs[0].program, "keys": jobs[0].keys}
        refused = guarded.http.post("/v1/jobs", params=ids, content=long_work.file("inputs"), headers=bearer(CAROL))
        assert (problem(refused, 429)["limit"], refused.headers["retry-after"]) == ("waiting_jobs", "1")
        hers = alice.submit(*work)
        carol.delete(jobs[0])
        assert work.is_answered_by(alice.result(hers))
        carol.delete(jobs[1])


def test_work_stops_when_its_client_leaves(server, http):
    def queued():
        return 'lathe_queued_requests{lane="curves"} 1' in http.get("/metrics").text

    with socket.create_connection(("127.0.0.1", urlsplit(server.url).port)) as connection:
        connection.sendall(b"GET /v1/curves?norm=1,2,3,4,5,6,7,8,9&sweep_p_fail=.1,.2,.3,.4,.5 HTTP/1.0\r\n\r\n")
        assert eventually(queued)
    assert eventually(lambda: not queued(), 20)


def test_every_limit_is_documented():
    documented = re.findall(
        r"^\| `(\w+)` \|", (Path(__file__).parents[2] / "docs/reference/http.md").read_text(), re.MULTILINE
    )
    assert {field.name for field in fields(Limits)} <= set(documented)
