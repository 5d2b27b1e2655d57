"""Draws inputs on which to test a program, and moves them until they keep its assumptions."""

from random import Random

import numpy as np

from lathe.compiler.graph import Graph, Int, evaluate
from lathe.compiler.graph.arrays import Array, Values
from lathe.compiler.graph.model import in_order
from lathe.compiler.graph.node import Node
from lathe.errors import InputError

MOST_DRAWS = 2**14
MOST_MOVES, LEAST_MOVES = 1500, 16
EFFORT, STEPS_IN_A_NODE = 4_000_000, 200
"""The scalar steps that one search may take, and how many of them are as slow as an empty node."""
WANDERING = 24
"""The moves that follow once the assumptions hold, so that samples differ and leave the bounds' edges."""

Sample = dict[str, Values]


def drawn(declared: Int, chance: Random, ends: bool) -> Values:
    """Draws an array of uniform values, or of the `ends` of the range. A long array takes its elements from a short
    one.
    """
    low, high, count = declared.low, declared.high, min(declared.size, MOST_DRAWS)
    found = np.array([chance.choice((low, high)) if ends else chance.randint(low, high) for _ in range(count)], object)
    if count < declared.size:
        found = found[np.random.default_rng(chance.getrandbits(32)).integers(count, size=declared.size)]
    return _within(declared, found)


def _within(declared: Int, values: Values) -> Values:
    return np.asarray(np.clip(values.reshape(declared.shape), *(end.astype(object) for end in declared.bounds)), object)


def inputs_behind(graph: Graph, names: list[str]) -> list[str]:
    """The inputs that those nodes or inputs depend on."""
    read = {*names, *(each for name in in_order(graph.nodes, names) for each in graph.nodes[name].names)}
    return [name for name in graph.inputs if name in read]


def _with_excesses(graph: Graph, inputs: dict[str, Int], outputs: dict[str, str]) -> Graph:
    """Returns a graph with no assumptions, whose extra outputs say how far each assumed value lies outside its range.

    What reads an assumed value gets it clamped, and so is still defined.
    """
    nodes = {name: graph.nodes[name] for name in in_order(graph.nodes, [*graph.assumptions, *outputs.values()])}
    bodies, excesses = {node.body: graph.bodies[node.body] for node in nodes.values() if node.body}, {}
    for name in graph.assumptions:
        if body := (node := nodes[name]).body:
            given = graph.bodies[body]
            bodies[body] = _with_excesses(given, given.inputs, given.outputs)
            for index in range(len(given.outputs), len(bodies[body].outputs)):
                excesses[f"{name}#excess{index}"] = Node(op="result", args=(name,), index=index)
            continue
        for end, bound in zip(("low", "high"), node.promised.bounds, strict=True):
            nodes[f"{name}#{end}"] = Node(op="constant", value=Array(bound))
        nodes[f"{name}#floor"] = Node(op="max", args=(node.args[0], f"{name}#low"))
        nodes[name] = Node(op="min", args=(f"{name}#floor", f"{name}#high"))
        excesses[f"{name}#excess"] = Node(op="sub", args=(node.args[0], name))
    outputs = outputs | {name: name for name in excesses}
    return Graph(inputs=inputs, tables=graph.tables, bodies=bodies, nodes=nodes | excesses, outputs=outputs)


def _runs(graph: Graph) -> int:
    """How many nodes one evaluation runs."""
    return sum(node.loop.length * _runs(graph.bodies[node.body]) if node.body else 1 for node in graph.nodes.values())


class Repair:
    """A local search, which keeps each random move that takes the assumed values no further from their ranges."""

    def __init__(self, graph: Graph, chance: Random, wandering: int = WANDERING) -> None:
        self._wandering = wandering
        self._chance, self._names = chance, inputs_behind(graph, graph.assumptions)
        inputs = {name: graph.inputs[name] for name in self._names}
        self._graph = _with_excesses(graph, inputs, {})
        steps = self._graph.steps + sum(each.size for each in inputs.values()) + STEPS_IN_A_NODE * _runs(self._graph)
        self._moves = min(max(EFFORT // steps, LEAST_MOVES), MOST_MOVES) if inputs else 0

    def kept(self, sample: Sample) -> Sample | None:
        """Returns the sample, changed so that it satisfies every assumption, or None if the search fails."""
        values = {name: sample[name] for name in self._names}
        distance, excesses = self._distance(values)
        wandering = self._wandering if distance else 0
        corners = [] if self._moves == MOST_MOVES else [self._corner(high) for high in (False, True)]
        for _ in range(self._moves):
            if not distance and (wandering := wandering - 1) < 0:
                break
            moved = corners.pop() if corners and distance else self._moved(values, excesses)
            if (found := self._distance(moved))[0] <= distance:
                values, (distance, excesses) = moved, found
        return None if distance else sample | values

    def _corner(self, high: bool) -> Sample:
        """Every input at one end of its range, which is where a search with few moves had best start."""
        inputs = self._graph.inputs.items()
        return {name: np.broadcast_to(each.bounds[high], each.shape).astype(object) for name, each in inputs}

    def _distance(self, values: Sample) -> tuple[float, list[Values]]:
        """How far the assumed values lie outside their ranges: in all, and for each that does."""
        try:
            excesses = [each for each in evaluate(self._graph, values).values() if np.count_nonzero(each)]
        except InputError:
            return np.inf, []
        return sum(np.abs(each.ravel()).sum() for each in excesses), excesses

    def _moved(self, values: Sample, excesses: list[Values]) -> Sample:
        """Sets or shifts some elements of one input: from one of them to all, at every scale."""
        chance = self._chance
        name = chance.choice(self._names)
        declared, array = self._graph.inputs[name], values[name].flatten()
        count = min(round(declared.size ** chance.uniform(0, 1.3)), declared.size)
        places = np.random.default_rng(chance.getrandbits(32)).choice(declared.size, count, replace=False)
        sign, kind = chance.choice((-1, 1)), chance.randrange(4)
        if kind == 0:
            array[places] = chance.choice((declared.low, declared.high, 0, chance.randint(declared.low, declared.high)))
        elif kind == 1 or not excesses:
            array[places] += sign * (1 + chance.getrandbits(chance.randrange(declared.span.bit_length())))
        elif (excess := chance.choice(excesses).ravel()).size == array.size and kind == 2:
            array += sign * excess
        else:
            step = abs(chance.choice(excess[excess.nonzero()]))
            array[places] += sign * max(step >> chance.choice((0, chance.randrange(step.bit_length()))), 1)
        return values | {name: _within(declared, array)}
