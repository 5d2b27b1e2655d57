"""The search and the formulas of the lookup on slots."""

from itertools import product
from math import ceil, log2, pi, sqrt

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.special import jv
from scipy.stats import gamma, norm

from lathe.errors import InputError, NoSolutionError
from lathe.optimizer import slots
from lathe.optimizer.goal import Goal
from lathe.optimizer.point import Gadget
from lathe.optimizer.security import security_bits
from lathe.optimizer.security.oracle import MARGIN_BITS
from lathe.optimizer.slot_figures import tail_factor
from lathe.optimizer.slots import Digit, Glwe, Lookup, Need, Request, SlotsParameters, usual_margin
from lathe.optimizer.slots.noise import key_peak, lowering_deviation
from lathe.optimizer.slots.search import BABY_STEPS, Space
from lathe.optimizer.slots.series import exponential_error, sensitivity

GLWE = slots.default_glwe()
BYTES = Request(8, 0, (Need(1, 2.0**-9),), 65536, 2.0**-40)
SIGNS = Request(1, 21, (Need(1 / 2, 1 / 4),), 50_000, usual_margin(22))
CLIPS = Request(9, 5, (Need(2.0**-10, usual_margin(14), 400, 40),), 100_000, usual_margin(14))


@pytest.mark.parametrize(
    ("requests", "goal"),
    [([BYTES], Goal()), ([SIGNS, CLIPS], Goal()), ([BYTES._replace(count=100)], Goal(security=192, log2_p_fail=-40))],
)
def test_a_solution_is_secure_and_meets_every_need(requests, goal):
    glwe = slots.default_glwe(goal.security)
    parameters, lookups, seconds = slots.search(requests, glwe, goal)
    assert security_bits(parameters.problem()) >= goal.security
    assert SlotsParameters.model_validate_json(parameters.model_dump_json()) == parameters
    found = [slots.assess(parameters, glwe, lookup, goal.log2_p_fail) for lookup in lookups]
    assert sum(2 ** (each.log2_p_fail - goal.log2_p_fail) for each in found) <= 1 / 8
    assert seconds == pytest.approx(sum(each.seconds for each in found))
    for request, lookup, each in zip(requests, lookups, found, strict=True):
        assert lookup.bits == request.bits + request.dropped
        assert lookup.digits[-1].bits >= request.bits
        (need,), ((bias, variance),) = request.needs, each.outputs
        score = sqrt(2 * np.log(2) * (30 - goal.log2_p_fail))
        assert need.norm1 * bias + score * need.norm2 * sqrt(variance) <= need.margin


def test_the_search_finds_what_an_exhaustive_one_does():
    request = Request(9, 0, (Need(1, 2.0**-10),), 1000, usual_margin(9))
    space, least = Space((request,), Glwe(1, 1024, -55), Goal(), 2048), np.inf
    for candidate in space.candidates():
        if finished := space.finish(candidate):
            assert space.bound(candidate) <= finished.cost
            # Stages are priced apart, so each can be varied alone.
            names, options = (
                ("to_coefficients", "table", "exponential", "to_slots"),
                space.keys(candidate, finished.sizes),
            )
            changes = [{name: key} for name, keys in zip(names, options, strict=True) for key in keys]
            for change, babies in product(changes, BABY_STEPS):
                shape = finished.shape._replace(baby_steps=babies, **change)
                least = min(least, space.cost(shape, candidate.plan.lookups))
    parameters, lookups, _ = space.best()
    assert space.cost(parameters.shape, lookups) == pytest.approx(least, rel=2e-3)


def test_fewer_values_take_fewer_slots_and_less_time():
    solutions = [slots.search([BYTES._replace(count=count)], GLWE, Goal()) for count in (2000, 30_000, 65_536)]
    assert [each.parameters.slots for each in solutions] == [2048, 32768, 65536]
    assert solutions[0].seconds < solutions[1].seconds < solutions[2].seconds


def test_keys_keep_to_their_limit():
    free = slots.key_bytes(slots.search([BYTES], GLWE, Goal()).parameters, GLWE)
    limited = slots.search([BYTES], GLWE, Goal(max_key_bytes=free // 2)).parameters
    smallest = slots.search([BYTES], GLWE, Goal(cost_model="key-size")).parameters
    assert slots.key_bytes(smallest, GLWE) <= slots.key_bytes(limited, GLWE) <= free // 2
    with pytest.raises(NoSolutionError, match="keys of 100,000,000 bytes"):
        slots.search([BYTES], GLWE, Goal(max_key_bytes=10**8))


def test_given_parameters_get_digits_or_a_refusal():
    parameters = slots.search([BYTES], GLWE, Goal()).parameters
    wide = Request(1, 11, (Need(1 / 2, 1 / 4),), 10, usual_margin(12))
    assert [digit.bits for digit in slots.search([wide], GLWE, Goal(), parameters=parameters).lookups[0].digits] == [
        6,
        6,
    ]
    with pytest.raises(NoSolutionError, match="9 of 14 bits"):
        slots.search([CLIPS], GLWE, Goal(), parameters=parameters)
    with pytest.raises(InputError, match="need 9 primes"):
        slots.assess(parameters, GLWE, Lookup((Digit(8, 3, (1,)),), 1, 0), -128)
    (lost,) = slots.assess(parameters, GLWE, Lookup((Digit(8, 1, (2.0**-20,)),), 1, 2.0**-9), -128).outputs
    assert lost.bias == 1
    weak = parameters.model_copy(update={"overflow": 50})
    assert slots.assess(weak, GLWE, Lookup((Digit(8, 1, (1,)),), 1, 0), -128).log2_p_fail > -30


@pytest.mark.parametrize(
    "fields",
    [{"slots": 3000}, {"base_prime": 2**17 * 3 + 1}, {"degree": 127, "special_primes": (786433,)}, {"pack_level": 64}],
    ids=str,
)
def test_parameters_that_cannot_run_are_refused(fields):
    with pytest.raises(ValidationError):
        SlotsParameters.model_validate(slots.search([BYTES], GLWE, Goal()).parameters.model_dump() | fields)


@pytest.mark.parametrize(("overflow", "degree", "squarings"), [(95, 15, 7), (95, 23, 6), (33, 31, 4), (200, 63, 5)])
def test_the_error_of_the_exponential_is_bounded_closely(overflow, degree, squarings):
    x, w, orders = np.linspace(-1, 1, 4001), 2 * pi * overflow / 2**squarings, np.arange(degree + 1)
    series = np.polynomial.chebyshev.chebval(x, np.where(orders, 2, 1) * 1j**orders * jv(orders, w))
    error = np.abs(series ** (2**squarings) - np.exp(2j * pi * overflow * x)).max()
    assert error <= exponential_error(overflow, degree, squarings) <= 4 * error


@pytest.mark.parametrize(("bits", "order"), [(1, 1), (3, 1), (2, 3), (4, 3)])
def test_no_table_is_more_sensitive_than_the_bound(bits, order):
    """The series is solved for from its conditions, as a real trigonometric polynomial."""
    size = 2**bits
    frequencies = 2 * pi / size * np.arange(1 - ceil(order / 2) * size, ceil(order / 2) * size)

    def basis(points, derivative=0):
        return (1j * frequencies) ** derivative * np.exp(1j * np.outer(points, frequencies))

    conditions = np.concatenate([basis(np.arange(size), derivative) for derivative in range(order + 1)])
    kernels = np.linalg.lstsq(conditions, np.eye(len(conditions), size), rcond=None)[0]
    offsets = np.linspace(0.01, 0.5, 50)
    worst = np.abs((basis(offsets) @ kernels).real - np.eye(1, size)).sum(axis=1) / 2
    ratios = worst / (sensitivity(bits, order).curvature * offsets ** (order + 1))
    assert 0.98 < ratios.max() <= 1


@pytest.mark.parametrize("log2_p_fail", [-20, -128])
def test_a_gaussian_of_the_inflated_variance_bounds_a_sub_gaussian_tail(log2_p_fail):
    scores = np.sqrt(2 * np.log(2) * (np.array([1.01, 10, 100]) - log2_p_fail))
    assert (norm.logsf(scores / sqrt(tail_factor(log2_p_fail))) >= -(scores**2) / 2).all()


@pytest.mark.parametrize("level", [2, 4, 8])
def test_a_slot_of_the_return_key_passes_its_bound_rarely_enough(level):
    gadget, glwe = Gadget(64 // level, level), Glwe(1, 256, -40)
    peak = lowering_deviation(1024, glwe, gadget, 15) ** 2 / (1024 * gadget.digits * 4.0**-40)
    assert -(15**2) < gamma.logsf(level * peak, level) < -(15**2) / 2


def test_drawing_the_main_key_again_costs_a_small_part_of_the_margin_of_its_rating():
    keys = np.random.default_rng(0).integers(-1, 2, (4000, 512))
    squares = abs(np.fft.fft(keys * np.exp(1j * pi * np.arange(512) / 512))) ** 2
    kept = np.mean(squares.max(axis=1) <= key_peak(512) * 2 / 3 * 512)
    assert 0 < -log2(kept) < 0.08 < MARGIN_BITS / 10
