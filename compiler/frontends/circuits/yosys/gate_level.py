"""Yosys's one-bit cells, as the drivers of a netlist."""

from lathe.compiler.frontends.circuits.gates import GATES, Function
from lathe.compiler.frontends.circuits.netlist import Fault, Gate, Netlist, Register
from lathe.compiler.frontends.circuits.yosys.modules import Module

_GATES: dict[str, tuple[str, Function]] = {
    **{f"$_{name}_": ("A", GATES[name]) for name in ("BUF", "NOT")},
    **{f"$_{name}_": ("AB", GATES[name]) for name in ("AND", "OR", "XOR", "NAND", "NOR", "XNOR")},
    "$_MUX_": ("SAB", GATES["MUX"]),
    "$_NMUX_": ("SAB", lambda b, x: b.mux(*x) ^ 1),
    "$_ANDNOT_": ("AB", lambda b, x: b.and_(x[0], x[1] ^ 1)),
    "$_ORNOT_": ("AB", lambda b, x: b.or_(x[0], x[1] ^ 1)),
    "$_AOI3_": ("ABC", lambda b, x: b.or_(b.all(x[:2]), x[2]) ^ 1),
    "$_OAI3_": ("ABC", lambda b, x: b.and_(b.any(x[:2]), x[2]) ^ 1),
    "$_AOI4_": ("ABCD", lambda b, x: b.or_(b.all(x[:2]), b.all(x[2:])) ^ 1),
    "$_OAI4_": ("ABCD", lambda b, x: b.and_(b.any(x[:2]), b.any(x[2:])) ^ 1),
}
_REGISTERS = {"$_DFF_P_": "CDQ", "$_DFF_N_": "CDQ", "$_FF_": "DQ"}


def add_cells(netlist: Netlist, module: Module) -> None:
    initial, file = module.initial_values(), netlist.text.file
    for constant, name in (("0", "GND"), ("1", "VDD"), ("x", "GND")):
        netlist.drive(constant, Gate(GATES[name], (), file))
    for cell in module.cells.values():
        source, pins = str(cell.attributes.get("src", file)), cell.connections
        if cell.type in _GATES and cell.has_pins(_GATES[cell.type][0] + "Y"):
            order, function = _GATES[cell.type]
            netlist.drive(pins["Y"][0], Gate(function, [pins[pin][0] for pin in order], source))
        elif cell.type in _REGISTERS and cell.has_pins(_REGISTERS[cell.type]):
            net, clock = pins["Q"][0], pins["C"][0] if "C" in pins else None
            netlist.drive(net, Register(pins["D"][0], initial.get(net) == "1", source, clock, cell.type == "$_DFF_N_"))
        else:
            for net in cell.bits("output"):
                netlist.drive(net, Fault(source, f"Yosys has no gates for this {cell.type}, or its pins are wrong"))
