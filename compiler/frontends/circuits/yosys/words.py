"""Turns word-level cells into a plain graph on bits, so that the integer lowering can price their arithmetic."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import numpy as np

from lathe.compiler.frontends.circuits.model import Circuit
from lathe.compiler.frontends.circuits.netlist import Side
from lathe.compiler.frontends.circuits.plain_graphs import Value, Writer, as_digits
from lathe.compiler.frontends.circuits.yosys.modules import Bit, Cell, Module
from lathe.compiler.frontends.circuits.yosys.word_cells import NoWordsError, cell_value
from lathe.compiler.graph import Graph, evaluate
from lathe.errors import InputError

MOST_CELLS = 4096
"""The most cells, over all cycles, of a design that is translated. One with more is mostly gates already."""
TRIALS = 8
_REGISTERS = ("$dff", "$ff")


class _Digit(NamedTuple):
    """Bit `place` of an integer, or with None an integer that is itself 0 or 1."""

    of: Value
    place: int | None = None


def words(module: Module, circuit: Circuit) -> Graph | None:
    """Returns the module as a graph on bits, or None if it has cells or loops among words that a plain graph cannot
    hold.
    """
    cycles = max(bus.declared.size for bus in circuit.outputs.values())
    if len(module.cells) * cycles > MOST_CELLS or not {*circuit.inputs, *circuit.outputs} <= set(module.ports):
        return None
    try:
        graph = _Translation(module, circuit).graph(cycles)
        return graph if _agrees(graph, circuit) else None
    except (NoWordsError, CycleError, InputError):
        return None


class _Translation:
    def __init__(self, module: Module, circuit: Circuit) -> None:
        self.module, self.circuit, self.write = module, circuit, Writer(circuit.inputs)
        self.digits: dict[Bit, _Digit] = {}
        """The value of each net in the present cycle.

        A net that is absent is 0, or is one that no output depends on.
        """

    def graph(self, cycles: int) -> Graph:
        cells, write = self._needed(), self.write
        pins, initial = [cell.connections for cell in cells if cell.type in _REGISTERS], self.module.initial_values()
        registers = {bit: following for each in pins for bit, following in zip(each["Q"], each["D"], strict=True)}
        state = {bit: _Digit(int(initial.get(bit, 0))) for bit in registers}
        results: dict[str, list[Value]] = {name: [] for name in self.circuit.outputs}
        for cycle in range(cycles):
            self.digits = state | {"1": _Digit(1)}
            for name, bits in self._ports("input").items():
                self.digits |= {b: _Digit(write.input_bit(name, cycle * len(bits) + i)) for i, b in enumerate(bits)}
            for cell in cells:
                write.source = str(cell.attributes["src"])
                if cell.type not in _REGISTERS:
                    self.digits |= _spelling(cell.bits("output"), cell_value(write, cell, self._read))
            for name, bits in self._ports("output").items():
                results[name] += [self._read([bit], False) for bit in bits]
            state = {bit: self.digits.get(following, _Digit(0)) for bit, following in registers.items()}
        return write.on_bits(self.circuit, [bit for bits in results.values() for bit in bits])

    def _ports(self, side: Side) -> dict[str, list[Bit]]:
        names = self.circuit.inputs if side == "input" else self.circuit.outputs
        return {name: self.module.ports[name].bits for name in names}

    def _needed(self) -> list[Cell]:
        """The cells that the outputs depend on, each after those that it reads within a cycle."""
        cells = list(self.module.cells.values())
        drivers = {bit: index for index, cell in enumerate(cells) for bit in cell.bits("output")}
        pending, reads = [bit for bits in self._ports("output").values() for bit in bits], dict[int, list[int]]()
        while pending:
            if (index := drivers.get(pending.pop())) is not None and index not in reads:
                pending += (bits := cells[index].bits("input"))
                at_once = [] if cells[index].type in _REGISTERS else bits
                reads[index] = [drivers[bit] for bit in at_once if bit in drivers]
        return [cells[index] for index in TopologicalSorter(reads).static_order()]

    def _read(self, bits: Sequence[Bit], signed: bool) -> Value:
        digits = [self.digits.get(bit, _Digit(0)) for bit in bits]
        width = len(digits)
        while len(digits) > 1 and digits[-1] == digits[-2]:  # Copies of the sign, which stand for a negative weight.
            digits.pop()
        total: Value = 0
        extended, start = signed or len(digits) < width, 0
        while start < len(digits):
            (of, place), length = digits[start], 1
            while place is not None and digits[start + length : start + length + 1] == [(of, place + length)]:
                length += 1
            part = self._field(digits[start], length, extended and start + length == len(digits))
            total, start = self._plus(total, part, 1 << start), start + length
        if extended and not signed:
            total = self._plus(total, self._field(digits[-1], 1, False), 1 << width)
        return total

    def _field(self, first: _Digit, length: int, signed: bool) -> Value:
        write = self.write
        if first.place is None:
            return self._plus(0, first.of, -1 if signed else 1)
        value, half = write("rshift", first.of, first.place) if first.place else first.of, signed << length - 1
        return self._plus(write("mod", self._plus(value, half, 1), 1 << length), half, -1)

    def _plus(self, total: Value, part: Value, weight: int) -> Value:
        term = part * weight if isinstance(part, int) else part if weight == 1 else self.write("mul", part, weight)
        if isinstance(total, int) and isinstance(term, int):
            return total + term
        return self.write("add", total, term) if total and term else total or term


def _spelling(bits: Sequence[Bit], value: Value) -> dict[Bit, _Digit]:
    return {bit: _Digit(value, place) for place, bit in enumerate(bits)}


def _agrees(graph: Graph, circuit: Circuit) -> bool:
    """Whether the graph agrees with the circuit's gates on seeded inputs."""
    inputs = circuit.logic.trials(TRIALS)
    outputs = circuit.logic.evaluate(inputs, TRIALS)
    for case in range(TRIALS):
        given = as_digits(circuit.inputs, [value >> case & 1 for value in inputs])
        expected, found = as_digits(circuit.outputs, [value >> case & 1 for value in outputs]), evaluate(graph, given)
        if not all(np.array_equal(found[name], digits) for name, digits in expected.items()):
            return False
    return True
