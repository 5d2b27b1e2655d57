"""BENCH, the format of the ISCAS circuits, with the LUTs and constants that ABC writes."""

import re

from lathe.compiler.frontends.circuits.gates import ARITY, GATES, Function, cover
from lathe.compiler.frontends.circuits.netlist import Gate, Netlist, Register, Side, Wires

_PORT = re.compile(r"(INPUT|OUTPUT)\s*\(([^=,]*)\)", re.IGNORECASE)
_GATE = re.compile(r"([^\s=,]+)\s*=\s*(\w+)(?:\s+0x([0-9a-f]+))?\s*(?:\((.*)\))?", re.IGNORECASE)
_OTHER_NAMES = {"BUFF": "BUF", "INV": "NOT", "NXOR": "XNOR"}
_KINDS = sorted(set(GATES) - {"MUX"} | {"DFF", "LUT"})
"""The gates that a file may use. MUX is left out, since tools disagree on the order of its inputs."""
WIDEST_LUT = 16


def read_bench(netlist: Netlist) -> None:
    for source, statement in netlist.text.statements():
        if (port := _PORT.fullmatch(statement)) and len(names := port[2].split()) == 1:
            side: Side = "input" if port[1].upper() == "INPUT" else "output"
            netlist.add_port(side, names[0], Wires(names, source))
        elif gate := _GATE.fullmatch(statement):
            netlist.drive(gate[1], _driver(netlist, source, gate[2].upper(), gate[3], gate[4] or ""))
        else:
            raise netlist.text.error(source, "syntax error: expected INPUT(a), OUTPUT(a) or a = GATE(b, c)")


def _driver(netlist: Netlist, source: str, kind: str, table: str | None, arguments: str) -> Gate | Register:
    kind, inputs = _OTHER_NAMES.get(kind, kind), [name.strip() for name in arguments.split(",") if arguments.strip()]
    if kind not in _KINDS:
        raise netlist.text.error(source, f"unknown gate {kind[:40]}; the gates are {', '.join(_KINDS)}")
    if any(len(name.split()) != 1 for name in inputs) or (table is None) == (kind == "LUT"):
        raise netlist.text.error(source, "syntax error: expected a = GATE(b, c) or a = LUT 0x8 (b, c)")
    if table is not None:
        if len(inputs) > WIDEST_LUT or int(table, 16) >> 2 ** len(inputs):
            raise netlist.text.error(
                source, f"a LUT has up to {WIDEST_LUT} inputs, and one bit for each of their values"
            )
        return Gate(_lookup(int(table, 16), len(inputs)), inputs, source)
    if len(inputs) != (arity := (ARITY | {"DFF": 1}).get(kind, len(inputs) or 2)):
        raise netlist.text.error(source, f"{kind} takes {arity} input{'s' * (arity != 1)}, and has {len(inputs)}")
    return Register(inputs[0], False, source) if kind == "DFF" else Gate(GATES[kind], inputs, source)


def _lookup(table: int, inputs: int) -> Function:
    rows = [row for row in range(2**inputs) if table >> row & 1]
    return cover([f"{row:0{inputs}b}"[::-1][:inputs] for row in rows], True)
