"""Step functions of wide sums, computed by clearing their low digits."""

from math import prod
from random import Random

import numpy as np
import pytest
from support.networks import lookups, run_network

import lathe
from lathe import Int
from lathe.compiler.network import Strategy
from lathe.compiler.program.simulator import simulate
from lathe.compiler.scalar.staircases import Staircase
from lathe.compiler.tfhe.clearing.divisors import division_for
from lathe.compiler.tfhe.codegen import Plan, generate_code
from lathe.compiler.tfhe.lowering import lower

RADICES = (15, 32, 7, 31)
SQUARES = lathe.table(np.arange(200) ** 2 % 11)
SHAPES = {
    "less": lambda s, n: s < n(-900, 900),
    "at least, scaled": lambda s, n: s * n(-9, -1) >= n(-900, 900),
    "equal": lambda s, n: s == n(-900, 900),
    "top bits": lambda s, n: (s + n(0, 99)) >> n(1, 9),
    "quotient": lambda s, n: s * n(1, 40) // (n(2, 700) * (-1) ** n(0, 1)),
    "clip": lambda s, n: np.clip(s, (low := n(-500, 500)), low + n(1, 400)),
    "relu": lambda s, n: np.maximum(s * n(1, 3), n(-500, 500)),
    "requantize": lambda s, n: np.clip((s * n(1, 255) + n(-9999, 9999)) >> n(8, 14), -n(0, 4), 2 ** n(1, 8) - 1),
    "relu first": lambda s, n: np.minimum(np.maximum(n(-99, 99) - s, 0) * n(1, 9) >> n(2, 7), n(1, 40)),
    "two divisions": lambda s, n: (n(-99, 99) - s // n(2, 9)) * n(1, 3) // n(2, 30),
    "table": lambda s, n: SQUARES[np.clip(s >> n(0, 5), 0, n(3, 40))] * 3 - 7,
    "long multiplier": lambda s, n: np.clip(s * n(2**30, 2**31) >> n(35, 38), 0, 15),
    "two readers": lambda s, n: (h := s >> n(3, 6)) + 5 * (h > 2),
}


def function_of(shape, seed, values):
    return lathe.function(s=values)(lambda s: SHAPES[shape](s, Random(seed).randint))


@pytest.mark.parametrize("shape", SHAPES)
def test_every_value_of_a_sum_gives_what_numpy_does(shape):
    cleared = 0
    for seed in range(8):
        chance, radix = Random(seed + 100), RADICES[seed % 4]
        low, high = -chance.randint(0, 1500), chance.randint(1000, 1500)
        network = lower(function_of(shape, seed, Int(low, high)).graph, Strategy(clearing_radix=radix))
        cleared += any(lookup.arguments[0].cyclic for lookup in lookups(network))
        expected = SHAPES[shape](np.arange(low, high + 1), Random(seed).randint)
        edges = np.flatnonzero(np.diff(expected))
        chosen = {0, high - low, *chance.sample(range(high - low), 20), *edges[:20], *edges[-20:]}
        for at in chosen | {min(each + 1, high - low) for each in chosen}:
            assert run_network(network, {"s": low + int(at)})["out"] == expected[at], (seed, low + at)
    assert cleared >= 4


@pytest.mark.parametrize("radix", RADICES)
def test_a_division_has_the_steps_of_its_staircase(radix):
    chance = Random(radix)
    for _ in range(30):
        slope, start, divisor = chance.randint(1, 255), chance.randint(-9999, 9999), 2 ** chance.randint(4, 13)
        steps, x = chance.randint(1, 40), np.arange(-20_000, 400_000)
        found = division_for(Staircase(slope, start, divisor, range(steps + 1)), radix)
        index = (found.slope * x + found.start) // prod(found.radices)
        assert np.array_equal(index.clip(0, steps), ((slope * x + start) // divisor).clip(0, steps))


@pytest.mark.parametrize("radix", RADICES)
def test_a_scaled_sum_of_23_bits_needs_no_wide_table(radix):
    def requantized(s):
        return np.clip(s * 223 >> 19, 0, 255)

    network = lower(lathe.function(s=Int(-(2**22), 2**22))(requantized).graph, Strategy(clearing_radix=radix))
    assert max(table.size for table in network.tables) <= 200
    program = generate_code(network, Plan())
    thresholds = [-(-(step << 19) // 223) for step in (1, 2, 77, 223, 254, 255, 256)]
    for s in (-(2**22), -1, 2**22, *thresholds, *(each - 1 for each in thresholds)):
        assert simulate(program, {"s": np.array(s, dtype=object)})["out"] == requantized(s)


@pytest.mark.parametrize("radix", RADICES)
def test_a_long_multiplier_of_a_wide_sum_is_applied_in_columns(radix):
    def requantized(s):
        return np.clip((s * 1234567891 // 1000 + 2**35 >> 36) - 7, -128, 127)

    network = lower(lathe.function(s=Int(-(2**24), 2**24))(requantized).graph, Strategy(clearing_radix=radix))
    thresholds = [-(-((step << 36) - 2**35) * 1000 // 1234567891) for step in range(-122, 137, 3)]
    for s in (-(2**24), 2**24, *thresholds, *(each - 1 for each in thresholds)):
        assert run_network(network, {"s": s})["out"] == requantized(s)


def test_the_sign_of_a_sum_takes_a_rotation_for_four_bits():
    network = lower(lathe.function(s=Int(-(10**7), 10**7))(lambda s: s > 1234).graph, Strategy(clearing_radix=15))
    assert len(lookups(network)) == 6


def test_a_public_term_may_be_part_of_the_sum():
    function = lathe.function(x=Int(0, 9999), bias=Int(-5000, 0, secret=False))(lambda x, bias: (x + bias) >> 9)
    network = lower(function.graph, Strategy(clearing_radix=15))
    for x, bias in [(0, -5000), (511, 0), (512, 0), (9999, -1296), (9999, -1295)]:
        assert run_network(network, {"x": x, "bias": bias})["out"] == (x + bias) >> 9


@pytest.mark.slow
def test_a_layer_runs_encrypted():
    weights = np.random.default_rng(0).integers(-7, 8, (200, 2))

    def layer(x):
        return np.clip((x @ weights + 900) * 250 >> 15, 0, 15) @ np.array([3, -2]), x @ weights[:, 0] > 100

    program = lathe.compile(lathe.function(x=Int(0, 15, shape=200))(layer), scheme="tfhe")
    assert "wop" not in program.report.patterns
    assert program.report.blind_rotations <= 20
    x = np.random.default_rng(1).integers(0, 16, 200)
    keys = program.keygen()
    assert program.decrypt(keys, program.evaluate(keys.evaluation, program.encrypt(keys, x=x))) == layer(x)
