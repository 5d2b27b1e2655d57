"""Noise, failure and cost formulas against published values, simulation and plain counting."""

import itertools
from dataclasses import replace
from math import erfc, log2, sqrt

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import log_ndtr, ndtri_exp
from scipy.stats import chi2, norm

from lathe.datasets.published import published_sets
from lathe.optimizer.assessment import assess
from lathe.optimizer.cost_models import KeySize, total_cost
from lathe.optimizer.cost_models.model import cmux_count
from lathe.optimizer.demand import SOURCES, Work
from lathe.optimizer.goal import Goal
from lathe.optimizer.lookup import ParameterSet
from lathe.optimizer.noise_models import LatheNoise
from lathe.optimizer.noise_models.failure import log2_tail, standard_score, tail_inflation
from lathe.optimizer.operators import Rounding
from lathe.optimizer.point import Gadget, Point
from lathe.optimizer.query import demand_of
from lathe.optimizer.targets import PAPER, TARGETS, TFHE_RS


def published(name: str) -> ParameterSet:
    return ParameterSet(**published_sets()[name].parameter_set)


@pytest.mark.parametrize(
    ("name", "expected"), [("1-1", -144.322), ("2-2", -129.581), ("3-3", -128.992), ("4-4", -141.559)]
)
def test_the_failure_probabilities_of_tfhe_rs_are_reproduced(name, expected):
    chosen = published(f"tfhe-rs-{name}")
    assert assess(chosen.parameters, demand_of(chosen), Goal(target=TFHE_RS)).log2_p_fail == pytest.approx(
        expected, abs=0.02
    )


@pytest.mark.parametrize("number", range(1, 8))
def test_the_sets_of_the_papers_first_table_just_meet_its_target(number):
    chosen = published(f"bergerat-{number}")
    assert -14.2 < assess(chosen.parameters, demand_of(chosen), Goal(target=PAPER)).log2_p_fail < -13.9


@pytest.mark.parametrize("score", [0.5, 4, 13.1, 26])
def test_tails_agree_with_erfc(score):
    assert log2_tail(score) == pytest.approx(log2(erfc(score / sqrt(2))))
    assert standard_score(log2_tail(score)) == pytest.approx(score)


def test_tails_are_those_of_scipy_where_floats_underflow_too():
    scores = np.concatenate([np.linspace(0, 80, 8001), np.geomspace(80, 1e150, 500), [np.inf]])
    assert log2_tail(scores) == pytest.approx(np.maximum(1 + log_ndtr(-scores) / np.log(2), -1e6), rel=1e-13, abs=1e-14)
    logs = np.linspace(-1000, 0, 4001)
    assert standard_score(logs) == pytest.approx(-ndtri_exp((logs - 1) * np.log(2)), rel=1e-12, abs=1e-14)


def test_a_run_fails_as_often_as_all_its_roundings_together():
    chosen = published("tfhe-rs-2-2")
    one, many = (
        assess(chosen.parameters, demand_of(chosen.model_copy(update={"tables": n})), Goal()) for n in (1, 256)
    )
    assert many.log2_p_fail == pytest.approx(one.log2_p_fail + 8)
    assert many.log2_p_fail_per_bootstrap == pytest.approx(one.log2_p_fail)
    assert sum(one.noise_shares.values()) == pytest.approx(1)


@pytest.mark.parametrize("terms", [2, 8, 64])
def test_the_inflated_gaussian_bounds_the_tail_of_a_sum_of_products(terms):
    """Given the first factors, a sum of products of Gaussians is Gaussian, with a chi-squared variance."""
    reach = standard_score(-40) * sqrt(tail_inflation(terms, 40))
    tail = quad(
        lambda v: 2 * norm.sf(reach / sqrt(v / terms)) * chi2.pdf(v, terms), 0, 400, epsabs=0, points=[30, 100]
    )[0]
    plain = quad(lambda v: 2 * norm.sf(standard_score(-40) / sqrt(v / terms)) * chi2.pdf(v, terms), 0, 400, epsabs=0)[0]
    assert log2(tail) < -40 < log2(plain)


@pytest.mark.parametrize("centered", [True, False])
def test_the_modulus_switch_matches_a_simulation(centered):
    rng, n, size = np.random.default_rng(1), 600, 1024
    errors, key = rng.uniform(-0.5, 0.5, (8000, n)), rng.permutation(np.arange(n) % 2)
    phases = errors @ (key - centered / 2) + rng.uniform(-0.5, 0.5, 8000)
    predicted = LatheNoise().modulus_switch(Point(n=n, N=size, centered=centered))
    assert np.mean(phases**2) / (2 * size) ** 2 == pytest.approx(predicted, rel=0.06)


@pytest.mark.parametrize(("base_log", "level"), [(1, 6), (3, 4), (8, 2)])
def test_digits_and_what_they_drop_match_a_simulation(base_log, level):
    words, base = np.random.default_rng(2).uniform(0, 1, 200_000), 2**base_log
    left = np.rint(words * base**level).astype(np.int64)
    dropped, squares = words - left / base**level, 0.0
    for _ in range(level):
        digit = (left + base // 2) % base - base // 2
        left, squares = (left - digit) // base, squares + np.mean(digit**2.0)
    assert (squares, np.mean(dropped**2)) == pytest.approx(
        (Gadget(base_log, level).digits, Gadget(base_log, level).dropped), rel=0.02
    )


@pytest.mark.parametrize("extension", [1, 2, 8, 64])
@pytest.mark.parametrize(("bits", "companion"), [(1, 0), (1, 3), (2, 0), (2, 1), (3, 2)])
def test_a_sorted_rotation_needs_a_product_for_each_slot_that_its_exponents_reach(extension, bits, companion):
    exact = (np.arange(16 * extension) + 0.5) / 16
    even = 2 * np.round(exact / 2)
    exponents = np.where(abs(exact - even) < (4 + companion) / 8, even, np.round(exact)).astype(int)
    gaps = np.gcd(exponents, extension)
    values, counts = np.unique(gaps, return_counts=True)
    steps = np.array(list(itertools.product(range(len(values)), repeat=bits)))
    mean = np.average(extension / values[steps].min(axis=1), weights=counts[steps].prod(axis=1))
    assert Rounding(16, extension, companion).products(bits) == pytest.approx(mean)


@pytest.mark.parametrize(("bits", "expected"), [(3, 3), (10, 10), (11, 11), (13, 10 + 4 + 2 + 1)])
def test_vertical_packing_counts_its_tree_and_its_rotation(bits, expected):
    assert cmux_count(Work(selections={bits: 2}), 1024) == 2 * expected


def test_keys_are_as_large_as_their_ciphertexts():
    chosen = published("tfhe-rs-2-2")
    bootstrap, switch = 918 * (2 * 1) * (2 * 2048) * 8, 2048 * 4 * 919
    for narrow, word in ((True, 4), (False, 8)):
        x = chosen.parameters.point(demand_of(chosen), narrow)
        assert total_cost(KeySize(), demand_of(chosen), x) == bootstrap + word * switch


@pytest.mark.parametrize("conversion", [None, "packing", "trace", "rgsw", "tensor", "classic", "refined"])
@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_models_have_the_shapes_that_the_search_relies_on(target, conversion):
    gadgets = {"pbs": Gadget(12, 3), "ks": Gadget(3, 5), "pack": Gadget(10, 3), "cbs": Gadget(5, 3)}
    n = np.array([500.0, 700.0, 900.0])
    for size in 2.0 ** np.arange(target.log2_sizes[0], target.log2_sizes[1] + 1):
        x = Point(n, 2, size, 2.0**-40, 2.0**-100, conversion=conversion, boxes=8, **gadgets)
        variances = target.noise.variances(x)
        assert set(variances) <= set(SOURCES)
        assert variances.pop("key_switch") == pytest.approx(
            2 * size * target.noise.key_switch(replace(x, k=1, N=1)), rel=1e-9, abs=0
        )
        models = [Goal(cost_model=name, target=target).costs for name in ("time", "operations", "key-size")]
        for values in (*variances.values(), *(price for model in models for price in model.ring_prices(x).values())):
            low, middle, high = values + 0 * n
            assert 0 <= low <= middle == pytest.approx((low + high) / 2, rel=1e-9, abs=0)
        for model in models:
            assert np.ndim(model.ring_prices(x).get("cmux", 0)) == 0
            for name, gadget in gadgets.items():
                prices, deeper, wider = (
                    model.ring_prices(y) | {f"switch {key}": price for key, price in model.switch_prices(y).items()}
                    for y in (
                        x,
                        replace(x, **{name: replace(gadget, level=6)}),
                        replace(x, **{name: replace(gadget, base_log=2)}),
                    )
                )
                assert all(
                    np.all(deeper[key] >= price) and np.all(wider[key] == price) for key, price in prices.items()
                )
            assert np.all(sum(model.ring_prices(replace(x, k=3)).values()) >= sum(model.ring_prices(x).values()))


@pytest.mark.parametrize(("unfolding", "released"), [(2, 3 / 4), (3, 7 / 12), (4, 15 / 32)])
def test_an_unfolded_rotation_is_charged_its_roundings_and_no_more_than_stored_programs_were(unfolding, released):
    classic = published("tfhe-rs-2-2").parameters.model_copy(update={"lwe_dimension": 912})
    unfolded, demand = classic.model_copy(update={"unfolding": unfolding}), demand_of(published("tfhe-rs-2-2"))
    half, charged = (LatheNoise().rotation(each.point(demand))[1] for each in (classic, unfolded))
    assert 1 / unfolding - 1e-9 <= charged / half / 2 <= released + 1e-9
