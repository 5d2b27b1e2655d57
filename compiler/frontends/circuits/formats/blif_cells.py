"""Yosys's own one-bit cells, which its BLIF names in `.subckt` lines and does not define."""

import re
from collections.abc import Mapping

from lathe.compiler.frontends.circuits.gates import CELLS, GATES, Function
from lathe.compiler.frontends.circuits.netlist import Fault, Gate, Net, Netlist, Register

_FAMILIES = {
    "FF": {0: ""},
    "DFF": {1: "C", 3: "CRv"},
    "DFFE": {2: "CE", 4: "CRvE"},
    "SDFF": {3: "CRv"},
    "SDFFE": {4: "CRvE"},
    "SDFFCE": {4: "CRvE"},
    "ALDFF": {2: "CL"},
    "ALDFFE": {3: "CLE"},
    "DFFSR": {3: "CSR"},
    "DFFSRE": {4: "CSRE"},
}
"""For each family of flip-flops and each length of suffix, what the letters stand for: the polarity of a pin, or v, the
reset value.
"""
_WITHOUT_VALUE = {
    r"\$_(DLATCH|DLATCHSR|SR)_[NP01]+_": "{} is a latch; only registers on a clock edge can run",
    r"\$_TBUF_": "{} can be z, which has no value in a circuit; write a tri-state bus as a multiplexer",
}


def is_cell(name: str) -> bool:
    return name in CELLS or _flip_flop(name) is not None or any(re.fullmatch(each, name) for each in _WITHOUT_VALUE)


def add_cell(netlist: Netlist, name: str, pins: Mapping[str, Net], initial: bool, source: str) -> None:
    """Drives the output of a gate or a flip-flop, which starts at `initial`."""
    if name in CELLS:
        order, function = CELLS[name]
        _check_pins(netlist, name, pins, [*order, "Y"], source)
        netlist.drive(pins["Y"], Gate(function, [pins[pin] for pin in order], source))
    elif (letters := _flip_flop(name)) is not None:
        needed = [*(pin for pin in letters if pin != "v"), *["AD"] * ("L" in letters), "D", "Q"]
        _check_pins(netlist, name, pins, needed, source)
        _add_flip_flop(netlist, name, letters, pins, initial, source)
    else:
        problem = next(words for pattern, words in _WITHOUT_VALUE.items() if re.fullmatch(pattern, name))
        for net in (pins[pin] for pin in "QY" if pin in pins):
            netlist.drive(net, Fault(source, problem.format(netlist.label(net))))


def _flip_flop(name: str) -> dict[str, str] | None:
    """
    >>> _flip_flop("$_DFFE_PN1P_")
    {'C': 'P', 'R': 'N', 'v': '1', 'E': 'P'}
    """
    match = re.fullmatch(r"\$_([A-Z]+)_(?:([NP01]+)_)?", name)
    if not match or (meanings := _FAMILIES.get(match[1], {}).get(len(suffix := match[2] or ""))) is None:
        return None
    letters = dict(zip(meanings, suffix, strict=True))
    return letters if all((pin == "v") == letter.isdigit() for pin, letter in letters.items()) else None


def _check_pins(netlist: Netlist, name: str, pins: Mapping[str, Net], needed: list[str], source: str) -> None:
    if set(pins) != set(needed):
        raise netlist.text.error(source, f"a {name} has the pins {', '.join(needed)}")


def _add_flip_flop(
    netlist: Netlist, name: str, letters: Mapping[str, str], pins: Mapping[str, Net], initial: bool, source: str
) -> None:
    """Adds a flip-flop as a register between multiplexers. An asynchronous pin acts on the output, as well as on the
    next value.
    """
    output = pins["Q"]

    def gate(function: Function, *inputs: Net) -> Net:
        netlist.drive(net := (output, len(netlist.drivers)), Gate(function, inputs, source))
        return net

    def where(pin: str, active: Net, idle: Net) -> Net:
        if pin not in letters:
            return idle
        return gate(GATES["MUX"], pins[pin], *((idle, active) if letters[pin] == "P" else (active, idle)))

    def forced(value: Net) -> Net:
        value = where("S", gate(GATES["VDD"]), where("L", pins.get("AD"), value))
        return where("R", gate(GATES["VDD" if letters.get("v") == "1" else "GND"]), value)

    def enabled(value: Net) -> Net:
        return where("E", value, output) if "E" in letters else value

    following = enabled(forced(pins["D"])) if name.startswith("$_SDFFCE") else forced(enabled(pins["D"]))
    register = Register(following, initial, source, pins.get("C"), letters.get("C") == "N")
    if name.startswith("$_SDFF"):
        netlist.drive(output, register)
    else:
        netlist.drive(stored := f"{output} (stored)", register)
        netlist.drive(output, Gate(GATES["BUF"], [forced(stored)], source))
