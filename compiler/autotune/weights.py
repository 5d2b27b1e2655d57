"""Rough times of bootstraps, which order candidates before any parameters are known.

The unit is the time of the narrowest blind rotation in a batch. The constants follow the optimizer's prices for single
lookups, at a failure probability of 2^-128.
"""

from collections import Counter
from collections.abc import Container

from lathe.compiler.autotune.lowerings import WIDEST_ROTATION
from lathe.compiler.linear import LinearCombination
from lathe.compiler.network import Lookup, Network
from lathe.compiler.program import operations as ops
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.tfhe.codegen import Plan

KEY_PASS = 0.85
"""The time to read a bootstrap key from memory, which a batch of rotations shares."""
FRESH_SHARE = 0.6
"""A bootstrap takes about this share of its time if it reads inputs under the LWE key. No key switch adds noise to
them, so the key can be shorter.
"""
CIRCUIT_BOOTSTRAP = 3


def rotation_weight(boxes: float) -> float:
    """Estimates the time of a blind rotation on its own best parameters."""
    return max(1 + boxes / 12, (boxes / 8) ** 1.2 * 0.85)


def selection_weight(values: int) -> float:
    """Estimates the time to turn an index into GGSW bits."""
    return CIRCUIT_BOOTSTRAP * (values - 1).bit_length()


def graph_weight(graph: FheGraph, fresh: Container[int] = (), log2_p_fail: float = -128) -> float:
    """Estimates the time of a graph's bootstraps if each had its own best parameters. Those at the positions `fresh`
    read inputs under the LWE key.
    """
    total, stretch = 0.0, (log2_p_fail / -128) ** 0.5  # The deviations that a box must hold grow with this root.
    for position, op in enumerate(graph.operations):
        if isinstance(op, ops.Rotation):
            each = rotation_weight(op.boxes * op.rounding.stride * stretch) * (1 + isinstance(op, ops.MultiValue) / 3)
            weight = graph.times(position) * len(op.rows) * (each + 8 * isinstance(op, ops.RotateRgsw))
        elif isinstance(op, ops.CircuitBootstrap):
            weight = CIRCUIT_BOOTSTRAP * graph.total_rows(position) * (2 / 3 if op.paired else 1)
        elif isinstance(op, ops.Pack) and not op.by_trace:
            weight = 2 * graph.total_rows(position)
        else:
            continue
        total += (weight + KEY_PASS * graph.calls(position)) * (FRESH_SHARE if position in fresh else 1)
    return total


def fresh_bootstraps(graph: FheGraph) -> set[int]:
    """Returns the positions of the bootstraps whose arguments come from the inputs, through no other bootstrap."""
    fresh, later = set[int](), set[int]()
    for position, op in enumerate(graph.operations):
        if isinstance(op, ops.Rotation | ops.CircuitBootstrap) and op.source not in later:
            fresh.add(position)
        if op.adds_depth or isinstance(op, ops.Carry) or not later.isdisjoint(op.reads):
            later.add(position)
    return fresh


def distinct_arguments(network: Network) -> dict[LinearCombination, tuple[int, int]]:
    """Returns the lanes of each distinct argument of a lookup, and the number of lookups that read it."""
    regions = network.wire_regions()
    readers = Counter(each for wire in network.wires if isinstance(wire, Lookup) for each in wire.arguments)
    return {each: (network.regions[regions[each.terms[0][0]]].lanes, count) for each, count in readers.items()}


def network_weight(network: Network, plan: Plan) -> float:
    """Estimates `graph_weight` without generating any code."""
    total = 0.0
    for argument, (lanes, tables) in distinct_arguments(network).items():
        by_bits, shared = argument.span > plan.widest, plan.sharing and argument.span <= plan.widest_shared
        rotation = rotation_weight(min(argument.span, WIDEST_ROTATION)) * (min(tables, 1.5) if shared else tables)
        total += lanes * (selection_weight(argument.span) if by_bits else rotation)
    return total
