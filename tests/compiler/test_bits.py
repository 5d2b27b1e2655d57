"""Programs of bit operations, lowered as circuits."""

import zlib
from random import Random

import numpy as np
import pytest
from support.networks import lookups, run_network
from support.workloads import workloads

import lathe
from lathe import Int
from lathe.compiler.graph.inlining import with_scans_unrolled
from lathe.compiler.network import Ports
from lathe.compiler.program.simulator import simulate
from lathe.compiler.tfhe.bits import SELECTORS, lower_on_bits
from lathe.compiler.tfhe.codegen import Plan, generate_code
from lathe.compiler.tfhe.mapping import proposals

NIBBLES, BYTES = (np.random.default_rng(0).permutation(size) for size in (16, 256))
OPERATIONS = [
    lambda a, b: a ^ b,
    lambda a, b: a & b,
    lambda a, b: a | ~b,
    lambda a, b: a + b,
    lambda a, b: a - b,
    lambda a, b: -a ^ 77,
    lambda a, b: abs(a) % 32,
    lambda a, b: (a % 16 - 8) * (b % 8 - 3),
    lambda a, b: a * -5 // 4,
    lambda a, b: (a & 1) * 0x1B ^ b << 2,
    lambda a, b: a % 64 << (b & 3),
    lambda a, b: a >> (b & 7),
    lambda a, b: (a < b) * 1 + (a == b) * 2 + (a >= 3) * 4,
    lambda a, b: (a > b) * 1 + (a != 5) * 2 + (a <= -1) * 4,
    lambda a, b: np.minimum(a, b) ^ np.maximum(a, 2),
    lambda a, b: np.where(a & 6, a, b),
    lambda a, b: np.stack([a, b, a ^ b]).sum() + np.stack([a, b]).max() + np.stack([a & 3, b & 9]).all(),
    lambda a, b: lathe.table(NIBBLES - 8)[a & 15],
    lambda a, b: lathe.table(BYTES)[(a ^ b) & 0xBF],
    lambda a, b: lathe.apply(lambda v: v * v % 23, a % 64 - 20),
]


@pytest.fixture(autouse=True)
def _little_effort(monkeypatch):
    monkeypatch.setattr(proposals, "MOST_EFFORT", 2_000_000)


def random_function(seed):
    def function(x, y, z):
        chance, values = Random(seed), [x, y, z]
        for operation in [OPERATIONS[seed % len(OPERATIONS)], *chance.sample(OPERATIONS, 3)]:
            values.append(operation(*chance.sample(values[-3:], 2)))
        return tuple(values[-4:])

    return function


@pytest.mark.parametrize("seed", range(3 * len(OPERATIONS)))
def test_random_programs_give_what_python_does(seed):
    declared = {"x": Int(0, 63), "y": Int(-20, 11), "z": Int(-3, 12, secret=seed % 7 > 1)}
    function, chance, boxes = random_function(seed), Random(seed), (SELECTORS, 4, 8)[seed % 3]
    graph = lathe.function(**declared)(function).graph
    ports = Ports(frozenset("xy"), frozenset(graph.outputs)) if seed % 4 == 0 else None
    network = lower_on_bits(graph, boxes, ports)
    program = generate_code(network, Plan(widest=0) if boxes == SELECTORS else Plan(sharing="multi-value"))
    for case in range(12):
        values = {name: chance.randint(each.low, each.high) for name, each in declared.items()}
        expected = [int(each) for each in function(**values)]
        assert list(run_network(network, values).values()) == expected
        if case < 2:
            assert (
                list(simulate(program, {name: np.array(v, object) for name, v in values.items()}).values()) == expected
            )
    assert not ports or not any(digit.cyclic for output in network.outputs.values() for digit in output.digits[0])


crc32_by_bits = workloads("applications.py")["crc32"].__wrapped__


def crc32_by_table(data):
    table, crc = lathe.table([crc32_by_bits([byte ^ 255]) ^ 0xFF000000 for byte in range(256)]), 0xFFFFFFFF
    for byte in data:
        crc = table[(crc ^ byte) & 255] ^ crc >> 8
    return crc ^ 0xFFFFFFFF


@pytest.mark.parametrize("crc32", [crc32_by_bits, crc32_by_table])
def test_a_checksum_is_only_parities(crc32):
    network = lower_on_bits(with_scans_unrolled(lathe.function(data=Int(0, 255, shape=12))(crc32).graph), SELECTORS)
    assert not lookups(network)
    assert run_network(network, {"data": list(b"Hello, world")})["out"] == zlib.crc32(b"Hello, world")


def test_a_long_chain_of_xors_may_feed_gates():
    expected = zlib.crc32(b"Hello, world")
    function = lathe.function(data=Int(0, 255, shape=12))(lambda data: crc32_by_bits(data) == expected)
    network = lower_on_bits(with_scans_unrolled(function.graph), SELECTORS)
    assert len(lookups(network)) <= 10
    assert [run_network(network, {"data": list(text)})["out"] for text in (b"Hello, world", b"Hello, World")] == [1, 0]


def test_an_operation_with_no_circuit_is_refused():
    with pytest.raises(lathe.InputError, match="'floordiv' cannot be mapped"):
        lower_on_bits(lathe.function(x=Int(0, 99))(lambda x: (x ^ 5) // 3).graph, SELECTORS)


def test_a_cipher_runs_encrypted_with_a_bootstrap_for_each_bit_that_a_table_reads():
    def cipher(key, block):
        for _ in range(2):
            block = lathe.table(BYTES)[block ^ key]
            block = block ^ np.roll((block << 3 | block >> 5) & 255, 1)
        return block ^ key

    declare = lathe.function(key=Int(0, 255, shape=2), block=Int(0, 255, shape=2, secret=False))
    program, values = lathe.compile(declare(cipher), scheme="tfhe"), {"key": [201, 17], "block": [3, 250]}
    assert program.report.blind_rotations == 32
    keys = program.keygen()
    results = program.evaluate(keys.evaluation, program.encrypt(keys, **values))
    assert np.array_equal(program.decrypt(keys, results), cipher(*map(np.array, values.values())))


def test_the_bodies_of_a_large_program_are_mapped():
    def mixed(x):
        x = x ^ (x << 7 & 0xFFFF)
        return x ^ x >> 9

    program = lathe.compile(lathe.function(x=Int(0, 0xFFFF, shape=30_000))(mixed), scheme="tfhe")
    assert program.report.blind_rotations == 0
    x = np.random.default_rng(0).integers(0, 2**16, 30_000)
    assert np.array_equal(program.simulate(x=x), mixed(x))
