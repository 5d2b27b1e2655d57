"""Uploads and jobs, through the client, the commands and plain HTTP."""

import hashlib
import signal
import socket
import sqlite3
from contextlib import closing

import pytest
from support.bgv_toys import toy_bgv_program
from support.commands import lathe_command
from support.packed import steps_of
from support.servers import eventually, gone, problem, serving
from support.toys import toy_program

import lathe
from lathe.compiler.graph import Array
from lathe.compiler.graph.assumptions import assumed_part
from lathe.compiler.storage import changed
from lathe.service import evaluator
from lathe.service.store import Store


@pytest.fixture
def client(server):
    with lathe.Server(server.url, "") as connected:
        yield connected


def test_a_remote_result_decrypts_to_the_plain_one(client, http, work):
    assert work.is_answered_by(client.evaluate(*work))
    runs = client.evaluate(work.program, work.keys.evaluation, [work.inputs] * 2, bias=2)
    assert [work.program.decrypt(work.keys, each).tolist() for each in runs] == [[1, 1, 1]] * 2
    assert http.get("/v1/jobs").json() == []


def test_a_client_needs_only_its_file_and_may_send_any_number_of_cases(client, http):
    square = lathe.function(x=lathe.Int(0, 3))(lambda x: x * x % 3)
    program = client.upload(whole := lathe.compile(square, batch=2, security=80))
    light = client.client(program, security=80)
    keys = light.keygen()
    jobs = [client.submit(program, keys.evaluation, run) for run in light.encrypt(keys, x=[1, 2, 3])]
    assert light.decrypt(keys, list(map(client.result, jobs))) == [1, 1, 0]
    content = http.get(f"/v1/programs/{program}/client").content
    assert http.post("/v1/check?security=80", content=content).json()["stated_log2_p_fail"] == -128
    assert "holds a client file" in problem(http.post("/v1/programs", content=content), 422)["detail"]
    for each in (*jobs, whole, keys.evaluation):
        client.delete(each)
    problem(http.get(f"/v1/programs/{program}/client"), 404)


def test_a_remote_result_names_its_program(client, work):
    own, other = (lathe.Program(work.program._compiled.model_copy(update={"identity": 32 * each})) for each in "ab")
    result = client.evaluate(own, work.keys.evaluation, work.inputs)
    assert own.decrypt(work.keys, result).tolist() == work.expected
    with pytest.raises(lathe.InputError, match="another program"):
        other.decrypt(work.keys, result)


def test_a_job_takes_only_the_public_value_that_was_checked(client):
    declared = lathe.function(x=lathe.Int(0, 15), k=lathe.Int(0, 15, secret=False))
    graph = declared(lambda x, k: lathe.assume(x + k, 0, 7) > 3).graph
    program = lathe.Program(changed(toy_program(graph), assumptions=assumed_part(graph)))
    keys = program.keygen(allow_insecure=True)
    inputs = program.encrypt(keys, x=5, k=1)
    assert program.decrypt(keys, client.evaluate(program, keys.evaluation, inputs, k=1)) == 1
    with pytest.raises(lathe.LatheError, match="checked with another k"):
        client.evaluate(program, keys.evaluation, inputs, k=4)
    client.delete(program), client.delete(keys.evaluation)


def test_a_result_travels_compressed(client, work, tmp_path):
    client.evaluate(*work).save(remote := tmp_path / "remote")
    work.program.evaluate(work.keys.evaluation, work.inputs).save(whole := tmp_path / "whole")
    assert remote.stat().st_size < whole.stat().st_size / 3


def test_files_are_addressed_by_content_and_sent_once(client, http, work):
    def uploads():
        return [line for line in http.get("/metrics").text.splitlines() if '"POST",route="/v1/keys"' in line]

    content = work.file("evaluation.key")
    id = hashlib.sha256(content).hexdigest()
    in_chunks = http.post("/v1/keys", content=iter([content[:5], content[5:]]))
    assert (in_chunks.status_code, in_chunks.json()["id"], in_chunks.json()["bytes"]) == (201, id, len(content))
    before = uploads()
    assert client.upload(lathe.load(work.folder / "evaluation.key")) == id
    assert uploads() == before != []
    assert http.get(in_chunks.headers["location"]).content == content
    assert [each["id"] for each in http.get("/v1/keys").json()].count(id) == 1
    client.delete(work.keys.evaluation)
    problem(http.get(f"/v1/keys/{id}"), 404)


def test_a_job_reports_progress_and_can_be_cancelled_and_deleted(client, http, work, long_work):
    running, waiting, last = client.submit(*long_work), client.submit(*work), client.submit(*work)
    assert eventually(lambda: 0 < client.job(running).progress < 1)
    assert [job["state"] for job in http.get("/v1/jobs").json()] == ["queued", "queued", "running"]
    assert [job["id"] for job in http.get("/v1/jobs", params={"before": waiting.id}).json()] == [running.id]
    assert http.post("/v1/optimize", json={"precision": 3, "norm": 7}).status_code == 200
    problem(http.get(f"/v1/jobs/{running.id}/result"), 409)
    problem(http.delete(f"/v1/keys/{running.keys}"), 409)
    assert client.cancel(waiting).state == client.cancel(running).state == "cancelled"
    assert work.is_answered_by(client.result(last))
    assert (client.cancel(last).state, client.job(last).progress, client.job(waiting).attempts) == ("done", 1, 0)
    with pytest.raises(lathe.LatheError, match="cancelled"):
        client.result(running)
    for job in (running, waiting, last):
        client.delete(job)
        problem(http.get(f"/v1/jobs/{job.id}"), 404)


def test_what_does_not_belong_together_is_refused(client, work, long_work):
    with pytest.raises(lathe.InputError, match="keys: wrong keys"):
        client.submit(work.program, long_work.keys.evaluation, work.inputs)
    with pytest.raises(lathe.InputError, match=r"keys: .*made for another program"):
        client.submit(long_work.program, work.keys.evaluation, work.inputs)
    with pytest.raises(lathe.InputError, match="program: nothing in /v1/programs"):
        client.submit("0" * 64, work.keys.evaluation, work.inputs)


def test_a_job_whose_inputs_do_not_fit_is_refused_and_never_queued(client, http, work):
    def spoilt(**changes):
        return type(work.inputs)(work.inputs._bundle.model_copy(update=changes))

    wider = lathe.function(x=lathe.Int(0, 7, shape=4))(lambda x: x * x % 5)
    bundle, jobs = work.inputs._bundle, http.get("/v1/jobs").json()
    other = lathe.Program(toy_program(wider.graph)).encrypt(work.keys, allow_insecure=True, x=[1, 2, 3, 4])._bundle
    for inputs, cause in (
        (spoilt(encrypted={}), "hold none"),
        (spoilt(public={}), "bias"),
        (spoilt(encrypted=bundle.encrypted | {"extra": other.encrypted["x"]}), "hold x, extra"),
        (spoilt(public=bundle.public | {"extra": bundle.public["bias"]}), "extra"),
        (spoilt(public={"bias": Array(9, "bias")}), "bias"),
        (spoilt(encrypted=other.encrypted), "made for another program"),
        (work.program.evaluate(work.keys.evaluation, work.inputs), "is a result"),
    ):
        with pytest.raises(lathe.InputError, match=f"says: body: .*{cause}"):
            client.submit(work.program, work.keys.evaluation, inputs)
    assert http.get("/v1/jobs").json() == jobs


def test_an_insecure_program_is_warned_of_when_it_is_stored_and_when_it_is_run(client, http, work):
    ids = {"program": client.upload(work.program), "keys": client.upload(work.keys.evaluation)}
    job = http.post("/v1/jobs", params=ids, content=work.file("inputs")).json()
    client.delete(job["id"])
    for answer in (http.post("/v1/programs", content=work.file("program")).json(), job):
        [warning] = answer["warnings"]
        assert warning.startswith("the program is not as secure as")


@pytest.mark.parametrize(
    ("path", "name", "damage", "detail"),
    [
        ("/v1/keys", "secret.key", bytes, "secret keys, which the service never takes"),
        ("/v1/programs", "secret.key", bytes, "secret keys, which the service never takes"),
        ("/v1/check", "secret.key", bytes, "secret keys, which the service never takes"),
        ("/v1/keys", "program", bytes, "it holds a program, not evaluation keys"),
        ("/v1/keys", "evaluation.key", lambda content: content[:-9], "it is truncated"),
        ("/v1/programs", "program", lambda content: content[:-1] + bytes([content[-1] ^ 1]), "it is damaged"),
        ("/v1/programs", "program", lambda _: b"", "it is empty"),
    ],
)
def test_a_wrong_file_is_not_stored(http, work, path, name, damage, detail):
    content = damage(work.file(name))
    [error] = problem(http.post(path, content=content), 422)["errors"]
    assert error["field"] == "body" and detail in error["detail"]
    problem(http.get(f"{path}/{hashlib.sha256(content).hexdigest()}"), 404)


def test_the_client_sends_no_secret(client, work):
    for secret in (work.keys, work.keys.secret):
        with pytest.raises(lathe.InputError, match="a server takes a program, or evaluation keys"):
            client.submit(work.program, secret, work.inputs)
        with pytest.raises(lathe.InputError, match="a job takes what encrypt returns"):
            client.submit(work.program, work.keys.evaluation, secret)


@pytest.mark.filterwarnings("ignore:.*is not as secure")
def test_run_and_evaluate_take_a_server(server, http, work, tmp_path):
    program, keys = work.folder / "program", http.get("/v1/keys").json()
    (cases := tmp_path / "cases.json").write_text('[{"x": [2, 3, 7], "bias": 1}, {"x": [0, 1, 2], "bias": 0}]')
    ran = lathe_command("run", program, "--inputs", cases, "--server", server.url, "--allow-insecure", "--json").json
    assert ran["outputs"] == [{"out": work.expected}, {"out": [0, 1, 4]}]
    assert (http.get("/v1/keys").json(), http.get("/v1/jobs").json()) == (keys, [])
    stage = "evaluate", program, work.folder / "inputs", "--key-path", work.folder, "-o", tmp_path / "results"
    assert lathe_command(*stage, "--server", f"{server.url}/").status == 0
    assert work.is_answered_by(lathe.load(tmp_path / "results"))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for url, message in (
            (f"http://127.0.0.1:{deaf.getsockname()[1]}", "cannot reach a server"),
            (server.url.removeprefix("http://"), "starts with http://"),
            (f"{server.url}/elsewhere", "Not Found"),
        ):
            outcome = lathe_command(*stage, "--server", url)
            assert outcome.status == 2 and message in outcome.err


def test_keys_are_read_and_expanded_once_while_there_is_room(work, long_work, tmp_path, monkeypatch):
    from lathe.backend import keys

    reads, load = [], keys.load_evaluation_keys
    monkeypatch.setattr(keys, "load_evaluation_keys", lambda path: reads.append(path) or load(path))
    monkeypatch.setattr(evaluator, "_warm", evaluator._Warm())
    (copy := tmp_path / "copy.key").write_bytes(work.file("evaluation.key"))
    own = work.folder / "evaluation.key"
    for path, spare in ((own, 10**9), (own, 0), (copy, 10**9), (own, 10**9), (own, 0), (copy, 0)):
        files = work.folder / "program", path, work.folder / "inputs", tmp_path / "result"
        evaluator.evaluate(evaluator.Assignment(*files, evaluator.Machines(1, None), 10**9, spare), lambda *_: None)
    assert reads == [own, copy, copy]


@pytest.mark.slow
def test_finished_work_survives_sigkill_and_interrupted_jobs_run_again(work, long_work, tmp_path):
    with serving("--data", tmp_path) as server, lathe.Server(server.url, "") as client:
        finished = client.submit(*work)
        client.result(finished)
        interrupted, waiting = client.submit(*long_work), client.submit(*work)
        assert eventually(lambda: client.job(interrupted).progress)
        workers = server.workers()
        server.process.kill()
        assert len(workers) >= 3 and gone(workers)
    (stray := tmp_path / "lathe-files" / "half.scratch").touch()
    with serving("--data", tmp_path) as server, lathe.Server(server.url, "") as client:
        assert work.is_answered_by(client.result(finished)) and not stray.exists()
        assert eventually(lambda: client.job(interrupted).progress) and client.job(interrupted).attempts == 2
        [worker] = server.workers("jobs")
        worker.suspend()  # It cannot stop when it is asked to.
        server.http.post(f"/v1/jobs/{interrupted.id}/cancel")
        assert work.is_answered_by(client.result(waiting))
        [worker] = server.workers("jobs")
        worker.suspend()
        again = client.submit(*work)
        assert eventually(lambda: client.job(again).state == "running")
        worker.kill()
        assert work.is_answered_by(client.result(again)) and client.job(again).attempts == 2
        workers = server.workers()
        server.process.send_signal(signal.SIGINT)
        assert (server.process.wait(30), server.log, gone(workers)) == (130, "", True)


def test_a_data_folder_has_one_server_and_a_known_schema(tmp_path):
    with closing(Store(tmp_path, 1)), pytest.raises(lathe.InputError, match="another server is using it"):
        Store(tmp_path, 1)
    with closing(sqlite3.connect(tmp_path / "lathe.sqlite3")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(lathe.InputError, match="schema version 99"):
        Store(tmp_path, 1)


@pytest.mark.parametrize("variant", ["standard", "ss", "qe"])
def test_bgv_runs_but_for_kings_variants(client, variant):
    square = lathe.function(x=lathe.Int(0, 7, shape=3))(lambda x: x * x)
    program = lathe.Program(toy_bgv_program(steps_of(square, variant=variant), "single"))
    keys = program.keygen(allow_insecure=True)
    inputs = program.encrypt(keys, x=[2, 3, 7])
    if variant == "standard":
        assert program.decrypt(keys, client.evaluate(program, keys.evaluation, inputs)).tolist() == [4, 9, 49]
    else:
        with pytest.raises(lathe.InputError, match=f"refuses to run an insecure program: the {variant} variant"):
            client.evaluate(program, keys.evaluation, inputs)
