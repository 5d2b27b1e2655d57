"""SystemVerilog that only slang reads, designs of several files, and archives of them."""

import io
import json
import random
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest
from support.commands import lathe_command
from support.designs import design, every_input, needs_yowasp, outputs_of
from support.servers import problem, serving

import lathe
from lathe import InputError
from lathe.compiler.frontends.circuits import DesignOptions
from lathe.compiler.frontends.circuits.reading import parse_circuit
from lathe.compiler.frontends.circuits.yosys import running

pytestmark = needs_yowasp

PROJECT = {
    "pkg/sizes.sv": "package sizes;\n  localparam int W = 3;\n  typedef logic [W-1:0] word_t;\nendpackage\n",
    "my include/step.svh": "`define STEP 3\n",
    "rtl/own.svh": "`define OUTER 1\n",
    "lib/own.svh": "`define INNER 2\n",
    "lib/twice.sv": '`include "own.svh"\nmodule twice import sizes::*; (input word_t v, output word_t y);\n'
    "  assign y = v * `INNER;\nendmodule\n",
    "rtl/top.sv": '`include "step.svh"\n`include "own.svh"\nmodule top(input sizes::word_t a,'
    " output sizes::word_t y);\n  sizes::word_t doubled;\n"
    "  twice inner(.v(a), .y(doubled));\n  assign y = doubled + `STEP + `OUTER + `MORE;\n"
    "endmodule\n",
    "all.f": '// The design\n+incdir+"my include"\r\n+define+MORE=1+UNUSED\n-F lib/lib.f /* shared */\nrtl/top.sv\n',
    "lib/lib.f": "../pkg/sizes.sv twice.sv\n",
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name, text in PROJECT.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def tarred(files, mode="w"):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode=mode) as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.type = (0, tarfile.SYMTYPE) if text is None else (len(text), tarfile.REGTYPE)
            archive.addfile(member, io.BytesIO((text or "").encode()))
    return stream.getvalue()


def zipped(files):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return stream.getvalue()


def test_types_functions_signs_and_parameters():
    text = """package p;
      typedef struct packed { logic [1:0] high; logic signed [1:0] low; } pair_t;
      typedef enum logic signed [1:0] { DOWN = -1, LEVEL = 0, UP = 1 } sign_t;
      typedef logic signed [1:0] small_t;
    endpackage
    module m import p::*; #(parameter W = 1, K = 1, parameter string NAME = "") (
        input logic signed [W-1:0] s, input pair_t pair, output byte product, output sign_t sign,
        output small_t [1:0] both, output logic [1:0] apart [2], output logic picked);
      function automatic sign_t sign_of(input logic signed [W-1:0] v);
        if (v < 0) return DOWN;
        return v == 0 ? LEVEL : UP;
      endfunction
      logic [0:1] words [2];
      assign product = s * pair.low * K, sign = sign_of(s), both = {<<2{pair}};
      assign apart = '{pair.high, NAME == "a $b" ? 2'd3 : 2'd0}, words = '{pair.high, pair.low};
      always_comb begin picked = words[s[0]][0]; assert (s != 0); end
    endmodule"""
    circuit = design("m.sv", text, params={"W": 3, "K": -3, "NAME": '"a $b"'})
    assert (list(circuit.inputs), next(iter(circuit.outputs))) == (["s", "pair"], "product")
    assert (circuit.declared["s"].low, circuit.declared["pair"].low) == (-4, 0)
    for values in every_input(circuit):
        s, (high, low) = values["s"], divmod(values["pair"], 4)
        expected = {"product": s * (low - 4 * (low > 1)) * -3, "sign": (s > 0) - (s < 0), "both": 4 * low + high}
        expected |= {"apart": 4 * high + 3, "picked": (high, low)[s & 1] >> 1}
        assert all(outputs_of(circuit, label, **values) == expected for label in circuit.structures)


RETURN = "function automatic logic same(logic v); return v; endfunction"
"""The classic reader stops at it."""


def test_registers_and_memories_follow_a_model(tmp_path):
    (tmp_path / "cells.hex").write_text("0 5 0 2\n")
    text = f"""module m(input logic clk, rst_n, we, input logic [1:0] at, input logic [2:0] d,
        output logic [2:0] count = 6, q); {RETURN}
      logic [2:0] cells [4];
      initial $readmemh("cells.hex", cells);
      always_ff @(posedge clk or negedge rst_n) if (!rst_n) count <= 2; else if (same(we)) count <= #1 count + d;
      always @(posedge clk) if (we) cells[at][2:1] <= d[1:0];
      assign q = cells[at];
    endmodule"""
    circuit, chance = design(tmp_path / "m.sv", text, cycles=12), random.Random(1)
    for _ in range(20):
        rows = [(int(chance.random() < 0.8), *map(chance.getrandbits, (1, 2, 3))) for _ in range(12)]
        count, cells, expected = 6, [0, 5, 0, 2], {"count": [], "q": []}
        for running_, we, at, d in rows:
            count = count if running_ else 2
            expected["count"].append(count)
            expected["q"].append(cells[at])
            count, cells[at] = (count + d * we * running_) % 8, d % 4 * 2 + cells[at] % 2 if we else cells[at]
        values = dict(zip(circuit.inputs, map(list, zip(*rows, strict=True)), strict=True))
        assert all(outputs_of(circuit, label, **values) == expected for label in circuit.structures)


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        ("assign y = a +;", {}, r"m.sv:3: expected expression\n    assign y = a \+;"),
        ("assign y = a & p;", {}, "m.sv:3: p is read here, but is undriven"),
        ("assign y = a; assign y = b;", {}, "m.sv:3: y has two drivers"),
        ("always_latch if (a) r = b; assign y = r;", {}, "m.sv:3: r is a latch"),
        ("assign p = a & y, y = p | b;", {}, "m.sv:3: combinational loop"),
        ("assign y = other::ONE;", {}, "m.sv:3: unknown class or package 'other'; give its file in files"),
        ('`include "absent.svh"', {}, "m.sv:3: .*absent.svh.*give its folder in include_dirs"),
        ("assign y = a;", {"params": {"V": 1}}, "m.sv: a module has no parameter V"),
        ("assign y = a;", {"params": {"L": 1}}, "localparam"),
        ("assign y = a;", {"top": "n"}, "m.sv: there is no module n"),
        ("assign y = a; endmodule module n(input a, output y); assign y = a;", {}, "choose with top from m, n"),
    ],
)
def test_a_fault_is_reported_where_it_is(body, options, message):
    head = f"module m #(localparam L = 0) (input a, b, output y);\nlogic r; wire p; {RETURN}\n"
    with pytest.raises(InputError, match=message):
        design("m.sv", f"{head}{body}\nendmodule", **options)


def test_a_file_list_gives_files_folders_and_macros_and_lines_keep_their_files(project):
    circuit = design("all.f", PROJECT["all.f"])
    assert [outputs_of(circuit, a=a)["y"] for a in range(8)] == [(2 * a + 5) % 8 for a in range(8)]
    assert circuit.name == "top" and circuit.lines["rtl/top.sv:3"].startswith("module top(")


def test_the_command_and_python_take_several_files_under_the_same_names(project):
    flags = ["--include-dir", "my include", "-D", "MORE=2", "--input", "a=3", "--simulate", "--json"]
    found = lathe_command("run", "lib/twice.sv", "rtl/top.sv", "--file", "pkg/sizes.sv", *flags)
    assert found.json["outputs"] == {"y": 4}
    files = [Path("pkg/sizes.sv"), "lib/twice.sv", "rtl/top.sv"]
    assert lathe.compile(files, include_dirs="my include", defines=["MORE"]).simulate(a=3) == {"y": 3}


def test_an_old_yosys_reads_several_files_as_far_as_it_can(project, monkeypatch):
    run = running.Yosys.run

    def without_slang(yosys, commands, library=True):
        if commands[0].startswith("read_slang"):
            raise running.YosysError("No such command: read_slang (type 'help' for a command overview)")
        return run(yosys, commands, library)

    monkeypatch.setattr(running.Yosys, "run", without_slang)
    shutil.copytree("my include", "include")
    text = '`include "step.svh"\nmodule m(input [sizes::W-1:0] a, output [3:0] y); assign y = a + `STEP + `M; endmodule'
    circuit = design("rtl/m.sv", text, files=["pkg/sizes.sv"], include_dirs=["include"], defines={"M": 2})
    assert outputs_of(circuit, a=7) == {"y": 12}
    with pytest.raises(InputError, match=r"(?s)m\.sv:1: syntax error.*lacks read_slang"):
        design("m.sv", f"module m(input a, output y); {RETURN} endmodule")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("rtl/top.sv\nabsent.sv", {}, "bad.f:2: there is no file 'absent.sv'"),
        ("-top m", {}, "bad.f:1: a file list takes files"),
        ("-f", {}, "bad.f:1: -f needs a value"),
        ("+define+1A", {}, "bad.f:1: '1A' is not the name of a macro"),
        ("-f bad.f", {}, "bad.f: it has no Verilog file"),
        ("", {"include_dirs": "absent"}, "include_dirs: there is no folder 'absent'"),
        ("", {"defines": {"A": "1\n`include"}}, "defines: A takes an integer or one line"),
        ("", {"files": [3]}, "files: must be a path or a list of paths"),
    ],
)
def test_a_bad_list_or_option_is_named(project, text, options, message):
    Path("bad.f").write_text(text)
    with pytest.raises(InputError, match=message):
        design("bad.f", text, **options)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (tarred({"../a.v": ""}), "does not lie within it"),
        (zipped({"/a.v": ""}), "does not lie within it"),
        (tarred({"a.v": None}), "is a link"),
        (tarred({"a.v": "", "a.v/b.v": ""}), "cannot be unpacked"),
        (zipped({"a.v": " " * 2**24, "b.v": " "}), "more than 16 MiB"),
        (zipped(PROJECT)[:-30], "not a whole tar or zip archive"),
        (zipped({"a.f": "", "b.f": ""}), "several file lists"),
    ],
    ids=range(7),
)
def test_a_bad_archive_is_refused_and_leaves_nothing(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        parse_circuit(content, "archive", DesignOptions(), tmp_path)
    assert not any(tmp_path.iterdir())


def test_an_archive_names_no_file_outside_itself(project, monkeypatch):
    monkeypatch.setenv("HERE", str(project))
    (scratch := project / "scratch").mkdir()
    for line in (f"{project}/pkg/sizes.sv", "../../pkg/sizes.sv", "$HERE/pkg/sizes.sv", f"+incdir+{project}", "-y .."):
        with pytest.raises(InputError, match=r"a\.f:1: there is no .* in the archive"):
            parse_circuit(tarred({"a.f": line}), "archive", DesignOptions(), scratch)
    for path in (project / "pkg/sizes.sv", "../../pkg/sizes.sv"):
        with pytest.raises(InputError, match=r"a\.sv:1: .*No such file"):
            parse_circuit(tarred({"a.sv": f'`include "{path}"'}), "archive", DesignOptions(), scratch)


def test_the_service_takes_an_archive(project):
    query = {"files": "all.f", "defines": json.dumps({"MORE": 4}), "store": True}
    with serving() as server:
        report = server.http.post("/v1/compile", params=query, content=tarred(PROJECT, "w:gz"), timeout=600).json()
        Path("top.lathe").write_bytes(server.http.get(f"/v1/programs/{report['program']}").content)
        alone = server.http.post("/v1/check", params={"filename": "top.sv", "files": "pkg/sizes.sv"}, content="module")
        assert "one tar or zip archive" in problem(alone, 422)["detail"]
    assert lathe.load("top.lathe").simulate(a=1) == {"y": 2}
