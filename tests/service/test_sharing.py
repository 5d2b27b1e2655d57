"""Inputs that are on the server already, guest tokens, and other origins."""

import pytest
from support.commands import lathe_command
from support.servers import eventually, problem, serving

import lathe
from lathe.compiler.frontends import dump_graph

QUICK = {"p_fail": "2^-40", "security": 80}
OWNER, STRANGER, SITE = "o" * 16, "s" * 16, "https://app.example"
NIBBLE = lathe.Int(0, 15)


@lathe.function(total=NIBBLE, more=NIBBLE, bonus=lathe.Int(0, 3, secret=False))
def add(total, more, bonus):
    return {"total": (total + more + bonus) % 16, "more": more}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    (folder / "tokens").write_text(f"{OWNER}\n{STRANGER}")
    with serving(
        "--tokens", folder / "tokens", "--data", folder, "--allow-origin", "https://App.example:443/"
    ) as running:
        running.folder = folder
        yield running
        assert running.log == ""


@pytest.fixture
def owner(shared):
    with lathe.Server(shared.url, OWNER) as connected:
        yield connected


@pytest.fixture(scope="module")
def adding():
    program = lathe.compile(add, reusable=True, public_key=True, **QUICK)
    return program, program.keygen()


def test_a_job_takes_shares_and_earlier_results(shared, owner, adding):
    program, keys = adding
    more = owner.upload(program.encrypt(keys.public, more=5))
    first = owner.submit(program, keys.evaluation, program.encrypt(keys, total=7), more, bonus=1)
    assert program.decrypt(keys, owner.result(first)) == {"total": 13, "more": 5}
    second = owner.submit(program, keys.evaluation, first, bonus=0)
    owner.result(second)
    third = owner.submit(program, keys.evaluation, total=first["more"], more=second["total"], bonus=3)
    fourth = owner.submit(program, keys.evaluation, more, total=program.encrypt(keys, total=1), bonus=0)
    for source in (first, second, more):  # Each job has its own copy.
        owner.delete(source)
    assert [program.decrypt(keys, owner.result(each))["total"] for each in (third, fourth)] == [10, 6]
    assert shared.http.get("/v1/inputs", headers=bearer(OWNER)).json() == []


def test_such_a_job_is_validated_when_it_is_submitted(shared, owner, adding):
    program, keys = adding
    ids = {"program": owner.upload(program), "keys": owner.upload(keys.evaluation)}
    total, more = (owner.upload(program.encrypt(keys, **{name: 1})) for name in ("total", "more"))
    foreign = owner.upload(program.encrypt(program.keygen(), more=1))
    with lathe.Server(shared.url, STRANGER) as stranger:
        hidden = stranger.upload(program.encrypt(keys, more=2))
    before = shared.http.get("/v1/jobs", headers=bearer(OWNER)).json()
    refusals = {
        "no ciphertext for input more": {"ciphertexts": [total], "input": "bonus=0"},
        "no value for input bonus": {"ciphertexts": [total, more]},
        "bonus is 4, outside": {"ciphertexts": [total, more], "input": "bonus=4"},
        "in two of the ciphertexts": {"ciphertexts": [total, total, more], "input": "bonus=0"},
        f"{foreign}: wrong keys": {"ciphertexts": [total, foreign], "input": "bonus=0"},
        "has the id": {"ciphertexts": [total, hidden], "input": "bonus=0"},
        "no value named 'out'": {"ciphertexts": [total], "feed": f"more={more}:out", "input": "bonus=0"},
        "takes NAME=ID": {"feed": more},
        "tokens": {"ciphertexts": [total, more], "input": "bonus=tokens"},
        "is empty": {},
    }
    for message, query in refusals.items():
        detail = problem(shared.http.post("/v1/jobs", params=ids | query, headers=bearer(OWNER)), 422)["detail"]
        assert message in detail and str(shared.folder) not in detail
    assert shared.http.get("/v1/jobs", headers=bearer(OWNER)).json() == before
    assert not list((shared.folder / "lathe-files").glob("*.scratch"))


def test_a_job_with_no_result_cannot_be_an_input(owner, adding, long_work):
    job = owner.submit(*long_work)
    with pytest.raises(lathe.InputError, match=r"has no result: its state is (queued|running)"):
        owner.submit(adding[0], adding[1].evaluation, job)
    owner.delete(job)


def test_a_guest_runs_one_program_under_its_own_keys_and_cannot_read_it(shared, owner, adding, work):
    program, other = owner.upload(adding[0]), owner.upload(work.program)
    owners_keys, owners_job = owner.upload(adding[1].evaluation), owner.submit(*work)
    made, second = owner.guest_token(program), owner.guest_token(program)
    with lathe.Server(shared.url, made.token) as guest:
        client = guest.client(program, **QUICK)
        keys = client.keygen()
        job = guest.submit(program, keys.evaluation, client.encrypt(keys, total=1, more=2, bonus=3))
        assert client.decrypt(keys, guest.result(job))["total"] == 6
        own_keys = guest.upload(keys.evaluation)

        def status(method, path, token=made.token):
            return shared.http.request(method, path, headers=bearer(token)).status_code

        closed = [f"/v1/programs/{program}", "/v1/programs", "/v1/tokens", "/v1/compile", "/v1/optimize", "/metrics"]
        assert {status(method, path) for path in closed for method in ("GET", "HEAD", "POST", "DELETE")} == {403}
        assert status("POST", f"/v1/jobs?program={other}&keys={own_keys}") == 403
        assert status("POST", f"/v1/jobs?program={program}&keys={owners_keys}") == 422
        assert status("POST", f"/v1/jobs?program={program}&keys={own_keys}&ciphertexts={owners_job.id}") == 422
        unseen = [f"/v1/keys/{owners_keys}", f"/v1/jobs/{owners_job.id}"]
        assert {status(method, path) for path in unseen for method in ("GET", "DELETE")} == {404}
        assert status("GET", f"/v1/programs/{other}/client") == 404
        assert {status("GET", path, second.token) for path in (f"/v1/keys/{own_keys}", f"/v1/jobs/{job.id}")} == {404}
        for path, id in (("/v1/jobs", job.id), ("/v1/keys", own_keys)):
            assert [each["id"] for each in shared.http.get(path, headers=bearer(made.token)).json()] == [id]
        assert owner.job(job).guest == made.id
        guest.delete(keys.evaluation)
        assert status("GET", f"/v1/keys/{own_keys}", OWNER) == 404
        guest.upload(adding[1].evaluation), guest.delete(adding[1].evaluation)
        assert status("GET", f"/v1/keys/{owners_keys}", OWNER) == 200
        assert status("DELETE", f"/v1/tokens/{made.id}", STRANGER) == 404
        owner.delete(made)
        assert (status("GET", "/v1/jobs"), status("GET", "/v1/jobs", second.token)) == (401, 200)
    listed = shared.http.get("/v1/tokens", headers=bearer(OWNER))
    assert second.id in listed.text and made.id not in listed.text and second.token not in listed.text
    assert not any(second.token.encode() in path.read_bytes() for path in shared.folder.glob("lathe.sqlite3*"))


def test_guests_supply_shares_under_the_owners_keys(shared, owner, adding):
    program, keys = adding
    shares = []
    for name in ("total", "more"):
        made = owner.guest_token(program, keys.evaluation)
        with lathe.Server(shared.url, made.token) as guest:
            shares.append(guest.upload(program.client.encrypt(keys.public, **{name: 4})))
            job = guest.submit(made.program, made.keys, program.encrypt(keys.public, total=2, more=1, bonus=0))
            with pytest.raises(lathe.InputError, match="only under the keys"):
                guest.upload(keys.evaluation)
    joined = owner.submit(program, keys.evaluation, *shares, bonus=1)
    assert [program.decrypt(keys, owner.result(each))["total"] for each in (job, joined)] == [3, 9]


def test_a_guest_token_outlasts_a_restart_but_not_its_owner_or_its_program(tmp_path, work):
    options = "--tokens", tmp_path / "tokens", "--data", tmp_path
    (tmp_path / "tokens").write_text(f"{OWNER}\n{STRANGER}")
    with serving(*options) as server, lathe.Server(server.url, OWNER) as one, lathe.Server(server.url, STRANGER) as two:
        tokens = [one.guest_token(work.program).token]
        one.delete(work.program)
        tokens += [each.guest_token(work.program).token for each in (one, two)]
    (tmp_path / "tokens").write_text(OWNER)
    with serving(*options) as server:
        assert [server.http.get("/v1/jobs", headers=bearer(each)).status_code for each in tokens] == [401, 200, 401]


def test_the_service_compiles_for_a_stored_program(shared, owner, adding):
    program, keys = adding
    double = lathe.function(total=NIBBLE)(lambda total: 2 * total % 16)

    def compiled(old):
        query = QUICK | {"compatible_with": old, "store": True}
        return shared.http.post("/v1/compile", params=query, content=dump_graph(double.graph), headers=bearer(OWNER))

    later = compiled(owner.upload(program)).json()["program"]
    first = owner.submit(program, keys.evaluation, program.encrypt(keys, total=1, more=2, bonus=0))
    assert eventually(lambda: owner.job(first).state == "done")
    second = owner.submit(later, keys.evaluation, first["total"])
    assert owner.client(later).decrypt(keys, owner.result(second)) == 6
    assert "compatible_with: nothing in /v1/programs" in problem(compiled("tokens"), 422)["detail"]


def test_only_a_listed_origin_may_read_answers(shared):
    def allowed(origin, method, **headers):
        answer = shared.http.request(method, "/v1/jobs", headers={"Origin": origin, **headers})
        return answer.status_code, answer.headers.get("access-control-allow-origin")

    preflight = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization,content-type",
    }
    assert allowed(SITE, "OPTIONS", **preflight) == (200, SITE)
    assert allowed(SITE, "GET", **bearer(OWNER)) == (200, SITE)
    assert allowed(SITE, "GET") == (401, SITE)
    for other in ("https://app.example.org", "http://app.example", "null"):
        assert allowed(other, "OPTIONS", **preflight) == (400, None)
        assert allowed(other, "GET", **bearer(OWNER)) == (200, None)


def test_without_tokens_a_listed_origin_passes_and_there_are_no_guests():
    with serving("--allow-origin", SITE) as server:
        sent = [{"Origin": SITE}, {"Origin": "https://other.example"}, {"Origin": SITE, "Host": "rebound.example"}]
        answers = [server.http.get("/v1/jobs", headers=each | {"Sec-Fetch-Site": "cross-site"}) for each in sent]
        assert [each.status_code for each in answers] == [200, 403, 403]
        problem(server.http.post("/v1/tokens?program=0"), 409)
    for origin in ("*", "null", "app.example", "https://app.example/page", "https://*.example"):
        assert "takes one origin" in lathe_command("serve", "--port", "0", "--allow-origin", origin).err
