"""Runs a large workload in a process of its own, so that its peak memory can be measured."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import lathe
from benchmarks.runner.timing import Trial
from benchmarks.workloads import applications, networks
from lathe.backend.machine import peak_memory

LEAST_SECONDS = 3
"""A program is run again until its runs have taken this long in all."""


class Run(NamedTuple):
    method: str
    seconds: float
    peak_bytes: int
    """It includes compiling the program and making its keys."""
    right: bool


def run_apart(name: str, **settings: Any) -> Run:
    """Compiles an application or a network with those settings, and runs it encrypted on random inputs."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_run, name, settings).result()


def _run(name: str, settings: dict[str, Any]) -> Run:
    function = (vars(applications) | vars(networks))[name]
    trial = Trial(lathe.compile(function, **settings), function.__wrapped__)
    seconds, report = trial.repeat(LEAST_SECONDS), trial.program.report
    method = ", ".join(report.patterns) if report.scheme == "tfhe" else {"bgv": "BGV"}.get(report.scheme, report.scheme)
    return Run(method or "linear operations", seconds, peak_memory(), trial.right)
