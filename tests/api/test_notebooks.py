"""Python's names for what the commands do, and how their answers print, show and plot."""

import json
import pydoc
import tomllib
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from support.commands import lathe_command

import lathe

ROOT = Path(__file__).resolve().parents[2]
SCORE, LOOKUPS = ROOT / "examples" / "score.py", ROOT / "examples" / "lookups.json"
MARKUP = "<img src=x onerror=alert(1)>&amp;[bold]$x$"
KEY = {"dimension": 1024, "modulus": "2^27", "deviation": 3.19, "secret": "ternary"}


class Page(HTMLParser):
    def __init__(self, answer):
        super().__init__()
        self.tags, self.words = set(), []
        self.feed(answer._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.words += data.split()


def assert_shown_as(answer, *command):
    assert f"{answer}\n" == lathe_command(*command).out
    assert Page(answer).words == str(answer).split() and "table" in Page(answer).tags


@pytest.fixture(scope="module")
def program():
    return lathe.compile(SCORE, scheme="tfhe")


def test_a_report_and_the_audits_of_a_program_print_as_the_commands_do(program, tmp_path):
    program.save(file := tmp_path / "score.lathe")
    program.client.save(client := tmp_path / "score.client")
    assert_shown_as(program.report, "compile", file)
    assert_shown_as(lathe.check(file), "check", file)
    assert_shown_as(lathe.check(client), "check", client)


def test_the_optimizers_answers_print_as_the_commands_do():
    assert_shown_as(lathe.optimize(np.int64(3), 2), "optimize", "--precision", 3, "--norm", 2)
    assert_shown_as(lathe.check(**KEY), "check", *(f"--{name}={value}" for name, value in KEY.items()))
    found = lathe.optimize(graph=LOOKUPS, max_keys=1)
    assert_shown_as(found, "optimize", "--graph", LOOKUPS, "--max-keys", 1)
    assert lathe.plot(found).axes[1].get_title() == "Branch and bound"


def test_a_warning_prints_with_its_set():
    assert str(lathe.optimize(2, target="paper")).splitlines()[-1].startswith("warning: the target paper")


def test_a_front_is_a_list_that_prints_and_plots():
    found = lathe.front(2, pattern="ks-pbs", bounds={"ks_level": range(2, 5)})
    assert_shown_as(found, "front", "--precision", 2, "--pattern", "ks-pbs", "--bound", "ks_level=2..4")
    assert isinstance(figure := lathe.plot(found), Figure) and figure._repr_png_().startswith(b"\x89PNG")
    assert list(figure.axes[0].lines[0].get_xdata()) == [each.evaluation_key_bytes for each in found]


@pytest.mark.parametrize("precision", [range(2, 5, 2), [4, 2], np.array([2, 4]), "2,4..4"])
def test_curves_take_ranges_and_lists(precision):
    found = lathe.curve(precision, np.array([3]), pattern="ks-pbs")
    assert [point.precision for point in found] == [2, 4]
    assert_shown_as(found, "curve", "--precision", "2,4", "--norm", 3, "--pattern", "ks-pbs")


def test_an_explanation_has_the_lines_of_a_compiled_programs_source(program):
    found = lathe.explain(program)
    assert_shown_as(found, "explain", SCORE, "--scheme", "tfhe")
    drawn = {text.get_text() for text in lathe.plot(found).axes[0].texts}
    assert found.lines[0].text in SCORE.read_text() and found.lines[0].source in drawn


def test_a_trace_is_the_commands_graph_and_compiles(tmp_path):
    assert str(lathe.trace(SCORE)) == lathe_command("trace", SCORE).out
    traced = lathe.trace(lathe.function(x=lathe.Int(0, 3, shape=3))(lambda x: x * x % 3))
    traced.save(tmp_path / "graph.json")
    for source in (traced, tmp_path / "graph.json"):
        program = lathe.compile(source, output_ranges={"out": range(4)})
        assert program.simulate(x=range(1, 4)).tolist() == [1, 1, 0]
    assert [each.tolist() for each in program.run([{"x": [0, 1, 2]}, {"x": [3, 3, 2]}])] == [[0, 1, 1], [0, 0, 1]]
    (tmp_path / "notes.json").write_text("{}")
    with pytest.raises(lathe.InputError, match=r"notes\.json"):
        traced.save(tmp_path / "notes.json")


def test_a_users_text_stays_text(tmp_path):
    graph = json.loads(str(lathe.trace(lathe.function(x=lathe.Int(0, 3))(lambda x: x * x % 3))))
    (file := tmp_path / "graph.json").write_text(json.dumps(graph | {"name": MARKUP}))
    lookups = {"lookups": {MARKUP: {"precision": 2}}}
    for answer in (lathe.compile(file).report, lathe.optimize(graph=lookups)):
        assert MARKUP in str(answer) and MARKUP in " ".join(Page(answer).words) and "img" not in Page(answer).tags


def test_a_set_is_timed_and_its_noise_measured():
    chosen = lathe.optimize(1, pattern="ks-pbs", p_fail="2^-40")
    timed, measured = lathe.bench(chosen, batch=2, threads=1), lathe.noise(chosen, samples=96, key_sets=1, threads=1)
    assert timed.correct and timed.evaluation_key_bytes == chosen.evaluation_key_bytes and "per lookup" in str(timed)
    assert measured.measured_log2_std == pytest.approx(measured.predicted_log2_std, abs=1)
    assert f"2^{measured.measured_log2_std:.2f}" in Page(measured).words


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lathe.plot([1]), "plot takes what lathe.curve"),
        (lambda: lathe.bench(4), "give a ParameterSet"),
        (lambda: lathe.noise("set.json", samples=0), "samples: must be an integer from 1"),
        (lambda: lathe.calibrate(rounds=0), "rounds: must be an integer from 1"),
        (lambda: lathe.curve(range(0)), "precision: it is empty"),
        (lambda: lathe.explain([SCORE, SCORE]), "give one source"),
        (lambda: lathe.compile(SCORE, sheme="bgv"), "sheme: there is no such setting here; did you mean scheme"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(lathe.InputError, match=message):
        call()


def test_help_shows_each_option_with_its_type_and_default():
    shown = pydoc.render_doc(lathe.compile, renderer=pydoc.plaintext)
    assert "security: float = 128" in shown and "digit_bits: int | None = None" in shown and "**" not in shown


def test_the_version_is_the_projects():
    assert lathe.__version__ == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert lathe_command("--version").out == f"lathe {lathe.__version__}\n"
