"""Turns a flat module into a circuit, in each of the structures that may map best."""

import warnings
from dataclasses import replace

from lathe.compiler.circuits.elaboration import elaborate
from lathe.compiler.circuits.model import Circuit, Logic
from lathe.compiler.circuits.netlist import Netlist, Side, Wires
from lathe.compiler.circuits.text import Text
from lathe.compiler.circuits.yosys.gate_level import add_cells
from lathe.compiler.circuits.yosys.modules import Design, Module, Port, plain, read_design
from lathe.compiler.circuits.yosys.resynthesis import TRIALS, resynthesized
from lathe.compiler.circuits.yosys.running import Yosys, YosysError
from lathe.compiler.circuits.yosys.screening import Screened, screen
from lathe.compiler.circuits.yosys.words import words

MOST_FOR_ABC = 20_000
"""Gates. A count and not a time, so that one source always gives one program."""

_RIPPLE = r"""
(* techmap_celltype = "$lcu" *)
module _50_ripple (P, G, CI, CO);
  parameter WIDTH = 2;
  input [WIDTH-1:0] P, G;
  input CI;
  output [WIDTH-1:0] CO;
  wire [WIDTH:0] carries = {CO, CI};
  assign CO = G | P & carries[WIDTH-1:0];
endmodule
"""
"""Yosys's own adders look ahead, which saves depth and costs gates."""
_PREPARE = [
    "read_json {screened.json}",
    "setundef -zero -params",
    "memory_map",
    "setundef -zero -undriven",
    "async2sync",
    "dffunmap",
    "opt_expr -fine t:$div t:$mod t:$mul t:$pow",
    "wreduce",
]
_TO_GATES = ["techmap -map {ripple.v} -map +/techmap.v", "opt_clean"]
_SUMMING = ("$add", "$sub", "$mul", "$neg")
_STRAYS = "lathe.strays"


def synthesize(yosys: Yosys, name: str, module: Module, text: Text, cycles: int | None) -> Circuit:
    screened = screen(module, text)
    sources = _write(yosys, screened)
    commands = [*_PREPARE, "design -save words", *_TO_GATES, "write_json {gates.json}"]
    if sums := sum(cell.type in _SUMMING for cell in screened.module.cells.values()) > 1:
        commands += ["design -load words", "opt_clean -purge", "alumacc", *_TO_GATES, "write_json {sums.json}"]

    def read(file: str) -> Circuit:
        return elaborate(_netlist(name, text, screened, read_design(yosys.work / file).top, sources), cycles)

    try:
        yosys.run(commands)
        circuit, others = read("gates.json"), dict[str, Logic]()
        if sums:
            with warnings.catch_warnings(action="ignore"):
                others["carry-save"] = read("sums.json").logic
        if 1 < len(circuit.logic) <= MOST_FOR_ABC:
            others["abc"] = resynthesized(yosys, circuit.logic, text.file)
    except YosysError as error:
        raise text.error(text.file, str(error)) from None
    structures, inputs = dict(circuit.structures), circuit.logic.trials(TRIALS)
    for label, logic in others.items():
        alike = (list(logic.gates()) == list(each.gates()) for each in structures.values())
        if not any(alike) and logic.evaluate(inputs, TRIALS) == circuit.logic.evaluate(inputs, TRIALS):
            structures[label] = logic
    circuit = replace(circuit, structures=structures, lines=text.quoted(sources))
    return replace(circuit, words=words(screened.module, circuit))


def _write(yosys: Yosys, screened: Screened) -> list[str]:
    """Numbers the ports and the sources, so that no name has to survive Yosys. The strays become one more input."""
    module, numbers = screened.module.model_copy(deep=False), dict[str, int]()
    module.ports = {f"lathe.{number}": port for number, port in enumerate(module.ports.values())}
    if screened.strays:
        module.ports[_STRAYS] = Port(direction="input", bits=list(screened.strays))
    module.cells = {
        name: cell.model_copy(
            update={"attributes": {"src": f"@{numbers.setdefault(str(cell.attributes['src']), len(numbers))}"}}
        )
        for name, cell in module.cells.items()
    }
    Design(modules={"top": module}).write(yosys.work / "screened.json")
    (yosys.work / "ripple.v").write_text(_RIPPLE)
    return list(numbers)


def _netlist(name: str, text: Text, screened: Screened, gates: Module, sources: list[str]) -> Netlist:
    named = Module(netnames={key: wire for key, wire in gates.netnames.items() if key not in gates.ports})
    netlist = Netlist(name, text, labels=named.labels())
    for number, (label, port) in enumerate(screened.module.ports.items()):
        side: Side = "input" if port.direction == "input" else "output"
        if port.bits:
            bits, source = gates.ports[f"lathe.{number}"].bits, screened.port_sources[label]
            netlist.add_port(side, plain(label), Wires(bits, source, bool(port.signed)))
    if screened.strays:
        for net, stray in zip(gates.ports[_STRAYS].bits, screened.strays.values(), strict=True):
            netlist.drive(net, stray)
    add_cells(netlist, gates, sources)
    return netlist
