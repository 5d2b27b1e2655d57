"""The security oracle, on the shipped tables."""

import csv
import math
import timeit
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lathe.errors import InputError
from lathe.optimizer.security import (
    ATTACKS,
    MARGIN_BITS,
    Lwe,
    largest_log2_modulus,
    minimum_log2_std,
    security_bits,
    tables_stamp,
    tuniform_bound_log2,
    tuniform_log2_std,
    why_unrated,
)
from lathe.optimizer.security.generate import grid
from lathe.optimizer.security.lwe import SECRETS
from lathe.optimizer.security.table import read_table

ROOT = Path(__file__).parents[2]
SHIPPED = ROOT / "datasets" / "security.json"

properties = settings(derandomize=True, deadline=None, max_examples=300)
dimensions = st.integers(400, 1500) | st.integers(1, 6000) | st.integers(1, 2**24)
log2_stds = st.floats(-66, 0)
levels = st.integers(80, 256) | st.floats(80, 256)
moduli = st.sampled_from([32, 64])
secrets = st.sampled_from(["binary", "ternary"])
noises = st.sampled_from(["gaussian", "tuniform"])


def reference(name):
    path = ROOT.parent / "shared" / "reference" / name
    if not path.exists():
        pytest.skip(f"{path} is absent")
    rows = csv.DictReader(path.read_text().splitlines())
    return [
        (Lwe(int(row["n"]), float(row["log2_sigma_over_q"]), int(row["log2_q"])), row)
        for row in rows
        if row["secret"] == "binary"
    ]


@pytest.mark.parametrize("name", ["security_frontier.csv", "security_estimates.csv"])
def test_ratings_agree_with_reference_estimates(name):
    rated = [(lwe, float(row["min_bits"])) for lwe, row in reference(name) if why_unrated(lwe) is None]
    assert len(rated) >= 25
    for lwe, bits in rated:
        assert min(bits, 256) - 2 <= security_bits(lwe) <= bits - 0.5, lwe


def test_least_noise_is_just_above_the_reference_frontier():
    for lwe, row in reference("security_frontier.csv"):
        # The frontier has no margin.
        level = max(int(row["lambda"]) - MARGIN_BITS, 80)
        least = minimum_log2_std(np.array([lwe.dimension]), level, lwe.log2_modulus)[0]
        assert least == pytest.approx(lwe.log2_std, abs=0.02 * -lwe.log2_std), lwe


def test_no_point_of_the_tables_is_overrated():
    for point in read_table(SHIPPED).points:
        assert security_bits(point.lwe) <= max(point.bits - MARGIN_BITS + 1e-5, 0) or not point.finished


def test_shipped_tables_cover_the_grid_and_carry_a_stamp():
    table = read_table(SHIPPED)
    assert [point.lwe for point in table.points] == grid(SECRETS, None)
    assert {(check.lwe.noise, check.lwe.log2_modulus) for check in table.cross_checks} == {
        (noise, log2_modulus) for noise in ("gaussian", "tuniform") for log2_modulus in (32, 64)
    }
    stamp = tables_stamp()
    assert (len(stamp.commit), stamp.cost_model, stamp.attacks) == (40, "MATZOV", ATTACKS)


@properties
@given(dimensions, st.integers(0, 300), log2_stds, st.floats(0, 3), moduli, secrets)
def test_security_never_falls_as_dimension_or_noise_grows(n, more_n, log2_std, more_noise, log2_modulus, secret):
    bits = security_bits(Lwe(n, log2_std, log2_modulus, secret))
    assert security_bits(Lwe(n + more_n, log2_std, log2_modulus, secret)) >= bits
    assert security_bits(Lwe(n, log2_std + more_noise, log2_modulus, secret)) >= bits - 1e-9


@properties
@given(dimensions, levels, moduli, secrets, noises)
def test_least_noise_is_enough_and_one_step_less_is_not(n, level, log2_modulus, secret, noise):
    def rating(log2_std):
        return security_bits(Lwe(n, log2_std, log2_modulus, secret, noise))

    least = minimum_log2_std(np.array([n]), level, log2_modulus, secret, noise)[0]
    if math.isinf(least):
        assert least > 0
        assert rating(0.0) < level
        return
    assert rating(least) >= level
    if noise == "gaussian":
        assert least == round(least, 4)
        assert least == 2 - log2_modulus or rating(least - 2e-4) < level
    else:
        assert rating(tuniform_log2_std(tuniform_bound_log2(least, log2_modulus) - 1, log2_modulus)) < level


@properties
@given(levels, moduli, secrets, noises)
def test_least_noise_falls_with_the_dimension_to_its_floor(level, log2_modulus, secret, noise):
    least = minimum_log2_std(np.arange(1, 6000), level, log2_modulus, secret, noise)
    assert np.all(least[1:] <= least[:-1])
    assert np.all(least[:449] == np.inf)
    assert least[-1] == (2 - log2_modulus if noise == "gaussian" else tuniform_log2_std(3, log2_modulus))


@pytest.mark.parametrize("secret", ["binary", "ternary"])
@pytest.mark.parametrize("n", [1024, 4096, 8192, 65536, 131072])
def test_the_largest_modulus_is_safe_and_a_larger_one_is_rated_lower(n, secret):
    def rating(log2_modulus):
        return security_bits(Lwe(n, math.log2(3.19) - log2_modulus, log2_modulus, secret))

    largest = largest_log2_modulus(n, 128, secret)
    assert 100 < rating(1.1 * largest) < rating(largest + 0.01) < 128 <= rating(largest)


def test_the_largest_moduli_are_just_under_those_of_the_security_guidelines():
    # Bossuat et al., Security Guidelines for Implementing Homomorphic Encryption: ternary, 128 bits.
    for n, theirs in {4096: 106, 8192: 214, 16384: 430, 32768: 868, 65536: 1747, 131072: 3523}.items():
        assert 0.985 * theirs <= largest_log2_modulus(n) < theirs + 1
    assert largest_log2_modulus(256) == 0


def test_nothing_is_extrapolated():
    assert 256 < security_bits(Lwe(2**22, -62.0)) == security_bits(Lwe(8192, -62.0)) < 320
    assert security_bits(Lwe(450, -1.0)) == security_bits(Lwe(450, -4.0))


def test_ternary_secrets_are_rated_above_binary_ones():
    assert security_bits(Lwe(800, -18.0, secret="ternary")) > security_bits(Lwe(800, -18.0)) + 2


@pytest.mark.parametrize(
    ("lwe", "reason"),
    [
        (Lwe(449, -4.0), "below 450"),
        (Lwe(4096, -62.34), "below 3.19"),
        (Lwe(2048, -30.34, 32), "below 3.19"),
        (Lwe(512, -62.0), "weaker than anything"),
        (Lwe(2**18, -4095.0, 4097), "end at -4094"),
        (Lwe(8192, -127.0, 129, "block-8"), "end at -126"),
    ],
)
def test_unrated_problems_get_zero_and_a_reason(lwe, reason):
    assert security_bits(lwe) == 0.0
    assert reason in why_unrated(lwe)


@pytest.mark.parametrize("lwe", [Lwe(450, -9.0), Lwe(4096, -62.0), Lwe(2048, -30.0, 32), Lwe(630, -35.0)])
def test_the_floors_themselves_and_weak_sets_are_rated(lwe):
    assert why_unrated(lwe) is None
    assert security_bits(lwe) > 50


@pytest.mark.parametrize(
    "call",
    [
        lambda: minimum_log2_std(np.array([800]), 79.9),
        lambda: minimum_log2_std(np.array([800]), 257),
        lambda: minimum_log2_std(np.array([800]), math.nan),
        lambda: minimum_log2_std(np.array([800]), 128, secret="sparse"),
        lambda: Lwe(0, -20.0),
        lambda: Lwe(800.5, -20.0),
        lambda: Lwe(800, math.nan),
        lambda: Lwe(800, -20.0, 0),
        lambda: Lwe(800, -20.0, noise="binomial"),
        lambda: tuniform_bound_log2(-19.5),
    ],
)
def test_bad_input_is_refused(call):
    with pytest.raises(InputError):
        call()


@pytest.mark.parametrize("bound", range(5))
def test_tuniform_deviation_is_that_of_the_distribution(bound):
    values = np.arange(-(2**bound), 2**bound + 1)
    variance = np.average(values**2, weights=np.where(abs(values) == 2**bound, 1, 2))
    assert tuniform_log2_std(bound, 32) == pytest.approx(math.log2(variance) / 2 - 32)
    assert tuniform_bound_log2(round(tuniform_log2_std(bound, 32), 2), 32) == bound


def test_a_search_gets_all_its_dimensions_in_two_milliseconds():
    wanted = np.arange(450, 2050)
    assert min(timeit.repeat(lambda: minimum_log2_std(wanted, 128), number=1, repeat=20)) < 0.002
