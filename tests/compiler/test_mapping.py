"""Circuits mapped to bootstraps, against plain evaluation of their gates and against Python's arithmetic."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest
from support.logic import added, circuit_of, multiplied, random_circuit, subtracted, summed, tabulated
from support.toys import toy_parameters

from lathe import Program
from lathe.compiler.autotune.circuits import checked, compile_circuit
from lathe.compiler.autotune.finishing import finished
from lathe.compiler.frontends.circuits import FALSE, TRUE
from lathe.compiler.frontends.circuits.plain_graphs import graph_on_bits
from lathe.compiler.options import Options
from lathe.compiler.program.simulator import simulate
from lathe.compiler.report import report
from lathe.compiler.tfhe.codegen import Plan, generate_code
from lathe.compiler.tfhe.mapping._mapper import Structure
from lathe.compiler.tfhe.mapping.checking import agrees
from lathe.compiler.tfhe.mapping.networks import network_of
from lathe.errors import InputError, LatheError
from lathe.optimizer.goal import Goal

SHARED, SELECTED = Plan(sharing="multi-value", blocks=None), Plan(widest=0)


def structure_of(circuit):
    return Structure(circuit.logic.inputs, list(circuit.logic.gates()), circuit.logic.outputs.tolist())


def rotated(circuit, boxes, counters=True, effort=3 * 10**6):
    structure = structure_of(circuit)
    return structure.by_rotations(list(range(len(structure.tall_sums) * counters)), (boxes, 3000), True, effort)


def cases(circuit, count):
    chance = Random(1)
    for _ in range(count):
        yield {name: chance.randint(each.low, each.high) for name, each in circuit.declared.items()}


def check(circuit, mapping, plan, meaning=None):
    """The network on every input if they are few, and the generated graph on some."""
    network = network_of(circuit, mapping)
    assert agrees(circuit, network)
    graph = generate_code(network, plan)
    for case in cases(circuit, 3):
        found = simulate(graph, {name: np.array(value, dtype=object) for name, value in case.items()})["out"]
        assert found == (meaning(*case.values()) if meaning else circuit.evaluate(case)["out"])
    return graph


def rotations_of(graph):
    return sum(len(op.rows) for op in graph.operations if op.op in ("rotate", "multi_value"))


@pytest.mark.parametrize("seed", range(24))
def test_random_circuits_keep_their_function(seed):
    chance = Random(seed)
    circuit, boxes = random_circuit(chance, chance.choice((3, 9, 13, 24)), chance.choice((4, 15))), 4 << seed % 3
    mapping = rotated(circuit, boxes, counters=seed % 4 > 0)
    assert mapping.boxes <= boxes
    for each in (mapping, mapping.quieted(8)):
        assert rotations_of(check(circuit, each, SHARED)) == each.rotations
    check(circuit, structure_of(circuit).by_selectors([chance.choice((2, 5, 9))])[1], SELECTED)


@pytest.mark.parametrize(("boxes", "rotations"), [(4, 16), (8, 11), (16, 8)])
def test_an_adder_takes_as_many_bits_a_rotation_as_its_plaintext_has(boxes, rotations):
    circuit = circuit_of({"a": 32, "b": 32}, lambda builder, a, b: added(builder, a, b, 32))
    assert rotations_of(check(circuit, rotated(circuit, boxes), SHARED, lambda a, b: (a + b) % 2**32)) <= rotations


@pytest.mark.parametrize(
    ("inputs", "build", "meaning", "most"),
    [
        (dict.fromkeys("abcdefgh", 8), lambda b, *x: summed(b, x, 11), lambda *x: sum(x), 16),
        (dict.fromkeys("abcd", 8), lambda b, *x: summed(b, x, 10)[3:], lambda *x: sum(x) >> 3, 9),
        (
            dict.fromkeys("abc", 12),
            lambda b, x, y, z: subtracted(b, x, added(b, y, z, 12), 12),
            lambda x, y, z: (x - y - z) % 2**12,
            8,
        ),
        (dict.fromkeys("ab", 8), lambda b, x, y: multiplied(b, x, y, 16), lambda x, y: x * y, 60),
    ],
)
def test_a_tree_of_adders_is_found_as_one_sum(inputs, build, meaning, most):
    circuit = circuit_of(inputs, build)
    assert structure_of(circuit).tall_sums == [True]
    assert rotations_of(check(circuit, rotated(circuit, 8, effort=3 * 10**7), SHARED, meaning)) <= most


def test_xors_inverters_and_constants_are_free():
    circuit = circuit_of({"x": 40}, lambda b, x: [b.parity(x), x[0] ^ 1, x[1], FALSE, TRUE, b.xor(x[2], x[3]) ^ 1])
    assert rotations_of(check(circuit, rotated(circuit, 8), SHARED)) == 0


def test_a_long_xor_of_gates_stays_right():
    circuit = circuit_of({"x": 600}, lambda b, x: [b.parity(map(b.and_, x[::2], x[1::2]))])
    check(circuit, rotated(circuit, 4), SHARED)
    check(circuit, structure_of(circuit).by_selectors([2])[1], SELECTED)


def test_gates_on_the_same_bits_share_a_rotation():
    def decoder(builder, x):
        return [builder.all(bit ^ (value >> place & 1) for place, bit in enumerate(x)) for value in range(8)]

    circuit = circuit_of({"x": 3}, decoder)
    assert rotations_of(check(circuit, rotated(circuit, 8, effort=3 * 10**7), SHARED)) == 1


@pytest.mark.parametrize(
    ("weights", "holds", "boxes"),
    [
        ((1, 1, 1), lambda total: total == 2, 4),
        ((1, 1, 1, 1, 1), lambda total: total >= 3, 4),
        ((1, 1, 2, 3), lambda total: total >= 4, 4),
        ((1, 1, 1, 1, 1, 1), lambda total: total % 3 == 0, 8),
    ],
)
def test_a_function_of_a_weighted_sum_is_one_rotation(weights, holds, boxes):
    """The second and third have more values than boxes, and fit because a table is negacyclic."""

    def meaning(x):
        return int(holds(sum(weight for place, weight in enumerate(weights) if x >> place & 1)))

    circuit = circuit_of({"x": len(weights)}, lambda b, x: [tabulated(b, x, list(map(meaning, range(1 << len(x)))))])
    mapping = rotated(circuit, boxes, effort=10**7)
    assert mapping.boxes <= boxes
    assert rotations_of(check(circuit, mapping, SHARED, meaning)) == 1


def test_each_box_of_a_cipher_is_one_table_on_its_own_bits():
    """Two rounds of a key addition and two 8-bit boxes, whose gates are far wider than their inputs."""

    def box(builder, bits):
        x, y = (
            [builder.parity(bits[at::step]) for step in (1, 2, 3) for at in range(step)] for bits in (bits, bits[::-1])
        )
        return added(builder, multiplied(builder, x, y, 8)[::-1], bits, 8)

    def cipher(builder, state, key):
        for _ in range(2):
            mixed = list(map(builder.xor, state, key))
            state = box(builder, mixed[::2]) + box(builder, mixed[1::2])
        return state

    circuit = circuit_of({"state": 16, "key": 16}, cipher)
    graph = check(circuit, structure_of(circuit).by_selectors([8])[1], SELECTED)
    assert (
        sum(rows for op, (_, rows) in zip(graph.operations, graph.batches, strict=True) if op.op == "circuit_bootstrap")
        <= 32
    )


def test_quieting_trades_rotations_for_noise():
    mapping = rotated(circuit_of(dict.fromkeys("ab", 6), lambda b, x, y: multiplied(b, x, y, 12)), 16)
    quieted = mapping.quieted(mapping.load / 3)
    assert quieted.load <= mapping.load / 3
    assert quieted.rotations > mapping.rotations


@pytest.mark.parametrize("selects", [False, True])
def test_a_mapped_circuit_runs_encrypted(selects):
    circuit = circuit_of(dict.fromkeys("ab", 4), lambda b, x, y: multiplied(b, x, y, 4), signed=True)
    mapping = structure_of(circuit).by_selectors([4])[1] if selects else rotated(circuit, 8)
    graph = check(circuit, mapping, SELECTED if selects else SHARED)
    program = Program(finished("test", (circuit.declared, "dict"), graph, toy_parameters(graph), Goal()))
    keys = program.keygen(allow_insecure=True)
    for case in cases(circuit, 4):
        result = program.evaluate(keys.evaluation, program.encrypt(keys, **case))
        assert program.decrypt(keys, result) == {"out": (case["a"] * case["b"] + 8) % 16 - 8}


def clamp(builder, a, b):
    *low, carry = added(builder, a, b, 5)
    return [builder.or_(bit, carry) for bit in low]


CLAMP = circuit_of({"a": 4, "b": 4}, clamp)


def test_no_flag_is_no_slower_than_a_lut_size_and_always_the_same():
    free, again, forced = (compile_circuit(CLAMP, Goal(), options=Options(lut_size=size)) for size in (None, None, 3))
    assert report(forced).plaintext_size <= 8
    assert report(free).predicted_seconds <= report(forced).predicted_seconds
    assert report(free) == report(again)
    assert [port.layout.radices for port in free.graph.inputs.values()] == [(2,) * 4] * 2


def test_words_are_taken_where_they_are_cheaper():
    """The gates of a * b and of b * a differ, so the mapper cannot see them cancel."""

    def direct(builder, a, b):
        return list(map(builder.and_, a, b))

    def roundabout(builder, a, b):
        one, other = multiplied(builder, a, b, 7), multiplied(builder, b, a, 7)
        return [builder.parity([bit, one[-1], other[-1]]) for bit in direct(builder, a, b)]

    gates, words = (circuit_of(dict.fromkeys("ab", 7), each) for each in (roundabout, direct))
    program = Program(compile_circuit(replace(gates, words=graph_on_bits(words)), Goal()))
    assert program.report.blind_rotations <= 7
    assert program.simulate(a=109, b=75) == {"out": 109 & 75}


@pytest.mark.parametrize("pattern", ["ks-pbs", "pbs-ks", "lmp", "many-lut", "multi-value", "wop", "fdfb-chain"])
def test_a_pattern_can_be_forced(pattern):
    program = compile_circuit(CLAMP, Goal(), pattern, options=Options(lut_size=None if pattern == "wop" else 3))
    assert pattern in report(program).patterns
    assert Program(program).simulate(a=9, b=5) == {"out": 14}
    assert Program(program).simulate(a=9, b=8) == {"out": 15}


@pytest.mark.parametrize(("pattern", "reusable"), [("wop", False), (None, True)])
def test_a_lut_size_that_cannot_hold_is_refused(pattern, reusable):
    with pytest.raises(InputError, match="lut_size cannot be combined"):
        compile_circuit(CLAMP, Goal(), pattern, options=Options(lut_size=3, reusable=reusable))


def test_a_mapping_with_one_wrong_entry_is_dropped():
    circuit = circuit_of({"x": 12}, lambda builder, x: [builder.all(x)])
    network = network_of(circuit, structure_of(circuit).by_selectors([12])[1])
    graph = generate_code(network, SELECTED)
    program = finished("test", (circuit.declared, "dict"), graph, toy_parameters(graph), Goal())
    assert checked(circuit, program, network) is program
    wrong = network.tables[-1].copy()
    wrong.flat[-1] ^= 1
    with pytest.raises(LatheError, match="mapped test wrongly"):
        checked(circuit, program, replace(network, tables=[*network.tables[:-1], wrong]))
