"""Has ABC, within Yosys, rewrite an XOR-AND graph."""

from dataclasses import replace

from lathe.compiler.frontends.circuits.elaboration import elaborate
from lathe.compiler.frontends.circuits.model import Logic
from lathe.compiler.frontends.circuits.netlist import Netlist, Wires
from lathe.compiler.frontends.circuits.provenance import CASES, sources_for
from lathe.compiler.frontends.circuits.text import Text
from lathe.compiler.frontends.circuits.yosys.gate_level import add_cells
from lathe.compiler.frontends.circuits.yosys.modules import Module, read_design
from lathe.compiler.frontends.circuits.yosys.running import Yosys

TWO_INPUT_GATES = "AND,NAND,OR,NOR,XOR,XNOR,ANDNOT,ORNOT"


def abc_gates(yosys: Yosys, logic: Logic, gates: str) -> Module:
    """Has ABC map the logic to those gates and inverters. The module has one port for each input and output bit."""
    lines = [".model logic", ".names n0"]
    lines += [f".inputs n{2 * node}" for node in range(1, logic.first_gate)]
    lines += [f".subckt $_NOT_ A=n{2 * node} Y=n{2 * node + 1}" for node in range(logic.first_gate + len(logic))]
    for node, (xor, left, right) in enumerate(logic.gates(), logic.first_gate):
        lines.append(f".subckt {'$_XOR_' if xor else '$_AND_'} A=n{left} B=n{right} Y=n{2 * node}")
    for number, literal in enumerate(logic.outputs.tolist()):
        lines.append(f".outputs o{number}\n.conn n{literal} o{number}")
    (yosys.work / "logic.blif").write_text("\n".join([*lines, ".end\n"]))
    yosys.run(["read_blif {logic.blif}", "opt_clean", f"abc -g {gates}", "opt_clean -purge", "write_json {abc.json}"])
    return read_design(yosys.work / "abc.json").top


def resynthesized(yosys: Yosys, logic: Logic, file: str) -> Logic:
    module, netlist = abc_gates(yosys, logic, TWO_INPUT_GATES), Netlist("", Text(file, b""))
    for name in (f"n{2 * node}" for node in range(1, logic.first_gate)):
        netlist.add_port("input", name, Wires(module.ports[name].bits, file))
    for name in (f"o{number}" for number in range(len(logic.outputs))):
        netlist.add_port("output", name, Wires(module.ports[name].bits, file))
    add_cells(netlist, module)
    new = elaborate(netlist).logic
    reads = [()] * new.first_gate + [(left >> 1, right >> 1) for _, left, right in new.gates()]
    outputs = [[literal >> 1] for literal in new.outputs.tolist()]
    sources = sources_for([logic], new.signatures(logic.trials(CASES), CASES), reads, outputs)
    return replace(new, sources=[source or file for source in sources[new.first_gate :]])
