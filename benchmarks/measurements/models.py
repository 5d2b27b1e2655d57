"""This benchmark runs three trained models in Lathe and in Concrete ML: 50 boosted trees on the Wisconsin diagnostic
data, and a multilayer perceptron (MLP) and LeNet-5 on Fashion-MNIST. The case `fashion_mlp_1000` is a batch of 1,000
images. Lathe's failure probability of 2^-40 covers a whole run, and Concrete ML's is for each bootstrap.

Accuracy is that of the quantized model on all the test cases, and its goal is one point below the float model's. Every
encrypted result must equal the quantized model's. Concrete ML's LeNet would take about an hour, so its time is
**scaled** from its MLP by its own estimate of their work. To install the peer, run `pip install concrete-ml==1.9.0` in
an environment of its own.
"""

import warnings
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

import lathe
from benchmarks.peers.interpreters import answer, script
from benchmarks.peers.tfhe_rs import peer_lookup
from benchmarks.runner.cases import Options, cases_of, outside
from benchmarks.runner.goals import at_least, at_most
from benchmarks.runner.tables import Row
from benchmarks.runner.timing import Trial, timed
from lathe.building import build, read_source
from lathe.compiler.frontends.models import ModelOptions
from lathe.compiler.graph import Graph, present
from lathe.compiler.graph.evaluation import evaluate_narrow
from lathe.compiler.graph.values import read_inputs
from lathe.compiler.options import Options as CompilerOptions
from lathe.optimizer.quantities import format_bytes, format_seconds

GOAL, COMPILE_LOOKUPS, ACCURACY_LOSS = {"p_fail": 2**-40}, 2500, 0.01


class Task(NamedTuple):
    file: str
    batch: int
    speed_up: float
    most_request_bytes: int | None = None


TASKS = {
    "cancer_xgboost": Task("cancer_xgboost.json", 1, 100, 100_000),
    "fashion_mlp": Task("fashion_mlp.onnx", 1, 6),
    "fashion_mlp_1000": Task("fashion_mlp.onnx", 1000, 300),
    "fashion_lenet": Task("fashion_lenet.onnx", 1, 25),
}


def data_of(model: Path) -> tuple[Any, Any, Any, Any]:
    """Returns the calibration data, the test cases, their labels, and the labels that the float model gives."""
    if model.name.startswith("cancer"):
        data = np.load(model.with_name("cancer.npz"))
        return data["calibration"], data["features"], data["labels"], data["predictions"]
    import onnxruntime

    data = np.load(model.with_name("fashion.npz"))
    calibration, cases = (np.float32(data[key] / 255) for key in ("calibration", "images"))
    [scores] = onnxruntime.InferenceSession(model).run(None, {"image": cases})
    return calibration, cases, data["labels"], scores.argmax(axis=1)


def in_the_clear(graph: Graph, case: dict[str, Any]) -> Any:
    """Evaluates the quantized model before it is compiled, which is also far faster than simulating the program."""
    return present(graph.returns, evaluate_narrow(graph, read_inputs(graph.declared, case)), graph.output_scalings)


def request_bytes(program: lathe.Program, keys: lathe.Keys, cases: list[dict[str, Any]]) -> int:
    with TemporaryDirectory() as folder:
        program.encrypt(keys, cases)[0].save(path := Path(folder, "request"))
        return path.stat().st_size


def time_peer(model: Path, options: Options) -> dict[str, Any]:
    command = *script(options.concrete_ml, "--concrete-ml", "concrete_ml_models"), model.parent
    if model.stem != "fashion_lenet":
        return answer(*command, model.stem)
    small, large = answer(*command, "fashion_mlp"), answer(*command, model.stem, "--no-run")
    return large | {"seconds": small["seconds"] * large["complexity"] / small["complexity"], "note": ", scaled"}


def measure(name: str, options: Options) -> Iterator[Row]:
    warnings.simplefilter("ignore", lathe.SaturationWarning)
    task = TASKS[name]
    model = outside("models") / task.file
    peer, unit = time_peer(model, options), peer_lookup(options)
    calibration, inputs, labels, predictions = data_of(model)
    graph, reading = timed(lambda: read_source(model, model=ModelOptions(calibration, batch=task.batch)))
    compiled, building = timed(lambda: build(graph, None, None, GOAL, options=CompilerOptions(batch=task.batch)))
    program = lathe.Program(compiled, GOAL)
    cases, keys = [dict.fromkeys(program.inputs, each) for each in inputs], program.keygen()
    results = (in_the_clear(graph, each) for each in cases)
    accuracy = np.mean([each["label"] if isinstance(each, dict) else each.argmax() for each in results] == labels)
    trial, own = Trial(program, lambda **case: in_the_clear(graph, case), keys), np.mean(predictions == labels)
    while len(trial.times) < 3 and sum(trial.times) < 10:
        trial.run(cases[: task.batch])
    cells = {
        "Model": f"`{name}`",
        "Accuracy in floats": f"{own:.1%}",
        "Lathe's accuracy": at_least(accuracy, own - ACCURACY_LOSS, "{:.1%}".format),
        "Request": at_most(request_bytes(program, keys, cases[: task.batch]), task.most_request_bytes, format_bytes),
        "Compile time": format_seconds(reading + building),
        "In peer lookups": at_most((reading + building) / unit, COMPILE_LOOKUPS),
        "Lathe, for one case": format_seconds(trial.seconds / task.batch),
        "The peer's accuracy": f"{peer['accuracy']:.1%}",
        "Concrete ML": format_seconds(peer["seconds"]) + peer.get("note", ""),
        "Speed-up": at_least(peer["seconds"] * task.batch / trial.seconds, task.speed_up),
    }
    yield Row(cells, trial.right, peer["peer"])


CASES = cases_of(measure, TASKS)
