from functools import partial

import numpy as np
import pytest
from support.commands import lathe_command
from support.networks import assert_matches, check_structure, spans

import lathe
from lathe.compiler.frontends import dump_graph, parse_graph
from lathe.compiler.network import Strategy
from lathe.compiler.options import CHOICES
from lathe.compiler.tfhe.lowering import lower
from lathe.errors import InputError

SOURCE = """import lathe
@lathe.function(x=lathe.Int(0, 15, 3))
def few(x):
    for _ in range(2):
        total = lathe.assume(x.sum(), 2, 9)
    return total * total % 7
"""
BROKEN = r"few.py:5: this assumption is broken\n    total = lathe.assume.*\n  It promises 2..9, and the value is 10"
BYTES = lathe.Int(-128, 127, 2)
PUBLIC_BIT = lathe.Int(0, 1, secret=False)


def narrows_in_place(x, p):
    lathe.assume(x, -2, 5)
    return x * x


def narrows_a_view_until_it_is_written(x, p):
    y = x.copy()
    first = lathe.assume(y[:1], 0, 3)
    before = first**2
    y[0] = p[0]
    return before + first


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (narrows_in_place, [8, 8]),
        (narrows_a_view_until_it_is_written, [4]),
        (lambda x, p: lathe.table([5, 1, 4, 4, 0, 2])[lathe.assume(x[0] + x[1], 0, 5)], [6]),
        (lambda x, p: lathe.apply(lambda v: 60 // v, lathe.assume(x[0] + p[0], 1, 6)), [6]),
        (lambda x, p: abs(lathe.assume(4 * x[1], -9, 9)), [5]),
        (lambda x, p: lathe.assume([x[0], p[0]], -500, 500), []),
        (lambda x, p: x * lathe.assume(p * p + p, 0, 6), []),
        (lambda x, p: x[1] * lathe.assume(x[0], 3, 3), []),
    ],
)
def test_an_assumption_narrows_lookups(body, expected):
    function = lathe.function(x=BYTES, p=lathe.Int(-9, 9, 2, secret=False))(body)
    values = {"x": np.array([3, -2]), "p": np.array([2, 1])}
    network = lower(parse_graph(dump_graph(function.graph)), Strategy())
    check_structure(network, Strategy())
    assert spans(network) == [(span,) for span in expected]
    assert_matches(function.graph, network, values)
    assert np.array_equal(lathe.compile(function, p_fail="2^-40").simulate(**values), body(**values))


def test_a_stored_program_lists_and_checks_its_assumptions(tmp_path):
    (tmp_path / "few.py").write_text(SOURCE)
    stored = tmp_path / "few.lathe"
    assert "few.py:5" in lathe_command("compile", tmp_path / "few.py", "-o", stored).out.partition("assumed")[2]
    found = lathe_command("run", stored, "--input", "x=[1,5,3]", "--json").json
    assert (found["outputs"], found["assumptions"]) == ({"out": 4}, [{"source": "few.py:5", "low": 2, "high": 9}])
    with pytest.raises(InputError, match=BROKEN):
        lathe.load(stored).simulate(x=[1, 5, 4])
    for flags in (["--simulate"], []):
        outcome = lathe_command("run", stored, "--input", "x=[0,0,0]", *flags)
        assert (outcome.status, outcome.err.splitlines()[0]) == (2, "few.py:5: this assumption is broken")


def test_plain_calls_check_an_assumption_that_nothing_reads():
    function = lathe.function(x=BYTES)(lambda x: (lathe.assume(x + 1, 0, 2**70), x)[1])
    assert function([-1, 4]).tolist() == [-1, 4]
    for call in (function, lambda x: function.__wrapped__(np.array(x))):
        with pytest.raises(InputError, match=r"(?s)test_assume.py:\d+: .*element \[1\] is -1"):
            call([0, -2])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x: lathe.assume(x, 128, 300), "promises 128..300, and the value spans -128..127."),
        (lambda x: (lathe.assume(x + 0, -300, -129), x)[1], "can never hold"),
        (lambda x: lathe.assume(4 * x, 1, 3), "in steps of 4"),
        (lambda x: lathe.assume(np.append(x, 9), 0, 3), "the value spans 9..9"),
        (lambda x: lathe.assume(x, 3, 2), "3..2 is empty"),
        (lambda x: lathe.assume(x, 0, 2.5), "two constant integers"),
        (lambda x: lathe.assume(x, 0, x[0]), "two constant integers"),
    ],
)
@pytest.mark.parametrize("scheme", CHOICES["scheme"][:3])
@pytest.mark.parametrize("layout", [None, "bits"])
def test_an_impossible_assumption_is_refused_at_its_line(body, message, scheme, layout):
    with pytest.raises(InputError, match=rf"(?s)^test_assume.py:\d+: .*{message}"):
        lathe.compile(lathe.function(x=BYTES)(body), scheme=scheme, layout=layout)


def test_an_array_too_long_to_unroll_is_held_to_its_assumption_as_a_whole():
    function = lathe.function(x=lathe.Int(0, 3, 2**19))(lambda x: lathe.assume(x * x, 10, 12))
    with pytest.raises(InputError, match=r"(?s)can never hold.*promises 10..12, and the value spans 0..9"):
        lathe.compile(function, scheme="bgv")


@lathe.function(x=lathe.Int(0, 15), y=lathe.Int(0, 15), k=lathe.Int(0, 15, secret=False), free=PUBLIC_BIT)
def checked(x, y, k, free):
    return lathe.assume(x + k, 0, 7) + lathe.assume(x + y, 0, 7) + free


@pytest.mark.parametrize("options", [{"scheme": "tfhe"}, {"scheme": "bgv"}, {"public_key": True, "scheme": "tfhe"}])
def test_a_run_takes_only_the_inputs_that_were_checked_together(options, tmp_path):
    program = lathe.compile(checked, **options)
    keys = program.keygen()
    inputs = program.encrypt(keys.public or keys, x=5, y=1, k=1, free=0)
    other = program.encrypt(keys, x=0, y=7, k=4, free=0)
    inputs.save(tmp_path / "in.ct")
    x, y = lathe.load(tmp_path / "in.ct")["x"], inputs["y"]
    bare = {name: each.model_copy(update={"checked_with": {}}) for name, each in inputs._bundle.encrypted.items()}
    released = lathe.Ciphertexts(inputs._bundle.model_copy(update={"encrypted": bare}))  # As version 1 stored them.
    evaluate = partial(program.evaluate, keys.evaluation)
    assert program.decrypt(keys, evaluate(inputs, k=1, free=1)) == 13
    assert program.decrypt(keys, evaluate(x=x, y=y, k=1, free=0)) == 12
    for shares, named, culprit in (
        ([inputs], {"k": 4}, "k"),
        ([[other, inputs]], {"k": 4}, "k"),
        ([x, y], {"k": 4, "free": 0}, "k"),
        ([other], {"x": inputs, "y": inputs}, "k"),
        ([released], {"k": 4}, "k"),
        ([released["x"], released["y"]], {"k": 4, "free": 0}, "k"),
        ([inputs], {"y": other}, "y"),
    ):
        with pytest.raises(InputError, match=rf"test_assume.py:\d+: .* checked with another {culprit} when x was"):
            evaluate(*shares, **named)
    with pytest.raises(InputError, match=r"checked with another x|encoded in steps"):
        evaluate(inputs, x=y, y=x)
    program.save(tmp_path / "program"), keys.save(tmp_path)
    command = "evaluate", tmp_path / "program", tmp_path / "in.ct", "--key-path", tmp_path, "-o", tmp_path / "out.ct"
    assert "checked with another k" in lathe_command(*command, "--input", "k=4").err
    assert lathe_command(*command, "--input", "k=1").status == 0
