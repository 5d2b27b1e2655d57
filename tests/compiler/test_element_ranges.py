"""Inputs and assumptions whose elements have ranges of their own."""

import itertools

import numpy as np
import pytest

import lathe
from lathe import Int
from lathe.compiler.frontends import dump_graph, parse_graph
from lathe.errors import InputError

MIXED = Int([-2, 5, 1], [0, 7, 1])


def test_the_shape_and_the_hull_follow_from_the_bounds():
    assert (MIXED.low, MIXED.high, MIXED.shape) == (-2, 7, (3,))
    assert Int(np.zeros(3, int), [4, 4, 4]) == Int(0, 4, 3) != Int(0, [4, 3, 4])
    assert Int(0, [1, 2**80], (5, 2)).high == 2**80


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 5], [9, 4]), r"the range 5\.\.4 is empty"),
        (([0, 1], [1, 2, 3]), "do not match"),
        (([[0], [1]], 5, 3), "do not broadcast"),
        (([0, 0.5], 5), r"low\[1\] is 0\.5"),
    ],
)
def test_bad_bounds_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Int(*arguments)


@pytest.mark.parametrize(
    "options", [{"scheme": "tfhe"}, {"scheme": "bgv"}, {"layout": "bits"}, {"representation": "radix"}], ids=str
)
def test_a_stored_program_is_right_on_every_input_and_checks_each_element(tmp_path, options):
    function = lathe.function(x=MIXED, k=Int([0, 3], [1, 4], secret=False))(lambda x, k: x * x[::-1] + k.sum())
    assert parse_graph(dump_graph(function.graph)) == function.graph
    lathe.compile(function, **options).save(path := tmp_path / "program.lathe")
    program = lathe.load(path)
    for x in itertools.product(range(-2, 1), range(5, 8), [1]):
        assert program.simulate(x=x, k=[1, 3]).tolist() == [a * b + 4 for a, b in zip(x, x[::-1], strict=True)]
    for run in (function, program.simulate):
        with pytest.raises(InputError, match=r"x\[1\] is 4, outside its range 5\.\.7"):
            run(x=[0, 4, 1], k=[1, 3])


def test_an_assumption_narrows_and_checks_each_element():
    table = lathe.table([5, 6, 7])

    @lathe.function(x=Int(0, 99, 2))
    def near(x):
        return table[lathe.assume(x, [0, 50], [2, 52]) - [0, 50]]

    assert lathe.compile(near).simulate(x=[2, 51]).tolist() == [7, 6]
    for run in (near, near.__wrapped__):
        with pytest.raises(InputError, match=r"promises 50\.\.52, and element \[1\] is 2"):
            run(np.array([2, 2]))


@pytest.mark.parametrize("scheme", ["tfhe", "bgv"])
def test_a_program_admits_no_ciphertext_with_wider_elements(scheme):
    wide, narrow = (lathe.function(x=Int(0, high, 2))(lambda x: x[0] + x[1]) for high in (3, [3, 1]))
    wide, narrow = (lathe.compile(each, scheme=scheme) for each in (wide, narrow))
    keys = wide.keygen()
    with pytest.raises(InputError, match=r"its element \[1\] can be 3, outside 0\.\.1"):
        narrow.evaluate(keys.evaluation, wide.encrypt(keys, x=[1, 1]))


def test_plain_calls_are_exact_across_the_width_of_a_word():
    for bits in (26, 27, 31, 32, 61, 62, 63, 64):
        top = 2**bits - 1
        body = lambda x: (x * x, x + x, x @ x, x.sum(), x << 2, x**2, -x - 2, np.convolve(x, x), x.cumsum())  # noqa: E731
        x = np.array([top, -top, top, top], object)
        for found, expected in zip(lathe.function(x=Int(-top, top, 4))(body)(x), body(x), strict=True):
            assert np.array_equal(found, expected)


@pytest.mark.parametrize(
    "body",
    [
        lambda x: np.tile(x, 10**8),
        lambda x: np.repeat(x, 10**8),
        lambda x: np.pad(x, 10**8),
        lambda x: np.broadcast_to(x, (10**8, 2)).ravel(),
    ],
)
def test_a_huge_move_is_refused_before_it_is_made(body):
    with pytest.raises(InputError, match="sliced or moved here, and the limit is"):
        _ = lathe.function(x=Int(0, 1, 2))(body).graph
