"""The client file: what it holds, what it lacks, and what can be verified from it."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.commands import lathe_command
from support.workloads import workloads

import lathe
from lathe.compiler import storage
from lathe.compiler.program.compiled import load_program

QUICK = {"p_fail": "2^-40", "security": 80}
FORMATS = Path(__file__).resolve().parents[1] / "formats" / "version-1"


def model(weights):
    return lathe.function(x=lathe.Int(0, 3, shape=4), bias=lathe.Int(0, 1, secret=False))(
        lambda x, bias: x @ np.array(weights) + bias > 2
    )


def header(path):
    content = path.read_bytes()
    return json.loads(content[16 : 16 + int.from_bytes(content[8:16], "little")])


@pytest.fixture(scope="module")
def program():
    return lathe.compile(model([1, -2, 1, 1]), **QUICK)


def test_the_client_does_its_stages_without_the_program(program, tmp_path):
    program.client.save(tmp_path / "client")
    client = lathe.load(tmp_path / "client", **QUICK)
    assert type(client) is lathe.Client and client.inputs == program.inputs
    keys = client.keygen()
    result = program.evaluate(keys.evaluation, client.encrypt(keys, x=[3, 0, 0, 0], bias=0))
    assert client.decrypt(keys, result) == client.decrypt(keys, program.compress(keys.evaluation, result)) == 1
    other = lathe.compile(model([1, 1, -2, 1]), **QUICK)
    with pytest.raises(lathe.InputError, match="another program"):
        other.client.decrypt(keys, result)
    refused = lathe_command("evaluate", tmp_path / "client", "--key-path", tmp_path, "-o", tmp_path / "out")
    assert "holds a client file, not a program" in refused.err


def test_other_weights_change_nothing_but_the_identity(program, tmp_path):
    program.client.save(tmp_path / "a")
    lathe.compile(model([-2, 1, 1, 1]), **QUICK).client.save(tmp_path / "b")
    first, second = header(tmp_path / "a"), header(tmp_path / "b")
    assert first["content"].pop("identity") != second["content"].pop("identity")
    assert first == second and first["arrays"] == []
    assert first["content"]["stated"] == {"security": 80, "log2_p_fail": -40, "log2_p_fail_per_bootstrap": -40}


@pytest.mark.filterwarnings("ignore:.*not as secure")
def test_every_released_program_has_a_client_that_opens(tmp_path):
    programs = [path for path in FORMATS.rglob("*") if storage.is_stored(path) and storage.kind_of(path) == "program"]
    plain = [lathe.Program(each) for each in map(load_program, programs) if not each.assumptions]
    for each in plain:
        each.client.save(tmp_path / "client")
        assert lathe.load(tmp_path / "client")._compiled.keys == each._compiled.keys
    assert len(plain) > 5


@pytest.mark.slow
def test_the_file_of_a_network_is_under_10_kb(tmp_path):
    lathe.compile(workloads("networks.py")["mlp4"]).client.save(tmp_path / "client")
    assert (tmp_path / "client").stat().st_size < 10_000


def test_it_does_not_choose_its_readers_goal(program, tmp_path):
    program.client.save(path := tmp_path / "client")
    with pytest.raises(lathe.NoSolutionError, match=r'give security=\d+, p_fail="2\^-40"'):
        lathe.load(path).keygen()
    refused = lathe_command("check", path)
    assert refused.status == 1 and "it states a failure probability of 2^-40" in refused.out
    found = lathe_command("check", path, "--security", "80", "--p-fail", "2^-40", "--json").json
    assert (found["ok"], found["log2_p_fail"], found["stated_log2_p_fail"]) == (True, None, -40)
    assert found["security_bits"] == program.report.security_bits
    assert "only what the file states" in found["warnings"][0]
    client = program.client._compiled
    boastful = storage.changed(client, stated=storage.changed(client.stated, security=128, log2_p_fail=-200))
    boastful.save(path)
    assert not lathe.check(path).ok
    with pytest.raises(lathe.NoSolutionError, match="bits of security, under 128"):
        lathe.load(path).keygen()


def test_its_keys_must_be_those_of_the_parameters_that_are_rated(tmp_path):
    square = lathe.function(x=lathe.Int(0, 3))(lambda x: (x * x % 3 + x) ** 2 % 5 * x % 3)
    client = lathe.compile(square, reusable=True, parameters="tfhe-rs-2-2", **QUICK).client._compiled
    keys, (switch, bootstrap) = client.keys, client.keys.evaluation
    quiet = {name: storage.changed(each, log2_std=-60) for name, each in keys.secrets.items()}
    for change in (
        {"secrets": quiet},
        {"secrets": keys.secrets | {"large1": quiet["large"]}},
        {"evaluation": (switch, storage.changed(bootstrap, word_bits=32))},
        {"evaluation": (storage.changed(switch, level=switch.level + 1), bootstrap)},
        {"evaluation": (storage.changed(switch, target="large"), bootstrap)},
        {"evaluation": (switch, switch, bootstrap)},
    ):
        client.model_copy(update={"keys": storage.changed(keys, **change)}).save(tmp_path / "client")
        with pytest.raises(lathe.InputError, match="the keys that it lists do not match its parameters"):
            lathe.load(tmp_path / "client")


def test_an_assumption_about_a_secret_cannot_be_left_to_a_client(tmp_path):
    (source := tmp_path / "f.py").write_text(
        "import lathe\n"
        "X, P = lathe.Int(0, 7, shape=2), lathe.Int(0, 7, secret=False)\n"
        "secret = lathe.function(x=X)(lambda x: lathe.assume(x @ [3, -1], 0, 7) % 3)\n"
        "public = lathe.function(x=X, p=P)(lambda x, p: x + lathe.assume(p, 0, 1))\n"
    )
    refused = lathe_command("compile", f"{source}:secret", "-o", tmp_path / "a", "--client", tmp_path / "b")
    assert "f.py:3: a client file has no operations" in refused.err and not (tmp_path / "a").exists()
    assert "both" in lathe_command("compile", f"{source}:public", "-o", tmp_path / "a", "--client", tmp_path / "a").err
    program = lathe.compile(f"{source}:public", **QUICK)
    keys = program.client.keygen()
    with pytest.raises(lathe.InputError, match="assum"):
        program.evaluate(keys.evaluation, program.client.encrypt(keys, x=[1, 2], p=5))
