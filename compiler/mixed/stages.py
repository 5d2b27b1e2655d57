"""Turns a cut into the graph of each stage.

A node's *turn* counts the changes of scheme on the way to it: BGV has the even turns, and TFHE the odd ones. A stage
makes what crosses from its turn, and some outputs. It computes all that those need in its own scheme, even what an
earlier stage has computed too, since stages share no key.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from lathe.compiler.analysis.ranges import Ranges
from lathe.compiler.bgv.forms import secret_nodes
from lathe.compiler.graph import Array, Graph, Int, Node
from lathe.compiler.graph.model import graph_of, in_order
from lathe.compiler.mixed.cuts import Cut


class Passage(NamedTuple):
    """A crossing that is yet to be compiled."""

    name: str
    source: int
    target: int
    label: str
    """The place in the source that makes its value."""


class Stage(NamedTuple):
    is_packed: bool
    graph: Graph


def stages_of(graph: Graph, ranges: Ranges, cut: Cut) -> tuple[list[Stage], list[Passage]]:
    turns: dict[str, int] = {}
    for name in (name for name in secret_nodes(graph) if name not in cut.free):
        latest = max((turns.get(each, 0) for each in graph.nodes[name].names), default=0)
        turns[name] = latest + (latest + (name not in cut.packed)) % 2
    crossed = {turns[read] for name in turns for read in graph.nodes[name].names if _crosses(turns, read, turns[name])}
    last = {max(each for each in turns.values() if each % 2 == side) for side in (0, 1)}
    held = sorted(
        crossed | {turn for turn in last if not any(each >= turn for each in crossed if each % 2 == turn % 2)}
    )
    outputs: dict[int, dict[str, str]] = defaultdict(dict)
    for output, name in graph.outputs.items():
        serving = (
            turn for turn in held if name not in turns or (turn >= turns[name] and (turn - turns[name]) % 2 == 0)
        )
        outputs[next(serving)][output] = name
    return _Builder(graph, ranges, turns, held).built(outputs)


def _crosses(turns: dict[str, int], name: str, turn: int) -> bool:
    """Whether a stage in that turn needs a crossing to read a value."""
    return name in turns and (turn - turns[name]) % 2 == 1


class _Builder:
    def __init__(self, graph: Graph, ranges: Ranges, turns: dict[str, int], held: list[int]) -> None:
        """`held` has the turn of each stage."""
        self._graph, self._ranges, self._turns, self._held = graph, ranges, turns, held
        taken = {*graph.shapes, *graph.outputs}
        self._fresh: Iterator[str] = (name for number in count() if (name := f"~{number}") not in taken)
        self._nodes = {name: node.model_copy(update={"kind": None}) for name, node in graph.nodes.items()}

    def built(self, outputs: dict[int, dict[str, str]]) -> tuple[list[Stage], list[Passage]]:
        """Builds the stages and their crossings. It works back from the last stage, and asks earlier ones for what each
        reads.
        """
        graph, stages, passages, unread = self._graph, list[Stage](), list[Passage](), set(self._graph.inputs)
        for number, turn in reversed(list(enumerate(self._held))):
            foreign = {name for name in self._turns if _crosses(self._turns, name, turn)}
            nodes = {name: self._nodes[name] for name in in_order(self._nodes, outputs[turn].values(), foreign)}
            read = {*outputs[turn].values(), *(each for node in nodes.values() for each in node.names)}
            kept = read if number else read | unread
            inputs = {name: each for name, each in graph.inputs.items() if name in kept or not each.secret}
            unread -= read
            for value in (name for name in self._turns if name in read & foreign):
                name, source = next(self._fresh), self._turns[value]
                passages.append(Passage(name, self._held.index(source), number, graph.source(value)))
                crossing = self._to_lwe if turn % 2 else self._to_slots
                outputs[source][name], inputs[name] = crossing(value, name, nodes)
            stages.append(Stage(turn % 2 == 0, graph_of(graph, nodes, inputs, outputs[turn], name=graph.name)))
        return stages[::-1], passages[::-1]

    def _to_lwe(self, value: str, name: str, nodes: dict[str, Node]) -> tuple[str, Int]:
        """Makes a value among `nodes` from the input `name`. Returns what the source sends, and its declaration."""
        shape = self._graph.shapes[value]
        nodes[value] = Node(op="reshape", args=(name,), shape=shape, source=self._graph.source(value))
        return value, Int(*self._ranges.hull(value), shape)

    def _to_slots(self, value: str, name: str, nodes: dict[str, Node]) -> tuple[str, Int]:
        """Like `_to_lwe`, for a value that crosses to BGV in bits, along a new first axis."""
        (low, high), shape = self._ranges.hull(value), self._graph.shapes[value]
        if (low, high) == (0, 1):
            return self._to_lwe(value, name, nodes)

        def add(to: dict[str, Node], op: str, *args: str | int, **fields: Any) -> str:
            to[made := next(self._fresh)] = Node(op=op, args=args, source=self._graph.source(value), **fields)
            return made

        places, sender = range((high - low).bit_length() or 1), self._nodes
        rest = add(sender, "reshape", add(sender, "sub", value, low), shape=(1, *shape))
        bits = add(sender, "concatenate", *(add(sender, "and", add(sender, "rshift", rest, at), 1) for at in places))
        weights = add(nodes, "constant", value=Array(np.reshape([1 << at for at in places], (-1, *[1] * len(shape)))))
        whole = add(nodes, "add", add(nodes, "sum", add(nodes, "mul", name, weights), axes=(0,)), low)
        nodes[value] = nodes.pop(add(nodes, "assume", whole, low=low, high=high))
        return bits, Int(0, 1, (len(places), *shape))
