"""Separate inputs, through `run`, the stages and Python."""

import warnings

import numpy as np
import pytest
from support.commands import lathe_command
from support.toys import toy_program

import lathe

pytestmark = pytest.mark.filterwarnings("ignore:.*not as secure")

product = lathe.function(x=lathe.Int(0, 3), y=lathe.Int(0, 3, secret=False))(lambda x, y: x * x * y)
CASES = [(number % 4, number % 3) for number in range(11)]
EXPECTED = [{"out": x * x * y} for x, y in CASES]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toy_program(product.graph).save("program")
    (tmp_path / "cases.csv").write_text("x,y\n" + "".join(f"{x},{y}\n" for x, y in CASES))
    return tmp_path


@pytest.mark.parametrize("way", ["--simulate", "--allow-insecure"])
def test_run_gives_a_result_for_each_row(folder, way):
    assert lathe_command("run", "program", "--inputs", "cases.csv", way, "--json").json["outputs"] == EXPECTED
    assert "case 11: out = 4\n" in lathe_command("run", "program", "--inputs", "cases.csv", way).out


def test_the_stages_pass_folders(folder):
    assert lathe_command("keygen", "program", "-o", "keys", "--allow-insecure").status == 0
    encrypt = "encrypt", "program", "--key-path", "keys", "--allow-insecure", "--inputs", "cases.csv", "-o"
    assert lathe_command(*encrypt, "inputs").status == 0
    assert lathe_command("evaluate", "program", "inputs", "--key-path", "keys", "-o", "results").status == 0
    found = lathe_command("decrypt", "program", "results", "--key-path", "keys", "--json").json
    assert found["outputs"] == EXPECTED
    assert found["files"][::10] == ["01.ct", "11.ct"]
    assert "already holds .ct files" in lathe_command(*encrypt, "results").err
    assert "it is a file" in lathe_command(*encrypt, "cases.csv").err
    assert "no .ct file" in lathe_command("decrypt", "program", "keys", "--key-path", "keys").err


def test_python_takes_a_list():
    program = lathe.Program(toy_program(product.graph))
    keys = program.keygen(allow_insecure=True)
    results = program.evaluate(keys.evaluation, [program.encrypt(keys, x=x, y=y) for x, y in CASES])
    assert [{"out": program.decrypt(keys, each)} for each in results] == EXPECTED
    assert program.evaluate(keys.evaluation, []) == []


def test_python_takes_values_with_one_more_leading_axis():
    program = lathe.Program(toy_program(product.graph))
    assert program.simulate(x=[1, 2, 3], y=2) == [2, 8, 18]
    assert program.simulate(x=[3], y=[1]) == [9]
    keys = program.keygen(allow_insecure=True)
    runs = program.encrypt(keys, x=[1, 2, 3], y=[3, 2, 1])
    assert program.decrypt(keys, program.evaluate(keys.evaluation, runs)) == [3, 8, 9]
    for message, x in {"different numbers of cases: 2 and 3": [1, 2], "case 2: input x is 4": [1, 4, 1]}.items():
        with pytest.raises(lathe.InputError, match=message):
            program.simulate(x=x, y=[1, 1, 1])


def test_a_missing_input_gets_advice(folder):
    assert lathe_command("run", "program").err.startswith("no value for inputs x, y\nGive each input as --input NAME=")


def test_compile_says_what_it_wrote(folder):
    *_, program, client = lathe_command("compile", "program", "-o", "copy", "--client", "client").out.splitlines()
    assert program.startswith("wrote copy (") and client.startswith("wrote client (")
    assert lathe_command("compile", "program").err.endswith("the program was not saved; to keep it, give -o FILE\n")
    assert "wrote" not in lathe_command("compile", "program", "-o", "copy", "--show", "program").out


def test_run_leaves_the_filters_of_warnings_alone():
    """They belong to the whole process, so two threads that each set and restore them can leave them set."""

    class Watched:
        def __array__(self, *_, **__):
            seen.append(list(warnings.filters))
            return np.array([1, 3])

    program, seen = lathe.compile(product), []
    assert program.run(x=Watched(), y=2) == [2, 18]
    assert seen[0] == warnings.filters
