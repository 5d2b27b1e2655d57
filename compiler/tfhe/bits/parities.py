"""An XOR-AND graph that knows each of its nodes as a parity."""

from collections.abc import Iterator

from lathe.compiler.frontends.circuits.builder import Builder
from lathe.compiler.frontends.circuits.model import FALSE
from lathe.errors import InputError

MOST_ATOMS = 2**15
LONGEST_CHAIN = 32
"""A parity of inputs that took more XORs in a row than this is made again as a balanced tree."""


class Parities(Builder):
    """Builds an XOR-AND graph in which equal parities are one literal.

    An *atom* is an input or an AND, and every node is the XOR of some atoms.
    """

    def __init__(self, inputs: int) -> None:
        super().__init__(inputs)
        self.ands = 0
        self._atoms: list[int] = []
        self._sets, self._nodes, self._depths = {FALSE: 0}, {0: FALSE}, {FALSE: 0}
        """Each node's atoms as the bits of an integer, the reverse of that, and its longest chain of XORs."""
        self._of_gates = 0
        """The atoms that are ANDs."""
        self._unused = iter(self.inputs)

    def new_input(self) -> int:
        return self._atom(next(self._unused))

    def xor(self, a: int, b: int) -> int:
        flip, a, b = (a ^ b) & 1, a & ~1, b & ~1
        if (atoms := self._sets[a] ^ self._sets[b]) not in self._nodes:
            self._record(super().xor(a, b), atoms, 1 + max(self._depths[a], self._depths[b]))
        return self._nodes[atoms] ^ flip

    def and_(self, a: int, b: int) -> int:
        literal = super().and_(self.shallow(a), self.shallow(b))
        if literal & ~1 not in self._sets:
            self.ands += 1
            self._of_gates |= 1 << len(self._atoms)
            self._atom(literal)
        return literal

    def inputs_of(self, literal: int) -> list[int] | None:
        """Returns the inputs whose parity a node is, or None if it depends on an AND."""
        atoms = self._sets[literal & ~1]
        return None if atoms & self._of_gates else [self._atoms[at] for at in _ones(atoms)]

    def shallow(self, literal: int) -> int:
        """Returns an equal literal, which is not a long chain of XORs on inputs."""
        if self._depths[literal & ~1] <= LONGEST_CHAIN or (level := self.inputs_of(literal)) is None:
            return literal
        atoms, depth = self._sets[literal & ~1], 0
        while len(level) > 1:
            depth, pairs = depth + 1, zip(level[::2], level[1::2], strict=False)
            level = [self._joined(*pair, depth) for pair in pairs] + level[len(level) & ~1 :]
        return self._nodes[atoms] ^ literal & 1

    def _joined(self, a: int, b: int, depth: int) -> int:
        return self._record(super().xor(a, b), self._sets[a] ^ self._sets[b], depth)

    def _atom(self, literal: int) -> int:
        if len(self._atoms) == MOST_ATOMS:
            raise InputError(f"the program has more than {MOST_ATOMS:,} bits and ANDs, which is too many to map")
        self._atoms.append(literal)
        return self._record(literal, 1 << len(self._atoms) - 1, 0)

    def _record(self, literal: int, atoms: int, depth: int) -> int:
        self._sets[literal], self._nodes[atoms], self._depths[literal] = atoms, literal, depth
        return literal


def _ones(number: int) -> Iterator[int]:
    while number:
        yield (lowest := number & -number).bit_length() - 1
        number ^= lowest
