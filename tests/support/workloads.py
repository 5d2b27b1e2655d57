"""The benchmark programs, which lie beside the repository and may be absent."""

import runpy
from functools import cache
from pathlib import Path

import pytest

WORKLOADS = Path(__file__).resolve().parents[3] / "shared" / "workloads"


@cache
def workloads(file="programs.py"):
    """The names that a workload file defines. Skips the test if the file is absent."""
    if not (WORKLOADS / file).exists():
        pytest.skip(f"{file} is not in ../shared/workloads")
    return runpy.run_path(str(WORKLOADS / file))
