"""Each method of rotation, at secure parameters, from the command line and through files."""

import json

import numpy as np
import pytest
from support.bare import secret_bytes
from support.commands import lathe_command

import lathe

SOURCE = """
from support.bare import secret_bytes
import lathe

@lathe.function(x=lathe.Int(0, 3), y=lathe.Int(0, 1))
def f(x, y):
    return lathe.table([1, 0, 3, 2])[lathe.table([2, 1, 1, 1])[x] // 2 + 2 * y]
"""
GOAL = ("--security", "80", "--p-fail", "2^-40")
FORCED = {
    "blocks": (
        ("--keys", "block-binary", "--bound", "block_length=3"),
        {"key_distribution": "block-binary", "block_length": 3},
    ),
    "ternary": (("--keys", "ternary"), {"key_distribution": "ternary"}),
    "unfolded": (("--bound", "unfolding=2"), {"unfolding": 2}),
    "seeded": (("--bound", "seeded_keys=2"), {"seeded_keys": 2}),
}


@lathe.function(x=lathe.Int(0, 15))
def square(x):
    return x * x % 13


@pytest.mark.parametrize("method", FORCED)
def test_a_forced_method_runs_through_files(method, tmp_path):
    (options, fields), source = FORCED[method], tmp_path / "f.py"
    source.write_text(SOURCE)
    program, keys, inputs, results = (tmp_path / name for name in ("f.lathe", "keys", "in", "out"))
    report = lathe_command("compile", source, "-o", program, *GOAL, *options, "--pattern", "ks-pbs", "--json").json
    assert fields.items() <= report["parameters"].items()
    audit = lathe_command("check", program, *GOAL, "--json").json
    assert audit["ok"] and audit["security_assumptions"] == report["security_assumptions"]
    assert ("block-binary secret" in " ".join(report["security_assumptions"])) == (method == "blocks")
    assert lathe_command("keygen", program, *GOAL, "-o", keys).status == 0
    values = "--input", "x=0", "--input", "y=1"
    assert lathe_command("encrypt", program, *GOAL, "--key-path", keys, *values, "-o", inputs).status == 0
    assert lathe_command("evaluate", program, inputs, "--key-path", keys, "-o", results).status == 0
    assert lathe_command("decrypt", program, results, "--key-path", keys, "--json").json["outputs"] == {"out": 2}


def test_the_compiler_unfolds_further_for_idle_threads_and_seeds_keys_for_a_limit():
    alone = lathe.compile(square, scheme="tfhe").report
    assert (alone.parameters.unfolding, alone.parameters.seeded_keys) == (2, 0)
    assert lathe.compile(square, threads=8, scheme="tfhe").report.parameters.unfolding > 2
    assert lathe.compile(square, max_key_size="1GB", scheme="tfhe").report.parameters == alone.parameters
    limited = lathe.compile(square, max_key_size="30MB", scheme="tfhe").report
    assert limited.parameters.seeded_keys and limited.evaluation_key_bytes <= 30e6


def test_a_program_unfolds_its_extended_lookups():
    table = lathe.table([value * 7 % 32 for value in range(32)])
    program = lathe.compile(lathe.function(x=lathe.Int(0, 31))(lambda x: table[x]), pattern="extended")
    assert program.report.parameters.unfolding > 1
    assert program.run(x=29) == 29 * 7 % 32


def test_a_block_binary_key_is_the_start_of_the_glwe_key():
    keys = lathe.compile(square, keys="block-binary", security=80, p_fail="2^-20").keygen()
    small, large = (secret_bytes(keys, name) for name in ("small", "large"))
    length = keys.secret._specification.secrets["small"].block_length
    assert small.reshape(-1, length).sum(axis=1).max() == 1
    assert np.array_equal(large[: len(small)], small)
    assert 0.35 < large[len(small) :].mean() < 0.65


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"block_length": 3}, "block-binary keys, and no others"),
        ({"key_distribution": "block-binary", "block_length": 3, "lwe_dimension": 800}, "a multiple of 3"),
        (
            {"key_distribution": "block-binary", "block_length": 2, "lwe_dimension": 8192},
            "must be shorter than the GLWE key",
        ),
        ({"unfolding": 2, "seeded_keys": 2, "lwe_dimension": 800}, "seeded_keys is at most 1"),
    ],
)
def test_check_refuses_a_set_that_no_kernel_runs(changes, message, tmp_path):
    chosen = lathe.optimize(2, bounds={"unfolding": 1}).model_dump()
    chosen["parameters"] |= changes
    (tmp_path / "set.json").write_text(json.dumps(chosen))
    outcome = lathe_command("check", tmp_path / "set.json")
    assert outcome.status == 2 and message in outcome.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("export",), "a set for tfhe-rs needs binary keys"),
        (("check", "--target", "tfhe-rs"), "supports only binary keys"),
        (("bench", "--reproducible"), "reproducible parameters need binary keys"),
    ],
)
def test_a_block_binary_set_is_never_taken_for_a_binary_one(options, message, tmp_path):
    (tmp_path / "set.json").write_text(lathe.optimize(4, pattern="ks-pbs", keys="block-binary").model_dump_json())
    outcome = lathe_command(*options, tmp_path / "set.json")
    assert outcome.status == 2 and message in outcome.err
