"""This benchmark checks BGV's noise model in two ways. The case `levels` runs programs under four keys, and subtracts
the largest measured coefficient from the model's bound at 2^-128, in bits. A level is read where it begins. No step may
pass its bound, and no level may have over three bits to spare. A level that drops no prime goes on from the level
before, and so may have the spare bits of both.

The case `tails` checks the bound on a coefficient of (r s)², which is a rounding error after one product. Its figures
are in standard deviations. The exact figure is a numerical convolution for Gaussian r and s, and the counted one is
from 2^27 coefficients with uniform r and ternary s. The model must be above both.
"""

from collections.abc import Iterator
from math import log, log2, sqrt
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp
from scipy.stats import norm

import lathe
from benchmarks.runner.cases import Options
from benchmarks.runner.goals import MISSED, Figure
from benchmarks.runner.tables import Row
from lathe.backend.bgv.measurement import Trial
from lathe.compiler.analysis.ranges import ranges_of
from lathe.compiler.bgv.effort import Effort
from lathe.compiler.bgv.forms import proposed_forms
from lathe.compiler.bgv.lowering import lower
from lathe.compiler.bgv.placement import Timing, placed
from lathe.optimizer.bgv.assessment import assess
from lathe.optimizer.bgv.noise import DEVIATION, NoiseModel
from lathe.optimizer.bgv.outline import outline_of
from lathe.optimizer.bgv.search import cheapest
from lathe.optimizer.bgv.steps import Computation, Step
from lathe.optimizer.goal import Goal

SPARE_BITS, KEYS = 3, 4


def squarings(ring_size: int, depth: int, span: int = 2, public_key: bool = False) -> Computation:
    steps = [Step("input")]
    for level in range(1, depth + 1):
        last = len(steps) - 1
        steps += [Step("multiply", (last, last)), Step("relinearize", (last + 1,)), Step("switch", (last + 2,), level)]
    return Computation(ring_size, steps, [len(steps) - 1], span, public_key=public_key)


def compiled(function: Any, ring_size: int, adder: str | None = None) -> Computation:
    graph, ranges = function.graph, ranges_of(function.graph)
    [forms] = proposed_forms(graph, ranges, ("all-bits" if adder else "polynomials",))
    lowered = lower(graph, ranges, forms, ring_size, "padded", adder or "kogge-stone", Effort())
    return placed(lowered, ring_size, "standard", False, Timing()).computation


def programs() -> Iterator[tuple[str, Computation]]:
    vector, words = lathe.Int(0, 63, 4096), lathe.Int(0, 255, 256)
    yield "4 squarings", squarings(8192, 4)
    yield "9 squarings", squarings(16384, 9)
    yield "3 squarings, public key", squarings(8192, 3, public_key=True)
    yield "3 squarings, 100-bit results", squarings(16384, 3, 2**100)
    yield "cubic", compiled(lathe.function(x=vector, y=vector)(lambda x, y: (3 * x - y) * x * (y + 5) + x), 8192)
    yield "distance", compiled(lathe.function(x=vector, y=vector)(lambda x, y: np.sum((x - y) ** 2)), 4096)
    add = lathe.function(x=words, y=words)(lambda x, y: (x + y) % 256)
    yield "packed 8-bit adder", compiled(add, 16384, "packed-kogge-stone")


def levels(options: Options) -> Iterator[Row]:
    """A level begins at the noisiest of its inputs, or of the switches that reach it."""
    for name, computation in programs():
        parameters = cheapest(computation, Goal())
        assert parameters
        model, steps = assess(parameters, computation, Goal()), computation.steps
        runs = np.array([list(Trial(parameters, computation).noise().values()) for _ in range(options.count or KEYS)])
        bounds, largest = np.array(model.step_log2_bound), runs[:, :, 1].max(axis=0)
        reached = np.array([state.level for state in outline_of(computation).states])
        begins = np.array([step.kind in ("input", "switch") for step in steps])
        groups = [*(begins & (reached == level) for level in range(reached.max() + 1)), list(computation.outputs)]
        *spare, last = (bounds[group].max() - largest[group].max() for group in groups)
        least = (bounds - largest).min()
        # A level that drops no prime goes on from the one before, and shares its allowance.
        allowed = [
            SPARE_BITS * parameters.levels[1 : level + 1].count(kept) for level, kept in enumerate(parameters.levels)
        ]
        tight = all(bits <= max(most, SPARE_BITS) for bits, most in zip(spare, allowed, strict=True))
        cells = {
            "Program": name,
            "N": computation.ring_size,
            "Primes by level": " ".join(map(str, parameters.levels)),
            "Spare bits by level": Figure(
                " ".join(f"{bits:.1f}" for bits in spare) + f" ({MISSED})" * (not tight), tight
            ),
            "At the outputs": f"{last:.1f}",
            "Least of any step": f"{least:.1f}",
        }
        yield Row(cells, least > 0)


def modelled_square(size: int, log2_p: float) -> float:
    """Returns the bound on a coefficient of (r s)², in deviations, when it and the N/2 peaks share that probability."""
    depth = np.array([log(size / 2 + 2) - log(2) * log2_p])
    model = NoiseModel(outline_of(squarings(size, 1)), np.ones(1), depth)
    square = model.product(model.double, model.double)
    return float(model.bound(square)[0] / square[DEVIATION, 0])


def exact_tail(size: int, deviations: float) -> float:
    """Returns log2 of the chance that a coefficient of (r s)² passes that many deviations, for Gaussian r and s.

    It is the sum of N/2 terms E F cos θ, with E and F exponential. Their distribution is put on a grid and convolved
    directly, since sums of positive numbers keep their relative precision however small they get.
    """
    reach, cells = deviations * sqrt(size), 2000
    step = 1.5 * reach / cells
    logs, angles = np.linspace(-10, 6, 130), (np.arange(32) + 0.5) * np.pi / 64
    weights = logs - np.exp(logs) - logsumexp(logs - np.exp(logs))
    # The mean of (E F cos θ - x)+, whose second differences spread each value over its two neighbours on the grid.
    scales, edges = np.outer(np.exp(logs), np.cos(angles)).ravel(), np.arange(cells + 2) * step
    mass = np.repeat(np.exp(weights), len(angles)) * scales / len(angles) / 2
    excess = np.array([mass @ np.exp(-edge / scales) for edge in edges])
    half = np.diff(excess, 2) / step
    density = np.r_[half[::-1], 1 - 2 * half.sum(), half]
    for _ in range(size.bit_length() - 2):
        density = np.convolve(density, density, "same")
    return log2(2 * density[cells + round(reach / step) :].sum())


def counted_tails(size: int, trials: int, log2_ps: list[int]) -> list[float]:
    """Counts the deviations that those shares of the coefficients of (r s)² pass, for new uniform r and ternary s."""
    random, twist = np.random.default_rng(0), np.exp(1j * np.pi * np.arange(size) / size)
    top, batch = np.zeros(0), 2**18 // size
    for _ in range(trials // batch):
        r, s = random.uniform(-0.5, 0.5, (batch, size)), random.integers(-1, 2, (batch, size))
        square = (np.fft.ifft((np.fft.fft(r * twist) * np.fft.fft(s * twist)) ** 2) / twist).real
        sizes = abs(square.ravel()) / (2 * sqrt(size) * size / 18)
        top = np.r_[top, sizes[sizes > 3]]
    return [float(np.sort(top)[-round(trials * size * 2.0**log2_p)]) for log2_p in log2_ps]


def tails(options: Options) -> Iterator[Row]:
    counted = dict(zip((-12, -20), counted_tails(64, 2**21, [-12, -20]), strict=True))
    for size, log2_p in ((64, -12), (64, -20), *((size, p) for size in (1024, 8192, 65536) for p in (-40, -128))):
        model = modelled_square(size, log2_p)
        exact = brentq(lambda x, size=size, p=log2_p: exact_tail(size, x) - p, model / 4, 1.5 * model, rtol=0.01)
        cells = {
            "N": size,
            "Probability": f"2^{log2_p}",
            "For a Gaussian": f"{norm.isf(2.0 ** (log2_p - 1)):.1f}",
            "Counted": f"{counted[log2_p]:.1f}" if log2_p in counted else "",
            "Exact": f"{exact:.1f}",
            "The model": f"{model:.1f}",
        }
        yield Row(cells, max(exact, counted.get(log2_p, 0)) < model)


CASES = {"levels": levels, "tails": tails}
