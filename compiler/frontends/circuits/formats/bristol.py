"""Bristol Fashion, and the older Bristol format, whose header has one line less."""

from itertools import chain

from lathe.compiler.frontends.circuits.gates import GATES
from lathe.compiler.frontends.circuits.netlist import Gate, Netlist, Side, Wires

_UNARY = {"INV": "NOT", "NOT": "NOT", "EQW": "BUF"}
_BINARY = {"XOR": "XOR", "AND": "AND", "OR": "OR", "MAND": "AND"}
_LONGEST_NUMBER = 18


def read_bristol(netlist: Netlist) -> None:
    text = netlist.text
    rows = ((source, statement.split()) for source, statement in text.statements())
    header = [next(rows, (text.file, [])) for _ in range(3)]
    if not header[2][1] or not header[2][1][-1].isdecimal():
        last = header.pop()
        rows = (row for row in chain([last], rows) if row[1])
    numbers = [_numbers(netlist, *row) for row in header]
    if len(numbers[0]) != 2:
        raise text.error(header[0][0], "a Bristol circuit begins with its numbers of gates and of wires")
    if len(header) == 2 and len(numbers[1]) != 3:
        raise text.error(header[1][0], "expected the widths of two inputs and one output, or a third line of header")
    for (source, _), (count, *widths) in zip(header[1:], numbers[1:], strict=True) if len(header) == 3 else ():
        if count != len(widths):
            raise text.error(source, f"this line announces {count} values, and gives {len(widths)} widths")
    gates, wires = numbers[0]
    inputs, outputs = (numbers[1][1:], numbers[2][1:]) if len(header) == 3 else (numbers[1][:2], numbers[1][2:])
    if max(sum(inputs), sum(outputs)) > wires:
        raise text.error(header[0][0], f"the inputs or the outputs take more than these {wires:,} wires")
    _add_ports(netlist, "input", inputs, 0, header[1][0])
    _add_ports(netlist, "output", outputs, wires - sum(outputs), header[-1][0])
    found = 0
    for source, words in rows:
        _add_gate(netlist, source, words, wires)
        found += 1
    if found != gates:
        raise text.error(header[0][0], f"the header announces {gates:,} gates, and the file has {found:,}")


def _numbers(netlist: Netlist, source: str, words: list[str]) -> list[int]:
    if wrong := [word for word in words if not word.isdecimal() or len(word) > _LONGEST_NUMBER]:
        raise netlist.text.error(source, f"expected a number of a Bristol circuit, not {wrong[0][:40]!r}")
    return list(map(int, words))


def _add_ports(netlist: Netlist, side: Side, widths: list[int], first: int, source: str) -> None:
    for number, width in enumerate(widths):
        if width:
            netlist.add_port(side, f"{side.removesuffix('put')}{number}", Wires(range(first, first + width), source))
        first += width


def _add_gate(netlist: Netlist, source: str, words: list[str], wires: int) -> None:
    kind, numbers = words[-1].upper(), _numbers(netlist, source, words[:-1])
    if kind not in _BINARY and kind not in _UNARY and kind != "EQ":
        raise netlist.text.error(source, f"a gate ends in one of {', '.join([*_BINARY, *_UNARY])} or EQ")
    made = max(1, len(numbers) // 3) if kind == "MAND" else 1
    read = made * (2 if kind in _BINARY else 1)
    if numbers[:2] != [read, made] or len(numbers) != 2 + read + made:
        raise netlist.text.error(source, f"this {kind} should be '{read} {made}', and then {read + made} wires")
    inputs, outputs = numbers[2:-made], numbers[-made:]
    if kind == "EQ":
        if inputs[0] > 1:
            raise netlist.text.error(source, "EQ sets a wire to 0 or to 1")
        function, inputs = GATES["VDD" if inputs[0] else "GND"], []
    else:
        function = GATES[_BINARY.get(kind) or _UNARY[kind]]
    if (highest := max(inputs + outputs)) >= wires:
        raise netlist.text.error(source, f"there is no wire {highest}: the header announces {wires:,}")
    for index, output in enumerate(outputs):
        netlist.drive(output, Gate(function, inputs[index::made], source))
