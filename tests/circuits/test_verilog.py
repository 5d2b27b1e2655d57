"""Verilog and Yosys JSON. Each start of Yosys takes about a second, so one design tests many things."""

import json
import random

import pytest
from support.designs import CIRCUITS, design, every_input, needs_yosys, outputs_of, plain

from lathe import InputError
from lathe.compiler.frontends.circuits.plain_graphs import plain_graph
from lathe.compiler.graph import evaluate

pytestmark = needs_yosys


def toward_zero(a, b):
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


ROM = [9, 4, 63, 0, 17, 33]
OPERATIONS = {
    "a + b - 3": lambda a, b, s, t: a + b - 3,
    "s + t": lambda a, b, s, t: s + t,
    "s + b": lambda a, b, s, t: a + b,
    "a * b + a": lambda a, b, s, t: a * b + a,
    "s * t": lambda a, b, s, t: s * t,
    "-s": lambda a, b, s, t: -s,
    "a / b": lambda a, b, s, t: a // b if b else -1,
    "a % b": lambda a, b, s, t: a % b if b else a,
    "s / t": lambda a, b, s, t: toward_zero(s, t) if t else 1 if s < 0 else -1,
    "s % t": lambda a, b, s, t: s - t * toward_zero(s, t) if t else s,
    "s / 2": lambda a, b, s, t: toward_zero(s, 2),
    "a << b": lambda a, b, s, t: a << b,
    "a >> b": lambda a, b, s, t: a >> b,
    "s >>> b": lambda a, b, s, t: s >> b,
    "s >> b": lambda a, b, s, t: s % 64 >> b,
    "a[b]": lambda a, b, s, t: a >> b & 1,
    "a[t +: 2]": lambda a, b, s, t: (a << 4 >> t + 4) & 3,
    "{a < b, s < t, s >= t, a == b, s != t}": lambda a, b, s, t: (
        16 * (a < b) + (8 if s < t else 4) + 2 * (a == b) + (s != t)
    ),
    "s & t | ~(s ^ 6'sd5)": lambda a, b, s, t: s & t | ~(s ^ 5),
    "a ~^ b": lambda a, b, s, t: ~(a ^ b),
    "{&a, |b, ^a, ~^b}": lambda a, b, s, t: 8 * (a == 15) + 4 * (b > 0) + a.bit_count() % 2 * 2 + (~b.bit_count() & 1),
    "{!a, a && b, a || b}": lambda a, b, s, t: 4 * (not a) + 2 * bool(a and b) + bool(a or b),
    "{{2{a[3]}}, b[0], a[2:0]} + 1": lambda a, b, s, t: 48 * (a >> 3) + 8 * (b & 1) + (a & 7) + 1,
    "b ? s : t": lambda a, b, s, t: s if b else t,
    "rom[b]": lambda a, b, s, t: [*ROM, 0, 0][b],
    "chosen": lambda a, b, s, t: a if b == 0 else a + 1 if b >= 4 else 7,
}


def test_each_operator_means_the_same_in_every_structure_and_in_words():
    outputs = [f"y{number}" for number in range(len(OPERATIONS))]
    circuit = design(
        "operators.sv",
        f"""module operators(input logic [3:0] a, input logic signed [2:0] t, output logic [5:0] {", ".join(outputs)});
        wire signed [3:0] s = a;
        wire [2:0] b = t;
        logic [5:0] rom [6], chosen;
        initial begin {" ".join(f"rom[{index}] = {value};" for index, value in enumerate(ROM))} end
        always_comb casez (b) 0: chosen = a; 3'b1??: chosen = a + 1; default: chosen = 7; endcase
        {" ".join(f"assign {name} = {text};" for name, text in zip(outputs, OPERATIONS, strict=True))}
        endmodule""",
    )
    assert list(circuit.structures) == ["as written", "carry-save", "abc"] and circuit.words
    graph = plain_graph(circuit)
    for values in every_input(circuit):
        a, t = values.values()
        expected = {
            name: f(a, t % 8, a - 16 * (a > 7), t) % 64 for name, f in zip(outputs, OPERATIONS.values(), strict=True)
        }
        assert plain(evaluate(graph, values)) == expected
        assert all(outputs_of(circuit, label, **values) == expected for label in circuit.structures)


def test_parameters_includes_and_neighbouring_modules(tmp_path):
    (folder := tmp_path / "my designs").mkdir()
    (folder / "defs.vh").write_text("`define BASE 100\n")
    (folder / "rom.hex").write_text("3 7\n")
    (folder / "square.v").write_text(
        "(* keep_hierarchy *) module square(input [1:0] v, output [3:0] y);\nassign y = v ** 2; endmodule"
    )
    text = """`include "defs.vh" // é
    module other(input a, output y); assign y = a; endmodule
    module scale #(parameter W = 4, K = 1, FILE = "none.hex") (input logic signed [W-1:0] \\1GAT(0) , input [1:2] v,
        output signed [W+7:0] y, output [7:0] z);
      reg [3:0] rom [0:1], fixed = 5;
      wire [3:0] squared;
      initial $readmemh(FILE, rom);
      square inner(v, squared);
      assign y = \\1GAT(0) * K, z = `BASE + rom[v[2]] + squared + fixed;
    endmodule"""
    params = {"W": 600, "K": -2, "FILE": '"rom.hex"'}
    circuit = design(folder / "scale.v", text.replace("\n", "\r\n").encode("utf-8-sig"), top="scale", params=params)
    assert outputs_of(circuit, **{"1GAT(0)": -(2**599), "v": 3}) == {"y": 2**600, "z": 100 + 7 + 9 + 5}


def test_registers_resets_enables_and_memories_follow_a_model():
    text = """module m(input clk, input rst_n, input we, input [1:0] at, input [2:0] d,
        output reg [2:0] count = 6, output [2:0] q);
      reg [2:0] cells [0:3];
      initial cells[1] = 5;
      always @(posedge clk or negedge rst_n) if (!rst_n) count <= 2; else if (we) count <= count + d;
      always @(posedge clk) if (we) cells[at] <= d;
      assign q = cells[at];
    endmodule"""
    circuit, chance = design("m.v", text, cycles=12), random.Random(1)
    assert list(circuit.inputs) == ["rst_n", "we", "at", "d"]
    for _ in range(20):
        rows = [(int(chance.random() < 0.8), *map(chance.getrandbits, (1, 2, 3))) for _ in range(12)]
        count, cells, expected = 6, [0, 5, 0, 0], {"count": [], "q": []}
        for running, we, at, d in rows:
            count = count if running else 2
            expected["count"].append(count)
            expected["q"].append(cells[at])
            count, cells[at] = (count + d * we * running) % 8, d if we else cells[at]
        values = dict(zip(circuit.inputs, map(list, zip(*rows, strict=True)), strict=True))
        assert all(outputs_of(circuit, label, **values) == expected for label in circuit.structures)


HEAD = "module m(input clk, input a, input b, output y);\nreg r, s; wire p;\n"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("assign p = a & y;\nassign y = p | b;", r"m.v:[34]: combinational loop: . reads . reads"),
        ("assign p = y;\nassign y = p;", r"m.v:[34]: combinational loop"),
        ("assign p = a;", "m.v:1: output y is undriven"),
        ("assign y = a & p;", "m.v:3: p is read here, but is undriven"),
        ("assign y = a +;", r"m.v:3: syntax error.*\n    assign y = a \+;"),
        ("assign y = 1;\nassign y = 0;", "m.v:4: y has two drivers; the other is at m.v:3"),
        ("always @* if (a) r = b;\nassign y = r;", "m.v:3: r is a latch"),
        ("assign y = a ? b : 1'bz;", "m.v:3: z has no value"),
        ("assign y = a === 1'bx;", "m.v:3: this compares with x or z"),
        ("missing inner(a, y);", "m.v:3: the module missing is not defined"),
        ("always @(posedge (clk & a)) r <= b;\nassign y = r;", "m.v:3: the clock of . is not a one-bit input"),
        ("always @(posedge clk) r <= a;\nalways @(negedge clk) s <= a;\nassign y = r ^ s;", "may have only one"),
        ("assign y = a; endmodule module n(input a, output y); assign y = a;", "choose with top from m, n"),
    ],
)
def test_a_fault_is_reported_where_it_is(body, message):
    with pytest.raises(InputError, match=message):
        design("m.v", f"{HEAD}{body}\nendmodule", cycles=2)


@pytest.mark.parametrize("name", ["LOW", "HIGH"])
def test_a_localparam_that_is_given_a_value_is_named(name):
    text = """module m #(parameter W = 2) (input [W-1:0] a, output [3:0] y);
      localparam [3:0] LOW = 1,
        HIGH = W + 1;
      assign y = a ? HIGH : LOW; endmodule"""
    with pytest.raises(InputError, match=f"^m.v: {name} is a localparam, so it cannot be set"):
        design("m.v", text, params={"W": 3, name: 2})


def test_negative_indices_keep_the_order_of_a_range():
    text = """module m(input [1:-2] a, input [-1:1] b, output low, output first, output [0:-3] y);
      assign low = a[-2], first = b[-1], y[0:-1] = a[-1:-2], y[-2:-3] = b[0:1]; endmodule"""
    circuit = design("m.v", text)
    for values in every_input(circuit):
        a, b = values["a"], values["b"]
        assert outputs_of(circuit, **values) == {"low": a & 1, "first": b >> 2, "y": (a & 3) << 2 | b & 3}


def test_x_is_zero_with_a_warning_and_what_no_output_reads_does_no_harm():
    body = "always @* if (a) begin s = b; r = s; end else r = 0;\nwire unread = p, undefined = a ? r : 1'bx;\n"
    with pytest.warns(UserWarning, match=r"m.v:4: an undefined value \(x\) can reach an output"):
        circuit = design("m.v", f"{HEAD}{body}assign y = undefined; endmodule")
    assert all(outputs_of(circuit, **each) == {"y": each["a"] & each["b"]} for each in every_input(circuit))


def netlist_json(left):
    def port(direction, bits, **more):
        return {"direction": direction, "bits": bits, **more}

    sizes = {"A_SIGNED": 1, "B_SIGNED": 1, "A_WIDTH": 2, "B_WIDTH": 2, "Y_WIDTH": "011"}
    cell = {"type": "$sub", "parameters": sizes, "connections": {"A": left, "B": ["1", "0"], "Y": [4, 5, 6]}}
    ports = {"v": port("input", [2, 3], signed=1), "y": port("output", [4, 5, 6], signed=1)}
    return {"modules": {"less": {"ports": ports, "cells": {"minus": cell}}}}


def test_yosys_json_is_read_and_its_faults_have_its_own_lines():
    circuit = design("less.json", json.dumps(netlist_json([2, 3])))
    assert [outputs_of(circuit, **values)["y"] for values in every_input(circuit)] == [-3, -2, -1, 0]
    looped = json.dumps(netlist_json([4, 3]), indent=1)
    line = 1 + looped[: looped.index('"minus"')].count("\n")
    with pytest.raises(InputError, match=f"less.json:{line}: combinational loop"):
        design("less.json", looped)
    with pytest.raises(InputError, match=r"less\.json:3: it is not valid JSON"):
        design("less.json", '{"modules":\n{\n]')
    with pytest.raises(InputError, match="v is an inout port"):
        design("less.json", looped.replace('"input"', '"inout"'))


@pytest.mark.skipif(not CIRCUITS.exists(), reason="../shared/circuits is absent")
def test_a_published_sequential_circuit_is_the_same_in_three_formats():
    files = [CIRCUITS / "iscas89" / name for name in ("s344.bench", "s344.blif", "s344.rtl.v")]
    first, *others = (design(file, file.read_bytes(), cycles=10) for file in files)
    chance = random.Random(0)
    for _ in range(10):
        values = {name: [chance.getrandbits(1) for _ in range(10)] for name in first.inputs} | {"START": [1] + [0] * 9}
        assert outputs_of(others[0], **values) == outputs_of(first, **values)
        assert outputs_of(others[1], **values, blif_reset_net=0) == outputs_of(first, **values)
