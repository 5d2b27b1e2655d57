"""Results as inputs, and functions that share keys."""

from pathlib import Path

import numpy as np
import pytest
from support.commands import lathe_command
from support.wide import wide_program

import lathe
from lathe.backend.machine import machine
from lathe.compiler.storage import changed

ROOT = Path(__file__).resolve().parents[2]
BYTE = lathe.Int(0, 255)
QUICK = {"p_fail": "2^-40", "security": 80}


def test_life_runs_for_100_generations_and_its_noise_stays_within_the_bound():
    @lathe.function(x=lathe.Int(0, 1, shape=(3, 3)))
    def life(x):
        around = np.lib.stride_tricks.sliding_window_view(np.pad(x, 1), (3, 3)).sum(axis=(2, 3)) - x
        return (around == 3) | ((around == 2) & (x == 1))

    program, board = lathe.compile(life, reusable=True, **QUICK), np.array([[0, 1, 0]] * 3)
    keys, errors = program.keygen(), []
    state, secret = program.encrypt(keys, x=board), keys.secret._kernel_key("large")
    for _ in range(100):
        state, board = program.evaluate(keys.evaluation, state), life(board)
        result = state._bundle.encrypted["out"]
        errors.append((secret.phases(machine(), result.rows) - result.port.phases(board.astype(object))).view(np.int64))
    assert np.array_equal(program.decrypt(keys, state), board)
    assert board.sum() == 3
    assert np.log2(np.mean((np.array(errors[50:]) / 2.0**64) ** 2)) / 2 < result.log2_std + 0.3


def test_one_ciphertext_may_be_several_inputs_only_of_a_reusable_program():
    add = lathe.function(x=BYTE, y=BYTE)(lambda x, y: (x + y) % 256)
    program = lathe.compile(add, reusable=True, **QUICK)
    keys = program.keygen()
    value = program.encrypt(keys, x=77)
    for _ in range(3):
        value = program.evaluate(keys.evaluation, x=value, y=value)
    assert program.decrypt(keys, value) == 77 * 8 % 256
    once = lathe.compile(add, **QUICK)
    keys = once.keygen()
    inputs = once.encrypt(keys, x=1, y=2)
    with pytest.raises(lathe.InputError, match="inputs x and y are one ciphertext"):
        once.evaluate(keys.evaluation, inputs, y=inputs["x"])


def test_a_tuple_of_results_unpacks_and_each_decrypts_alone():
    step = lathe.function(a=BYTE, b=BYTE)(lambda a, b: (b, (a + b) % 256))
    program = lathe.compile(step, reusable=True, digit_bits=2, **QUICK)
    keys = program.keygen()
    a, b = program.evaluate(keys.evaluation, program.encrypt(keys, a=55, b=89))
    pair = program.evaluate(keys.evaluation, a=a, b=b)
    assert program.decrypt(keys, pair) == (144, 233)
    assert [program.decrypt(keys, each) for each in (a, pair[0], pair[-1], pair["out1"])] == [89, 144, 233, 233]
    assert "out1" in pair and "a" not in pair
    with pytest.raises(lathe.InputError, match="not a tuple"):
        list(program.encrypt(keys, a=1, b=2))


def test_a_program_that_is_not_reusable_says_so_however_a_result_comes_back():
    program = lathe.compile(lathe.function(x=lathe.Int(0, 3))(lambda x: x * x % 4), **QUICK)
    keys = program.keygen()
    result = program.evaluate(keys.evaluation, program.encrypt(keys, x=3))
    for call in (
        lambda: program.encrypt(keys, x=result),
        lambda: program.evaluate(keys.evaluation, result),
        lambda: program.evaluate(keys.evaluation, x=result),
    ):
        with pytest.raises(lathe.InputError, match="with reusable=True"):
            call()


def test_a_later_function_takes_the_parameters_and_results_of_an_earlier_one(tmp_path):
    options = {"reusable": True, "digit_bits": 2, **QUICK}
    first = lathe.compile(lathe.function(x=BYTE)(lambda x: (x + 7) % 256), **options)
    first.save(tmp_path / "first.lathe")
    keys, later = first.keygen(), lathe.function(x=BYTE)(lambda x: (x + 3) % 256)
    result = first.evaluate(keys.evaluation, first.encrypt(keys, x=250))
    for given in (first, tmp_path / "first.lathe", first.report.parameters):
        second = lathe.compile(later, parameters=given, **options)
        assert second.decrypt(keys, second.evaluate(keys.evaluation, result)) == 4
    assert (first.report.search.gap, second.report.search) == (0, None)
    with pytest.raises(lathe.InputError, match="parameters: must be a parameter set"):
        lathe.compile(later, parameters={"lwe_dimension": 900})


def test_a_narrow_result_fits_a_wider_input_and_the_one_of_its_name():
    narrow, wide, signed = (lathe.Int(low, high, shape=2) for low, high in ((0, 20), (0, 1000), (-99, 99)))
    halve = lathe.function(x=narrow)(lambda x: {"half": x >> 1, "s": x >> 2, "total": x >> 3})
    add = lathe.function(total=wide, x=narrow, s=signed)(lambda total, x, s: total + x - s)
    halving, adding = lathe.compile([halve, add], reusable=True, digit_bits=2, **QUICK)
    keys = halving.keygen()
    parts = halving.evaluate(keys.evaluation, halving.encrypt(keys, x=[20, 9]))
    result = adding.evaluate(keys.evaluation, total=parts["half"], x=parts["total"], s=parts["s"])
    assert adding.decrypt(keys, result).tolist() == [10 + 2 - 5, 4 + 1 - 2]
    held = parts["half"]._bundle
    hollow = {name: changed(each, rows=each.rows[:, :0]) for name, each in held.encrypted.items()}
    with pytest.raises(lathe.InputError):
        adding.evaluate(
            keys.evaluation, total=lathe.Ciphertexts(changed(held, encrypted=hollow)), x=parts["total"], s=parts["s"]
        )
    with pytest.raises(lathe.InputError, match="counted from 0, not digits"):
        adding.evaluate(keys.evaluation, parts, x=parts["half"], s=parts["half"])


def test_functions_compiled_together_have_the_same_keys_whatever_each_needs():
    table = lathe.table(np.random.default_rng(0).permutation(2**12))
    wide = lathe.Int(0, 2**12 - 1)
    functions = [lathe.function(x=wide)(f) for f in (lambda x: table[x], lambda x: x, lambda x: (x + 1) % 2**12)]
    programs = lathe.compile(functions, reusable=True, **QUICK)
    assert len({program._compiled.keys.model_dump_json() for program in programs}) == 1
    keys, expected = programs[1].keygen(), 1234
    value = programs[2].encrypt(keys, x=expected)
    for function, program in [*zip(functions, programs, strict=True)] * 2:
        value, expected = program.evaluate(keys.evaluation, value), function(expected)
        assert program.report.log2_p_fail <= -40
    assert programs[2].decrypt(keys, value) == expected
    with pytest.raises(lathe.InputError, match="another program"):
        programs[0].decrypt(keys, value)


def test_a_wide_product_does_not_slow_the_cheap_functions_beside_it():
    word, operations = lathe.Int(0, 2**16 - 1), [lambda x, y: x * y % 2**16, lambda x, y: (x + y) % 2**16, np.maximum]
    functions = [lathe.function(x=word, y=word)(lambda x, y, f=f: f(x, y)) for f in operations]
    programs = lathe.compile(functions, reusable=True)
    for function, program, operation in zip(functions, programs, operations, strict=True):
        assert program.report.predicted_seconds < 1.5 * lathe.compile(function, reusable=True).report.predicted_seconds
        assert program.simulate(x=54321, y=65000) == operation(54321, 65000)


def test_random_reusable_programs_simulate_to_their_plain_results():
    for seed in range(12):
        source = wide_program(f"reuse {seed}", widths=(2, 6, 10), most_steps=2)
        try:
            program = lathe.compile(source.function, reusable=True, digit_bits=2)
        except lathe.InputError as error:
            assert "nothing to reuse" in str(error)
            continue
        assert [program.simulate(**values) for values in source.samples(4)] == list(
            map(source.reference, source.samples(4))
        )


def test_what_does_not_fit_is_refused():
    grow = lathe.function(x=BYTE, p=lathe.Int(0, 9, secret=False))(lambda x, p: x * x % 256 + p)
    public = lathe.function(p=lathe.Int(0, 255, secret=False))(lambda p: p + 1)
    program = lathe.compile(grow, reusable=True, **QUICK)
    keys = program.keygen()
    inputs = program.encrypt(keys, x=3)
    result = program.evaluate(keys.evaluation, inputs, p=1)
    refusals = {
        "is not within 0..255; clip or wrap": lambda: program.evaluate(
            keys.evaluation, program.encrypt(keys, x=result, p=0)
        ),
        "no value for input p": lambda: program.evaluate(keys.evaluation, inputs),
        "x is secret, so it must be given as ciphertexts": lambda: program.evaluate(keys.evaluation, x=3, p=0),
        "unknown input 'y'": lambda: program.encrypt(keys, y=3),
        "no value named 'x'; they hold out": lambda: result["x"],
        "wrong keys": lambda: program.evaluate(program.keygen().evaluation, x=inputs, p=0),
        "no ciphertext for input x": lambda: program.evaluate(keys.evaluation, p=0),
        "has no secret input": lambda: lathe.compile([grow, public], reusable=True),
        "only with reusable=True": lambda: lathe.compile([grow, grow]),
        "cannot use crt": lambda: lathe.compile(grow, reusable=True, representation="crt"),
    }
    for message, call in refusals.items():
        with pytest.raises(lathe.InputError, match=message):
            call()


def test_the_command_line_feeds_results_back(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("count.py").write_text(
        "import lathe\n"
        "N = lathe.Int(0, 63)\n"
        "up = lathe.function(n=N, by=lathe.Int(0, 9, secret=False))(lambda n, by: ((n + by) % 64, n > 9))\n"
        "double = lathe.function(n=N)(lambda n: 2 * n % 64)\n"
    )
    goal = "--security 80 --p-fail 2^-40"
    compiling = f"compile count.py:up count.py:double --reusable {goal} -o count --json"
    assert len(lathe_command(*compiling.split()).json) == 2
    assert lathe_command("check", "count/up.lathe", *goal.split(), "--json").json["ok"]
    steps = [
        f"keygen count/double.lathe {goal} -o keys",
        f"encrypt count/up.lathe {goal} --key-path keys --input n=30 -o n.ct",
        "evaluate count/up.lathe n.ct --input by=7 --key-path keys -o pair.ct",
        "evaluate count/double.lathe --feed n=pair.ct:out0 --key-path keys -o twice.ct",
        "evaluate count/double.lathe --feed n=twice.ct --key-path keys -o n.ct",
    ]
    for step in steps:
        outcome = lathe_command(*step.split())
        assert outcome.status == 0, outcome.err
    assert lathe_command("decrypt", "count/double.lathe", "n.ct", "--key-path", "keys").out == f"out = {37 * 4 % 64}\n"
