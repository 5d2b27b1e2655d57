"""Times the trained models of ../shared/models in Lathe and in Concrete ML 1.9, on one thread, at 2^-40.

    python -m venv ../concrete-ml && ../concrete-ml/bin/pip install concrete-ml==1.9.0
    python benchmarks/models.py --python ../concrete-ml/bin/python [NAME ...]

The names are cancer_xgboost, fashion_mlp, fashion_mlp_1000 (a batch) and fashion_lenet. Lathe gets no other flag. Its
2^-40 covers a whole run; Concrete ML's is for each bootstrap. Its LeNet would take over an hour, so that time is scaled
from its MLP by its own estimate of their work. Accuracy is that of the quantized model on all test cases, and every
encrypted result is held to it. Times are CPU time. Exits with status 1 if a result is wrong or a goal is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import warnings
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from scoreboard import Scoreboard
from tfhe_rs_peer import add_peer_options, peer_from
from trials import WORKLOADS, cpu_time
from versus_concrete import ONE_THREAD

import lathe
from lathe.backend.machine import processor
from lathe.building import build, read_source
from lathe.compiler.frontends.models import ModelOptions
from lathe.compiler.graph import Graph, present
from lathe.compiler.graph.evaluation import evaluate_narrow
from lathe.compiler.graph.values import read_inputs
from lathe.compiler.options import Options
from lathe.errors import SaturationWarning
from lathe.optimizer.quantities import format_bytes, format_seconds

MODELS, PEER = WORKLOADS.parent / "models", WORKLOADS.parent / "peers" / "concrete_ml_models.py"
P_FAIL, COMPILE_LOOKUPS, ACCURACY_LOSS, FOREST_REQUEST = 2**-40, 2500, 0.01, 100_000


class Task(NamedTuple):
    file: str
    batch: int
    goal: float
    """How many times as fast as the peer a case should be."""


TASKS = {
    "cancer_xgboost": Task("cancer_xgboost.json", 1, 100),
    "fashion_mlp": Task("fashion_mlp.onnx", 1, 6),
    "fashion_mlp_1000": Task("fashion_mlp.onnx", 1000, 300),
    "fashion_lenet": Task("fashion_lenet.onnx", 1, 25),
}


def data_of(task: Task) -> tuple[Any, Any, Any, Any]:
    """Returns the calibration data, the test cases, their labels, and the float model's."""
    if task.file.startswith("cancer"):
        data = np.load(MODELS / "cancer.npz")
        return data["calibration"], data["features"], data["labels"], data["predictions"]
    import onnxruntime

    data = np.load(MODELS / "fashion.npz")
    calibration, cases = (np.float32(data[key] / 255) for key in ("calibration", "images"))
    [scores] = onnxruntime.InferenceSession(MODELS / task.file).run(None, {"image": cases})
    return calibration, cases, data["labels"], scores.argmax(axis=1)


def in_the_clear(graph: Graph, case: dict[str, Any]) -> Any:
    return present(graph.returns, evaluate_narrow(graph, read_inputs(graph.declared, case)), graph.output_scalings)


def label_of(result: Any) -> Any:
    return result["label"] if isinstance(result, dict) else result.argmax()


def flat(result: Any) -> list[float]:
    return np.hstack(list(result.values()) if isinstance(result, dict) else result).tolist()


def encrypted(program: lathe.Program, cases: list[dict[str, Any]]) -> tuple[float, int, list[Any]]:
    """Returns the least time of a run, the size of its request's file, and its results."""
    keys, times = program.keygen(threads=1), list[float]()
    [request] = program.encrypt(keys, cases)
    while sum(times) < 30 and len(times) < 3:  # The first run also expands the keys.
        start = cpu_time()
        results = program.evaluate(keys.evaluation, request, threads=1)
        times.append(cpu_time() - start)
    with TemporaryDirectory() as folder:
        request.save(path := Path(folder, "request"))
        return min(times), path.stat().st_size, program.decrypt(keys, [results])


@cache
def asked(python: Path, *arguments: str) -> dict[str, Any]:
    done = subprocess.run([python, PEER, *arguments], env=os.environ | ONE_THREAD, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr[-2000:])
    return json.loads(done.stdout.splitlines()[-1])


def by_the_peer(python: Path, name: str) -> tuple[float, float, str]:
    """Returns its seconds for a case, its accuracy, and a note on that time."""
    if name != "fashion_lenet":
        return asked(python, name)["seconds"], asked(python, name)["accuracy"], ""
    small, large = asked(python, "fashion_mlp"), asked(python, name, "--no-run")
    return small["seconds"] * large["complexity"] / small["complexity"], large["accuracy"], ", scaled"


def measure(name: str, python: Path | None, lookup: float, board: Scoreboard) -> None:
    task = TASKS[name]
    calibration, inputs, labels, predictions = data_of(task)
    start = time.process_time()
    graph = read_source(MODELS / task.file, model=ModelOptions(calibration, batch=task.batch))
    compiled = build(graph, None, None, {"p_fail": P_FAIL}, options=Options(batch=task.batch))
    compiling, program = time.process_time() - start, lathe.Program(compiled, {"p_fail": P_FAIL})
    cases = [dict.fromkeys(program.inputs, each) for each in inputs]
    expected = [in_the_clear(graph, each) for each in cases]
    accuracy, own = np.mean(list(map(label_of, expected)) == labels), np.mean(predictions == labels)
    seconds, size, results = encrypted(program, cases[: task.batch])
    seconds, peer = seconds / task.batch, ["", "", ""]
    if python:
        peer_seconds, peer_accuracy, note = by_the_peer(python, Path(task.file).stem)
        peer = [f"{peer_accuracy:.1%}", format_seconds(peer_seconds) + note, f"{peer_seconds / seconds:,.1f}×"]
        board.require(peer_seconds >= task.goal * seconds, f"{name} is under {task.goal}×")
    times = map(format_seconds, (compiling, program.report.per_case.predicted_seconds, seconds))
    board.row(f"`{name}`", f"{own:.1%}", f"{accuracy:.1%}", format_bytes(size), *times, *peer)
    board.require(list(map(flat, results)) == list(map(flat, expected[: task.batch])), f"{name} is wrong")
    board.require(accuracy >= own - ACCURACY_LOSS, f"{name} loses over a point of accuracy")
    board.require(compiling <= COMPILE_LOOKUPS * lookup, f"{name} takes {compiling / lookup:,.0f} lookups to compile")
    board.require(size < FOREST_REQUEST or name != "cancer_xgboost", f"the request of {name} is over 100 kB")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--python", type=Path, help="one that has Concrete ML; without it, no peer is timed")
    add_peer_options(parser)
    options, board = parser.parse_args(), Scoreboard()
    warnings.simplefilter("ignore", SaturationWarning)
    if unknown := set(options.names) - set(TASKS):
        parser.error(f"no model is named {min(unknown)}")
    lookup = peer_from(parser, options).lookup_seconds() if options.python else np.inf
    print(processor() + (f": one lookup of tfhe-rs takes {lookup * 1e3:.1f} ms." if options.python else ""))
    titles = ("Model", "Accuracy in floats", "Accuracy", "Request", "Compile", "Predicted", "A case")
    board.table(*titles, "Concrete ML's accuracy", "Its time", "Lathe is")
    for name in options.names or TASKS:
        measure(name, options.python, lookup, board)
    return board.status()


if __name__ == "__main__":
    sys.exit(main())
