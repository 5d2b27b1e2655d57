"""Times each kind of step on one thread, under parameters of many shapes."""

import numpy as np

from lathe.backend.bgv.measurement import Trial
from lathe.optimizer.bgv.fitting import StepTimes
from lathe.optimizer.bgv.noise import NOISE_STD
from lathe.optimizer.bgv.parameters import BgvParameters
from lathe.optimizer.bgv.primes import distinct_primes, plaintext_primes
from lathe.optimizer.bgv.steps import Computation, Step
from lathe.progress import Progress

SHAPES = (
    (2048, (2, 1), 1, 0),
    (4096, (2, 1), 1, 0),
    (4096, (3, 2), 1, 1),
    (8192, (2, 1), 2, 1),
    (8192, (4, 3), 1, 1),
    (8192, (5, 3), 2, 1),
    (16384, (4, 2), 4, 3),
    (16384, (8, 7), 1, 0),
    (16384, (9, 8), 3, 2),
    (32768, (6, 5), 2, 2),
    (32768, (16, 15), 4, 3),
    (65536, (8, 6), 4, 3),
)
"""The parameters to time. Each has the ring size, the primes of its two levels, those of a digit, and the special
primes.
"""
REPEATS = 3
STEPS = (
    Step("input"),
    Step("input", operand=1),
    Step("combine", (0, 1), weights=(1, -1)),
    Step("combine", (0, 1, 2) * 2, weights=(3, -5, 77) * 2),
    Step("add_plain", (2,)),
    Step("multiply_plain", (3,)),
    Step("multiply_plain", (3,), 1),
    Step("multiply", (2, 4)),
    Step("relinearize", (7,)),
    Step("switch", (8,), 1),
    Step("rotate", (9,), 1),
)


def time_steps(rounds: int, progress: Progress) -> list[StepTimes]:
    """Finds each step's least time. The rounds are far apart, so that one may fall outside a busy spell."""
    cases = [(_parameters(*shape), Computation(shape[0], STEPS, [10], 2, frozenset({1}))) for shape in SHAPES]
    least = np.full((len(cases), len(STEPS)), np.inf)
    for done in range(rounds * len(cases)):
        place = done % len(cases)
        trial = Trial(*cases[place])
        least[place] = np.min([least[place], *(trial.seconds() for _ in range(REPEATS))], axis=0)
        progress(done + 1, rounds * len(cases))
    return [StepTimes(*case, seconds) for case, seconds in zip(cases, least, strict=True)]


def _parameters(ring_size: int, levels: tuple[int, int], digit_primes: int, special: int) -> BgvParameters:
    primes = distinct_primes(ring_size, [45] * (levels[0] + special), ())
    return BgvParameters(
        ring_size=ring_size,
        plaintext_primes=plaintext_primes(ring_size, 2, 1),
        primes=primes[special:],
        levels=levels,
        special_primes=primes[:special],
        digit_primes=digit_primes,
        noise_std=NOISE_STD,
    )
