"""Rough times of bootstraps, which order candidates before any parameters are known."""

from math import inf

from lathe.compiler.program import operations as ops
from lathe.compiler.program.graph import FheGraph


def rotation_weight(boxes: int) -> float:
    """Estimates the time of a blind rotation on its own best parameters, as a multiple of the narrowest rotation's."""
    return 1 + boxes / 12


def selection_weight(values: int) -> float:
    """Estimates, in the same unit, the time to turn an index into GGSW bits."""
    return 3 * (values - 1).bit_length()


def layered_weight(graph: FheGraph) -> float:
    """Estimates the time of a graph's rotations if those that read only inputs had parameters of their own, and so no
    key switch. A pass over the key takes half as long as a rotation, and up to 32 boxes cost little more than one.
    """
    total, plain = 0.0, list[bool]()
    for position, op in enumerate(graph.operations):
        first = all(plain[each] for each in op.reads)
        plain.append(first and not isinstance(op, ops.RingOp))
        if isinstance(op, ops.Rotation):
            size = 1 + (op.boxes * op.rounding.stride / 64) ** 2
            total += (len(op.rows) * graph.times(position) + 1 / 2) * size * (0.6 if first else 1)
        elif isinstance(op, ops.RingOp):
            return inf
    return total


def graph_weight(graph: FheGraph) -> float:
    """Estimates, in the same unit, the time of a graph's bootstraps if each had its own best parameters."""
    total = 0.0
    for position, op in enumerate(graph.operations):
        times = graph.times(position)
        if isinstance(op, ops.Rotation):
            total += (
                times
                * len(op.rows)
                * rotation_weight(op.boxes * op.rounding.stride)
                * (1 + isinstance(op, ops.MultiValue) / 2)
            )
        elif isinstance(op, ops.CircuitBootstrap) or (isinstance(op, ops.Pack) and not op.by_trace):
            total += 2 * graph.total_rows(position)
        if isinstance(op, ops.RotateRgsw):
            total += 8 * times * len(op.rows)
    return total
