import re

import pytest

from lathe.compiler.frontends import load_graph
from lathe.compiler.graph import evaluate
from lathe.errors import InputError

ONE = "import lathe\n@lathe.function(x=lathe.Int(0, 3))\ndef first(x):\n    return x + 1\n"
TWO = ONE + "second = lathe.function(x=lathe.Int(0, 3))(lambda x: x + 2)\n"


def load(folder, text, suffix=""):
    (folder / "source.py").write_text(text)
    return load_graph(f"{folder / 'source.py'}{suffix}")


@pytest.mark.parametrize(("text", "suffix", "name", "result"), [(ONE, "", "first", 1), (TWO, ":second", "second", 2)])
def test_a_function_is_found_by_name_or_by_being_alone(tmp_path, text, suffix, name, result):
    graph = load(tmp_path, text, suffix)
    assert (graph.name, evaluate(graph, {"x": 0})["out"]) == (name, result)


def test_a_file_runs_as_a_module_with_its_prints_on_standard_error(tmp_path, capsys):
    (tmp_path / "lathe_test_neighbour.py").write_text("STEP = 5\n")
    text = "from lathe_test_neighbour import STEP\nprint('loading')\nassert __name__ != '__main__'\n"
    graph = load(tmp_path, text + ONE.replace("return x + 1", "return print('tracing') or x + STEP"))
    assert evaluate(graph, {"x": 1})["out"] == 6
    assert capsys.readouterr() == ("", "loading\ntracing\n")


@pytest.mark.parametrize(
    ("text", "suffix", "message"),
    [
        (TWO, "", "write source.py:NAME with one of first, second"),
        (TWO, ":third", "no function 'third'; it has first, second"),
        (TWO, ":lathe", "lathe in source.py is not decorated"),
        ("", "", "has no function decorated"),
        (ONE + "def (:\n", "", "source.py:5: SyntaxError: invalid syntax\n    def (:"),
        (ONE + "1 // 0\n", "", "source.py:5: ZeroDivisionError"),
        (ONE + "raise SystemExit(3)\n", "", "source.py:5: SystemExit: 3"),
        (ONE.replace("0, 3", "3, 0"), "", "source.py:2: the range 3..0 is empty"),
        (ONE.replace("x + 1", "y"), "", "source.py:4: NameError: name 'y' is not defined\n    return y"),
        (ONE.replace("return x + 1", "raise SystemExit"), "", "source.py:4: SystemExit"),
        (ONE.replace("x + 1", "first(x)"), "", "source.py:4: RecursionError"),
    ],
)
def test_problems_in_a_file_get_one_message(tmp_path, text, suffix, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(tmp_path, text, suffix)


@pytest.mark.parametrize("name", ["absent.py:f", "absent.json", "."])
def test_a_file_that_cannot_be_read(tmp_path, name):
    with pytest.raises(InputError, match="cannot read"):
        load_graph(tmp_path / name)
