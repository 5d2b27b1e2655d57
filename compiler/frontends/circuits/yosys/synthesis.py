"""Turns a flat module into a circuit, in each of the structures that may map best."""

import re
import warnings
from dataclasses import replace

from lathe.compiler.frontends.circuits.elaboration import elaborate
from lathe.compiler.frontends.circuits.model import Circuit, Logic
from lathe.compiler.frontends.circuits.netlist import Netlist, Side, Wires
from lathe.compiler.frontends.circuits.text import Text
from lathe.compiler.frontends.circuits.yosys.gate_level import add_cells
from lathe.compiler.frontends.circuits.yosys.modules import Design, Module, Port, plain, read_design
from lathe.compiler.frontends.circuits.yosys.resynthesis import resynthesized
from lathe.compiler.frontends.circuits.yosys.running import Yosys, YosysError
from lathe.compiler.frontends.circuits.yosys.screening import Screened, screen
from lathe.compiler.frontends.circuits.yosys.techmap import RULES
from lathe.compiler.frontends.circuits.yosys.word_cells import ARITHMETIC
from lathe.compiler.frontends.circuits.yosys.words import words

TRIALS = 1024
MOST_FOR_ABC = 20_000
"""The most gates that ABC is run on. It is a count and not a time, so that one source always gives one program."""

_READ = ["read_json {screened.json}", "memory_collect", "setundef -zero -params", "design -save read"]
_SIMPLIFY = [
    "setundef -zero -undriven",
    "async2sync",
    "dffunmap",
    "opt_expr -fine t:$div t:$mod t:$mul t:$pow",
    "wreduce",
]
"""The commands that simplify cells. What is undriven by now is a memory past its end. No pass here may hide a loop, as
most of `opt` can.
"""
_TO_GATES = ["techmap -map {rules.v} -map +/techmap.v", "opt_clean"]
_GATES = ["memory_map", *_SIMPLIFY, "design -save simple", *_TO_GATES, "write_json {gates.json}"]
_SUMS = ["design -load simple", "opt_clean -purge", "alumacc", *_TO_GATES, "write_json {sums.json}"]
_WORDS = ["design -load read", "memory_map r:WR_PORTS>0", *_SIMPLIFY, "opt_clean -purge", "write_json {words.json}"]
_SUMMING = ("$add", "$sub", "$mul", "$neg")
_NAMED = "net."


def synthesize(yosys: Yosys, name: str, module: Module, text: Text, cycles: int | None) -> Circuit:
    exchange = _Exchange(yosys, screen(module, text), text)
    kinds = [cell.type for cell in exchange.screened.module.cells.values()]
    sums, arithmetic = sum(kind in _SUMMING for kind in kinds) > 1, any(kind in ARITHMETIC for kind in kinds)
    try:
        yosys.run([*_READ, *_GATES, *_SUMS * sums, *_WORDS * arithmetic])
        circuit, others = elaborate(exchange.netlist(name, "gates.json"), cycles), dict[str, Logic]()
        if sums:
            with warnings.catch_warnings(action="ignore"):
                others["carry-save"] = elaborate(exchange.netlist(name, "sums.json"), cycles).logic
        if 1 < len(circuit.logic) <= MOST_FOR_ABC:
            others["abc"] = resynthesized(yosys, circuit.logic, text.file)
    except YosysError as error:
        raise text.error(text.file, str(error)) from None
    circuit = replace(circuit, structures=_structures(circuit, others), lines=text.quoted(exchange.sources))
    return replace(circuit, words=words(exchange.module("words.json"), circuit)) if arithmetic else circuit


def _structures(circuit: Circuit, others: dict[str, Logic]) -> dict[str, Logic]:
    """Returns the circuit's structures, and those of `others` that are new and agree with it on random inputs."""
    structures, inputs = dict(circuit.structures), circuit.logic.trials(TRIALS)
    expected = circuit.logic.evaluate(inputs, TRIALS)
    for label, logic in others.items():
        alike = (list(logic.gates()) == list(each.gates()) for each in structures.values())
        if logic.inputs == len(inputs) and not any(alike) and logic.evaluate(inputs, TRIALS) == expected:
            structures[label] = logic
    return structures


class _Exchange:
    """Hands a module to Yosys with numbers for its ports, cells and sources, so that no name has to survive there."""

    def __init__(self, yosys: Yosys, screened: Screened, text: Text) -> None:
        self.work, self.screened, self.text = yosys.work, screened, text
        module, places, cells = screened.module, dict[str | int, int](), {}
        ports = {f"port{number}": port for number, port in enumerate(module.ports.values())}
        if screened.strays:
            ports["strays"] = Port(direction="input", bits=list(screened.strays))
        for number, cell in enumerate(module.cells.values()):
            place = places.setdefault(cell.attributes["src"], len(places))
            cells[f"$cell{number}"] = cell.model_copy(update={"attributes": {"src": f"@{place}"}})
        names = {f"{'$' * wire.hide_name}{_NAMED}{name}": wire for name, wire in module.netnames.items()}
        numbered = Module(ports=ports, cells=cells, memories=module.memories, netnames=names)
        Design(modules={"top": numbered}).write(self.work / "screened.json")
        (self.work / "rules.v").write_text(RULES)
        self.sources = list(map(str, places))

    def module(self, file: str) -> Module:
        """Reads a module that Yosys wrote, and restores its names and sources.

        The strays are the port without a name.
        """
        module = read_design(self.work / file).top
        for cell in module.cells.values():
            place = re.search(r"(?:^|\|)@(\d+)", str(cell.attributes.get("src", "")))
            cell.attributes["src"] = self.sources[int(place[1])] if place else self.text.file
        for key in module.ports:  # Its name is only a number, but it may hold a register's initial value.
            module.netnames[key].hide_name = 1
        module.netnames = {key.replace(_NAMED, "\\", 1): wire for key, wire in module.netnames.items()}
        names = {f"port{number}": plain(name) for number, name in enumerate(self.screened.module.ports)}
        module.ports = {names.get(key, ""): port for key, port in module.ports.items()}
        return module

    def netlist(self, name: str, file: str) -> Netlist:
        gates, screened = self.module(file), self.screened
        netlist = Netlist(name, self.text, labels=gates.labels())
        for key, port in screened.module.ports.items():
            side: Side = "input" if port.direction == "input" else "output"
            if port.bits:
                wires = Wires(gates.ports[plain(key)].bits, screened.port_sources[key], bool(port.signed))
                netlist.add_port(side, plain(key), wires)
        for net, stray in zip(gates.ports[""].bits if screened.strays else (), screened.strays.values(), strict=True):
            netlist.drive(net, stray)
        add_cells(netlist, gates)
        return netlist
