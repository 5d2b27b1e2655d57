"""Restates a graph on bits: as gates, and as the tables that are too wide to be made of gates."""

from collections.abc import Callable, Iterable
from functools import cache, lru_cache, partial, reduce
from math import prod
from typing import NamedTuple

import numpy as np

from lathe.compiler.analysis.ranges import Ranges
from lathe.compiler.frontends.circuits.model import FALSE
from lathe.compiler.graph import Graph, Node
from lathe.compiler.graph.arithmetic import ELEMENTWISE, FOLDS
from lathe.compiler.graph.arrays import Values
from lathe.compiler.graph.evaluation import constant_value
from lathe.compiler.graph.intervals import Interval
from lathe.compiler.graph.model import in_order
from lathe.compiler.graph.shapes import MOVES, move, reduced_rows
from lathe.compiler.network import Table
from lathe.compiler.tfhe.bits.parities import MOST_ATOMS, Parities
from lathe.compiler.tfhe.bits.words import Word, Words, padded, trimmed, value_of, width_of, within, word_of
from lathe.errors import InputError

MOST_STEPS = 2**17
"""A graph of more scalar steps than this is not restated."""
MOST_GATE_INPUTS = 4
"""A table on up to this many bits is made of gates, which the mapper may fuse with others."""
MOST_ENTRIES = 2**22
"""The limit on the entries of all tables together, each of which gives one bit."""
BITWISE = ("and", "or", "xor")


class PortBit(NamedTuple):
    """A bit of a secret input, or of an array that is computed in the clear. A sign is held inverted."""

    name: str
    element: int
    place: int


class TableBit(NamedTuple):
    """table[reads], where the table has an axis for each literal that it reads."""

    reads: tuple[int, ...]
    table: Table
    source: str


class Blasted:
    """A graph restated as XOR and AND gates. Each input of the gates is a bit of a port, or a bit of a table that reads
    earlier gates.
    """

    def __init__(self, graph: Graph) -> None:
        if graph.steps > MOST_STEPS:
            raise InputError(f"{graph.name} is too large to be mapped as a circuit")
        self.graph, self.ranges = graph, Ranges(graph)
        self.gates = Parities(MOST_ATOMS + 1)
        self.inputs: dict[int, PortBit | TableBit] = {}
        """What each input of the gates is, by its literal, in the order in which they were made."""
        self.bitwise_gates = 0
        """How many secret bits the source's own ANDs, ORs and XORs made."""
        self._words, self._arrays, self._entries = Words(self.gates), dict[str, Values](), 0
        self._tabulated, self._looked_up = cache(self._tabulate), cache(self._look_up)
        self.ranges.extend(order := in_order(graph.nodes, graph.outputs.values()))
        for name in filter(self.ranges.is_secret, order):
            self.gates.source = graph.source(name)
            self._arrays[name] = self._computed(name, graph.nodes[name])
        self.outputs = {output: list(self._read(name).flat) for output, name in graph.outputs.items()}
        """The words of each output, in C order."""

    def _read(self, argument: str | int) -> Values:
        if isinstance(argument, int):
            return _array([word_of(argument)], ())
        if argument not in self._arrays:
            self._arrays[argument] = _array(self._given(argument), self.graph.shapes[argument])
        return self._arrays[argument]

    def _given(self, name: str) -> Iterable[Word]:
        """Returns the words of an input, or of a node that has no secret."""
        graph = self.graph
        if (known := constant_value(graph, name)) is not None:
            return map(word_of, known.flat)
        low, high = self.ranges.hull(name)
        places, words = range(width_of(low, high)), []
        for element in range(prod(graph.shapes[name])):
            bits = [self._input(PortBit(name, element, place)) for place in places]
            words.append((*bits[:-1], bits[-1] ^ 1) if low < 0 else (*bits, FALSE))
        return words

    def _input(self, meaning: PortBit | TableBit) -> int:
        self.inputs[literal := self.gates.new_input()] = meaning
        return literal

    def _computed(self, name: str, node: Node) -> Values:
        arrays, shape = list(map(self._read, node.args)), self.graph.shapes[name]
        if node.op in MOVES:
            return move(node, arrays)
        low, high = self.ranges.hull(name)
        if node.op in ELEMENTWISE or node.op in ("assume", "lookup"):
            operands = (np.broadcast_to(array, shape).flat for array in arrays)
            operation = partial(self._looked_up, node.table) if node.table else self._operation(node.op, (low, high))
            words = [within(word, low, high) for word in map(operation, *operands)]
        elif node.op in FOLDS and node.op != "product" and arrays[0].size:
            operation = self._operation(FOLDS[node.op], (low, high))
            words = [within(reduce(operation, row), low, high) for row in reduced_rows(node, arrays[0])]
        elif node.op in ("any", "all"):
            fold = self.gates.any if node.op == "any" else self.gates.all
            words = [trimmed((fold(map(self.gates.any, row)), FALSE)) for row in reduced_rows(node, arrays[0])]
        else:
            raise _unmapped(node.op)
        if node.op in BITWISE:
            self.bitwise_gates += sum(bit > 1 for word in words for bit in word)
        return _array(words, shape)

    def _operation(self, op: str, result: Interval) -> Callable[..., Word]:
        w, g, width = self._words, self.gates, width_of(*result) + 1

        def truth(literal: int) -> Word:
            return trimmed((literal, FALSE))

        operations: dict[str, Callable[..., Word]] = {
            "assume": lambda a: a,
            "invert": w.inverted,
            "and": partial(w.bitwise, g.and_),
            "or": partial(w.bitwise, g.or_),
            "xor": partial(w.bitwise, g.xor),
            "add": partial(w.added, width=width),
            "sub": partial(w.subtracted, width=width),
            "neg": partial(w.subtracted, (FALSE,), width=width),
            "abs": lambda a: w.added(w.bitwise(g.xor, a, a[-1:]), (FALSE,), width, a[-1]),
            "mul": partial(w.multiplied, width=width),
            "lshift": partial(w.shifted, direction=1, width=width),
            "rshift": partial(w.shifted, direction=-1, width=width),
            "floordiv": lambda a, b: a[_exponent(b) :] or a[-1:],
            "mod": lambda a, b: trimmed((*padded(a, _exponent(b)), FALSE)),
            "lt": lambda a, b: truth(w.less(a, b)),
            "gt": lambda a, b: truth(w.less(b, a)),
            "le": lambda a, b: truth(w.less(b, a) ^ 1),
            "ge": lambda a, b: truth(w.less(a, b) ^ 1),
            "ne": lambda a, b: truth(w.differ(a, b)),
            "eq": lambda a, b: truth(w.differ(a, b) ^ 1),
            "min": lambda a, b: w.chosen(w.less(a, b), a, b),
            "max": lambda a, b: w.chosen(w.less(a, b), b, a),
            "where": lambda condition, a, b: w.chosen(g.any(condition), a, b),
        }
        if op not in operations:
            raise _unmapped(op)
        return operations[op]

    def _look_up(self, table: str, word: Word) -> Word:
        nodes = tuple(dict.fromkeys(bit & ~1 for bit in reversed(word) if bit > 1))
        # The word is restated on the axes of the table, so that equal tables are filled once.
        pattern = tuple(bit if bit < 2 else 2 + 2 * nodes.index(bit & ~1) + (bit & 1) for bit in word)
        return trimmed([self._table_bit(nodes, bits) for bits in self._tabulated(table, pattern)])

    def _tabulate(self, name: str, pattern: Word) -> list[Table | Word]:
        """Returns a table for each bit of a lookup's result, or if that bit is a parity, its constant and its axes."""
        table, axes = self.graph.tables[name], max(pattern) // 2
        if 2**axes > MOST_ENTRIES or len(pattern) > 62 or max(-table.start, table.stop).bit_length() > 62:
            raise _unmapped("lookup")
        grid: list[Table] = [np.array(0), *np.indices((2,) * axes, sparse=True)]
        bits = [grid[bit // 2] ^ bit & 1 for bit in pattern]
        index = sum(bit << place for place, bit in enumerate(bits)) - (bits[-1] << len(bits))
        values = np.asarray(table.values.values[np.clip(index, table.start, table.stop) - table.start])
        values = values if values.dtype == object else values.astype(np.int64)
        width = width_of(int(values.min()), int(values.max())) + 1
        found: list[Table | Word] = [
            _parity(each) or each for each in (np.asarray(values >> at & 1, np.int8) for at in range(width))
        ]
        self._entries += sum(each.size for each in found if isinstance(each, np.ndarray))
        if self._entries > MOST_ENTRIES:
            raise _unmapped("lookup")
        return found

    def _table_bit(self, index: tuple[int, ...], table: Table | Word) -> int:
        if isinstance(table, tuple):
            return self.gates.parity(index[axis] for axis in table[1:]) ^ table[0]
        if len(index) > MOST_GATE_INPUTS:
            return self._input(TableBit(index, table, self.gates.source))
        low, high = (self._table_bit(index[1:], _parity(half) or half) for half in table)
        return self.gates.mux(index[0], low, high)


def has_bit_operations(graph: Graph) -> bool:
    return any(node.op in BITWISE for node in graph.nodes.values()) or any(
        map(has_bit_operations, graph.bodies.values())
    )


@lru_cache(maxsize=16)
def blasted(graph: Graph) -> Blasted:
    """Restates a graph with no scan. Raises an InputError if it is too large, or has an operation with no circuit."""
    return Blasted(graph)


def _parity(table: Table) -> Word | None:
    """Returns a constant and the axes whose parity a table of bits is, if it is one."""
    first = int(table.flat[0])
    axes = [axis for axis in range(table.ndim) if table.flat[1 << table.ndim - 1 - axis] != first]
    grid = np.indices(table.shape, sparse=True)
    return (first, *axes) if np.all((first + sum(grid[axis] for axis in axes)) % 2 == table) else None


def _exponent(divisor: Word) -> int:
    if (value := value_of(divisor)) is None or value < 1 or value.bit_count() > 1:
        raise _unmapped("floordiv")
    return value.bit_length() - 1


def _unmapped(op: str) -> InputError:
    return InputError(f"this {op!r} cannot be mapped as a circuit")


def _array(words: Iterable[Word], shape: tuple[int, ...]) -> Values:
    return np.fromiter(words, dtype=object, count=prod(shape)).reshape(shape)
