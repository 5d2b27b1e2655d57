"""Designs that anyone may send: they read no file, give Yosys no command, and end within its limits."""

import subprocess
import sys

import pytest
from support.designs import design, needs_yowasp, outputs_of
from support.servers import problem, serving

from lathe import InputError
from lathe.compiler.frontends.circuits import DesignOptions
from lathe.compiler.frontends.circuits.reading import parse_circuit
from lathe.compiler.frontends.circuits.yosys import running

INVERTER = b"module m(input a, output y); assign y = !a; endmodule"
HIDDEN = """`define READ(name) $readmemh(name, rom)
module m(output [7:0] y); reg [7:0] rom [0:0]; initial `READ({"%s", ".hex"}); assign y = rom[0]; endmodule"""


@needs_yowasp
def test_a_file_that_its_owner_can_read_is_out_of_reach(tmp_path, monkeypatch):
    (tmp_path / "secret.hex").write_text("5a\n")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.chdir(tmp_path)
    assert outputs_of(design(tmp_path / "m.v", HIDDEN % "secret")) == {"y": 0x5A}
    attempts = [HIDDEN % path for path in (tmp_path / "secret", "../../secret")]
    for text in [*attempts, f'`include "{tmp_path}/secret.hex"', '`include "/share/techmap.v"']:
        with pytest.raises(InputError, match=r"failed to open file|No such file"):
            parse_circuit(text.encode(), "systemverilog", DesignOptions(), scratch)
    assert not any(scratch.iterdir())


@pytest.mark.parametrize(
    "options",
    [
        {"top": "m; write_json x"},
        {"top": "m\nscript x"},
        {"top": "`include"},
        {"params": {"W (1)) a(); //": 1}},
        {"params": {"W": "1); `include"}},
        {"params": {"W": '"a" `include "b"'}},
        {"params": {"W": 1.5}},
        {"cycles": 0},
    ],
)
def test_options_are_only_names_and_values(options):
    with pytest.raises(InputError):
        DesignOptions(**options)


@needs_yowasp
def test_a_design_without_end_meets_the_limits(monkeypatch):
    monkeypatch.setattr(running, "CONFINED_SECONDS", 2)
    endless = b"module m(output reg y); integer i; always @* for (i = 0; i >= 0; i = i) y = 0; endmodule"
    with pytest.raises(InputError, match="did not finish within its limits"):
        parse_circuit(endless, "systemverilog", DesignOptions())


@needs_yowasp
def test_memory_is_limited_on_a_system_that_rejects_rlimit_data(tmp_path, monkeypatch):
    """As macOS does."""
    (tmp_path / "sitecustomize.py").write_text(
        "import resource\n"
        "real = resource.setrlimit\n"
        "def setrlimit(kind, limits):\n"
        "    if kind == resource.RLIMIT_DATA:\n"
        "        raise ValueError('current limit exceeds maximum limit')\n"
        "    real(kind, limits)\n"
        "resource.setrlimit = setrlimit\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(running, "CONFINED_MEMORY", 2**27)
    assert outputs_of(parse_circuit(INVERTER, "verilog", DesignOptions()), a=0) == {"y": 1}
    greedy = b"module m(input a, output y); wire [16000000:0] b = {16000001{a}}; assign y = b[0]; endmodule"
    with pytest.raises(InputError, match="within its limits of 60 s, 128 MiB"):
        parse_circuit(greedy, "verilog", DesignOptions())


@needs_yowasp
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
def test_a_limit_on_address_space_is_named_and_the_design_is_not_blamed(monkeypatch):
    start = subprocess.Popen
    limited = ["sh", "-c", 'ulimit -v 3145728 && exec "$@"', "sh"]
    design("m.v", INVERTER)  # Its first start on a machine needs more.
    monkeypatch.setattr(running.shutil, "which", lambda name: None)
    monkeypatch.setattr(subprocess, "Popen", lambda command, **options: start([*limited, *command], **options))
    with pytest.raises(InputError, match=r"^Yosys could not start: .* 4\.1 GiB of address space.*ulimit -v"):
        design("m.v", INVERTER)


def test_without_the_webassembly_yosys_it_is_refused(monkeypatch):
    monkeypatch.setattr(running, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="can be confined"):
        parse_circuit(b"module m; endmodule", "verilog", DesignOptions())


@needs_yowasp
def test_the_service_compiles_netlists(tmp_path):
    (tmp_path / "secret.hex").write_text("5a\n")
    text = "module m #(W = 1) (input [W-1:0] a, output y); assign y = a[0] ? ^a : 1'bx; endmodule"
    with serving() as server:
        query = {"filename": "m.sv", "top": "m", "params": '{"W": 2}', "cycles": 2, "lut_size": 2}
        report = server.http.post("/v1/compile", params=query, content=text, timeout=600).json()
        assert report["blind_rotations"] == 2 and report["warnings"][0].startswith("m.sv:1: an undefined value")
        refused = server.http.post("/v1/compile?format=systemverilog", content=HIDDEN % (tmp_path / "secret"))
        assert problem(refused, 422)["detail"].count("design.sv:2: failed to open") == 1
        assert "top" in problem(server.http.post("/v1/compile?format=verilog&top=a%20b", content=text), 422)["detail"]
