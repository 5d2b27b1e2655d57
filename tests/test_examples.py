"""The worked numbers in docstrings, and the examples."""

import doctest
import importlib
import pkgutil
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lathe

ROOT = Path(__file__).resolve().parents[1]
NEED_MORE = ("__main__", "security.worker")
PROGRAMS = [path for path in sorted((ROOT / "examples").glob("*.py")) if not path.stem.startswith("own_")]
"""The others extend the optimizer, and have tests of their own."""


def test_docstrings_give_what_they_show():
    names = [module.name for module in pkgutil.walk_packages(lathe.__path__, "lathe.")]
    packages = ["lathe.backend", "lathe.compiler", "lathe.datasets", "lathe.optimizer"]
    for package in map(importlib.import_module, packages):  # An editable install keeps these apart.
        names += [module.name for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")]
    results = [doctest.testmod(importlib.import_module(name)) for name in set(names) if not name.endswith(NEED_MORE)]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 10


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_examples_simulate_to_their_plain_results(path):
    function, program, random = runpy.run_path(str(path))[path.stem], lathe.compile(path), np.random.default_rng(0)
    for _ in range(5):
        values = {name: random.integers(each.low, each.high + 1, each.shape) for name, each in program.inputs.items()}
        assert np.array_equal(program.simulate(**values), function(**values))


@pytest.mark.slow
def test_a_small_genome_study_gives_its_plain_results():
    sizes = "--people", "2", "--features", "40", "--selected", "5"
    command = [sys.executable, ROOT / "examples" / "genome" / "run.py", "--send", "packed-ggsw", *sizes]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, "2 of 2 people" in done.stdout) == (0, True), done.stderr
