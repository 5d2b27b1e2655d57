"""A short seeded run of the benchmarks' fuzzer, and proof that it notices faults."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the fuzzer's limits on memory need Linux")


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True, check=False)


def test_mutants_get_as_far_as_evaluation_and_none_is_a_fault():
    done = python("-m", "benchmarks", "fuzz", "--count", "120")
    assert done.returncode == 0, done.stdout + done.stderr
    evaluated = [int(count) for count in re.findall(r"evaluate (\d+)", done.stdout)]
    assert len(evaluated) == 4
    assert min(evaluated) >= 5


@pytest.mark.parametrize(
    ("fault", "report"), [("bytearray(2**31)", "MemoryError"), ("os.abort()", "the worker ended with -6")]
)
def test_a_wild_allocation_or_a_crash_is_reported_and_its_mutant_kept(fault, report, tmp_path):
    script = f"""
import os, pathlib, sys, lathe
from benchmarks.checks.fuzz import Options, measure
load = lathe.load
lathe.load = lambda path: {fault} if path.name == "mutant" else load(path)
[row] = measure("keys", Options(seed=7, count=1, keep=pathlib.Path(sys.argv[1])))
sys.exit(not row.right)
"""
    done = python("-c", script, tmp_path)
    assert (done.returncode, f"keys-7: {report}" in done.stdout) == (1, True), done.stdout + done.stderr
    assert (tmp_path / "keys-7").read_bytes().startswith(b"\x89LATHE")
