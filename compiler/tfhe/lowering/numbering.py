"""Writes out the wires that the outputs need, in the network's own terms."""

from collections.abc import Sequence

import numpy as np

from lathe.compiler.graph import Graph
from lathe.compiler.network import Form, Lookup, Product, Public, Read, Scaled, Table, Wire
from lathe.compiler.tfhe.lowering.linear import Affine
from lathe.compiler.tfhe.lowering.luts import Lut
from lathe.compiler.tfhe.lowering.nodes import Atom, Atoms
from lathe.compiler.tfhe.lowering.public import PublicGraph
from lathe.compiler.tfhe.lowering.wiring import DigitWire, LookupWire, ReadWire, ScaledWire


class Numbering:
    def __init__(self, graph: Graph, atoms: Atoms, roots: Sequence[Affine]) -> None:
        self.wires: list[Wire] = []
        self.tables: list[Table] = []
        self.public = PublicGraph(graph, atoms)
        self._atoms = atoms
        self._numbers: dict[int, int] = {}
        self._public_numbers: dict[Affine, int] = {}
        self._table_numbers: dict[tuple[Lut, int], int] = {}
        for index in sorted(self._reachable(roots)):
            if atoms[index].secret:
                self._numbers[index] = self._append(self._wire(atoms[index]))
            else:
                self._numbers[index] = self._public_wire(atoms.value(index))

    def form(self, value: Affine) -> Form:
        terms = tuple(sorted([(self._numbers[index], weight) for index, weight in value.terms]))
        return Form(terms, value.constant, value.low, value.high)

    def _reachable(self, roots: Sequence[Affine]) -> set[int]:
        found: set[int] = set()
        pending = list(roots)
        while pending:
            for index, _ in pending.pop().terms:
                if index not in found:
                    found.add(index)
                    atom = self._atoms[index]
                    if isinstance(atom, LookupWire):
                        pending.extend(filter(self._atoms.is_secret, atom.cut.leaves))
                    elif isinstance(atom, ReadWire):
                        pending.extend(block for _, block in atom.index)
                    elif isinstance(atom, ScaledWire):
                        pending.extend(filter(self._atoms.is_secret, (atom.factor, atom.operand)))
        return found

    def _append(self, wire: Wire) -> int:
        self.wires.append(wire)
        return len(self.wires) - 1

    def _public_wire(self, value: Affine) -> int:
        if value not in self._public_numbers:
            self._public_numbers[value] = self._append(Public(self.public.position(value), value.low, value.high))
        return self._public_numbers[value]

    def _wire(self, atom: Atom) -> Wire:
        if isinstance(atom, DigitWire):
            return atom.digit
        if isinstance(atom, ScaledWire) and self._atoms.is_secret(atom.factor):
            return Product((self.form(atom.factor), self.form(atom.operand)), atom.source)
        if isinstance(atom, ScaledWire):
            return Scaled(self._public_wire(atom.factor), self.form(atom.operand))
        if isinstance(atom, ReadWire):
            strides, blocks = zip(*atom.index, strict=True)
            return Read(atom.name, atom.place, atom.start, tuple(map(self.form, blocks)), strides, atom.source)
        assert isinstance(atom, LookupWire)
        arguments, selector, front = [], None, 0
        for axis, leaf in enumerate(atom.cut.leaves):
            if self._atoms.is_secret(leaf):
                arguments.append(self.form(leaf))
            else:
                selector, front = self._public_wire(leaf.shifted(-leaf.constant)), axis
        return Lookup(tuple(arguments), self._table(atom.cut.table, front), atom.source, selector)

    def _table(self, table: Lut, front: int) -> int:
        if (table, front) not in self._table_numbers:
            self._table_numbers[table, front] = len(self.tables)
            values = np.moveaxis(table.values, front, 0)
            values = values.astype(np.int64) if table.size <= _LARGEST_WORD_TABLE else values
            values.flags.writeable = False
            self.tables.append(values)
        return self._table_numbers[table, front]


_LARGEST_WORD_TABLE = 2**16
"""Tables are int64 up to this size, and past it the narrowest signed type that holds them."""
