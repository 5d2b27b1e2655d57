"""Yosys's one-bit cells, as the drivers of a netlist."""

from lathe.compiler.frontends.circuits.gates import CELLS, GATES
from lathe.compiler.frontends.circuits.netlist import Fault, Gate, Netlist, Register
from lathe.compiler.frontends.circuits.yosys.modules import Module

_REGISTERS = {"$_DFF_P_": "CDQ", "$_DFF_N_": "CDQ", "$_FF_": "DQ"}


def add_cells(netlist: Netlist, module: Module) -> None:
    initial, file = module.initial_values(), netlist.text.file
    for constant, name in (("0", "GND"), ("1", "VDD"), ("x", "GND")):
        netlist.drive(constant, Gate(GATES[name], (), file))
    for cell in module.cells.values():
        source, pins = str(cell.attributes.get("src", file)), cell.connections
        if cell.type in CELLS and cell.has_pins(CELLS[cell.type][0] + "Y"):
            order, function = CELLS[cell.type]
            netlist.drive(pins["Y"][0], Gate(function, [pins[pin][0] for pin in order], source))
        elif cell.type in _REGISTERS and cell.has_pins(_REGISTERS[cell.type]):
            net, clock = pins["Q"][0], pins["C"][0] if "C" in pins else None
            netlist.drive(net, Register(pins["D"][0], initial.get(net) == "1", source, clock, cell.type == "$_DFF_N_"))
        else:
            for net in cell.bits("output"):
                netlist.drive(net, Fault(source, f"Yosys has no gates for this {cell.type}, or its pins are wrong"))
