"""Has ABC, within Yosys, rewrite an XOR-AND graph."""

from dataclasses import replace

from lathe.compiler.circuits.elaboration import elaborate
from lathe.compiler.circuits.model import Logic
from lathe.compiler.circuits.netlist import Netlist, Wires
from lathe.compiler.circuits.text import Text
from lathe.compiler.circuits.yosys.gate_level import add_cells
from lathe.compiler.circuits.yosys.modules import Module, read_design
from lathe.compiler.circuits.yosys.running import Yosys

TWO_INPUT_GATES = "AND,NAND,OR,NOR,XOR,XNOR,ANDNOT,ORNOT"
TRIALS = 1024


def abc_gates(yosys: Yosys, logic: Logic, gates: str) -> Module:
    """The logic in those gates and inverters, with one port for each input and output bit."""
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
    return _with_sources(elaborate(netlist).logic, logic)


def _with_sources(logic: Logic, original: Logic) -> Logic:
    """ABC keeps none. A gate takes the source of one that seems to have its value, or else that of a reader."""
    inputs, ones = logic.trials(TRIALS), (1 << TRIALS) - 1
    old, new = (
        [min(value, value ^ ones) for value in each.signatures(inputs, TRIALS)[each.first_gate :]]
        for each in (original, logic)
    )
    known = dict(zip(old, original.sources, strict=True))
    sources = [""] * logic.first_gate + [known.get(value, "") for value in new]
    for node, (_, left, right) in reversed(list(enumerate(logic.gates(), logic.first_gate))):
        sources[node] = sources[node] or logic.sources[0]
        for read in (left >> 1, right >> 1):
            sources[read] = sources[read] or sources[node]
    return replace(logic, sources=sources[logic.first_gate :])
