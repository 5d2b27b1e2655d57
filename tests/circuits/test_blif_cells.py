"""The cells of Yosys in BLIF, against the Verilog that Yosys made them from."""

import random

import pytest
from support.designs import design, every_input, needs_yosys, outputs_of

from lathe import InputError
from lathe.compiler.frontends.circuits.yosys import working

EDGE = "posedge clk"
REGISTERS = {
    "$_DFFE_PN_": (EDGE, "if (!e) @ <= d;"),
    "$_DFF_PN1_": (f"{EDGE}, negedge r", "if (!r) @ <= 1; else @ <= d;"),
    "$_DFFE_PP0P_": (f"{EDGE}, posedge r", "if (r) @ <= 0; else if (e) @ <= d;"),
    "$_SDFF_PP1_": (EDGE, "if (r) @ <= 1; else @ <= d;"),
    "$_SDFFE_PP0P_": (EDGE, "if (r) @ <= 0; else if (e) @ <= d;"),
    "$_SDFFCE_PP0P_": (EDGE, "if (e) @ <= r ? 1'b0 : d;"),
    "$_ALDFFE_PPP_": (f"{EDGE}, posedge r", "if (r) @ <= s; else if (e) @ <= d;"),
    "$_DFFSR_PPP_": (f"{EDGE}, posedge r, posedge s", "if (r) @ <= 0; else if (s) @ <= 1; else @ <= d;"),
}
HEAD = ".model m\n.inputs c a b s t\n.outputs y\n"


@needs_yosys
def test_each_kind_of_flip_flop_runs_as_its_verilog_does(tmp_path):
    outputs = ", ".join(f"output reg q{i} = {i % 2}" for i in range(len(REGISTERS)))
    blocks = [f"always @({edges}) {body}".replace("@ ", f"q{i} ") for i, (edges, body) in enumerate(REGISTERS.values())]
    text = f"module m(input clk, d, e, r, s, {outputs}); {' '.join(blocks)} endmodule"
    (tmp_path / "m.v").write_text(text)
    with working(tmp_path) as yosys:
        writing = ["write_blif -gatesi plain.blif", "write_blif -gatesi -icells -gates -conn -impltf -attr cells.blif"]
        yosys.run(["read_verilog m.v", "synth -noabc", *writing])
    original, chance = design("m.v", text, cycles=16), random.Random(0)
    for written in ((tmp_path / name).read_text() for name in ("plain.blif", "cells.blif")):
        assert [name for name in REGISTERS if name not in written] == []
        circuit = design("m.blif", written, cycles=16)
        for _ in range(20):
            values = {name: [chance.getrandbits(1) for _ in range(16)] for name in "ders"}
            assert outputs_of(circuit, **values) == outputs_of(original, **values)


def test_a_wide_multiplexer_and_implied_constants():
    circuit = design("m.blif", HEAD + ".gate $_MUX4_ A=a B=b C=$true D=$false S=s T=t Y=y")
    for each in every_input(circuit):
        assert outputs_of(circuit, **each) == {"y": [each["a"], each["b"], 1, 0][each["s"] + 2 * each["t"]]}


def test_an_initial_value_may_name_a_copy_of_the_register():
    text = HEAD + ".subckt $_DFFE_PP_ C=c D=a E=b Q=q\n.names q y\n1 1\n.gateinit y=1"
    assert outputs_of(design("m.blif", text, cycles=2), a=0, b=1, s=0, t=0) == {"y": [1, 0]}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("$_DLATCH_P_ D=a E=b Q=y", "y is a latch"),
        ("$_TBUF_ A=a E=b Y=y", "y can be z"),
        ("$_DFFE_PP_ C=c D=a Q=y", r"a \$_DFFE_PP_ has the pins C, E, D, Q"),
        ("$_DFF_P0P_ C=c D=a R=b Q=y", "there is no model"),
        ("$add A=a B=b Y=y", "there is no model .* have Yosys run techmap first"),
    ],
)
def test_a_cell_that_cannot_run_is_named(line, message):
    with pytest.raises(InputError, match=f"m.blif:4: {message}"):
        design("m.blif", f"{HEAD}.subckt {line}", cycles=1)
