"""A combinational circuit: integer ports, and one or more XOR-AND graphs between their bits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random

import numpy as np
from numpy.typing import NDArray

from lathe.compiler.graph import Graph, Int, Returns, check_inputs
from lathe.compiler.graph.arrays import Values

FALSE, TRUE = 0, 1


@dataclass(frozen=True)
class Bus:
    """A port: an integer of `width` bits, in two's complement if `signed`, or an array of them with one for each cycle.

    Its bits are ordered by element, and then from the lowest.
    """

    width: int
    signed: bool = False
    shape: tuple[int, ...] = ()

    @property
    def declared(self) -> Int:
        low = -(1 << self.width - 1) if self.signed else 0
        return Int(low, low + (1 << self.width) - 1, self.shape, broadcast=bool(self.shape))

    @property
    def bits(self) -> int:
        return self.width * self.declared.size

    def split(self, values: Values) -> list[int]:
        return [value >> place & 1 for value in values.flat for place in range(self.width)]

    def join(self, bits: Sequence[int]) -> Values:
        weights = np.array([1 << place for place in range(self.width)], dtype=object)
        weights[-1] *= -1 if self.signed else 1
        return np.reshape(np.array(bits, dtype=object).reshape(-1, self.width) @ weights, self.shape)


@dataclass(frozen=True, eq=False)
class Logic:
    """An XOR-AND graph. A literal is twice a node's number, plus 1 for its complement.

    Node 0 is FALSE, nodes 1..inputs are the input bits, and gate g is node `first_gate + g`. A gate reads two different
    earlier nodes, never a constant, with `left < right`, and an XOR reads no complement. No two gates are alike, and
    each is needed by an output. An output may be any literal: a constant, an input, or the same as another.
    """

    inputs: int
    xor: NDArray[np.bool_]
    left: NDArray[np.int32]
    right: NDArray[np.int32]
    outputs: NDArray[np.int32]
    sources: Sequence[str]
    """Where each gate was written, as `file:line`, or just the file."""

    def __len__(self) -> int:
        return len(self.xor)

    @property
    def first_gate(self) -> int:
        return 1 + self.inputs

    def gates(self) -> Iterator[tuple[bool, int, int]]:
        return zip(self.xor.tolist(), self.left.tolist(), self.right.tolist(), strict=True)

    def trials(self, cases: int) -> list[int]:
        """Returns seeded random inputs for `signatures`."""
        return list(map(Random(0).getrandbits, [cases] * self.inputs))

    def signatures(self, inputs: Sequence[int], cases: int) -> list[int]:
        """Returns the value of every node in `cases` cases at once: bit c of each integer belongs to case c."""
        masks, values = (0, (1 << cases) - 1), [0, *inputs]
        for xor, left, right in self.gates():
            a, b = values[left >> 1], values[right >> 1]
            values.append(a ^ b if xor else (a ^ masks[left & 1]) & (b ^ masks[right & 1]))
        return values

    def evaluate(self, inputs: Sequence[int], cases: int = 1) -> list[int]:
        """Returns the output bits, packed as in `signatures`."""
        masks, values = (0, (1 << cases) - 1), self.signatures(inputs, cases)
        return [values[literal >> 1] ^ masks[literal & 1] for literal in self.outputs.tolist()]


@dataclass(frozen=True, eq=False)
class Circuit:
    """A circuit with integer ports.

    The bits of `inputs` and of `outputs`, port after port, are those of each `Logic`.
    """

    name: str
    inputs: Mapping[str, Bus]
    outputs: Mapping[str, Bus]
    structures: Mapping[str, Logic]
    """Equivalent graphs, by how they were made. The first is the circuit as written."""
    words: Graph | None = None
    """The same function in integer arithmetic, if the source has any: a graph on bits, as `plain_graphs` defines it."""
    lines: Mapping[str, str] = field(default_factory=dict)
    """The text of source lines, by `file:line`."""

    @property
    def logic(self) -> Logic:
        return next(iter(self.structures.values()))

    @property
    def declared(self) -> dict[str, Int]:
        return {name: bus.declared for name, bus in self.inputs.items()}

    @property
    def returns(self) -> Returns:
        return "dict"

    def evaluate(self, values: Mapping[str, object]) -> dict[str, Values]:
        checked = check_inputs(self.declared, values)
        bits = self.logic.evaluate([bit for name, bus in self.inputs.items() for bit in bus.split(checked[name])])
        return {name: self.outputs[name].join(bits[span]) for name, span in spans(self.outputs).items()}


def spans(ports: Mapping[str, Bus]) -> dict[str, slice]:
    """Returns the slice that each port takes of the bits of all the ports."""
    ends = np.cumsum([bus.bits for bus in ports.values()]).tolist()
    return {name: slice(end - bus.bits, end) for (name, bus), end in zip(ports.items(), ends, strict=True)}
