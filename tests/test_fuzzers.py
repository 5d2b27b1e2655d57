"""A short seeded run of benchmarks/fuzz, and proof that it notices faults."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

FUZZ = Path(__file__).resolve().parents[1] / "benchmarks" / "fuzz"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the fuzzer's limits on memory need Linux")


def fuzz(*arguments, setup=""):
    script = f"import os, runpy, lathe\n{setup}\nrunpy.run_path({str(FUZZ)!r}, run_name='__main__')"
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=False)


def test_mutants_get_as_far_as_evaluation_and_none_is_a_fault():
    done = fuzz("--mutants", "120")
    assert done.returncode == 0, done.stdout + done.stderr
    evaluated = [int(count) for count in re.findall(r"evaluate (\d+)", done.stdout)]
    assert len(evaluated) == 4
    assert min(evaluated) >= 5


@pytest.mark.parametrize(
    ("fault", "report"), [("bytearray(2**31)", "MemoryError"), ("os.abort()", "the worker ended with -6")]
)
def test_a_wild_allocation_or_a_crash_is_reported_and_its_mutant_kept(fault, report, tmp_path):
    setup = f"load = lathe.load\nlathe.load = lambda path: {fault} if path.name == 'mutant' else load(path)"
    done = fuzz("keys", "--mutants", "1", "--seed", "7", "--keep", tmp_path, setup=setup)
    assert (done.returncode, f"keys-7: {report}" in done.stdout) == (1, True), done.stdout + done.stderr
    assert (tmp_path / "keys-7").read_bytes().startswith(b"\x89LATHE")
