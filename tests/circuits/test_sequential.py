"""Initial values and memories, against known values and against Icarus Verilog."""

import shutil

import pytest
from support.designs import design, needs_yosys, outputs_of
from support.random_verilog import differences

pytestmark = needs_yosys


def test_a_register_that_is_an_output_starts_at_its_initial_value():
    text = """module inner(input clk, output reg [1:0] q = 2); always @(posedge clk) q <= q + 1; endmodule
    module m(input clk, input step, output reg [3:0] count = 9, output [3:0] twin, output reg [2:0] late,
        output [1:0] nested, output [2:0] word);
      reg [2:0] cells [0:1];
      initial begin late = 5; cells[0] = 6; cells[1] = 3; end
      always @(posedge clk) begin count <= count + step; late <= late - 1; cells[step] <= late; end
      inner inner(clk, nested);
      assign twin = count, word = cells[1];
    endmodule"""
    circuit = design("m.v", text, cycles=3)
    expected = {"count": [9, 10, 11], "twin": [9, 10, 11], "late": [5, 4, 3], "nested": [2, 3, 0], "word": [3, 5, 4]}
    assert all(outputs_of(circuit, label, step=1) == expected for label in circuit.structures)
    assert circuit.words, "its words are kept only if they agree with its gates"


def test_some_bits_of_a_word_are_those_that_verilog_means():
    text = """module m(input clk, input i, input signed [1:0] a, input [4:0] d, output [3:0] y, output [5:0] z, w);
      reg [3:0] extended [0:1];
      reg [0:5] ascending [0:1];
      reg [7:2] offset [0:1];
      always @(posedge clk) begin extended[i][2:0] <= a; ascending[i][1:5] <= d; offset[i][5:3] <= d; end
      assign y = extended[i][3:1], z = ascending[i], w = offset[i];
    endmodule"""
    found = outputs_of(design("m.v", text, cycles=2), i=1, a=-1, d=0b10011)
    assert found == {"y": [0, 0b011], "z": [0, 0b010011], "w": [0, 0b000110]}


@pytest.mark.parametrize(("word", "address", "expected"), [("[7:2]", "i", 1), ("[2:7]", "0", 2), ("[2:7]", "i", 2)])
def test_a_read_of_some_bits_follows_the_declared_range(word, address, expected):
    part = "[3:2]" if word == "[7:2]" else "[2:3]"
    text = f"""module m(input clk, input i, input [5:0] d, output [1:0] y);
      reg {word} cells [0:1];
      always @(posedge clk) cells[i] <= d;
      assign y = cells[{address}]{part};
    endmodule"""
    assert outputs_of(design("m.v", text, cycles=2), i=0, d=0b100001) == {"y": [0, expected]}


@pytest.mark.skipif(not shutil.which("iverilog"), reason="no Icarus Verilog")
@pytest.mark.parametrize(("seed", "file"), [(0, "top.v"), (2, "words.json"), (8, "top.aag")])
@pytest.mark.slow
def test_a_random_design_runs_as_in_icarus(seed, file, tmp_path):
    assert differences(seed, file, tmp_path, registers=5) == []
