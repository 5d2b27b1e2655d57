"""Bootstraps that are inserted into noisy sums."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support.networks import assert_matches, lookups, spans
from support.programs import programs, quick, strategies

import lathe
from lathe.compiler.autotune import candidates, refreshing
from lathe.compiler.autotune.refreshing import refreshed
from lathe.compiler.network import Strategy
from lathe.compiler.tfhe.lowering import lower


def count_of_ands(count):
    return lathe.function(x=lathe.Int(0, 1, shape=count), y=lathe.Int(0, 1, shape=count))(lambda x, y: (x & y).sum())


@quick(60)
@given(programs(), strategies(), st.sampled_from([4, 16, 64]))
def test_refreshing_every_sum_keeps_results_and_ranges(source, strategy, widest):
    try:
        network = lower(source.graph, strategy)
    except lathe.InputError:
        assume(False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(refreshing, "BINDING", 0)
        patch.setattr(refreshing, "LEAST_GAIN", 0)
        once = refreshed(network, widest)
        assume(once)
        twice = refreshed(once, widest) or once
    assert len(lookups(twice)) > len(lookups(network))
    for values in source.samples(6):
        assert_matches(source.graph, twice, values)


def test_a_long_sum_is_split_into_parts_that_fill_a_refresh():
    network = refreshed(lower(count_of_ands(45).graph, Strategy()), 16)
    assert spans(network)[45:] == [(16,)] * 3
    assert len(network.outputs["out"].digits[0][0].terms) == 3


def test_a_sum_of_fresh_inputs_is_left_alone():
    total = lathe.function(x=lathe.Int(0, 1, shape=100))(lambda x: x.sum() > 50)
    assert refreshed(lower(total.graph, Strategy()), 16) is None


@pytest.mark.parametrize(("pattern", "sets"), [("ks-pbs", 1), (None, 2)])
def test_refreshes_are_inserted_where_they_buy_cheaper_parameters(pattern, sets, monkeypatch):
    source, settings = count_of_ands(300), {"pattern": pattern, "p_fail": "2^-40", "max_keys": sets}
    monkeypatch.setattr(candidates, "with_products", lambda _: None)
    if sets == 1:
        settings["bounds"] = {"polynomial_size": 2048, "unfolding": 1}
    program = lathe.compile(source, representation="single", **settings)
    monkeypatch.setattr(candidates, "REFRESH_WIDTHS", ())
    plain = lathe.compile(source, representation="single", **settings).report
    assert program.report.blind_rotations > plain.blind_rotations
    assert program.report.predicted_seconds < 0.9 * plain.predicted_seconds
    assert program.simulate(x=np.arange(300) % 2, y=np.arange(300) % 3 // 2) == 50


def test_refreshes_rescue_a_program_that_noise_leaves_without_parameters(monkeypatch):
    source = count_of_ands(360)
    settings = {"pattern": "ks-pbs", "p_fail": "2^-40", "representation": "single", "bounds": {"pbs_level": 1}}
    program = lathe.compile(source, **settings)
    keys, x, y = program.keygen(), np.arange(360) % 2, np.arange(360) % 3 // 2
    assert program.decrypt(keys, program.evaluate(keys.evaluation, program.encrypt(keys, x=x, y=y))) == 60
    monkeypatch.setattr(candidates, "REFRESH_WIDTHS", ())
    with pytest.raises(lathe.NoSolutionError):
        lathe.compile(source, **settings)
