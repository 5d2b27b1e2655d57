"""When the compiler and the optimizer take the pattern slots, and what they say of it. No key is made here."""

from functools import cache

import numpy as np
import pytest
from support.commands import lathe_command

import lathe
from lathe import Int

TABLE = lathe.table(np.random.default_rng(0).permutation(256))


@cache
def compiled(count, **options):
    source = lathe.function(x=Int(0, 255, shape=count), y=Int(0, 15, shape=3))(lambda x, y: (TABLE[x], y * y % 7))
    return lathe.compile(source, scheme="tfhe", representation="single", **options)


def test_only_the_regions_that_gain_much_take_rings_unasked(tmp_path):
    report = compiled(30_000).report
    assert (report.slot_lookups, report.security_bits >= 128, report.log2_p_fail <= -128) == (30_000, True, True)
    assert report.blind_rotations == 3
    assert report.evaluation_key_bytes > report.stored_key_bytes > 10**8
    compiled(30_000).save(tmp_path / "program")
    assert lathe.check(tmp_path / "program").keys["key of the slots"].security_bits >= 128
    explained = lathe_command("explain", tmp_path / "program", "--json").json
    assert explained["predicted_seconds"] == pytest.approx(report.predicted_seconds)


def test_a_quick_program_keeps_its_rotations():
    assert "slots" not in compiled(10).report.patterns


def test_a_limit_on_keys_rules_it_out():
    assert "slots" not in compiled(30_000, max_key_size="200MB").report.patterns
    with pytest.raises(lathe.NoSolutionError, match="ring of slots"):
        compiled(30_000, max_key_size="20MB", pattern="slots")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"reproducible": True}, "not reproducible"),
        ({"keys": "block-binary"}, "uniform binary"),
        ({"cost_model": "operations"}, "by time alone"),
        ({"reusable": True}, "cannot use the pattern slots"),
    ],
)
def test_what_it_cannot_serve_is_named(options, cause):
    with pytest.raises(lathe.InputError, match=cause):
        compiled(10, pattern="slots", **options)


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
