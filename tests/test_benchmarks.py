"""The benchmarks' runner, and the page that it generates."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.runner import page, results
from benchmarks.runner.catalog import BENCHMARKS
from benchmarks.runner.goals import at_least, at_most
from benchmarks.runner.tables import Row, summary

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture
def clone(tmp_path):
    """A copy of the benchmarks, with nothing beside it."""
    shutil.copytree(ROOT / "benchmarks", tmp_path / "clone" / "benchmarks", ignore=shutil.ignore_patterns("target"))
    (tmp_path / "clone" / "docs").mkdir()
    return tmp_path / "clone"


def runner(folder, *arguments):
    return subprocess.run([sys.executable, "-m", "benchmarks", *arguments], cwd=folder, capture_output=True, text=True)


def test_the_page_is_what_the_stored_results_give():
    assert page.FILE.read_text("utf-8") == page.page(results.load()), "run `python -m benchmarks --page`"


def test_every_benchmark_loads_and_has_the_cases_that_are_stored():
    cases = {(name, case) for name, each in BENCHMARKS.items() for case in each.cases()}
    assert {(each.benchmark, each.case) for each in results.load()} <= cases


def test_a_missed_goal_or_a_wrong_result_is_a_fault():
    assert Row({"Program": "p", "Speed-up": at_least(3, 3), "Lookups": at_most(200, 200)}).faults == []
    assert Row({"Program": "p", "Speed-up": at_least(2.9, 3), "Lookups": at_most(201, 200)}, right=False).faults == [
        "p: Speed-up is 2.9× (goal 3×, **missed**)",
        "p: Lookups is 201 (limit 200, **missed**)",
        "p: a result is wrong",
    ]
    assert [summary([Row({}, ratio=2), Row({}, ratio=8)], goal).met for goal in (3.9, 4.1)] == [True, False]


def test_a_finished_case_replaces_its_row_and_one_without_its_files_is_skipped(clone):
    done = runner(clone, "mapping:mono", "patterns:ks-pbs", "--write")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Skipped mapping:mono, because ../shared/circuits does not exist." in done.stdout
    old, new = results.load(), results.load(clone / "benchmarks" / "results.jsonl")
    assert {(after.benchmark, after.case) for before, after in zip(old, new, strict=True) if before != after} <= {
        ("patterns", "ks-pbs")
    }
    [printed] = (line for line in done.stdout.splitlines() if line.startswith("| `ks-pbs`"))
    assert printed in (clone / "docs" / "benchmarks.md").read_text("utf-8")


def test_a_crash_or_a_wrong_result_fails_and_loses_no_other_case(clone):
    (clone / "benchmarks" / "measurements" / "adders.py").write_text(
        "import os\n"
        "from benchmarks.runner.tables import Row\n"
        "CASES = {'crash': lambda _: os._exit(1), 'wrong': lambda _: [Row({'A': 1}, False)]}\n"
        "CASES['right'] = lambda _: [Row({'A': 2})]\n"
    )
    done = runner(clone, "adders", "--write")
    assert (done.returncode, done.stdout.count("Failed in adders")) == (1, 2)
    stored = results.load(clone / "benchmarks" / "results.jsonl")
    assert [each.row.cells for each in stored if each.benchmark == "adders"] == [{"A": "2"}]
