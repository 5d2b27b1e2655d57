"""The security of block-binary keys, and what is refused of the methods of rotation."""

from math import log2

import pytest

import lathe
from lathe.optimizer.security import Lwe, minimum_log2_std, security_bits


@pytest.mark.parametrize("length", range(2, 7))
def test_a_block_binary_key_is_rated_below_a_uniform_one_and_below_every_bound(length):
    secret = f"block-{length}"
    for n, log2_std in [(600, -8), (780, -15), (900, -20), (1200, -25), (2048, -48), (4096, -62)]:
        bits = security_bits(Lwe(n, log2_std, secret=secret))
        assert 0 < bits < min(security_bits(Lwe(n, log2_std)), 0.28 * n / length * log2(length + 1))
        (least,) = minimum_log2_std([n], 128, secret=secret)
        assert (least <= log2_std) == (bits >= 128)


@pytest.mark.parametrize(("n", "length", "bits"), [(788, 4, 128.078), (885, 5, 128.111), (978, 6, 128.128)])
def test_the_papers_sets_get_its_meet_in_the_middle_figures_less_the_margin(n, length, bits):
    assert security_bits(Lwe(n, -15, secret=f"block-{length}")) == pytest.approx(bits - 1, abs=0.01)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"keys": "sparse"}, "keys: must be one of binary, block-binary, ternary"),
        ({"bounds": {"block_length": 3}}, 'needs keys="block-binary"'),
        ({"keys": "ternary", "bounds": {"unfolding": 2}}, "unfolding is for binary keys"),
        ({"keys": "block-binary", "reproducible": True}, "reproducible parameters need binary keys"),
        ({"keys": "block-binary", "target": "tfhe-rs"}, "only binary keys"),
    ],
)
def test_settings_that_cannot_hold_are_refused(settings, message):
    with pytest.raises(lathe.InputError, match=message):
        lathe.optimize(2, **settings)


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"keys": "block-binary", "pattern": "ks-free"}, 'keys="binary" would work'),
        ({"keys": "block-binary", "bounds": {"block_length": 9}}, "the bound on block_length is too tight"),
        ({"pattern": "extended", "bounds": {"unfolding": 2, "extension": 16}}, "the bound on extension is too tight"),
    ],
)
def test_a_method_that_cannot_serve_is_named(settings, advice):
    with pytest.raises(lathe.NoSolutionError, match=advice):
        lathe.optimize(2, **settings)
