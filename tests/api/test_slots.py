"""When the compiler and the optimizer take the pattern slots, and what they say of it. No key is made here."""

from functools import cache

import numpy as np
import pytest
from support.commands import lathe_command

import lathe
from lathe import Int

WEIGHTS = np.random.default_rng(0).integers(-7, 8, (100, 400))


def layers(x):
    return np.clip(np.clip(x @ WEIGHTS >> 5, 0, 15) @ np.sign(WEIGHTS[:1].T) >> 6, 0, 7)


@cache
def compiled(batch, **options):
    return lathe.compile(lathe.function(x=Int(0, 15, shape=100))(layers), scheme="tfhe", batch=batch, **options)


def test_only_the_regions_that_gain_much_take_rings_unasked(tmp_path):
    report = compiled(60).report
    assert (report.slot_lookups, report.security_bits >= 128, report.log2_p_fail <= -128) == (60 * 400, True, True)
    assert 0 < report.blind_rotations < 60 * 10
    assert report.evaluation_key_bytes > report.stored_key_bytes > 10**8
    compiled(60).save(tmp_path / "program")
    assert lathe.check(tmp_path / "program").keys["key of the slots"].security_bits >= 128
    explained = lathe_command("explain", tmp_path / "program", "--json").json
    assert explained["predicted_seconds"] == pytest.approx(report.predicted_seconds)


def test_a_quick_program_keeps_its_rotations():
    assert "slots" not in compiled(1).report.patterns


def test_a_limit_on_keys_rules_it_out():
    assert "slots" not in compiled(60, max_key_size="200MB").report.patterns
    with pytest.raises(lathe.NoSolutionError, match="ring of slots"):
        compiled(60, max_key_size="20MB", pattern="slots")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"reproducible": True}, "not reproducible"),
        ({"keys": "block-binary"}, "uniform binary"),
        ({"cost_model": "operations"}, "by time alone"),
        ({"reusable": True}, "cannot force slots"),
    ],
)
def test_what_it_cannot_serve_is_named(options, cause):
    with pytest.raises(lathe.InputError, match=cause):
        compiled(1, pattern="slots", **options)


def test_a_large_batch_of_lookups_takes_a_ring_and_passes_its_check(tmp_path):
    found = lathe_command(
        "optimize", "--precision", 8, "--norm", 5, "--batch", 65536, "-o", tmp_path / "set.json", "--json"
    ).json
    assert (found["pattern"], found["parameters"]["batch"]) == ("slots", 65536)
    checked = lathe_command("check", tmp_path / "set.json", "--json").json
    assert checked["ok"]
    assert checked["predicted_seconds"] == pytest.approx(found["predicted_seconds"])
    assert "ring of slots" in lathe_command("check", tmp_path / "set.json").out
    assert lathe_command("export", tmp_path / "set.json").status


def test_a_table_too_wide_for_a_ring_is_refused():
    with pytest.raises(lathe.NoSolutionError, match="at most 10 bits"):
        lathe.optimize(11, pattern="slots", batch=65536)


def test_a_curve_against_the_batch_shows_where_it_takes_over(tmp_path):
    command = "curve", "--precision", 6, "--pattern", "ks-pbs,slots", "--sweep-batch", "1,65536"
    points = lathe_command(*command, "--json").json
    assert {(each["batch"], each["pattern"]) for each in points if each["winner"]} == {(1, "ks-pbs"), (65536, "slots")}
    assert not lathe_command(*command, "-o", tmp_path / "curve.svg").status
    assert "lookups in a batch" in (tmp_path / "curve.svg").read_text()
