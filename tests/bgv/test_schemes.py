"""The choice of a scheme, and BGV as users meet it."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.commands import lathe_command
from support.packed import random_values, runs_right
from support.workloads import workloads

import lathe
from lathe import InputError, Int, NoSolutionError
from lathe.compiler.bgv import estimates, lowering
from lathe.compiler.bgv.adders import ADDERS
from lathe.compiler.bgv.blocks import Blocks
from lathe.compiler.bgv.choice import cheapest_bgv
from lathe.compiler.bgv.effort import Rival
from lathe.compiler.options import CHOICES, Options
from lathe.optimizer.goal import Goal

VARIANCE = Path(__file__).resolve().parents[2] / "examples" / "variance.py"
BYTES = Int(0, 255, 40)


@pytest.mark.parametrize(("name", "layout"), [("packed_distance", None), ("packed_add32", "bits")])
def test_the_packed_workloads_pick_bgv_and_decrypt_right(name, layout):
    function = workloads()[name]
    program = lathe.compile(function, layout=layout)
    assert (program.report.scheme, program.report.blind_rotations) == ("bgv", 0)
    assert program.report.security_bits >= 128 and program.report.log2_p_fail <= -128
    assert runs_right(function, program)


def test_a_long_loop_is_rolled_into_arrays_or_refused_before_it_is_lowered(monkeypatch):
    monkeypatch.setattr(lowering, "MOST_OPERATIONS", 2000)
    total = lathe.function(x=Int(0, 3, 2100))(lambda x: sum(x[k] for k in range(2100)))
    values = np.arange(2100) % 4
    assert lathe.compile(total, scheme="bgv").simulate(x=values) == values.sum()
    monkeypatch.setattr(lowering, "_Lowering", None)
    shifted = lathe.function(x=Int(0, 3, 8))(lambda x: tuple(x + k for k in range(1, 2101)))
    with pytest.raises(NoSolutionError, match="there are 2,100 operations on secrets, and BGV's limit is 2,000"):
        lathe.compile(shifted, scheme="bgv")
    with pytest.raises(NoSolutionError, match="BGV cannot compute 'sort' on secret values"):
        lathe.compile(lathe.function(x=BYTES)(lambda x: np.sort(x + 1)), scheme="bgv")


def test_wide_results_take_several_plaintext_primes():
    wide = Int(-(2**63), 2**63, 100)
    function = lathe.function(x=wide, y=wide, w=Int(-9, 9, 100, secret=False))(lambda x, y, w: (x * y) @ w - 2**130)
    program = lathe.compile(function)
    assert len(program.report.parameters.plaintext_primes) > 2
    assert runs_right(function, program)


@pytest.mark.parametrize(
    "body", [lambda x, y: x + y, lambda x, y: x * y, lambda x, y: x**40 if x.shape else (x & y) ^ x], ids="+*&"
)
def test_auto_takes_the_cheaper_scheme(body):
    function = lathe.function(x=Int(0, 1), y=Int(0, 1))(body)
    auto, *forced = (lathe.compile(function, scheme=scheme).report for scheme in CHOICES["scheme"][:3])
    assert [each.scheme for each in forced] == ["tfhe", "bgv"]
    assert auto == min(forced, key=lambda each: each.predicted_seconds)


def test_products_that_no_output_reads_do_not_count_against_tfhe():
    assert lathe.compile(lathe.function(x=Int(0, 3, (16, 16)))(lambda x: (x * x.T)[0, 1])).report.scheme == "tfhe"


def test_auto_gives_up_on_bgv_before_it_lowers_much(monkeypatch):
    made, add = [], Blocks._add
    monkeypatch.setattr(Blocks, "_add", lambda *arguments: made.append(1) or add(*arguments))
    shuffled = np.random.default_rng(0).permutation(2**12)
    function = lathe.function(x=Int(0, 3, 2**12))(lambda x: x[shuffled] + x)
    assert lathe.compile(function).report.scheme == "tfhe"
    assert 0 < len(made) < estimates.LEAST_EFFORT


@pytest.mark.parametrize(("size", "scheme"), [(1, "tfhe"), (16, "bgv"), (5000, "bgv")])
def test_a_table_goes_to_bgv_where_that_is_cheaper(size, scheme):
    table = lathe.table(np.random.default_rng(4).permutation(16))
    function = lathe.function(x=Int(0, 15, size))(lambda x: table[x])
    auto, *forced = (lathe.compile(function, scheme=each).report for each in CHOICES["scheme"][:3])
    assert (auto.scheme, auto.predicted_seconds) == (scheme, min(each.predicted_seconds for each in forced))


@pytest.mark.slow
def test_the_default_is_no_dearer_than_the_layout_bits_and_keeps_a_limit_on_keys():
    function = lathe.function(x=Int(0, 2556, 1000), y=Int(1, 50, 1000))(lambda x, y: (x >= 731) & (y < 24))
    usual = lathe.compile(function).report
    assert usual.predicted_seconds <= lathe.compile(function, layout="bits").report.predicted_seconds
    limit = usual.evaluation_key_bytes - 1
    assert lathe.compile(function, max_key_size=limit).report.evaluation_key_bytes <= limit


@pytest.mark.parametrize(
    ("shape", "body"),
    [(10**7, lambda x: x > 5), ((1000, 128), lambda x: x @ np.arange(128) > 5000)],
    ids=["too-large", "too-deep"],
)
def test_a_hopeless_program_is_never_lowered_for_bgv(shape, body, monkeypatch):
    monkeypatch.setattr(lowering, "_Lowering", None)
    graph = lathe.function(x=Int(0, 2**20, shape))(body).graph
    assert cheapest_bgv(graph, Goal(), Options(), rival=Rival(seconds=1e6)) is None


@pytest.mark.slow
def test_what_tfhe_cannot_hold_gets_all_of_bgvs_effort(monkeypatch):
    monkeypatch.setattr(estimates, "LEAST_EFFORT", -1e9)
    function = lathe.function(x=Int(0, 255), y=Int(0, 255))(lambda x, y: x * y)
    assert lathe.compile(function).report.scheme == "tfhe"
    assert lathe.compile(function, max_key_size="1MB").report.scheme == "bgv"
    with pytest.raises(NoSolutionError, match=r"^(?!.*BGV)"):
        lathe.compile(function, max_key_size=100)


def test_the_layout_bits_keeps_tfhes_tight_ranges():
    program = lathe.compile(lathe.function(x=Int(0, 7))(lambda x: 1 << (x - x // 2)), layout="bits")
    assert [program.simulate(x=x) for x in range(8)] == [1 << (x - x // 2) for x in range(8)]


def test_what_bgv_cannot_express_goes_to_tfhe_or_names_its_line():
    @lathe.function(x=Int(0, 63), y=Int(1, 15))
    def ratio(x, y):
        return x // y + 1

    assert lathe.compile(ratio).report.scheme == "tfhe"
    with pytest.raises(NoSolutionError, match=r"(?s)test_schemes.py:\d+: BGV cannot compute 'floordiv'.*960.*x // y"):
        lathe.compile(ratio, scheme="bgv")


@pytest.mark.parametrize("rounds", [80, 200])
def test_what_is_too_deep_for_a_variant_names_its_line(rounds):
    @lathe.function(x=Int(0, 1, 8), y=Int(0, 1, 8))
    def deep(x, y):
        for _ in range(rounds):
            x = 1 - x * y
        return x

    with pytest.raises(NoSolutionError, match=r"(?s)test_schemes.py:\d+: .*too deep for BGV.*x = 1 - x \* y"):
        lathe.compile(deep, unproven_variant="qe")


@pytest.mark.parametrize("adder", CHOICES["adder"])
def test_each_adder_runs_encrypted(adder):
    function = lathe.function(x=Int(0, 31, 20), y=Int(-8, 7, 20))(lambda x, y: x + y)
    program = lathe.compile(function, layout="bits", adder=adder)
    assert (program.report.adder, program.report.output_slots["out"].bits) == (adder, 7)
    assert runs_right(function, program)


@pytest.mark.slow
def test_the_cheapest_adder_is_chosen():
    assert set(ADDERS) == set(CHOICES["adder"])
    function = lathe.function(x=BYTES, y=BYTES)(lambda x, y: (x + y) % 256)
    forced = [lathe.compile(function, layout="bits", adder=adder).report for adder in ADDERS]
    assert lathe.compile(function, layout="bits").report == min(forced, key=lambda each: each.predicted_seconds)


def test_tfhe_has_a_ciphertext_for_each_bit_in_that_layout():
    @lathe.function(x=Int(0, 5, 2), y=Int(-3, 2), bias=Int(0, 3, secret=False))
    def mixed(x, y, bias):
        return lathe.table([4, 1, 0, 7, 2, 2])[x] * y + bias, 6

    program = lathe.compile(mixed, layout="bits")
    layouts = [*program.report.input_layouts.values(), program.report.output_layouts["out0"]]
    assert [layout.radices for layout in layouts] == [(2,) * 3, (2,) * 3, (2,) * 6]
    assert program.inputs == mixed.graph.inputs
    for seed in range(20):
        values = random_values(program.inputs, seed)
        assert all(map(np.array_equal, program.simulate(**values), mixed(**values)))


@pytest.mark.parametrize("variant", ["ss", "qe"])
def test_kings_variants_have_no_security_level_and_need_no_relinearization(variant):
    function = lathe.function(x=BYTES, y=BYTES)(lambda x, y: (x * y + 1) * x)
    program = lathe.compile(function, unproven_variant=variant)
    assert (program.report.security_bits, program.report.relinearizations) == (None, 0)
    assert variant.upper() in program.report.security_assumptions[0]
    assert (program.report.modulus_switches == 0) == (variant == "ss")
    with pytest.raises(NoSolutionError, match="unproven"):
        program.keygen()
    assert runs_right(function, program, allow_insecure=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scheme": "ckks"}, "scheme: must be one of auto, tfhe, bgv, mixed, not 'ckks'"),
        ({"layout": "bytes"}, "layout: must be bits, not 'bytes'"),
        ({"scheme": "bgv", "pattern": "wop"}, 'pattern is for TFHE, so it cannot be combined with scheme="bgv"'),
        ({"scheme": "mixed", "reusable": True}, "reusable is for one scheme"),
        ({"scheme": "tfhe", "unproven_variant": "qe"}, "cannot be combined with unproven_variant"),
        ({"adder": "ripple"}, 'needs layout="bits"'),
    ],
)
def test_choices_that_clash_are_named(options, message):
    with pytest.raises(InputError, match=message):
        lathe.compile(VARIANCE, **options)


def test_limits_on_size_hold_or_are_named():
    usual = lathe.compile(VARIANCE).report.evaluation_key_bytes
    assert lathe.compile(VARIANCE, scheme="bgv", cost_model="key-size").report.evaluation_key_bytes <= usual
    with pytest.raises(NoSolutionError, match="max_key_size"):
        lathe.compile(VARIANCE, scheme="bgv", max_key_size="10kB")


def test_the_commands(tmp_path):
    readings, program = np.arange(4096) % 1001 - 500, tmp_path / "variance.lathe"
    (tmp_path / "in.json").write_text(json.dumps({"readings": readings.tolist()}))
    report = lathe_command("compile", VARIANCE, "-o", program, "--json").json
    assert {"blind_rotations", "security_bits", "log2_p_fail", "evaluation_key_bytes"} <= set(report)
    found = lathe_command("run", program, "--scheme", "bgv", "--inputs", tmp_path / "in.json", "--json").json
    assert found["outputs"] == {"out": round(readings.var() * 4096**2)}
    assert lathe_command("check", program, "--json").json["ok"]
    assert "already compiled" in lathe_command("compile", program, "--scheme", "tfhe").err
    assert "BGV, in" in lathe_command("compile", program).out
    assert "UNPROVEN" in lathe_command("compile", VARIANCE, "--unproven-variant", "qe").out
    explained = lathe_command("explain", VARIANCE, "-o", tmp_path / "graph.svg", "--json").json
    assert explained["predicted_seconds"] == pytest.approx(report["predicted_seconds"])
    assert sum(line["rotations"] for line in explained["lines"]) == report["rotations"]


def test_a_netlist_runs_in_bgv_on_request(tmp_path):
    gates = "c = AND(a[0], b)\ns[0] = XOR(a[0], b)\ns[1] = XOR(a[1], c)\ns[2] = AND(a[1], c)\n"
    ports = "INPUT(a[0])\nINPUT(a[1])\nINPUT(b)\nOUTPUT(s[0])\nOUTPUT(s[1])\nOUTPUT(s[2])\n"
    (tmp_path / "add.bench").write_text(ports + gates)
    found = lathe_command("run", tmp_path / "add.bench", "--scheme=bgv", "--input=a=3", "--input=b=1", "--json").json
    assert (found["scheme"], found["outputs"]) == ("bgv", {"s": 4})
