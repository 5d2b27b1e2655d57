"""An answer holds every warning that the command prints."""

import json

import pytest
from support.commands import lathe_command
from support.designs import needs_yowasp
from support.servers import problem

from lathe.service.openapi import GRAPH, PARAMETER_SET

NARROW = (
    "module inner(input [1:0] a, output y); assign y = ^a; endmodule\n"
    "module m(input clk, input [3:0] a, output reg q = 0);\n"
    "  wire y; inner i(a, y);\n"
    "  always @(posedge clk) q <= a[3] ? y : 1'bx;\n"
    "endmodule\n"
)


def printed(*arguments):
    lines = lathe_command(*arguments).err.splitlines()
    return [line.removeprefix("warning: ") for line in lines if line.startswith("warning: ")]


def test_a_set_for_comparison_is_warned_of_and_can_still_be_checked(http):
    answer = http.post("/v1/optimize", json={"precision": 4, "target": "paper"})
    assert answer.json()["warnings"] == printed("optimize", "--precision", 4, "--target", "paper") != []
    assert not http.post("/v1/check", content=answer.content).json()["ok"]


def test_weak_parameters_for_a_program_are_warned_of(http, tmp_path):
    weak = json.dumps(PARAMETER_SET | {"parameters": PARAMETER_SET["parameters"] | {"lwe_log2_std": -25}})
    (tmp_path / "weak.json").write_text(weak)
    (tmp_path / "relu.json").write_text(json.dumps(GRAPH))
    answer = http.post("/v1/compile", params={"parameters": weak}, json=GRAPH, headers={"Lathe-Spelling": "cli"}).json()
    assert (
        answer["warnings"] == printed("compile", tmp_path / "relu.json", "--parameters", tmp_path / "weak.json") != []
    )


@needs_yowasp
def test_a_netlist_is_warned_of_under_its_own_name_even_if_it_is_refused(http, tmp_path):
    (file := tmp_path / "mine.v").write_text(NARROW)
    with pytest.warns(UserWarning) as noted:  # The command prints these, but pytest takes them first.
        lathe_command("compile", file, "--cycles", 2)
    expected = [str(each.message) for each in noted]
    assert len(expected) == 2 and "mine.v:4: an undefined value" in expected[1]
    for route in ("compile", "check"):
        assert http.post(f"/v1/{route}?filename=rtl/mine.v&cycles=2", content=NARROW).json()["warnings"] == expected
    assert problem(http.post("/v1/compile?filename=mine.v", content=NARROW), 422)["warnings"] == expected[:1]
