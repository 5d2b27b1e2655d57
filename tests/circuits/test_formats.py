"""The formats that Lathe reads itself: BLIF, AIGER, BENCH and Bristol."""

import gzip
import json
import random

import pytest
from support.designs import CIRCUITS, design, every_input, outputs_of

from lathe import InputError
from lathe.compiler.frontends.circuits import DesignOptions
from lathe.compiler.frontends.circuits.reading import format_of, parse_circuit

NAMES = "i0 in0[0]\ni1 in0[1]\ni2 in1\no0 out0[0]\no1 out0[1]\n"
ADDERS = {
    "a.bench": """# A full adder
INPUT(in0[0])
INPUT(in0[1])
INPUT(in1)
OUTPUT(out0[1])
OUTPUT(out0[0])
out0[1] = nand(p, q)
p = NAND(in0[0], in0[1], in0[0])
q = LUT 0xf9 ( in0[0], in0[1], 7 ) # not yet the carry
7 = NOT(in1)
out0[0] = XOR(in0[0], in0[1], in1)
""",
    "a.blif": """.model adder
.inputs in0[0] \\
  in0[1] in1
.outputs out0[0] out0[1] # the sum
.wire_load_slope 0.00
.subckt majority a=in0[0] b=in0[1] c=in1 y=out0[1]
.names in0[0] in0[1] in1 out0[0]
000 0
011 0
101 0
110 0
.end
.model majority
.inputs a b c
.outputs y
.names one
1
.names a b c one y
11-1 1
1-1- 1
-11- 1
""",
    "a.aag": f"aag 10 3 0 2 7\n2\n4\n6\n18\n21\n20 9 15\n8 4 2\n10 5 3\n12 11 9\n14 12 6\n16 13 7\n18 17 15\n{NAMES}",
    "a.aig": b"aig 10 3 0 2 7\n18\n21\n"
    + bytes([4, 2, 5, 2, 1, 2, 2, 6, 3, 6, 1, 2, 5, 6])
    + NAMES.encode()
    + b"c\n\0\xff",
    "fashion.txt": "6 10\n2 2 1\n1 2\n\n2 1 0 1 3 XOR\n4 2 0 3 1 2 4 5 MAND\n1 1 1 6 EQ\n2 1 3 2 8 XOR\n"
    "2 1 4 5 7 XOR\n2 1 6 7 9 AND\n",
    "old.txt": "6 9\n2 1   2\n\n2 1 0 1 3 XOR\n2 1 0 1 4 AND\n2 1 3 2 5 AND\n2 1 3 2 7 XOR\n2 1 4 5 6 XOR\n1 1 6 8 EQW",
}
SAVINGS = {
    "as it is": lambda text: text.encode(),
    "gzipped": lambda text: gzip.compress(text.encode()),
    "on Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "by PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "with blanks": lambda text: (text.replace("\n", " \t\n") + "\n\n").encode(),
}


@pytest.mark.parametrize("file", ADDERS)
def test_every_format_gives_the_same_adder(file):
    text = ADDERS[file]
    contents = [text, gzip.compress(text)] if isinstance(text, bytes) else [save(text) for save in SAVINGS.values()]
    for content in contents:
        circuit = design(file + ".gz" * content.startswith(b"\x1f"), content)
        assert {name: bus.width for name, bus in circuit.inputs.items()} == {"in0": 2, "in1": 1}
        for values in every_input(circuit):
            assert outputs_of(circuit, **values) == {"out0": values["in0"].bit_count() + values["in1"]}


@pytest.mark.parametrize("file", ADDERS)
def test_a_damaged_file_is_read_or_refused_and_never_crashes(file):
    chance, text, refused = random.Random(0), ADDERS[file], 0
    for _ in range(300):
        content = bytearray(text if isinstance(text, bytes) else text.encode())
        for _ in range(chance.randint(1, 3)):
            start = chance.randrange(len(content) + 1)
            piece = chance.choice(
                [b"", b"\n", b" ", b"0", b"1", b"9" * 12, b"\xff", "²".encode(), content[:start][-9:]]
            )
            content[start : start + chance.choice([0, 1, 1, 9, 999])] = piece
        try:
            parse_circuit(
                bytes(content), format_of(file, text if isinstance(text, bytes) else text.encode()), DesignOptions()
            )
        except InputError:
            refused += 1
    assert refused > 100


PORTS, BLIF = "INPUT(a)\nOUTPUT(y)\n", ".model m\n.inputs a b\n.outputs y\n"


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("x.bench", PORTS + "y = AND(a, p)\np = NOT(y)", "x.bench:3: combinational loop: y reads p reads y"),
        ("x.bench", PORTS, "x.bench:2: output y is undriven"),
        ("x.bench", PORTS + "y = AND(a, q)", "x.bench:3: q is read here, but is undriven"),
        ("x.bench", PORTS + "y = NOT(a)\ny = BUFF(a)", "x.bench:4: y has two drivers; the other is at x.bench:3"),
        ("x.bench", PORTS + "y = AND(a, a", "x.bench:3: syntax error"),
        ("x.bench", PORTS + "y = NOT(a, a)", "x.bench:3: NOT takes 1 input, and has 2"),
        ("x.bench", PORTS + "y = MUX(a, a, a)", "x.bench:3: unknown gate MUX"),
        ("x.bench", PORTS + "y = DFF(a)", "x.bench:3: y is a register, so say how long to run with cycles"),
        ("x.bench", "", "x.bench: the design has no outputs"),
        ("x.blif", BLIF + ".names a y y\n11 1", "x.blif:4: combinational loop: y reads y"),
        ("x.blif", BLIF + ".end", "x.blif:3: output y is undriven"),
        ("x.blif", BLIF + ".names a b y\n1 1", "x.blif:5: syntax error"),
        ("x.blif", BLIF + ".names a b y\n11 1\n00 0", "x.blif:6: a cover lists .* not both"),
        ("x.blif", BLIF + ".names y a\n1 1", "x.blif:4: a has two drivers; it is also an input"),
        ("x.blif", BLIF + ".latch a y ah b 0", "x.blif:4: this latch is level-sensitive"),
        ("x.blif", BLIF + ".gate and2 A=a B=b O=y", "x.blif:4: .gate needs cells from outside"),
        ("x.blif", BLIF + ".subckt m a=a b=b y=y", "x.blif:4: m contains itself"),
        ("x.aag", "aag 3 1 0 1 2\n2\n4\n4 2 6\n6 2 5\n", "x.aag:4: combinational loop"),
        ("x.aag", "aag 2 1 0 1 0\n2\n4\n", "x.aag:3: output o0 is undriven"),
        ("x.aag", "aag 2 1 0 1 1\n2\n4\n4 2 x\n", "x.aag:4: syntax error: expected an AND gate"),
        ("x.aag", "aag 1 1 0 1 0 0 1\n2\n2\n2\n", "x.aag:1: constraints"),
        ("x.aig", b"aig 3 2 0 1 1\n6\n\x82", "x.aig: the file ends within the gate of literal 6"),
        ("x.aig", b"aig 999999999 999999999 0 1 0\n2\n", "more than 1,048,576 bits in its ports"),
        ("x.txt", "2 3\n1 1\n1 1\n2 1 0 2 1 AND\n1 1 1 2 INV", "x.txt:5: combinational loop"),
        ("x.txt", "1 3\n1 1\n1 1\n1 1 0 1 INV", "x.txt:3: output out0 is undriven"),
        ("x.txt", "2 2\n1 1\n1 1\n1 1 0 1 INV", "x.txt:1: the header announces 2 gates, and the file has 1"),
        ("x.txt", "1 2\n1 1\n1 1\n2 1 0 1 AND", "x.txt:4: this AND should be '2 1', and then 3 wires"),
        ("x.txt", "0 99999999999\n1 99999999999\n1 1", "x.txt:2: in0 has 99,999,999,999 bits"),
        ("x.blif.gz", gzip.compress(BLIF.encode(), mtime=0)[:-9], "x.blif.gz: this gzip file is damaged"),
    ],
)
def test_a_fault_is_reported_where_it_is(file, text, message):
    with pytest.raises(InputError, match=message):
        design(file, text)


def test_what_would_expand_without_end_is_refused():
    with pytest.raises(InputError, match="more than 16 MiB"):
        parse_circuit(gzip.compress(b"\n" * 2**20) * 2**12, "bench", DesignOptions())
    doubling = "".join(f".model m{i}\n.subckt m{i + 1}\n.subckt m{i + 1}\n" for i in range(60)) + ".model m60\n"
    with pytest.raises(InputError, match="more than 4,194,304 gates"):
        design("x.blif", doubling)


def test_bits_join_into_an_integer_only_if_none_is_missing():
    names = ["a[2]", "1GAT(0)", "a[1]", "gap[0]", "gap[2]", "b", "b[0]", "m[0][0]", "m[0][1]"]
    circuit = design("x.blif", f".inputs {' '.join(names)}\n.outputs a[2] y\n.names b[0] y\n0 1")
    widths = {"a": 2, "1GAT(0)": 1, "gap[0]": 1, "gap[2]": 1, "b": 1, "b[0]": 1, "m[0]": 2}
    assert {name: bus.width for name, bus in circuit.inputs.items()} == widths
    assert outputs_of(circuit, **dict.fromkeys(widths, 0) | {"a": 2}) == {"a": 1, "y": 1}


def test_the_lowest_bit_of_a_bus_may_have_a_negative_index():
    text = ".inputs a[0] a[-10] " + " ".join(f"a[{-n}]" for n in range(1, 10)) + " gap[-1] gap[1]\n"
    circuit = design("x.blif", text + ".outputs y[-1] y[-2]\n.names a[0] y[-1]\n1 1\n.names a[-9] y[-2]\n1 1")
    assert {name: bus.width for name, bus in circuit.inputs.items()} == {"a": 11, "gap[-1]": 1, "gap[1]": 1}
    found = [outputs_of(circuit, a=1 << bit, **{"gap[-1]": 0, "gap[1]": 0})["y"] for bit in range(11)]
    assert found == [0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 2]


@pytest.mark.parametrize(
    ("file", "text", "start"),
    [
        ("t.bench", "INPUT(t)\nOUTPUT(q)\nq = DFF(d)\nd = XOR(q, t)", 0),
        ("t.blif", ".inputs clk t\n.outputs q\n.latch d q fe clk 1\n.names q t d\n01 1\n10 1", 1),
        ("t.aag", "aag 5 1 1 1 3\n2\n4 10 1\n4\n6 4 2\n8 5 3\n10 9 7\ni0 t\nl0 state\no0 q\n", 1),
    ],
)
def test_a_register_shows_its_value_before_each_edge(file, text, start):
    circuit = design(file, text, cycles=5)
    assert outputs_of(circuit, t=[1, 0, 1, 1, 0]) == {"q": [start ^ bit for bit in (0, 1, 1, 0, 1)]}
    assert outputs_of(circuit, t=1) == {"q": [start ^ bit for bit in (0, 1, 0, 1, 0)]}


@pytest.mark.skipif(not CIRCUITS.exists(), reason="../shared/circuits is absent")
@pytest.mark.parametrize(
    "file",
    [
        *(f"bristol/{name}.txt" for name in ("FP-eq", "adder64", "neg64", "old_adder_32bit")),
        *(f"epfl/{name}" for name in ("adder.aig", "bar.blif.gz", "ctrl.aig", "ctrl.blif")),
        *(f"iscas85/{name}" for name in ("c432.bench", "c432.blif", "c2670.bench", "c2670.blif", "c7552.aig")),
    ],
)
def test_published_circuits_pass_their_vectors(file):
    circuit = design(file, (CIRCUITS / file).read_bytes())
    for case in json.loads((CIRCUITS / f"{file.partition('.')[0]}.vectors.json").read_text())["cases"]:
        assert circuit.logic.evaluate(list(map(int, case["in"]))) == list(map(int, case["out"]))
