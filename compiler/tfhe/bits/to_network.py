"""Makes the network of a graph on bits: its gates as the mapper covers them, and its tables by vertical packing."""

from collections.abc import Iterable
from functools import cache, partial
from math import prod

import numpy as np

from lathe.compiler.frontends.circuits.builder import Builder
from lathe.compiler.frontends.circuits.model import FALSE
from lathe.compiler.graph import Array, Graph
from lathe.compiler.graph.public import PublicBuilder
from lathe.compiler.layout import Layout
from lathe.compiler.linear import ZERO, LinearCombination, constant
from lathe.compiler.network import InputDigit, Lookup, Network, Output, Ports, Public, Table, Wire
from lathe.compiler.network.tables import DistinctTables
from lathe.compiler.tfhe.bits.blasting import PortBit, TableBit, blasted
from lathe.compiler.tfhe.bits.words import padded, width_of
from lathe.compiler.tfhe.mapping.proposals import Proposer
from lathe.errors import InputError
from lathe.optimizer.goal import Goal

SELECTORS = 2
"""In place of a rotation's boxes, this asks for circuit bootstraps and vertical packings."""
MOST_GATES = 20_000
WIDEST_WHOLE = 256
"""An input that comes in one ciphertext is split into bits only up to this many values."""


def bit_layout(low: int, high: int) -> Layout:
    """Returns the layout in two's complement, with the sign inverted so that it counts from its least value."""
    width = width_of(low, high)
    return Layout(offset=-(1 << width - 1) if low < 0 else 0, radices=(2,) * width or (1,))


def lower_on_bits(graph: Graph, boxes: int, ports: Ports | None = None) -> Network:
    """Lowers a graph with no scan, with its gates covered by rotations of that many boxes, or by `SELECTORS`."""
    return _Stitching(graph, boxes, ports or Ports()).network()


class _Stitching:
    """Builds the network from the mapped gates and the tables, making each wire when it is first needed.

    A *signal* is an input of the gates, or a lookup of the mapping.
    """

    def __init__(self, graph: Graph, boxes: int, ports: Ports) -> None:
        self._source = source = blasted(graph)
        self._graph, self._gates, self._ports = graph, source.gates, ports
        self._wires, self._wire_numbers = list[Wire](), dict[Wire, int]()
        self._distinct, self._public = DistinctTables(), PublicBuilder(graph)
        self._public_starts: dict[str, int] = {}
        self._made: dict[int, int] = {}
        """The wire of each signal."""
        self._inputs = list(source.inputs.values())
        self._bits = {name: self._output_bits(name) for name in self._graph.outputs}
        indices = (each.reads for each in self._inputs if isinstance(each, TableBit))
        read = [bit for words in (*self._bits.values(), indices) for word in words for bit in word]
        self._sums: dict[int, LinearCombination] = {}
        """Each node that a table or an output reads, as a parity of signals."""
        self._lookups: list[tuple[list[LinearCombination], int, Table]] = []
        self._map(list(dict.fromkeys(bit & ~1 for bit in read)), boxes)

    def _output_bits(self, name: str) -> list[tuple[int, ...]]:
        low, high = self._source.ranges.hull(self._graph.outputs[name])
        words = (padded(word, width_of(low, high)) or (FALSE,) for word in self._source.outputs[name])
        return [(*bits[:-1], bits[-1] ^ (low < 0)) for bits in words]

    def _map(self, nodes: list[int], boxes: int) -> None:
        """Maps the gates behind `nodes` to lookups.

        A parity of inputs needs none, however long its chain of XORs was.
        """
        for node in nodes:
            if (inputs := self._gates.inputs_of(node)) is not None:
                self._sums[node] = _cyclic([(each // 2 - 1, 1) for each in inputs], 0, 2)
        if not (mapped := [node for node in nodes if node not in self._sums]):
            return
        if len(logic := self._gates.finish(mapped)) > MOST_GATES:
            raise InputError(f"{self._graph.name} has too many gates to be mapped as a circuit")
        compact = Builder(len(self._inputs))
        unused = [FALSE] * (logic.inputs - len(self._inputs))
        # The goal only ranks mappings that trade lookups for noise. The network is priced later, at the user's own.
        proposer = Proposer([compact.finish(compact.copy(logic, [*compact.inputs, *unused]))], Goal())
        # Tables that shared a rotation could wait for each other, through a table that the mapper does not see.
        shares = not any(isinstance(each, TableBit) for each in self._inputs)
        family = proposer.by_selectors() if boxes == SELECTORS else proposer.by_rotations(boxes, shares)
        mapping = family.proposals[0].mapping
        forms = [_cyclic(*argument) for argument in mapping.arguments()]
        self._sums.update(zip(mapped, (forms[each] for each in mapping.outputs()), strict=True))
        for arguments, share, entries in mapping.lookups():
            read = [forms[each] for each in arguments]
            self._lookups.append((read, share, np.frombuffer(entries, "<i2").reshape([each.span for each in read])))

    def network(self) -> Network:
        graph, outputs = self._graph, {}
        for name, words in self._bits.items():
            result = graph.outputs[name]
            (low, high), source = self._source.ranges.hull(result), graph.source(result)
            digit = cache(partial(self._digit, source=source, exact=name in self._ports.linear))
            digits = tuple(tuple(map(digit, word)) if low or high else (ZERO,) for word in words)
            outputs[name] = Output(graph.shapes[result], low, high, bit_layout(low, high), digits, source)
        layouts = {name: self._layout(name) for name, declared in graph.inputs.items() if declared.secret}
        return Network(graph.inputs, layouts, self._public.graph(), self._wires, self._distinct.tables, outputs)

    def _layout(self, name: str) -> Layout:
        declared = self._graph.inputs[name]
        if name in self._ports.whole:
            return Layout(offset=declared.low, radices=(declared.span,))
        return bit_layout(declared.low, declared.high)

    def _digit(self, literal: int, source: str, exact: bool) -> LinearCombination:
        """Returns a bit of an output: as a parity, or if it must be `exact`, as the integer 0 or 1."""
        parity = self._sums[literal & ~1]
        self._make([signal for signal, _ in parity.terms], source)
        form = self._on_wires(parity._replace(constant=parity.constant + literal & 1))
        if not form.terms:
            return constant(form.constant)
        if not exact:
            return form
        wire = form.terms[0][0]
        if len(form.terms) > 1 or not self._is_bit(self._wires[wire]):
            wire = self._lookup([form._replace(constant=0)], np.arange(2), source)
        return LinearCombination(((wire, 1 - 2 * form.constant),), form.constant, 0, 1)

    def _is_bit(self, wire: Wire) -> bool:
        return not isinstance(wire, Lookup) or set(self._distinct.tables[wire.table].flat) <= {0, 1}

    def _make(self, pending: list[int], source: str) -> None:
        """Makes the wires of some signals, each after those that it reads."""
        started = set()
        while pending:
            if (signal := pending[-1]) in self._made:
                pending.pop()
                continue
            meaning = self._inputs[signal] if signal < len(self._inputs) else None
            if isinstance(meaning, PortBit):
                self._made[signal] = self._port_bit(meaning, source)
                continue
            if meaning is None:
                (arguments, share, table), where = self._lookups[signal - len(self._inputs)], source
            else:
                arguments, share, table, where = [self._sums[each] for each in meaning.reads], 0, *meaning[1:]
            if not (waiting := [read for each in arguments for read, _ in each.terms if read not in self._made]):
                self._made[signal] = self._lookup(map(self._on_wires, arguments), table, where, share)
            elif signal in started:
                raise InputError(f"the mapping of {self._graph.name} has a cycle through a table")
            started.add(signal)
            pending += waiting

    def _on_wires(self, form: LinearCombination) -> LinearCombination:
        return form._replace(terms=tuple(sorted((self._made[signal], weight) for signal, weight in form.terms)))

    def _lookup(self, arguments: Iterable[LinearCombination], table: Table, source: str, share: int = 0) -> int:
        read = list(arguments)
        if any(not each.terms for each in read):
            raise InputError(f"the mapping of {self._graph.name} reads a table at a constant")
        self._wires.append(Lookup(tuple(read), self._distinct.number(table), source, share=share))
        return len(self._wires) - 1

    def _port_bit(self, bit: PortBit, source: str) -> int:
        name, element, place = bit
        low, high = self._source.ranges.hull(name)
        if not self._source.ranges.is_secret(name):
            if name not in self._public_starts:
                self._public_starts[name] = self._public_bits(name)
            return self._add(Public(self._public_starts[name] + element * width_of(low, high) + place, 0, 1))
        if name not in self._ports.whole:
            return self._add(InputDigit(name, element, place))
        if high - low >= WIDEST_WHOLE:
            raise InputError(f"input {name} is too wide to be split into bits")
        table = np.array([value - bit_layout(low, high).offset >> place & 1 for value in range(low, high + 1)])
        whole = self._add(InputDigit(name, element, 0))
        if table.tolist() == [0, 1] and width_of(low, high) == 1:
            return whole
        return self._lookup([LinearCombination(((whole, 1),), 0, 0, high - low)], table, source)

    def _add(self, wire: Wire) -> int:
        if self._wire_numbers.setdefault(wire, len(self._wires)) == len(self._wires):
            self._wires.append(wire)
        return self._wire_numbers[wire]

    def _public_bits(self, name: str) -> int:
        """Has the evaluator split a public array into bits, and returns where they start in the public vector."""
        layout, size = bit_layout(*self._source.ranges.hull(name)), prod(self._graph.shapes[name])
        add, width = self._public.add, len(layout.radices)
        column = add("reshape", add("sub", name, layout.offset), shape=(size, 1))
        bits = add("and", add("rshift", column, add("constant", value=Array(np.arange(width)))), 1)
        return self._public.output(bits, size * width)


def _cyclic(terms: Iterable[tuple[int, int]], offset: int, modulus: int) -> LinearCombination:
    return LinearCombination(tuple(terms), offset, 0, modulus - 1, cyclic=True)
