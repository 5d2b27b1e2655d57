"""The npm package, in Node. What it makes is evaluated by Python, and held to plain evaluation."""

import gzip
import json
import re
from pathlib import Path

import numpy as np
import pytest
from support.javascript import PACKAGE, needs_client, node
from support.samples import ANSWERS, FOLDERS, VALUES
from support.servers import serving
from support.workloads import workloads

import lathe

pytestmark = needs_client

ROOT = Path(__file__).resolve().parents[2]
SAMPLE = next(folder for folder in FOLDERS if folder.name == "pbs-ks")
TOKEN = "a-token-for-the-package-test"
ENCRYPT = """
const client = await Client.load(read("client"), given.goal);
const keys = client.keygen();
for (const [name, file] of Object.entries(keys)) write(`${name}.key`, file);
const runs = client.encryptCases(keys.public ?? keys.secret, given.cases);
runs.forEach((run, number) => write(`inputs${number}`, run));
give(runs.length);
"""
DECRYPT = """
const client = await Client.load(read("client"));
give(client.decryptCases(read("secret.key"), given.results.map((name) => read(name))));
"""


def through_node(folder, program, cases, **goal):
    """Node has the client file alone, unless there are assumptions to check, and Python the evaluation keys."""
    (program if program._compiled.assumptions else program.client).save(folder / "client")
    runs = node(folder, ENCRYPT, cases=cases, goal=goal)
    keys, results = lathe.load(folder / "evaluation.key"), [folder / f"results{number}" for number in range(runs)]
    for number, path in enumerate(results):
        program.evaluate(keys, lathe.load(folder / f"inputs{number}"), threads=1).save(path)
    return node(folder, DECRYPT, results=results)


def by_name(outputs):
    if not isinstance(outputs, dict):
        outputs = dict(enumerate(outputs)) if isinstance(outputs, tuple) else {"out": outputs}
    return {
        name if isinstance(name, str) else f"out{name}": np.asarray(each).tolist() for name, each in outputs.items()
    }


def test_floats_are_rounded_as_python_rounds_them(tmp_path):
    graph = {
        "format": "lathe-graph",
        "version": 1,
        "inputs": {"x": {"low": -4, "high": 3, "shape": [2]}, "bit": {"low": 0, "high": 1}},
        "outputs": {"y": "x", "label": "bit"},
        "input_scalings": {"x": {"scale": [0.1, 1e20], "offset": [-0.3, 0]}},
        "output_scalings": {"y": {"scale": [1e-7, 1e20], "offset": 0.1}, "label": {"labels": ["no", "1.5e3"]}},
    }
    (tmp_path / "graph.json").write_text(json.dumps(graph))
    program, ties = lathe.compile(tmp_path / "graph.json"), [-0.3, 0] + [0.1, 1e20] * np.arange(-4.5, 4)[:, None]
    cases = [{"x": x.tolist(), "bit": int(x[1] > 0)} for x in (*ties, *np.nextafter(ties, np.inf))]
    with pytest.warns(lathe.SaturationWarning):
        assert through_node(tmp_path, program, cases) == list(map(by_name, program.simulate(cases)))
    script = """
    const client = await Client.load(read("client"));
    give([client.inputs.x.kind, client.outputs.label.labels, client.saturation({ x: [9, 0], bit: 0 }).length]);
    """
    assert node(tmp_path, script) == ["real", ["no", "1.5e3"], 1]


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_every_stored_sample_gives_its_answer(folder, tmp_path):
    with pytest.warns(UserWarning, match="not as secure"):
        program = lathe.load(folder / "program")
    values, answer = {name: VALUES[name] for name in program.inputs}, by_name(ANSWERS[program._compiled.name])
    assert through_node(tmp_path, program, [values], allowInsecure=True) == [answer]

    script = """
    const stored = (name) => read(`${given.folder}/${name}`);
    const [program, secret, results] = ["program", "secret.key", "results"].map(stored);
    const client = await Client.load(program, { allowInsecure: true });
    write("again", client.encrypt(secret, given.values));
    give(client.decrypt(secret, results));
    """
    assert node(tmp_path, script, folder=folder, values=values) == answer
    keys = lathe.load(folder)
    results = program.evaluate(keys.evaluation, lathe.load(tmp_path / "again"), threads=1)
    assert by_name(program.decrypt(keys, results)) == answer


@pytest.mark.parametrize("name", ["lut4", "lut8", "lt8", "life", "hamming64"])
def test_a_small_workload_gives_its_plain_result(name, tmp_path):
    function, random = workloads()[name], np.random.default_rng(0)
    program = lathe.compile(function)
    values = {name: random.integers(each.low, each.high + 1, each.shape) for name, each in program.inputs.items()}
    case = {name: value.tolist() for name, value in values.items()}
    assert through_node(tmp_path, program, [case]) == [by_name(function(**values))]


def test_wide_integers_stay_exact_and_cases_fill_batches(tmp_path):
    @lathe.function(x=lathe.Int(0, 2**60), y=lathe.Int(0, 3, shape=2))
    def both(x, y):
        return {"wide": x, "narrow": y + 1}

    program = lathe.compile(both, batch=2, scheme="tfhe")
    cases = [{"x": str(x), "y": [y, 3]} for y, x in enumerate((2**60 - 1, 2**53 + 1, 5))]
    expected = [{"wide": f"{case['x']}n", "narrow": [y + 1, 4]} for y, case in enumerate(cases)]
    assert through_node(tmp_path, program, cases) == expected
    script = """
    const [client, key] = [await Client.load(read("client")), read("secret.key")];
    assert.deepEqual(client.inputs.x, { low: 0n, high: 2n ** 60n, shape: [], secret: true });
    assert.deepEqual(client.outputs.narrow, { low: 1, high: 4, shape: [2], secret: true });
    assert.throws(() => client.encrypt(key, { x: 2 ** 53, y: [0, 0] }), /input x: .* give it as a BigInt/);
    assert.throws(() => client.encrypt(key, { x: 2n ** 60n + 1n, y: Uint8Array.of(0, 0) }), /is 1152921504606846977,/);
    assert.throws(() => client.decrypt(key, read("results0")), /hold 2 cases/);
    assert.notDeepEqual(client.keygen().secret.subarray(-400), client.keygen().secret.subarray(-400));
    """
    node(tmp_path, script)


def test_bad_input_gets_an_error_that_names_the_cause(tmp_path):
    script = """
    const stored = (name) => read(`${given.folder}/${name}`);
    const [program, secret, results] = ["program", "secret.key", "results"].map(stored);
    const client = await Client.load(program, { allowInsecure: true });
    const encrypt = (changed) => client.encrypt(secret, { ...given.values, ...changed });
    const attempts = [
      async () => (await Client.load(program)).keygen(),
      async () => (await Client.load(program, { allowInsecure: "no" })).encrypt(secret, given.values),
      () => Client.load(program, { p_fail: 0.5 }),
      () => Client.load(program, { pFail: "2^40" }),
      () => Client.load(program.subarray(0, -1)),
      () => Client.load("program.lathe"),
      () => encrypt({ x: [3, 99] }),
      () => encrypt({ x: [3, 0.5] }),
      () => encrypt({ x: undefined }),
      () => encrypt({ z: 1 }),
      () => client.decrypt(client.keygen().secret, results),
      () => client.decrypt(results, secret),
    ];
    const faults = [];
    for (const attempt of attempts)
      await (async () => attempt())().catch((error) => faults.push(error));
    give(faults.map((error) => error instanceof LatheError && `${error.kind}: ${error.message}`));
    """
    with pytest.warns(UserWarning, match="not as secure"):
        values = {name: VALUES[name] for name in lathe.load(SAMPLE / "program").inputs}
    expected = [
        "unsafe: no keys were made, because .* a lower security, a higher pFail, or pFailPerBootstrap",
        "unsafe: nothing was encrypted",
        "invalid: a goal has .* no p_fail",
        r"invalid: 2\^40 is not a failure probability",
        "invalid: the file is truncated",
        "invalid: a client file must be the bytes of a file",
        r"invalid: input x\[1\] is 99, outside its range",
        "invalid: input x: 0.5 is not an integer",
        "invalid: input x: undefined is not a finite number",
        "invalid: unknown input 'z'",
        "invalid: .*key",
        "invalid: the key holds ciphertexts, not secret keys",
    ]
    for pattern, fault in zip(expected, node(tmp_path, script, folder=SAMPLE, values=values), strict=True):
        assert re.match(pattern, fault)


def test_the_manuals_example_runs_and_the_service_is_never_sent_a_secret(tmp_path, monkeypatch):
    (tmp_path / "tokens").write_text(TOKEN)
    lathe.compile(ROOT / "examples" / "score.py").save(tmp_path / "score.lathe")
    example = re.search(r"```js\n(.*?)```", (ROOT / "docs" / "browser.md").read_text("utf-8"), re.S)[1]
    script = """
    const server = new Server(given.url, { token: given.token });
    const program = await server.uploadProgram(read("score.lathe"));
    const client = await Client.load(await server.clientFile(program));
    const keys = client.keygen();
    const inputs = client.encrypt(keys.secret, { x: [1, 0, 7, 3], bias: 2 });
    await assert.rejects(server.uploadKeys(keys.secret), /nothing was sent, because the file's kind is secret keys/);
    await assert.rejects(new Server(given.url).clientFile(program), { kind: "refused", status: 401 });
    await assert.rejects(server.evaluate(program, program, inputs), { status: 422, message: /nothing in .v1.keys/ });
    const id = await server.uploadKeys(keys.evaluation);
    const stop = new AbortController();
    const onProgress = () => stop.abort();
    const stopped = server.evaluate(program, id, inputs, { signal: stop.signal, onProgress });
    await assert.rejects(stopped, { name: "AbortError" });
    const share = await server.uploadInputs(inputs);
    const input = { bias: -3n };
    for (const others of [{ ciphertexts: [share], input }, { feed: { x: `${share}:x` }, input }])
      assert.deepEqual(client.decrypt(keys.secret, await server.evaluate(program, id, null, others)), { out: 4 });
    await server.delete("keys", id);
    """
    monkeypatch.setenv("LATHE_TOKEN", TOKEN)
    with serving("--tokens", tmp_path / "tokens") as server:
        assert node(tmp_path, example.replace("http://127.0.0.1:8000", server.url), prelude="") == 6
        node(tmp_path, script, url=server.url, token=TOKEN)
        for kind in "jobs", "keys":
            assert server.http.get(f"/v1/{kind}", headers={"Authorization": f"Bearer {TOKEN}"}).json() == []


def test_the_webassembly_is_under_a_megabyte_gzipped():
    assert len(gzip.compress((PACKAGE / "runtime_bg.wasm").read_bytes())) < 1_000_000
