"""Mutants of JSON graphs. One that is accepted is evaluated, then lowered and simulated, and the two must agree."""

import json
import runpy
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

import lathe
from benchmarks.checks.fuzzer.mutations import Mutator, Stored, donors_among, places
from benchmarks.checks.fuzzer.stored import SAMPLES
from benchmarks.checks.fuzzer.trial import MOST_ELEMENTS, Trial, random_inputs
from lathe.compiler.autotune.lowerings import lowerings
from lathe.compiler.frontends import dump_graph, load_graph, parse_graph
from lathe.compiler.graph import Graph, check_inputs, evaluate
from lathe.compiler.graph.arithmetic import ALONG_AXIS, ELEMENTWISE, REDUCTIONS
from lathe.compiler.options import Options
from lathe.compiler.program.simulator import simulate
from lathe.compiler.tfhe.codegen import Plan, generate_code
from lathe.compiler.tfhe.codegen.plan import UnfitError

LOWERING_SECONDS = 0.3
"""A graph may rightly take minutes to compile, so lowering is given up after this much CPU time."""


@lathe.function(m=lathe.Int(-2, 1, shape=(2, 2)), i=lathe.Int(0, 1))
def moves(m: Any, i: Any) -> Any:
    joined = np.concatenate([m.T, m @ [[1, 2], [0, -1]]], axis=1).reshape(8)
    return np.correlate(joined[::2], [1, -1]), m[i]


@lathe.function(x=lathe.Int(0, 3, shape=3), p=lathe.Int(1, 2, secret=False))
def folds(x: Any, p: Any) -> Any:
    total = lathe.assume(x.sum() * p, 0, 18)
    return {
        "a": lathe.table([3, 1, 4, 1])[np.sort(x)],
        "b": np.where(total > 4, x.max(), total // 3),
        "c": np.cumsum(x),
    }


def _sound_graphs() -> Iterator[Any]:
    wide = runpy.run_path(str(SAMPLES.parent / "support" / "wide.py"))["wide_program"]
    functions = [moves, folds] * 8 + [wide(seed, (1, 3, 5, 8)).function for seed in range(16)]
    yield from (json.loads(dump_graph(function.graph)) for function in functions)
    for path in sorted(SAMPLES.glob("version-*/*/program")):
        header = Stored.parse(path.read_bytes()).header
        yield from (holder for holder, key in places(header) if holder[key] == "lathe-graph" and holder["nodes"])


class GraphTarget:
    def __init__(self) -> None:
        self.samples = list(_sound_graphs())
        self.donors = donors_among(self.samples)
        self.donors["op"] = [*ELEMENTWISE, *REDUCTIONS, *ALONG_AXIS, "choose", *sorted(set(self.donors["op"]))]
        self.donors["value"].append({"shape": [2], "type": "int16", "base64": "LAH//w=="})
        self.donors |= {"outside": ["clamp"], "axes": [[0], [1, 0], [-1], []], "shape": [[], [0], [1], [2], [2, 2]]}

    def mutant(self, chance: Random) -> tuple[bytes, None]:
        graph, mutator = deepcopy(chance.choice(self.samples)), Mutator(chance, self.donors)
        for _ in range(chance.choice((1, 1, 2, 2, 4))):
            mutator.value(graph, chance.choice(("nodes", "nodes", "nodes", "inputs", None)))
        content = json.dumps(graph).encode()
        return mutator.content(content) if chance.random() < 0.05 else content, None

    def exercise(self, trial: Trial, path: Path, _: None) -> None:
        with trial.step("read"):
            graph = load_graph(path)
        if "read" not in trial.passed:
            return
        assert parse_graph(dump_graph(graph)) == graph, "it changed when it was written and read again"
        if graph.steps + sum(each.size for each in graph.inputs.values()) <= MOST_ELEMENTS:
            _run(trial, graph)


def _run(trial: Trial, graph: Graph) -> None:
    values = check_inputs(graph.inputs, random_inputs(graph.inputs, trial.chance))
    with trial.step("evaluate"):
        expected = evaluate(graph, values)
    with _for_at_most(LOWERING_SECONDS), suppress(UnfitError), trial.step("lower"):
        lowered = generate_code(trial.chance.choice(lowerings(graph, None, Options())).network(graph), Plan())
    if {"evaluate", "lower"} <= trial.passed:
        found = simulate(lowered, values)
        assert all(np.array_equal(found[name], expected[name]) for name in expected), "it was lowered wrongly"
        trial.passed.add("simulate")


class _OutOfTime(BaseException):
    pass


@contextmanager
def _for_at_most(seconds: float) -> Iterator[None]:
    def stop(*_: object) -> None:
        raise _OutOfTime

    signal.signal(signal.SIGPROF, stop)
    with suppress(_OutOfTime):
        signal.setitimer(signal.ITIMER_PROF, seconds, seconds)  # Again, if a finalizer swallows it.
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
