"""A program that takes several cases in one run takes and gives any number of them."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.commands import lathe_command

import lathe

QUICK = {"p_fail": "2^-40", "security": 80}
GOAL = "--p-fail 2^-40 --security 80"
SOURCE = """
import lathe
f = lathe.function(x=lathe.Int(0, 3, shape=2), p=lathe.Int(1, 2, secret=False))(
    lambda x, p: {"square": x * x % 3, "sum": x.sum() * p}
)
"""
X = np.random.default_rng(0).integers(0, 4, (7, 2))


def plain(outputs):
    return {name: np.asarray(value).tolist() for name, value in outputs.items()}


def ok(line):
    return lathe_command(*line.split(), "--json").json


@pytest.fixture(scope="module", params=["tfhe", "bgv"])
def made(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("batch")
    (folder / "f.py").write_text(SOURCE.replace("x * x % 3", "x * x % 3" if request.param == "tfhe" else "x * x"))
    program = lathe.compile(folder / "f.py", batch=3, scheme=request.param, public_key=True, **QUICK)
    program.save(folder / "f.lathe")
    program.client.save(folder / "f.client")
    (keys := program.keygen()).save(folder / "keys")
    square = (lambda x: x * x % 3) if request.param == "tfhe" else np.square
    return program, keys, folder, lambda x, p: {"square": square(x).tolist(), "sum": int(x.sum() * p)}


def test_python_takes_one_case_or_any_number(made):
    program, keys, _, expected = made
    assert (program.batch, program.inputs["x"].shape, program.inputs["p"].shape) == (3, (2,), ())
    alone = program.evaluate(keys.evaluation, program.encrypt(keys, x=X[0], p=2))
    assert plain(program.decrypt(keys, alone)) == plain(program.simulate(x=X[0], p=2)) == expected(X[0], 2)
    assert program.decrypt(keys, alone["sum"]) == 2 * X[0].sum()
    cases = [{"x": x, "p": 1 + at % 2} for at, x in enumerate(X)]
    wanted, runs = [expected(**case) for case in cases], program.encrypt(keys, cases)
    results = [program.compress(keys.evaluation, each) for each in program.evaluate(keys.evaluation, runs)]
    assert list(map(plain, program.decrypt(keys, results))) == list(map(plain, program.simulate(cases))) == wanted
    assert [len(program.decrypt(keys, each["sum"])) for each in results] == [3, 3, 1]
    assert list(map(plain, program.simulate(x=X, p=1))) == [expected(x, 1) for x in X]
    assert program.encrypt(keys, []) == program.simulate([]) == []


def test_shares_under_a_public_key_are_joined_case_by_case(made):
    program, keys, _, expected = made
    runs = program.encrypt(keys.public, x=X[:5])
    results = program.evaluate(keys.evaluation, runs, p=2)
    assert list(map(plain, program.decrypt(keys, results))) == [expected(x, 2) for x in X[:5]]
    results = program.evaluate(keys.evaluation, runs, program.encrypt(keys.public, p=1))
    assert list(map(plain, program.decrypt(keys, results))) == [expected(x, 1) for x in X[:5]]
    with pytest.raises(lathe.InputError, match="different numbers of cases: 2 and 3"):
        program.evaluate(keys.evaluation, runs[0], *program.encrypt(keys.public, p=[1, 2]))


def test_bad_cases_are_named(made):
    program, keys, _, _ = made
    refusals = {
        r"case 2: input x\[1\] is 4": lambda: program.encrypt(keys, x=[[0, 0], [0, 4]], p=1),
        "different numbers of cases: 2 and 7": lambda: program.simulate(x=X, p=[1, 2]),
        "only some give p": lambda: program.encrypt(keys, [{"x": X[0]}, {"x": X[1], "p": 1}]),
        "a list with a dict for each": lambda: program.encrypt(keys, {"x": X[0], "p": 1}),
        "p is 3, outside": lambda: program.evaluate(keys.evaluation, program.encrypt(keys, x=X[0]), p=3),
    }
    for message, call in refusals.items():
        with pytest.raises(lathe.InputError, match=message):
            call()


def test_the_stages_pass_a_file_for_each_run(made, monkeypatch):
    _, _, folder, expected = made
    monkeypatch.chdir(folder)
    np.save("x.npy", X)
    ok(f"encrypt f.client --key-path keys --inputs x.npy --input p=2 -o inputs {GOAL}")
    ok("evaluate f.lathe inputs --key-path keys --compress -o results")
    found, wanted = ok("decrypt f.client results --key-path keys"), [expected(x, 2) for x in X]
    assert found == {"outputs": wanted, "files": ["1.ct"] * 3 + ["2.ct"] * 3 + ["3.ct"]}
    assert ok("decrypt f.lathe results/3.ct --key-path keys")["outputs"] == wanted[6:]
    assert (
        f"case 7: sum = {wanted[6]['sum']}\n"
        in lathe_command(*["decrypt", "f.lathe", "results", "--key-path", "keys"]).out
    )
    ok(f"encrypt f.lathe --key-path keys --input x=[3,1] -o one.ct {GOAL}")
    ok("evaluate f.lathe one.ct --input p=1 --key-path keys -o one.ct.out")
    assert ok("decrypt f.lathe one.ct.out --key-path keys") == {"outputs": expected(np.array([3, 1]), 1)}
    for way in ("--simulate", GOAL):
        assert ok(f"run f.lathe --inputs x.npy --input p=2 {way}")["outputs"] == wanted


def test_costs_are_also_given_for_each_case(made):
    report = made[0].report
    assert report.batch == 3
    assert 3 * report.per_case.predicted_seconds == pytest.approx(report.predicted_seconds)
    assert 3 * report.per_case.blind_rotations == report.blind_rotations
    assert "with 3 cases in a run" in lathe_command("compile", made[2] / "f.lathe").out


def test_the_last_run_is_filled_with_a_case_that_keeps_the_assumptions():
    gap = lathe.function(a=lathe.Int(0, 7), b=lathe.Int(0, 7))(lambda a, b: lathe.assume(a - b, 1, 7) % 3)
    program = lathe.compile(gap, batch=4, **QUICK)
    keys = program.keygen()
    results = program.evaluate(keys.evaluation, program.encrypt(keys, a=[7, 3, 5, 6, 2], b=1))
    assert program.decrypt(keys, results) == [0, 2, 1, 2, 1]
    for call in (program.simulate, lambda **values: program.encrypt(keys, **values)):
        with pytest.raises(lathe.InputError, match="assum"):
            call(a=[7, 3, 5, 6, 1], b=1)


def test_a_reusable_batch_keeps_its_count():
    step = lathe.function(n=lathe.Int(0, 7))(lambda n: (n + 3) % 8)
    program = lathe.compile(step, batch=2, reusable=True, **QUICK)
    keys = program.keygen()
    state = program.encrypt(keys, n=[0, 1, 7])
    for _ in range(2):
        state = program.evaluate(keys.evaluation, state)
    assert program.decrypt(keys, state) == [6, 7, 5]


def test_a_netlist_and_an_array_of_cases_without_a_batch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("and.blif").write_text(".model m\n.inputs a b\n.outputs y\n.names a b y\n11 1\n.end\n")
    Path("cases.json").write_text(json.dumps([{"a": at % 2, "b": at // 2 % 2} for at in range(5)]))
    assert ok(f"run and.blif --batch 4 --inputs cases.json {GOAL}")["outputs"] == [{"y": y} for y in (0, 0, 0, 1, 0)]
    np.save("a.npy", [1, 0, 1])
    assert ok("run and.blif --inputs a.npy --input b=1 --simulate")["outputs"] == [{"y": y} for y in (1, 0, 1)]
    assert (
        "several cases go in --inputs"
        in lathe_command(*["run", "and.blif", "--input", "a=a.npy", "--input", "b=1"]).err
    )
