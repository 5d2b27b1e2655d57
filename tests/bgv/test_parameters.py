"""BGV's security tables, noise model, search and audit, each against something independent."""

from importlib.resources import files
from itertools import combinations_with_replacement, product

import numpy as np
import pytest
from support.sampling import assert_mean

import lathe
from lathe.backend.bgv.measurement import Trial
from lathe.compiler.program.needed_keys import specification
from lathe.compiler.storage import changed
from lathe.datasets.profiles import profile
from lathe.optimizer.audit import judge
from lathe.optimizer.bgv.assessment import assess
from lathe.optimizer.bgv.fitting import StepTimes, fit
from lathe.optimizer.bgv.parameters import BgvParameters
from lathe.optimizer.bgv.primes import UNSAFE, distinct_primes, plaintext_primes
from lathe.optimizer.bgv.search import cheapest, cost_floor, obstacle, secure_bits
from lathe.optimizer.bgv.steps import Computation, Step
from lathe.optimizer.goal import Goal
from lathe.optimizer.security import Estimate, security_bits
from lathe.optimizer.security.generate import large_grid
from lathe.optimizer.security.table import read_table

STANDARD = {128: (27, 54, 109, 218, 438, 881), 192: (19, 37, 75, 152, 305, 611), 256: (14, 29, 58, 118, 237, 476)}
"""Table 1 of the Homomorphic Encryption Standard (2018): log2 q for ternary secrets, at N from 1024 to 32768."""


def squarings(ring_size, depth, span=2, **others):
    steps = [Step("input")]
    for level in range(1, depth + 1):
        last = len(steps) - 1
        steps += [Step("multiply", (last, last)), Step("relinearize", (last + 1,)), Step("switch", (last + 2,), level)]
    return Computation(ring_size, steps, [len(steps) - 1], span, **others)


@pytest.mark.parametrize("level", STANDARD)
def test_moduli_are_just_under_those_of_the_standard(level):
    for power, theirs in enumerate(STANDARD[level], 10):
        assert 0.965 * theirs - 1.1 <= secure_bits(2**power, level) < theirs


def test_the_large_table_covers_its_grid_and_overrates_no_point():
    points = {point.lwe: point for point in read_table(files("lathe.datasets") / "security-large-moduli.json").points}
    assert all(security_bits(lwe) <= points[lwe].bits - 0.99 for lwe in large_grid())


@pytest.mark.parametrize(
    "computation",
    [squarings(8192, 3), squarings(8192, 2, public_key=True), squarings(8192, 1, 2**70), squarings(16384, 9)],
    ids=["secret key", "public key", "wide", "deep"],
)
def test_measured_noise_is_under_the_model_and_near_it_where_each_level_begins(computation):
    parameters = cheapest(computation, Goal())
    bounds = np.array(assess(parameters, computation, Goal()).step_log2_bound)

    def spare_bits():
        spare = bounds - [noise.log2_max for noise in Trial(parameters, computation).noise().values()]
        assert spare.min() > 0
        return spare[:-1:3]

    assert_mean(spare_bits, high=3)


@pytest.mark.parametrize(("span", "cost_model"), [(2, "time"), (2**30, "time"), (2**30, "key-size")])
def test_no_chain_on_a_grid_is_cheaper_than_the_search(span, cost_model):
    computation, goal = squarings(8192, 1, span), Goal(cost_model=cost_model)
    best = cheapest(computation, goal)
    found, plain, costs = assess(best, computation, goal), best.plaintext_primes, []
    assert found.security_bits >= 128 and found.log2_p_fail <= -128
    assert cost_floor(computation, goal) <= found.cost
    chains = (sizes for count in (1, 2, 3) for sizes in combinations_with_replacement((59.9, 45, 30), count))
    for sizes, special, kept, digit in product(chains, (0, 1), (1, 2), (1, 2)):
        if max(kept, digit) <= len(sizes):
            primes = distinct_primes(8192, [*sizes, *[45] * special], plain)
            fields = {"primes": primes[: len(sizes)], "special_primes": primes[len(sizes) :], "digit_primes": digit}
            other = assess(best.model_copy(update=fields | {"levels": (len(sizes), kept)}), computation, goal)
            costs += [other.cost] * (other.security_bits >= 128 and other.log2_p_fail <= -128)
    assert found.cost <= min(costs)


def test_no_prime_is_one_that_the_transform_gets_wrong():
    chosen = [*distinct_primes(1024, np.arange(50.3, 51.1, 0.05), ()), *plaintext_primes(1024, 2**102, 2)]
    assert not any(prime in UNSAFE for prime in chosen)
    fields = cheapest(squarings(16384, 1), Goal()).model_dump() | {"special_primes": (2227004167684097,)}
    with pytest.raises(ValueError, match="between 2\\^52/3 and 2\\^51"):
        BgvParameters(**fields)


def test_the_first_step_that_is_too_deep_is_named():
    assert cheapest(squarings(4096, 6), Goal()) is None
    error = obstacle(squarings(4096, 6), Goal())
    assert "allows a modulus of 106 bits" in str(error) and 3 < error.step < 12


def test_an_audit_derives_its_verdict_and_offers_what_meets_the_goal():
    program = lathe.compile(lathe.function(x=lathe.Int(0, 9, 8))(lambda x: x**4), scheme="bgv")._compiled
    sound = program.ring

    def checked(ring, **goal):
        other = changed(program, ring_parameters=ring, keys=specification(program.graph, ring=ring))
        return lathe.check(lathe.Program(other), **goal)

    found = checked(sound)
    assert (found.scheme, found.ok, found.cheaper) == ("bgv", True, None)
    quiet = sound.model_copy(update={"noise_std": 1.0})
    primes = distinct_primes(sound.ring_size, [20] * len(sound.primes), sound.plaintext_primes + sound.special_primes)
    for ring, reason in ((quiet, "not rated"), (sound.model_copy(update={"primes": primes}), "failure probability")):
        found = checked(ring)
        assert not found.ok and reason in found.reasons[0] and found.replacement.parameters == sound
    assert "keys take" in checked(sound, max_key_size=1000).reasons[0]


def test_a_live_audit_believes_the_estimator():
    computation = squarings(8192, 1)
    parameters = cheapest(computation, Goal())
    [lwe] = parameters.problems().values()
    attacks = dict.fromkeys(("usvp", "bdd", "dual", "dual_hybrid"), 100.0)
    found = judge(
        assess(parameters, computation, Goal()), [parameters], Goal(), lambda _: [Estimate(lwe, lwe, attacks)]
    )
    assert (found.ok, found.security_bits) == (False, 100) and found.live["ring key"].table_bits >= 128


def test_a_fit_predicts_the_times_that_it_was_given():
    cases = [(cheapest(each, Goal()), each) for each in (squarings(2**k, d) for k in (13, 14) for d in (1, 2, 3))]
    slower = [StepTimes(*case, 3 * StepTimes(*case, 1).ratios(profile("lathe").bgv)) for case in cases]
    prices = fit(slower)
    assert all(timing.ratios(prices) == pytest.approx(1, rel=0.03) for timing in slower)
    assert prices != profile("lathe").bgv
