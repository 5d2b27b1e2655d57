"""A refusal names the limit that binds, and its advice works."""

import json
import re

import pytest

from lathe.errors import NoSolutionError
from lathe.optimization import optimize


def refusal(**request) -> str:
    with pytest.raises(NoSolutionError) as caught:
        optimize(**request)
    return str(caught.value)


def eased(request: dict, message: str) -> dict:
    """The request, with every limit that the message names set to the value that it gives."""
    request = {**request, "bounds": request.get("bounds", {}) | advised_bounds(message)}
    for size, name in re.findall(r"take ([\d.]+ \w+), over (\w+)", message):
        request[name] = size
    return request | dict(re.findall(r'(p_fail\w*)="(\S+)" would work', message))


def advised_bounds(message: str) -> dict:
    found = re.search(r"bounds=(\{.*\}) would work", message)
    return json.loads(found[1]) if found else {}


KEYS, CIPHERTEXTS = "max_key_size", "max_ciphertext_size"
CASES = [
    ({"precision": 4, "max_key_size": "1MB"}, [KEYS]),
    ({"precision": 20, "norm": 50, "max_key_size": "20MB"}, [KEYS]),
    ({"precision": 6, "pattern": "ks-pbs", "max_ciphertext_size": "9kB"}, [CIPHERTEXTS]),
    ({"precision": 6, "pattern": "ks-pbs", "max_ciphertext_size": "9kB", "max_key_size": "9GB"}, [CIPHERTEXTS]),
    ({"precision": 6, "pattern": "ks-pbs", "max_ciphertext_size": "9MB", "max_key_size": "9MB"}, [KEYS]),
    ({"precision": 5, "pattern": "tree", "max_ciphertext_size": 100, "max_key_size": 100}, [KEYS, CIPHERTEXTS]),
    ({"precision": 4, "pattern": "ks-pbs", "bounds": {"polynomial_size": 512, "ks_level": 4}}, ["polynomial_size"]),
    (
        {"precision": 4, "pattern": "lmp", "bounds": {"lwe_dimension": "..500", "pbs_level": 70}},
        ["lwe_dimension", "pbs_level"],
    ),
    ({"precision": 4, "pattern": "wop", "bounds": {"cbs_base_log": 40}, "max_key_size": 1}, ["cbs_base_log", KEYS]),
    ({"precision": 8, "pattern": "tree", "bounds": {"blocks": 7}}, ["blocks"]),
    ({"precision": 12, "pattern": "extended", "bounds": {"extension": 2}}, ["extension"]),
    ({"precision": 10, "pattern": "ks-pbs"}, ["p_fail"]),
    ({"precision": 10, "pattern": "lmp", "p_fail_per_bootstrap": 1e-60}, ["p_fail_per_bootstrap"]),
    ({"precision": 10, "pattern": "ks-pbs", "max_key_size": "5GB"}, ["p_fail"]),
]


@pytest.mark.parametrize(("asked", "binding"), CASES)
def test_the_advice_names_just_what_binds_and_works(asked, binding):
    message = refusal(**asked)
    named = re.findall(r"(max_\w+|p_fail\w*)=", message)
    assert sorted([*named, *advised_bounds(message)]) == sorted(binding)
    assert optimize(**eased(asked, message)).precision == asked["precision"]
    for name, value in re.findall(r'(precision|pattern)="?([\w-]+)"? would work', message):
        assert str(getattr(optimize(**asked | {name: value}), name)) == value


def test_the_advice_asks_for_no_more_than_it_must():
    asked = {"precision": 10, "pattern": "ks-pbs"}
    bits, precision = map(int, re.search(r'2\^-(\d+)" would work; precision=(\d+)', refusal(**asked)).groups())
    assert "the noise is too large" in refusal(**asked, p_fail=f"2^-{bits + 1}")
    assert precision == 9
    megabytes = float(re.search(r"take ([\d.]+) MB", refusal(precision=4, max_key_size=1))[1])
    assert KEYS in refusal(precision=4, max_key_size=0.98e6 * megabytes)


def test_noise_and_limits_that_both_bind_are_both_named():
    message = refusal(precision=10, pattern="ks-pbs", max_key_size="1kB")
    assert "with no limits on sizes or parameters" in message
    assert optimize(**eased({"precision": 10, "pattern": "ks-pbs"}, message)).pattern == "ks-pbs"


def test_a_hopeless_lookup_is_offered_no_probability():
    message = refusal(precision=20, norm=2**50, pattern="ks-pbs")
    assert "fails more often than not" in message
    assert "p_fail" not in message


def test_one_bit_cannot_be_split_for_a_tree():
    assert "no form of this lookup" in refusal(precision=1, pattern="tree")
