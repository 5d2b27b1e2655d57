"""The XOR-AND graph, against the truth tables of what was asked for."""

import random

import pytest

from lathe.compiler.frontends.circuits import Builder

COLUMNS, ONES = [0xAAAA, 0xCCCC, 0xF0F0, 0xFF00], 0xFFFF


@pytest.mark.parametrize("seed", range(20))
def test_folding_and_sharing_keep_the_function_and_the_normal_form(seed):
    chance, builder = random.Random(seed), Builder(4)
    known = [(0, 0), *zip(builder.inputs, COLUMNS, strict=True)]
    for _ in range(150):
        picked = [(chance.choice(known[: chance.choice([6, 999])]), chance.getrandbits(1)) for _ in range(3)]
        (a, x), (b, y), (c, z) = [(literal ^ flip, table ^ ONES * flip) for (literal, table), flip in picked]
        made = [(builder.and_(a, b), x & y), (builder.or_(a, b), x | y), (builder.xor(a, b), x ^ y)]
        known.append(chance.choice([*made, (builder.mux(a, b, c), x & z | ~x & y)]))
    logic = builder.finish([literal for literal, _ in known[::3]])
    assert logic.evaluate(COLUMNS, 16) == [table for _, table in known[::3]]
    gates = list(logic.gates())
    read = {literal >> 1 for literal in [*logic.left, *logic.right, *logic.outputs]}
    assert len(set(gates)) == len(gates)
    for node, (xor, left, right) in enumerate(gates, logic.first_gate):
        assert 0 < left >> 1 < right >> 1 < node and node in read
        assert not (xor and (left | right) & 1)


def test_an_xor_written_in_ands_is_one_gate():
    builder = Builder(2)
    a, b = builder.inputs
    logic = builder.finish([builder.or_(builder.and_(a, b ^ 1), builder.and_(a ^ 1, b))])
    assert list(logic.gates()) == [(True, a, b)]
