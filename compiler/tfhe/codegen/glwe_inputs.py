"""Lays out the inputs that are packed in GLWE ciphertexts: secret tables, and their digits that are read directly."""

from collections import defaultdict

import numpy as np

from lathe.compiler.network import InputDigit, Network, Read
from lathe.compiler.program import operations as ops
from lathe.compiler.program.port import LONGEST_LINE, MOST_PACKED, Line, Packing
from lathe.compiler.program.secrets import named
from lathe.compiler.tfhe.codegen.builder import Builder
from lathe.compiler.tfhe.codegen.plan import UnfitError


class PackedInputs:
    """Gives each read of a secret table a *line*: a copy of the entries that it can reach, in the order of its index.

    Reads that reach the same entries share a line, and so does a read that reaches only the start of it.
    """

    def __init__(self, network: Network) -> None:
        self._network = network
        wanted: dict[str, dict[Line, None]] = defaultdict(dict)
        sources = {}
        for wire in network.wires if network.sent else ():
            if isinstance(wire, Read):
                wanted[wire.name][self._line(wire)], sources[wire.name] = None, wire.source
        for wire in network.wires if wanted else ():
            if isinstance(wire, InputDigit) and wire.name in wanted:
                wanted[wire.name][self._line(wire)] = None
        self._starts: dict[str, dict[Line, int]] = {}
        self.by_input = {name: Packing(form=form) for name, form in network.sent.items()}
        for name, lines in wanted.items():
            self.by_input[name] = self._laid_out(
                name, sorted(lines, key=lambda line: -len(line.strides)), sources[name]
            )

    def position(self, wire: InputDigit | Read) -> int:
        """Returns where a digit lies in its packed input. For a read, that is the entry at index 0."""
        if isinstance(wire, InputDigit) and wire.name not in self._starts:
            return wire.element * len(self._network.layouts[wire.name].radices) + wire.place
        return self._starts[wire.name][self._line(wire)]

    def unpack(self, builder: Builder) -> None:
        """Makes an LWE ciphertext of each digit that is read on its own."""
        used: dict[str, dict[int, int]] = defaultdict(dict)
        for index, wire in enumerate(self._network.wires if self.by_input else ()):
            if isinstance(wire, InputDigit) and self._network.sent.get(wire.name) == "glwe":
                used[wire.name][index] = self.position(wire)
        for name, positions in used.items():
            wires = sorted(positions, key=positions.__getitem__)
            operation = ops.Unpack(name=name, positions=np.array([positions[wire] for wire in wires]))
            builder.hold(wires, builder.add(operation, len(wires), named("large", 0)))

    def _line(self, wire: InputDigit | Read) -> Line:
        if isinstance(wire, InputDigit):
            return Line(place=wire.place, start=wire.element, strides=())
        strides = tuple(stride for stride, _, _ in index_bits(wire))
        if len(strides) > LONGEST_LINE:
            raise UnfitError(wire.source, f"the index of a secret table takes {len(strides)} bits in this form")
        return Line(place=wire.place, start=wire.start % self._network.inputs[wire.name].size, strides=strides)

    def _laid_out(self, name: str, lines: list[Line], source: str) -> Packing:
        starts, kept, length = self._starts.setdefault(name, {}), [], 0
        for line in lines:
            if line not in starts:
                for bits in range(len(line.strides) + 1):
                    starts.setdefault(Line(place=line.place, start=line.start, strides=line.strides[:bits]), length)
                kept.append(line)
                length += 2 ** len(line.strides)
        if length > MOST_PACKED:
            raise UnfitError(source, f"the reads of {name} need {length:,} digits, and the limit is {MOST_PACKED:,}")
        return Packing(form="glwe", lines=tuple(kept))


def index_bits(read: Read) -> list[tuple[int, int, int]]:
    """Lists (stride, argument, place in the argument) for each bit of a read's index, lowest first."""
    bits = [
        (stride << place, number, place)
        for number, (stride, argument) in enumerate(zip(read.strides, read.arguments, strict=True))
        for place in range((argument.span - 1).bit_length())
    ]
    return sorted(bits, key=lambda bit: abs(bit[0]))
