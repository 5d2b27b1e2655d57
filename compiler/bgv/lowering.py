"""Lowers a plain graph to blocks, one array at a time."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import NamedTuple, Protocol

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from lathe.compiler.analysis.ranges import Ranges
from lathe.compiler.bgv import reductions, tables
from lathe.compiler.bgv.adders import ADDERS
from lathe.compiler.bgv.arrays import Arrays
from lathe.compiler.bgv.bits import Bits
from lathe.compiler.bgv.blocks import MOST_DEPTH, Blocks, TooDeepError, UnfitError
from lathe.compiler.bgv.effort import Effort
from lathe.compiler.bgv.forms import COPIES, Forms, secret_nodes
from lathe.compiler.bgv.fusion import LONGEST_TABLE
from lathe.compiler.bgv.integers import CHAINS, Arithmetic, Integers, is_flag, span
from lathe.compiler.bgv.publics import Cells, Publics
from lathe.compiler.bgv.slot_layout import BitPlaces, Order, laid, moved_to, port_for, read_off, right_factors
from lathe.compiler.bgv.whole import Whole, is_polynomial
from lathe.compiler.graph import Graph, Int, Node
from lathe.compiler.graph.arithmetic import ELEMENTWISE, FOLDS, SCANS
from lathe.compiler.graph.declaration import bit_width
from lathe.compiler.graph.evaluation import constant_value
from lathe.compiler.graph.shapes import MOVES, move
from lathe.compiler.program.operations.packed import MOST_OPERATIONS
from lathe.compiler.program.port import Port
from lathe.errors import NoSolutionError
from lathe.optimizer.bgv.primes import FULL_BITS
from lathe.optimizer.bgv.refresh import Refresh
from lathe.optimizer.conversions import MOST_ARRIVING_BITS

MAX_ELEMENTS = 2**24
"""The most elements in an array, or products in a node, since each is laid out."""
_PICKS = ("index", "choose")
OPERATIONS = {*ELEMENTWISE, *SCANS, *FOLDS, "any", "all", "lookup", "matmul", "correlate", *_PICKS}


class Converter(Protocol):
    """Lowers the ports of a stage of a mixed program that cross from LWE and to it."""

    @property
    def arriving(self) -> Collection[str]: ...
    @property
    def keys(self) -> Collection[str]:
        """The names of the inputs that hold the LWE secrets of the `arriving` ones. `arrive` lays them out."""

    @property
    def leaving(self) -> Collection[str]: ...
    @property
    def largest_ring(self) -> int: ...

    def prime(self, ring_size: int, least: int) -> int:
        """Chooses the one plaintext prime of a stage that some value leaves."""

    def arrive(self, blocks: Blocks, ports: dict[str, Port], values: Mapping[str, Integers]) -> dict[str, Integers]:
        """Decrypts the inputs that were laid out as those values, and adds the ports of their secrets."""

    def leave(self, arrays: Arrays, value: Integers, prime: int) -> tuple[Port, list[int]]:
        """Moves an output to the coefficients of its blocks."""


Peers = Sequence[tuple[str, Int]]
"""The secret inputs of the reusable functions that are compiled together."""


class NeedsRefreshError(NoSolutionError):
    """A levelled lowering has more products in a row than any modulus holds."""


class Refreshing(NamedTuple):
    plan: Refresh
    last: int
    """The level at which refreshes start."""


@dataclass(frozen=True)
class Lowered:
    blocks: Blocks
    inputs: dict[str, Port]
    outputs: dict[str, tuple[Port, list[int]]]
    """The port of each output, and the blocks that hold it."""
    adder: str | None
    """The adder, if any sum needed one."""
    modulus: int | None
    """The plaintext prime, if the blocks are right only modulo that."""
    plaintext_bits: float = FULL_BITS
    """The most bits, approximately, that a plaintext prime may have."""
    reused: frozenset[str] = frozenset()
    """The outputs of a reusable program that are to be refreshed. There is at least one, so it has all the levels."""
    refreshing: Refreshing | None = None

    @property
    def span(self) -> int:
        return max((span(port.window) for port, _ in self.outputs.values()), default=1)


def check_operations(graph: Graph) -> None:
    """Refuses an operation on secrets that BGV never has, or too many of them, before any is lowered."""
    secret = dict.fromkeys([*(name for name, each in graph.inputs.items() if each.secret), *secret_nodes(graph)])
    names = [name for name in secret if name in graph.nodes and graph.nodes[name].op not in COPIES]
    for name in names:
        if (op := graph.nodes[name].op) not in OPERATIONS:
            raise NoSolutionError(str(graph.error(graph.source(name), f"BGV cannot compute {op!r} on secret values")))
        if op in _PICKS and graph.nodes[name].args[1] in secret:
            raise NoSolutionError(str(graph.error(graph.source(name), "BGV cannot index an array by a secret")))
    if len(names) > MOST_OPERATIONS:
        problem = f"there are {len(names):,} operations on secrets, and BGV's limit is {MOST_OPERATIONS:,}"
        advice = "One operation on a whole array counts once."
        raise NoSolutionError(str(graph.error(graph.source(names[MOST_OPERATIONS]), f"{problem}\n{advice}")))


def lower(
    graph: Graph,
    ranges: Ranges,
    forms: Forms,
    ring_size: int,
    order: Order,
    adder: str,
    effort: Effort,
    converter: Converter | None = None,
    levelled: bool = True,
    peers: Peers = (),
) -> Lowered:
    """Lowers a graph for one ring and one order of its inputs. The adder also says where an input's bits lie.

    Unless it is `levelled`, it may have any depth. With `peers`, an output lies as an input does that can hold it.
    """
    blocks = Blocks(ring_size, Publics(graph), effort, MOST_DEPTH if levelled else inf)
    return _Lowering(graph, ranges, forms, blocks, adder, peers).run(order, converter)


class _Lowering:
    def __init__(self, graph: Graph, ranges: Ranges, forms: Forms, blocks: Blocks, adder: str, peers: Peers) -> None:
        self._graph, self._ranges, self._forms, self._blocks, self._adder = graph, ranges, forms, blocks, adder
        self._arrays, self._peers = Arrays(self._blocks), peers
        self._whole, self._bits = Whole(self._arrays, forms.modulus), Bits(self._arrays, ADDERS[adder])
        self._values: dict[tuple[str, bool], Integers] = {}
        """The lowered values, by name and by whether they are in bits."""
        self._links: dict[str | int, list[Integers]] = {}
        """The operands of each node that waits to be part of a longer chain of its operation."""

    def run(self, order: Order, converter: Converter | None) -> Lowered:
        graph, forms, outputs, reused = self._graph, self._forms, {}, set[str]()
        sent = [
            name for name, each in graph.inputs.items() if each.secret and not (converter and name in converter.keys)
        ]
        inputs = {name: self._input(name, order) for name in sent}
        prime = self._convert(converter, inputs) if converter else None
        counts = Counter([*graph.outputs.values(), *(read for reads in forms.reads.values() for read in reads)])
        readers = {read: name for name, reads in forms.reads.items() for read in reads}
        for name in forms.reads:
            with self._at(name):
                self._node(name, readers.get(name) if counts[name] == 1 else None)
        for output, name in graph.outputs.items():
            with self._at(name):
                if converter and prime and output in converter.leaving:
                    outputs[output] = converter.leave(self._arrays, self._value(name, False), prime)
                    continue
                holder = self._holder(output)
                in_bits = forms.all_bits or (
                    not holder and name in forms.in_bits and not is_flag(self._ranges.hull(name))
                )
                value = self._value(name, in_bits)
                value = self._arithmetic(in_bits).fitted(value, (holder.low, holder.high)) if holder else value
                if forms.modulus and not in_bits and span(value.range) > forms.modulus:
                    raise UnfitError(
                        f"this result spans {span(value.range):,} integers, but BGV takes a remainder by "
                        f"{forms.modulus} only if it can compute all results modulo that"
                    )
                if holder:
                    port = self._port(holder, in_bits, order)
                    outputs[output] = port, moved_to(self._blocks, value.cells.ravel(), port.blocks)
                    reused.add(output)
                else:
                    outputs[output] = read_off(self._arrays, value, in_bits)
        if self._peers and not reused:
            reused.add(next(iter(outputs)))
        bits = MOST_ARRIVING_BITS if converter and converter.arriving else FULL_BITS
        adder = self._adder if self._bits.adds else None
        return Lowered(self._blocks, inputs, outputs, adder, prime or forms.modulus, bits, frozenset(reused))

    def _convert(self, converter: Converter, ports: dict[str, Port]) -> int | None:
        """Decrypts the inputs that come from LWE, and returns the plaintext prime if any output goes there."""
        graph, in_bits = self._graph, self._forms.in_bits
        with self._at(next(iter(graph.outputs.values()))):
            laid_out = {name: self._values[name, name in in_bits] for name in converter.arriving}
            arrived = converter.arrive(self._blocks, ports, laid_out)
            self._values |= {(name, name in in_bits): value for name, value in arrived.items()}
            if converter.leaving and self._forms.modulus:
                raise UnfitError(
                    f"a value that is computed modulo {self._forms.modulus} cannot be converted from BGV to TFHE"
                )
            widest = max(span(self._ranges.hull(name)) for name in graph.outputs.values())
            return converter.prime(self._blocks.ring_size, widest) if converter.leaving else None

    def _holder(self, output: str) -> Int | None:
        """Finds the input of a reusable function that an output can be fed back to. It prefers the input of the same
        name, and otherwise takes the narrowest that can hold the output.
        """
        name = self._graph.outputs[output]
        (low, high), shape = self._ranges.hull(name), self._graph.shapes[name]
        # The port of the output takes the peer's range, so that must hold it in every element.
        fits = [
            (own, each)
            for own, each in self._peers
            if each.shape == shape and np.all(each.bounds[0] <= low) and np.all(high <= each.bounds[1])
        ]
        return min(fits, key=lambda pair: (pair[0] != output, pair[1].high - pair[1].low))[1] if fits else None

    def _input(self, name: str, order: Order) -> Port:
        if order == "by-columns" and name not in right_factors(self._graph):
            order = "padded"
        port = self._port(self._graph.inputs[name], in_bits := name in self._forms.in_bits, order)
        with self._at(name):
            self._values[name, in_bits] = laid(self._blocks, port)
        return port

    def _port(self, declared: Int, in_bits: bool, order: Order) -> Port:
        """Lays out an input. If bits are packed, the inputs of one shape are spaced alike, so that they line up."""
        split = [each for name, each in self._graph.inputs.items() if name in self._forms.in_bits]
        split += [each for _, each in self._peers if self._forms.all_bits]
        alike, packed = (each for each in split if each.shape == declared.shape), ADDERS[self._adder].packed
        spacing = max((bit_width(each.low, each.high) for each in alike), default=1) if packed else 1
        bits: BitPlaces = None if not in_bits else "packed" if packed else "apart"
        return port_for(declared, self._blocks.ring_size, order, bits, spacing)

    @contextmanager
    def _at(self, name: str) -> Iterator[None]:
        self._blocks.source = self._graph.source(name)
        try:
            yield
        except UnfitError as error:
            kind = NeedsRefreshError if isinstance(error, TooDeepError) else NoSolutionError
            raise kind(str(self._graph.error(self._blocks.source, str(error)))) from None

    def _arithmetic(self, in_bits: bool) -> Arithmetic:
        return self._bits if in_bits else self._whole

    def _value(self, argument: str | int, in_bits: bool) -> Integers:
        """Returns an argument in that form, converting it if it was made in the other."""
        if isinstance(argument, int):
            return self._arithmetic(in_bits).constant(argument)
        if (argument, in_bits) not in self._values:
            if not self._ranges.is_secret(argument):
                value = self._arithmetic(in_bits).public(self._public(argument), self._ranges.hull(argument))
            elif not is_flag((value := self._values[argument, not in_bits]).range):
                value = (tables.split if in_bits else tables.joined)(self._arrays, value)
            self._values[argument, in_bits] = value
        return self._values[argument, in_bits]

    def _public(self, name: str) -> Cells:
        publics, known = self._blocks.publics, constant_value(self._graph, name)
        return publics.named(name, self._graph.shapes[name]) if known is None else publics.constant(known)

    def _node(self, name: str, only_reader: str | None) -> None:
        node, in_bits = self._simplified(name), name in self._forms.in_bits
        self._blocks.effort.spend(1)
        if name in self._forms.tables:
            self._values[name, in_bits] = self._looked_up(name, in_bits)
            return
        if node.op in ("matmul", "correlate", *_PICKS) and self._products(name) > MAX_ELEMENTS:
            raise UnfitError(
                f"BGV needs a slot for every product in {node.op!r}, and this has more than the limit of "
                f"{MAX_ELEMENTS:,}"
            )
        if node.op in _PICKS:
            value = reductions.picked(
                self._whole, node.op, self._value(node.args[0], in_bits), self._value(node.args[1], False)
            )
        else:
            operands = [
                part for each in node.args for part in self._links.pop(each, ()) or [self._value(each, in_bits)]
            ]
            if only_reader and self._chain(name) and self._chain(name) == self._chain(only_reader):
                self._links[name] = operands
                return
            value = self._computed(self._arithmetic(in_bits), node, operands)
        self._values[name, in_bits] = self._arithmetic(in_bits).fitted(value, self._ranges.hull(name))

    def _simplified(self, name: str) -> Node:
        """Returns a node, as a product if it is one on whole integers, so that it can join a chain of products."""
        node, hull = self._graph.nodes[name], self._ranges.hull
        is_conjunction = node.op == "and" and all(is_flag(hull(each)) for each in node.args)
        is_filter = node.op == "where" and is_flag(hull(node.args[0])) and node.args[2] == 0
        is_product = (is_conjunction or is_filter) and name not in self._forms.in_bits
        return Node(op="mul", args=node.args[:2]) if is_product else node

    def _products(self, name: str) -> int:
        node = self._graph.nodes[name]
        return self._graph.work([name]) * (span(self._ranges.hull(node.args[1])) if node.op in _PICKS else 1)

    def _chain(self, name: str) -> tuple[str, bool] | None:
        """Returns a node's operation and form, if it may join a chain of nodes that have the same."""
        node, in_bits = self._simplified(name), name in self._forms.in_bits
        joins = node.op in CHAINS and name not in self._forms.tables and (in_bits or is_polynomial(node, self._ranges))
        return (node.op, in_bits) if joins else None

    def _looked_up(self, name: str, in_bits: bool) -> Integers:
        (root, entries), range = self._forms.tables[name], self._ranges.hull(name)
        by_bits = root in self._forms.in_bits
        cells = (tables.read_by_bits if by_bits else tables.read_by_polynomial)(
            self._arrays,
            self._value(root, by_bits),
            tables.bits_of(entries, range) if in_bits else entries[..., None, :],
        )
        return Integers(np.broadcast_to(cells, (*self._graph.shapes[name], cells.shape[-1])), range)

    def _computed(self, arithmetic: Arithmetic, node: Node, operands: list[Integers]) -> Integers:
        first = operands[0]
        if node.op == "assume":
            return first
        if node.op in MOVES:
            return reductions.moved(arithmetic, operands, partial(move, node))
        if node.op in ELEMENTWISE:
            return arithmetic.chain(node.op, operands) if node.op in CHAINS else arithmetic.apply(node.op, *operands)
        if node.op == "lookup":
            raise UnfitError(
                f"this table's index spans {span(first.range):,} integers, and BGV's limit is {LONGEST_TABLE:,}"
            )
        if node.op in ("matmul", "correlate"):
            return (reductions.matmul if node.op == "matmul" else reductions.correlate)(arithmetic, *operands)
        rank = len(first.shape)
        if node.op in SCANS:
            axis = normalize_axis_index(-1 if node.axis is None else node.axis, rank)
            return reductions.scan(arithmetic, SCANS[node.op], first, axis)
        axes = range(rank) if node.axes is None else normalize_axis_tuple(node.axes, rank)
        if node.op in FOLDS:
            return reductions.fold(arithmetic, FOLDS[node.op], first, axes)
        truths = first if is_flag(first.range) else arithmetic.apply("ne", first, arithmetic.constant(0))
        return reductions.fold(arithmetic, "or" if node.op == "any" else "and", truths, axes)
