"""Times MNIST inference in the stages of HomomorphicEncryption.org's suite (fhe-benchmarking/ml-inference).

    pip install mlxtend
    python benchmarks/mnist.py [single|small|medium|large ...] [--threads T]

Those sizes are batches of 1, 100, 1,000 and 10,000 images. It trains a network of the suite's shape, 784-128-64-10 with
ReLU, on 4,000 of the 5,000 images that mlxtend ships, and draws its inputs from the other 1,000, which repeat in the
largest batch. The label is computed encrypted. Each stage reads and writes files, and is timed by the clock. This is no
submission: the suite has other images, and starts a process for each stage. Exits with status 1 if an encrypted label
is not the simulated one.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from mlxtend.data import mnist_data
from scoreboard import Scoreboard
from sklearn.neural_network import MLPClassifier

import lathe
from lathe.optimizer.quantities import format_bytes, format_seconds

SIZES = {"single": 1, "small": 100, "medium": 1000, "large": 10_000}
TRAINING, CALIBRATION, P_FAIL = 4000, 1000, 2**-40


def measure(model: Any, data: tuple[Any, Any], batch: int, threads: int, folder: Path) -> tuple[dict[str, str], bool]:
    """Returns the figures by name, and whether every encrypted label is the simulated one."""
    found, (pixels, labels) = dict[str, str](), data

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        found[name] = format_seconds(time.perf_counter() - start)

    def size(name: str, path: Path) -> None:
        found[name] = format_bytes(path.stat().st_size)

    with stage("Compilation"):
        calibration = pixels[:CALIBRATION] / 255
        program = lathe.compile(
            model, calibration=calibration, keep=["label"], batch=batch, threads=threads, p_fail=P_FAIL
        )
        program.client.save(folder / "client")
    start, client = time.perf_counter(), lathe.load(folder / "client", p_fail=P_FAIL)
    with stage("Key generation"):
        keys = client.keygen(threads=threads)
        keys.evaluation.save(folder / "keys")
    size("Public and evaluation keys", folder / "keys")
    with stage("Encrypted model preprocessing"):
        evaluation = lathe.load(folder / "keys")
    with stage("Input generation"):
        chosen = TRAINING + np.resize(np.random.default_rng(3).permutation(len(pixels) - TRAINING), batch)
    with stage("Input preprocessing"):
        cases = [{"X": each / 255} for each in pixels[chosen]]
    with stage("Input encryption"):
        client.encrypt(keys, cases)[0].save(folder / "input")
    size("Encrypted input", folder / "input")
    with stage("Encrypted computation"):
        results = program.evaluate(evaluation, lathe.load(folder / "input"), threads=threads, compress=True)
        results.save(folder / "results")
    size("Encrypted results", folder / "results")
    with stage("Result decryption"):
        decrypted = client.decrypt(keys, [lathe.load(folder / "results")])
    with stage("Result postprocessing"):
        predicted = np.array(decrypted)
    found["Total latency"] = format_seconds(time.perf_counter() - start)
    found["Encrypted model's accuracy"] = f"{np.mean(predicted == labels[chosen]):.1%}"
    found["Float model's accuracy"] = f"{model.score(pixels[chosen] / 255, labels[chosen]):.1%}"
    return found, decrypted == program.simulate(cases)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sizes", nargs="*", default=["single", "small", "medium"], metavar="SIZE")
    parser.add_argument("--threads", type=int, default=1)
    options, board, columns = parser.parse_args(), Scoreboard(), []
    if unknown := set(options.sizes) - set(SIZES):
        parser.error(f"no size is named {min(unknown)}")
    pixels, labels = mnist_data()
    order = np.random.default_rng(0).permutation(len(pixels))
    pixels, labels = pixels[order], labels[order]
    with warnings.catch_warnings(action="ignore"):
        model = MLPClassifier((128, 64), max_iter=30, random_state=0).fit(pixels[:TRAINING] / 255, labels[:TRAINING])
    for name in options.sizes:
        with TemporaryDirectory() as folder:
            found, is_right = measure(model, (pixels, labels), SIZES[name], options.threads, Path(folder))
        columns.append(found)
        board.require(is_right, f"the {name} batch has a wrong label")
    board.table("", *(f"{name}: {SIZES[name]:,}" for name in options.sizes))
    for title in columns[0]:
        board.row(title, *(each[title] for each in columns))
    return board.status()


if __name__ == "__main__":
    sys.exit(main())
