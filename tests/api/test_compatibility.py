"""Declared ranges of outputs, and new programs for the clients of an old one."""

from pathlib import Path

import numpy as np
import pytest
from support.commands import lathe_command

import lathe
from lathe import Int

QUICK = {"p_fail": "2^-40", "security": 80}
GOAL = "--p-fail 2^-40 --security 80"


def weights(seed, *shape):
    return np.random.default_rng(seed).integers(-3, 4, shape)


def linear(seed, columns=()):
    return lathe.function(x=Int(0, 7, shape=12))(lambda x: x @ weights(seed, 12, *columns))


def layered(seed):
    return lathe.function(x=Int(0, 3, shape=12))(
        lambda x: np.clip(x @ weights(seed, 12, 2) >> 2, 0, 3) @ (1 + abs(weights(seed + 9, 2)))
    )


def serves(client, keys, program, function, values):
    """Whether a client, with the keys that it has, gets the function's value from a program."""
    result = program.evaluate(keys.evaluation, client.encrypt(keys, **values))
    found = [client.decrypt(keys, each) for each in (result, program.compress(keys.evaluation, result))]
    return all(np.array_equal(each, function(**values)) for each in found)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (linear, {"scheme": "tfhe"}),
        (linear, {"scheme": "tfhe", "batch": 2, "public_key": True}),
        (lambda seed: linear(seed, [3]), {"scheme": "bgv"}),
        (layered, {}),
    ],
)
@pytest.mark.slow
def test_a_retrained_model_serves_the_clients_that_are_out(model, options, tmp_path):
    old = lathe.compile(model(0), output_ranges={"out": (-250, 250)}, **options, **QUICK)
    old.client.save(tmp_path / "client")
    client = lathe.load(tmp_path / "client", **QUICK)
    assert (client._compiled.ports.outputs["out"].low, client._compiled.ports.outputs["out"].high) == (-250, 250)
    keys, x = client.keygen(), np.arange(12) % 4
    for seed, given in ((1, tmp_path / "client"), (2, old)):
        new = lathe.compile(model(seed), compatible_with=given, **QUICK)
        assert lathe.check(new).ok
        assert serves(client, keys, new, model(seed), {"x": x})


def test_the_file_of_a_declared_linear_model_is_the_same_for_any_weights(tmp_path):
    for seed in (0, 1):
        lathe.compile(linear(seed), output_ranges={"out": "-250..250"}, scheme="tfhe").client.save(tmp_path / f"{seed}")
    assert (tmp_path / "0").read_bytes() == (tmp_path / "1").read_bytes()


@pytest.mark.parametrize(
    ("options", "declared"),
    [
        *(({"digit_bits": 2}, declared) for declared in [(0, 5000), (-7, 1000), (2, 966)]),
        *(({"representation": "crt"}, declared) for declared in [(0, 5000), (-7, 1000)]),
        ({"pattern": "wop"}, (-7, 1000)),
    ],
)
def test_a_wide_output_takes_its_declared_range_in_any_digits(options, declared):
    def model(step):
        return lathe.function(a=Int(0, 31), b=Int(0, 31))(lambda a, b: a * b + step)

    old = lathe.compile(model(2), output_ranges={"out": declared}, **options, **QUICK)
    new = lathe.compile(model(5), compatible_with=old.client, **options, **QUICK)
    ports = [each._compiled.ports.outputs["out"] for each in (old, new)]
    assert ports[0] == ports[1] and (ports[0].low, ports[0].high) == declared
    assert [(old.simulate(a=a, b=31), new.simulate(a=a, b=31)) for a in (0, 31)] == [(2, 5), (963, 966)]


def test_a_successor_shares_out_several_parameter_sets():
    def model(seed):
        narrow, wide = (lathe.table(np.random.default_rng(seed).permutation(size)) for size in (2, 64))
        return lathe.function(x=Int(0, 1, shape=61), y=Int(0, 63))(lambda x, y: (narrow[x[1:] ^ x[:-1]], wide[y]))

    old = lathe.compile(model(0), pattern="ks-pbs", **QUICK)
    new = lathe.compile(model(3), compatible_with=old.client, **QUICK)
    assert len(old.report.parameter_sets) == len(new.report.parameter_sets) == 2
    keys, values = old.client.keygen(), {"x": np.arange(61) // 2 % 2, "y": 41}
    found = old.client.decrypt(keys, new.evaluate(keys.evaluation, old.client.encrypt(keys, **values)))
    assert all(map(np.array_equal, found, model(3)(**values)))


def test_another_function_takes_the_keys_and_inputs_but_has_results_of_its_own():
    old = lathe.compile(lathe.function(x=Int(0, 7))(lambda x: x * x % 7), pattern="ks-pbs", **QUICK)
    new = lathe.compile(lathe.function(x=Int(0, 7))(lambda x: {"big": x > 4}), compatible_with=old, **QUICK)
    keys = old.keygen()
    result = new.evaluate(keys.evaluation, old.encrypt(keys, x=6))
    assert new.decrypt(keys, result) == {"big": 1}
    with pytest.raises(lathe.InputError, match="another program"):
        old.decrypt(keys, result)


def test_a_successor_keeps_the_failure_probability_that_clients_were_told():
    square = lathe.function(x=Int(0, 7))(lambda x: x * x % 8)
    assert lathe.compile(square, compatible_with=lathe.compile(square).client, **QUICK).report.log2_p_fail <= -128


@pytest.mark.parametrize(
    ("source", "x", "y"),
    [
        (lambda x, y: (x // 3, y), Int(0, 63), Int(0, 1)),
        (lambda x, y: (x == 13) == y, Int(0, 1), Int(0, 3)),
        (lambda x, y: np.sum(x + y == 21), Int(0, 7, shape=3), Int(0, 63, shape=3)),
    ],
    ids=["a shortened clearing", "a tensor product", "two parameter sets"],
)
def test_a_function_is_compatible_with_its_own_program(source, x, y):
    function = lathe.function(x=x, y=y)(source)
    old = lathe.compile(function, scheme="tfhe")
    new = lathe.compile(function, compatible_with=old.client)
    assert new.report.predicted_seconds < 1.5 * old.report.predicted_seconds


def test_the_compiler_says_why_it_cannot():
    def of(body, declared=Int(0, 3, shape=2)):  # noqa: B008  (it is frozen)
        return lathe.function(x=declared)(body)

    old = lathe.compile(of(lambda x: x[0] == 1), pattern="ks-pbs", **QUICK)
    plain = lathe.compile(of(lambda x: x[0]), scheme="tfhe", **QUICK)
    packed = lathe.compile(of(lambda x: x[0] + x[1]), scheme="bgv", **QUICK)
    refusals = [
        (of(lambda x: x[0] * x[0]), old, r"output out spans 0\.\.9, and the old clients read 0\.\.1"),
        (of(lambda x: x[0] % 2, Int(0, 7, shape=2)), old, r"input x is secret 0\.\.7 of shape \(2,\), and was secret"),
        (of(lambda x: (x @ [5, 77]) ** 2 % 97 % 2), old, "in steps of|in the digits"),
        (of(lambda x: x[0] == 1), plain, "cannot run under the old keys|in steps of"),
        (of(lambda x: x[0] * (x[1] > 0)), packed, "BGV"),
    ]
    for function, given, message in refusals:
        with pytest.raises(lathe.NoSolutionError, match=f"cannot be compatible with lambda: (?s:.*)({message})"):
            lathe.compile(function, compatible_with=given, **QUICK)
    wider = lathe.compile(refusals[0][0], compatible_with=old, output_ranges={"out": (0, 9)}, **QUICK)
    keys = old.keygen()
    assert wider.decrypt(keys, wider.evaluate(keys.evaluation, old.encrypt(keys, x=[3, 0]))) == 9
    bad = {
        r"output out spans 0\.\.9, and is declared as 0\.\.8": {"output_ranges": {"out": (0, 8)}},
        "it names 'y', but the outputs are out": {"output_ranges": {"y": (0, 9)}},
        "needs two integers": {"output_ranges": {"out": "0-9"}},
        "is empty": {"output_ranges": {"out": (9, 0)}},
        "does not apply to a reusable program": {"output_ranges": {"out": (0, 9)}, "reusable": True},
        "reusable: lambda was not compiled with this setting": {"compatible_with": old, "reusable": True},
        "parameters: lambda was not compiled with this setting": {"compatible_with": old, "parameters": old},
        "compatible_with: must be a program": {"compatible_with": 3},
        "compatible_with: cannot read": {"compatible_with": "absent.lathe"},
    }
    for message, options in bad.items():
        with pytest.raises(lathe.InputError, match=message):
            lathe.compile(refusals[0][0], **options)


def test_a_netlist_is_held_to_the_old_ports_afterwards(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rows in (("and", "11 1"), ("nor", "00 1")):
        Path(f"{name}.blif").write_text(f".model m\n.inputs a b\n.outputs y\n.names a b y\n{rows}\n.end\n")
    for line in (
        f"compile and.blif --client old.client --pattern ks-pbs {GOAL}",
        f"keygen old.client -o keys {GOAL}",
        f"encrypt old.client --key-path keys --input a=0 --input b=0 -o in.ct {GOAL}",
        f"compile nor.blif --compatible-with old.client -o new.lathe {GOAL}",
        "evaluate new.lathe in.ct --key-path keys -o out.ct",
    ):
        assert (outcome := lathe_command(*line.split())).status == 0, outcome.err
    assert lathe_command("decrypt", "old.client", "out.ct", "--key-path", "keys").out == "y = 1\n"
