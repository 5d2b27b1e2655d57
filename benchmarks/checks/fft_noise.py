"""This check measures the floating-point error of a blind rotation, on each instruction set that the processor has,
and divides its variance by the model's. The bootstrap key has no noise and encrypts zeros, so a rotation should leave
the phase of its table as it is. All that changes it is the error of the transforms.

It fails if the model is significantly under a measurement, or more than 25% over one. The second table has the
constants of `LatheNoise` as they are shipped, and as they fit this run from above. Run it after changing a transform.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from benchmarks.runner.cases import Options
from benchmarks.runner.goals import within_errors
from benchmarks.runner.tables import Row
from lathe.backend import _native
from lathe.backend.machine import thread_count
from lathe.optimizer.noise_models import LatheNoise
from lathe.optimizer.point import Floats, Gadget, Point

LEAST_RATIO = 0.75
NO_NOISE = ("gaussian", -128.0)
KEYS, SAMPLES_PER_KEY = 100, 32


@dataclass(frozen=True)
class Shape:
    k: int
    N: int
    base_log: int
    level: int
    n: int = 4
    """Each step adds the same error, so a few are enough, unless the accumulator's drift matters."""

    def predicted(self, model: LatheNoise) -> float:
        x = Point(n=self.n, k=self.k, N=self.N)
        return self.n * float(model.external_product(x, Gadget(self.base_log, self.level), selected=0)[2])


SHAPES = (
    *(Shape(1, 2**log2_size, 23, 1) for log2_size in range(8, 16)),
    *(Shape(1, size, 15, 2) for size in (512, 2048, 8192)),
    *(Shape(k, size, 20, 1) for k, size in ((2, 256), (6, 256), (3, 512), (4, 512), (2, 1024), (2, 2048), (4, 4096))),
    Shape(4, 256, 12, 3),
    Shape(2, 1024, 9, 4),
    Shape(1, 2048, 11, 3),
    Shape(1, 2048, 4, 6),
    Shape(1, 256, 2, 12),
    Shape(1, 256, 1, 2, n=512),
)


def mean_square(machine: _native.Machine, shape: Shape, random: np.random.Generator) -> float:
    """Measures the error under one new key."""
    small, large = (
        _native.SecretKey.from_bits(np.zeros(shape.n, np.uint8)),
        _native.SecretKey.generate(shape.k * shape.N),
    )
    spec = _native.KeySpec("bootstrap", shape.n, (shape.k, shape.N), (shape.base_log, shape.level), False, 1)
    key = spec.expand(machine, *spec.generate(machine, small, large, *NO_NOISE))
    table = random.integers(2**53, size=(1, (shape.k + 1) * shape.N), dtype=np.uint64) << np.uint64(11)
    inputs = random.integers(2**64, size=(SAMPLES_PER_KEY + 1, shape.n + 1), dtype=np.uint64)
    inputs[0] = inputs[:, -1] = 0  # The first takes no step, and so gives the exact phase.
    rows = np.arange(len(inputs), dtype=np.uint32)
    outputs = _native.bootstrap(machine, key, (inputs, rows), (shape.N, False, 1, 0, 1), table, 0 * rows)
    phases = large.phases(machine, outputs.reshape(len(inputs), -1))
    return float(np.mean(((phases[1:] - phases[0]).view(np.int64) / 2.0**64) ** 2))


def fitted(model: LatheNoise, ratios: Floats, errors: Floats) -> LatheNoise:
    """Fits the noisiest instruction set, and raises the fit to within one standard error of every measurement."""
    floor, stage, row = (
        np.array([shape.predicted(LatheNoise(*constants)) / shape.predicted(model) for shape in SHAPES])
        for constants in ((0, 0), (1, 0), (0, 1))
    )
    terms = np.column_stack([stage - floor, row - floor])
    constants, _ = nnls(terms, ratios[:, ratios.mean(axis=0).argmax()] - floor)
    constants *= max(1, (((ratios - errors).max(axis=1) - floor) / (terms @ constants)).max())
    return LatheNoise(*(round(float(constant), 3) for constant in constants))


def measure(options: Options) -> Iterator[Row]:
    model, random, keys = LatheNoise(), np.random.default_rng(options.seed), max(options.count or KEYS, 2)
    machines = {name: _native.Machine(thread_count(None), name) for name in _native.instruction_sets()}
    ratios = np.array(
        [
            [
                [mean_square(machine, shape, random) / shape.predicted(model) for _ in range(keys)]
                for machine in machines.values()
            ]
            for shape in SHAPES
        ]
    )
    means, errors = ratios.mean(axis=2), ratios.std(axis=2, ddof=1) / np.sqrt(keys)
    for shape, own_means, own_errors in zip(SHAPES, means, errors, strict=True):
        found = zip(machines, own_means, own_errors, strict=True)
        cells = {f"`{name}`": within_errors(mean, error, LEAST_RATIO, 1) for name, mean, error in found}
        gadget = f"{shape.level} × {shape.base_log}"
        yield Row({"k × N": f"{shape.k} × {shape.N}", "Levels × bits": gadget, "n": shape.n, **cells})
    yield Row({"Shipped constants": f"`{model}`", "Fitted constants": f"`{fitted(model, means, errors)}`"})


CASES = {"shapes": measure}
