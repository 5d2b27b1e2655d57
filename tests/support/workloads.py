"""The programs of benchmarks/workloads."""

from importlib import import_module


def workloads(file="programs.py"):
    """The names that a workload file defines."""
    return vars(import_module(f"benchmarks.workloads.{file.removesuffix('.py')}"))
