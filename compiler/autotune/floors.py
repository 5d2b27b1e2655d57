"""Bounds the cost of a candidate from below, so that one which must lose is not analysed or priced."""

from dataclasses import replace

from lathe.compiler.program import operations as ops
from lathe.compiler.program.graph import FheGraph
from lathe.compiler.tfhe.codegen import Plan
from lathe.optimizer.floors import least_rotation
from lathe.optimizer.goal import Goal

PRICED_BOXES = (1, 4, 7, 12, 15, 24, 30, 60, 120)
"""A rotation counts as one with the next fewer of these boxes, so that the bound takes few searches."""


def least_rotations(graph: FheGraph, plan: Plan, goal: Goal) -> float:
    """Returns a lower bound on the cost of a graph on one parameter set, as a multiple of the narrowest rotation's.

    It is 0 unless a key switch comes before every rotation, since the bound counts on the noise of that switch.
    """
    if plan.rotation != "ks-pbs" or plan.small_inputs or plan.slots:
        return 0
    free, total = replace(goal, bounds=()), 0.0
    for position, op in enumerate(graph.operations):
        if isinstance(op, ops.Rotation):
            boxes = max(each for each in PRICED_BOXES if each <= op.boxes)
            total += len(op.rows) * graph.times(position) * least_rotation(free, boxes, extends=True)
    return total / least_rotation(free, 1)
