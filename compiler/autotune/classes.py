"""Sorts a network's lookups into a few classes that ask much the same of their parameters, the hardest first."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np

from lathe.compiler.components import components
from lathe.compiler.linear import LinearCombination
from lathe.compiler.network import InputDigit, Linked, Network, Scaled
from lathe.compiler.network.liveness import output_digits
from lathe.compiler.tfhe.codegen import Partition, Plan
from lathe.compiler.tfhe.codegen.groups import Group, grouped
from lathe.compiler.tfhe.codegen.scales import Scales, Unit

MOST_CLASSES = 6
FINENESS_STEP = 3
"""Results whose moduli differ by fewer bits than this need about equally quiet bootstraps, and so may share a class."""
COARSEST = 2
"""Up to this many of those steps, the cheapest bootstrap is quiet enough."""
NARROW_MODULUS = 32
"""Up to this modulus, rotations take about equally long. A wider one needs a longer accumulator."""
LEAST_FIRST_LAYER = 1 / 4
"""The least share of the lookups that a first layer must have to be worth a parameter set."""

Sorting = Callable[[Network, Plan], Partition | None]
"""A function that assigns lookups and inputs to classes."""
Difficulty = tuple[bool, int, int]
"""How hard a lookup is to serve: whether it needs more than one rotation, the bits of its rounding, and how finely its
results are read.
"""


class _Nodes(NamedTuple):
    """The numbers of the inputs and scan states among the makers of ciphertexts. The groups of lookups come before
    them.
    """

    inputs: dict[str, int]
    states: dict[int, int]


def classes(network: Network, plan: Plan) -> Partition:
    """Assigns each group of lookups, input and scan state to a class.

    All the terms of one output or one state are in one class, so that they lie under one key with no key switch. An
    input is in the hardest class that reads it. Inputs that are sent as GLWE or GGSW ciphertexts are in the first
    class, with all that selects by their bits or from their tables.
    """
    groups = grouped(network, plan)
    units = Scales(network, groups, replace(plan, uniform=False)).wires
    states = [number for number, link in enumerate(network.links) if link.taps is None]
    nodes = _Nodes(
        {name: number for number, name in enumerate(network.layouts, len(groups))},
        {link: number for number, link in enumerate(states, len(groups) + len(network.layouts))},
    )
    makers = _makers(network, groups, nodes)
    gains = _gains(network, groups) if _has_layers(network, groups) else None
    difficulties = [_by_quietness(each, units, gains) if gains else _by_rounding(each, units) for each in groups]
    in_ring = [nodes.inputs[name] for name in network.sent]
    in_ring += [number for number, group in enumerate(groups) if group.sent or group.reads]
    count = len(groups) + len(nodes.inputs) + len(nodes.states)
    families = _families([in_ring, *_sums(network, makers, nodes)], count)
    hardest: dict[int, Difficulty] = {}
    for family, difficulty in zip(families, difficulties, strict=False):
        hardest[family] = max(hardest.get(family, difficulty), difficulty)
    if in_ring and families[in_ring[0]] in hardest:
        hardest[families[in_ring[0]]] = max(hardest.values())
    counts = Counter[Difficulty]()
    for family, group in zip(families, groups, strict=False):
        counts[hardest[family]] += (len(group.lookups) + len(group.reads) + len(group.choices)) * group.times
    numbers = _numbered(counts)
    found = {family: numbers[difficulty] for family, difficulty in hardest.items()}
    for family, group in zip(families, groups, strict=False):
        for read in {families[maker] for form in group.arguments for maker in _makers_of(form, makers)}:
            if read not in hardest:
                found[read] = min(found.get(read, MOST_CLASSES), found[family])
    found |= {families[node]: 0 for node in in_ring}
    parts = [found.get(family, 0) for family in families]
    return Partition(
        groups=parts[: len(groups)],
        inputs={name: parts[node] for name, node in nodes.inputs.items()},
        states={link: parts[node] for link, node in nodes.states.items()},
    )


def first_layer_apart(network: Network, plan: Plan) -> Partition | None:
    """Puts the inputs, and the lookups that read nothing else, in a second class, or returns None if those are too few.

    With the inputs under its LWE key, that class has no key switch, whose noise would cost it half as many steps again.
    """
    groups = grouped(network, plan)
    if network.sent or any(link.taps is None for link in network.links) or any(g.method != "rotation" for g in groups):
        return None
    inputs = {name: number for number, name in enumerate(network.layouts, len(groups))}
    makers = _makers(network, groups, _Nodes(inputs, {}))
    first = [
        not group.arguments[0].cyclic and min(_makers_of(group.arguments[0], makers)) >= len(groups) for group in groups
    ]
    share = np.average(first, weights=[len(group.lookups) * group.times for group in groups]) if groups else 0
    return Partition(list(map(int, first)), dict.fromkeys(inputs, 1)) if LEAST_FIRST_LAYER <= share < 1 else None


def _has_layers(network: Network, groups: list[Group]) -> bool:
    """Whether the network clears the low digits of contractions, as a neural network does."""
    clears = any(argument.cyclic for group in groups for argument in group.arguments)
    return clears and any(link.weights is not None for link in network.links)


def _by_rounding(group: Group, units: list[Unit]) -> Difficulty:
    bits = (max(group.moduli) - 1).bit_length() * (group.method != "wop")
    finest = max(units[wire].modulus for wire in (*group.lookups, *group.reads, *group.choices))
    return group.method != "rotation", bits, finest.bit_length() // FINENESS_STEP


def _by_quietness(group: Group, units: list[Unit], gains: list[float]) -> Difficulty:
    """Rates a group by how quiet its results must be, which is what tells apart the narrow lookups
    of a neural network.
    """
    parts = max(units[wire].modulus * gains[wire] for wire in (*group.lookups, *group.reads, *group.choices))
    fineness = max(max(ceil(parts), *group.moduli).bit_length() // FINENESS_STEP, COARSEST)
    return group.method != "rotation", fineness, max(group.moduli) > NARROW_MODULUS


def _gains(network: Network, groups: list[Group]) -> list[float]:
    """Estimates how much an error in each wire grows on its way to a rounding, counting the terms
    that are added to it.
    """
    gains = [0.0] * len(network.wires)

    def read(form: LinearCombination, gain: float) -> None:
        for wire, weight in form.terms:
            gains[wire] = max(gains[wire], min(gain * sqrt(len(form.terms)) * (abs(weight) / form.divisor), 2.0**64))

    digits = output_digits(network.outputs)
    for form in (*digits, *(argument for group in groups for argument in group.arguments)):
        read(form, 1)
    for index in reversed(range(len(gains))):
        if isinstance(wire := network.wires[index], Scaled):
            read(wire.operand, gains[index])
        elif isinstance(wire, Linked):
            weights = (link := network.links[wire.link]).weights
            norm = 1 if weights is None else float(np.linalg.norm(weights.astype(float), axis=1).max())
            for form in link.forms(wire.place):
                read(form, gains[index] * norm)
    return gains


def _makers(network: Network, groups: list[Group], nodes: _Nodes) -> list[frozenset[int]]:
    """Returns, for each wire, the groups, inputs and states whose ciphertexts it is made of."""
    makers = [frozenset[int]()] * len(network.wires)
    inputs = {name: frozenset([node]) for name, node in nodes.inputs.items()}
    for number, group in enumerate(groups):
        for index in (*group.lookups, *group.reads, *group.choices):
            makers[index] = frozenset([number])
    for index, wire in enumerate(network.wires):
        if isinstance(wire, InputDigit):
            makers[index] = inputs[wire.name]
        elif isinstance(wire, Scaled):
            makers[index] = frozenset(_makers_of(wire.operand, makers))
        elif isinstance(wire, Linked) and wire.link in nodes.states:
            makers[index] = frozenset([nodes.states[wire.link]])
        elif isinstance(wire, Linked):
            forms = network.links[wire.link].forms(wire.place)
            makers[index] = frozenset(maker for form in forms for maker in _makers_of(form, makers))
    return makers


def _makers_of(form: LinearCombination, makers: list[frozenset[int]]) -> Iterator[int]:
    return (maker for wire, _ in form.terms for maker in makers[wire])


def _sums(network: Network, makers: list[frozenset[int]], nodes: _Nodes) -> Iterator[list[int]]:
    """Yields the makers that each output adds up, and those of each state with the state itself."""
    for output in network.outputs.values():
        yield [maker for digits in output.digits for digit in digits for maker in _makers_of(digit, makers)]
    for number, node in nodes.states.items():
        link = network.links[number]
        forms = (form for element in (*link.operands, link.following) for form in element)
        yield [node, *(maker for form in forms for maker in _makers_of(form, makers))]


def _families(together: list[list[int]], count: int) -> list[int]:
    """Returns a number for each maker, such that those in one list of `together` have the same."""
    return list(components(count, [(each[0], other) for each in together for other in each[1:]]).tolist())


def _numbered(counts: Counter[Difficulty]) -> dict[Difficulty, int]:
    """Numbers the difficulties from the hardest. While there are too many classes, the one that would lose least is
    merged with its harder neighbour.
    """
    runs = [[difficulty] for difficulty in sorted(counts, reverse=True)]

    def loss(place: int) -> float:
        (blocks, bits, fineness), harder = runs[place][0], runs[place - 1][0]
        distance = 4 * (harder[0] - blocks) + abs(harder[1] - bits) + abs(harder[2] - fineness) / 2
        return distance * sum(counts[difficulty] for difficulty in runs[place])

    while len(runs) > MOST_CLASSES:
        place = min(range(1, len(runs)), key=loss)
        runs[place - 1] += runs.pop(place)
    return {difficulty: number for number, run in enumerate(runs) for difficulty in run}
