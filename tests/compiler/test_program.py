"""The one program of both schemes: its text, its recorded patterns, and what it refuses to mix."""

import re
from pathlib import Path

import pytest
from support.bgv_toys import graph_of, toy_bgv_program
from support.toys import toy_program

import lathe
from lathe.compiler.program import operations as ops
from lathe.compiler.program.compiled import load_program
from lathe.compiler.program.printing import show
from lathe.compiler.storage import changed
from lathe.optimizer.atomic_patterns import PATTERNS
from lathe.optimizer.bgv.steps import Step

SAMPLES = Path(__file__).parents[1] / "formats" / "version-1"
SQUARE = [Step("multiply", (0, 1)), Step("relinearize", (2,)), Step("rotate", (3,), 1), Step("switch", (4,), 1)]


def packed():
    return toy_bgv_program(graph_of(SQUARE, 16, 97, [5]))


def lookup():
    return toy_program(lathe.function(x=lathe.Int(0, 3, 2))(lambda x: lathe.table([3, 0, 2, 2])[x]).graph, size=64)


def test_packed_values_are_shown_with_their_levels():
    assert show(packed()).splitlines()[5:] == [
        "  map 1 {",
        "    %0: packed<level 0> = slot_input name=x block=0  # here",
        "    %1: packed<level 0> = slot_input name=y block=0  # here",
        "    %2: packed<level 0, raised, quadratic> = multiply %0 %1  # here",
        "    %3: packed<level 0, raised> = relinearize %2  # here",
        "    %4: packed<level 0, raised> = rotate_slots %3 distance=1  # here",
        "    %5: packed<level 1> = switch_modulus %4 level=1  # here",
        "  }",
        "  output at5 = %5: -7..89 (16,) as slots, 1 ciphertext",
    ]


def test_a_lookup_is_shown_with_its_keys_and_its_pattern():
    text = show(lookup())
    assert re.findall(r"%\d+: (\S+) = (key_switch|rotate)", text) == [
        ("lwe<small>[2]", "key_switch"),
        ("lwe<large>[2]", "rotate"),
    ]
    assert "pattern=ks-pbs" in text


@pytest.mark.parametrize("folder", sorted(SAMPLES.iterdir()), ids=lambda folder: folder.name)
def test_a_stored_program_has_a_line_for_each_operation_and_keeps_its_pattern(folder, tmp_path):
    program = load_program(folder / "program")
    assert re.findall(r"^ +%\d+: .*? = (\w+)", show(program), re.MULTILINE) == [
        op.op for op in program.graph.operations
    ]
    assert folder.name not in PATTERNS or any(each.endswith(folder.name) for each in program.graph.patterns)
    program.save(tmp_path / "again")
    assert show(load_program(tmp_path / "again")) == show(program)


def test_no_operation_reads_a_value_of_the_other_scheme():
    graph = packed().graph
    with pytest.raises(lathe.InputError, match="both BGV and TFHE ciphertexts in one stage"):
        changed(graph, operations=(*graph.operations, ops.Halve(source=5)))
    with pytest.raises(lathe.InputError, match="BGV parameters"):
        changed(lookup(), ring_parameters=packed().ring)
