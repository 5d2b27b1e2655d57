"""`lathe.table` of a dict, against `dict.get`."""

from random import Random

import numpy as np
import pytest

import lathe
from lathe import Int

KEYS = {
    "narrow": (Int(-50, 900), lambda chance: chance.sample(range(-99, 999), 100)),
    "random": (Int(0, 2**32 - 1), lambda chance: chance.sample(range(2**32), 3000)),
    "signed": (Int(-(2**40), 2**33), lambda chance: chance.sample(range(-(2**41), 2**34), 300)),
    "far from zero": (Int(10**9, 10**9 + 2**21), lambda chance: chance.sample(range(10**9, 10**9 + 2**21), 50)),
    "runs": (Int(0, 2**48), lambda _: [start + at for start in (0, 2**30 + 77, 2**47) for at in range(500)]),
    "multiples": (Int(0, 2**64 - 1), lambda _: [at << 50 for at in range(700)]),
    "wide": (Int(0, 2**256 - 1), lambda chance: [chance.getrandbits(256) for _ in range(40)]),
    "one": (Int(0, 2**32 - 1), lambda _: [2**31]),
    "three": (Int(0, 2**32 - 1), lambda _: [0, 2**20, 2**31]),
    "out of range": (Int(0, 2**32 - 1), lambda _: [-1, 2**32]),
    "none": (Int(0, 2**32 - 1), lambda _: []),
}


@pytest.mark.parametrize("case", KEYS)
def test_present_and_absent_keys_give_what_the_dict_does(case):
    chance, (declared, keys) = Random(0), KEYS[case]
    items = {key: chance.randint(-(2**70), 2**70) if case == "wide" else chance.randint(-9, 99) for key in keys(chance)}
    near = [key ^ 1 << chance.randrange(declared.span.bit_length()) for key in items for _ in range(3)]
    probes = [*items, *near, 0, declared.low, declared.high]
    probes = [key for key in probes if declared.low <= key <= declared.high]
    table, expected = lathe.table(items, default=-100), [items.get(key, -100) for key in probes]
    function = lathe.function(key=Int(declared.low, declared.high, shape=len(probes)))(lambda key: table[key])
    assert function(probes).tolist() == table[probes].tolist() == expected


def test_values_may_be_arrays_or_booleans():
    items = {7: np.arange(6).reshape(2, 3), 2**40: np.full((2, 3), 9)}
    rows, members = lathe.table(items, default=[1, 2, 3]), lathe.table(dict.fromkeys(items, True))
    function = lathe.function(key=Int(0, 2**41, shape=3))(lambda key: (rows[key], members[key].sum(), rows[key[0]]))
    found, count, first = function([2**40, 8, 7])
    assert found.tolist() == [items[2**40].tolist(), [[1, 2, 3]] * 2, items[7].tolist()]
    assert (count, first.tolist(), rows[5].tolist(), members[7]) == (2, [[9] * 3] * 2, [[1, 2, 3]] * 2, 1)


def test_the_items_are_read_when_the_table_is_indexed():
    table = lathe.table(items := {2**30: 1})
    function = lathe.function(key=Int(0, 2**31))(lambda key: table[key])
    items[5] = 6
    assert function(5) == table[5] == 6


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: lathe.table({"a": 1}), "keys must be integers, and one is 'a'"),
        (lambda: lathe.table({1: 0.5}), "0.5"),
        (lambda: lathe.table({1: [1], 2: [1, 2]}), "different lengths"),
        (lambda: lathe.table({1: np.ones(1, int), 2: np.ones(2, int)}), "different lengths"),
        (lambda: lathe.table({1: [1, 2]}, default=[1, 2, 3]), "the default has shape"),
        (lambda: lathe.table([1, 2], default=0), "only a table of a dict"),
        (lambda: lathe.table({1: [1, 2]})[1, 0], "takes one key"),
        (lambda: lathe.function(x=Int(0, 3))(lambda x: lathe.table({1: x})[x]).graph, "must be constants"),
    ],
)
def test_bad_tables_are_refused(make, message):
    with pytest.raises(lathe.InputError, match=message):
        make()


@pytest.mark.slow
def test_a_lookup_by_key_runs_encrypted():
    items = {key: [key % 251, key % 7] for key in Random(0).sample(range(2**22), 50)}
    table = lathe.table(items)
    program = lathe.compile(lathe.function(key=Int(0, 2**22 - 1))(lambda key: table[key]), scheme="tfhe")
    keys, present = program.keygen(), next(iter(items))
    for key in (present, present ^ 2**21):
        found = program.decrypt(keys, program.evaluate(keys.evaluation, program.encrypt(keys, key=key)))
        assert found.tolist() == items.get(key, [0, 0])
