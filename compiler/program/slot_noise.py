"""How the errors of lookups in slots reach each ciphertext.

The error of a table's result is a bias, which has a bound, plus a part that has a variance. Each table of each `slots`
operation has a column for both. Variances pass on as all others do. Biases may all have one sign, so they add up by the
sizes of their weights.
"""

from itertools import accumulate

import numpy as np
from scipy.sparse import csr_array

from lathe.compiler.program import operations as ops
from lathe.compiler.program.graph import FheGraph
from lathe.optimizer.point import Floats

HOPELESS = 2.0**100
"""A factor that drowns any message. Larger ones are cut to it, so that nothing overflows."""
FLOOD = 1 / 2
"""The runtime adds uniform noise of up to this share of the margin to each digit of a flooded output."""


def own_errors(graph: FheGraph) -> dict[int, Floats]:
    """For each `slots` operation, marks the table of each of its rows, among the tables of all of them."""
    firsts = [*accumulate((len(op.tables) for op in graph.slots.values()), initial=0)]
    return {
        position: np.tile(np.eye(len(op.tables), firsts[-1], first), (len(op.labels), 1))
        for first, (position, op) in zip(firsts, graph.slots.items(), strict=False)
    }


def largest_factors(graph: FheGraph, op: ops.Scale) -> Floats:
    """Bounds the size of the public value that multiplies each row."""
    return np.array([min(max(map(abs, graph.public_ranges[index])), HOPELESS) for index in op.factors.tolist()], float)


def table_count(graph: FheGraph) -> int:
    return sum(len(op.tables) for op in graph.slots.values())


def is_flooded(graph: FheGraph, output: str) -> bool:
    """Whether a lookup in slots reaches an output with no bootstrap of a plain table between, so that its error would
    show its operand. The runtime has the same rule. What crosses to BGV's slots loses its noise there."""
    result, seen = graph.outputs[output], set[int]()
    pending = [result.value] if graph.slots and not result.margin else []
    while pending:
        op = graph.operations[position := pending.pop()]
        if position not in seen and not isinstance(op, ops.ClearRotation | ops.CircuitBootstrap):
            seen.add(position)
            pending += [op.source, op.following] if isinstance(op, ops.Carry) else op.reads
    return not seen.isdisjoint(graph.slots)


def output_margins(graph: FheGraph, output: str) -> list[float]:
    """Returns the most noise that each digit of an output may have before any flooding, as a fraction of the torus."""
    result, left = graph.outputs[output], 1 - FLOOD * is_flooded(graph, output)
    return [min(left / (2 * encoding.modulus), result.margin or 1) for encoding in result.port.encodings]


def with_biases(graph: FheGraph, variances: list[Floats]) -> list[Floats]:
    """Adds a column for the bias of each table, after the last columns, which are for their variances.

    Nothing is assumed between two tables, and the square of a sum of n deviations is at most n times their variances.
    """
    count = table_count(graph)
    for rows in variances:
        rows[:, -count:] *= np.count_nonzero(rows[:, -count:], axis=1, keepdims=True)
    biases, own = [np.zeros((len(rows), count)) for rows in variances], own_errors(graph)
    # No noise passes from the state of a scan to the next, so a second pass settles the states.
    for _ in range(1 + any(region.kind == "scan" for region in graph.regions)):
        for position, op in enumerate(graph.operations):
            biases[position][:] = own[position] if position in own else _passed_on(graph, op, biases)
    return list(map(np.hstack, zip(variances, biases, strict=True)))


def _passed_on(graph: FheGraph, op: ops.Op, biases: list[Floats]) -> Floats | float:
    found: Floats | float = 0.0
    if isinstance(op, ops.Linear) and op.sources:
        read = np.concatenate([biases[source] for source in op.sources])
        matrix = abs(op.weights.astype(float)), op.columns.copy(), op.starts.copy()
        found = csr_array(matrix, shape=(len(op.constants), len(read))) @ read
    elif isinstance(op, ops.Scale):
        found = biases[op.source] * largest_factors(graph, op)[:, None]
    elif isinstance(op, ops.Rowwise):
        found = biases[op.source] * op.gain
    elif isinstance(op, ops.Carry):
        found = np.maximum(biases[op.source], biases[op.following])
    elif isinstance(op, ops.Link):
        worst = biases[op.source].reshape(-1, op.places, biases[op.source].shape[1]).max(axis=0)
        if isinstance(op, ops.Contract):
            found = worst * abs(op.weights.astype(float)).sum(axis=1).max() * op.taps.count / op.weights.shape[1]
        else:
            found = np.tile(worst, (op.taps.count, 1))
    return np.minimum(found, HOPELESS)
