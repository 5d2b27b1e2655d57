"""AIGER, in ASCII and in binary, with the reset values and bad-state properties of version 1.9."""

import io
import re

from lathe.compiler.frontends.circuits.gates import GATES
from lathe.compiler.frontends.circuits.limits import MAX_GATES, MAX_PORT_BITS, check_count
from lathe.compiler.frontends.circuits.netlist import Gate, Netlist, Register, Wires


def read_aiger(netlist: Netlist) -> None:
    """Reads an AIGER file into `netlist`, with literals as nets. A port without a symbol is named as its symbol would
    be: i0, o0, b0.
    """
    file = _File(netlist)
    magic, _, sizes = file.line().partition(" ")
    if magic not in ("aag", "aig"):
        raise file.error("an AIGER file begins with aag or aig")
    file.highest, inputs, latches, outputs, ands, *rest = file.numbers(sizes, range(5, 10), "M I L O A")
    binary, bad = magic == "aig", sum(rest[:1])
    if any(rest[1:]):
        raise file.error("constraints, justice and fairness properties have no meaning in a circuit that is run")
    if binary and file.highest != inputs + latches + ands:
        raise file.error("in a binary file, M is I + L + A")
    check_count(inputs + outputs + bad, MAX_PORT_BITS, "bits in its ports")
    check_count(latches + ands, MAX_GATES, "gates")
    netlist.drive(0, Gate(GATES["GND"], (), file.source))
    ports = {}
    for index in range(inputs):
        ports[f"i{index}"] = Wires([2 + 2 * index] if binary else file.defined([1], "an input"), file.source)
    for net in range(2 + 2 * inputs, 2 + 2 * (inputs + latches), 2):
        row = [net, *file.literals([1, 2], "a latch")] if binary else file.defined([2, 3], "a latch")
        if row[2:] not in ([], [0], [1], row[:1]):
            raise file.error("a latch starts at 0, at 1, or at its own literal")
        netlist.drive(row[0], Register(row[1], row[2:] == [1], file.source))
    for kind, count in (("o", outputs), ("b", bad)):
        ports |= {f"{kind}{index}": Wires(file.literals([1], "an output"), file.source) for index in range(count)}
    for net in range(2 + 2 * (inputs + latches), 2 + 2 * (inputs + latches + ands), 2):
        row = file.binary_gate(net) if binary else file.defined([3], "an AND gate")
        netlist.drive(row[0], Gate(GATES["AND"], row[1:], file.source))
    names = file.symbols(ports, latches)
    for key, wires in ports.items():
        netlist.add_port("input" if key[0] == "i" else "output", names.get(key, key), wires)
    for even, driver in list(netlist.drivers.items()):
        assert isinstance(even, int)
        netlist.drive(even + 1, Gate(GATES["NOT"], [even], driver.source))


class _File:
    def __init__(self, netlist: Netlist) -> None:
        self._text, self._stream = netlist.text, io.BytesIO(netlist.text.content)
        self._number: int | None = 0
        self.highest = 0

    @property
    def source(self) -> str:
        """The current `file:line`. It is just the file from the binary gates on, where lines mean nothing."""
        return self._text.file if self._number is None else f"{self._text.file}:{self._number}"

    def error(self, message: str) -> Exception:
        return self._text.error(self.source, message)

    def line(self) -> str:
        self._number = None if self._number is None else self._number + 1
        return self._stream.readline().decode(errors="replace").strip()

    def numbers(self, line: str, counts: range | list[int], what: str) -> list[int]:
        if len(words := line.split()) not in counts or not all(word.isdecimal() and len(word) < 19 for word in words):
            raise self.error(f"syntax error: expected {what}")
        return list(map(int, words))

    def literals(self, counts: list[int], what: str) -> list[int]:
        if max(row := self.numbers(self.line(), counts, what)) >> 1 > self.highest:
            raise self.error(f"literal {max(row)} is past the last variable, which the header gives as {self.highest}")
        return row

    def defined(self, counts: list[int], what: str) -> list[int]:
        if (row := self.literals(counts, what))[0] % 2 or not row[0]:
            raise self.error(f"{what} has an even literal above 0")
        return row

    def binary_gate(self, net: int) -> list[int]:
        self._number, row = None, [net]
        for _ in range(2):
            delta = 0
            for shift in range(0, 42, 7):
                if not (byte := self._stream.read(1)):
                    raise self.error(f"the file ends within the gate of literal {net}")
                delta |= (byte[0] & 127) << shift
                if byte[0] < 128:
                    break
            row.append(row[-1] - delta)
        if row[1] == net or row[2] < 0:
            raise self.error(f"the gate of literal {net} does not read earlier literals")
        return row

    def symbols(self, ports: dict[str, Wires], latches: int) -> dict[str, str]:
        names = {}
        while self._stream.tell() < len(self._text.content):
            if re.match(r"c(?![0-9])", line := self.line()):
                break
            key, _, name = line.partition(" ")
            latch = re.fullmatch(r"l[0-9]{1,9}", key) and int(key[1:]) < latches
            if line and (not name or key in names or not (key in ports or latch)):
                raise self.error("syntax error: expected the one name of a port or a latch, as in 'i0 a', or 'c'")
            names[key] = name.strip()
        return names
