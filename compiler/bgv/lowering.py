"""Lowers a plain graph to blocks, one array at a time."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from lathe.compiler.analysis.ranges import Ranges
from lathe.compiler.bgv import reductions
from lathe.compiler.bgv.adders import ADDERS
from lathe.compiler.bgv.arrays import Arrays
from lathe.compiler.bgv.bits import Bits
from lathe.compiler.bgv.blocks import Blocks, UnfitError
from lathe.compiler.bgv.effort import Effort
from lathe.compiler.bgv.integers import Integers, is_bit
from lathe.compiler.bgv.publics import Publics
from lathe.compiler.bgv.slot_layout import BitPlaces, Order, laid, read_off
from lathe.compiler.bgv.whole import Whole
from lathe.compiler.graph import Graph, Node, evaluate
from lathe.compiler.graph.arithmetic import ELEMENTWISE, FOLDS, SCANS
from lathe.compiler.graph.model import in_order
from lathe.compiler.graph.shapes import MOVES, move
from lathe.compiler.program.operations.packed import MOST_OPERATIONS
from lathe.compiler.program.port import Port
from lathe.errors import NoSolutionError

MAX_ELEMENTS = 2**24
"""Of an array, or products of one node: each is laid out."""
_OPERATIONS = {*ELEMENTWISE, *SCANS, *FOLDS, "any", "all", "lookup", "matmul", "correlate"}
_CHAINS = ("add", "mul", "and", "or", "xor", "min", "max")


@dataclass(frozen=True)
class Lowered:
    blocks: Blocks
    inputs: dict[str, Port]
    outputs: dict[str, tuple[Port, list[int]]]
    """With the blocks that hold each."""
    adder: str | None
    """If one was used."""


def secret_nodes(graph: Graph) -> list[str]:
    """Lists the secret nodes that an output needs, each after those it reads."""
    secret = {name for name, declared in graph.inputs.items() if declared.secret}
    for name in (needed := in_order(graph.nodes, graph.outputs.values())):
        if not secret.isdisjoint(graph.nodes[name].names):
            secret.add(name)
    return [name for name in needed if name in secret]


def check_operations(graph: Graph) -> None:
    """Refuses an operation on secrets that BGV never has, or too many of them, before any is lowered."""
    names = [name for name in secret_nodes(graph) if graph.nodes[name].op not in MOVES | {"assume"}]
    for name in names:
        if (op := graph.nodes[name].op) not in _OPERATIONS:
            raise NoSolutionError(str(graph.error(graph.source(name), f"BGV cannot compute {op!r} on secret values")))
    if len(names) > MOST_OPERATIONS:
        problem = f"there are {len(names):,} operations on secrets, and BGV's limit is {MOST_OPERATIONS:,}"
        advice = "One operation on a whole array counts once."
        raise NoSolutionError(str(graph.error(graph.source(names[MOST_OPERATIONS]), f"{problem}\n{advice}")))


def lower(
    graph: Graph,
    ranges: Ranges,
    ring_size: int,
    order: Order,
    adder: str | None,
    effort: Effort | None = None,
) -> Lowered:
    """Lowers a graph for one ring and one order of its inputs. With an `adder`, integers are held in bits."""
    return _Lowering(graph, ranges, Blocks(ring_size, Publics(graph), effort or Effort()), adder).run(order)


class _Lowering:
    def __init__(self, graph: Graph, ranges: Ranges, blocks: Blocks, adder: str | None) -> None:
        self._graph, self._ranges, self._blocks, self._adder = graph, ranges, blocks, adder
        self._arrays = Arrays(self._blocks)
        self._arithmetic = Bits(self._arrays, ADDERS[adder]) if adder else Whole(self._arrays)
        self._values: dict[str, Integers] = {}
        self._links: dict[str | int, list[Integers]] = {}
        """The operands of each node that waits to be part of a longer chain of its operation."""

    def run(self, order: Order) -> Lowered:
        graph, inputs, outputs = self._graph, {}, {}
        bits: BitPlaces = None if not self._adder else "packed" if ADDERS[self._adder].packed else "apart"
        for name, declared in graph.inputs.items():
            if declared.secret:
                with self._at(name):
                    inputs[name], self._values[name] = laid(self._blocks, declared, order, bits)
        nodes = secret_nodes(graph)
        reads = Counter([*graph.outputs.values(), *(read for name in nodes for read in graph.nodes[name].names)])
        readers = {read: graph.nodes[name].op for name in nodes for read in graph.nodes[name].names}
        for name in nodes:
            with self._at(name):
                self._node(name, linked=reads[name] == 1 and readers.get(name) == graph.nodes[name].op)
        for output, name in graph.outputs.items():
            with self._at(name):
                outputs[output] = read_off(self._arrays, self._value(name), bits is not None)
        adds = isinstance(self._arithmetic, Bits) and self._arithmetic.adds
        return Lowered(self._blocks, inputs, outputs, self._adder if adds else None)

    @contextmanager
    def _at(self, name: str) -> Iterator[None]:
        self._blocks.source = self._graph.source(name)
        try:
            yield
        except UnfitError as error:
            raise NoSolutionError(str(self._graph.error(self._blocks.source, str(error)))) from None

    def _value(self, argument: str | int) -> Integers:
        if isinstance(argument, int):
            return self._arithmetic.constant(argument)
        if argument not in self._values:
            self._values[argument] = self._public(argument)
        return self._values[argument]

    def _public(self, name: str) -> Integers:
        graph, publics = self._graph, self._blocks.publics
        nodes = {each: graph.nodes[each] for each in in_order(graph.nodes, [name])}
        if not nodes or any(read in graph.inputs for node in nodes.values() for read in node.names):
            return self._arithmetic.public(publics.named(name, graph.shapes[name]), self._ranges.hull(name))
        part = Graph(inputs={}, tables=graph.tables, nodes=nodes, outputs={name: name}, lines=graph.lines)
        return self._arithmetic.public(publics.constant(evaluate(part, {})[name]), self._ranges.hull(name))

    def _node(self, name: str, linked: bool) -> None:
        node = self._graph.nodes[name]
        self._blocks.effort.spend(1)
        if self._graph.work([name]) > MAX_ELEMENTS and node.op in ("matmul", "correlate"):
            raise UnfitError(f"BGV lays out every product of a {node.op}, and the limit is {MAX_ELEMENTS:,}")
        operands = [part for each in node.args for part in self._links.pop(each, None) or [self._value(each)]]
        if linked and node.op in _CHAINS:
            self._links[name] = operands
        else:
            self._values[name] = self._arithmetic.fitted(self._computed(node, operands), self._ranges.hull(name))

    def _computed(self, node: Node, operands: list[Integers]) -> Integers:
        arithmetic, first = self._arithmetic, operands[0]
        if node.op == "assume":
            return first
        if node.op in MOVES:
            return reductions.moved(arithmetic, operands, partial(move, node))
        if node.op in ELEMENTWISE:
            return arithmetic.chain(node.op, operands) if node.op in _CHAINS else arithmetic.apply(node.op, *operands)
        if node.table is not None:
            return arithmetic.look_up(node, self._graph.tables[node.table], first)
        if node.op in ("matmul", "correlate"):
            return (reductions.matmul if node.op == "matmul" else reductions.correlate)(arithmetic, *operands)
        rank = len(first.shape)
        if node.op in SCANS:
            axis = normalize_axis_index(-1 if node.axis is None else node.axis, rank)
            return reductions.scan(arithmetic, SCANS[node.op], first, axis)
        axes = range(rank) if node.axes is None else normalize_axis_tuple(node.axes, rank)
        if node.op in FOLDS:
            return reductions.fold(arithmetic, FOLDS[node.op], first, axes)
        truths = first if is_bit(first) else arithmetic.apply("ne", first, arithmetic.constant(0))
        return reductions.fold(arithmetic, "or" if node.op == "any" else "and", truths, axes)
